"""The study's figures."""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qkernel.branch_transfer.counts import Tallies, Tally
from qkernel.branch_transfer.protocol import Protocol
from qkernel.reporting.study import Plot
from qkernel.reporting.style import PALETTE, render_png
from qkernel.studies.branch_transfer.report import Summary, columns

_BASIS_TITLES = {"rp_z": "Z basis", "x": "X basis", "y": "Y basis", "xy": "X basis, with Y on P"}
_MOST_BITS_SHOWN = 4
_GREY = "#8c8c8c"


def draw_plots(
    summary: Summary, protocol: Protocol, tallies: Tallies, ideal: Tallies
) -> dict[str, Plot]:
    width = 3 + 0.7 * sum(max(1, len(gates)) for gates in protocol.stages().values())
    height = 1 + 0.5 * len(protocol.qubits)
    panels = (5 * min(2, len(tallies)), 3.2 * math.ceil(len(tallies) / 2))
    circuit = render_png(partial(_circuit, protocol), (width, height))
    outcomes = render_png(partial(_outcomes, tallies, ideal), panels)
    bars = render_png(partial(_bars, summary), (8, 4.2))
    plots = {
        "circuit.png": Plot("The circuit and its stages", circuit),
        "outcomes.png": Plot("Outcomes in each basis", outcomes),
        "witnesses.png": Plot("Values with standard errors", bars),
    }
    if "sweep" in summary["collapse"]:
        sweep = render_png(partial(_sweep, summary["collapse"]), (7.5, 4.5))
        plots["collapse_sweep.png"] = Plot("Against the strength of collapse", sweep)
    if "scaling" in summary:
        scaling = render_png(partial(_scaling, summary["scaling"]), (12, 4.2))
        plots["scaling.png"] = Plot("Against the size of the friend", scaling)
    return plots


def _circuit(protocol: Protocol, figure: Figure) -> None:
    axes = figure.subplots()
    line = protocol.qubits.index
    stages = {**protocol.stages(), "read": [("measure", *protocol.witness_qubits)]}
    box = {"facecolor": "white", "boxstyle": "square,pad=0.4"}
    left = 0
    for number, (stage, gates) in enumerate(stages.items()):
        # The flips of the swap are simultaneous.
        steps = [[gate] for gate in gates] if stage != "swap" else [gates]
        width = max(1, len(steps))
        axes.axvspan(left, left + width, color=PALETTE[0], alpha=0.06 + 0.1 * (number % 2), lw=0)
        axes.text(left + width / 2, -0.8, stage, ha="center", color="black" if gates else _GREY)
        for offset, step in enumerate(steps):
            x = left + offset + 0.5
            for name, *qubits in step:
                if name == "cx":
                    control, target = map(line, qubits)
                    axes.plot([x, x], [control, target], "k-o", markevery=[0])
                    axes.plot(x, target, "ko", ms=14, mfc="white")
                    axes.plot(x, target, "k+", ms=14)
                    continue
                label = {"p": "P(φ)", "measure": "read"}.get(name, name.upper())
                for qubit in qubits:
                    axes.text(x, line(qubit), label, ha="center", va="center", bbox=box)
        left += width
    axes.hlines(range(len(protocol.qubits)), 0, left, color="black", linewidth=0.8, zorder=1)
    axes.set(xlim=(0, left), ylim=(len(protocol.qubits) - 0.4, -1.2), xticks=[], frame_on=False)
    axes.set_yticks(range(len(protocol.qubits)), protocol.qubits)


def _outcomes(tallies: Tallies, ideal: Tallies, figure: Figure) -> None:
    n_columns = min(2, len(tallies))
    for number, (basis, tally) in enumerate(tallies.items(), 1):
        axes = figure.add_subplot(math.ceil(len(tallies) / n_columns), n_columns, number)
        qubits = ("R", "P") if basis == "rp_z" else ideal[basis].qubits
        found, expected = (_distribution(t, qubits) for t in (tally, ideal[basis]))
        places = np.arange(len(found))
        axes.bar(places, found, color=PALETTE[0], label="Found")
        axes.plot(places, expected, "k_", ms=150 / len(found), label="Ideal")
        axes.set(title=_BASIS_TITLES[basis], ylabel="Share of shots")
        if len(qubits) > _MOST_BITS_SHOWN:
            axes.set(xticks=places, xlabel="Qubits that read 1")
        else:
            labels = [f"{i:0{len(qubits)}b}" for i in places]
            axes.set_xticks(places, labels, rotation=90 if len(qubits) > 2 else 0)
            axes.set_xlabel(f"Outcome ({' '.join(qubits[::-1])})")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)


def _distribution(tally: Tally, qubits: tuple[str, ...]) -> np.ndarray:
    """Over the outcomes of these qubits or, if they are many, over how many read 1."""
    outcomes = np.arange(len(tally.frequencies))
    # An outcome's number has the tally's i-th qubit as bit i.
    bits = np.array([outcomes >> tally.qubits.index(qubit) & 1 for qubit in qubits])
    is_wide = len(qubits) > _MOST_BITS_SHOWN
    groups = bits.sum(axis=0) if is_wide else 2 ** np.arange(len(qubits)) @ bits
    return np.bincount(groups, tally.frequencies)


def _bars(summary: Summary, figure: Figure) -> None:
    axes = figure.subplots()
    shown = columns(summary)
    names = [name for name in ("V", "W_X", "W_Y", "C_magnitude", "coherence") if summary[name]]
    width = 0.8 / len(shown)
    for i, (title, values) in enumerate(shown.items()):
        colour = [_GREY, *PALETTE][i]
        heights, errors = _series([values[name] for name in names], "value", "stderr")
        places = np.arange(len(names)) + (i + 0.5) * width - 0.4
        bars = axes.bar(places, heights, width, yerr=errors, color=colour, label=title)
        axes.bar_label(bars, fmt="{:.2f}", fontsize=8)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set_xticks(range(len(names)), names)
    figure.legend(loc="outside upper center", ncols=len(shown))


def _sweep(collapse: Summary, figure: Figure) -> None:
    axes = figure.subplots()
    for device, style in [("ideal", "-"), ("noisy", "--")]:
        rows = [row for row in collapse["sweep"] if row["device"] == device]
        for name, colour in zip(("V", "W_X", "W_Y"), PALETTE, strict=False):
            if rows and name in rows[0]:
                gammas, values = _series(rows, "gamma", name)
                axes.plot(gammas, values, style, color=colour, label=f"{name}, {device}")
    if bound := collapse["bound"]:
        axes.axvline(bound["gamma"], color=_GREY, linestyle=":", label="Upper bound")
    axes.set(title=collapse["channel"], xlabel="γ", ylabel="Exact value", ylim=(-1.05, 1.05))
    figure.legend(loc="outside right upper")


def _scaling(scaling: Summary, figure: Figure) -> None:
    by_distance, by_depth, by_noise = figure.subplots(1, 3, sharey=True)
    rows = scaling["rows"]
    names = [name for name in ("W_X", "W_Y", "V") if name in rows[0]]
    ideal = {row["distance"]: row for row in rows if row["noise_strength"] == 0}
    for name, colour, marker in zip(names, PALETTE, "osv", strict=False):
        # W_Y is ideally 0 at even distances, and shows no decay there.
        shown = {d for d, row in ideal.items() if abs(row[name]) > 1e-9} or set(ideal)
        for strength, label, fill, ls in [(1, "model", "none", "-"), (None, "device", colour, "")]:
            points = [r for r in rows if r["distance"] in shown and r["noise_strength"] == strength]
            if points:
                distances, depths, values = np.abs(_series(points, "distance", "depth", name))
                errors = [row.get(f"{name}_stderr", 0) for row in points]
                look = {"marker": marker, "color": colour, "mfc": fill, "ls": ls}
                by_distance.errorbar(distances, values, errors, label=f"|{name}|, {label}", **look)
                by_depth.errorbar(depths, values, errors, **look | {"ls": ""})
    for distance in ideal:
        points = [r for r in rows if r["distance"] == distance and r["noise_strength"] is not None]
        colour = str(0.75 * (1 - distance / len(ideal)))
        values = np.abs(_series(points, "noise_strength", names[0]))
        by_noise.plot(*values, ".-", color=colour, label=f"|{names[0]}|, d = {distance}")
    by_distance.set(xlabel="Distance d", xticks=list(ideal), ylim=(0, 1.05), ylabel="Magnitude")
    by_depth.set(xlabel="Transpiled depth")
    by_noise.set(xlabel="Noise, as a multiple of the model's")
    by_distance.legend(loc="lower left")
    by_noise.legend(fontsize=8)
    figure.suptitle(f"The model is {scaling['noise']}")


def _series(rows: list[dict[str, Any]], *keys: str) -> np.ndarray:
    return np.array([[row[key] for row in rows] for key in keys])
