"""Columns of numbers, categories and dates: which is which, and their cells as one array.

Nothing here learns from the rows. A category becomes its level's number and a gap becomes NaN;
encoding and filling them is left to each fold.
"""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from qkernel.datasets.cells import Cells, is_missing
from qkernel.datasets.numbers import Numbers, is_number, read_numbers

_FEW_LEVELS = 10
_FEW_STRAYS = 3
_NEARLY_ALL = 0.9
_ISO = "ISO8601"


@dataclass(frozen=True)
class Column:
    """A feature, with all that is needed to read its cells in another table."""

    name: str
    kind: Literal["number", "category", "date"] = "number"
    levels: Sequence[str] = ()
    """Of a category, in lower case. A boolean is a category of two."""
    date_format: str | None = None


def infer_columns(
    cells: Cells, names: Sequence[str], *, keep_text: bool, categories: Collection[str] = ()
) -> tuple[list[Column], dict[str, str]]:
    """The columns that can be features, and by name why the others cannot.

    Args:
        keep_text: Take free text for a category too, as the user has asked for it.
        categories: Those that are categories whatever they hold.
    """
    columns = []
    left_out = {}
    is_copy = cells.text.duplicated()
    for name in names:
        counts = cells.text.loc[~is_copy, name].value_counts()
        counts = counts[[not is_missing(cell) for cell in counts.index]]
        levels = tuple(sorted(set(counts.index.str.casefold())))
        is_numeric = name not in categories and not counts.empty and _holds_numbers(counts)
        date_format = None
        if name not in categories and not counts.empty and not is_numeric:
            date_format = _date_format(counts.index)
        if counts.empty:
            left_out[name] = "is empty"
        elif is_numeric:
            columns.append(Column(name))
        elif date_format:
            columns.append(Column(name, "date", date_format=date_format))
        elif len(levels) == 1 and not cells.text[name].map(is_missing).any():
            left_out[name] = "is the same in every row"
        elif len(levels) > max(2, counts.sum() / 2) and not keep_text:
            left_out[name] = "looks like free text or an identifier"
        else:
            columns.append(Column(name, "category", levels))
    return columns, left_out


def read_columns(cells: Cells, columns: Sequence[Column], *, allow_gaps: bool) -> Numbers:
    """Numbers, levels' positions, and days since 1970. A level that is not known reads as a gap."""
    values = np.full((len(cells.text), len(columns)), np.nan)
    problems = np.full(values.shape, "", object)
    numeric = [place for place, column in enumerate(columns) if column.kind == "number"]
    numbers = read_numbers(cells, [columns[place].name for place in numeric])
    values[:, numeric] = numbers.values
    problems[:, numeric] = numbers.problems
    for place, column in enumerate(columns):
        text = cells.text[column.name]
        if column.kind == "category":
            codes = {level: code for code, level in enumerate(column.levels)}
            values[:, place] = [codes.get(cell.casefold(), np.nan) for cell in text]
        if column.kind == "date":
            days = _days(text, column.date_format or _ISO)
            values[:, place] = np.where(np.isnan(days), _days(text, _ISO), days)
            for row in np.flatnonzero(np.isnan(values[:, place])):
                problems[row, place] = f"{text.iloc[row]!r} is not a date like the column's others"
        if allow_gaps:
            unread = np.flatnonzero(np.isnan(values[:, place]))
            is_gap = text.iloc[unread].map(is_missing).to_numpy(bool)
            problems[unread[is_gap], place] = ""
    return Numbers(values, problems)


def _holds_numbers(counts: pd.Series) -> bool:
    """Even if some cells are words, which are then mistakes and must not make it a category."""
    words = counts[[not is_number(cell) for cell in counts.index]]
    share = 1 - words.sum() / counts.sum()
    if len(counts) <= _FEW_LEVELS and words.sum() >= _FEW_STRAYS:  # as in 0, 1, 2, 3+
        return False
    return share >= _NEARLY_ALL or (share >= 0.5 and len(words) <= _FEW_STRAYS)


def _date_format(cells: pd.Index) -> str | None:
    """The format that reads most of the cells, if it reads nearly all."""
    formats = [_ISO]
    with warnings.catch_warnings(action="ignore"):  # that a cell overrules `dayfirst`
        for cell in cells[:5]:
            is_dotted = "." in cell[:3]  # those who write dots put the day first
            formats.append(guess_datetime_format(cell, dayfirst=is_dotted))
            formats.append(guess_datetime_format(cell, dayfirst=True))
    # Names of months or days alone are categories.
    dated = [one for one in dict.fromkeys(formats) if one and (one == _ISO or "%Y" in one)]
    shares = {one: np.mean(~np.isnan(_days(cells, one))) for one in dated}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] >= _NEARLY_ALL else None


def _days(text: pd.Series | pd.Index, date_format: str) -> np.ndarray:
    # pandas reads "now" and "today" whatever the format.
    cells = [cell if any(map(str.isdigit, cell)) else "" for cell in text]
    dates = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    return np.asarray((dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1), float)
