"""Kernel entries as measured circuits."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qiskit import QuantumCircuit

from qkernel.devices.cost import Cost
from qkernel.devices.request import Request
from qkernel.engines.fidelity import compile_engine, native_halves, probabilities
from qkernel.engines.resources import require_free
from qkernel.feature_maps import FeatureMap
from qkernel.feature_maps.circuits import active_qubits, placed_instructions
from qkernel.kernels.estimate import KernelEstimate
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qkernel.devices.device import Device

DEFAULT_SHOTS = 1024
_BYTES_PER_PAIR = 100
_MOST_QUBITS_SIMULATED, _ROWS_SIMULATED = 8, 16


@dataclass(frozen=True)
class DryRun:
    cost: Cost
    predicted_diagonal: float | None = None
    """The mean k(x, x) that the calibration predicts; 1 on a perfect device."""
    is_simulated: bool = False
    """If not, the circuit is too wide, and the prediction is the chance that no error occurs."""
    sampling_overhead: float | None = None
    """Of PEC."""


def measure(
    device: "Device",
    feature_map: FeatureMap,
    X: np.ndarray,
    Y: np.ndarray | None,
    shots: int,
    seed: int,
) -> KernelEstimate:
    (measurement,) = device.measure([pair_request(feature_map, X, Y)], shots, seed)
    entries = entry_numbers(len(X), None if Y is None else len(Y))
    values, shots = measurement.all_zeros()[entries], measurement.bits.num_shots
    provenance = {"engine": "device", "noise": None, **measurement.describe()}
    return KernelEstimate(values, values, shots, provenance, measurement, entries)


def pair_request(feature_map: FeatureMap, X: np.ndarray, Y: np.ndarray | None) -> Request:
    """The entries of a block in row order or, without `Y`, those of a Gram matrix with i ≤ j."""
    count = len(X) * (len(X) + 1) // 2 if Y is None else len(X) * len(Y)
    way_out = "use fewer rows, or `n_landmarks`"
    require_free(_BYTES_PER_PAIR * count, f"listing {count:,} circuits", way_out)
    if Y is None:
        rows, picks = feature_map.parameter_values(X), np.transpose(np.triu_indices(len(X)))
    else:
        rows = np.vstack([feature_map.parameter_values(X), feature_map.parameter_values(Y)])
        picks = np.indices((len(X), len(Y))).reshape(2, -1).T + np.array([0, len(X)])
    key = content_hash("fidelity", feature_map.circuit_hash(X.shape[1]))
    return Request(key, partial(_pair_circuit, feature_map, X.shape[1]), rows, picks)


def entry_numbers(n_rows: int, n_columns: int | None) -> np.ndarray:
    """Where each element of the matrix is in its `pair_request`."""
    if n_columns is not None:
        return np.arange(n_rows * n_columns).reshape(n_rows, n_columns)
    numbers, (i, j) = np.empty((n_rows, n_rows), int), np.triu_indices(n_rows)
    numbers[i, j] = numbers[j, i] = np.arange(len(i))
    return numbers


def _pair_circuit(feature_map: FeatureMap, n_features: int, source: NoiseSource) -> QuantumCircuit:
    return native_halves(feature_map, n_features, source).joined()


def predict_diagonal(
    feature_map: FeatureMap, X: np.ndarray, source: NoiseSource
) -> tuple[float, bool]:
    """The mean k(x, x) under the noise, and whether it was simulated."""
    circuit = _pair_circuit(feature_map, X.shape[1], source)
    no_error = _chance_of_no_error(circuit, source)
    if no_error == 1 or len(active_qubits(circuit)) > _MOST_QUBITS_SIMULATED:
        return no_error, no_error == 1
    sample = X[:: math.ceil(len(X) / _ROWS_SIMULATED)]
    engine = compile_engine(feature_map, X.shape[1], source)
    gram = probabilities(engine, feature_map, sample, None, n_threads=1)
    return float(gram.diagonal().mean()), True


def _chance_of_no_error(circuit: QuantumCircuit, source: NoiseSource) -> float:
    """The product of the gates' process fidelities and the chances of reading 0 as 0."""
    chance = 1.0
    for (name, qubits), count in Counter(placed_instructions(circuit)).items():
        if name == "measure":
            chance *= source.zero_effect(qubits[0])[[0, 3]].sum()
        elif (noise := source.gate_noise(name, qubits)) is not None:
            chance *= (np.trace(noise) / len(noise)) ** count
    return float(chance)
