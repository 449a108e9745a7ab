"""Where centroids begin, and where an unused one goes. All of this is classical."""

import math

import numpy as np

from qkernel.engines.jit import compiled
from qkernel.errors import InputError

INITS = ("k-means++", "random")
_SAME_DIRECTION = 1 - 1e-12  # a cosine
_POOL = 256
_CHEAP_WORK = 2**18


def spread_rows(units: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A first centroid for each start. Drawn independently, all may lead to one poor optimum."""
    pool = units[rng.integers(len(units), size=_POOL)]
    spread = worst_fitted(pool, np.full(_POOL, -1.0), count)
    return spread[np.arange(count) % len(spread)]


def plus_plus(
    units: np.ndarray, first: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Greedy k-means++: each centroid is the best of some rows drawn with weight 1 − cos Δ."""
    # Few rows have more local optima, and there more candidates cost next to nothing.
    n_candidates = max(2 + int(math.log(count)), min(16, _CHEAP_WORK // units.size))
    chosen, fit = [first], units @ first
    while len(chosen) < count:
        candidates = units[_weighted_rows(fit, np.sort(rng.random(n_candidates)))]
        fits = candidates @ units.T
        best = np.maximum(fits, fit, out=fits).sum(axis=1).argmax()
        chosen.append(candidates[best])
        fit = fits[best]
    return np.array(chosen)


@compiled
def _weighted_rows(fit: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """For ascending lots in [0, 1), the rows on which they fall, with 1 − fit as weight."""
    rows = np.empty(len(lots), np.int64)
    row = 0
    passed = 1 - fit[0]  # the weight up to and including `row`
    for i, goal in enumerate(lots * (len(fit) - fit.sum())):
        while passed <= goal and row < len(fit) - 1:
            row += 1
            passed += 1 - fit[row]
        rows[i] = row
    return rows


def worst_fitted(units: np.ndarray, fit: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` different directions: each time, the row with the lowest cosine in `fit`,
    or to a row that was taken before it."""
    taken: list[int] = []
    while len(taken) < count and fit.min() < _SAME_DIRECTION:
        taken.append(int(fit.argmin()))
        fit = np.maximum(fit, units @ units[taken[-1]])
    return units[taken]


def require_directions(units: np.ndarray, n_clusters: int) -> None:
    for rows in (units[: 8 * n_clusters], units):  # the first few nearly always settle it
        found = len(worst_fitted(rows, np.full(len(rows), -1.0), n_clusters))
        if found == n_clusters:
            return
    raise InputError(
        f"the rows lie in only {found} direction(s) from their mean, too few for {n_clusters} "
        "clusters; this method ignores radius, so ask for fewer"
    )
