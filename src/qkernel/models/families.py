"""A family of models: a scikit-learn estimator, and the candidates for its settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from qkernel.kernels.base import QuantumKernel
from qkernel.models.classical import TrainedRBF
from qkernel.models.training import TrainedKernel

Candidate = Mapping[str, Any]
"""Arguments of the pipeline's `set_params`, such as "model__C".

A kernel model's may also hold "relative_bandwidth", a factor on the bandwidth, and "gamma". Those
two change the kernel after it has found its bandwidth and trained its weights.
"""


@dataclass(frozen=True)
class Family:
    title: str
    estimator: Pipeline
    """As `pipeline` makes it."""
    grid: Sequence[Candidate] = ({},)
    """Neighbours share the work that they can. Of equally good candidates, the first wins."""
    reads: str = "features"
    """Which description of the rows it learns from."""
    encoder: BaseEstimator | None = None
    """Turns the rows into numbers before the pipeline, alike for all candidates."""
    races: bool = False
    """Whether a candidate that is clearly losing skips its remaining inner folds."""
    draft: Mapping[str, Any] = field(default_factory=dict)
    """The model's settings while it is tuned, where cheaper ones rank the candidates as well."""
    most_tuned: int | None = None
    """If set, candidates are compared on about so many rows. The winner is fitted on all."""

    @property
    def kernel(self) -> Any:
        return getattr(self.estimator["model"], "kernel", None)

    @property
    def is_quantum(self) -> bool:
        return isinstance(self.kernel, QuantumKernel | TrainedKernel)

    @property
    def is_trained(self) -> bool:
        """Whether its kernel looks at the targets, so that each inner fold needs its own."""
        return isinstance(self.kernel, TrainedKernel | TrainedRBF)

    def winner(self, validation: np.ndarray) -> Candidate:
        """The first candidate with the best of these scores."""
        return self.grid[int(validation.argmax())]

    def plain_settings(self, candidate: Candidate) -> dict[str, Any]:
        """As `plain_settings`, with whether the rows are `scaled`."""
        settings = plain_settings(candidate)
        scaler = settings.pop("scale", self.estimator.named_steps.get("scale"))
        return settings | {"scaled": scaler is not None}


def pipeline(model: BaseEstimator, **steps: BaseEstimator | None) -> Pipeline:
    """The transformers in `steps`, in their order, and then the step "model"."""
    return Pipeline([*(steps or {"scale": None}).items(), ("model", model)])


def with_Cs(variants: Iterable[Candidate], Cs: Sequence[float]) -> list[Candidate]:
    """The grid of each variant with each C."""
    return [{"model__C": C, **variant} for variant in variants for C in Cs]


def plain_settings(candidate: Candidate) -> dict[str, Any]:
    """A candidate under the names that reports use: C, reps, bandwidth and so on."""
    settings = {name.rpartition("__")[2]: value for name, value in candidate.items()}
    if "layers" in settings:
        settings["reps"] = settings.pop("layers")
    if "alpha" in settings:
        settings["C"] = float(f"{1 / settings.pop('alpha'):.12g}")
    return settings
