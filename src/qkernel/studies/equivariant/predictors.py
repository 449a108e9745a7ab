"""What predicts the degradation: in weak noise, and among the usual measures of a channel."""

import pandas as pd

from qkernel.studies.equivariant import fits, plots, probes
from qkernel.studies.equivariant.draws import published_model, stream
from qkernel.studies.equivariant.main_law import POSITIONS, main_rows
from qkernel.studies.equivariant.section import (
    LAW_COLUMNS,
    Section,
    check,
    law_checks,
    records,
    shown,
)
from qkernel.studies.equivariant.sweeps import FOUR_CHANNELS, mean_of_ratios, stacked, sweep

_MODELS = {
    "γL": ["noise_depth"],
    "γL × λ_coh": ["scaled_noise"],
    "λ_coh": ["lambda_coh"],
    "channel": ["channel"],
    "γL, λ_coh": ["noise_depth", "lambda_coh"],
    "γL, λ_coh, depth": ["noise_depth", "lambda_coh", "depth"],
    "γL, slowest λ_coh": ["noise_depth", "lambda_coh_slowest"],
    "γL, purity loss": ["noise_depth", "purity_loss"],
    "γL, coherence loss": ["noise_depth", "mean_coherence_loss"],
    "γL, unitarity loss": ["noise_depth", "unitarity_loss"],
    "γL, infidelity": ["noise_depth", "infidelity"],
    "γL, diamond proxy": ["noise_depth", "diamond_proxy"],
    "γL, λ_coh × measured ω": ["noise_depth", "aligned_rate"],
    "γL, λ_vis": ["noise_depth", "lambda_vis"],
}


def _weak_noise_rows() -> pd.DataFrame:
    model = published_model(4)
    tables = []
    for index, channel in enumerate(FOUR_CHANNELS):
        for thousandths in (1, 3, 5, 10, 20, 30, 50):
            draws = stream(model, 9042 + 1000 * thousandths + 17 * index, 40, 4, 0.5)
            levels = [thousandths / 1000]
            tables.append(sweep(model, draws, POSITIONS[4], [channel], levels, mean_of_ratios))
    table = stacked(tables)
    scaled = table.noise_depth * table.lambda_coh
    return table.assign(
        scaled_noise=scaled,
        omega_from_degradation=table.degradation / (2 * scaled),
        omega_from_loss=table.relative_loss / (2 * scaled),
    )


def perturbative() -> Section:
    table = _weak_noise_rows()
    losses = table.assign(degradation=table.relative_loss)
    # λ_coh is a finite difference, whose rounding must not push a row over its cutoff.
    laws = pd.DataFrame(
        {"cutoff": cutoff} | fits.power_law(losses[table.scaled_noise <= cutoff * (1 + 1e-9)])
        for cutoff in (0.01, 0.03, 0.1, 0.3, 1.0)
    )
    weakest = table[table.noise_depth == table.noise_depth.min()]
    miss = float((weakest.degradation / weakest.predicted_degradation - 1).abs().max())
    caption = "Weak noise. Points are measured, and lines come from the generator."
    return Section(
        title="Perturbative regime",
        finding=f"at γL = {weakest.noise_depth.iloc[0]}, 2γLλ_vis is within {miss:.2%} of D_M; "
        f"ω runs from {weakest.omega.min():.2f} to {weakest.omega.max():.2f}",
        report=[
            "Weak noise at depth 4, with angles up to 0.5 and fresh draws for every row. Here "
            "the paper averages each draw's ratio of squared gradients, so λ_vis weights all "
            "draws alike. The law is fitted to the relative loss 1 − exp(−D_M), on the rows "
            "whose γLλ_coh is within a cutoff.",
            shown(laws, "cutoff", *LAW_COLUMNS),
        ],
        figures={"laws": records(laws), "largest_miss_at_weakest_noise": miss},
        tables={"perturbative": table, "perturbative_laws": laws},
        plots={"perturbative": plots.drawn(caption, plots.weak_noise, table)},
        checks=law_checks("Weak noise", laws.iloc[-1], "0.953", "0.916", "0.966"),
    )


def predictors() -> Section:
    weak = _weak_noise_rows().groupby("channel").head(2)
    omega = weak.groupby("channel").omega_from_loss.median()
    table = probes.with_rival_predictors(main_rows())
    table["scaled_noise"] = table.noise_depth * table.lambda_coh
    table["aligned_rate"] = table.lambda_coh * table.channel.map(omega)
    ranking = pd.DataFrame(
        {"predictors": name} | _with_numbered_exponents(table, columns)
        for name, columns in _MODELS.items()
    ).sort_values("r2", ascending=False, kind="stable", key=lambda r2: r2.round(12))
    r2 = ranking.set_index("predictors").r2
    partial_r2 = float((r2["γL, λ_coh"] - r2["γL"]) / (1 - r2["γL"]))
    caption = "The variance of ln D_M that each power law leaves unexplained."
    return Section(
        title="Predictor comparison",
        finding=f"beside γL, λ_vis gives R² = {r2['γL, λ_vis']:.4f}, λ_coh "
        f"{r2['γL, λ_coh']:.4f} and infidelity {r2['γL, infidelity']:.4f}",
        report=[
            "Power laws on the main sweep. λ_coh explains "
            f"{partial_r2:.1%} of the variance that γL alone leaves. The measured ω comes from "
            "the perturbative study. The diamond proxy is three times the infidelity, and no "
            "bound on the diamond norm.",
            shown(ranking, "predictors", "r2", "rmse", "aic"),
        ],
        figures={"r2": r2.to_dict(), "partial_r2_of_lambda_coh": partial_r2},
        tables={"predictors": table, "predictor_ranking": ranking},
        plots={"predictors": plots.drawn(caption, plots.ranking, ranking, width=7.5)},
        checks=[
            check("Predictors: R² of γL alone", "0.670", r2["γL"]),
            check("Predictors: R² with purity loss", "0.961", r2["γL, purity loss"]),
            check("Predictors: R² with infidelity", "0.808", r2["γL, infidelity"]),
        ],
    )


def _with_numbered_exponents(table: pd.DataFrame, columns: list[str]) -> dict[str, float]:
    numbered = {f"exponent_{name}": f"exponent_{k}" for k, name in enumerate(columns, 1)}
    return {numbered.get(key, key): value for key, value in fits.power_law(table, columns).items()}
