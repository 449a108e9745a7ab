"""From a classifier's scores to probabilities: Platt's method, for any number of classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

_LEAST_SHARE = 0.005  # half of one tree's vote


@dataclass(frozen=True)
class Calibration:
    """softmax(scores @ weights + intercept), kept as plain numbers so that it can be stored.

    >>> scores = np.array([[1.0, -1.0], [-1.0, 1.0]] * 20)
    >>> guesses = Calibration.of(scores, np.array([0, 1, 1, 0] * 10), takes_logarithm=False)
    >>> guesses.probabilities(scores[:1]).round(2).tolist()
    [[0.5, 0.5]]
    """

    weights: list[list[float]]
    intercept: list[float]
    takes_logarithm: bool
    """Of the scores first, where they are a model's own probabilities."""

    @classmethod
    def of(cls, scores: np.ndarray, y: np.ndarray, takes_logarithm: bool) -> Self:
        """Fit on scores, of shape (rows, classes), for rows that the model had not seen."""
        inputs = _inputs(scores, takes_logarithm)
        # A small C gives small margins, which the penalty must not take for weak evidence.
        spread = max(float(inputs.std(axis=0).max()), 1e-9)
        centre = inputs.mean(axis=0)
        fit = LogisticRegression(max_iter=1000).fit((inputs - centre) / spread, y)
        weights = fit.coef_.T / spread
        intercept = fit.intercept_ - centre @ weights
        if len(intercept) == 1:  # the odds of the second class against the first
            weights = np.hstack([np.zeros_like(weights), weights])
            intercept = np.append(0.0, intercept)
        return cls(weights.tolist(), intercept.tolist(), takes_logarithm)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Of the same shape as `scores`. Each row sums to 1."""
        inputs = _inputs(scores, self.takes_logarithm)
        return softmax(inputs @ np.array(self.weights) + self.intercept, axis=1)


def _inputs(scores: np.ndarray, takes_logarithm: bool) -> np.ndarray:
    return np.log(scores.clip(min=_LEAST_SHARE)) if takes_logarithm else scores
