"""The main sweep on circuits, channels and noise levels of one's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from qkernel.checks import check_count, check_positive
from qkernel.equivariant import Brickwork, Channel
from qkernel.equivariant.model import MOST_LAYERS, MOST_QUBITS
from qkernel.errors import InputError
from qkernel.reporting.study import Plot
from qkernel.studies.equivariant import fits, plots
from qkernel.studies.equivariant.activity import activity_table
from qkernel.studies.equivariant.draws import Draws
from qkernel.studies.equivariant.section import Section, records, shown
from qkernel.studies.equivariant.sweeps import FOUR_CHANNELS, MAIN_GRID, labelled, stacked, sweep

COLUMNS = (
    *("n_qubits", "depth", "charge", "channel", "noise_depth", "degradation"),
    *("degradation_error", "predicted_degradation", "lambda_coh", "lambda_vis", "omega"),
)
_MOST_ANGLES = 10**8
_MOST_MAPS = 6


@dataclass(frozen=True, kw_only=True)
class OwnSweep:
    """Every combination of these, each circuit at its most active angle."""

    qubits: Sequence[int] = (8,)
    depths: Sequence[int] = (3, 4, 5, 6)
    charges: Sequence[int] = (1,)
    channels: Sequence[str] | Mapping[str, Channel] = FOUR_CHANNELS
    """Names, or any channels under labels of your choice."""
    noise_depths: Sequence[float] = MAIN_GRID
    """Values of γL."""
    topology: str = "ring"
    input_state: str = "localised"
    draws: int = 50
    spread: float = 0.05
    """The trainable angles are uniform within ± this."""

    def circuits(self, seed: int) -> list[Brickwork]:
        """The circuits, once every setting is known to be valid and to fit an engine."""
        for name in ("qubits", "depths", "charges", "channels", "noise_depths"):
            values = getattr(self, name)
            if isinstance(values, str) or not 0 < len(set(values)) == len(values):
                raise InputError(f"{name} must list one or more distinct values, got {values!r}")
        check_positive("spread", self.spread)
        levels = [check_positive("each noise level γL", level) for level in self.noise_depths]
        models = []
        for n_qubits, depth, charge in product(self.qubits, self.depths, self.charges):
            shape = (
                check_count("the depth", depth, 1, MOST_LAYERS),
                check_count("the number of qubits", n_qubits, 2, MOST_QUBITS),
            )
            check_count("draws", self.draws, 2, _MOST_ANGLES // (depth * n_qubits))
            hopping = np.random.default_rng(seed).uniform(-0.5, 0.5, shape)
            model = Brickwork(hopping, charge, self.topology, self.input_state)
            for channel, level in product(labelled(self.channels).values(), levels):
                model.engine_for(channel, level / depth)
            if not model.light_cone().any():  # this names the cause
                model.active_position(np.ones((1, *shape)))
            models.append(model)
        return models


def own_sweep(settings: OwnSweep, seed: int) -> Section:
    sweeps, maps = [], []
    for model in settings.circuits(seed):
        rng = np.random.default_rng([seed, 1])  # not the stream that gave the hopping angles
        theta = rng.uniform(-1, 1, (settings.draws, *model.hopping.shape)) * settings.spread
        x = rng.uniform(-np.pi, np.pi, (settings.draws, model.n_qubits))
        draws = Draws(theta, x if model.input_state == "delocalised" else None)
        position = model.active_position(theta, x=draws.x)
        maps.append(activity_table(model, draws))
        sweeps.append(sweep(model, draws, position, settings.channels, settings.noise_depths))
    table = stacked(sweeps)
    law = _law(table)
    predicted = fits.usable(table, ["predicted_degradation"]).degradation
    r2 = fits.prediction_r2(table) if _varies(predicted) else None
    tables = {"own_sweep": table, "own_activity": stacked(maps)}
    findings = ["too few distinct settings are degraded to fit a power law"]
    if law:
        tables["own_sweep_law"] = pd.DataFrame([law])
        findings = [fits.law_text(law)]
    if r2 is not None:
        findings.append(f"2γLλ_vis, with nothing fitted, has R² = {r2:.4f}")
    if vanished := np.isinf(table.degradation).sum():
        findings.append(f"D_M is infinite in {vanished} row(s): the gradient is 0 or underflows")
    caption = "Degradation under each channel, and what predicts it."
    return Section(
        title="Your sweep",
        finding="; ".join(findings),
        report=[
            f"The {settings.topology} topology and the {settings.input_state} input, with "
            f"{settings.draws} draws of angles within ±{settings.spread:g}. Each circuit is "
            "measured at its most active angle. Fits and logarithmic plots leave out the rows "
            "whose D_M or predictor is not positive and finite.",
            shown(table, *COLUMNS),
        ],
        figures={
            "power_law": records(tables["own_sweep_law"])[0] if law else None,
            "visible_rate_r2": r2,
            "rows": records(table[list(COLUMNS)]),
        },
        tables=tables,
        plots={
            "own_sweep": plots.drawn(caption, plots.law_and_prediction, table, law, width=12),
            "own_activity": _activity_plot(maps),
        },
    )


def _activity_plot(maps: list[pd.DataFrame]) -> Plot:
    first = maps[:_MOST_MAPS]
    which = f", in the first {len(first)} circuits" if len(first) < len(maps) else ""
    caption = (
        f"Noiseless M2 of the angles near the readout{which}. Dots mark the analytic light cone."
    )
    return plots.drawn(caption, plots.activity_maps, stacked(first), width=2 + 2.8 * len(first))


def _varies(values: pd.Series) -> bool:
    """By enough to fit an exponent to."""
    return len(values) > 1 and values.max() > 1.01 * values.min()


def _law(table: pd.DataFrame) -> dict[str, Any] | None:
    """The power law in those of γL and λ_coh that vary, if the rows can determine one."""
    one_curve = len(table) == table.noise_depth.nunique()
    rows = fits.usable(table, [] if one_curve else fits.MAIN_LAW)
    predictors = [name for name in fits.MAIN_LAW if _varies(rows[name])]
    if not predictors or len(rows) <= len(predictors) + 1 or not _varies(rows.degradation):
        return None
    _, X = fits.design(rows, predictors)
    return fits.power_law(rows, predictors) if np.linalg.matrix_rank(X) == X.shape[1] else None
