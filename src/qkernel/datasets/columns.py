"""Which column a name means, and which columns are no features."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qkernel.errors import InputError

_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|uuid)|index|idx|row|#|unnamed: \d+)|.*[a-z]I[dD]")
_FRACTION = r"[+-]?\d*[.,]\d*[1-9].*"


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


def without_identifiers(text: pd.DataFrame, unnamed: set[str], path: Path) -> list[str]:
    """The columns that are features unless the user says otherwise.

    Row numbers would leak the order of the file, which is often sorted by class.
    """
    features = []
    for name, column in text.items():
        if name in unnamed and (column == "").any():
            raise InputError(
                f"row {column[column != ''].index[0]} has a cell in column {name}, "
                "which has no name; is there a separator too many?"
            )
        if name in unnamed or _IDENTIFIER.fullmatch(name):
            if not column.str.fullmatch(_FRACTION).any():
                warnings.warn(
                    f"{path}: leaving out column {name!r}, which looks like an identifier; "
                    "`features` can name it",
                    stacklevel=2,
                )
                continue
        elif _counts_rows(column):
            raise InputError(
                f"column {name!r} only counts the rows; "
                "leave it out with `drop`, or name it in `features`"
            )
        features.append(name)
    return features


def listing(names: Sequence[object]) -> str:
    """The first twenty names, for a message."""
    shown = ", ".join(map(repr, names[:20]))
    return f"{shown}, …" if len(names) > 20 else shown


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _counts_rows(column: pd.Series) -> bool:
    if len(column) < 10 or not all(cell.isdecimal() for cell in column.iloc[:10]):
        return False
    values = np.sort(pd.to_numeric(column, errors="coerce"))
    return bool((np.diff(values) == 1).all())
