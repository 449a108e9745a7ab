"""The kernels by the names that commands and stored models use."""

from typing import Any

from qkernel.checks import check_choice
from qkernel.errors import InputError
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.kernels.projected import ProjectedKernel

KINDS: dict[str, type[QuantumKernel]] = {"fidelity": FidelityKernel, "projected": ProjectedKernel}


def make_kernel(kind: str, **settings: Any) -> QuantumKernel:
    if kind == "projected" and settings.pop("bit_flips", 0):
        raise InputError("`bit_flips` applies to the fidelity kernel only")
    return KINDS[check_choice("kernel", kind, KINDS)](**settings)
