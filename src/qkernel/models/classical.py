"""Classical kernels, called like quantum ones: without `Y` for the Gram matrix."""

import numpy as np
from scipy.optimize import minimize

_ROWS_ALIGNED = 400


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


def aligned_weights(X: np.ndarray, y: np.ndarray, n_steps: int) -> np.ndarray:
    """The weight on each feature that maximises RBF's centred alignment with the targets."""
    sample = np.random.default_rng(0).permutation(len(y))[:_ROWS_ALIGNED]
    rows, gamma = X[sample], scale_gamma(X)
    targets = y[sample, None] if y.dtype.kind == "f" else np.eye(y.max() + 1)[y[sample]]
    targets = (targets - targets.mean(axis=0)) / (targets.std() or 1)
    ideal = targets @ targets.T
    ideal /= np.linalg.norm(ideal) or 1

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        gram = rbf(rows * weights, gamma=gamma)
        centred = gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()
        size = np.linalg.norm(centred) or 1
        alignment = np.vdot(centred, ideal) / size
        pull = gram * (ideal - alignment * centred / size) / size
        spread = pull.sum(axis=1) @ rows**2 - (rows * (pull @ rows)).sum(axis=0)
        return -alignment, 4 * gamma * weights * spread

    start = np.ones(X.shape[1])
    return minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": n_steps}).x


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
