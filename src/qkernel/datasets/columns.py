"""Which column a name means, and which columns are no features."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from qkernel.errors import InputError

_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uuid)|index|idx|row[\W_]?(id|no|number)?|#|unnamed: \d+)|.*[a-z]I[dD]"
)
_FRACTION = r"[+-]?\d*[.,]\d*[1-9].*"
_ROWS_TO_JUDGE = 25


def find_columns(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """The table's spelling of each wanted name. Case and spacing count only to tell columns apart.

    >>> find_columns([" AGE", "t"], ["Age", "T", "t"])
    ['Age', 't']
    """
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(_plain(name), []).append(name)

    found = []
    claimed_by: dict[str, str] = {}
    for name in wanted:
        matches = spellings.get(_plain(name), [])
        if name.strip() in matches:
            matches = [name.strip()]
        if not matches:
            raise InputError(f"no column {name!r}; it has {listing(names)}")
        if len(matches) > 1:
            raise InputError(f"{name!r} could be any of the columns {listing(matches)}")
        (column,) = matches
        if claimed_by.setdefault(column, name) != name:
            raise InputError(
                f"{claimed_by[column]!r} and {name!r} cannot both be the column {column!r}"
            )
        found.append(column)
    return found


def find_identifiers(text: pd.DataFrame, unnamed: set[str]) -> list[str]:
    """The columns whose name, or lack of one, says that they only tell the rows apart."""
    identifiers = []
    for name, column in text.items():
        if name in unnamed and (column == "").any():
            raise InputError(
                f"row {column[column != ''].index[0]} has a cell in column {name}, "
                "which has no name; is there a separator too many?"
            )
        is_named_so = name in unnamed or _IDENTIFIER.fullmatch(name)
        if is_named_so and not column.str.fullmatch(_FRACTION).any():
            identifiers.append(name)
    return identifiers


def counts_rows(column: pd.Series, *, exactly: bool = False) -> bool:
    """Whether it holds row numbers. They would leak the file's order, which is often by class.

    Unless they must count `exactly`, rows may have been deleted, shuffled or entered twice.

    >>> counts_rows(pd.Series([str(i) for i in range(100, 400, 10) if i != 250]))
    True
    """
    if not column.iloc[:10].str.fullmatch(r"(\d+(\.0)?)?").all():
        return False
    values = pd.to_numeric(column, errors="coerce").dropna().to_numpy(float)
    steps = np.diff(np.unique(values))
    n_repeats = len(values) - len(steps) - 1
    if len(steps) < 9 or (values % 1).any() or n_repeats > len(values) / 20:
        return False
    if exactly or len(values) < _ROWS_TO_JUDGE:
        return bool(n_repeats == 0 and (steps == 1).all())
    is_regular = np.mean(steps == steps.min()) >= 0.7
    is_ordered = (np.diff(values) > 0).all() or (np.diff(values) < 0).all()
    # Measured whole numbers in so narrow a range would coincide this often, or more.
    expected_repeats = len(values) ** 2 / (2 * steps.sum() / steps.min())
    return bool(is_regular or is_ordered or expected_repeats > 7 + 10 * n_repeats)


def listing(names: Sequence[object]) -> str:
    """The first twenty names, for a message."""
    shown = ", ".join(map(repr, names[:20]))
    return f"{shown}, …" if len(names) > 20 else shown


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
