"""Families of models. A candidate is one of a family's kernels, with one of its Cs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, Protocol

import numpy as np
from sklearn.base import clone

from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.models import classical
from qkernel.models.preprocessing import Preprocessing
from qkernel.models.training import TrainedKernel

TRAINING_STEPS, TRAINING_BATCH = 40, 48
_LEARNING_RATE = 0.15

Variant = Mapping[str, Any]
"""What sets one kernel of a family apart, as plain data."""


class Kernel(Protocol):
    def __call__(self, X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray: ...


Builder = Callable[[np.ndarray, np.ndarray, Sequence[Variant]], Iterator[Kernel]]
"""From the preprocessed training rows, their targets and some variants to a kernel for each.

Classes are integers, and the targets of a regression are floats.
"""


@dataclass(frozen=True, kw_only=True)
class Family:
    """Of candidates that validate equally well, the first variant wins, then the first C."""

    title: str
    Cs: Sequence[float] = (1.0,)
    variants: Sequence[Variant] = field(default_factory=lambda: [{}])
    kernels: Builder | None = None
    """Unset where the solver takes the rows themselves."""
    solver: str = "kernel"
    """Which of the task's solvers fits it."""
    reads: str = "features"
    """Which description of the rows it learns from."""
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    psd_epsilon: float | None = None
    """If set, Gram matrices are repaired."""
    is_quantum: bool = False
    is_trained: bool = False
    """Whether `kernels` looks at the targets, so that each inner fold needs kernels of its own."""
    landmarks: int | None = None
    """If set, kernels are evaluated against only this many training rows, drawn by `seed`."""
    seed: int = 0

    @property
    def n_candidates(self) -> int:
        return len(self.variants) * len(self.Cs)


def with_reps(feature_map: FeatureMap, reps: int | None) -> FeatureMap:
    """A copy with this many repetitions or layers, if it has either."""
    names = {"reps", "layers"} & feature_map.get_params(deep=False).keys()
    return clone(feature_map).set_params(**{} if reps is None else dict.fromkeys(names, reps))


def quantum_kernels(
    template: QuantumKernel,
    X: np.ndarray,
    y: np.ndarray,
    variants: Sequence[Variant],
    *,
    trained: bool = False,
) -> Iterator[Kernel]:
    """A variant may set `reps`, `gamma`, and `bandwidth` or `relative_bandwidth`.

    That is a factor on "auto", which is found at the template's gamma. Weights are `trained` there
    too, once for all factors.
    """

    def start(variant: Variant) -> tuple[int | None, Any]:
        is_relative = "relative_bandwidth" in variant
        return variant.get("reps"), "auto" if is_relative else variant.get("bandwidth")

    for (reps, bandwidth), alike in groupby(variants, start):
        feature_map = with_reps(as_feature_map(template.feature_map), reps)
        kernel = clone(template).set_params(feature_map=feature_map, bandwidth=bandwidth)
        if bandwidth == "auto":
            kernel.set_params(bandwidth=(bandwidth := kernel.fit(X).bandwidth_))
        if trained:
            kernel = _trained(kernel, X, y)
        for variant in alike:
            changes = {"gamma": variant["gamma"]} if "gamma" in variant else {}
            if "relative_bandwidth" in variant:
                changes["bandwidth"] = variant["relative_bandwidth"] * bandwidth
            yield clone(kernel).set_params(**changes)


def _trained(kernel: QuantumKernel, X: np.ndarray, y: np.ndarray) -> QuantumKernel:
    training = TrainedKernel(
        kernel,
        max_iter=TRAINING_STEPS,
        batch_size=TRAINING_BATCH,
        learning_rate=_LEARNING_RATE,
        task="regression" if y.dtype.kind == "f" else "classification",
        random_state=kernel.random_state or 0,
    )
    return training.fit(X, y).kernel_


def fixed_kernel(
    kernel: Kernel, X: np.ndarray, y: np.ndarray, variants: Sequence[Variant]
) -> Iterator[Kernel]:
    return (kernel for _ in variants)


def gamma_kernels(
    function: Callable[..., np.ndarray], X: np.ndarray, y: np.ndarray, variants: Sequence[Variant]
) -> Iterator[Kernel]:
    """`relative_bandwidth` stretches the rows, from where gamma is scikit-learn's "scale"."""
    for variant in variants:
        options = dict(variant)
        gamma = options.pop("relative_bandwidth", 1) ** 2 * classical.scale_gamma(X)
        yield partial(function, gamma=gamma, **options)


def trained_rbf_kernels(
    X: np.ndarray, y: np.ndarray, variants: Sequence[Variant]
) -> Iterator[Kernel]:
    """RBF with a weight for each feature, which is what training gives a quantum map."""
    weights = classical.aligned_weights(X, y, TRAINING_STEPS)
    for kernel in gamma_kernels(classical.rbf, X * weights, y, variants):
        yield partial(_weighted, kernel, weights)


def _weighted(
    kernel: Kernel, weights: np.ndarray, X: np.ndarray, Y: np.ndarray | None = None
) -> np.ndarray:
    return kernel(X * weights, None if Y is None else Y * weights)


def polynomial_kernels(
    X: np.ndarray, y: np.ndarray, variants: Sequence[Variant]
) -> Iterator[Kernel]:
    """(γ x·y + 1)^degree, scaled to 1 for a typical standardised row, so that C means the same."""
    for variant in variants:
        weight = variant["relative_bandwidth"] ** 2
        yield partial(
            classical.polynomial,
            gamma=classical.scale_gamma(X) * weight / (1 + weight),
            constant=1 / (1 + weight),
            degree=variant["degree"],
        )


def quantum(
    title: str, template: QuantumKernel, *, is_trained: bool = False, **options: Any
) -> Family:
    kernels = partial(quantum_kernels, template, trained=is_trained)
    return Family(title=title, kernels=kernels, is_quantum=True, is_trained=is_trained, **options)


majority = partial(Family, title="Majority class", solver="nothing")
logistic = partial(Family, title="Logistic regression", solver="features")
linear = partial(Family, title="Linear SVM", kernels=partial(fixed_kernel, classical.linear))
polynomial = partial(Family, title="Polynomial SVM", kernels=polynomial_kernels)
rbf = partial(Family, title="RBF SVM", kernels=partial(gamma_kernels, classical.rbf))
trained_rbf = partial(
    Family, title="RBF SVM, trained", kernels=trained_rbf_kernels, is_trained=True
)
tanimoto = partial(
    Family,
    title="Morgan/Tanimoto SVM",
    kernels=partial(fixed_kernel, classical.tanimoto),
    reads="fingerprints",
)
