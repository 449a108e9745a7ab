"""scikit-learn's k-means, on the same terms as ours."""

import numpy as np
from sklearn.cluster import KMeans

from qkernel.kmeans.directions import Frame


def standardised(X: np.ndarray, frame: Frame) -> np.ndarray:
    """The rows as `QuantumKMeans` has them just before it drops their radius."""
    units, radii = frame.polar(X)
    return units * radii[:, None]


def classical_kmeans(n_clusters: int, passes: int, **starts: object) -> KMeans:
    """It stops as an exact `QuantumKMeans` does: when no label changes, or after `passes`.

    scikit-learn counts the updates of the centroids, of which there is one fewer than passes.
    """
    return KMeans(n_clusters, max_iter=max(1, passes - 1), tol=0, **starts)


def best_from_starts(points: np.ndarray, starts: np.ndarray, passes: int) -> KMeans:
    """The fit with the least inertia, of one from each of `starts`, (starts, clusters, d)."""
    fits = (classical_kmeans(len(start), passes, init=start).fit(points) for start in starts)
    return min(fits, key=lambda fit: fit.inertia_)
