"""Exact passes, which skip the rows whose label cannot have changed.

A row u leads with centroid a over b by u·(a − b), which a move shrinks by at most ‖Δa − Δb‖. So a
row is looked at again only when its cluster's total drift has used up its lead (after Hamerly).
"""

import numpy as np

from qkernel.engines.jit import compiled
from qkernel.kmeans.descent import Descent

_ROWS_PER_BLOCK = 256
_PASSES_AHEAD = 10
_ROUNDING = 1e-12


def descend_exactly(descent: Descent) -> None:
    """Run a start to its end. A row keeps its label while its cluster's `drift` is below its
    `safe_until`. Only the `watched` rows can fall due before the drift reaches the `horizon`."""
    units = descent.units
    safe_until = np.empty(len(units))
    rows = watched = every_row = np.arange(len(units))
    drift = horizon = np.zeros(len(descent.centroids))
    while True:
        before = descent.centroids
        descent.finish_pass(rows, _assign(units, rows, before, drift, safe_until))
        if descent.is_done:
            return
        step = _step(descent.centroids - before)
        drift = drift + step
        if not (drift < horizon).all():  # even glancing at every row would be most of a late pass
            horizon = drift + _PASSES_AHEAD * step.max()
            watched = _due(every_row, horizon, descent.labels, safe_until)
        rows = _due(watched, drift, descent.labels, safe_until)


def nearest_exactly(units: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Ties go to the lowest label."""
    rows = np.arange(len(units))
    return _assign(units, rows, centroids, np.zeros(len(centroids)), np.empty(len(units)))


@compiled
def _step(moves: np.ndarray) -> np.ndarray:
    """For each cluster, the most that these moves can take from a row's lead."""
    most = np.zeros(len(moves))
    for a in range(len(moves)):
        for b in range(len(moves)):
            squares = 0.0
            for j in range(moves.shape[1]):
                squares += (moves[a, j] - moves[b, j]) ** 2
            most[a] = max(most[a], squares)
    return np.sqrt(most)


@compiled
def _due(
    rows: np.ndarray, drift: np.ndarray, labels: np.ndarray, safe_until: np.ndarray
) -> np.ndarray:
    """Those of `rows` that this much drift catches up with."""
    due, count = np.empty_like(rows), 0
    for row in rows:
        # Always written, and kept only if the count moves on: a branch would be mispredicted.
        due[count] = row
        count += safe_until[row] <= drift[labels[row]]
    return due[:count]


@compiled
def _assign(
    units: np.ndarray,
    rows: np.ndarray,
    centroids: np.ndarray,
    drift: np.ndarray,
    safe_until: np.ndarray,
) -> np.ndarray:
    """The nearest centroid of each of `rows`, whose `safe_until` is renewed."""
    labels = np.empty(len(rows), np.int32)
    block = np.empty((_ROWS_PER_BLOCK, units.shape[1]))
    for top in range(0, len(rows), _ROWS_PER_BLOCK):
        size = min(_ROWS_PER_BLOCK, len(rows) - top)
        for i in range(size):
            row = rows[top + i]
            for j in range(units.shape[1]):
                block[i, j] = units[row, j]
        cosines = np.dot(centroids, block[:size].T)
        best = np.full(size, -2.0)
        second = np.full(size, -2.0)
        winner = np.zeros(size, np.int64)
        for label in range(len(centroids)):
            for i in range(size):  # without branches, so that it becomes vector code
                cosine, lead = cosines[label, i], best[i]
                winner[i] += (cosine > lead) * (label - winner[i])  # `label`, if it now leads
                second[i] = max(second[i], min(cosine, lead))
                best[i] = max(cosine, lead)
        for i in range(size):
            labels[top + i] = winner[i]
            safe_until[rows[top + i]] = drift[winner[i]] + best[i] - second[i] - _ROUNDING
    return labels
