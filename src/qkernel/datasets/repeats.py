"""Rows that are copies of each other, and would let a model be tested on what it was taught."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_ALWAYS_DISCRETE = 3
_FEW_VALUES = 12
_ROWS_PER_VALUE = 8
_ROWS_PER_PATTERN = 5
_SHARE_BY_CHANCE = 0.75


def row_numbers(X: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, which is the same for equal rows. NaN equals NaN."""
    frame = pd.DataFrame(X)
    return frame.groupby(list(frame), dropna=False, sort=False).ngroup().to_numpy()


def repeat_groups(X: np.ndarray) -> np.ndarray | None:
    """`row_numbers`, or `None` if no row repeats or repeats are natural.

    They are natural in a table of a few discrete values. There, new rows will repeat the known
    ones too, and holding out all rows of one pattern would ask a question that nobody has.

    >>> repeat_groups(np.array([[0.1, 7.0], [0.2, 5.0], [0.1, 7.0], [0.3, 6.0], [0.4, 8.0]]))
    array([0, 1, 0, 2, 3])
    >>> repeat_groups(np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (20, 1))) is None
    True
    """
    groups = row_numbers(X)
    n_rows = len(X)
    n_patterns = groups.max() + 1
    if n_patterns == n_rows:
        return None
    n_values = pd.DataFrame(X).nunique().max()
    if n_values <= _FEW_VALUES and n_rows >= _ROWS_PER_PATTERN * n_patterns:
        return None
    if n_values <= max(_ALWAYS_DISCRETE, n_rows / _ROWS_PER_VALUE):
        # Shuffling each column on its own breaks up copies, and leaves what chance repeats.
        shuffled = np.random.default_rng(0).permuted(X, axis=0)
        by_chance = n_rows - (row_numbers(shuffled).max() + 1)
        if by_chance >= _SHARE_BY_CHANCE * (n_rows - n_patterns):
            return None
    return groups


def joined(*groupings: np.ndarray | None) -> np.ndarray | None:
    """The finest groups, numbered from 0, that keep together the groups of every grouping."""
    numbered = [
        pd.factorize(np.asarray(one), use_na_sentinel=False)[0]
        for one in groupings
        if one is not None
    ]
    if not numbered:
        return None
    n_rows = len(numbered[0])
    # Each row is linked to the first row of each of its groups.
    firsts = [np.unique(groups, return_index=True)[1][groups] for groups in numbered]
    ends = np.tile(np.arange(n_rows), len(firsts)), np.concatenate(firsts)
    links = coo_array((np.ones(len(ends[0])), ends), shape=(n_rows, n_rows))
    return connected_components(links, directed=False)[1]
