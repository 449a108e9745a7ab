"""The contestants of the experiments: the original with its faults, ours, and classical k-means."""

import math
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Literal

import numpy as np
from sklearn.cluster import KMeans

from qkernel.engines.outcomes import Outcomes, compile_outcomes
from qkernel.kmeans.circuits import Packing, packed_circuit, pair_values
from qkernel.kmeans.descent import Meter
from qkernel.kmeans.directions import Frame, angles_of
from qkernel.kmeans.estimator import SAMPLED_TOL, QuantumKMeans
from qkernel.kmeans.methods import Method
from qkernel.kmeans.search import Search
from qkernel.kmeans.simulated import SimulatedMeter

_DIGITS = 12  # so that rounding does not break what is a tie


@dataclass(frozen=True)
class Run:
    labels: np.ndarray
    changes: list[int]
    """The labels changed in each pass of the start that was kept."""
    circuits: int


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

    def run(self, X: np.ndarray, n_clusters: int, method: Method, seed: int) -> Run:
        units, rng = unit_vectors(X), np.random.default_rng(seed)
        runs = [self._descend(units, n_clusters, method, rng) for _ in range(self.n_init)]
        labels, changes = max(runs, key=lambda run: _lengths(units, run[0], n_clusters).sum())
        packing = Packing(len(X) * n_clusters, method.blocks_within(self.packed))
        return Run(labels, changes, packing.n_circuits * sum(len(run[1]) for run in runs))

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
        self, units: np.ndarray, n_clusters: int, method: Method, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[int]]:
        meter, centroids = _meter(self, method), self._start(units, n_clusters, rng)
        rows = on_circle(self.angles(units, method))
        labels = np.zeros(len(units), int)  # the first pass is compared with these
        changes: list[int] = []
        for _ in range(self.max_iter):
            distances = meter(rows, on_circle(self.angles(centroids, method)), rng)
            before, labels = labels, self.choose(distances.round(_DIGITS))
            changes.append(int(np.count_nonzero(labels != before)))
            if changes[-1] < math.ceil(SAMPLED_TOL * len(units)):
                break
            sums = _sums(units, labels, n_clusters)
            centroids = np.where(sums.any(axis=1, keepdims=True), sums, centroids)
        return labels, changes

    def _start(self, units: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
        if self.start == "mirrored":
            return _mirrored(self.base)
        if self.start == "rows":
            points = units[rng.choice(len(units), n_clusters, replace=False)]
        else:
            points = rng.uniform(-1, 1, (n_clusters, 2))
        if self.rescale == "none":
            return points
        return (
            unit_vectors(points)
            if self.rescale == "unit"
            else Frame.of(points).standardised(points)
        )


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """`QuantumKMeans`."""

    name: ClassVar[str] = "corrected"
    shots: int | None = 100
    max_iter: int = 100
    n_init: int = 10
    start: Literal["k-means++", "random", "points", "mirrored"] = "k-means++"
    length: float = 1.0
    """A factor on the starting points."""
    packed: int | None = None

    def run(self, X: np.ndarray, n_clusters: int, method: Method, seed: int) -> Run:
        if self.packed:
            return self._run_packed(X, n_clusters, method, seed)
        init: str | np.ndarray = self.start
        if self.start in ("points", "mirrored"):
            points = np.random.default_rng(seed).uniform(-1, 1, (n_clusters, 2))
            points = points if self.start == "points" else _mirrored(0)
            init = Frame.of(X).cartesian(points, np.full(n_clusters, self.length))
        model = QuantumKMeans(n_clusters, method.name, init, self.n_init, self.max_iter)
        model.shots, model.random_state = self.shots, seed
        return Run(model.fit(X).labels_, model.changes_, model.n_circuits_)

    def _run_packed(self, X: np.ndarray, n_clusters: int, method: Method, seed: int) -> Run:
        """What the estimator does on a device."""
        found = Search(
            units=unit_vectors(X),
            n_clusters=n_clusters,
            init=self.start,
            n_starts=self.n_init,
            few=math.ceil(SAMPLED_TOL * len(X)),
            max_iter=self.max_iter,
            seed=seed,
        ).together(_meter(self, method))
        circuits = found.n_circuits(method.blocks_within(self.packed))
        return Run(found.best.labels, found.best.changes, circuits)


@dataclass(frozen=True)
class Classical:
    """Lloyd's algorithm from one random start, as in the published comparison."""

    name: ClassVar[str] = "classical"
    shots: ClassVar[None] = None
    on_unit_vectors: bool

    def run(self, X: np.ndarray, n_clusters: int, method: Method, seed: int) -> Run:
        model = KMeans(n_clusters, init="random", n_init=1, random_state=seed)
        model.fit(unit_vectors(X) if self.on_unit_vectors else X)
        return Run(model.labels_, [0] * model.n_iter_, 0)  # it tells only the number of passes


Algorithm = Original | Corrected | Classical


def _mirrored(base: float) -> np.ndarray:
    return on_circle(np.radians([base + 45, base - 45]))


def _sums(units: np.ndarray, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    return (labels == np.arange(n_clusters)[:, None]) @ units


def _lengths(units: np.ndarray, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    return np.linalg.norm(_sums(units, labels, n_clusters), axis=1)


def _meter(algorithm: Original | Corrected, method: Method) -> Meter:
    shots = algorithm.shots
    if algorithm.packed is None or shots is None:
        return SimulatedMeter(shots, None)

    def measure(units: np.ndarray, centroids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        packing = Packing(len(units) * len(centroids), method.blocks_within(algorithm.packed))
        outcomes, bits = _whole_circuit(method, packing.n_blocks)
        values = packing.pack(pair_values(method, units, centroids))
        chances = packing.unpack(outcomes.probabilities(values) @ bits).round(_DIGITS)
        return 2 * rng.binomial(shots, chances).reshape(len(units), -1) / shots

    return measure


@cache
def _whole_circuit(method: Method, n_blocks: int) -> tuple[Outcomes, np.ndarray]:
    """The packed circuit, and the bits of each of its outcomes."""
    bits = (np.arange(2**n_blocks)[:, None] >> np.arange(n_blocks)) & 1
    return compile_outcomes(packed_circuit(method, n_blocks)), bits.astype(float)
