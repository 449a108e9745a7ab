from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from qkernel.cli.output import Output
from qkernel.errors import InputError
from qkernel.reporting.markdown import text_table

if TYPE_CHECKING:
    import pandas as pd

SUMMARY = "Score new rows or molecules with the quantum model that qke compare chose."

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
    from qkernel.studies.compare.prediction import load_model, predict_file

    settle(arguments.results)
    model = load_model(arguments.results)
    require_writable(path.parent)
    cells, found = predict_file(
        model, arguments.file, smiles=arguments.smiles, header=arguments.header
    )
    write_keeping_earlier(path, csv_text(_side_by_side(cells, found)))

    rows = found.rename_axis("row").reset_index()
    is_filled = rows.notna() & (rows != "")
    records = rows.astype(object).where(is_filled, None).to_dict("records")
    shown = [
        [str(row["row"]), _cell(row["prediction"]), row["problem"] or ""]
        for row in records[:_ROWS_SHOWN]
    ]
    lines = [text_table([["Row", "Prediction", "Problem"], *shown])]
    if len(records) > _ROWS_SHOWN:
        lines.append("…")
    scored = int((found["problem"] == "").sum())
    lines += ["", f"Scored {scored:,} of {len(records):,} rows."]
    data = {"scored": scored, "not_scored": len(records) - scored, "rows": records}
    return Output("\n".join(lines), data, [path])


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
