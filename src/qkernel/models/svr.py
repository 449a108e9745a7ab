"""Support vector regression on a quantum kernel."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVR
from sklearn.utils.validation import check_is_fitted

from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.inputs import Seed
from qkernel.models.machine import KernelMachine
from qkernel.models.nystrom import primal_settings


class QuantumSVR(RegressorMixin, KernelMachine):
    """Support vector regression that works on raw features and targets out of the box.

    Args:
        scale: Standardise the features and the target, so that `C` and `epsilon` have no units.
        epsilon: Errors up to this size cost nothing.
        kernel, C, psd, psd_epsilon, n_landmarks, random_state, tol, max_iter: As for `QuantumSVC`.

    >>> from sklearn.datasets import make_friedman2
    >>> X, y = make_friedman2(200, random_state=0)
    >>> QuantumSVR().fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.6
    True
    """

    def __init__(
        self,
        kernel: QuantumKernel | None = None,
        C: float = 1.0,
        scale: bool = True,
        psd: str | bool | None = None,
        epsilon: float = 0.1,
        *,
        psd_epsilon: float = 1e-10,
        n_landmarks: int | None = None,
        random_state: Seed = 0,
        tol: float = 1e-3,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.scale = scale
        self.psd = psd
        self.epsilon = epsilon
        self.psd_epsilon = psd_epsilon
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rows, targets, weights, used = self._weighted_rows(X, y, sample_weight, y_numeric=True)
        scaler = StandardScaler().fit(targets[:, None], sample_weight=weights)
        self._offset = float(scaler.mean_[0]) if self.scale else 0.0
        self._unit = float(scaler.scale_[0]) if self.scale else 1.0
        self._fit(rows, (targets - self._offset) / self._unit, weights, used)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._offset + self._unit * self._apply(self.solver_.predict, X)

    def _dual_solver(self) -> SVR:
        return SVR(
            kernel="precomputed",
            C=self.C,
            epsilon=self.epsilon,
            tol=self.tol,
            max_iter=self.max_iter,
        )

    def _linear_solver(self) -> LinearSVR:
        settings = primal_settings(self.C, self.tol, self.max_iter)
        return LinearSVR(epsilon=self.epsilon, loss="squared_epsilon_insensitive", **settings)
