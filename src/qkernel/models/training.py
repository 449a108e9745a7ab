"""A scikit-learn step that fits a feature map's weights to the targets."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from qkernel.checks import check_choice, check_count, check_positive
from qkernel.devices.cost import Cost
from qkernel.devices.request import Request
from qkernel.errors import InputError
from qkernel.feature_maps import WeightedMap, as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.inputs import Seed, draw_seed
from qkernel.models.alignment import Objective
from qkernel.models.machine import own_kernel
from qkernel.progress import progress

_ADAM_DECAYS = 0.9, 0.999
_SPSA_SHIFT, _SPSA_DECAY = 0.15, 0.101
_PROBED_ROWS = 6
_MOST_CLASSES = 20


class TrainedKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Maximises centred kernel-target alignment with Adam, then transforms as the kernel does.

    An exact kernel gives gradients. Under shots, noise or on a device they come from SPSA, at two
    matrices an iteration.

    Args:
        kernel: It is not changed. A map without weights gets one for each feature, and an unset
            bandwidth is `"auto"`.
        max_iter: The number of steps.
        batch_size: The random rows in each step.
        learning_rate: At the first step; it falls linearly.
        task: `"classification"` or `"regression"`. `"auto"` takes up to 20 different whole
            numbers for classes, and refuses more.
        random_state: The seed of the batches and of SPSA.

    Attributes:
        kernel_: The trained copy, fitted on the rows.
        weights_: Its weights.
        history_: For each step, the `"alignment"` on its batch and the `"weights"` before it.
    """

    def __init__(
        self,
        kernel: QuantumKernel | None = None,
        *,
        max_iter: int = 100,
        batch_size: int = 64,
        learning_rate: float = 0.1,
        task: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.kernel = kernel
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.task = task
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        return self._fit(X, y, with_gram=False)

    def _fit(self, X: ArrayLike, y: ArrayLike, *, with_gram: bool) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        rate, n_steps = check_positive("learning_rate", self.learning_rate), self._n_steps()
        whole = Objective(self._untrained(rows), rows, self._targets(labels))
        kernel, rng = whole.kernel, np.random.default_rng(draw_seed(self.random_state))
        weights = as_feature_map(kernel.feature_map).weight_values(rows.shape[1])
        matters = _weights_that_matter(whole, weights)
        unchecked = kernel.device and kernel.device.connect()

        is_exact = kernel.noise is None and kernel.device is None and kernel.shots is None
        moments, decays = np.zeros((2, len(weights))), np.array(_ADAM_DECAYS)[:, None]
        alignments, path = [], []
        for step in progress(range(n_steps), "training the kernel"):
            batch = np.sort(rng.permutation(len(rows))[: self.batch_size])
            objective = replace(whole, rows=rows[batch], targets=whole.targets[batch])
            if is_exact:
                alignment, gradient = objective.exact_gradient(weights)
            else:
                shift = rng.choice([-1, 1], len(weights)) * _SPSA_SHIFT / (step + 1) ** _SPSA_DECAY
                # A resumed fit first replays the steps that the journal holds, for free.
                if unchecked and objective.spsa_cost(weights, shift).circuits:
                    self._cost(kernel, rows, n_steps - step, with_gram).require_within_budget()
                    unchecked = None
                alignment, gradient = objective.spsa_gradient(weights, shift)
            alignments.append(alignment)
            path.append(weights)
            moments = decays * moments + (1 - decays) * [gradient, gradient**2]
            mean, square = moments / (1 - decays ** (step + 1))
            weights = weights + matters * rate * (1 - step / n_steps) * mean / (square**0.5 + 1e-6)
        self.weights_, self.kernel_ = weights, whole.kernel_at(weights).fit(rows)
        self.history_ = {"alignment": np.array(alignments), "weights": np.array(path)}
        self.n_iter_, self._n_features_out = n_steps, len(rows)
        return self

    def cost(self, X: ArrayLike, *, with_gram: bool = True) -> Cost:
        """The most that `fit_transform` costs on the kernel's device, or else `fit` alone.

        It needs no account.
        """
        rows = np.asarray(X, dtype=np.float64)
        return self._cost(self._untrained(rows), rows, self._n_steps(), with_gram)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The cross block of `X` against the training rows."""
        check_is_fitted(self)
        return self.kernel_.transform(validate_data(self, X, dtype=np.float64, reset=False))

    def fit_transform(self, X: ArrayLike, y: Any = None) -> np.ndarray:
        """The Gram matrix under the trained kernel."""
        return self._fit(X, y, with_gram=True).kernel_(self.kernel_.X_fit_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _n_steps(self) -> int:
        check_count("batch_size", self.batch_size, least=2)
        return check_count("max_iter", self.max_iter)

    def _untrained(self, rows: np.ndarray) -> QuantumKernel:
        kernel = own_kernel(self.kernel)
        kernel.set_params(bandwidth=kernel.fit(rows).bandwidth_)
        if not len(as_feature_map(kernel.feature_map).weight_values(rows.shape[1])):
            kernel.set_params(feature_map=WeightedMap(kernel.feature_map))
        return kernel

    def _targets(self, labels: np.ndarray) -> np.ndarray:
        task = check_choice("task", self.task, ("auto", "classification", "regression"))
        classes, numbers = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"y has only one class or value, {classes.tolist()[0]!r}")
        if task == "auto" and type_of_target(labels, raise_unknown=True) == "continuous":
            task = "regression"
        if task == "auto" and labels.dtype.kind in "iuf" and len(classes) > _MOST_CLASSES:
            raise InputError(
                f"y holds {len(classes)} whole numbers, which could be values or classes; "
                "say task='regression' or task='classification'"
            )
        if task == "regression":
            values = labels.astype(np.float64)[:, None]
            return values / values.std()
        return np.eye(len(classes))[numbers]

    def _cost(self, kernel: QuantumKernel, rows: np.ndarray, n_steps: int, with_gram: bool) -> Cost:
        """Priced on rows that are all distinct, and that no journal holds."""
        device, shots = kernel.device_and_shots()
        rng = np.random.default_rng(0)

        def requests(n_rows: int) -> list[Request]:
            return kernel.requests(rng.uniform(0.1, 1, (n_rows, rows.shape[1])))

        size = min(len(rows), self.batch_size)
        gram = device.cost(requests(len(rows)), shots) if with_gram else None
        return device.cost(requests(size) + requests(size), shots).repeated(n_steps, then=gram)


def _weights_that_matter(objective: Objective, weights: np.ndarray) -> np.ndarray:
    """Which weights move the exact kernel. An optimiser would report an optimum for the rest."""
    rng, n_features = np.random.default_rng(0), objective.rows.shape[1]
    exact = clone(objective.kernel).set_params(noise=None, device=None, shots=None, bandwidth=1.0)
    exact.set_params(**{"mitigation": None} if hasattr(exact, "mitigation") else {})
    exact.set_params(engine="auto" if exact.engine in ("density", "aer") else exact.engine)
    # At a generic point, and with rows so close that not even a wide kernel underflows.
    rows = 1 + rng.normal(0, 0.1 / n_features, (_PROBED_ROWS, n_features))
    probe, generic = replace(objective, kernel=exact), weights + rng.normal(0, 0.3, len(weights))
    matters = np.ones(len(weights), bool)
    with suppress(MemoryError):  # a device can run what we cannot simulate
        gram = probe.kernel_at(generic)(rows)
        for i, shifted in enumerate(generic + 0.5 * np.eye(len(weights))):
            matters[i] = np.abs(probe.kernel_at(shifted)(rows) - gram).max() > 1e-13
    names = np.array(as_feature_map(exact.feature_map).weight_names(n_features))[~matters]
    message = f"{', '.join(names)} cannot change the kernel, as gates after the last feature cancel"
    if not matters.any():
        raise InputError(f"there is nothing to train: {message}")
    if len(names):
        warnings.warn(f"{message}; they are left as they are", stacklevel=3)
    return matters
