"""Each qubit's X, Y and Z expectations, as three circuits a row read them."""

from dataclasses import dataclass, field
from functools import lru_cache
from math import pi
from typing import Any

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import ParameterVector
from sklearn.utils import gen_batches

from qkernel.devices.request import Measurement, Request
from qkernel.engines.bloch import BlochEngine, compile_bloch, compile_chain_readings
from qkernel.engines.density import require_noise
from qkernel.engines.gates import require_only_gates
from qkernel.engines.outcomes import Outcomes, compile_outcomes, native_outcomes
from qkernel.feature_maps import FeatureMap
from qkernel.feature_maps.circuits import active_qubits, natural_parameters, readout_layout
from qkernel.feature_maps.unrolling import unrolled
from qkernel.noise.halves import transpile_for
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

# The polar angle and azimuth of X, Y and Z.
_AXES = np.array([[pi / 2, 0], [pi / 2, pi / 2], [0, 0]])
_WIDEST_JOINT_DRAW = 12
_OUTCOMES_PER_BATCH = 2**20


@dataclass(frozen=True)
class Expectations:
    values: np.ndarray
    """(rows, qubits, 3)."""
    shots: int | None
    provenance: dict[str, Any]
    measurement: Measurement | None = None


@dataclass(frozen=True)
class Projection:
    """A map and how it is simulated. Equal ones share what is compiled for them."""

    key: tuple[str, str | None]
    engine: str
    max_bond: int | None
    feature_map: FeatureMap = field(compare=False)
    n_features: int = field(compare=False)
    noise: NoiseSource | None = field(compare=False)

    def simulate(self, X: np.ndarray, shots: int | None, seed: int, n_threads: int) -> Expectations:
        """A row's shots depend on the seed and that row alone, as they would in a journal."""
        values = self.feature_map.parameter_values(X)
        is_narrow = self.feature_map.n_qubits(self.n_features) <= _WIDEST_JOINT_DRAW
        wants_chain = self.max_bond is not None or self.engine == "mps"
        if self.noise or (shots and is_narrow and not wants_chain):
            details, engine = _measuring_engine(self)
            if isinstance(engine, Outcomes):
                vectors = self._from_outcomes(engine, values, shots, seed, n_threads)
                return Expectations(vectors, shots, dict(details))
            signs, discarded = engine(_in_three_bases(values), n_threads)
            vectors = signs.reshape(len(values), 3, -1).swapaxes(1, 2)
        else:
            name, engine = _bloch_engine(self)
            vectors, discarded = engine(values, n_threads)
            details = {"engine": name, "qubits": vectors.shape[1]}
        if shots:  # each qubit's count is right, but not its correlation with the others
            chances = ((1 + vectors) / 2).round(12).clip(0, 1)
            for i, row in enumerate(values):
                vectors[i] = 2 * self._generator(seed, row).binomial(shots, chances[i]) / shots - 1
        lost = {"discarded_weight": discarded} if details["engine"] == "mps" else {}
        return Expectations(vectors, shots, details | lost)

    def _from_outcomes(
        self, outcomes: Outcomes, values: np.ndarray, shots: int | None, seed: int, n_threads: int
    ) -> np.ndarray:
        layout = readout_layout(outcomes.circuit)
        signs = 1.0 - 2 * (np.arange(2 ** len(layout))[:, None] >> np.arange(len(layout)) & 1)
        vectors = np.empty((len(values), len(layout), 3))
        for batch in gen_batches(len(values), max(1, _OUTCOMES_PER_BATCH // len(signs))):
            shares = outcomes.probabilities(_in_three_bases(values[batch]), n_threads)
            shares = (shares / shares.sum(axis=1, keepdims=True)).reshape(-1, 3, len(signs))
            if shots:
                for row, chances in zip(values[batch], shares, strict=True):
                    chances[:] = self._generator(seed, row).multinomial(shots, chances) / shots
            vectors[batch] = (shares @ signs).swapaxes(1, 2)
        return vectors

    def _generator(self, seed: int, row: np.ndarray) -> np.random.Generator:
        return np.random.default_rng(int(content_hash(seed, self.key[0], row)[:32], 16))


def basis_request(feature_map: FeatureMap, X: np.ndarray) -> Request:
    values = _in_three_bases(feature_map.parameter_values(X))
    return Request.of(_basis_circuit(feature_map.build(X.shape[1])), values)


def measured_expectations(measurement: Measurement) -> Expectations:
    bits = measurement.bits
    ones = [
        np.unpackbits(shots[:, ::-1], axis=1, bitorder="little").mean(0) for shots in bits.array
    ]
    values = 1 - 2 * np.array(ones)[:, : bits.num_bits].reshape(-1, 3, bits.num_bits)
    provenance = {"engine": "device", **measurement.describe()}
    return Expectations(values.swapaxes(1, 2), bits.num_shots, provenance, measurement)


def _in_three_bases(values: np.ndarray) -> np.ndarray:
    return np.hstack([values.repeat(3, axis=0), np.tile(_AXES, (len(values), 1))])


def _basis_circuit(circuit: QuantumCircuit) -> QuantumCircuit:
    """The map, measured along the axis that two further parameters give."""
    circuit = unrolled(circuit)
    require_only_gates(circuit)
    *features, polar, azimuth = ParameterVector("_value", circuit.num_parameters + 2)
    renaming = dict(zip(natural_parameters(circuit), features, strict=True))
    qubits, measured = active_qubits(circuit), circuit.assign_parameters(renaming)
    measured.add_register(bits := ClassicalRegister(len(qubits), "meas"))
    measured.rz(-azimuth, qubits)
    measured.ry(-polar, qubits)
    measured.measure(qubits, bits)
    return measured


@lru_cache(maxsize=16)
def _measuring_engine(projection: Projection) -> tuple[dict[str, Any], Outcomes | BlochEngine]:
    """For the three measured circuits, and its description."""
    circuit = _basis_circuit(projection.feature_map.build(projection.n_features))
    details: dict[str, Any] = {"engine": "statevector", "qubits": circuit.num_clbits}
    if (noise := projection.noise) is None:
        return details, compile_outcomes(circuit)
    native, parameters = transpile_for(circuit, noise), natural_parameters(circuit)
    details |= {"layout": readout_layout(native), "two_qubit_gates": native.num_nonlocal_gates()}
    require_noise([native], details["layout"], noise)
    choice = projection.engine, projection.max_bond
    if engine := compile_chain_readings(native, noise, parameters, *choice):
        return details | {"engine": "mps"}, engine
    return details | {"engine": "density"}, native_outcomes(native, noise, parameters)


@lru_cache(maxsize=16)
def _bloch_engine(projection: Projection) -> tuple[str, BlochEngine]:
    circuit = projection.feature_map.build(projection.n_features)
    return compile_bloch(unrolled(circuit), projection.engine, projection.max_bond)
