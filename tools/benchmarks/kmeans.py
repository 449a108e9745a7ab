"""Exact `QuantumKMeans` beside scikit-learn's `KMeans`, on the same terms.

Both standardise and normalise the rows, descend from the same 10 starts, and stop when no label
changes or after 100 passes. Our time includes drawing those starts, which scikit-learn is given,
in a call each. Its defaults, with starts of its own and a looser rule for stopping, are often
faster than that, so their time is shown too.

Cases are FAMILY:ROWSxFEATURESxCLUSTERS. `kmeans-blobs` has a blob for each cluster, and
`kmeans-cloud` is one round cloud, on which the starts settle slowly.
"""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.preprocessing import normalize, scale

from benchmarks import timing
from benchmarks.timing import compared, duration, warm_time
from qkernel import QuantumKMeans
from qkernel.studies.kmeans.classical import best_from_starts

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
    ours = QuantumKMeans(n_clusters, n_init=STARTS, random_state=0).fit(X)

    def peer(rows: np.ndarray) -> KMeans:
        return best_from_starts(normalize(scale(rows)), ours.starts_, ours.max_iter)

    seconds = warm_time(ours.fit, X.copy)
    peer_seconds = warm_time(peer, X.copy)
    # Either may end in a local optimum, but speed must not come from a poor one.
    cosines = normalize(scale(X)) @ normalize(peer(X).cluster_centers_).T
    peer_cost = np.sum(1 - cosines.max(axis=1))
    assert ours.inertia_ <= 1.1 * peer_cost, (ours.inertia_, peer_cost)
    title = f"{family} {n_rows} × {n_features}, k = {n_clusters}"
    default = KMeans(n_clusters, n_init=STARTS)
    default_seconds = warm_time(lambda rows: default.fit(normalize(scale(rows))), X.copy)
    name = f"scikit-learn; {duration(default_seconds)} with its own starts and stopping"
    return compared(title, seconds, name, peer_seconds, TARGETS.get(case, 0.5))
