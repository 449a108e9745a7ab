"""A picture of where on the chip a packed circuit ran."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from sklearn.manifold import ClassicalMDS, smacof

from qkernel.reporting.study import Plot
from qkernel.reporting.style import PALETTE, render_png

_UNUSED = "#d9d9d9"
_SLOT_COLOURS = PALETTE[:5]


def slot_plots(description: dict[str, Any]) -> dict[str, Plot]:
    """From `Measurement.describe`. There is none for a run that was not packed."""
    slots = description.get("slots", [])
    if len(slots) < 2:
        return {}
    couplers = description["jobs"][0]["calibration"]["couplers"]
    title = f"{len(slots)} slots on {description['backend']}"
    png = render_png(partial(_draw, np.array(couplers), slots, title), (9, 6))
    return {"slots.png": Plot("The measured qubits of each copy of the circuit.", png)}


def _draw(couplers: np.ndarray, slots: Sequence[Sequence[int]], title: str, figure: Figure) -> None:
    n_qubits = 1 + max(couplers.max(), np.max(slots))
    points = _positions(couplers, n_qubits)
    axes = figure.subplots()
    axes.add_collection(LineCollection(list(points[couplers]), colors=_UNUSED, zorder=0))
    colours = [_UNUSED] * n_qubits
    for slot, colour in zip(slots, cycle(_SLOT_COLOURS)):
        inside = couplers[np.isin(couplers, slot).all(axis=1)]
        axes.add_collection(LineCollection(list(points[inside]), colors=colour, lw=5, zorder=0))
        for qubit in slot:
            colours[qubit] = colour
    axes.scatter(points[:, 0], points[:, 1], s=230, c=colours)
    for qubit, (x, y) in enumerate(points):
        ink = "#555555" if colours[qubit] == _UNUSED else "white"
        axes.text(x, y, str(qubit), color=ink, fontsize=6.5, ha="center", va="center")
    axes.set(title=title, aspect="equal")
    axes.set_axis_off()


def _positions(couplers: np.ndarray, n_qubits: int) -> np.ndarray:
    """Points whose distances follow those along the couplers, which unfolds a lattice."""
    graph = coo_array((np.ones(len(couplers)), tuple(couplers.T)), shape=(n_qubits, n_qubits))
    hops = shortest_path(graph.tocsr(), directed=False)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max()
    start = ClassicalMDS(2, metric="precomputed").fit_transform(hops)
    points, _ = smacof(hops, init=np.nan_to_num(start), n_init=1)
    return points
