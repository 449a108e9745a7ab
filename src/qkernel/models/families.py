"""Families of models. A candidate is one of a family's kernels, with one of its Cs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, Protocol

import numpy as np
from sklearn.base import clone

from qkernel.kernels.fidelity import FidelityKernel
from qkernel.models import classical
from qkernel.models.preprocessing import Preprocessing

Variant = Mapping[str, Any]
"""What sets one kernel of a family apart, as plain data."""


class Kernel(Protocol):
    def __call__(self, X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray: ...


Builder = Callable[[np.ndarray, np.ndarray, Sequence[Variant]], Iterator[Kernel]]
"""From the preprocessed training rows, their targets and some variants to a kernel for each."""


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

    @property
    def n_candidates(self) -> int:
        return len(self.variants) * len(self.Cs)


def quantum_kernels(
    template: FidelityKernel, X: np.ndarray, y: np.ndarray, variants: Sequence[Variant]
) -> Iterator[Kernel]:
    """A variant may set `reps`, and `bandwidth` or `relative_bandwidth`, a factor on "auto"."""
    for reps, alike in groupby(variants, lambda variant: variant.get("reps")):
        kernel, automatic = clone(template), None
        if reps is not None:
            kernel.set_params(feature_map__reps=reps)
        for variant in alike:
            bandwidth = variant.get("bandwidth")
            if "relative_bandwidth" in variant:
                automatic = automatic or kernel.set_params(bandwidth="auto").fit(X).bandwidth_
                bandwidth = variant["relative_bandwidth"] * automatic
            yield clone(kernel).set_params(bandwidth=bandwidth)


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


def quantum(title: str, template: FidelityKernel, **options: Any) -> Family:
    kernels = partial(quantum_kernels, template)
    return Family(title=title, kernels=kernels, is_quantum=True, **options)


majority = partial(Family, title="Majority class", solver="nothing")
logistic = partial(Family, title="Logistic regression", solver="features")
linear = partial(Family, title="Linear SVM", kernels=partial(fixed_kernel, classical.linear))
polynomial = partial(Family, title="Polynomial SVM", kernels=polynomial_kernels)
rbf = partial(Family, title="RBF SVM", kernels=partial(gamma_kernels, classical.rbf))
tanimoto = partial(
    Family,
    title="Morgan/Tanimoto SVM",
    kernels=partial(fixed_kernel, classical.tanimoto),
    reads="fingerprints",
)
