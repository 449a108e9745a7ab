"""Maps with weights, which `TrainedKernel` fits."""

from math import pi

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkernel.checks import check_count
from qkernel.feature_maps.base import FeatureMap, checked_weights
from qkernel.feature_maps.user_circuit import as_feature_map


class WeightedMap(FeatureMap):
    """Another map, with a bandwidth for each feature: it encodes `weights * x`.

    Args:
        feature_map: A map or a parameterised circuit; `ZZMap()` if unset.
        weights: One per feature; all 1 if unset.
    """

    def __init__(
        self,
        feature_map: FeatureMap | QuantumCircuit | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.weights = weights

    @property
    def normalises_rows(self) -> bool:
        return as_feature_map(self.feature_map).normalises_rows

    def build(self, n_features: int) -> QuantumCircuit:
        return as_feature_map(self.feature_map).build(n_features)

    def n_qubits(self, n_features: int) -> int:
        return as_feature_map(self.feature_map).n_qubits(n_features)

    def circuit_hash(self, n_features: int) -> str:
        return as_feature_map(self.feature_map).circuit_hash(n_features)

    def parameter_values(self, X: np.ndarray) -> np.ndarray:
        return as_feature_map(self.feature_map).parameter_values(X * self.weight_values(X.shape[1]))

    def weight_values(self, n_features: int) -> np.ndarray:
        return checked_weights(self.weights, default=np.ones(n_features))


class ReuploadingMap(FeatureMap):
    """Data re-uploading: each layer is RY(θ) and then RZ(w·xᵢ) on qubit i, after a ladder of CX.

    Args:
        layers: The first has no ladder.
        weights: Each θ by layer and then by qubit, followed by each w. If unset, π/3 and 1.
    """

    def __init__(self, layers: int = 2, weights: ArrayLike | None = None) -> None:
        self.layers = layers
        self.weights = weights

    def build(self, n_features: int) -> QuantumCircuit:
        count = check_count("layers", self.layers) * n_features
        weights, x = ParameterVector("w", 2 * count), ParameterVector("x", n_features)
        circuit = QuantumCircuit(n_features)
        for start in range(0, count, n_features):
            for qubit in range(n_features - 1 if start else 0):
                circuit.cx(qubit, qubit + 1)
            for qubit in range(n_features):
                circuit.ry(weights[start + qubit], qubit)
                circuit.rz(weights[count + start + qubit] * x[qubit], qubit)
        return circuit

    def circuit_hash(self, n_features: int) -> str:
        return FeatureMap.circuit_hash(ReuploadingMap(self.layers), n_features)

    def parameter_values(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([np.tile(self.weight_values(X.shape[1]), (len(X), 1)), X])

    def weight_values(self, n_features: int) -> np.ndarray:
        count = check_count("layers", self.layers) * n_features
        return checked_weights(self.weights, default=np.repeat([pi / 3, 1.0], count))
