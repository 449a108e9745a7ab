"""How far the main law's exponents can be trusted."""

from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from qkernel.studies.equivariant import fits, plots
from qkernel.studies.equivariant.main_law import main_rows
from qkernel.studies.equivariant.section import LAW_COLUMNS, Section, check, records, shown
from qkernel.studies.equivariant.sweeps import stacked

_SEED = 1717
_RESAMPLES = 1000


def robustness() -> Section:
    table = main_rows()
    y, X = fits.design(table, fits.MAIN_LAW)
    cells = table.groupby(["depth", "channel"], sort=False).ngroup().to_numpy()
    mixed, mixed_intervals = _mixed_effects(y, X, cells)
    intervals = stacked([_analytic_errors(y, X), _cluster_bootstrap(y, X, cells), mixed_intervals])
    permutation, null = _permutation(y, X, pd.factorize(table.channel)[0])
    left_out = stacked([fits.held_out(table, f) for f in ("channel", "depth", "noise_depth")])
    r2 = permutation["r2"]
    terms = _term_tests(table)
    beta = intervals[intervals.exponent == "β"].set_index("method")
    clustered = beta.loc["cluster bootstrap"]
    caption = "The exponents with 95% limits, and R² with λ_coh shuffled among the channels."
    return Section(
        title="Robustness",
        finding=f"the cluster bootstrap puts β between {clustered.low:.2f} and "
        f"{clustered.high:.2f}; the exact permutation p is {permutation['exact_p_value']:.3f}",
        report=[
            f"The {len(table)} rows are {cells.max() + 1} smooth curves, one for each depth and "
            "channel, so errors that take the rows as independent (classical and HC) are too "
            "small for β. The bootstrap resamples whole curves, and the mixed model gives each "
            f"its own intercept (conditional R² = {mixed['conditional_r2']:.5f}). Limits are 95%.",
            shown(intervals, "exponent", "method", "estimate", "error", "low", "high"),
            f"β rests on four values of λ_coh. Reassigning them among the channels {_RESAMPLES} "
            f"times gives p = {permutation['p_value']:.3f}. There are only "
            f"{permutation['assignments']} assignments, and all of them together give "
            f"p = {permutation['exact_p_value']:.3f}; no law could score below "
            f"1/{permutation['assignments']}.",
            "With the depth as a third predictor, and classical errors:",
            shown(terms, "term", "estimate", "error", "p_value"),
            "Leaving out one level of one factor at a time:",
            shown(left_out, "factor", "held_out", *LAW_COLUMNS, "held_out_r2"),
        ],
        figures={
            "intervals": records(intervals),
            "mixed_effects": mixed,
            "permutation": permutation,
        },
        tables={
            "exponent_intervals": intervals,
            "mixed_effects": pd.DataFrame([mixed]),
            "permutation": pd.DataFrame([permutation]),
            "term_tests": terms,
            "held_out_factors": left_out,
        },
        plots={"robustness": plots.drawn(caption, plots.robustness, intervals, null, r2, width=12)},
        checks=[
            check("Robustness: HC0 error of β", "0.0137", beta.error["HC0"]),
            check("Robustness: cluster-bootstrap error of β", "0.0855", clustered.error),
            check("Robustness: permutation p", "0.045", permutation["p_value"]),
            check("Robustness: mixed model's conditional R²", "0.9998", mixed["conditional_r2"]),
        ],
    )


def _intervals(method: str, estimates: Any, errors: Any, limits: Any = None) -> pd.DataFrame:
    """Rows for α and β, from arrays that start with the intercept. Limits default to normal."""
    low, high = (estimates - 1.96 * errors, estimates + 1.96 * errors) if limits is None else limits
    columns = {"estimate": estimates, "error": errors, "low": low, "high": high}
    exponents = {name: values[1:] for name, values in columns.items()}
    return pd.DataFrame({"exponent": ["α", "β"], "method": method, **exponents})


def _analytic_errors(y: np.ndarray, X: np.ndarray) -> pd.DataFrame:
    from statsmodels.regression.linear_model import OLS

    fit = OLS(y, X).fit()
    errors = {"classical": fit.bse, "HC0": fit.HC0_se, "HC3": fit.HC3_se}
    return stacked([_intervals(method, fit.params, error) for method, error in errors.items()])


def _term_tests(table: pd.DataFrame) -> pd.DataFrame:
    from statsmodels.regression.linear_model import OLS

    predictors = (*fits.MAIN_LAW, "depth")
    fit = OLS(*fits.design(table, predictors)).fit()
    terms = pd.DataFrame({"term": ["intercept", *predictors]})
    return terms.assign(
        estimate=fit.params, error=fit.bse, f_to_drop=fit.tvalues**2, p_value=fit.pvalues
    )


def _cluster_bootstrap(y: np.ndarray, X: np.ndarray, cells: np.ndarray) -> pd.DataFrame:
    members = np.argsort(cells, kind="stable").reshape(cells.max() + 1, -1)
    picks = np.random.default_rng(_SEED).integers(0, len(members), (_RESAMPLES, len(members)))
    resamples = members[picks].reshape(_RESAMPLES, -1)
    refits = np.array([fits.least_squares(y[rows], X[rows]) for rows in resamples])
    limits = np.percentile(refits, [2.5, 97.5], axis=0)
    return _intervals("cluster bootstrap", fits.least_squares(y, X), refits.std(axis=0), limits)


def _mixed_effects(
    y: np.ndarray, X: np.ndarray, cells: np.ndarray
) -> tuple[dict[str, float], pd.DataFrame]:
    from statsmodels.regression.mixed_linear_model import MixedLM

    fit = MixedLM(y, X, cells).fit(reml=True)
    figures = {
        "intercept": fit.fe_params[0],
        "variance_between_curves": fit.cov_re[0, 0],
        "variance_within_curves": fit.scale,
        "marginal_r2": r2_score(y, X @ fit.fe_params),
        "conditional_r2": r2_score(y, fit.fittedvalues),
        "log_likelihood": fit.llf,
    }
    intervals = _intervals("mixed effects", fit.fe_params, fit.bse_fe)
    return {name: float(value) for name, value in figures.items()}, intervals


def _permutation(
    y: np.ndarray, X: np.ndarray, channels: np.ndarray
) -> tuple[dict[str, float], np.ndarray]:
    """The test's figures, and the R² of each random assignment of λ_coh to the channels."""
    log_rates = X[np.unique(channels, return_index=True)[1], -1]
    scores = {}
    for order in permutations(range(len(log_rates))):
        shuffled = np.column_stack([X[:, :-1], log_rates[list(order)][channels]])
        scores[order] = r2_score(y, shuffled @ fits.least_squares(y, shuffled))
    observed = scores[tuple(range(len(log_rates)))]
    rng = np.random.default_rng(_SEED)
    null = np.array([scores[tuple(rng.permutation(len(log_rates)))] for _ in range(_RESAMPLES)])
    figures = {
        "r2": observed,
        "null_mean": float(null.mean()),
        "null_deviation": float(null.std()),
        "null_95th_percentile": float(np.percentile(null, 95)),
        "null_99th_percentile": float(np.percentile(null, 99)),
        "p_value": float(np.mean(null >= observed)),
        "assignments": len(scores),
        "exact_p_value": sum(score >= observed for score in scores.values()) / len(scores),
    }
    return figures, null
