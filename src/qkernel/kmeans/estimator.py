"""`QuantumKMeans`."""

from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from qkernel.checks import check_choice, check_count, check_number
from qkernel.errors import InputError
from qkernel.kernels.inputs import Seed, draw_seed
from qkernel.kmeans.descent import nearest
from qkernel.kmeans.directions import Frame
from qkernel.kmeans.exact import nearest_exactly
from qkernel.kmeans.methods import Method
from qkernel.kmeans.restarts import Restarts
from qkernel.kmeans.simulated import SimulatedMeter
from qkernel.kmeans.starts import INITS, require_directions
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qkernel.devices.cost import Cost
    from qkernel.devices.device import Device
    from qkernel.kmeans.measured import DeviceMeter
    from qkernel.noise.resolve import Noise

SAMPLED_TOL = 0.05


class QuantumKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """k-means on directions: the distance from a row to a centroid is 1 − cos Δ.

    Δ is the angle between them, seen from the mean after standardising each column. Radius is
    ignored. A row at the mean is at distance 1 from every centroid, and gets label 0.

    Args:
        n_clusters: How many clusters to find, k.
        method: The circuit: `"negative_rotation"`, `"destructive_interference"` (the only one
            for more than two features) or `"state_preparation"`. `"auto"` is the first that fits.
        init: `"k-means++"`, `"random"` rows, or the points of one start, in the units of `X`.
        n_init: Starts, of which the one with the lowest `inertia_` is kept.
        max_iter: The most passes of a start.
        tol: A start stops when a pass changes less than this share of the labels, or none. If
            unset it is 0, or 0.05 with shots, which keep rows near a boundary flipping.
        shots: Samples per distance. If unset, exact probabilities, or 1024 on a device.
        noise: Noise to simulate, as for `FidelityKernel`. Nothing is submitted anywhere.
        device: A `Device` that measures the circuits, in place of `noise`.
        max_qubits: The most that a circuit on a device may take. If unset, the whole chip where
            the device packs, and elsewhere 2 or what one pair needs.
        random_state: The seed of the starts, simulated shots and ties.
        n_jobs: Threads for simulated starts. If unset, as for `FidelityKernel`.

    Attributes:
        labels_: The cluster of each row, of shape (rows,).
        directions_: The centroids, as unit vectors in standardised coordinates, (k, d). Here d
            is the number of features, but at least 2.
        cluster_centers_: In the units of `X`, (k, features): along each direction, at its rows'
            mean radius.
        starts_: The `directions_` from which each start began, (starts, k, d).
        inertia_: Σ (1 − cos Δ) for `labels_`, free of noise.
        changes_: The labels that each pass of the kept start changed.
        n_iter_: The passes of that start.
        converged_: Whether that start met `tol`, rather than running into `max_iter`.
        n_circuits_: The circuits of all starts, as a device would be asked for them.
        provenance_: The method, qubits, shots, noise, and each pass on a device.

    After `set_params`, `transform` and `predict` measure with the new `method`, `shots`, `noise`,
    `device`, `max_qubits` and integer `random_state`. The attributes change only with `fit`.

    >>> X = [[1.0, 0.1], [1.0, -0.1], [-1.0, 3.0], [-1.0, 3.2]]
    >>> QuantumKMeans(init=[[1, 0], [-1, 3]], shots=100, random_state=0).fit_predict(X).tolist()
    [0, 0, 1, 1]
    """

    def __init__(
        self,
        n_clusters: int = 2,
        method: str = "auto",
        init: str | ArrayLike = "k-means++",
        n_init: int = 10,
        max_iter: int = 100,
        tol: float | None = None,
        shots: int | None = None,
        noise: "Noise | None" = None,
        device: "Device | None" = None,
        max_qubits: int | None = None,
        random_state: Seed = None,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.shots = shots
        self.noise = noise
        self.device = device
        self.max_qubits = max_qubits
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find centroids that make Σ (1 − cos Δ) small, by Lloyd's algorithm from each start.

        On a device, the cost that `dry_run` gives must fit the budget, or nothing is sent.

        Args:
            X: The rows, of shape (rows, features); at least two.
            y: Ignored.

        Returns:
            The estimator, with its attributes set. If the fit fails, it is left unfitted.

        >>> QuantumKMeans(init=[[0], [9]]).fit([[0], [1], [8], [9]]).cluster_centers_.tolist()
        [[0.5], [8.5]]
        """
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # should this fit fail, the last one no longer applies
        rows = _checked(validate_data, self, X, ensure_min_samples=2)
        frame, radii, restarts = self._prepare(rows)
        meter = self._meter()
        most_blocks = meter.method.blocks_within(self.max_qubits)
        if isinstance(meter, SimulatedMeter):
            best, passes = restarts.apart(None if self._is_exact else meter, self.n_jobs)
        else:
            meter.most_passes = restarts.max_iter
            best, passes = restarts.together(meter)
            most_blocks = meter.pairs_per_circuit

        has_direction = radii > 0
        self._frame = frame
        self._seed = restarts.seed
        self._n_features_out = restarts.n_clusters
        self.labels_ = np.zeros(len(rows), np.int32)
        self.labels_[has_direction] = best.labels
        self.directions_ = best.centroids
        self.starts_ = np.array([restarts.starts[number] for number in range(len(passes))])
        reach = np.bincount(best.labels, radii[has_direction], restarts.n_clusters)
        reach = np.divide(reach, best.sizes, out=np.ones_like(reach), where=best.sizes > 0)
        self.cluster_centers_ = frame.cartesian(best.centroids, reach)
        self.inertia_ = best.cost + (len(rows) - len(best.labels))
        self.changes_ = best.changes
        self.n_iter_ = len(best.changes)
        self.converged_ = best.has_settled
        self.n_circuits_ = restarts.n_circuits(passes, most_blocks)
        qubits = meter.method.width * min(most_blocks, restarts.pairs_per_pass)
        self.provenance_ = {"method": meter.method.name, "qubits": qubits, **meter.describe()}
        return self

    def dry_run(self, X: ArrayLike) -> "Cost":
        """The most that `fit` can cost on the device: `max_iter` passes of every start.

        A pass measures rows × k × starts pairs. Nothing is sent, and no account is needed.

        Args:
            X: The rows that `fit` would get, of shape (rows, features).

        Returns:
            The cost, with its `circuits`, `jobs`, `qpu_seconds` and `within_budget`.

        >>> from qkernel import Device
        >>> model = QuantumKMeans(device=Device("aer"), n_init=1, max_iter=5)
        >>> model.dry_run([[0, 1], [1, 0], [2, 2]]).circuits
        15
        """
        rows = _checked(check_array, X, ensure_min_samples=2)
        _, _, restarts = self._prepare(rows)
        meter = self._device_meter(Method.choose(self.method, rows.shape[1]))
        return meter.worst_cost(restarts.pairs_per_pass, restarts.max_iter)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """1 − cos Δ to each centroid, with the model's shots, noise or device.

        Args:
            X: Rows of shape (rows, features).

        Returns:
            Distances from 0 to 2, of shape (rows, k).

        >>> QuantumKMeans(init=[[0], [9]]).fit([[0], [9]]).transform([[2]]).tolist()
        [[0.0, 2.0]]
        """
        return self._distances(self.standardised_directions(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The centroid with the least 1 − cos Δ.

        With shots this measures afresh, so a row near a boundary can differ from `labels_`.

        Args:
            X: Rows of shape (rows, features).

        Returns:
            Labels from 0 to k − 1, of shape (rows,).

        >>> QuantumKMeans(init=[[0], [9]]).fit([[0], [9]]).predict([[2], [30]]).tolist()
        [0, 1]
        """
        units = self.standardised_directions(X)
        if self._is_exact:
            return nearest_exactly(units, self.directions_)
        labels = nearest(self._distances(units), np.random.default_rng(self._measuring_seed))
        return np.where(units.any(axis=1), labels, 0)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """−Σ (1 − cos Δ) to the nearest centroids, free of noise. Nothing is measured.

        Args:
            X: Rows of shape (rows, features).
            y: Ignored.

        Returns:
            The score, which is at most 0.

        >>> QuantumKMeans().fit([[0], [9]]).score([[2], [4.5]])  # the mean has no direction
        -1.0
        """
        cosines = self.standardised_directions(X) @ self.directions_.T
        return float((cosines.max(axis=1) - 1).sum())

    def standardised_directions(self, X: ArrayLike) -> np.ndarray:
        """z / ‖z‖, where z = (x − mean) / deviation, with the moments of the fitted rows.

        Args:
            X: Rows of shape (rows, features).

        Returns:
            The unit vectors that are clustered, (rows, d) like `directions_`; 0 at the mean.

        >>> QuantumKMeans().fit([[-1, -10], [1, 10]]).standardised_directions([[3, 40]]).tolist()
        [[0.6, 0.8]]
        """
        check_is_fitted(self, "directions_")
        return self._frame.polar(_checked(validate_data, self, X, reset=False))[0]

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self.noise is not None:
            from qkernel.noise.backends import Calibration, is_ibm_backend

            if is_ibm_backend(self.noise):  # it holds the API key
                state["noise"] = Calibration.of(self.noise)
        return state

    @property
    def _is_exact(self) -> bool:
        return self.shots is None and self.noise is None and self.device is None

    @property
    def _measuring_seed(self) -> int:
        """A number follows `set_params`. Anything else would differ from one call to the next."""
        is_number = isinstance(self.random_state, Integral)
        return draw_seed(self.random_state) if is_number else self._seed

    def _prepare(self, rows: np.ndarray) -> tuple[Frame, np.ndarray, Restarts]:
        n_clusters = check_count("n_clusters", self.n_clusters)
        n_init = check_count("n_init", self.n_init)
        if n_clusters > len(rows):
            raise InputError(f"{n_clusters} clusters need at least as many rows, got {len(rows)}")
        frame = Frame.of(rows)
        if not frame.scale.any():
            raise InputError("all rows are equal, so none has a direction from their mean")
        units, radii = frame.polar(rows)
        units = units if radii.all() else units[radii > 0]
        require_directions(units, n_clusters)
        is_sampled = self.shots is not None or self.device is not None
        default_tol = SAMPLED_TOL if is_sampled else 0.0
        restarts = Restarts(
            units=units,
            n_clusters=n_clusters,
            init=self._checked_init(frame),
            n_starts=n_init if isinstance(self.init, str) else 1,
            tol=default_tol if self.tol is None else check_number("tol", self.tol, 0, 1),
            max_iter=check_count("max_iter", self.max_iter),
            seed=draw_seed(self.random_state),
        )
        return frame, radii, restarts

    def _checked_init(self, frame: Frame) -> str | np.ndarray:
        if isinstance(self.init, str) or not np.iterable(self.init):
            return check_choice("init", self.init, INITS)
        points = _checked(check_array, self.init, input_name="init")
        shape = (self.n_clusters, len(frame.mean))
        if points.shape != shape:
            raise InputError(f"init must have shape {shape}, got {points.shape}")
        units, radii = frame.polar(points)
        if not radii.all():
            raise InputError(f"init[{radii.argmin()}] is the mean of X, which has no direction")
        return units

    def _distances(self, units: np.ndarray) -> np.ndarray:
        distances = np.ones((len(units), len(self.directions_)))
        has_direction = units.any(axis=1)
        if has_direction.any():
            # Keyed on the rows, so that two batches do not share their shot noise.
            key = 0 if self._is_exact else int(content_hash(units)[:16], 16)
            rng = np.random.default_rng([self._measuring_seed, key])
            distances[has_direction] = self._meter()(units[has_direction], self.directions_, rng)
        return distances

    def _meter(self) -> "SimulatedMeter | DeviceMeter":
        method = Method.choose(self.method, self.n_features_in_)
        if self.device is not None:
            return self._device_meter(method)
        shots = None if self.shots is None else check_count("shots", self.shots)
        meter = SimulatedMeter(method, shots)
        return meter if self.noise is None else meter.with_noise(self.noise)

    def _device_meter(self, method: Method) -> "DeviceMeter":
        from qkernel.devices.device import Device
        from qkernel.kmeans.measured import DeviceMeter
        from qkernel.measuring.device import DEFAULT_SHOTS

        if self.device is not None and self.noise is not None:
            raise InputError("`noise` simulates and `device` executes; give only one of them")
        if not isinstance(self.device, Device):
            raise InputError(f"device must be a Device, such as Device('aer'); got {self.device!r}")
        shots = DEFAULT_SHOTS if self.shots is None else check_count("shots", self.shots)
        method.blocks_within(self.max_qubits)  # refuses too few
        return DeviceMeter(self.device, method, self.max_qubits, shots)


def _checked(validate: Callable[..., np.ndarray], *arguments: Any, **rules: Any) -> np.ndarray:
    """Rows of floats from one of scikit-learn's validators, whose refusals are mistakes."""
    try:
        return validate(*arguments, dtype=np.float64, order="C", **rules)
    except ValueError as error:
        raise InputError(str(error)) from error
