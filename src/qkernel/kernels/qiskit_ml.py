"""Our kernels inside qiskit-machine-learning."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit_machine_learning.kernels import BaseKernel

from qkernel.feature_maps import as_feature_map
from qkernel.kernels.base import QuantumKernel


class QiskitKernel(BaseKernel):
    """A kernel for `QSVC`, `QSVR` and the like: `QSVC(quantum_kernel=QiskitKernel(k))`.

    Nothing is scaled or repaired.

    Args:
        kernel: One of ours. If its bandwidth is `"auto"`, fit it first.

    >>> from qiskit.circuit.library import zz_feature_map
    >>> from qkernel import FidelityKernel
    >>> adapter = QiskitKernel(FidelityKernel(zz_feature_map(2)))
    >>> adapter.num_features, adapter.evaluate(np.ones((3, 2))).shape
    (2, (3, 3))
    """

    def __init__(self, kernel: QuantumKernel) -> None:
        # The base class wants a circuit, but our named maps have no width until they see data.
        self.kernel = kernel
        self._enforce_psd = False
        self._last_width = getattr(kernel, "n_features_in_", None)

    @property
    def num_features(self) -> int | None:
        """A circuit's own number of features, or else that of the rows last seen."""
        return as_feature_map(self.kernel.feature_map).n_features or self._last_width

    @property
    def feature_map(self) -> QuantumCircuit | None:
        """The circuit, if the number of features is known."""
        if self.num_features is None:
            return None
        return as_feature_map(self.kernel.feature_map).build(self.num_features)

    def evaluate(self, x_vec: np.ndarray, y_vec: np.ndarray | None = None) -> np.ndarray:
        """The Gram matrix of `x_vec`, (n, n), or its block against `y_vec`, (n, m)."""
        X = np.atleast_2d(x_vec)
        self._last_width = X.shape[1]
        # SVC asks for its training matrix by passing one and the same object twice.
        if y_vec is None or y_vec is x_vec:
            return self.kernel(X)
        if not np.size(y_vec):  # PegasosQSVC starts without a support vector
            return np.empty((len(X), 0))
        return self.kernel(X, np.atleast_2d(y_vec))
