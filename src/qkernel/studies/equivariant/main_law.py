"""The main sweep, its power law, and how that law carries over to other channels."""

from collections.abc import Sequence

import pandas as pd

from qkernel.studies.equivariant import fits, plots, probes
from qkernel.studies.equivariant.draws import PUBLISHED_SEED, published_model, stream
from qkernel.studies.equivariant.section import (
    LAW_COLUMNS,
    Section,
    check,
    law_checks,
    records,
    shown,
)
from qkernel.studies.equivariant.sweeps import FOUR_CHANNELS, MAIN_GRID, stacked, sweep

# Rounding settled the paper's ties for the most active angle, and tied angles differ under noise.
POSITIONS = {3: (1, 0), 4: (2, 0), 5: (3, 1), 6: (4, 0)}


def main_rows(
    channels: Sequence[str] = FOUR_CHANNELS,
    depths: Sequence[int] = tuple(POSITIONS),
    noise_depths: Sequence[float] = MAIN_GRID,
) -> pd.DataFrame:
    tables = []
    for depth in depths:
        model = published_model(depth)
        draws = stream(model, PUBLISHED_SEED, 50, 5, 0.05)
        tables.append(sweep(model, draws, POSITIONS[depth], channels, noise_depths))
    return stacked(tables)


def main_sweep() -> Section:
    table = probes.with_defects(main_rows())
    law = fits.power_law(table)
    r2 = fits.prediction_r2(table)
    misses = (table.degradation / table.predicted_degradation - 1).abs()
    worst = misses.groupby(table.noise_depth).max()
    rates = table.drop_duplicates(["depth", "channel"]).sort_values("channel", kind="stable")
    caption = "The main sweep, against the fitted law and against the generator's prediction."
    return Section(
        title="Main sweep",
        finding=f"{fits.law_text(law)}; 2γLλ_vis, with nothing fitted, has R² = {r2:.4f}",
        report=[
            "Four channels at depths 3 to 6 and six noise levels, on a ring of 8 qubits with "
            "charge 1. The paper's law D_M ∝ (γL)^α λ_coh^β has three fitted constants. The "
            "prediction 2γLλ_vis comes from each channel's generator and has none. It is of first "
            f"order, so its largest miss grows from {worst.iloc[0]:.1%} at γL = {worst.index[0]} "
            f"to {worst.iloc[-1]:.0%} at γL = {worst.index[-1]}.",
            shown(rates, "channel", "depth", "lambda_coh", "lambda_vis", "omega"),
            "Under amp_damp and x_err, populations decay as fast as coherences: their λ_coh is "
            "the rate at which the state leaves the sector. λ_coh is a finite difference, and so "
            "lies slightly below the true rate; that is why ω of x_err exceeds 1.",
        ],
        figures={"power_law": law, "visible_rate_r2": r2},
        tables={"main_sweep": table, "main_sweep_law": pd.DataFrame([law])},
        plots={"main_sweep": plots.drawn(caption, plots.law_and_prediction, table, law, width=12)},
        checks=[
            *law_checks("Main law", law, "1.002", "0.964", "0.979"),
            check("Main law: settings", "96", law["rows"]),
        ],
    )


def extended_channels() -> Section:
    extra = main_rows(["gen_amp_damp", "coh_overrot"], [4])
    pooled = stacked([main_rows(), extra])
    at_4 = pooled[pooled.depth == 4]
    left_out = fits.held_out(pooled, "channel", (*fits.MAIN_LAW, "depth"))
    by_channel = left_out.set_index("held_out")
    three = by_channel.loc["x_err"]
    worst = by_channel.held_out_r2.idxmin()
    rotation = extra.degradation[extra.channel == "coh_overrot"].abs().max()
    caption = "All channels at depth 4, and how well the law predicts each one when held out."
    return Section(
        title="Extended channels",
        finding=f"fitted without x_err, the law predicts it with R² = {three.held_out_r2:.3f}; "
        f"the worst held-out channel is {worst}, at {by_channel.held_out_r2[worst]:.3f}",
        report=[
            "Generalised amplitude damping and a Z over-rotation join the main sweep at depth 4. "
            "Each channel in turn is left out of a fit on γL, λ_coh and the depth. The "
            f"over-rotation gives |D_M| ≤ {rotation:.1e} and takes no part: within a sector it is "
            "a global phase, so it says nothing about coherent errors in general.",
            shown(left_out, "held_out", *LAW_COLUMNS, "held_out_r2"),
            'The published "three-channel" figures are those of the fit without x_err, which also '
            "holds the six rows of generalised amplitude damping.",
        ],
        figures={"held_out": records(left_out)},
        tables={
            "extended_channels": probes.with_defects(extra),
            "held_out_channels": left_out,
            "coherence_contraction": probes.contraction_table(at_4),
        },
        plots={"extended_channels": plots.drawn(caption, plots.held_out_channels, at_4, left_out)},
        checks=[
            *law_checks("Three channels", three, "1.006", "0.889", "0.978"),
            check("Three channels: R² on held-out x_err", "0.949", three.held_out_r2),
        ],
    )
