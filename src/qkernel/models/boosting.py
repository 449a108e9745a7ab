"""Gradient boosting for which every class counts the same."""

from typing import Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier


class BalancedBoosting(HistGradientBoostingClassifier):
    """Its probabilities are divided by the classes' shares, as Bayes' rule has it for equal priors.

    `class_weight="balanced"` has the same aim, but weighted rows make scikit-learn's binning
    take twenty times as long as the rest of a small fit.
    """

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.class_counts_ = np.unique(y, return_counts=True)[1]
        return super().fit(X, y)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        odds = super().predict_proba(X) / self.class_counts_
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
