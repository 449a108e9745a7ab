"""The study's table, report and plot."""

from functools import partial
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from qkernel.reporting.markdown import Rows, escape, markdown_table
from qkernel.reporting.study import Plot
from qkernel.reporting.style import PALETTE, render_png

Summary = dict[str, Any]

_HEADER = ["Noise", "Mitigation", "RMS error", "Cut", "Accuracy", "Error, PSD", "Accuracy, PSD"]


def table(summary: Summary) -> Rows:
    results = summary["results"]
    before = {row["strength"]: row["rms_error"] for row in results if row["method"] == "none"}

    def cells(row: Summary) -> list[str]:
        if "refused" in row:
            return ["refused", "", "", "", ""]
        error = row["rms_error"]
        return [
            f"{error:.4f}",
            f"{before[row['strength']] / error:.1f}×" if error > 1e-9 else "",
            f"{row['accuracy']:.3f}",
            f"{row['rms_error_psd']:.4f}",
            f"{row['accuracy_psd']:.3f}",
        ]

    return [_HEADER, *([f"{row['strength']:g}×", row["method"], *cells(row)] for row in results)]


def notes(summary: Summary) -> list[str]:
    shots = summary["shots"]
    spending = (
        f"Each method spends {shots:,} shots an entry" if shots else "Probabilities are exact"
    )
    refusals = [row for row in summary["results"] if "refused" in row]
    return [
        f"The noise is a multiple of {summary['noise']}. {spending}, and figures are means of "
        f"{summary['repeats']} draw(s). Errors are of the training matrix against the ideal one, "
        f"whose median entry is {summary['median_entry']:.2f}.",
        f"The ideal kernel's accuracy is {summary['ideal_accuracy']:.3f}, on {summary['n_test']} "
        f"test rows, so one row is worth {1 / summary['n_test']:.3f}.",
        *(f"At {row['strength']:g}×, {row['refused']}." for row in refusals),
    ]


def write_report(summary: Summary) -> list[str]:
    title = f"# Error mitigation on {escape(summary['dataset'])}"
    return [title, markdown_table(table(summary)), *map(escape, notes(summary))]


def draw_plots(summary: Summary) -> dict[str, Plot]:
    png = render_png(partial(_against_strength, summary), (10, 7.5))
    return {"mitigation.png": Plot("Kernel error and test accuracy against noise", png)}


def _against_strength(summary: Summary, figure: Figure) -> None:
    panels = figure.subplots(2, 2, sharex=True, sharey="row")
    methods = pd.DataFrame(summary["results"]).groupby("method", sort=False)
    for (errors, accuracies), suffix in zip(panels.T, ("", "_psd"), strict=True):
        styles = zip(cycle(["black", *PALETTE[:-2]]), cycle("os^vDPX"))
        for (method, rows), (colour, marker) in zip(methods, styles, strict=False):
            look = {"color": colour, "marker": marker, "mfc": "none", "label": method}
            errors.plot(rows.strength, rows[f"rms_error{suffix}"].clip(lower=1e-5), **look)
            accuracies.plot(rows.strength, rows[f"accuracy{suffix}"], **look)
        accuracies.axhline(summary["ideal_accuracy"], color="grey", linestyle=":", label="ideal")
        errors.set(title="With PSD repair" if suffix else "Raw", yscale="log")
        accuracies.set_xlabel(f"Multiple of {summary['noise']}")
    panels[0, 0].set_ylabel("RMS error of an entry")
    panels[1, 0].set_ylabel("Test accuracy")
    figure.legend(*accuracies.get_legend_handles_labels(), loc="outside upper center", ncols=7)
