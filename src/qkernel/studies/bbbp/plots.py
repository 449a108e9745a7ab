"""The study's plots."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qkernel.reporting.study import Plot
from qkernel.reporting.style import PALETTE, render_png
from qkernel.studies.bbbp.protocol import ABLATION
from qkernel.studies.compare.plots import bandwidth_plot, roc_plot, scores_plot
from qkernel.studies.compare.scoring import Contest


def draw_plots(summary: dict[str, Any], contest: Contest, y: np.ndarray) -> dict[str, Plot]:
    target = summary["target_name"]
    return {
        "scores.png": scores_plot(summary["models"], contest.task, target),
        "roc.png": roc_plot(contest, y, [contest.best_classical(), *ABLATION], target),
        **bandwidth_plot(contest, "bandwidth", "Bandwidth", target),
        "noise_sweep.png": Plot(
            "Test accuracy and the variance of the off-diagonal entries, as noise grows.",
            render_png(partial(_sweep, summary["noise_sweep"]), (10, 4)),
        ),
    }


def _sweep(sweep: dict[str, Any], figure: Figure) -> None:
    accuracy, variance = figure.subplots(1, 2, sharex=True)
    levels = sweep["levels"]
    dashed = {"color": "black", "linestyle": "--", "linewidth": 0.9}
    rates = [level["error_rate"] for level in levels]
    scores = np.array([level["balanced_accuracy"]["folds"] for level in levels])
    if scores.shape[1] > 1:
        singles = np.repeat(rates, scores.shape[1]), scores.ravel()
        accuracy.plot(*singles, "_", color="#a0a0a0", label="Single splits")
    label = f"{sweep['molecules']} molecules"
    accuracy.plot(rates, scores.mean(axis=1), "o-", color=PALETTE[1], label=label)
    accuracy.axhline(0.5, label="Chance", **dashed)
    accuracy.set_ylabel("Balanced accuracy")
    variance.semilogy(rates, [v["variance"] for v in levels], "o-", c=PALETTE[1], label="Sampled")
    floor = f"Shot-noise floor, {sweep['shots']} shots"
    variance.plot(rates, [level["shot_variance"] for level in levels], label=floor, **dashed)
    variance.set_ylabel("Variance of off-diagonal entries")
    for axes in (accuracy, variance):
        axes.set_xlabel("One-qubit error rate (ten times that on CX)")
        axes.set_xticks(np.linspace(0, rates[-1], 5))
        axes.legend(loc="upper right")
