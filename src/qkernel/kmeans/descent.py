"""Lloyd's algorithm on the unit sphere, whatever supplies the distances."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from qkernel.engines.jit import compiled
from qkernel.kmeans.starts import worst_fitted

Meter = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
"""From unit rows and centroids to estimates of 1 − cos Δ, as (rows, centroids)."""

_CANCELLED = 1e-9  # the length of a mean that has no direction


class Descent:
    """One start. It has settled once a pass changes less than `tol` of the labels, or none."""

    def __init__(self, units: np.ndarray, start: np.ndarray, tol: float, max_iter: int) -> None:
        self.units = units
        self.centroids = start
        self.few = max(1, math.ceil(round(tol * len(units), 9)))
        self.max_iter = max_iter
        # No row has a label yet, so the first pass changes them all.
        self.labels = np.full(len(units), -1, np.int32)
        self.sums = np.zeros_like(start)
        self.sizes = np.zeros(len(start), np.int64)
        self.changes: list[int] = []
        self.has_settled = self.is_done = False

    @property
    def cost(self) -> float:
        """Σ (1 − cos Δ). It follows from the sums, so shot noise cannot flatter a start."""
        return max(0.0, len(self.units) - float(np.vdot(self.sums, self.centroids)))

    def finish_pass(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Give these rows their labels, then stop or move the centroids."""
        changed = _relabel(self.units, rows, labels, self.labels, self.sums, self.sizes)
        self.changes.append(changed)
        may_stop = len(self.changes) > 1 and bool(self.sizes.all())
        self.has_settled = may_stop and changed < self.few
        self.is_done = self.has_settled or len(self.changes) == self.max_iter
        if not self.is_done:  # so the last labels belong to the last centroids
            self.centroids = self._moved_centroids()

    def _moved_centroids(self) -> np.ndarray:
        lengths = np.linalg.norm(self.sums, axis=1)
        is_lost = (self.sizes == 0) | (lengths <= _CANCELLED * self.sizes)
        centroids = self.centroids.copy()
        np.divide(self.sums, lengths[:, None], out=centroids, where=~is_lost[:, None])
        if is_lost.any():
            fit = np.einsum("ij,ij->i", self.units, centroids[self.labels])
            places = worst_fitted(self.units, fit, int(is_lost.sum()))
            centroids[np.flatnonzero(is_lost)[: len(places)]] = places
        return centroids


def descend_together(descents: Sequence[Descent], meter: Meter, rng: np.random.Generator) -> None:
    """One call of the meter a pass, for the centroids of every start that is still moving."""
    units = descents[0].units
    every_row = np.arange(len(units))
    while moving := [descent for descent in descents if not descent.is_done]:
        distances = meter(units, np.vstack([descent.centroids for descent in moving]), rng)
        labels = nearest(distances.reshape(len(units), len(moving), -1), rng)
        for descent, own in zip(moving, np.ascontiguousarray(labels.T), strict=True):
            descent.finish_pass(every_row, own)


def nearest(distances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The least along the last axis. Counts often tie, and no cluster may profit from that."""
    flat = np.ascontiguousarray(distances).reshape(-1, distances.shape[-1])
    return _least(flat, rng.random(len(flat))).reshape(distances.shape[:-1])


@compiled
def _least(distances: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """For each row, the place of its least entry. Its lot, in [0, 1), picks among ties."""
    labels = np.empty(len(distances), np.int32)
    tied = np.empty(distances.shape[1], np.int32)
    for i in range(len(distances)):
        least, n_tied = np.inf, 0
        for j in range(distances.shape[1]):
            if distances[i, j] < least:
                least, n_tied = distances[i, j], 0
            if distances[i, j] == least:
                tied[n_tied] = j
                n_tied += 1
        labels[i] = tied[int(lots[i] * n_tied)]
    return labels


@compiled
def _relabel(
    units: np.ndarray,
    rows: np.ndarray,
    new_labels: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Move `rows` to their new clusters, keeping sums and sizes in step. Counts the moves."""
    changed = 0
    for place in range(len(rows)):
        row, new = rows[place], new_labels[place]
        old = labels[row]
        if old == new:
            continue
        changed += 1
        labels[row] = new
        sizes[new] += 1
        for j in range(units.shape[1]):
            sums[new, j] += units[row, j]
        if old >= 0:
            sizes[old] -= 1
            for j in range(units.shape[1]):
                sums[old, j] -= units[row, j]
    return changed
