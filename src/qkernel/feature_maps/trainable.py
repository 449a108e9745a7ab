"""Maps with weights, which `TrainedKernel` fits."""

from math import pi
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkernel.checks import check_count
from qkernel.feature_maps.base import FeatureMap, checked_weights, require_buildable
from qkernel.feature_maps.user_circuit import as_feature_map


class WeightedMap(FeatureMap):
    """Another map, with a bandwidth for each feature: it encodes `weights * x`.

    Args:
        feature_map: A map or a parameterised circuit; `ZZMap()` if unset.
        weights: One per feature; all 1 if unset.

    >>> WeightedMap(weights=[2, 0]).parameter_values(np.array([[0.5, 0.5]]))
    array([[1., 0.]])
    """

    def __init__(
        self,
        feature_map: FeatureMap | QuantumCircuit | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.weights = weights

    @property
    def n_features(self) -> int | None:
        return as_feature_map(self.feature_map).n_features

    @property
    def normalises_rows(self) -> bool:
        return as_feature_map(self.feature_map).normalises_rows

    def build(self, n_features: int) -> QuantumCircuit:
        return as_feature_map(self.feature_map).build(n_features)

    def n_qubits(self, n_features: int) -> int:
        return as_feature_map(self.feature_map).n_qubits(n_features)

    def has_limited_domain(self, n_features: int) -> bool:
        return as_feature_map(self.feature_map).has_limited_domain(n_features)

    def circuit_hash(self, n_features: int) -> str:
        return as_feature_map(self.feature_map).circuit_hash(n_features)

    def parameter_values(self, X: np.ndarray) -> np.ndarray:
        return as_feature_map(self.feature_map).parameter_values(X * self.weight_values(X.shape[1]))

    def weight_values(self, n_features: int) -> np.ndarray:
        return checked_weights(self.weights, default=np.ones(n_features))


class ReuploadingMap(FeatureMap):
    """Data re-uploading: each layer is RY(θ) and then RZ(w·xᵢ) on qubit i, after a ladder of CX.

    Args:
        layers: The number of layers. The first has no ladder.
        weights: Each θ by layer and then by qubit, followed by each w. If unset, π/3 and 1.

    >>> ReuploadingMap(layers=1).weight_values(2).round(2)
    array([1.05, 1.05, 1.  , 1.  ])
    """

    def __init__(self, layers: int = 2, weights: ArrayLike | None = None) -> None:
        self.layers = layers
        self.weights = weights

    def build(self, n_features: int) -> QuantumCircuit:
        count = self._n_uploads(n_features)
        weights = ParameterVector("w", 2 * count)
        x = ParameterVector("x", n_features)
        circuit = QuantumCircuit(n_features)
        for start in range(0, count, n_features):
            if start:
                for qubit in range(n_features - 1):
                    circuit.cx(qubit, qubit + 1)
            for qubit in range(n_features):
                circuit.ry(weights[start + qubit], qubit)
                circuit.rz(weights[count + start + qubit] * x[qubit], qubit)
        return circuit

    def parameter_values(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([np.tile(self.weight_values(X.shape[1]), (len(X), 1)), X])

    def weight_values(self, n_features: int) -> np.ndarray:
        default = np.repeat([pi / 3, 1.0], self._n_uploads(n_features))
        return checked_weights(self.weights, default)

    def _plain_options(self) -> dict[str, Any] | None:
        if type(self) is not ReuploadingMap:
            return None
        return {"layers": check_count("layers", self.layers)}  # the weights are parameters

    def _n_uploads(self, n_features: int) -> int:
        count = check_count("layers", self.layers) * n_features
        require_buildable(2 * count, n_features, "use fewer layers or features")
        return count
