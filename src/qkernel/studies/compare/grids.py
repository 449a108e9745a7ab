"""What quantum and classical families share, so that both get the same chance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.preprocessing import StandardScaler

from qkernel.models.families import Candidate, with_Cs
from qkernel.models.machine import Kernel, KernelMachine
from qkernel.models.svc import QuantumSVC
from qkernel.models.svr import QuantumSVR
from qkernel.studies.compare.settings import Settings

TRAINING_STEPS = 40
TRAINING_BATCH = 48
MOST_CS = 13
AS_GIVEN: Candidate = {"scale": None}
_CS_PER_KERNEL = 3


def machine(kernel: Kernel, settings: Settings, landmarks: int | None) -> KernelMachine:
    """It leaves the features to `preprocessing`, as principal components must keep their sizes."""
    shared: dict[str, Any] = {"n_landmarks": landmarks, "random_state": settings.seed}
    if settings.is_regression:
        return QuantumSVR(kernel, scale="target", **shared)
    return QuantumSVC(kernel, scale=False, class_weight="balanced", break_ties=True, **shared)


def preprocessing(settings: Settings, *, standardise: bool, centre: bool = True) -> dict[str, Any]:
    """The steps before a model. Amplitude encoding needs the origin to stay where it is."""
    steps = {"scale": StandardScaler() if standardise else None}
    if settings.pca is not None:
        solver = PCA if centre else TruncatedSVD
        steps["pca"] = solver(settings.pca, random_state=0)
    return steps


def tries_rows_as_given(settings: Settings) -> bool:
    """Principal components are no angles, whatever the rows were."""
    return settings.scale in ("auto", False) and settings.pca is None


def bandwidths(count: int, least: float = 1 / 4) -> list[dict[str, float]]:
    """Factors on a kernel's automatic bandwidth."""
    return [{"relative_bandwidth": factor} for factor in geometric(least, 4, count)]


def grid(variants: Sequence[Candidate], settings: Settings) -> list[Candidate]:
    """Each kernel with three values of C, or with more where there are few kernels."""
    count = _CS_PER_KERNEL * settings.n_kernels // len(variants)
    count = min(max(_CS_PER_KERNEL, count), MOST_CS)
    most = 30 if settings.is_regression else 100
    least = most / 100 if count == _CS_PER_KERNEL else 0.01
    return with_Cs(variants, geometric(least, most, count))


def geometric(low: float, high: float, count: int) -> list[float]:
    """Evenly spaced on a logarithmic scale, to three digits."""
    return [float(f"{value:.3g}") for value in np.geomspace(low, high, count)]
