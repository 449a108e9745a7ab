"""A CSV, TSV or Excel file, or a DataFrame, as a grid of cells."""

import unicodedata
import warnings
import zipfile
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Self
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from qkernel.datasets.delimited import find_separator, split_rows
from qkernel.errors import InputError

_MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "?"])
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what Excel writes


@dataclass(frozen=True)
class Cells:
    """A table's cells. A file's rows are labelled by their numbers in it, from 1."""

    text: pd.DataFrame
    """Each cell without the spaces around it, and "" where there is none."""
    lengths: pd.Series
    """How many cells were written in each row, empty ones too."""
    separator: str | None = None
    """Unset unless the file is text."""
    stored_numbers: pd.DataFrame | None = None
    """The cells that the source holds as numbers, which need no reading, and NaN elsewhere."""

    def only(self, rows: pd.Index) -> Self:
        """The cells of these rows."""
        stored = None if self.stored_numbers is None else self.stored_numbers.loc[rows]
        return replace(
            self, text=self.text.loc[rows], lengths=self.lengths[rows], stored_numbers=stored
        )

    def renamed(self, names: dict[int, str]) -> Self:
        """The cells of these columns, under their names."""

        def rename(frame: pd.DataFrame) -> pd.DataFrame:
            return frame[list(names)].rename(columns=names)

        stored = None if self.stored_numbers is None else rename(self.stored_numbers)
        return replace(self, text=rename(self.text), stored_numbers=stored)


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or one of the usual words for that.

    >>> is_missing("N/A"), is_missing("0")
    (True, False)
    """
    return cell.lower() in _MISSING


def read_cells(path: Path) -> Cells:
    """All cells of a text file or of a workbook's first sheet. Columns are numbered from 1."""
    if path.suffix.lower() == ".xlsx":
        return _read_workbook(path)
    return _read_text(path)


def _read_text(path: Path) -> Cells:
    # With no sample to judge, the first encoding that fits wins. Judged by its letters, a short
    # file is often rejected or misread.
    decoded = from_bytes(
        path.read_bytes(),
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=0,
        preemptive_behaviour=False,
    ).best()
    if decoded is None or "\0" in str(decoded).partition("\n")[0]:  # such as an old .xls
        raise InputError("this is not text that can be read; save it as 'CSV UTF-8' or .xlsx")
    text = _composed(str(decoded))
    separator = find_separator(text)
    rows = split_rows(text, separator)
    while rows and not rows[-1]:  # empty lines at the end are no rows
        rows.pop()

    grid = np.full((len(rows), max(map(len, rows), default=0)), "", dtype=object)
    for cells, row in zip(grid, rows, strict=True):
        cells[: len(row)] = [cell.strip() for cell in row]
    frame = _numbered(grid)
    return Cells(frame, pd.Series(map(len, rows), frame.index, dtype=int), separator)


def _read_workbook(path: Path) -> Cells:
    try:
        with pd.ExcelFile(path, engine="openpyxl") as workbook:
            first, *others = workbook.sheet_names
            sheet = pd.read_excel(workbook, first, header=None, dtype=object, na_filter=False)
    except (zipfile.BadZipFile, KeyError, ParseError, ValueError) as error:
        raise InputError("this is not an Excel workbook; save it as .xlsx or CSV") from error
    if others:
        warnings.warn(f"{path} has several sheets; reading {first!r}", stacklevel=2)
    return _cells_of(_numbered(sheet.to_numpy(object)))


def frame_cells(frame: pd.DataFrame) -> Cells:
    """A DataFrame's cells, under its names as text. Rows are labelled by position, from 0."""
    names = pd.Index([_composed(str(name).strip()) for name in frame.columns])
    if names.has_duplicates:
        raise InputError(f"two columns are named {names[names.duplicated()][0]!r}; rename one")
    if frame.empty:
        raise InputError("the table is empty")
    return _cells_of(pd.DataFrame(frame.astype(object).to_numpy(), columns=names, dtype=object))


def _cells_of(values: pd.DataFrame) -> Cells:
    def as_text(cell: object) -> str:
        return "" if pd.isna(cell) is True else _composed(str(cell).strip())

    def as_number(cell: object) -> float:
        if isinstance(cell, Real) and not isinstance(cell, bool):
            return float(cell)
        return np.nan

    text = values.map(as_text).astype(object)
    numbers = values.map(as_number).astype(float)
    return Cells(text, pd.Series(text.shape[1], text.index), stored_numbers=numbers)


def _composed(text: str) -> str:
    """An é can be one character or two, and must not make two classes."""
    return unicodedata.normalize("NFC", text)


def _numbered(grid: np.ndarray) -> pd.DataFrame:
    n_rows, n_columns = grid.shape
    return pd.DataFrame(grid, range(1, n_rows + 1), range(1, n_columns + 1), dtype=grid.dtype)
