"""A CSV, TSV or Excel file as a grid of text."""

import csv
import io
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path

import pandas as pd

from qkernel.errors import InputError

# In order of preference: where semicolons split the lines as well as commas do, the commas are
# decimal marks.
_SEPARATORS = "\t;|, "


def read_cells(path: Path) -> tuple[pd.DataFrame, int]:
    """Stripped text without empty rows and columns, labelled by their numbers in the file.

    With it comes the number of the last row, which may be one of empty cells.
    """
    cells = _read_workbook(path) if path.suffix.lower() == ".xlsx" else _read_text(path)
    last_row = len(cells.loc[: cells.last_valid_index()])
    # An é can be one character or two, and must not make two classes.
    cells = cells.fillna("").astype(str).apply(lambda c: c.str.strip().str.normalize("NFC"))
    cells.index += 1
    cells.columns += 1
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if cells.empty:
        raise InputError(f"{path} is empty")
    return cells, last_row


def _read_workbook(path: Path) -> pd.DataFrame:
    try:
        with pd.ExcelFile(path, engine="openpyxl") as workbook:
            first, *others = workbook.sheet_names
            if others:
                warnings.warn(f"{path} has several sheets; reading {first!r}", stacklevel=2)
            return pd.read_excel(workbook, first, header=None, dtype=str, na_filter=False)
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"{path} is not an Excel workbook; save it as .xlsx or CSV") from error


def _read_text(path: Path) -> pd.DataFrame:
    try:
        text = path.read_text(encoding="utf-8-sig")
        separator = max(_SEPARATORS, key=lambda candidate: _rows_split_alike(text, candidate))
        if not _rows_split_alike(text, separator):
            separator = ","
        columns = zip_longest(*_rows(text, separator))
        return pd.DataFrame(dict(enumerate(columns)), dtype=object)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or .xlsx") from error
    except csv.Error as error:
        raise InputError(f"cannot read {path} as a table: {error}") from error


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _rows_split_alike(text: str, separator: str) -> int:
    """How many of the first rows the separator cuts into one and the same number of cells."""
    widths = Counter(len(row) for row in islice(_rows(text[:1_000_000], separator), 100) if row)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    # Spaces count only if nothing else does: they also pad other separators.
    return 0 if width < 2 else 1 if separator == " " else count
