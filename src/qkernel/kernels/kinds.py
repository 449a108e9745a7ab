"""The kernels by the names that commands and stored models use."""

from typing import Any

from qkernel.checks import check_choice
from qkernel.errors import InputError
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.kernels.projected import ProjectedKernel

KINDS: dict[str, type[QuantumKernel]] = {"fidelity": FidelityKernel, "projected": ProjectedKernel}


def make_kernel(kind: str, **settings: Any) -> QuantumKernel:
    kernel = KINDS[check_choice("kernel", kind, KINDS)]()
    for name in settings.keys() - kernel.get_params(deep=False).keys():
        raise InputError(f"the {kind} kernel takes no {name}; leave it out")
    return kernel.set_params(**settings)
