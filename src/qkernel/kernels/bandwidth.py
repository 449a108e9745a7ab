"""The automatic bandwidth: as large as it can be before the kernel concentrates."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import brentq

from qkernel.feature_maps import FeatureMap

TARGET_MEDIAN = 0.4
_SAMPLE_ROWS = 64
_FIRST_ANGLE = 1e-4
_SMALLEST = 1e-12


def find_bandwidth(
    exact_gram: Callable[[np.ndarray], np.ndarray], feature_map: FeatureMap, X: np.ndarray
) -> float:
    """The first bandwidth, searching upward, at which the median off-diagonal entry is 0.4.

    The kernel is periodic, so later crossings are aliases. If the median turns upward before it
    gets there, as it can on one qubit, the turning point is taken.
    """
    largest = math.inf
    if feature_map.has_limited_domain(X.shape[1]):
        if not feature_map.accepts(np.zeros_like(X[:1])):  # even shrinking could leave it
            return 1.0
        largest = _largest_in_domain(feature_map, X)
    sample = _subsample(X)
    spread = float(np.ptp(sample, axis=0).max())
    if spread == 0:
        return min(1.0, largest)
    above_diagonal = np.triu_indices(len(sample), 1)

    @cache
    def median(bandwidth: float) -> float:
        return float(np.median(exact_gram(bandwidth * sample)[above_diagonal]))

    low = min(_FIRST_ANGLE / spread, largest)
    for _ in range(60):
        if median(low) <= TARGET_MEDIAN:  # a circuit that magnifies its inputs
            low /= 16
            continue
        # Near 1 the median falls as the bandwidth squared, so long strides cannot overshoot.
        stride = np.clip(np.sqrt(0.1 / max(1 - median(low), 1e-12)), 1.4, 16)
        high = min(low * float(stride), largest)
        if median(high) <= TARGET_MEDIAN:
            return float(brentq(lambda b: median(b) - TARGET_MEDIAN, low, high, xtol=low / 200))
        if median(high) > median(low) + 1e-9:
            return low
        if high == largest:
            return high
        low = high
    return 1.0  # the circuit ignores the data


def _largest_in_domain(feature_map: FeatureMap, X: np.ndarray) -> float:
    """At most 1, so that new rows that are valid as they come stay valid."""
    bandwidth = 1.0
    while not feature_map.accepts(bandwidth * X) and bandwidth > _SMALLEST:
        bandwidth /= 2
    return bandwidth


def _subsample(X: np.ndarray) -> np.ndarray:
    """Distinct rows, chosen by value, so that the rows' order does not matter."""
    distinct = np.unique(X, axis=0)
    picks = np.linspace(0, len(distinct) - 1, min(len(distinct), _SAMPLE_ROWS))
    return distinct[picks.round().astype(int)]
