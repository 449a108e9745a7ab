"""Categories and gaps as numbers, by scikit-learn's transformers, with few qubits to pay."""

from collections.abc import Sequence

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

from qkernel.datasets.features import Column

_MOST_ONE_HOT = 6
_EASY_WIDTH = 12  # whole states of so many qubits are still quick


def encoded_widths(columns: Sequence[Column], n_classes: int) -> list[int]:
    """The features that each column becomes. `n_classes` is 0 for a regression.

    A category of over two levels becomes its mean target: one feature or, with over two classes,
    one for each. That hides how it acts together with other columns, so those of the fewest levels
    get a feature for each level instead, as long as the table stays narrow.

    >>> levels = [tuple("abc"), tuple("abcdefghij"), ("no", "yes")]
    >>> encoded_widths([Column("x", "category", one) for one in levels], n_classes=2)
    [3, 1, 1]
    """
    by_target = n_classes if n_classes > 2 else 1
    counts = [len(column.levels) for column in columns]
    widths = [min(count, by_target) if count > 2 else 1 for count in counts]
    for place in np.argsort(counts, kind="stable"):
        is_narrow = sum(widths) - widths[place] + counts[place] <= _EASY_WIDTH
        if 2 < counts[place] <= _MOST_ONE_HOT and is_narrow:
            widths[place] = counts[place]
    return widths


def choose_treatments(columns: Sequence[Column], X: np.ndarray, n_classes: int) -> list[str] | None:
    """For each column "median", "binary", "one_hot" or "target"; `None` for complete numbers."""
    if all(column.kind != "category" for column in columns) and not np.isnan(X).any():
        return None
    found = []
    for column, width in zip(columns, encoded_widths(columns, n_classes), strict=True):
        if column.kind != "category":
            found.append("median")
        elif len(column.levels) <= 2:
            found.append("binary")
        else:
            found.append("one_hot" if width == len(column.levels) else "target")
    return found


def make_encoder(
    columns: Sequence[Column], treatments: Sequence[str], n_classes: int
) -> ColumnTransformer:
    """An unfitted encoder, which gives every fold the same number of features."""
    chosen = np.array(treatments)
    is_single = np.array([len(column.levels) == 1 for column in columns])
    one_hot = np.flatnonzero(chosen == "one_hot").tolist()
    levels = [np.arange(float(len(columns[place].levels))) for place in one_hot]
    target_type = {0: "continuous", 2: "binary"}.get(n_classes, "multiclass")
    # In `fit_transform`, each row gets the mean of other rows, and never its own target.
    by_target = TargetEncoder(target_type=target_type, cv=KFold(4, shuffle=True, random_state=0))
    parts = [
        ("median", SimpleImputer(strategy="median", keep_empty_features=True), chosen == "median"),
        # A gap lies between the two levels, so it can still be told from both.
        ("binary", _constant(0.5), (chosen == "binary") & ~is_single),
        ("ticked", _constant(1.0), is_single),
        ("one_hot", OneHotEncoder(categories=levels, handle_unknown="ignore"), chosen == "one_hot"),
        ("target", by_target, chosen == "target"),
    ]
    used = [(name, step, np.flatnonzero(mask)) for name, step, mask in parts if mask.any()]
    return ColumnTransformer(used, sparse_threshold=0)


def _constant(value: float) -> SimpleImputer:
    return SimpleImputer(strategy="constant", fill_value=value, keep_empty_features=True)
