"""Support vector regression on a quantum kernel."""

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVR

from qkernel.checks import check_number
from qkernel.kernels.inputs import Seed
from qkernel.models.machine import Kernel, KernelMachine
from qkernel.models.scaling import check_scale


class QuantumSVR(RegressorMixin, KernelMachine):
    """Support vector regression that works on raw features and targets out of the box.

    It predicts f(x) = Σᵢ αᵢ k(x, xᵢ) + b, over the training rows xᵢ.

    Args:
        scale: As for `QuantumSVC`. Unless it is `False`, the target is standardised too, so that
            `C` and `epsilon` have no units. `"target"` standardises the target alone.
        epsilon: Errors up to this size cost nothing.
        kernel, C, psd, psd_epsilon, n_landmarks, random_state, tol, max_iter: As for `QuantumSVC`.

    Attributes:
        kernel_, scaler_, support_, ridge_, psd_diagnostics_: As for `QuantumSVC`.
        solver_: The fitted `SVR` or, with landmarks, `LinearSVR`.

    >>> from sklearn.datasets import make_friedman2
    >>> X, y = make_friedman2(200, random_state=0)
    >>> QuantumSVR().fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.6
    True
    """

    def __init__(
        self,
        kernel: Kernel = None,
        C: float = 1.0,
        scale: bool | str = "auto",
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

    def apply_solver(self, method: str, inputs: np.ndarray) -> np.ndarray:
        """The predictions, in the target's units, for the rows that have these inputs."""
        return self._offset + self._unit * super().apply_solver(method, inputs)

    def _check(self, y: np.ndarray) -> None:
        super()._check(y)
        check_number("epsilon", self.epsilon, low=0)
        if self.scale != "target":
            check_scale(self.scale)

    def _fitted_solver(
        self, inputs: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> SVR | LinearSVR:
        self._offset = 0.0
        self._unit = 1.0
        if self.scale:
            scaler = StandardScaler().fit(y[:, None], sample_weight=weights)
            self._offset = float(scaler.mean_[0])
            self._unit = float(scaler.scale_[0])
        if self.n_landmarks is None:
            solver = SVR(kernel="precomputed", C=self.C, tol=self.tol, max_iter=self.max_iter)
        else:
            solver = LinearSVR(loss="squared_epsilon_insensitive", **self._primal_settings())
        solver.epsilon = self.epsilon
        return solver.fit(inputs, (y - self._offset) / self._unit, weights)
