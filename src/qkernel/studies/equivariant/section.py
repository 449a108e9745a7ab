"""What each study contributes to the report, and how it is set against the paper."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from qkernel.reporting.markdown import markdown_table


class Check(NamedTuple):
    figure: str
    published: str
    ours: str
    passed: bool


class Unreproducible(NamedTuple):
    figure: str
    published: str
    ours: str
    reason: str


class Drawing(NamedTuple):
    caption: str
    draw: Callable[[Figure], None]
    size: tuple[float, float] = (10, 4)


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str
    finding: str
    """One line of plain text, for the terminal and the top of the report."""
    report: Sequence[str]
    figures: dict[str, Any]
    """For summary.json."""
    tables: Mapping[str, pd.DataFrame]
    drawings: Mapping[str, Drawing]
    checks: Sequence[Check] = field(default_factory=list)
    unreproducible: Sequence[Unreproducible] = field(default_factory=list)


def check(figure: str, published: str, ours: float) -> Check:
    """It passes if ours rounds to the published digits."""
    rounded = f"{ours:.{len(published.partition('.')[2])}f}"
    return Check(figure, published, rounded, rounded == published)


def law_checks(subject: str, law: Mapping[str, Any], alpha: str, beta: str, r2: str) -> list[Check]:
    return [
        check(f"{subject}: α", alpha, law["exponent_noise_depth"]),
        check(f"{subject}: β", beta, law["exponent_lambda_coh"]),
        check(f"{subject}: R²", r2, law["r2"]),
    ]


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
    "r2": "R²",
    "rmse": "RMSE",
    "aic": "AIC",
    "held_out_r2": "Held-out R²",
    "p_value": "p",
}
LAW_COLUMNS = ("rows", "exponent_noise_depth", "exponent_lambda_coh", "r2")


def cells(table: pd.DataFrame, *columns: str) -> list[list[str]]:
    def cell(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.5g}" if isinstance(value, float) else str(value)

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
