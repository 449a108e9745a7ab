"""Classical kernels, called like quantum ones: without `Y` for the Gram matrix."""

import numpy as np


def scale_gamma(X: np.ndarray) -> float:
    return 1 / (X.shape[1] * float(X.var()) or 1)


def linear(X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
    return X @ (X if Y is None else Y).T


def rbf(X: np.ndarray, Y: np.ndarray | None = None, *, gamma: float) -> np.ndarray:
    Y = X if Y is None else Y
    # −γ‖x − y‖² as one product, with the squared lengths as two more columns.
    left = np.column_stack([2 * X, -np.square(X).sum(axis=1), -np.ones(len(X))])
    right = np.column_stack([Y, np.ones(len(Y)), np.square(Y).sum(axis=1)])
    exponents = gamma * left @ right.T
    return np.exp(exponents, out=exponents)


def polynomial(
    X: np.ndarray, Y: np.ndarray | None = None, *, gamma: float, degree: int, constant: float = 0
) -> np.ndarray:
    base = gamma * X @ (X if Y is None else Y).T
    base += constant
    power = base * base if degree > 1 else base
    for _ in range(degree - 2):  # ** is many times slower
        power *= base
    return power


def sigmoid(X: np.ndarray, Y: np.ndarray | None = None, *, gamma: float) -> np.ndarray:
    return np.tanh(gamma * linear(X, Y))


def tanimoto(X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
    """The share of two fingerprints' bits that both have."""
    X, Y = X.astype(np.float32), None if Y is None else Y.astype(np.float32)  # exact for counts
    shared = linear(X, Y).astype(float)
    either = X.sum(axis=1)[:, None] + (X if Y is None else Y).sum(axis=1) - shared
    return np.divide(shared, either, out=np.ones_like(shared), where=either > 0)
