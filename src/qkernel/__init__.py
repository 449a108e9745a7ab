"""Fast exact, sampled and noisy quantum kernels for Qiskit and scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from qkernel.datasets.bbbp import load_bbbp as load_bbbp
    from qkernel.datasets.groups import ScaffoldSplit as ScaffoldSplit
    from qkernel.devices.device import Device as Device
    from qkernel.devices.errors import BudgetError as BudgetError
    from qkernel.devices.errors import DeviceError as DeviceError
    from qkernel.devices.request import Request as Request
    from qkernel.errors import InputError as InputError
    from qkernel.feature_maps import AmplitudeMap as AmplitudeMap
    from qkernel.feature_maps import AngleMap as AngleMap
    from qkernel.feature_maps import CircuitMap as CircuitMap
    from qkernel.feature_maps import CovariantMap as CovariantMap
    from qkernel.feature_maps import PauliMap as PauliMap
    from qkernel.feature_maps import ReuploadingMap as ReuploadingMap
    from qkernel.feature_maps import WeightedMap as WeightedMap
    from qkernel.feature_maps import ZMap as ZMap
    from qkernel.feature_maps import ZZMap as ZZMap
    from qkernel.feature_maps.cosets import make_cosets as make_cosets
    from qkernel.kernels.diagnostics import ShotNoiseWarning as ShotNoiseWarning
    from qkernel.kernels.diagnostics import effective_rank as effective_rank
    from qkernel.kernels.diagnostics import geometric_difference as geometric_difference
    from qkernel.kernels.diagnostics import kernel_alignment as kernel_alignment
    from qkernel.kernels.diagnostics import kernel_spectrum as kernel_spectrum
    from qkernel.kernels.diagnostics import off_diagonal_spread as off_diagonal_spread
    from qkernel.kernels.diagnostics import target_alignment as target_alignment
    from qkernel.kernels.diagnostics import verify_kernel as verify_kernel
    from qkernel.kernels.fidelity import FidelityKernel as FidelityKernel
    from qkernel.kernels.mitigation.settings import Mitigation as Mitigation
    from qkernel.kernels.noise_fit import fit_noise as fit_noise
    from qkernel.kernels.projected import ProjectedKernel as ProjectedKernel
    from qkernel.kernels.psd import project_psd as project_psd
    from qkernel.kernels.qiskit_ml import QiskitKernel as QiskitKernel
    from qkernel.kmeans import QuantumKMeans as QuantumKMeans
    from qkernel.models.svc import QuantumSVC as QuantumSVC
    from qkernel.models.svr import QuantumSVR as QuantumSVR
    from qkernel.models.training import TrainedKernel as TrainedKernel
    from qkernel.noise.adjusted import AdjustedNoise as AdjustedNoise
    from qkernel.noise.profile import NoiseProfile as NoiseProfile
    from qkernel.studies.compare.frames import compare as compare

# Names load on first use, so that `qke --help` imports no numerical library.
_HOMES = {
    "AdjustedNoise": "noise.adjusted",
    "AmplitudeMap": "feature_maps",
    "AngleMap": "feature_maps",
    "BudgetError": "devices.errors",
    "CircuitMap": "feature_maps",
    "CovariantMap": "feature_maps",
    "Device": "devices.device",
    "DeviceError": "devices.errors",
    "FidelityKernel": "kernels.fidelity",
    "InputError": "errors",
    "Mitigation": "kernels.mitigation.settings",
    "NoiseProfile": "noise.profile",
    "PauliMap": "feature_maps",
    "ProjectedKernel": "kernels.projected",
    "QiskitKernel": "kernels.qiskit_ml",
    "QuantumKMeans": "kmeans",
    "QuantumSVC": "models.svc",
    "QuantumSVR": "models.svr",
    "Request": "devices.request",
    "ReuploadingMap": "feature_maps",
    "ScaffoldSplit": "datasets.groups",
    "ShotNoiseWarning": "kernels.diagnostics",
    "TrainedKernel": "models.training",
    "WeightedMap": "feature_maps",
    "ZMap": "feature_maps",
    "ZZMap": "feature_maps",
    "compare": "studies.compare.frames",
    "effective_rank": "kernels.diagnostics",
    "fit_noise": "kernels.noise_fit",
    "geometric_difference": "kernels.diagnostics",
    "kernel_alignment": "kernels.diagnostics",
    "kernel_spectrum": "kernels.diagnostics",
    "load_bbbp": "datasets.bbbp",
    "make_cosets": "feature_maps.cosets",
    "off_diagonal_spread": "kernels.diagnostics",
    "project_psd": "kernels.psd",
    "target_alignment": "kernels.diagnostics",
    "verify_kernel": "kernels.diagnostics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qkernel' has no attribute {name!r}")
    return getattr(import_module(f"qkernel.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
