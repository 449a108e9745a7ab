"""Each qubit's X, Y and Z expectations, without listing the outcomes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel.engines.engine import Prepared
from qkernel.engines.fidelity import exact_chain, noisy_state_chain
from qkernel.engines.jit import compiled
from qkernel.engines.mps.states import bloch_vectors
from qkernel.engines.outcomes import reduced_vectors
from qkernel.engines.statevector import compile_whole_states
from qkernel.feature_maps.circuits import active_qubits, natural_parameters, readout_layout
from qkernel.noise.halves import Halves
from qkernel.noise.source import NoiseSource

BlochEngine = Callable[[np.ndarray, int], Prepared]
"""From parameter values and a number of threads to expectations."""


def compile_bloch(
    circuit: QuantumCircuit, engine: str = "auto", max_bond: int | None = None
) -> tuple[str, BlochEngine]:
    """The name of the engine that is chosen, and that engine for (rows, active qubits, 3)."""
    if chain := exact_chain(circuit, engine, max_bond, for_overlaps=False):
        return "mps", partial(bloch_vectors, chain)
    qubits = active_qubits(circuit)
    program = compile_whole_states(circuit, qubits, natural_parameters(circuit))
    positions = program.positions(range(1, len(qubits) + 1))

    def reduce(vectors: np.ndarray) -> np.ndarray:
        _add_expectations(vectors, positions, out := np.zeros((len(vectors), len(qubits), 3)))
        return out

    return "statevector", lambda values, n: Prepared(reduced_vectors(program, values, reduce, n))


def compile_chain_readings(
    native: QuantumCircuit,
    noise: NoiseSource,
    parameters: list[Parameter],
    engine: str,
    max_bond: int | None,
) -> BlochEngine | None:
    """For the mean sign that each bit reads, (rows, bits), if a chain is the engine to use."""
    gates, measured = native.remove_final_measurements(inplace=False), readout_layout(native)
    halves = Halves(gates, gates.copy_empty_like(), measured, parameters)
    if (chain := noisy_state_chain(halves, noise, engine, max_bond)) is None:
        return None
    places = [halves.qubits.index(qubit) for qubit in measured]
    effects = np.array([noise.zero_effect(qubit) for qubit in measured])

    def read(values: np.ndarray, n_threads: int) -> Prepared:
        vectors, discarded = bloch_vectors(chain, values, n_threads)
        reads_zero = effects[:, 0] + (vectors[:, places] * effects[:, 1:]).sum(axis=-1)
        return Prepared(2 * reads_zero - 1, discarded)

    return read


@compiled
def _add_expectations(vectors: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    size = len(positions)
    real, imaginary = np.empty(size), np.empty(size)
    for row in range(len(vectors)):
        for i in range(size):
            real[i], imaginary[i] = vectors[row, positions[i]], vectors[row, size + positions[i]]
        for qubit in range(out.shape[1]):
            bit, x, y, z = 1 << qubit, 0.0, 0.0, 0.0
            for start in range(0, size, 2 * bit):
                for i in range(start, start + bit):
                    a, b, c, d = real[i], imaginary[i], real[i + bit], imaginary[i + bit]
                    x += a * c + b * d
                    y += a * d - b * c
                    z += a * a + b * b
            out[row, qubit] = 2 * x, 2 * y, 2 * z - 1
