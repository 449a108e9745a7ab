"""The probability of every outcome of a measured circuit, for many rows of parameter values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel.engines.density import Channel, compile_readings, require_noise
from qkernel.engines.jit import LANES
from qkernel.engines.program import Program
from qkernel.engines.resources import (
    SURELY_AVAILABLE,
    available_memory,
    require_free,
)
from qkernel.engines.statevector import compile_whole_states
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import active_qubits, natural_parameters, readout_layout
from qkernel.noise.halves import transpile_for
from qkernel.noise.source import NoiseSource

_BYTES_PER_BATCH = 2**24


@dataclass(frozen=True)
class Outcomes:
    circuit: QuantumCircuit
    """As it is simulated: transpiled, if there is noise."""
    program: Program
    positions: np.ndarray
    """Of the entries that belong to each outcome, along the last axis."""
    is_squared: bool

    def probabilities(self, values: ArrayLike, n_threads: int = 1) -> np.ndarray:
        """From (rows, parameters) to (rows, outcomes). Classical bit 0 is an outcome's lowest."""
        return reduced_vectors(self.program, values, self._read, n_threads)

    def _read(self, vectors: np.ndarray) -> np.ndarray:
        entries = vectors.take(self.positions, axis=1)
        totals = np.einsum("rio,rio->ro", entries, entries) if self.is_squared else entries[:, 0]
        return totals.clip(0, 1)  # rounding can take a probability just past them


def compile_outcomes(circuit: QuantumCircuit, noise: NoiseSource | None = None) -> Outcomes:
    """For a circuit that ends in measurements. Under noise it is transpiled as for a device."""
    native = circuit
    if noise:
        native = transpile_for(circuit, noise)
        require_noise([native], readout_layout(native), noise)
    return native_outcomes(native, noise, natural_parameters(circuit))


def native_outcomes(
    circuit: QuantumCircuit, noise: NoiseSource | None, parameters: Sequence[Parameter]
) -> Outcomes:
    """For a circuit that is simulated as it stands. It may hold a `Channel`."""
    qubits, measured = active_qubits(circuit), readout_layout(circuit)
    gates = _without_measurements(circuit)
    if noise or any(isinstance(item.operation, Channel) for item in gates.data):
        require_vectors(8 * 4 ** len(qubits), f"noisy simulation of {len(qubits)} qubits")
        program = compile_readings(gates, qubits, measured, parameters, noise)
        positions = program.positions(2 * qubits.index(qubit) for qubit in measured)
        return Outcomes(circuit, program, positions[None], is_squared=False)
    require_vectors(16 * 2 ** len(qubits), f"exact simulation of {len(qubits)} qubits")
    program = compile_whole_states(gates, qubits, parameters)
    order = [*measured, *(qubit for qubit in qubits if qubit not in measured)]
    positions = program.positions([*(qubits.index(qubit) + 1 for qubit in order), 0])
    return Outcomes(circuit, program, positions.reshape(-1, 2 ** len(measured)), is_squared=True)


def reduced_vectors(
    program: Program,
    values: ArrayLike,
    reduce: Callable[[np.ndarray], np.ndarray],
    n_threads: int,
) -> np.ndarray:
    """`reduce` of each row's vector, of which only a batch exists at a time."""
    angles = program.angle_table(np.asarray(values, dtype=np.float64))
    if 8 * program.scratch_bytes * n_threads > SURELY_AVAILABLE:
        n_threads = max(1, min(n_threads, available_memory() // (4 * program.scratch_bytes)))
    step = LANES * max(n_threads, _BYTES_PER_BATCH // (8 * LANES * 2**program.n_bits))
    batches = (angles[:, start : start + step] for start in range(0, angles.shape[1], step))
    return np.concatenate([reduce(program.vectors(batch, n_threads)) for batch in batches])


def require_vectors(vector_bytes: int, purpose: str) -> None:
    require_free(4 * LANES * vector_bytes, purpose, "use fewer qubits")


def _without_measurements(circuit: QuantumCircuit) -> QuantumCircuit:
    gates, read = circuit.copy_empty_like(), set[object]()
    for item in circuit.data:
        if item.is_directive():
            continue
        if not read.isdisjoint(item.qubits):
            raise InputError("only measurements at the end of a circuit can be simulated")
        if item.name == "measure":
            read.update(item.qubits)
        else:
            gates._append(item)
    if not read:
        raise InputError("the circuit has no measurements")
    return gates
