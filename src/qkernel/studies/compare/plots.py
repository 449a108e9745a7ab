"""The comparison's plots."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from sklearn.metrics import roc_curve

from qkernel.models.families import plain_settings
from qkernel.models.tasks import Metric, Task, class_scores
from qkernel.reporting.study import Plot
from qkernel.reporting.style import render_png
from qkernel.studies.compare.scoring import BEST_QUANTUM, Contest

if TYPE_CHECKING:
    from qkernel.studies.compare.result import Comparison

LEAD = "difference.png"
# Quantum models are warm, and classical ones cool. A trained twin has its family's colour.
_COLOURS = {
    BEST_QUANTUM: "#D55E00",
    "custom": "#E69F00",
    "z": "#E69F00",
    "zz_linear": "#CC79A7",
    "zz_full": "#A50F15",
    "zz_full_untuned": "#FB8072",
    "projected": "#8C510A",
    "logistic": "#56B4E9",
    "ridge": "#56B4E9",
    "linear": "#7FA6B8",
    "polynomial": "#6A51A3",
    "rbf": "#0072B2",
    "forest": "#009E73",
    "boosting": "#2D6A1F",
    "tanimoto": "#08306B",
    "morgan_forest": "#00666B",
}
_LONGEST_NAME = 16
_MOST_POINTS = 2000
# By whether a family is quantum, and whether it is trained.
_STYLES = {(True, False): "o-", (True, True): "^-", (False, False): "s--", (False, True): "^--"}


def colour_of(name: str) -> str:
    """A model's colour, which is the same in every plot."""
    return _COLOURS.get(name.removesuffix("_trained"), "#606060")


def draw_plots(comparison: Comparison) -> dict[str, Plot]:
    summary = comparison.summary
    contest = comparison.contest
    target = _short(summary["target_name"], 30)
    rivals = [summary["difference"]["second"], summary["difference"]["first"]]
    if contest.task.is_regression:
        tested = {"predicted.png": predicted_plot(contest, comparison.y, rivals, target)}
    else:
        tested = {"roc.png": roc_plot(contest, comparison.y, rivals, target)}
    order = "target" if contest.task.is_regression else "class"
    label = 'Bandwidth, relative to "auto" or "scale"'
    return {
        LEAD: difference_plot(summary, contest, target),
        "scores.png": scores_plot(summary["models"], contest.task, target),
        **tested,
        "gram.png": Plot(
            f"The chosen quantum kernel, with rows sorted by {order}, and its largest eigenvalues.",
            render_png(partial(_gram, comparison, target), (10, 4.4)),
        ),
        **bandwidth_plot(contest, "relative_bandwidth", label, target),
    }


def difference_plot(summary: dict[str, Any], contest: Contest, target: str) -> Plot:
    tests = [summary["difference"]]
    same = summary.get("difference_on_same_features")
    if same and same != tests[0]:
        tests.append(same)
    metric = contest.task.deciding

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for place, test in enumerate(tests):
            folds = contest.scores(test["first"]) - contest.scores(test["second"])
            colour = colour_of(test["first"])
            axes.plot(folds, np.full(len(folds), place + 0.22), "|", color="#808080", markersize=9)
            axes.hlines(place, test["low"], test["high"], colour, linewidth=3)
            axes.plot(test["mean"], place, "o", color=colour, markersize=9)
        axes.axvline(0, color="black", linewidth=0.8)
        reach = max(map(abs, axes.get_xlim()))
        axes.set(xlim=(-reach, reach), ylim=(len(tests) - 0.4, -0.6))
        labels = [f"Against {contest.title(one['second'])}:\n{one['verdict']}" for one in tests]
        axes.set_yticks(range(len(tests)), labels)
        left, right = ["classical", "quantum"][:: metric.sign]
        axes.set_title(f"← {left} is better", loc="left")
        axes.set_title(f"{right} is better →", loc="right")
        axes.set_xlabel(f"{metric.title} for {target}, quantum minus classical")

    caption = "The paired difference and its 95% interval. Grey marks are single folds."
    return Plot(caption, render_png(draw, (8.5, 1.3 + 0.7 * len(tests))))


def scores_plot(models: dict[str, Any], task: Task, target: str) -> Plot:
    has_spread = all(len(model[task.criterion]["folds"]) > 1 for model in models.values())

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, len(task.metrics), sharey=True, squeeze=False)[0]
        colours = [colour_of(name) for name in models]
        places = np.arange(len(models))
        for axes, (key, metric) in zip(panels, task.metrics.items(), strict=True):
            mean, low, high, folds = (
                np.array([model[key][part] for model in models.values()])
                for part in ("mean", "low", "high", "folds")
            )
            limits = _sane_limits(metric, mean)
            marks = np.where(folds == folds.clip(*limits), folds, np.nan)
            axes.plot(marks.ravel(), places.repeat(folds.shape[1]), "|", color="#a0a0a0")
            if has_spread:
                axes.hlines(places, low.clip(*limits), high.clip(*limits), colours)
            for place, value, shown in zip(places, mean, mean.clip(*limits), strict=True):
                marker = "o"
                if shown != value:
                    marker = "<" if value < shown else ">"
                    align = "left" if value < shown else "right"
                    axes.text(shown, place - 0.2, f"{value:.3g}", size=8, ha=align)
                axes.plot(shown, place, marker, color=colours[place])
            axes.set_xlabel(f"{metric.title}\nfor {target}")
        panels[0].set_yticks(places, [model["title"] for model in models.values()])
        panels[0].invert_yaxis()

    caption = "Test scores, quantum in warm colours."
    if has_spread:
        caption += " Dots are means, with 95% intervals, and grey marks are single folds."
    if task.is_regression:
        caption += " Errors over twice those of a constant are cut off."
    return Plot(caption, render_png(draw, (10, 1 + 0.32 * len(models))))


def _sane_limits(metric: Metric, means: np.ndarray) -> tuple[float, float]:
    """Up to twice the loss of the first model, a constant, so that a wild one flattens nothing."""
    low, high = metric.bounds
    if metric.sign < 0:
        return low, 2 * max(means[0], float(np.median(means)))
    if np.isinf(low):
        return high - 2 * (high - min(means[0], float(np.median(means)))), high
    return low, high


def roc_plot(contest: Contest, y: np.ndarray, names: list[str], target: str) -> Plot:
    grid = np.linspace(0, 1, 201)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for name in names:
            curves = [
                np.interp(grid, *roc_curve(y[fold.test] == label, scores)[:2])
                for fold, outcome in zip(contest.folds, contest.outcomes(name), strict=True)
                for label, scores in enumerate(class_scores(outcome.response).T)
            ]
            label = f"{contest.title(name)}, AUC {contest.mean(name, 'roc_auc'):.3f}"
            sizes = contest.fold_sizes and np.repeat(contest.fold_sizes, y.max() + 1)
            mean = np.average(curves, axis=0, weights=sizes)
            axes.plot([0, *grid], [0, *mean], color=colour_of(name), label=label)
        axes.axline((0, 0), slope=1, color="black", linewidth=0.8, linestyle=":", label="Chance")
        axes.set(xlabel=f"False positive rate for {target}", ylabel="True positive rate")
        axes.legend(loc="lower right")

    caption = "ROC curves on the test rows: each class against the rest, averaged over the folds."
    return Plot(caption, render_png(draw, (5.5, 4.8)))


def predicted_plot(contest: Contest, y: np.ndarray, names: list[str], target: str) -> Plot:
    tested = contest.tested_rows()
    shown = np.random.default_rng(0).permutation(len(tested))[:_MOST_POINTS]
    true = y[tested[shown]]
    low = y.min() - np.ptp(y) / 4
    high = y.max() + np.ptp(y) / 4

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, len(names), sharex=True, sharey=True)
        for axes, name in zip(panels, names, strict=True):
            predicted = contest.predictions(name)[shown]
            clipped = predicted.clip(low, high)
            kinds = {".": clipped == predicted, "v": predicted < low, "^": predicted > high}
            for marker, rows in kinds.items():
                axes.plot(true[rows], clipped[rows], marker, color=colour_of(name), alpha=0.5)
            axes.plot(*[[y.min(), y.max()]] * 2, ":", color="black", linewidth=0.8)
            title = f"{contest.title(name)}, R² {contest.mean(name, 'r2'):.3f}"
            axes.set(title=title, xlabel=f"True {target}")
        panels[0].set_ylabel(f"Predicted {target}")

    caption = (
        f"Predicted against true values, for {len(shown):,} test rows from all folds. "
        "A triangle stands for a prediction beyond the plot."
    )
    return Plot(caption, render_png(draw, (9, 4.4)))


def bandwidth_plot(contest: Contest, key: str, label: str, target: str) -> dict[str, Plot]:
    """Nothing if no family tried more than one bandwidth."""
    metric = contest.task.deciding
    curves = {}
    for name, family in contest.families.items():
        widths = np.array([plain_settings(one).get(key, np.nan) for one in family.grid])
        tried = np.unique(widths[~np.isnan(widths)])
        if len(tried) > 1:
            gains = contest.validation(name)
            best = np.array([gains[widths == width].max() for width in tried])
            curves[name] = tried, metric.sign * best

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for name, curve in curves.items():
            family = contest.families[name]
            style = _STYLES[family.is_quantum, family.is_trained]
            title = contest.title(name)
            axes.semilogx(*curve, style, color=colour_of(name), markersize=4, label=title)
        means = np.array([contest.mean(name) for name in contest.families])
        low, high = _sane_limits(metric, means)
        values = np.concatenate([scores for _, scores in curves.values()])
        sane = values[(values >= low) & (values <= high)]
        if 0 < len(sane) < len(values):
            margin = 0.05 * (np.ptp(sane) or 1)
            axes.set_ylim(sane.min() - margin, sane.max() + margin)
        ticks = min((tried for tried, _ in curves.values()), key=lambda t: abs(len(t) - 5))
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set(xlabel=label, ylabel=f"{metric.title} for {target},\nin validation")
        figure.legend(loc="outside right upper")

    caption = "Validation score at each bandwidth, with the other settings at their best."
    return {"bandwidth.png": Plot(caption, render_png(draw, (8.5, 4)))} if curves else {}


def _gram(comparison: Comparison, target: str, figure: Figure) -> None:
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
    matrix.set_xlabel(target)
    chosen = comparison.summary["chosen"]["model"]
    for key, name in [("rbf", "rbf"), ("quantum", chosen)]:
        colour = colour_of(name)
        label = comparison.contest.title(name)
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


def _short(name: str, longest: int = _LONGEST_NAME) -> str:
    name = " ".join(name.split())
    return name if len(name) <= longest else name[: longest - 1] + "…"
