"""The studies' figures."""

import math
from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from qkernel.equivariant.averages import INACTIVE
from qkernel.reporting.study import Plot
from qkernel.reporting.style import PALETTE, render_png
from qkernel.studies.equivariant import fits
from qkernel.studies.equivariant.sweeps import FOUR_CHANNELS

_CIRCUIT = ["n_qubits", "depth", "charge"]
_GREY = "#8c8c8c"


def drawn(caption: str, draw: Callable[..., None], *data: Any, width: float = 10) -> Plot:
    """`draw` takes the data, and then the figure."""
    return Plot(caption, render_png(lambda figure: draw(*data, figure), (width, 4.2)))


def _styles(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """The main channels keep their colours from one figure to the next."""
    names = list(table.channel.unique())
    order = [*FOUR_CHANNELS] if set(names) & set(FOUR_CHANNELS) else []
    order += [name for name in names if name not in order]
    looks = zip(order, cycle(PALETTE[:6]), cycle("os^DvPX"), strict=False)
    styles = {name: {"color": colour, "marker": mark, "ms": 4} for name, colour, mark in looks}
    return {name: styles[name] for name in names}


def _legend(figure: Figure, table: pd.DataFrame) -> None:
    styles = _styles(table)
    keys = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(keys, list(styles), loc="outside upper center", ncols=6)


def _curves(
    axes: Axes, table: pd.DataFrame, x: Any, y: Any, rows: Any = None, **options: Any
) -> None:
    """One curve for each channel and circuit, among `rows` if they are given."""
    styles = _styles(table)
    rows = table if rows is None else rows
    keys = ["channel", *(key for key in [*_CIRCUIT, "draw_set"] if key in rows)]
    for (channel, *_), curve in rows.sort_values("noise_depth").groupby(keys, sort=False):
        look: dict[str, Any] = styles[channel] | {"linewidth": 1} | options
        axes.plot(x[curve.index], y[curve.index], **look)


def _against_noise(axes: Axes, table: pd.DataFrame) -> None:
    rows = fits.usable(table, [])
    scale = "linear" if rows.empty else "log"
    if rows.empty:
        rows = table.round(12)
    _curves(axes, table, rows.noise_depth, rows.degradation, rows)
    if "degradation_error" in rows:
        bars = rows[np.isfinite(rows.degradation)]
        errors = bars.degradation_error
        axes.errorbar(bars.noise_depth, bars.degradation, errors, fmt="none", ecolor=_GREY)
    axes.set(xlabel="γL", ylabel="D_M", xscale=scale, yscale=scale)


def _against_prediction(
    axes: Axes, table: pd.DataFrame, predicted: pd.Series, title: str, label: str
) -> None:
    rows = fits.usable(table.assign(predicted=predicted), ["predicted"])
    _curves(axes, table, predicted, table.degradation, rows, linestyle="", alpha=0.75)
    span = [rows.predicted.min(), rows.predicted.max()]
    axes.plot(span, span, color="black", linewidth=0.8, zorder=1)
    axes.set(title=title, xlabel=label, ylabel="D_M", xscale="log", yscale="log")


def _against_generator(axes: Axes, table: pd.DataFrame) -> None:
    title = "From the generator, nothing fitted"
    _against_prediction(axes, table, table.predicted_degradation, title, "2γLλ_vis")


def law_and_prediction(table: pd.DataFrame, law: dict[str, Any] | None, figure: Figure) -> None:
    predictable = not fits.usable(table, ["predicted_degradation"]).empty
    panels = iter(figure.subplots(1, 1 + bool(law) + predictable, squeeze=False)[0])
    first = next(panels)
    _against_noise(first, table)
    first.set_title("One curve for each circuit")
    if law:
        noise, rate = (table[name] ** law.get(f"exponent_{name}", 0) for name in fits.MAIN_LAW)
        fitted = math.exp(law["intercept"]) * noise * rate
        if (has_rate := table.lambda_coh > 0).any():  # the others took no part in the fit
            fitted = fitted.where(has_rate)
        _against_prediction(next(panels), table, fitted, "Fitted power law", "Fitted D_M")
    if predictable:
        _against_generator(next(panels), table)
    _legend(figure, table)


def activity_maps(table: pd.DataFrame, figure: Figure) -> None:
    table = table.assign(level=np.log10(table.m2.where(table.m2 > INACTIVE)))
    circuits = table.groupby(_CIRCUIT, sort=False)
    panels = figure.subplots(1, circuits.ngroups, squeeze=False)[0]
    for axes, ((n, depth, charge), rows) in zip(panels, circuits, strict=True):
        # On a ring the readout's qubit goes in the middle. Those out of its reach are left out.
        wraps = (rows.qubit >= n // 2) & (rows.topology == "ring")
        offsets = rows.qubit.mask(wraps, rows.qubit - n)
        rows = rows.assign(offset=offsets)[offsets.abs() <= max(4, depth)]
        image = rows.pivot(index="layer", columns="offset", values="level")
        extent = (image.columns[0] - 0.5, image.columns[-1] + 0.5, -0.5, depth - 0.5)
        limits = {"vmin": table.level.min() - 0.1, "vmax": table.level.max() + 0.1}
        shown = axes.imshow(image, origin="lower", extent=extent, aspect="auto", **limits)
        cone = rows[rows.in_light_cone]
        axes.plot(cone.offset, cone.layer, "o", ms=4, color="white", markeredgecolor="black")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.set(title=f"n = {n}, L = {depth}, r = {charge}", facecolor="#eeeeee")
        axes.set_xlabel("Qubit, modulo n" if image.columns[0] < 0 else "Qubit")
    panels[0].set_ylabel("Layer")
    figure.colorbar(shown, ax=panels, label="log₁₀ M2 (grey: inactive)")


def held_out_channels(table: pd.DataFrame, left_out: pd.DataFrame, figure: Figure) -> None:
    curves, scores = figure.subplots(1, 2)
    table = fits.usable(table)
    _against_noise(curves, table)
    colours = [_styles(table)[name]["color"] for name in left_out.held_out]
    bars = scores.barh(left_out.held_out, left_out.held_out_r2, color=colours)
    scores.bar_label(bars, fmt="{:.3f}", padding=3)
    scores.set(xlabel="R² on the held-out channel", xlim=(0, 1.12))
    scores.invert_yaxis()
    _legend(figure, table)


def weak_noise(table: pd.DataFrame, figure: Figure) -> None:
    losses, alignments = figure.subplots(1, 2)
    for axes, measured, predicted, label in [
        (losses, table.degradation, table.predicted_degradation, "D_M"),
        (alignments, table.omega_from_degradation, table.omega, "ω = D_M / (2γLλ_coh)"),
    ]:
        _curves(axes, table, table.noise_depth, measured, linestyle="")
        _curves(axes, table, table.noise_depth, predicted, marker="")
        axes.set(xlabel="γL", ylabel=label)
    losses.set(xscale="log", yscale="log")
    alignments.set(xscale="log")
    _legend(figure, table)


def ranking(models: pd.DataFrame, figure: Figure) -> None:
    axes = figure.subplots()
    colours = [PALETTE[1] if "λ_vis" in name else PALETTE[0] for name in models.predictors]
    bars = axes.barh(models.predictors, 1 - models.r2, color=colours)
    axes.bar_label(bars, [f"R² = {r2:.4f}" for r2 in models.r2], padding=3)
    axes.set(xlabel="1 − R² (shorter is better)", xlim=((1 - models.r2.max()) / 3, 6))
    axes.invert_yaxis()
    axes.set(xscale="log")


def structured_noise(table: pd.DataFrame, control: pd.DataFrame, figure: Figure) -> None:
    curves, depths = figure.subplots(1, 2)
    _curves(curves, table, table.noise_depth, table.degradation)
    curves.set(title="Depth 3", xlabel="γL", ylabel="D_M")
    colour = _styles(table)["corr_dephase"]["color"]
    bars = depths.bar(control.depth, control.degradation, 0.6, color=colour, label="Measured")
    depths.bar_label(bars, [f"{value:.3f}" for value in control.degradation.abs()], padding=14)
    marks = {"color": "black", "ms": 24, "label": "2γLλ_vis"}
    depths.plot(control.depth, control.predicted_degradation, "_", **marks)
    depths.set(title="corr_dephase at γL = 0.1", xlabel="Depth", ylabel="D_M", xticks=control.depth)
    depths.margins(y=0.2)
    depths.legend()
    _legend(figure, table)


def sectors(table: pd.DataFrame, figure: Figure) -> None:
    for axes, (charge, rows) in zip(figure.subplots(1, 2), table.groupby("charge"), strict=True):
        _curves(axes, table, table.noise_depth, table.degradation, rows, alpha=0.75)
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set(title=f"Charge {charge}", xlabel="γL", ylabel="D_M")
    _legend(figure, table)


def sizes(table: pd.DataFrame, figure: Figure) -> None:
    widths, predictions = figure.subplots(1, 2)
    strongest = table[table.noise_depth == table.noise_depth.max()]
    for channel, rows in strongest.groupby("channel"):
        widths.plot(rows.n_qubits, rows.degradation, linewidth=1, **_styles(table)[channel])
    widths.set(title=f"γL = {table.noise_depth.max()}", xlabel="Qubits", ylabel="D_M")
    widths.set(xscale="log", yscale="log")
    ticks = table.n_qubits.unique()
    widths.set_xticks(ticks, map(str, ticks))
    widths.minorticks_off()
    _against_generator(predictions, table)
    _legend(figure, table)


def robustness(intervals: pd.DataFrame, null: np.ndarray, observed: float, figure: Figure) -> None:
    *panels, shuffled = figure.subplots(1, 3)
    for axes, (exponent, rows) in zip(panels, intervals.groupby("exponent"), strict=True):
        errors = [rows.estimate - rows.low, rows.high - rows.estimate]
        axes.errorbar(rows.estimate, rows.method, xerr=errors, fmt="o", color=PALETTE[0], capsize=3)
        axes.axvline(1, color=_GREY, linewidth=0.8)
        axes.set_xlabel(f"{exponent}, the exponent of {'γL' if exponent == 'α' else 'λ_coh'}")
        axes.invert_yaxis()
    panels[1].tick_params(labelleft=False)
    shuffled.hist(null, 30, color=_GREY, label="Shuffled")
    shuffled.axvline(observed, color=PALETTE[1], label="Observed")
    shuffled.set(xlabel="R²", ylabel="Shuffles")
    shuffled.legend(loc="upper center")
