"""Where centroids begin, and where an unused one goes. All of this is classical."""

import math

import numpy as np

INITS = ("k-means++", "random")
_SAME_DIRECTION = 1 - 1e-12  # a cosine


def draw_start(units: np.ndarray, count: int, init: str, rng: np.random.Generator) -> np.ndarray:
    if init == "random":
        return units[rng.choice(len(units), count, replace=False)]
    # Greedy k-means++: the best of a few candidates, each drawn with weight 1 − cos Δ.
    chosen = [rng.integers(len(units))]
    fit = units @ units[chosen[0]]
    while len(chosen) < count:
        weights = np.cumsum(1 - fit)
        draws = weights[-1] * rng.random(2 + int(math.log(count)))
        candidates = np.minimum(weights.searchsorted(draws), len(units) - 1)
        fits = units[candidates] @ units.T
        best = np.maximum(fits, fit, out=fits).sum(axis=1).argmax()
        chosen.append(candidates[best])
        fit = fits[best]
    return units[chosen]


def worst_fitted(units: np.ndarray, fit: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` different directions: each time, the row with the lowest cosine in `fit`,
    or to a row that was taken before it."""
    taken: list[int] = []
    while len(taken) < count and fit[worst := int(fit.argmin())] < _SAME_DIRECTION:
        taken.append(worst)
        fit = np.maximum(fit, units @ units[worst])
    return units[taken]


def require_directions(units: np.ndarray, n_clusters: int) -> None:
    for rows in (units[: 8 * n_clusters], units):  # the first few nearly always settle it
        found = len(worst_fitted(rows, np.full(len(rows), -1.0), n_clusters))
        if found == n_clusters:
            return
    raise ValueError(
        f"the rows lie in only {found} direction(s) from their mean, too few for {n_clusters} "
        "clusters; this method ignores radius, so ask for fewer"
    )
