"""A scikit-learn step that fits a feature map's weights to the targets."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from qkernel.checks import check_choice, check_count, check_positive
from qkernel.devices.cost import Cost
from qkernel.errors import InputError
from qkernel.feature_maps import WeightedMap, as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.diagnostics import centred_alignment, target_kernel
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.kernels.inputs import Seed, draw_seed
from qkernel.models.alignment import exact_gradient, spsa_gradient, spsa_requests, with_weights
from qkernel.models.domain import weight_bounds
from qkernel.models.scaling import Scaling, check_scale, choose_scaling, exact_twin
from qkernel.progress import progress

_MEAN_DECAY = 0.9
_SQUARE_DECAY = 0.999
_SPSA_SHIFT = 0.15
_SPSA_DECAY = 0.101
_PROBED_ROWS = 6
_MOST_CLASSES = 20
_TRIAL_STEPS = 25
_CLEARLY_MORE = 1.1


def checked_kernel(kernel: object) -> QuantumKernel:
    """What an estimator's `kernel` argument stands for."""
    if not isinstance(kernel, QuantumKernel | None):
        raise InputError(
            "kernel must be a FidelityKernel or a ProjectedKernel, as in FidelityKernel(ZZMap()); "
            f"got {kernel!r}"
        )
    return FidelityKernel() if kernel is None else kernel


def own_kernel(kernel: object, bandwidth: float | None = None) -> QuantumKernel:
    """An estimator's copy of its kernel: at this bandwidth, or else its own, or else "auto"."""
    own = clone(checked_kernel(kernel))
    if bandwidth is not None:
        return own.set_params(bandwidth=bandwidth)
    return own.set_params(bandwidth="auto") if own.bandwidth is None else own


class TrainedKernel(TransformerMixin, BaseEstimator):
    """Maximises centred kernel-target alignment with Adam, then transforms as the kernel does.

    The alignment is ⟨K, T⟩ / (‖K‖ ‖T‖), for the centred Gram matrices K of the kernel and T of
    the targets. It serves as a pipeline's step, or as the kernel of `QuantumSVC` or `QuantumSVR`.

    An exact kernel gives gradients. Under shots, noise or on a device they come from SPSA, at two
    matrices an iteration. An exact kernel that ends less aligned than it began keeps its start.

    Args:
        kernel: It is not changed. A map without weights gets one for each feature.
        scale: As for `QuantumSVC`, but `"auto"` does not standardise rows that nearly are so
            already, nor any for a kernel whose bandwidth is a number. Inside an estimator, the
            estimator's `scale` holds.
        max_iter: The number of steps.
        batch_size: The random rows in each step.
        learning_rate: At the first step; it falls linearly.
        task: `"classification"` or `"regression"`. `"auto"` takes up to 20 different whole
            numbers for classes, and refuses more.
        random_state: The seed of the batches and of SPSA.

    Attributes:
        scaler_: The fitted `StandardScaler`, or `None` if the rows are taken as given.
        kernel_: The trained copy, fitted on the rows as `scaler_` gives them.
        weights_: Its weights.
        history_: For each step, the `"alignment"` on its batch and the `"weights"` before it.

    >>> from qkernel import AngleMap, FidelityKernel
    >>> X = np.random.default_rng(0).normal(size=(60, 2))
    >>> step = TrainedKernel(FidelityKernel(AngleMap()), max_iter=30).fit(X, X[:, 1] > 0)
    >>> int(np.abs(step.weights_).argmax())  # the feature that matters
    1
    """

    def __init__(
        self,
        kernel: QuantumKernel | None = None,
        *,
        scale: bool | str = "auto",
        max_iter: int = 100,
        batch_size: int = 64,
        learning_rate: float = 0.1,
        task: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.kernel = kernel
        self.scale = scale
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.task = task
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, *, with_gram: bool = False) -> Self:
        """Train a copy of the kernel.

        Args:
            X: The training rows, of shape (n, features).
            y: Their classes or values, of shape (n,).
            with_gram: On a device, the budget must also cover the Gram matrix of `X`.

        Returns:
            The fitted step.
        """
        rows, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        self._check()
        is_continuous = self._is_continuous(labels)
        if is_continuous:
            labels = labels.astype(np.float64)
        scaling = self.choose_scaling(self._own_scale(rows), rows, labels)
        self.scaler_ = None
        if scaling.standardise:
            self.scaler_ = StandardScaler().set_output(transform="default").fit(rows)
        rows = self._scaled(rows)
        kernel = self._untrained(rows, scaling.bandwidth)
        feature_map = as_feature_map(kernel.feature_map)
        low, high = weight_bounds(feature_map, rows.shape[1])
        weights = feature_map.weight_values(rows.shape[1]).clip(low, high)
        is_trained = _trainable_weights(kernel, weights, low < high, rows.shape[1])
        is_exact = kernel.noise is None and kernel.device is None and kernel.shots is None
        is_budgeted = kernel.device is None
        if kernel.device is not None:
            kernel.device.connect()

        rng = np.random.default_rng(draw_seed(self.random_state))
        adam = _Adam()
        alignments = []
        path = []
        for step in progress(range(self.max_iter), "training the kernel"):
            batch = np.sort(rng.permutation(len(rows))[: self.batch_size])
            target = target_kernel(labels[batch], continuous=is_continuous)
            if is_exact:
                alignment, gradient = exact_gradient(
                    kernel, weights, rows[batch], target, is_trained
                )
            else:
                size = np.minimum(_SPSA_SHIFT / (step + 1) ** _SPSA_DECAY, (high - low) / 2)
                centre = weights.clip(low + size, high - size)
                shift = size * rng.choice([-1, 1], len(weights))
                # A resumed fit first replays the steps that the journal holds, for free.
                if not is_budgeted and _costs_circuits(kernel, centre, shift, rows[batch]):
                    steps_left = self.max_iter - step
                    self._cost(kernel, rows, steps_left, with_gram).require_within_budget()
                    is_budgeted = True
                alignment, gradient = spsa_gradient(kernel, centre, shift, rows[batch], target)
            alignments.append(alignment)
            path.append(weights)
            rate = self.learning_rate * (1 - step / self.max_iter)
            moved = weights + rate * adam.direction(gradient)
            weights = np.where(is_trained, moved.clip(low, high), weights)

        if is_exact:
            # On angles the peak can be narrower than a step, and the start may be its top.
            gram = with_weights(kernel, path[0])(rows[batch])
            if centred_alignment(gram, target)[0] > max(alignments[-1], 0) * _CLEARLY_MORE:
                weights = path[0]
        self.weights_ = weights
        self.kernel_ = with_weights(kernel, weights).fit(rows)
        self.history_ = {"alignment": np.array(alignments), "weights": np.array(path)}
        self.n_iter_ = self.max_iter
        return self

    def choose_scaling(self, scale: bool | str, rows: np.ndarray, y: np.ndarray) -> Scaling:
        """Whether to standardise the rows, and at what bandwidth. It changes nothing.

        A map's own weights can hide what it is good for, so they get a short, simulated training.
        """
        self._check()
        kernel = checked_kernel(self.kernel)
        is_continuous = self._is_continuous(y)

        def train(exact: QuantumKernel, sample: np.ndarray, targets: np.ndarray) -> QuantumKernel:
            trial = clone(self).set_params(
                kernel=own_kernel(exact, exact.bandwidth_),
                scale=False,
                max_iter=min(self.max_iter, _TRIAL_STEPS),
                task="regression" if is_continuous else "classification",
            )
            with warnings.catch_warnings(action="ignore"):  # the real training gives them
                return trial.fit(sample, targets).kernel_

        has_weights = len(as_feature_map(kernel.feature_map).weight_values(rows.shape[1])) > 0
        trainer = train if has_weights else None
        return choose_scaling(kernel, scale, rows, y, is_continuous=is_continuous, train=trainer)

    def cost(self, X: ArrayLike, *, with_gram: bool = True) -> Cost:
        """The most that `fit_transform` costs on the kernel's device, or else `fit` alone.

        It needs no account.
        """
        self._check()
        rows = np.asarray(X, dtype=np.float64)
        return self._cost(self._untrained(rows, is_pricing=True), rows, self.max_iter, with_gram)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The cross block of `X` against the training rows, of shape (m, n)."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return self.kernel_.transform(self._scaled(rows))

    def fit_transform(self, X: ArrayLike, y: Any = None) -> np.ndarray:
        """The Gram matrix under the trained kernel, of shape (n, n)."""
        self.fit(X, y, with_gram=True)
        return self.kernel_(self.kernel_.X_fit_)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """A name for each column of `transform`, that is, for each training row."""
        check_is_fitted(self)
        return np.array([f"trainedkernel{i}" for i in range(len(self.kernel_.X_fit_))], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _check(self) -> None:
        check_scale(self.scale)
        check_count("batch_size", self.batch_size, least=2)
        check_count("max_iter", self.max_iter)
        check_positive("learning_rate", self.learning_rate)
        check_choice("task", self.task, ("auto", "classification", "regression"))

    def _own_scale(self, rows: np.ndarray) -> bool | str:
        """Rows stay as they are where that costs nothing, so that `kernel_` takes them too."""
        if self.scale != "auto":
            return self.scale
        if checked_kernel(self.kernel).bandwidth not in (None, "auto"):
            return False
        spreads = rows.std(axis=0)
        is_standard = (abs(rows.mean(axis=0)) < 1) & (spreads > 0.5) & (spreads < 2)
        return False if is_standard[spreads > 0].all() else "auto"

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.scaler_ is None else self.scaler_.transform(rows)

    def _untrained(
        self, rows: np.ndarray, bandwidth: float | None = None, *, is_pricing: bool = False
    ) -> QuantumKernel:
        kernel = own_kernel(self.kernel, bandwidth)
        fitted = clone(kernel).fit(rows)
        kernel.set_params(bandwidth=fitted.bandwidth_)
        if getattr(kernel, "bit_flips", 0) == "auto":
            # Pricing sends nothing, and any number costs the same circuits.
            kernel.set_params(bit_flips=0 if is_pricing else fitted.bit_flips_)
        if not len(as_feature_map(kernel.feature_map).weight_values(rows.shape[1])):
            kernel.set_params(feature_map=WeightedMap(kernel.feature_map))
        return kernel

    def _is_continuous(self, labels: np.ndarray) -> bool:
        values = np.unique(labels).tolist()
        if len(values) < 2:
            raise InputError(f"y has only one class or value, {values[0]!r}")
        if self.task != "auto":
            return self.task == "regression"
        if type_of_target(labels, raise_unknown=True) == "continuous":
            return True
        if labels.dtype.kind in "iuf" and len(values) > _MOST_CLASSES:
            raise InputError(
                f"y holds {len(values)} whole numbers, which could be values or classes; "
                "say task='regression' or task='classification'"
            )
        return False

    def _cost(self, kernel: QuantumKernel, rows: np.ndarray, n_steps: int, with_gram: bool) -> Cost:
        """Priced on rows that are all distinct, and that no journal holds."""
        device, shots = kernel.device_and_shots()
        rng = np.random.default_rng(0)

        def requests(n_rows: int) -> list[Any]:
            shares = rng.uniform(0.1, 1, (n_rows, rows.shape[1]))
            if not as_feature_map(kernel.feature_map).has_limited_domain(rows.shape[1]):
                return kernel.requests(shares)
            # Between valid rows lie valid rows.
            mean = rows.mean(axis=0)
            return kernel.requests(mean + shares[:, :1] * (rows[:n_rows] - mean))

        size = min(len(rows), self.batch_size)
        gram = device.cost(requests(len(rows)), shots) if with_gram else None
        return device.cost(requests(size) + requests(size), shots).repeated(n_steps, then=gram)


class _Adam:
    """Kingma and Ba's running means of the gradient and of its square."""

    def __init__(self) -> None:
        self.steps = 0
        self.mean: Any = 0.0
        self.square: Any = 0.0

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """Where to go next: about ±1 for a weight whose gradient has kept its sign."""
        self.steps += 1
        self.mean = _MEAN_DECAY * self.mean + (1 - _MEAN_DECAY) * gradient
        self.square = _SQUARE_DECAY * self.square + (1 - _SQUARE_DECAY) * gradient**2
        # Both start at 0, which would make the first means too small.
        mean = self.mean / (1 - _MEAN_DECAY**self.steps)
        square = self.square / (1 - _SQUARE_DECAY**self.steps)
        return mean / (np.sqrt(square) + 1e-6)


def _costs_circuits(
    kernel: QuantumKernel, weights: np.ndarray, shift: np.ndarray, rows: np.ndarray
) -> bool:
    device, shots = kernel.device_and_shots()
    return device.cost(spsa_requests(kernel, weights, shift, rows), shots).circuits > 0


def _trainable_weights(
    kernel: QuantumKernel, weights: np.ndarray, has_room: np.ndarray, n_features: int
) -> np.ndarray:
    """Which weights to train. An optimiser would report an optimum for the rest."""
    feature_map = as_feature_map(kernel.feature_map)
    if feature_map.has_limited_domain(n_features):
        is_trained = has_room
        reason = "cannot move without taking valid rows out of the map's domain"
    else:
        is_trained = _moves_the_kernel(kernel, weights, n_features)
        reason = "cannot change the kernel, as gates after the last feature cancel"
    names = ", ".join(np.array(feature_map.weight_names(n_features))[~is_trained])
    if not is_trained.any():
        raise InputError(f"there is nothing to train: {names} {reason}")
    if names:
        warnings.warn(f"{names} {reason}; they are left as they are", stacklevel=3)
    return is_trained


def _moves_the_kernel(kernel: QuantumKernel, weights: np.ndarray, n_features: int) -> np.ndarray:
    exact = exact_twin(kernel).set_params(bandwidth=1.0)
    # At a generic point, and with rows so close that not even a wide kernel underflows.
    rng = np.random.default_rng(0)
    rows = 1 + rng.normal(0, 0.1 / n_features, (_PROBED_ROWS, n_features))
    generic = weights + rng.normal(0, 0.3, len(weights))
    try:
        gram = with_weights(exact, generic)(rows)
        shifted = generic + 0.5 * np.eye(len(weights))
        changes = [np.abs(with_weights(exact, one)(rows) - gram).max() for one in shifted]
    except MemoryError:  # a device can run what we cannot simulate
        return np.ones(len(weights), bool)
    return np.array(changes) > 1e-13
