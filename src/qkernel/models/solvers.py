"""Fit one model per value of C. Each is linear in its inputs: kernel values, or features."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import log_softmax
from sklearn import config_context
from sklearn.linear_model import LogisticRegression

# On a few hundred rows SVC's checks take several times as long as this, the fit that they guard.
from sklearn.svm import _libsvm

_CACHE_MEGABYTES = 500


def _votes(margins: np.ndarray, break_ties: bool = True) -> np.ndarray:
    """One-against-one votes. Ties go by the summed margins, or else to the first class."""
    n_classes = int(np.sqrt(2 * margins.shape[1])) + 1
    first, second = np.eye(n_classes)[np.transpose(list(combinations(range(n_classes), 2)))]
    summed = margins @ (first - second)
    if n_classes == 2:
        return summed
    votes = (margins > 0) @ first + (margins <= 0) @ second
    return votes + summed / (3 * (np.abs(summed) + 1)) if break_ties else votes


LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": np.asarray,
    "votes": _votes,
    "whole_votes": partial(_votes, break_ties=False),
    "softmax": lambda logits: log_softmax(logits, axis=1),
}


@dataclass(frozen=True)
class Rule:
    """link(inputs @ weights + intercept): a score per class, of which the highest wins."""

    weights: np.ndarray
    intercept: np.ndarray
    link: str

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return LINKS[self.link](inputs @ self.weights + self.intercept)


Solver = Callable[[np.ndarray, np.ndarray, Sequence[float]], Iterator[Rule]]
"""From the training inputs, their targets and the Cs to a rule for each C."""


def svm(
    gram: np.ndarray, y: np.ndarray, Cs: Sequence[float], *, plain: bool = False
) -> Iterator[Rule]:
    """`SVC` for the classes 0, 1, ...; unless `plain`, with balanced weights and `break_ties`."""
    counts = np.bincount(y)
    class_weight = np.ones(len(counts)) if plain else len(y) / (len(counts) * counts)
    _libsvm.set_verbosity_wrap(0)
    for C in Cs:
        support, _, _, coefficients, intercept, *_ = _libsvm.fit(
            gram,
            y.astype(float),
            kernel="precomputed",
            C=C,
            class_weight=class_weight,
            cache_size=_CACHE_MEGABYTES,
        )
        # A support vector has one coefficient for each class other than its own.
        weights = np.zeros((len(y), len(intercept)))
        for pair, (first, second) in enumerate(combinations(range(len(counts)), 2)):
            for label, row in [(first, second - 1), (second, first)]:
                own = y[support] == label
                weights[support[own], pair] = coefficients[row, own]
        yield Rule(weights, intercept, "whole_votes" if plain else "votes")


def logistic(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> Iterator[Rule]:
    """Logistic regression with balanced classes. Each fit starts from the one before."""
    model = LogisticRegression(max_iter=10_000, warm_start=True)
    counts = np.bincount(y)
    row_weights = (len(y) / (len(counts) * counts))[y]
    for model.C in Cs:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            model.fit(X, y, row_weights)
        # With two classes the one row of coefficients is that of the second.
        spread = np.array([[-0.5, 0.5]]) if len(counts) == 2 else np.eye(len(counts))
        yield Rule(model.coef_.T @ spread, model.intercept_ @ spread, "softmax")


def majority(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> Iterator[Rule]:
    shares = np.bincount(y) / len(y)
    return (Rule(np.zeros((X.shape[1], len(shares))), shares, "identity") for _ in Cs)
