"""Our kernels inside qiskit-machine-learning."""

import numpy as np
from qiskit_machine_learning.kernels import BaseKernel

from qkernel.feature_maps import as_feature_map
from qkernel.kernels.base import QuantumKernel


class QiskitKernel(BaseKernel):
    """A kernel for `QSVC`, `QSVR` and the like: `QSVC(quantum_kernel=QiskitKernel(k))`.

    Nothing is scaled or repaired. Fit an `"auto"` kernel before wrapping it.
    """

    def __init__(self, kernel: QuantumKernel) -> None:
        # The base class wants a circuit, but our maps have no width until they see data.
        self.kernel = kernel
        self._enforce_psd = False
        self._num_features = getattr(kernel, "n_features_in_", None)

    @property
    def feature_map(self) -> object:
        """The circuit, once the width of the data is known."""
        if self._num_features is None:
            return None
        return as_feature_map(self.kernel.feature_map).build(self._num_features)

    def evaluate(self, x_vec: np.ndarray, y_vec: np.ndarray | None = None) -> np.ndarray:
        # SVC asks for its training matrix by passing one and the same object twice.
        is_gram = y_vec is None or y_vec is x_vec
        X = np.atleast_2d(x_vec)
        self._num_features = X.shape[1]
        return self.kernel(X, None if y_vec is None or is_gram else np.atleast_2d(y_vec))
