"""The contestants of the experiments: the original with its faults, ours, and classical k-means."""

import math
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from qkernel.engines.engine import RowEngine
from qkernel.engines.table import compile_outcomes
from qkernel.kmeans.circuits import pack, packed_circuit, pair_values, unpack
from qkernel.kmeans.descent import Meter
from qkernel.kmeans.directions import Frame, angles_of
from qkernel.kmeans.estimator import SAMPLED_TOL, QuantumKMeans
from qkernel.kmeans.methods import Method
from qkernel.kmeans.restarts import Restarts
from qkernel.kmeans.simulated import SimulatedMeter
from qkernel.studies.kmeans.classical import best_from_starts, standardised

_DIGITS = 12  # so that rounding does not break what is a tie


@dataclass(frozen=True)
class Clustering:
    labels: np.ndarray
    changes: list[int]
    """The labels changed in each pass of the start that was kept."""
    circuits: int
    starts: ArrayLike = ()
    """The first centroids, (starts, clusters, 2)."""


def unit_vectors(X: np.ndarray) -> np.ndarray:
    return Frame.of(X).polar(X)[0]


def on_circle(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])


@dataclass(frozen=True, kw_only=True)
class Original:
    """The published program. The defaults are its own, and each field varies one thing."""

    name: ClassVar[str] = "original"
    shots: int | None = 100
    max_iter: int = 9
    n_init: int = 1
    start: Literal["points", "rows", "mirrored"] = "points"
    """Uniform in a square, rows of the data, or 45° to either side of the base."""
    rescale: Literal["unit", "z-score", "none"] = "unit"
    """The starting centroids are z-scored among themselves and normalised, or less than that."""
    base: float = 0.0
    """The direction from which angles are taken, in degrees."""
    signed: bool = False
    """Mends the folded angle."""
    true_nearest: bool = False
    """Mends the choice among three or more centroids."""
    packed: int | None = None
    """Simulate whole circuits of this many qubits, in place of the closed form."""

    def run(self, X: np.ndarray, n_clusters: int, method: Method, seed: int) -> Clustering:
        units = unit_vectors(X)
        rng = np.random.default_rng(seed)
        starts = (self.draw_start(units, n_clusters, rng) for _ in range(self.n_init))
        runs = [self._descend(units, start, method, rng) for start in starts]
        # Σ cos Δ between a cluster's rows and their mean direction is the length of their sum.
        fits = [np.linalg.norm(_sums(units, run[0], n_clusters), axis=1).sum() for run in runs]
        labels, changes = runs[np.argmax(fits)]
        passes = sum(len(changes) for _, changes in runs)
        circuits = math.ceil(len(X) * n_clusters / method.blocks_within(self.packed))
        return Clustering(labels, changes, circuits * passes)

    def angles(self, vectors: np.ndarray, method: Method) -> np.ndarray:
        # The original's state preparation ignores the base.
        base = 0.0 if method.name == "state_preparation" else math.radians(self.base)
        turns = angles_of(vectors) - base
        return turns if self.signed else np.arccos(np.cos(turns))

    def choose(self, distances: np.ndarray) -> np.ndarray:
        """Ties go to the lowest label."""
        if self.true_nearest:
            return distances.argmin(axis=1)
        # The best so far is never updated, so the last centroid that beats the first one wins.
        return ((distances < distances[:, :1]) * np.arange(distances.shape[1])).max(axis=1)

    def _descend(
        self, units: np.ndarray, centroids: np.ndarray, method: Method, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[int]]:
        meter = _meter(self, method)
        rows = on_circle(self.angles(units, method))
        labels = np.zeros(len(units), int)  # the first pass is compared with these
        changes: list[int] = []
        for _ in range(self.max_iter):
            distances = meter(rows, on_circle(self.angles(centroids, method)), rng)
            before = labels
            labels = self.choose(distances.round(_DIGITS))
            changes.append(int(np.count_nonzero(labels != before)))
            if changes[-1] < math.ceil(SAMPLED_TOL * len(units)):
                break
            sums = _sums(units, labels, len(centroids))
            centroids = np.where(sums.any(axis=1, keepdims=True), sums, centroids)
        return labels, changes

    def draw_start(
        self, units: np.ndarray, n_clusters: int, rng: np.random.Generator
    ) -> np.ndarray:
        if self.start == "mirrored":
            return on_circle(np.radians([self.base + 45, self.base - 45]))
        if self.start == "rows":
            points = units[rng.choice(len(units), n_clusters, replace=False)]
        else:
            points = rng.uniform(-1, 1, (n_clusters, 2))
        if self.rescale == "z-score":
            return standardised(points, Frame.of(points))
        return unit_vectors(points) if self.rescale == "unit" else points


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """`QuantumKMeans`."""

    name: ClassVar[str] = "corrected"
    shots: int | None = 100
    max_iter: int = 100
    tol: float | None = None
    n_init: int = 10
    start: Literal["k-means++", "random"] | Original = "k-means++"
    """A rule of its own, or the one start that this original takes with the same seed."""
    length: float = 1.0
    """A factor on that start."""
    packed: int | None = None

    def run(self, X: np.ndarray, n_clusters: int, method: Method, seed: int) -> Clustering:
        init: str | np.ndarray
        if isinstance(self.start, Original):
            points = self.start.draw_start(unit_vectors(X), n_clusters, np.random.default_rng(seed))
            init = Frame.of(X).cartesian(points, np.full(n_clusters, self.length))
        else:
            init = self.start
        if self.packed:  # what the estimator does on a device
            restarts = Restarts(
                unit_vectors(X), n_clusters, init, self.n_init, SAMPLED_TOL, self.max_iter, seed
            )
            best, passes = restarts.together(_meter(self, method))
            circuits = restarts.n_circuits(passes, method.blocks_within(self.packed))
            return Clustering(best.labels, best.changes, circuits)
        model = QuantumKMeans(n_clusters, method.name, init, self.n_init, self.max_iter, self.tol)
        model.shots = self.shots
        model.random_state = seed
        return Clustering(model.fit(X).labels_, model.changes_, model.n_circuits_, model.starts_)


@dataclass(frozen=True)
class Classical:
    """scikit-learn's k-means, with the very starts and the passes that its rival gets."""

    name: ClassVar[str] = "classical"
    shots: ClassVar[None] = None
    rival: Corrected
    on_raw_rows: bool = False
    """In place of the unit vectors that the rival sees."""

    def run(self, X: np.ndarray, n_clusters: int, method: Method, seed: int) -> Clustering:
        starts = np.array(self.rival.run(X, n_clusters, method, seed).starts)
        if self.on_raw_rows:
            starts = Frame.of(X).mean + Frame.of(X).scale * starts
        points = X if self.on_raw_rows else unit_vectors(X)
        fit = best_from_starts(points, starts, self.rival.max_iter)
        return Clustering(fit.labels_, [0] * fit.n_iter_, 0)  # it tells only the number of passes


def _sums(units: np.ndarray, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    return (labels == np.arange(n_clusters)[:, None]) @ units


def _meter(algorithm: Original | Corrected, method: Method) -> Meter:
    shots = algorithm.shots
    if algorithm.packed is None or shots is None:
        return SimulatedMeter(method, shots)

    def measure(units: np.ndarray, centroids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        values = pair_values(method, units, centroids)
        packed = pack(values, method.blocks_within(algorithm.packed))
        outcomes, bits = _whole_circuit(method, n_blocks=packed.shape[1])
        marginals = outcomes.probabilities(packed.reshape(len(packed), -1)) @ bits
        chances = unpack(marginals, len(values)).round(_DIGITS)
        return 2 * rng.binomial(shots, chances).reshape(len(units), -1) / shots

    return measure


@cache
def _whole_circuit(method: Method, n_blocks: int) -> tuple[RowEngine, np.ndarray]:
    """The packed circuit, and the bits of each of its outcomes."""
    # Bit j of an outcome's number is what block j read.
    bits = (np.arange(2**n_blocks)[:, None] >> np.arange(n_blocks)) & 1
    return compile_outcomes(packed_circuit(method, n_blocks)), bits.astype(float)
