"""Fast exact, sampled and noisy quantum kernels for Qiskit and scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from qkernel.devices.device import Device as Device
    from qkernel.devices.errors import BudgetError as BudgetError
    from qkernel.devices.errors import DeviceError as DeviceError
    from qkernel.devices.request import Request as Request
    from qkernel.feature_maps import AmplitudeMap as AmplitudeMap
    from qkernel.feature_maps import AngleMap as AngleMap
    from qkernel.feature_maps import CircuitMap as CircuitMap
    from qkernel.feature_maps import PauliMap as PauliMap
    from qkernel.feature_maps import ZMap as ZMap
    from qkernel.feature_maps import ZZMap as ZZMap
    from qkernel.kernels.diagnostics import ShotNoiseWarning as ShotNoiseWarning
    from qkernel.kernels.diagnostics import kernel_alignment as kernel_alignment
    from qkernel.kernels.diagnostics import verify_kernel as verify_kernel
    from qkernel.kernels.fidelity import FidelityKernel as FidelityKernel
    from qkernel.kernels.psd import project_psd as project_psd
    from qkernel.kernels.qiskit_ml import QiskitKernel as QiskitKernel
    from qkernel.models.svc import QuantumSVC as QuantumSVC
    from qkernel.noise.profile import NoiseProfile as NoiseProfile

# Names load on first use, so that `qke --help` imports no numerical library.
_HOMES = {
    "AmplitudeMap": "feature_maps",
    "AngleMap": "feature_maps",
    "BudgetError": "devices.errors",
    "CircuitMap": "feature_maps",
    "Device": "devices.device",
    "DeviceError": "devices.errors",
    "FidelityKernel": "kernels.fidelity",
    "NoiseProfile": "noise.profile",
    "PauliMap": "feature_maps",
    "QiskitKernel": "kernels.qiskit_ml",
    "QuantumSVC": "models.svc",
    "Request": "devices.request",
    "ShotNoiseWarning": "kernels.diagnostics",
    "ZMap": "feature_maps",
    "ZZMap": "feature_maps",
    "kernel_alignment": "kernels.diagnostics",
    "project_psd": "kernels.psd",
    "verify_kernel": "kernels.diagnostics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qkernel' has no attribute {name!r}")
    return getattr(import_module(f"qkernel.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
