from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qkernel.cli.output import Output
from qkernel.errors import InputError
from qkernel.reporting.markdown import text_table

if TYPE_CHECKING:
    import pandas as pd

SUMMARY = "Score new rows or molecules with a model that qke compare chose."

_ROWS_SHOWN = 20


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS_DIR", help="such as results/compare")
    add("file", type=Path, metavar="FILE", help="a CSV, TSV or xlsx table")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("predictions.csv"),
        metavar="FILE",
        help="default: predictions.csv",
    )
    add(
        "--model",
        choices=["quantum", "classical", "best"],
        default="quantum",
        help="best is the one with the better test score (default: quantum)",
    )
    add("--target", metavar="COLUMN", help="true values, against which to score the model")
    add("--smiles", metavar="COLUMN", help="the molecules (default: the column trained on)")
    add("--header", action=BooleanOptionalAction, help="whether the first row holds names")


def execute(arguments: Namespace) -> Output:
    path = arguments.output
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"-o must name a .csv file, got {path}")
    if path.exists() and path.samefile(arguments.file):
        raise InputError(f"{path} is the input; name another file with -o")

    from qkernel.reporting.folders import settle
    from qkernel.reporting.spreadsheet import csv_text
    from qkernel.storage import require_writable, write_keeping_earlier
    from qkernel.studies.compare.saved import load_models

    settle(arguments.results)
    models = load_models(arguments.results)
    require_writable(path.parent)
    predictor = models.predictor(arguments.model)
    rows = predictor.read(
        arguments.file, smiles=arguments.smiles, header=arguments.header, target=arguments.target
    )
    found = predictor.predict(rows)
    assessment = predictor.assess(rows, found) if arguments.target else None
    write_keeping_earlier(path, csv_text(_side_by_side(rows.cells, found)))

    numbered = found.rename_axis("row").reset_index()
    is_filled = numbered.notna() & (numbered != "")
    records = numbered.astype(object).where(is_filled, None).to_dict("records")
    shown = [
        [str(row["row"]), _cell(row["prediction"]), row["problem"] or row["warning"] or ""]
        for row in records[:_ROWS_SHOWN]
    ]
    lines = [text_table([["Row", "Prediction", "Problem or warning"], *shown])]
    if len(records) > _ROWS_SHOWN:
        lines.append("…")
    scored = int((found["problem"] == "").sum())
    warned = int((found["warning"] != "").sum())
    lines += ["", f"Scored {scored:,} of {len(records):,} rows with the {predictor.side} model."]
    if warned:
        lines.append(f"{warned:,} of them have a warning.")
    data = {
        "model": predictor.side,
        "scored": scored,
        "not_scored": len(records) - scored,
        "warned": warned,
    }
    if assessment:
        lines += _assessment_lines(assessment)
        data["assessment"] = assessment
    return Output("\n".join(lines), data | {"rows": records}, [path])


def _assessment_lines(assessment: dict[str, Any]) -> list[str]:
    from qkernel.models.tasks import CLASSIFICATION, regression

    metrics = {**CLASSIFICATION.metrics, **regression().metrics}

    def describe(scores: dict[str, float | None]) -> str:
        known = {name: value for name, value in scores.items() if value is not None}
        return ", ".join(f"{metrics[name].title} {value:.4g}" for name, value in known.items())

    lines = [f"On the {assessment['rows']:,} rows with a target: {describe(assessment['scores'])}."]
    if assessment["in_training"] is None:
        lines.append("This model does not know its training rows, so some may be among them.")
    else:
        lines.append(f"{assessment['in_training']:,} of them were in training.")
    if "scores_on_unseen_rows" in assessment:
        lines.append(f"On the others: {describe(assessment['scores_on_unseen_rows'])}.")
    return lines


def _side_by_side(cells: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """The input's columns give way where names clash, as when an earlier output is scored."""
    suffix = "_input"
    while any(name + suffix in cells for name in found):
        suffix += "_input"
    return cells.rename(columns={name: name + suffix for name in found}).join(found)


def _cell(prediction: str | float | None) -> str:
    if isinstance(prediction, float):
        return f"{prediction:.6g}"
    return prediction or ""
