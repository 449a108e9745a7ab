"""`QuantumKMeans`."""

import math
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
from qkernel.engines.resources import thread_count
from qkernel.errors import InputError
from qkernel.kernels.inputs import Seed, draw_seed
from qkernel.kmeans.descent import nearest
from qkernel.kmeans.directions import Frame
from qkernel.kmeans.exact import nearest_exactly
from qkernel.kmeans.methods import Method
from qkernel.kmeans.search import Search
from qkernel.kmeans.simulated import NoisyBlock, SimulatedMeter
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
        max_qubits: Pairs share a circuit up to this width. If unset, 2 or what one pair needs.
        random_state: The seed of the starts, simulated shots and ties.
        n_jobs: Threads for simulated starts. If unset, as for `FidelityKernel`.

    Attributes:
        directions_: The centroids, as unit vectors in standardised coordinates.
        cluster_centers_: In the units of `X`: along each direction, at its rows' mean radius.
        inertia_: Σ (1 − cos Δ) for `labels_`, free of noise.
        changes_: The labels that each pass of the kept start changed; `n_iter_` passes in all.
        converged_: Whether that start met `tol`, rather than running into `max_iter`.
        n_circuits_: The circuits of all starts, as a device would be asked for them.
        provenance_: The method, qubits, shots, noise, and each pass on a device.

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
        """On a device, the cost that `dry_run` gives must fit the budget, or nothing is sent."""
        if hasattr(self, "directions_"):  # should this fit fail, the last one no longer applies
            delattr(self, "directions_")
        rows = validate_data(self, X, dtype=np.float64, order="C", ensure_min_samples=2)
        frame, radii, search = self._prepare(rows)
        method = Method.choose(self.method, rows.shape[1])
        most_blocks = method.blocks_within(self.max_qubits)
        meter = self._meter(method)
        if isinstance(meter, SimulatedMeter):
            found = search.apart(None if self._is_exact else meter, thread_count(self.n_jobs))
        else:
            meter.require_affordable(search.pairs_per_pass, search.max_iter)
            found = search.together(meter)

        best, has_direction = found.best, radii > 0
        self._frame, self._method, self._seed = frame, method, search.seed
        self._n_features_out = search.n_clusters
        self.labels_ = np.zeros(len(rows), np.int32)
        self.labels_[has_direction] = best.labels
        self.directions_ = best.centroids
        reach = np.bincount(best.labels, radii[has_direction], search.n_clusters)
        reach = np.divide(reach, best.sizes, out=np.ones_like(reach), where=best.sizes > 0)
        self.cluster_centers_ = frame.cartesian(best.centroids, reach)
        self.inertia_ = best.cost + (len(rows) - len(best.labels))
        self.changes_, self.n_iter_ = best.changes, len(best.changes)
        self.converged_ = best.has_settled
        self.n_circuits_ = found.n_circuits(most_blocks)
        qubits = method.width * min(most_blocks, search.pairs_per_pass)
        self.provenance_ = {"method": method.name, "qubits": qubits, **meter.describe()}
        return self

    def dry_run(self, X: ArrayLike) -> "Cost":
        """The most that `fit` can cost on the device: `max_iter` passes of every start.

        Nothing is sent, and no account is needed.
        """
        rows = check_array(X, dtype=np.float64, order="C", ensure_min_samples=2)
        _, _, search = self._prepare(rows)
        meter = self._device_meter(Method.choose(self.method, rows.shape[1]))
        return meter.worst_cost(search.pairs_per_pass, search.max_iter)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """1 − cos Δ to each centroid, from 0 to 2, with the model's shots, noise or device."""
        return self._distances(self.standardised_directions(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """With shots this measures afresh, so a row near a boundary can differ from `labels_`."""
        units = self.standardised_directions(X)
        if self._is_exact:
            return nearest_exactly(units, self.directions_)
        labels = nearest(self._distances(units), np.random.default_rng(self._seed))
        return labels * units.any(axis=1)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """−Σ (1 − cos Δ) to the nearest centroids, free of noise. Nothing is measured."""
        cosines = self.standardised_directions(X) @ self.directions_.T
        return float((cosines.max(axis=1) - 1).sum())

    def standardised_directions(self, X: ArrayLike) -> np.ndarray:
        """The unit vectors that are clustered, comparable with `directions_`; 0 at the mean."""
        check_is_fitted(self, "directions_")
        rows = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return self._frame.polar(rows)[0]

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

    def _prepare(self, rows: np.ndarray) -> tuple[Frame, np.ndarray, Search]:
        n_clusters = check_count("n_clusters", self.n_clusters)
        n_init = check_count("n_init", self.n_init)
        if n_clusters > len(rows):
            raise InputError(
                f"{n_clusters} clusters need at least as many rows, got n_samples={len(rows)}"
            )
        frame = Frame.of(rows)
        if not frame.scale.any():
            raise InputError("all rows are equal, so none has a direction from their mean")
        units, radii = frame.polar(rows)
        units = units if radii.all() else units[radii > 0]
        require_directions(units, n_clusters)
        is_sampled = self.shots is not None or self.device is not None
        tol = SAMPLED_TOL * is_sampled if self.tol is None else check_number("tol", self.tol, 0, 1)
        search = Search(
            units=units,
            n_clusters=n_clusters,
            init=self._checked_init(frame),
            n_starts=n_init if isinstance(self.init, str) else 1,
            few=max(1, math.ceil(round(tol * len(units), 9))),
            max_iter=check_count("max_iter", self.max_iter),
            seed=draw_seed(self.random_state),
        )
        return frame, radii, search

    def _checked_init(self, frame: Frame) -> str | np.ndarray:
        if isinstance(self.init, str) or not np.iterable(self.init):
            return check_choice("init", self.init, INITS)
        points = check_array(self.init, dtype=np.float64, order="C", input_name="init")
        if points.shape != (shape := (self.n_clusters, len(frame.mean))):
            raise InputError(f"init must have shape {shape}, got {points.shape}")
        units, radii = frame.polar(points)
        if not radii.all():
            raise InputError(f"init[{radii.argmin()}] is the mean of X, which has no direction")
        return units

    def _distances(self, units: np.ndarray) -> np.ndarray:
        distances = np.ones((len(units), len(self.directions_)))
        if (has_direction := units.any(axis=1)).any():
            # Keyed on the rows, so that two batches do not share their shot noise.
            key = 0 if self._is_exact else int(content_hash(units)[:16], 16)
            rng = np.random.default_rng([self._seed, key])
            meter = self._meter(self._method)
            distances[has_direction] = meter(units[has_direction], self.directions_, rng)
        return distances

    def _meter(self, method: Method) -> "SimulatedMeter | DeviceMeter":
        if self.device is not None:
            return self._device_meter(method)
        shots = None if self.shots is None else check_count("shots", self.shots)
        noisy = None if self.noise is None else NoisyBlock.of(method, self.noise)
        return SimulatedMeter(shots, noisy)

    def _device_meter(self, method: Method) -> "DeviceMeter":
        from qkernel.kmeans.measured import DeviceMeter

        if self.device is not None and self.noise is not None:
            raise InputError("noise= simulates and device= executes; give only one of them")
        return DeviceMeter.of(self.device, method, self.max_qubits, self.shots)
