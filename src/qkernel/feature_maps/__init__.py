"""Feature maps: rows to Qiskit circuits."""

from qkernel.feature_maps.amplitude import AmplitudeMap
from qkernel.feature_maps.base import FeatureMap
from qkernel.feature_maps.covariant import CovariantMap
from qkernel.feature_maps.named import AngleMap, PauliMap, ZMap, ZZMap
from qkernel.feature_maps.trainable import ReuploadingMap, WeightedMap
from qkernel.feature_maps.user_circuit import CircuitMap, as_feature_map, load_circuit

__all__ = [
    "AmplitudeMap",
    "AngleMap",
    "CircuitMap",
    "CovariantMap",
    "FeatureMap",
    "PauliMap",
    "ReuploadingMap",
    "WeightedMap",
    "ZMap",
    "ZZMap",
    "as_feature_map",
    "load_circuit",
]
