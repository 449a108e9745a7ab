"""Outer folds with their inner ones, and intervals that allow for their overlap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold

from qkernel.datasets.groups import deal_groups
from qkernel.errors import InputError

INNER_FOLDS = 3
CONFIDENCE = 0.95

InnerFolds = Sequence[tuple[np.ndarray, np.ndarray]]
"""For each, the positions of the rows to fit on and of the rows to validate on."""


@dataclass(frozen=True)
class Fold:
    train: np.ndarray
    test: np.ndarray
    inner: InnerFolds = ()
    """As positions within `train`."""
    n_fitted: int | None = None
    """If set, only this many of `train` are ever fitted on."""

    @classmethod
    def holdout(cls, train: np.ndarray, validation: np.ndarray, test: np.ndarray) -> "Fold":
        """One validation set, on which the winner is not refitted."""
        both = np.concatenate([train, validation])
        fit, held_out = np.split(np.arange(len(both)), [len(train)])
        return cls(both, test, [(fit, held_out)], len(train))


def nested_folds(y: np.ndarray, n_folds: int, repeats: int, seed: int) -> list[Fold]:
    """Shuffled, stratified folds; fewer if a class is too small to be in all of them."""

    def most(count: int, labels: np.ndarray) -> int:
        return min(count, int(np.bincount(labels).min()))

    outer = RepeatedStratifiedKFold(n_splits=most(n_folds, y), n_repeats=repeats, random_state=seed)
    folds = []
    for train, test in outer.split(y, y):
        if np.bincount(y[train]).min() < 2:
            raise InputError("a class is too small for so few folds; raise `folds`")
        inner = StratifiedKFold(most(INNER_FOLDS, y[train]), shuffle=True, random_state=seed)
        folds.append(Fold(train, test, list(inner.split(train, y[train]))))
    return folds


def group_folds(
    y: np.ndarray, groups: np.ndarray, n_folds: int, repeats: int, seed: int
) -> list[Fold]:
    """Folds of whole groups. Each repeat tests every row once, however large its group is."""
    fewest = _fewest_groups(y, groups)
    if fewest < 3:
        raise InputError(
            f"one class occurs in only {fewest} group(s), but needs 3 to be in every part of a "
            "split; use finer groups, or leave that class out"
        )
    random = np.random.default_rng(seed)
    folds = []
    for _ in range(repeats):
        for train, test in group_splits(y, groups, n_folds, random):
            inner = group_splits(y[train], groups[train], INNER_FOLDS, random)
            folds.append(Fold(train, test, inner))
    return folds


def group_splits(
    y: np.ndarray, groups: np.ndarray, most: int, random: np.random.Generator
) -> InnerFolds:
    """So many splits of whole groups, or fewer if some part would otherwise lack a class."""
    for count in range(min(most, _fewest_groups(y, groups)), 1, -1):
        parts = deal_groups(groups, y, [1 / count] * count, random)
        if parts is not None:
            return [(np.flatnonzero(parts != i), np.flatnonzero(parts == i)) for i in range(count)]
    raise InputError(
        "no split of the groups has every class in every part; use finer groups, or raise `folds`"
    )


def _fewest_groups(y: np.ndarray, groups: np.ndarray) -> int:
    return min(len(np.unique(groups[y == label])) for label in np.unique(y))


def fold_correlation(folds: Sequence[Fold]) -> float:
    """How alike two folds' scores are taken to be.

    That is the test share (Nadeau and Bengio 2003), or the share of test rows that two folds have
    in common if that is more, as it is where few groups can be tested.
    """
    tested = np.concatenate([fold.test for fold in folds])
    test_share = len(tested) / sum(len(fold.train) + len(fold.test) for fold in folds)
    times = np.bincount(tested)
    shared = times @ (times - 1) / (max(1, len(folds) - 1) * len(tested))
    return max(test_share, float(shared))


def corrected_estimate(
    values: ArrayLike,
    correlation: float,
    bounds: tuple[float, float],
    least_deviation: float = 0,
    *,
    fold_sizes: Sequence[int] | None = None,
    group_sizes: np.ndarray | None = None,
) -> dict[str, float]:
    """Student's t, with the variance of the mean widened from s²/k to s² (1/k + ρ/(1 − ρ)).

    Args:
        least_deviation: A floor for s. Scores on few rows are coarse, and can agree by chance.
        fold_sizes: Weights w for the values, so that every row counts the same. Σw² replaces 1/k.
        group_sizes: However often a group is tested, it is one piece of evidence. So Σw² is at
            least that of the groups, and k at most their number.

    Returns:
        The `mean`, its 95% interval from `low` to `high`, and the `p_value` against a mean of 0.
    """
    values = np.asarray(values)
    mean = float(np.average(values, weights=fold_sizes))
    count = len(values)
    concentration = _concentration(np.ones(count) if fold_sizes is None else fold_sizes)
    if group_sizes is not None:
        count = min(count, len(group_sizes))
        concentration = max(concentration, _concentration(group_sizes))
    if correlation >= 1 or count < 2:  # one split, however often, has no spread to go by
        return {"mean": mean, "low": bounds[0], "high": bounds[1], "p_value": 1.0}
    deviation = max(values.std(ddof=1), least_deviation, np.finfo(float).eps)
    error = deviation * np.sqrt(concentration + correlation / (1 - correlation))
    reach = error * stats.t.isf((1 - CONFIDENCE) / 2, count - 1)
    low, high = np.clip([mean - reach, mean + reach], *bounds).tolist()
    p_value = float(2 * stats.t.sf(abs(mean) / error, count - 1))
    return {"mean": mean, "low": low, "high": high, "p_value": p_value}


def _concentration(sizes: ArrayLike) -> float:
    """The sum of the squared shares, which is 1/k for k equal ones."""
    return float(np.sum(np.square(sizes)) / np.sum(sizes) ** 2)
