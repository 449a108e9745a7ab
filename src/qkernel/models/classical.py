"""Classical kernels that are fitted and called as quantum ones are, so that only they differ."""

from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from qkernel.kernels.diagnostics import centred_alignment, target_kernel

_ROWS_ALIGNED = 400


def scale_gamma(X: np.ndarray) -> float:
    """scikit-learn's gamma="scale"."""
    return 1 / (X.shape[1] * float(X.var()) or 1)


class ClassicalKernel(BaseEstimator):
    """One of scikit-learn's pairwise kernels, or Tanimoto's.

    Args:
        metric: "linear", "rbf", "polynomial" or "tanimoto".
        bandwidth: The root of gamma. At "auto", gamma is scikit-learn's "scale".
        degree: Of the polynomial (gamma x·y + 1)^degree. That is scaled to 1 for a typical
            row, so that C means the same at every bandwidth.
        weights: A factor on each feature.
    """

    def __init__(
        self,
        metric: str,
        bandwidth: float | str = "auto",
        degree: int = 3,
        weights: np.ndarray | None = None,
    ) -> None:
        self.metric = metric
        self.bandwidth = bandwidth
        self.degree = degree
        self.weights = weights

    def fit(self, X: np.ndarray) -> Self:
        self.X_fit_ = X
        self._scale = scale_gamma(self._weighted(X))
        if self.metric == "polynomial":  # x·y also grows with the rows' distance from the origin
            self._scale = 1 / (X.shape[1] * float(np.mean(self._weighted(X) ** 2)) or 1)
        self.bandwidth_ = self._scale**0.5 if self.bandwidth == "auto" else float(self.bandwidth)
        return self

    def __call__(self, X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
        if self.metric == "tanimoto":
            return tanimoto(X, Y)
        gamma = self.bandwidth_**2
        options = {"gamma": gamma}
        if self.metric == "polynomial":
            typical = gamma / self._scale + 1
            options = {"gamma": gamma / typical, "coef0": 1 / typical, "degree": self.degree}
        return pairwise_kernels(
            self._weighted(X), self._weighted(Y), self.metric, filter_params=True, **options
        )

    def _weighted(self, X: np.ndarray | None) -> Any:
        return X if X is None or self.weights is None else X * self.weights


class TrainedRBF(BaseEstimator):
    """RBF with a weight for each feature, which is what `TrainedKernel` gives a quantum map."""

    def __init__(self, max_iter: int) -> None:
        self.max_iter = max_iter

    def trained_on(self, X: np.ndarray, y: np.ndarray) -> ClassicalKernel:
        """The fitted kernel of the highest centred alignment. Floats in `y` are quantities."""
        sample = np.random.default_rng(0).permutation(len(y))[:_ROWS_ALIGNED]
        rows = X[sample]
        target = target_kernel(y[sample], continuous=y.dtype.kind == "f")
        gamma = scale_gamma(X)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            gram = rbf_kernel(rows * weights, gamma=gamma)
            alignment, slopes = centred_alignment(gram, target)
            # For each feature, ½ Σᵢⱼ pullᵢⱼ (xᵢ − xⱼ)², without an array of all the differences.
            pull = gram * slopes
            spread = pull.sum(axis=1) @ rows**2 - (rows * (pull @ rows)).sum(axis=0)
            return -alignment, 4 * gamma * weights * spread

        start = np.ones(X.shape[1])
        options = {"maxiter": self.max_iter}
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        return ClassicalKernel("rbf", weights=best.x).fit(X)


def tanimoto(X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
    """The share of two fingerprints' bits that both have."""
    X = X.astype(np.float32)  # exact for counts, and twice as fast
    Y = X if Y is None else Y.astype(np.float32)
    shared = (X @ Y.T).astype(float)
    either = X.sum(axis=1)[:, None] + Y.sum(axis=1) - shared
    return np.divide(shared, either, out=np.ones_like(shared), where=either > 0)
