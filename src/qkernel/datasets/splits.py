"""Labelled data, split into training and test rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris, make_moons
from sklearn.model_selection import train_test_split

from qkernel.datasets.groups import deal_groups
from qkernel.datasets.repeats import repeat_groups
from qkernel.errors import InputError
from qkernel.storage import content_hash

TEST_SHARE = 0.3


@dataclass(frozen=True)
class Split:
    """Labels are positions in `class_names`."""

    X_train: np.ndarray
    X_test: np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray
    feature_names: list[str]
    class_names: list[str]

    def hash(self) -> str:
        """Equal for equal rows, labels and names, in every process."""
        return content_hash(*vars(self).values())


def moons_split(seed: int) -> Split:
    """100 points of two moons, unstratified. Seed 42 is the published setting."""
    X, y = make_moons(100, noise=0.1, random_state=seed)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=TEST_SHARE, random_state=seed
    )
    return Split(X_train, X_test, y_train, y_test, ["x0", "x1"], ["0", "1"])


def iris_split(seed: int) -> Split:
    """All of Iris, as `stratified_split` divides it."""
    iris = load_iris()
    return stratified_split(iris.data, iris.target_names[iris.target], iris.feature_names, seed)


def stratified_split(
    X: np.ndarray, labels: np.ndarray, feature_names: list[str], seed: int
) -> Split:
    """Test on 30% of each class, drawn at random. Copies of a row stay on one side."""
    y, class_names = number_classes(labels)
    n_test = max(len(class_names), int(np.ceil(TEST_SHARE * len(y))))
    train, test = train_test_split(
        np.arange(len(y)), test_size=n_test, random_state=seed, stratify=y
    )
    groups = repeat_groups(X)
    if groups is not None and np.isin(groups[test], groups[train]).any():
        parts = deal_groups(groups, y, [1 - TEST_SHARE, TEST_SHARE], np.random.default_rng(seed))
        if parts is None:
            raise InputError("a class has too few different rows to be on both sides of a split")
        train = np.flatnonzero(parts == 0)
        test = np.flatnonzero(parts == 1)
    return Split(X[train], X[test], y[train], y[test], feature_names, class_names)


def number_classes(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the class names, and those names."""
    # Numbering classes as they appear makes every result independent of their names.
    y, names = pd.factorize(labels)
    class_names = names.tolist()
    counts = np.bincount(y)
    if len(counts) < 2:
        raise InputError(f"the target has only one class, {class_names[0]!r}; it needs two or more")
    if counts.min() < 3:
        raise InputError(
            f"class {class_names[counts.argmin()]!r}, one of {len(counts)}, has {counts.min()} "
            "row(s); the target must hold classes with at least 3 rows each"
        )
    return y, class_names
