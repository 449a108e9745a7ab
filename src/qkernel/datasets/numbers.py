"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 or 1 234,5.

Most cells can be read in only one way. `1.250` and `2,500` can be read in two, so the rest of
their column decides. Where it cannot, the cell is refused.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from qkernel.datasets.cells import Cells, is_missing

_SPACES = " \u00a0\u2009\u202f'’"  # these group digits, and are never a decimal mark
_OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS_BY_SPACES = rf"[1-9]\d{{0,2}}(?:[{_SPACES}]\d{{3}})+"
_EXPONENT = r"(?:[eE][-+−]?\d+)?"

# These two are keyed by the decimal mark.
_NOTATIONS = {
    ".": re.compile(
        rf"""[-+−]? (?:
            (?: \d+ (?:\.\d*)? | \.\d+ ) {_EXPONENT}
            | (?: [1-9]\d{{0,2}} (?:,\d{{3}})+
                | [1-9]\d? (?:,\d\d)+ ,\d{{3}}  # as in India: 12,34,567
                | {_THOUSANDS_BY_SPACES}
              ) (?:\.\d+)?
        )""",
        re.ASCII | re.VERBOSE,
    ),
    ",": re.compile(
        rf"""[-+−]? (?:
            (?: \d+ (?:,\d+)? | ,\d+ ) {_EXPONENT}
            | (?: [1-9]\d{{0,2}} (?:\.\d{{3}})+ | {_THOUSANDS_BY_SPACES} ) (?:,\d+)?
        )""",
        re.ASCII | re.VERBOSE,
    ),
}
_FOR_PYTHON = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}


@dataclass(frozen=True)
class Numbers:
    """Columns that were read as numbers."""

    values: np.ndarray
    """Of shape (rows, columns), and NaN where a cell has a problem."""
    problems: np.ndarray
    """Of the same shape: why a cell was not read, or ""."""


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any notation.

    >>> is_number("1.234,5"), is_number("1.2.3")
    (True, False)
    """
    return any(notation.fullmatch(cell) for notation in _NOTATIONS.values())


def read_numbers(cells: Cells, names: Sequence[str]) -> Numbers:
    """Read these columns. The table's others can only tell whether a mark is a decimal one."""
    text = cells.text[list(names)].to_numpy(object, copy=True)
    stored = np.full(text.shape, np.nan)
    if cells.stored_numbers is not None:
        stored = cells.stored_numbers[list(names)].to_numpy(float)
    is_stored = np.isfinite(stored)
    text[is_stored] = "0"  # says nothing about how the other cells are written

    marks_of_table = cache(lambda: _marks_of_table(cells))  # seldom needed
    values = np.empty(text.shape)
    problems = np.empty(text.shape, object)
    for index, column in enumerate(text.T):
        values[:, index], problems[:, index] = _read_column(column, cells.separator, marks_of_table)
    values[is_stored] = stored[is_stored]
    return Numbers(values, problems)


def _read_column(
    column: np.ndarray, separator: str | None, marks_of_table: Callable[[], set[str]]
) -> tuple[np.ndarray, np.ndarray]:
    readings = _readings(column)
    proofs = _proofs(column, readings)
    mark = max(proofs, key=lambda mark: len(proofs[mark]))
    values = readings[mark].copy()
    is_twofold = np.abs(readings["."] - readings[","]) > 0
    problems = np.full(len(column), "", object)

    if all(proofs.values()):
        values[is_twofold] = np.nan
        for row in np.flatnonzero(np.isnan(values)):
            if is_number(column[row]):
                problems[row] = (
                    f"{column[row]!r} is in a column that mixes notations, as in "
                    f"{proofs['.'][0]!r} and {proofs[','][0]!r}; write them all like 1234.5"
                )
    elif is_twofold.any():
        for sign in ".,":
            rows = [row for row in np.flatnonzero(is_twofold) if sign in column[row]]
            if not rows:
                continue
            decimal_mark = _decide(sign, column, proofs, separator, marks_of_table)
            if decimal_mark:
                values[rows] = readings[decimal_mark][rows]
                continue
            values[rows] = np.nan
            for row in rows:
                small = readings[sign][row]
                large = readings[_OTHER_MARK[sign]][row]
                problems[row] = (
                    f"{column[row]!r} could be {small:g} or {large:g}; write the column without "
                    "thousands separators or with another number of decimals, or save it as .xlsx"
                )

    for row in np.flatnonzero(np.isnan(values) & (problems == "")):
        if is_missing(column[row]):
            problems[row] = "the value is missing (NaN); fill it in or remove the row"
        else:
            problems[row] = f"{column[row]!r} is not a finite number written like 1234.5"
    return values, problems


def _decide(
    sign: str,
    column: np.ndarray,
    proofs: dict[str, list[str]],
    separator: str | None,
    marks_of_table: Callable[[], set[str]],
) -> str | None:
    """The decimal mark of the cells like `1.250` that hold `sign`, or `None` if it is in doubt."""
    other = _OTHER_MARK[sign]
    if proofs[sign]:
        return sign
    if proofs[other]:
        if any(sign in cell for cell in proofs[other]):  # as in 1.200.000 or 1.234,5
            return other
        # Only a cell like 0,5 speaks for thousands. That may be one slip of the hand, or this may.
        has_three_decimals = any(cell[-4:-3] == other for cell in column)
        is_english = sign == "." and separator == ","
        if has_three_decimals or is_english or sign in marks_of_table():
            return None
        return other

    # The column is silent. The rest of the table can vouch for a decimal mark, but that a column
    # holds thousands is never taken on trust.
    marks = marks_of_table()
    if sign == ",":
        is_alone = not any("." in cell and is_number(cell) for cell in column)
        return "," if marks == {","} and is_alone else None
    if "," in marks:
        return "." if "." in marks and separator == "," else None
    if not marks and (separator == ";" or _looks_grouped(column)):
        return None
    return "."


def _looks_grouped(column: np.ndarray) -> bool:
    """Nothing that pads 1.25 to 1.250 writes a bare 980."""
    has_hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in column)
    has_padding = any("." in cell and cell.endswith("0") for cell in column)
    return has_hundreds and has_padding


def _readings(column: np.ndarray) -> dict[str, np.ndarray]:
    """For each decimal mark, the cells' values; NaN where a cell cannot be read with it."""
    readings = {}
    for mark, notation in _NOTATIONS.items():
        readable = [cell if notation.fullmatch(cell) else "nan" for cell in column]
        plain = "\n".join(readable).translate(_FOR_PYTHON[mark])  # at once, which is quicker
        values = np.fromiter(map(float, plain.split()), float)
        values[np.isinf(values)] = np.nan
        readings[mark] = values
    return readings


def _proofs(column: np.ndarray, readings: dict[str, np.ndarray]) -> dict[str, list[str]]:
    """For each decimal mark, the cells that can be read with it alone."""
    return {
        mark: column[~np.isnan(readings[mark]) & np.isnan(readings[other])].tolist()
        for mark, other in _OTHER_MARK.items()
    }


def _marks_of_table(cells: Cells) -> set[str]:
    """The decimal marks that are proved in any column of numbers."""
    text = cells.text
    if cells.stored_numbers is not None:
        text = text.mask(cells.stored_numbers.notna(), "0")
    marks = set()
    for column in text.to_numpy(object).T:
        readings = _readings(column)
        n_numbers = np.sum(~np.isnan(readings["."]) | ~np.isnan(readings[","]))
        n_filled = sum(not is_missing(cell) for cell in column)
        if 2 * n_numbers >= n_filled:
            marks |= {mark for mark, proof in _proofs(column, readings).items() if proof}
    return marks
