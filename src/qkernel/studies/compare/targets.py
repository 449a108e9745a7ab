"""A table's labels as classes or as numbers, and what is wrong with them."""

import numpy as np
import pandas as pd

from qkernel.datasets.splits import number_classes
from qkernel.errors import InputError

LARGEST_VALUE = 1e30  # a forest holds its rows in single precision
_MOST_NUMBERED_CLASSES = 20
_FEWEST_ROWS = 10


def class_targets(labels: np.ndarray, *, is_asked_for: bool) -> tuple[np.ndarray, list[str]]:
    """Unless classes were asked for, numbers that are many or rare are taken for a mistake."""
    text = np.asarray(labels).astype(str)
    counts = pd.Series(text).value_counts()
    is_varied = len(counts) > _MOST_NUMBERED_CLASSES or (len(counts) > 2 and counts.median() < 3)
    numbers = pd.to_numeric(counts.index.str.replace(",", ".").str.replace("−", "-"), "coerce")
    if is_varied and not is_asked_for and np.mean(numbers.notna()) > 0.9:
        raise InputError(
            f"the target holds {len(counts):,} different numbers, so it looks continuous; give "
            "`task='regression'`, or `task='classification'` if they are classes"
        )
    try:
        return number_classes(text)
    except InputError as error:
        if len(counts) > 2 and numbers.notna().all():
            raise InputError(f"{error}; for a quantity, give `task='regression'`") from error
        raise


def numeric_targets(labels: np.ndarray) -> np.ndarray:
    try:
        y = np.asarray(labels).astype(np.float64)
    except ValueError as error:
        raise InputError(
            "a regression needs a numeric target; for classes leave out `task='regression'`"
        ) from error
    if not (np.abs(y) < LARGEST_VALUE).all():
        raise InputError(f"the target must hold finite numbers below {LARGEST_VALUE:g}")
    if len(y) < _FEWEST_ROWS:
        raise InputError(f"a regression needs at least {_FEWEST_ROWS} rows, got {len(y)}")
    if not np.ptp(y) or not y.std():
        raise InputError(f"the target is {y[0]:g} in every row, so there is nothing to learn")
    return y
