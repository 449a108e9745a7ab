"""Power laws: least squares of ln D_M on the logarithms of its predictors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import mean_squared_error, r2_score, root_mean_squared_error

MAIN_LAW = ("noise_depth", "lambda_coh")
# A degradation below this is rounding, and its logarithm means nothing.
_LEAST = 1e-10


def usable(table: pd.DataFrame, predictors: Sequence[str] = MAIN_LAW) -> pd.DataFrame:
    """The rows that have a logarithm."""
    values = table[["degradation", *predictors]].select_dtypes("number")
    return table[((values > 0) & np.isfinite(values)).all(axis=1) & (table.degradation > _LEAST)]


def design(table: pd.DataFrame, predictors: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The response, and the regressors after a column of ones. "channel" gives dummies."""
    columns = [
        pd.get_dummies(table[name], drop_first=True) if name == "channel" else np.log(table[name])
        for name in predictors
    ]
    return np.log(table.degradation.to_numpy()), np.column_stack([np.ones(len(table)), *columns])


def least_squares(y: np.ndarray, X: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(X, y)[0]


def power_law(table: pd.DataFrame, predictors: Sequence[str] = MAIN_LAW) -> dict[str, Any]:
    y, X = design(usable(table, predictors), predictors)
    coefficients = least_squares(y, X)
    variance = mean_squared_error(y, X @ coefficients)
    names = [] if "channel" in predictors else ["intercept", *(f"exponent_{p}" for p in predictors)]
    return {
        "rows": len(y),
        **dict(zip(names, coefficients.tolist(), strict=False)),
        "r2": r2_score(y, X @ coefficients),
        "rmse": math.sqrt(variance),
        "aic": len(y) * math.log(variance) + 2 * X.shape[1] if variance else math.nan,
    }


def held_out(
    table: pd.DataFrame, factor: str, predictors: Sequence[str] = MAIN_LAW
) -> pd.DataFrame:
    """For each level of `factor`, the law fitted without it and scored on it."""
    table = usable(table, predictors)
    y, X = design(table, predictors)
    rows = []
    for level in table[factor].unique():
        held = (table[factor] == level).to_numpy()
        predicted = X[held] @ least_squares(y[~held], X[~held])
        row = {"factor": factor, "held_out": str(level), **power_law(table[~held], predictors)}
        row["held_out_rows"] = int(held.sum())
        row["held_out_r2"] = r2_score(y[held], predicted)
        row["held_out_rmse"] = root_mean_squared_error(y[held], predicted)
        rows.append(row)
    return pd.DataFrame(rows)


def prediction_r2(table: pd.DataFrame) -> float:
    """R² of ln 2γLλ_vis as it stands, with nothing fitted."""
    y, X = design(usable(table, ["predicted_degradation"]), ["predicted_degradation"])
    return r2_score(y, X[:, 1])


def law_text(law: dict[str, Any]) -> str:
    symbols = {"exponent_noise_depth": "(γL)", "exponent_lambda_coh": "λ_coh"}
    powers = " ".join(f"{symbol}^{law[key]:.3f}" for key, symbol in symbols.items() if key in law)
    scale = math.exp(law["intercept"])
    return f"D_M = {scale:.3f} {powers}, with R² = {law['r2']:.3f} on {law['rows']} settings"
