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

from qkernel.models.primal import logistic_path, squared_excess_path

_CACHE_MEGABYTES = 500
_EPSILON_SVR = 3  # libsvm's number for it
EPSILON = 0.1
"""The error that costs a regression nothing, in standard deviations of the target."""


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
    """link(inputs @ weights + intercept): a score per class, of which the highest wins.

    A regression has one column, the predicted value.
    """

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
    n_classes = y.max() + 1
    class_weight = np.ones(n_classes) if plain else _class_weights(y)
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
        for pair, (first, second) in enumerate(combinations(range(n_classes), 2)):
            for label, row in [(first, second - 1), (second, first)]:
                own = y[support] == label
                weights[support[own], pair] = coefficients[row, own]
        yield Rule(weights, intercept, "whole_votes" if plain else "votes")


def primal_svm(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> Iterator[Rule]:
    """`LinearSVC` with balanced rows: each class against the rest."""
    n_classes, row_weights = y.max() + 1, _class_weights(y)[y]
    paths = [
        squared_excess_path(
            X, np.where(own, 1, -np.inf), np.where(own, np.inf, -1), row_weights, Cs
        )
        for own in (y == label for label in ([1] if n_classes == 2 else range(n_classes)))
    ]
    for columns in zip(*paths, strict=True):
        weights = np.transpose(columns) * ([-1, 1] if n_classes == 2 else 1)
        yield Rule(weights[:-1], weights[-1], "identity")


def logistic(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> Iterator[Rule]:
    """Logistic regression with balanced classes. Each fit starts from the one before."""
    row_weights = _class_weights(y)[y]
    if y.max() == 1:
        for weights in logistic_path(X, y == 1, row_weights, Cs):
            both = np.outer(weights, [-0.5, 0.5])
            yield Rule(both[:-1], both[-1], "softmax")
        return
    model = LogisticRegression(max_iter=10_000, warm_start=True)
    for C in Cs:  # as a factor on the weights, since scikit-learn is renaming the parameter
        with config_context(assume_finite=True, skip_parameter_validation=True):
            model.fit(X, y, C * row_weights)
        yield Rule(model.coef_.T.copy(), model.intercept_.copy(), "softmax")


def majority(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> Iterator[Rule]:
    shares = np.bincount(y) / len(y)
    return (Rule(np.zeros((X.shape[1], len(shares))), shares, "identity") for _ in Cs)


def _class_weights(y: np.ndarray) -> np.ndarray:
    """Those that give each class the same total."""
    counts = np.bincount(y)
    return len(y) / (len(counts) * counts)


def on_standard_target(
    path: Callable[[np.ndarray, np.ndarray, Sequence[float]], Iterator[np.ndarray]],
    inputs: np.ndarray,
    y: np.ndarray,
    Cs: Sequence[float],
) -> Iterator[Rule]:
    """A regression's rules, in the target's own units.

    Args:
        path: Yields the weights for each C, with the intercept last, for a standardised target.
    """
    centre, unit = y.mean(), y.std() or 1.0
    for weights in path(inputs, (y - centre) / unit, Cs):
        yield Rule(unit * weights[:-1, None], unit * weights[-1:] + centre, "identity")


def svr(gram: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> Iterator[np.ndarray]:
    _libsvm.set_verbosity_wrap(0)
    for C in Cs:
        support, _, _, coefficients, intercept, *_ = _libsvm.fit(
            gram,
            y,
            svm_type=_EPSILON_SVR,
            kernel="precomputed",
            C=C,
            epsilon=EPSILON,
            cache_size=_CACHE_MEGABYTES,
        )
        weights = np.append(np.zeros(len(y)), intercept)
        weights[support] = coefficients[0]
        yield weights


def primal_svr(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> Iterator[np.ndarray]:
    return squared_excess_path(X, y - EPSILON, y + EPSILON, np.ones(len(y)), Cs)


def ridge(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> Iterator[np.ndarray]:
    """`Ridge(alpha=1 / C)`, from one decomposition."""
    left, values, right = np.linalg.svd(X - (centre := X.mean(axis=0)), full_matrices=False)
    for C in Cs:
        weights = (y @ left * values / (values**2 + 1 / C)) @ right
        yield np.append(weights, -centre @ weights)


def mean(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> Iterator[np.ndarray]:
    return (np.zeros(X.shape[1] + 1) for _ in Cs)
