"""Exact `QuantumKMeans` beside scikit-learn's `KMeans`, each with 10 starts.

Cases are FAMILY:ROWSxFEATURESxCLUSTERS. `kmeans-blobs` has a blob for each cluster. `kmeans-cloud`
is one round cloud, on which we go on until no label changes and scikit-learn may stop at once. Our
time includes finding the unit vectors, which scikit-learn is given.
"""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.preprocessing import normalize, scale

from benchmarks import timing
from benchmarks.timing import compared, warm_time
from qkernel import QuantumKMeans

STARTS = 10
HEADER = timing.HEADER
TARGETS = dict.fromkeys(
    [
        "kmeans-blobs:40x2x2",
        "kmeans-blobs:100000x2x2",
        "kmeans-blobs:100000x2x8",
        "kmeans-blobs:100000x16x8",
        "kmeans-cloud:100000x2x2",
        "kmeans-cloud:100000x8x5",
    ],
    0.5,
)


def measure(case: str) -> tuple[list[str], bool]:
    family, size = case.split(":")
    n_rows, n_features, n_clusters = map(int, size.split("x"))
    X, _ = make_blobs(n_rows, n_features, centers=n_clusters if "blobs" in family else 1)
    units = normalize(scale(X))
    ours, peer = QuantumKMeans(n_clusters, n_init=STARTS), KMeans(n_clusters, n_init=STARTS)
    seconds, peer_seconds = warm_time(ours.fit, X.copy), warm_time(peer.fit, units.copy)
    # Either may end in a local optimum, but speed must not come from a poor one.
    peer_cost = np.sum(1 - (units @ normalize(peer.cluster_centers_).T).max(axis=1))
    assert ours.inertia_ <= 1.1 * peer_cost, (ours.inertia_, peer_cost)
    title = f"{family} {n_rows} × {n_features}, k = {n_clusters}"
    return compared(title, seconds, "scikit-learn", peer_seconds, TARGETS.get(case, 0.5))
