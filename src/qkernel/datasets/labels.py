"""A column of classes or groups."""

import re

import numpy as np
import pandas as pd

from qkernel.datasets.cells import Cells, is_missing
from qkernel.datasets.columns import listing
from qkernel.datasets.numbers import read_numbers
from qkernel.errors import InputError

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0*")


def read_labels(cells: Cells, name: str, kind: str = "class") -> np.ndarray:
    """Each row's label as text, with one spelling for each. `kind` is what messages call it."""
    column = cells.text[name]
    for row, cell in column.items():
        if is_missing(cell):
            raise InputError(
                f"row {row}, column {name!r}: the label {cell!r} reads as missing; "
                f"give the row a {kind} or remove it"
            )
    values = read_numbers(cells, [name]).values[:, 0]
    labels = pd.Series(map(_without_zero_decimals, column, values), column.index)
    distinct = labels.drop_duplicates()
    clashing = distinct[distinct.str.casefold().duplicated(keep=False)]
    if len(clashing):
        raise InputError(
            f"column {name!r} has labels that differ only in case, "
            f"{listing(clashing.tolist())} (row {clashing.index[-1]}); spell each {kind} one way"
        )
    return labels.to_numpy(str)


def _without_zero_decimals(label: str, value: float) -> str:
    """1.0 is the class 1, but 1,000 only where its column shows that those are decimals."""
    whole = _WHOLE_NUMBER.fullmatch(label)
    if whole is None:
        return label
    has_three_zeros = len(label) - whole.end(1) == 4
    if has_three_zeros and value != float(whole[1]):
        return label
    return whole[1]
