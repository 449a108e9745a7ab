"""Clusters in the plane and on the circle."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from matplotlib.typing import ColorType
from sklearn.decomposition import PCA

from qkernel.datasets.tables import Table
from qkernel.kmeans import QuantumKMeans
from qkernel.kmeans.directions import Frame
from qkernel.reporting.study import Plot
from qkernel.reporting.style import PALETTE, render_png
from qkernel.studies.kmeans.classical import standardised

_FEW_ROWS, _MOST_ROWS = 300, 3000


def cluster_plot(table: Table, model: QuantumKMeans, differs: np.ndarray) -> Plot:
    shown = np.random.default_rng(0).permutation(len(table.X))[:_MOST_ROWS]
    rows = table.X[shown]
    centres = model.cluster_centers_
    units = model.standardised_directions(rows)
    directions = model.directions_
    names = table.feature_names
    caption = "The clusters in the plane, and on the circle, where only direction is left."
    if len(names) == 1:
        rows, centres = (np.pad(points, [(0, 0), (0, 1)]) for points in (rows, centres))
    elif len(names) > 2:
        frame = Frame.of(table.X)
        rows, centres = (standardised(points, frame) for points in (rows, centres))
        plane = PCA(2, random_state=0).fit(rows).components_.T
        rows, centres, units, directions = (a @ plane for a in (rows, centres, units, directions))
        names = ["First principal component", "Second principal component"]
        caption += " Both are projected on two principal components, so unit vectors look shorter."
    if len(shown) < len(table.X):
        caption += f" A random {len(shown):,} rows are shown."
    labels = model.labels_[shown]
    colours = cluster_colours(len(centres))

    def draw(figure: Figure) -> None:
        flat, circle = figure.subplots(1, 2)
        _scatter(flat, rows, colours[labels], differs[shown])
        flat.scatter(*centres.T, c=colours, marker="X", s=130, edgecolors="black")
        flat.set(title="In the plane", xlabel=names[0], ylabel="".join(names[1:]))
        # Many rings on one line would hide it.
        draw_circle(circle, units, colours[labels], differs[shown] & (len(shown) <= _FEW_ROWS))
        for direction, colour in zip(directions, colours, strict=True):
            circle.plot([0, direction[0]], [0, direction[1]], color=colour)
        circle.scatter(*directions.T, c=colours, marker="X", s=130, edgecolors="black", zorder=3)
        circle.set_title("On the circle")
        listed = colours if len(colours) <= len(PALETTE) else colours[:0]
        keys = [_key(f"Cluster {i}", "o", colour) for i, colour in enumerate(listed)]
        keys += [_key("Centroid", "X", "grey"), ring_key("Classical k-means differs")]
        figure.legend(handles=keys, loc="outside lower center", ncols=5)

    return Plot(caption, render_png(draw, (10, 5.3)))


def cluster_colours(count: int) -> np.ndarray:
    if count <= len(PALETTE):
        return to_rgba_array(PALETTE[:count])
    return colormaps["turbo"](np.linspace(0, 1, count))


def _scatter(axes: Axes, points: np.ndarray, colours: np.ndarray, ringed: np.ndarray) -> None:
    x, y = points.T
    size = 24 if len(points) <= _FEW_ROWS else 6
    axes.scatter(x, y, c=colours, s=size, linewidths=0)
    axes.scatter(x[ringed], y[ringed], 4 * size, fc="none", ec="black", lw=size / 30)


def draw_circle(axes: Axes, units: np.ndarray, colours: np.ndarray, ringed: np.ndarray) -> None:
    axes.add_patch(Circle((0, 0), 1, fill=False, color="#cccccc", zorder=0))
    _scatter(axes, units, colours, ringed)
    axes.set(aspect="equal", xlim=(-1.15, 1.15), ylim=(-1.15, 1.15))
    axes.set_axis_off()


def _key(label: str, marker: str, colour: ColorType) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, color=colour, label=label)


def ring_key(label: str) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", ms=10, mfc="none", color="black", label=label)
