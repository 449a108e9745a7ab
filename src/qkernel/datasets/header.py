"""Where a table starts, what its columns are called, and which rows do not line up with them."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from qkernel.datasets.cells import Cells
from qkernel.datasets.numbers import is_number
from qkernel.errors import InputError


@dataclass(frozen=True)
class Body:
    """The rows below the header, without empty rows and columns."""

    cells: Cells
    """Under their columns' names. A column without one goes by its number, from 1."""
    unnamed: set[str]
    """The columns that the header gives no name."""
    misfits: dict[int, str]
    """The rows whose cells may have slipped into other columns, each with what is wrong."""
    all_rows: range
    """The number of every row below the header, empty ones too."""


def apply_header(cells: Cells, header: bool | None, path: Path) -> Body:
    """Skip any titles, and name the columns.

    Args:
        cells: The whole file.
        header: Whether the first row holds names. If unset it must not look like data.
        path: For warnings.
    """
    is_filled = cells.text != ""
    text = cells.text.loc[is_filled.any(axis=1), is_filled.any(axis=0)]
    if text.empty:
        raise InputError("the file is empty")
    if header is not False:  # with no header to look for, a title is as likely a short row
        text = _without_titles(text, path)
    if header is None:
        _require_names(text)

    if header is False:
        first_row = 1
        given = pd.Series("", text.columns)
    else:
        first_row = text.index[0] + 1
        given = text.iloc[0]
    rows = cells.only(text.index[text.index >= first_row])
    if rows.text.empty:
        raise InputError("no rows below the header")

    names = pd.Series([name or str(number) for number, name in given.items()], given.index)
    repeated = names[names.duplicated()]
    if len(repeated):
        raise InputError(f"two columns are named {repeated.iloc[0]!r}; rename one")

    if header is False:
        unnamed = set()
        misfits = _misfits_without_header(rows)
    else:
        unnamed = set(names[given == ""])
        n_columns = given.index[given != ""][-1]
        misfits = _misfits_under_header(rows, n_columns, cells.lengths[given.name])
    all_rows = range(first_row, len(cells.text) + 1)
    return Body(rows.renamed(names.to_dict()), unnamed, misfits, all_rows)


def _without_titles(text: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Skip lines of text above the table, which fill only its first column."""
    if text.shape[1] == 1:
        return text
    is_alone = (text.iloc[:, 1:] == "").all(axis=1)
    is_title = is_alone & ~text.iloc[:, 0].map(is_number)
    count = int(is_title.cummin().sum())
    if not count or (~is_title).sum() <= max(1, is_title.iloc[count:].sum()):
        return text  # perhaps one column of text, with a stray separator
    warnings.warn(f"{path}: skipping the text above row {text.index[count]}", stacklevel=2)
    return text.iloc[count:]


def _require_names(text: pd.DataFrame) -> None:
    """A row of data that was taken for the header would vanish."""
    first = text.iloc[0]
    numbers = [cell for cell in first if is_number(cell)]
    if 2 * len(numbers) < len(first):
        return
    # pandas names columns 0, 1, 2, ... when it has nothing better.
    is_count = len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]
    if is_count and not text.iloc[1:20, 1].str.fullmatch(r"-?\d+").all():
        return
    raise InputError(
        f"row {first.name} looks like data, not column names; "
        "say which it is with `header=False` or `header=True`"
    )


def _misfits_under_header(rows: Cells, n_columns: int, header_length: int) -> dict[int, str]:
    """`n_columns` ends at the header's last name, and `header_length` at its last cell."""
    usual = _usual_length(rows, preferred=header_length)
    is_too_long = _last_filled(rows) > n_columns
    has_usual_length = rows.lengths == usual
    # R writes no name for its column of row names, and then every name is over the wrong column.
    # Rows that happen to end in an empty cell are no better off.
    if usual > header_length:
        is_header_short = (is_too_long & has_usual_length).any()
    else:
        is_header_short = is_too_long.mean() > 0.5
    if is_header_short:
        problem = (
            f"has more cells than the header, which names {n_columns}; give every column a name, "
            "also one of row names, and quote cells that hold the separator"
        )
        return dict.fromkeys(rows.text.index, problem)
    usual = max(usual, n_columns)
    model = "the header" if usual == header_length else "the other rows"
    return _misfits(rows, n_columns, usual, model)


def _misfits_without_header(rows: Cells) -> dict[int, str]:
    usual = _usual_length(rows, preferred=rows.lengths.iloc[0])
    n_columns = _last_filled(rows)[rows.lengths == usual].max()
    return _misfits(rows, n_columns, usual, "the other rows")


def _misfits(rows: Cells, n_columns: int, usual_length: int, model: str) -> dict[int, str]:
    """`usual_length` exceeds `n_columns` where lines end in separators."""
    # An empty cell too many counts: it may be the last column's, pushed out by a stray separator.
    is_too_long = (_last_filled(rows) > n_columns) | (rows.lengths > usual_length)
    is_too_short = rows.lengths < usual_length
    misfits = {}
    for row in rows.text.index[is_too_long | is_too_short]:
        if is_too_long[row]:
            misfits[row] = f"has more cells than {model}; is there a separator too many?"
        else:
            misfits[row] = f"has fewer cells than {model}; is a separator missing?"
    return misfits


def _usual_length(rows: Cells, preferred: int) -> int:
    commonest = rows.lengths.mode().tolist()
    return preferred if preferred in commonest else commonest[0]


def _last_filled(rows: Cells) -> pd.Series:
    """The number of each row's last column that is not empty."""
    is_filled = rows.text.to_numpy() != ""
    from_the_end = np.argmax(is_filled[:, ::-1], axis=1)
    return pd.Series(is_filled.shape[1] - from_the_end, rows.text.index)
