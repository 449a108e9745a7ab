"""Linear models by Newton's method, each C starting from the answer for the one before.

A search fits thousands of them. scikit-learn's start anew, or take longer to check than to fit.
Each function yields the weights for each C, with the intercept last.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy.special import expit

_MOST_STEPS, _MOST_HALVINGS = 200, 40
_LEAST_GAIN = 1e-10

Objective = Callable[[np.ndarray], float]
Derivatives = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From the weights to the gradient and the Hessian."""


def logistic_path(
    X: np.ndarray, is_positive: np.ndarray, row_weights: np.ndarray, Cs: Sequence[float]
) -> Iterator[np.ndarray]:
    """`LogisticRegression` for two classes."""
    signed = _with_ones(X) * np.where(is_positive, 1.0, -1.0)[:, None]
    penalised = np.append(np.ones(X.shape[1]), 0)

    def objective(C: float, w: np.ndarray) -> float:
        return penalised @ w**2 / 2 + C * row_weights @ np.logaddexp(0, -(signed @ w))

    def derivatives(C: float, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wrong = expit(-(signed @ w))
        pull = C * row_weights * wrong
        return penalised * w - pull @ signed, np.diag(penalised) + (
            signed.T * (pull * (1 - wrong))
        ) @ signed

    weights = np.zeros(len(penalised))
    for C in Cs:
        yield (weights := _minimise(partial(objective, C), partial(derivatives, C), weights))


def squared_excess_path(
    X: np.ndarray, low: np.ndarray, high: np.ndarray, row_weights: np.ndarray, Cs: Sequence[float]
) -> Iterator[np.ndarray]:
    """The loss is the squared distance of each output from its [low, high].

    That is `LinearSVC` for [1, ∞) and (−∞, −1], and `LinearSVR`'s squared loss for y ± ε.
    """
    roots = np.sqrt(row_weights)
    rows, low, high = _with_ones(X) * roots[:, None], low * roots, high * roots
    counted, curvature = np.zeros(len(rows), bool), np.zeros((rows.shape[1],) * 2)

    def excess(w: np.ndarray) -> np.ndarray:
        outputs = rows @ w
        return outputs - outputs.clip(low, high)

    def objective(C: float, w: np.ndarray) -> float:
        return w @ w / 2 + C * np.square(excess(w)).sum()

    def derivatives(C: float, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_outside = (distances := excess(w)) != 0
        # Few rows cross a bound in one step, and only they change the Hessian.
        come, gone = rows[is_outside & ~counted], rows[counted & ~is_outside]
        curvature[:] += come.T @ come - gone.T @ gone
        counted[:] = is_outside
        return w + 2 * C * distances @ rows, np.eye(len(w)) + 2 * C * curvature

    weights = np.zeros(rows.shape[1])
    for C in Cs:
        yield (weights := _minimise(partial(objective, C), partial(derivatives, C), weights))


def _with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([X, np.ones(len(X))])


def _minimise(objective: Objective, derivatives: Derivatives, weights: np.ndarray) -> np.ndarray:
    value = objective(weights)
    for _ in range(_MOST_STEPS):
        gradient, hessian = derivatives(weights)
        step = np.linalg.solve(hessian, gradient)
        if (gain := gradient @ step) <= _LEAST_GAIN * value:
            return weights - step
        for _ in range(_MOST_HALVINGS):
            if (lower := objective(weights - step)) <= value - gain / 100:
                break
            step, gain = step / 2, gain / 2
        weights, value = weights - step, lower
    return weights
