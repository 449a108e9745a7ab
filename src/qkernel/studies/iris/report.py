"""The grid in words, tables and a picture."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qkernel.reporting.markdown import Rows, markdown_table
from qkernel.reporting.study import Plot
from qkernel.reporting.style import render_png

Cell = dict[str, Any]


def write_report(summary: dict[str, Any]) -> list[str]:
    circuits = [cell for cell in summary["cells"] if cell["qubits"] and not cell["scaled"]]
    return [
        "# Encodings of Iris",
        describe_protocol(summary),
        markdown_table(grid_rows(summary)),
        "Scaled is min-max to 0 to 1, after any PCA. ZZ × n is the ZZ map with linear entanglement "
        "and n repetitions, and Angle is RX. Every SVM has C = 1, and nothing is tuned.",
        describe_one_qubit(summary),
        "## Ranking",
        markdown_table(ranking_rows(summary)),
        "The top of a long ranking is partly luck.",
        "## Qubits / depth of the encoding circuit",
        markdown_table(
            [
                row[1:]
                for row in _pivot(circuits, lambda cell: f"{cell['qubits']} / {cell['depth']}")
            ]
        ),
    ]


def describe_protocol(summary: dict[str, Any]) -> str:
    if summary["settings"]["published"]:
        return (
            f"Correct of {summary['tested']} test rows on the published split. As published, "
            "preprocessing is fitted on all rows, test rows included."
        )
    return f"Accuracy over {summary['folds']} folds, with preprocessing fitted within each."


def grid_rows(summary: dict[str, Any]) -> Rows:
    return _pivot(summary["cells"], partial(_score, summary))


def ranking_rows(summary: dict[str, Any], count: int | None = None) -> Rows:
    rows = [["Kernel", "Scaled", "PCA", "Qubits", "Depth", "Accuracy"]]
    for cell in sorted(summary["cells"], key=lambda cell: -cell["correct"])[:count]:
        detail = f"{cell['correct']}/{summary['tested']}"
        if "low" in cell:
            detail = "{low:.3f} to {high:.3f}".format(**cell)
        size = [str(cell[key] or "") for key in ("qubits", "depth")]
        rows.append([cell["kernel"], *_steps(cell), *size, f"{cell['accuracy']:.3f} ({detail})"])
    return rows


def describe_one_qubit(summary: dict[str, Any]) -> str:
    best = max(cell["accuracy"] for cell in summary["cells"] if cell["qubits"] == 1)
    return (
        f"Amplitude encoding on one qubit scores {best:.0%} at best. The published 97% for it is "
        "an error: that study printed the score of its two-qubit angle encoding a second time."
    )


def draw_plots(summary: dict[str, Any]) -> dict[str, Plot]:
    return {
        "grid.png": Plot(describe_protocol(summary), render_png(partial(_grid, summary), (10, 4)))
    }


def _grid(summary: dict[str, Any], figure: Figure) -> None:
    header, *rows = grid_rows(summary)
    values = np.reshape([cell["accuracy"] for cell in summary["cells"]], (len(rows), -1))
    axes = figure.subplots()
    image = axes.imshow(values, vmin=1 / 3, vmax=1, aspect="auto")
    figure.colorbar(image, label="Accuracy (chance is 1/3)", extend="min")
    for (i, j), value in np.ndenumerate(values):
        colour = "black" if value > 0.7 else "white"
        axes.text(j, i, rows[i][2 + j], ha="center", va="center", color=colour)
    axes.set_xticks(range(values.shape[1]), header[2:])
    names = [f"{'Scaled' if row[0] == 'yes' else 'Unscaled'}, PCA {row[1]}" for row in rows]
    axes.set_yticks(range(len(rows)), names)


def _score(summary: dict[str, Any], cell: Cell) -> str:
    return str(cell["correct"]) if summary["settings"]["published"] else f"{cell['accuracy']:.3f}"


def _steps(cell: Cell) -> list[str]:
    return ["yes" if cell["scaled"] else "no", str(cell["pca"] or "off")]


def _pivot(cells: list[Cell], text: Callable[[Cell], str]) -> list[list[str]]:
    header = ["Scaled", "PCA", *dict.fromkeys(cell["kernel"] for cell in cells)]
    return [header, *([*steps, *map(text, alike)] for steps, alike in groupby(cells, _steps))]
