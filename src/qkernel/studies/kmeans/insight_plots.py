"""The plots of the eight experiments."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from qkernel.datasets.clusters import arcs
from qkernel.kmeans.methods import Method
from qkernel.reporting.study import Plot
from qkernel.reporting.style import PALETTE, render_png
from qkernel.studies.kmeans.algorithms import Corrected, Original, on_circle, unit_vectors
from qkernel.studies.kmeans.claims import CLAIMS
from qkernel.studies.kmeans.plots import cluster_colours, draw_circle, ring_key
from qkernel.studies.kmeans.readings import Trials
from qkernel.studies.kmeans.scores import renamed_to_match

_COLOURS = {"original": PALETTE[1], "corrected": PALETTE[0], "classical": "#8c8c8c"}
_AXES = {"wrong": "Wrong rows", "collapsed": "Share of runs that collapse"}


def fold_plot(seed: int) -> Plot:
    table = arcs()
    method = Method.choose("auto", 2)
    original = Original(shots=None)
    units = unit_vectors(table.X)
    classes = np.array(table.labels, int)
    theirs, ours = (
        renamed_to_match(algorithm.run(table.X, 2, method, seed).labels, classes)
        for algorithm in (original, Corrected(shots=None))
    )
    folded = on_circle(original.angles(units, method)) * (1 - 0.1 * classes[:, None])
    panels = [
        ("What the original sees, by true class", folded, classes, theirs),
        ("The original's clusters", units, theirs, theirs),
        ("The corrected clusters, from ten starts", units, ours, ours),
    ]

    def draw(figure: Figure) -> None:
        for axes, (title, points, shades, found) in zip(figure.subplots(1, 3), panels, strict=True):
            draw_circle(axes, points, cluster_colours(2)[shades], found != classes)
            axes.set_title(title)
        figure.legend(handles=[ring_key("Misplaced")], loc="outside lower center")

    caption = (
        "The arccosine folds the lower half of the circle onto the upper, where the ends of the "
        "two arcs then overlap (one is drawn further in)."
    )
    return Plot(caption, render_png(draw, (11, 4.6)))


def overview_plot(by_claim: Sequence[Trials]) -> Plot:
    def draw(figure: Figure) -> None:
        panels = zip(figure.subplots(4, 2).flat, CLAIMS, by_claim, strict=True)
        for number, (axes, claim, trials) in enumerate(panels, 1):
            kinds, labels = zip(*(name.split(": ") for name in trials), strict=True)
            means = [trial.mean(claim.measure, slice(1)) for trial in trials.values()]
            bars = axes.barh(range(len(means)), means, color=[_COLOURS[kind] for kind in kinds])
            axes.bar_label(bars, fmt="{:.3g}", padding=2, fontsize=8)
            axes.set_yticks(range(len(means)), labels, fontsize=9)
            for tick, kind in zip(axes.get_yticklabels(), kinds, strict=True):
                tick.set_color(_COLOURS[kind])  # a bar of zero has no colour of its own
            axes.invert_yaxis()
            axes.margins(x=0.1, y=0.02)
            axes.set_title(f"{number}. {claim.topic}")
            axes.set_xlabel(_AXES.get(claim.measure, claim.measure.title()))
        keys = [Patch(color=colour, label=kind.title()) for kind, colour in _COLOURS.items()]
        figure.legend(handles=keys, loc="outside upper center", ncols=3)

    caption = "Means for negative rotation on 40 rows, or on 60 for three arcs."
    return Plot(caption, render_png(draw, (11, 17)))
