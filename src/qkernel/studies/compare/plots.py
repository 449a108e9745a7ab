"""The comparison's plots."""

from __future__ import annotations

from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from sklearn.metrics import roc_curve

from qkernel.models.families import plain_settings
from qkernel.models.tasks import Task, class_scores
from qkernel.reporting.study import Plot
from qkernel.reporting.style import PALETTE, render_png
from qkernel.studies.compare.scoring import Contest

if TYPE_CHECKING:
    from qkernel.studies.compare.experiment import Comparison

_LONGEST_NAME = 16
_MOST_POINTS = 2000
# By whether a family is quantum, and whether it is trained.
_STYLES = {(True, False): "o-", (True, True): "^-", (False, False): "s--", (False, True): "^--"}


def draw_plots(comparison: Comparison) -> dict[str, Plot]:
    summary = comparison.summary
    contest = comparison.contest
    rivals = [summary["difference"]["second"], summary["difference"]["first"]]
    if contest.task.is_regression:
        tested = {"predicted.png": predicted_plot(contest, comparison.y, rivals)}
    else:
        tested = {"roc.png": roc_plot(contest, comparison.y, rivals)}
    order = "target" if contest.task.is_regression else "class"
    return {
        "scores.png": scores_plot(summary["models"], contest.task),
        **tested,
        "gram.png": Plot(
            f"The chosen quantum kernel, with rows sorted by {order}, and its largest eigenvalues.",
            render_png(partial(_gram, comparison), (10, 4.4)),
        ),
        **bandwidth_plot(contest, "relative_bandwidth", 'Bandwidth, relative to "auto" or "scale"'),
    }


def scores_plot(models: dict[str, Any], task: Task) -> Plot:
    has_spread = all(len(model[task.criterion]["folds"]) > 1 for model in models.values())

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, len(task.metrics), sharey=True, squeeze=False)[0]
        colours = [PALETTE[model["quantum"]] for model in models.values()]
        places = np.arange(len(models))
        for axes, (key, metric) in zip(panels, task.metrics.items(), strict=True):
            mean, low, high, folds = (
                np.array([model[key][part] for model in models.values()])
                for part in ("mean", "low", "high", "folds")
            )
            axes.plot(folds.ravel(), places.repeat(folds.shape[1]), "|", color="#a0a0a0")
            if has_spread:
                axes.hlines(places, low, high, colours)
            axes.scatter(mean, places, c=colours, zorder=3)
            axes.set_xlabel(metric.title)
        panels[0].set_yticks(places, [model["title"] for model in models.values()])
        panels[0].invert_yaxis()

    caption = "Test scores, quantum in orange."
    if has_spread:
        caption += " Dots are means, with 95% intervals, and grey marks are single folds."
    return Plot(caption, render_png(draw, (10, 1 + 0.32 * len(models))))


def roc_plot(contest: Contest, y: np.ndarray, names: list[str]) -> Plot:
    grid = np.linspace(0, 1, 201)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for name, colour in zip(names, PALETTE, strict=False):
            curves = [
                np.interp(grid, *roc_curve(y[fold.test] == label, scores)[:2])
                for fold, outcome in zip(contest.folds, contest.outcomes(name), strict=True)
                for label, scores in enumerate(class_scores(outcome.response).T)
            ]
            label = f"{contest.title(name)}, AUC {contest.scores(name, 'roc_auc').mean():.3f}"
            axes.plot([0, *grid], [0, *np.mean(curves, axis=0)], color=colour, label=label)
        axes.axline((0, 0), slope=1, color="black", linewidth=0.8, linestyle=":", label="Chance")
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
        axes.legend(loc="lower right")

    caption = "ROC curves on the test rows: each class against the rest, averaged over the folds."
    return Plot(caption, render_png(draw, (5.5, 4.8)))


def predicted_plot(contest: Contest, y: np.ndarray, names: list[str]) -> Plot:
    true = y[np.concatenate([fold.test for fold in contest.folds])]
    shown = np.random.default_rng(0).permutation(len(true))[:_MOST_POINTS]

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, len(names), sharex=True, sharey=True)
        for axes, name, colour in zip(panels, names, PALETTE, strict=False):
            predicted = np.concatenate([outcome.response for outcome in contest.outcomes(name)])
            axes.plot(true[shown], predicted[shown], ".", color=colour, alpha=0.5)
            axes.plot(*[[y.min(), y.max()]] * 2, ":", color="black", linewidth=0.8)
            title = f"{contest.title(name)}, R² {contest.scores(name).mean():.3f}"
            axes.set(title=title, xlabel="True value")
        panels[0].set_ylabel("Predicted value")

    caption = f"Predicted against true values, for {len(shown):,} test rows from all folds."
    return Plot(caption, render_png(draw, (9, 4.4)))


def bandwidth_plot(contest: Contest, key: str, label: str) -> dict[str, Plot]:
    """Nothing if no family tried more than one bandwidth."""
    curves = {}
    for name, family in contest.families.items():
        widths = np.array([plain_settings(candidate).get(key, 1) for candidate in family.grid])
        tried = np.unique(widths)
        if len(tried) > 1:
            scores = contest.validation(name)
            curves[name] = tried, [scores[widths == width].max() for width in tried]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for (name, curve), colour in zip(curves.items(), cycle(PALETTE)):
            family = contest.families[name]
            style = _STYLES[family.is_quantum, family.is_trained]
            axes.semilogx(*curve, style, color=colour, markersize=4, label=contest.title(name))
        ticks = min((tried for tried, _ in curves.values()), key=lambda t: abs(len(t) - 5))
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        criterion = contest.task.metrics[contest.task.criterion].title
        axes.set(xlabel=label, ylabel=f"{criterion} in validation")
        figure.legend(loc="outside right upper")

    caption = "Validation score at each bandwidth, with the other settings at their best."
    return {"bandwidth.png": Plot(caption, render_png(draw, (8.5, 4)))} if curves else {}


def _gram(comparison: Comparison, figure: Figure) -> None:
    matrix, spectrum = figure.subplots(1, 2)
    # A tuned kernel is often smooth, and on a scale from 0 it would be all one colour.
    least = min(np.quantile(comparison.gram, 0.01), 0.99)
    image = matrix.imshow(comparison.gram, vmin=least, interpolation="nearest", aspect="auto")
    figure.colorbar(image, ax=matrix, label="k(x, y)", extend="min")
    if comparison.stored.classes:
        _mark_classes(matrix, comparison.gram_labels, comparison.stored.classes)
    else:
        places = np.linspace(0, len(comparison.gram) - 1, 5).astype(int)
        values = [f"{value:.3g}" for value in comparison.gram_labels[places]]
        matrix.set(xticks=places, xticklabels=values, yticks=places, yticklabels=values)
        matrix.set_xlabel("Target")
    for (key, label), colour in zip(
        {"rbf": "Tuned RBF", "quantum": "Quantum"}.items(), PALETTE, strict=False
    ):
        sizes = [size for size in comparison.summary["diagnostics"][key]["spectrum"] if size > 1e-9]
        spectrum.semilogy(np.arange(len(sizes)) + 1, sizes, ".-", color=colour, label=label)
    spectrum.set(xlabel="Rank", ylabel="Eigenvalue")
    spectrum.legend()


def _mark_classes(matrix: Axes, labels: np.ndarray, classes: list[str]) -> None:
    present, counts = np.unique(labels, return_counts=True)
    ends = counts.cumsum() - 0.5
    names = [_short(classes[label]) for label in present]
    matrix.set_xticks(ends - counts / 2, names, rotation=0 if len(names) < 4 else 90)
    matrix.set_yticks(ends - counts / 2, names)
    for end in ends[:-1]:
        matrix.axhline(end, color="white", linewidth=0.8)
        matrix.axvline(end, color="white", linewidth=0.8)


def _short(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
