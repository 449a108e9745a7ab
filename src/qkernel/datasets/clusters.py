"""Built-in sets for clustering. Each has known classes to compare with."""

import numpy as np
from sklearn.datasets import make_blobs

from qkernel.checks import check_count, check_number
from qkernel.datasets.tables import Table

ARCS_ROTATION = 30.0


def arcs(rotation: float = ARCS_ROTATION, n_rows: int = 40) -> Table:
    """Two opposite arcs of the unit circle, each 140° long. The first is centred on `rotation`,
    in degrees, and takes the odd row."""
    check_number("rotation", rotation)
    half = check_count("n_rows", n_rows, least=4) // 2
    return _on_circle(
        [rotation + np.linspace(-70, 70, n_rows - half), rotation + np.linspace(110, 250, half)]
    )


def three_arcs(rotation: float = ARCS_ROTATION) -> Table:
    """Three arcs of 20 rows, each 60° long and 120° from the next."""
    check_number("rotation", rotation)
    return _on_circle([rotation + turn + np.linspace(-30, 30, 20) for turn in (0, 120, 240)])


def blobs_in_line(seed: int) -> Table:
    """Four blobs on a line through their mean, so that direction alone can separate only two."""
    centres = [(step, step) for step in (-3, -1, 1, 3)]
    X, labels = make_blobs(120, centers=centres, cluster_std=0.25, shuffle=False, random_state=seed)
    return Table(X, ["x", "y"], labels.astype(str))


def _on_circle(degrees: list[np.ndarray]) -> Table:
    angles = np.radians(np.concatenate(degrees))
    labels = np.repeat(np.arange(len(degrees)), [len(arc) for arc in degrees])
    return Table(np.column_stack([np.cos(angles), np.sin(angles)]), ["x", "y"], labels.astype(str))
