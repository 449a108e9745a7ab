"""Splits that keep groups of rows together, and leave every class in every part."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator

from qkernel.checks import check_count, check_number
from qkernel.datasets.molecules import read_molecules
from qkernel.errors import InputError

_ATTEMPTS = 50


def deal_groups(
    groups: np.ndarray, y: np.ndarray, shares: Sequence[float], random: np.random.Generator
) -> np.ndarray | None:
    """Each row's part, with whole groups dealt so that every part nears its share of each class.

    `StratifiedGroupKFold` has this aim, but it may leave a part without a class, shuffles only
    groups of equal size, and takes seconds over thousands of groups.

    Args:
        groups, y: Each row's group and class, both numbered from 0.

    Returns:
        `None` if no deal was found that gives every part every class.

    >>> deal_groups(np.array([0, 0, 1, 2]), np.zeros(4, int), [0.5, 0.5], np.random.default_rng(0))
    array([0, 0, 1, 1])
    """
    holds = np.zeros((groups.max() + 1, y.max() + 1))
    np.add.at(holds, (groups, y), 1)
    holds /= holds.sum(axis=0)
    weights = 1 / np.array(shares)
    for _ in range(_ATTEMPTS):
        # Large groups go first, so that the small ones can even things out.
        order = np.argsort(-holds.max(axis=1) * random.uniform(0.5, 1, len(holds)))
        filled = np.zeros((len(shares), holds.shape[1]))
        part_of = np.zeros(len(holds), int)
        for group in order:
            part = (filled @ holds[group] * weights).argmin()
            filled[part] += holds[group]
            part_of[group] = part
        if filled.all():
            return part_of[groups]
    return None


def partition_groups(
    groups: ArrayLike,
    y: ArrayLike,
    shares: Sequence[float],
    seed: int,
    *,
    largest_first: bool = False,
    spare_groups: int = 0,
) -> list[np.ndarray]:
    """The rows of one part per share, and of a last part that takes the rest.

    The groups are shuffled, and each goes to the first part that is still short of its share. If
    that leaves a part without some class, each part is first dealt a group of every class.

    Args:
        groups: Each row's group.
        y: Each row's class.
        shares: The share of all rows that each part but the last is to have.
        seed: Of the shuffle.
        largest_first: Deal in order of size, so that only ties are shuffled.
        spare_groups: The first part must hold each class in this many more groups, so that it can
            be split again.

    >>> parts = partition_groups(list("aabbcc"), [0, 1, 0, 1, 0, 1], [0.5], seed=0)
    >>> [len(rows) for rows in parts]
    [4, 2]
    """
    members, _ = pd.factorize(np.asarray(groups), use_na_sentinel=False)
    classes, _ = pd.factorize(np.asarray(y))
    sizes = np.bincount(members)
    holds = np.zeros((len(sizes), classes.max() + 1), bool)
    holds[members, classes] = True
    quotas = [int(share * len(members)) for share in shares]
    needs = [1 + spare_groups] + [1] * len(shares)
    fewest = holds.sum(axis=0).min()
    if fewest < sum(needs):
        raise InputError(
            f"one class occurs in only {fewest} group(s), but needs {sum(needs)} to be in every "
            "part of a split; use finer groups, or leave that class out"
        )
    random = np.random.RandomState(seed)
    for attempt in range(_ATTEMPTS):
        order = random.permutation(len(sizes))
        if largest_first:
            order = order[np.argsort(-sizes[order], kind="stable")]
        part_of = np.full(len(sizes), -1)
        if attempt > 0:
            part_of = _deal_classes(holds, order, needs)
        _fill(part_of, order, sizes, quotas)
        if all(holds[part_of == part].sum(axis=0).min() >= need for part, need in enumerate(needs)):
            place_in_order = np.argsort(order)
            rows = np.argsort(place_in_order[members], kind="stable")
            return [rows[part_of[members[rows]] == part] for part in range(len(needs))]
    raise InputError("no split of the groups has every class in every part; use finer groups")


def _deal_classes(holds: np.ndarray, order: np.ndarray, needs: list[int]) -> np.ndarray:
    """Each group's part, or -1: from the end of `order`, as few as give every part every class."""
    part_of = np.full(len(holds), -1)
    for label in np.argsort(holds.sum(axis=0), kind="stable"):
        for part in reversed(range(len(needs))):
            missing = max(0, needs[part] - holds[part_of == part, label].sum())
            free = order[(part_of[order] < 0) & holds[order, label]]
            part_of[free[::-1][:missing]] = part
    return part_of


def _fill(part_of: np.ndarray, order: np.ndarray, sizes: np.ndarray, quotas: list[int]) -> None:
    """Give each part the next free groups until it has its quota, and the last part the rest."""
    for part, quota in enumerate(quotas):
        free = order[part_of[order] < 0]
        rows_before = sizes[part_of == part].sum() + np.cumsum(sizes[free]) - sizes[free]
        part_of[free[rows_before < quota]] = part
    part_of[part_of < 0] = len(quotas)


class ScaffoldSplit(BaseCrossValidator):
    """Training and test rows that share no Bemis–Murcko scaffold, and each hold every class.

    Common scaffolds go to the training rows, so the test is on rare ones. Scaffolds of one size
    are shuffled. It can be the `cv` of any scikit-learn search or cross-validation.

    Args:
        n_splits: How many splits to make. They are drawn one by one, so their tests can overlap.
        test_size: The share of rows to test on. Scaffolds stay whole, so it is met only roughly.
        random_state: Split i is shuffled with the seed `random_state + i`.

    >>> smiles = ["c1ccccc1", "Cc1ccccc1", "Oc1ccccc1", "C1CC1", "CC1CC1"]
    >>> next(ScaffoldSplit(test_size=0.4).split(smiles, [0, 1, 0, 1, 0]))
    (array([0, 1, 2]), array([3, 4]))
    """

    # With scikit-learn's metadata routing on, this asks for `groups` as GroupKFold does.
    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, test_size: float = 0.2, random_state: int = 0) -> None:
        self.n_splits = n_splits
        self.test_size = test_size
        self.random_state = random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """The number of splits, whatever the data."""
        return check_count("n_splits", self.n_splits)

    def split(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the sorted indices of the training rows and of the test rows, for each split.

        Args:
            X: One SMILES per row, unless `groups` holds them.
            y: Each row's class.
            groups: One SMILES per row.
        """
        smiles = np.ravel(X if groups is None else groups)
        if y is None or len(smiles) != len(np.asarray(y)):
            raise InputError("ScaffoldSplit needs y, and one SMILES per row as X or as groups")
        share = 1 - check_number("test_size", self.test_size, 0, 1)
        seed = check_count("random_state", self.random_state, least=0)
        molecules = read_molecules(smiles)
        for row, text, reason in molecules.dropped:
            raise InputError(f"the SMILES at index {row}, {text!r}, is {reason}; leave it out")
        scaffolds = molecules.scaffolds()
        for number in range(self.get_n_splits()):
            train, test = partition_groups(scaffolds, y, [share], seed + number, largest_first=True)
            yield np.sort(train), np.sort(test)
