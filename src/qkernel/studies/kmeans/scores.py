"""Comparing two labellings whose names mean nothing."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def renamed_to_match(labels: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """`labels` under the one-to-one renaming that agrees most with `reference`; both from 0."""
    overlap = np.zeros((labels.max() + 1, max(labels.max(), reference.max()) + 1), int)
    np.add.at(overlap, (labels, reference), 1)
    return linear_sum_assignment(overlap, maximize=True)[1][labels]


def misplaced(labels: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return renamed_to_match(labels, reference) != reference
