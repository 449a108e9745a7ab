"""A summary as plain text."""

from typing import Any

import pandas as pd

from qkernel.reporting.markdown import text_table
from qkernel.studies.equivariant.experiment import SOURCE, check_rows, unreproducible_rows
from qkernel.studies.equivariant.own_sweep import COLUMNS
from qkernel.studies.equivariant.section import cells


def overview(summary: dict[str, Any]) -> str:
    studies = summary["studies"]
    blocks = [text_table([[name, study["finding"]] for name, study in studies.items()])]
    if "own-sweep" in studies:
        blocks.insert(0, text_table(cells(pd.DataFrame(studies["own-sweep"]["rows"]), *COLUMNS)))
    if summary["checks"]:
        blocks.append(f"{_tally(summary)}; `verify` lists them.")
    return "\n\n".join(blocks)


def verification(summary: dict[str, Any]) -> str:
    blocks = [f"Published figures are from {SOURCE}."]
    if summary["checks"]:
        blocks += [text_table(check_rows(summary)), f"{_tally(summary)}."]
    if summary["unreproducible"]:
        blocks += ["These cannot be reproduced:", text_table(unreproducible_rows(summary))]
    if control := summary["studies"].get("structured-noise"):
        blocks.append(f"Beyond the paper: {control['finding']}.")
    return "\n\n".join(blocks)


def _tally(summary: dict[str, Any]) -> str:
    passed = sum(check["passed"] for check in summary["checks"])
    return f"{passed} of {len(summary['checks'])} published figures are reproduced"
