"""The kernels by the names that commands and stored models use."""

from typing import Any

from qkernel.checks import check_choice
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.kernels.projected import ProjectedKernel

KINDS: dict[str, type[QuantumKernel]] = {"fidelity": FidelityKernel, "projected": ProjectedKernel}


def make_kernel(kind: str, **settings: Any) -> QuantumKernel:
    return KINDS[check_choice("kernel", kind, KINDS)](**settings)
