"""What each study contributes to the report, and how it is set against the paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from qkernel.reporting.markdown import markdown_table
from qkernel.reporting.study import Plot

Comparison = dict[str, Any]
"""A published figure beside ours, with whether it `passed` or the `reason` why it cannot."""


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str
    finding: str
    """One line of plain text, for the terminal and the top of the report."""
    report: Sequence[str]
    figures: dict[str, Any]
    """For summary.json."""
    tables: Mapping[str, pd.DataFrame]
    plots: Mapping[str, Plot]
    checks: Sequence[Comparison] = ()
    unreproducible: Sequence[Comparison] = ()


def beside(figure: str, published: str, ours: str, **verdict: bool | str) -> Comparison:
    return {"figure": figure, "published": published, "ours": ours, **verdict}


def check(figure: str, published: str, ours: float) -> Comparison:
    """It passes if ours rounds to the published digits."""
    decimals = len(published.partition(".")[2])
    rounded = f"{ours:.{decimals}f}"
    return beside(figure, published, rounded, passed=rounded == published)


def law_checks(subject: str, law: Mapping[str, Any], *published: str) -> list[Comparison]:
    """Against the published α, β and R²."""
    pairs = zip(LAW_COLUMNS[1:], published, strict=True)
    return [check(f"{subject}: {_HEADINGS[name]}", text, law[name]) for name, text in pairs]


_HEADINGS = {
    "n_qubits": "Qubits",
    "noise_depth": "γL",
    "degradation": "D_M",
    "degradation_error": "Error",
    "predicted_degradation": "2γLλ_vis",
    "lambda_coh": "λ_coh",
    "lambda_vis": "λ_vis",
    "omega": "ω",
    "exponent_noise_depth": "α",
    "exponent_lambda_coh": "β",
    "exponent_n_qubits": "Exponent of width",
    "r2": "R²",
    "rmse": "RMSE",
    "aic": "AIC",
    "held_out_r2": "Held-out R²",
    "p_value": "p",
}
LAW_COLUMNS = ("rows", "exponent_noise_depth", "exponent_lambda_coh", "r2")


def cells(table: pd.DataFrame, *columns: str) -> list[list[str]]:
    def cell(value: object) -> str:
        if pd.isna(value):
            return ""
        return f"{value:.5g}" if isinstance(value, float) else str(value)

    # Rounding would otherwise pass for a tiny result.
    table = table.round({"degradation": 12, "degradation_error": 12}).replace(-0.0, 0.0)
    header = [_HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in columns]
    return [header, *(list(map(cell, row)) for row in table[[*columns]].itertuples(index=False))]


def shown(table: pd.DataFrame, *columns: str) -> str:
    return markdown_table(cells(table, *columns))


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows for JSON, which has neither NaN nor infinity."""
    absent = table.isna() | table.isin([float("inf"), float("-inf")])
    return table.astype(object).mask(absent, None).to_dict("records")
