from functools import reduce

import numpy as np
import pytest
from oracles import as_aer_reads, assert_close, random_circuit, random_rows, target_noise_model
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qkernel.engines.table import compile_outcomes
from qkernel.feature_maps.circuits import readout_layout
from qkernel.noise.halves import transpile_for
from qkernel.noise.resolve import resolve_noise


def measuring(circuit, qubits):
    measured = circuit.copy()
    measured.add_register(ClassicalRegister(len(qubits)))
    measured.measure(qubits, range(len(qubits)))
    return measured


@pytest.mark.parametrize("n_qubits", [1, 2, 3, 5, 8, 14])
@pytest.mark.parametrize("seed", range(3))
def test_exact_outcomes_equal_qiskit(n_qubits, seed):
    rng = np.random.default_rng([seed, n_qubits])
    circuit, X = random_circuit(n_qubits, 25, seed), random_rows(5, 3, seed)
    if n_qubits > 1:
        circuit.cx(*rng.choice(n_qubits, 2, replace=False))
    qubits = rng.permutation(n_qubits)[: rng.integers(n_qubits) + 1].tolist()
    expected = [Statevector(circuit.assign_parameters(x)).probabilities(qubits) for x in X]
    assert_close(compile_outcomes(measuring(circuit, qubits)).probabilities(X, 2), expected)


@pytest.mark.parametrize("seed", range(3))
def test_noisy_outcomes_equal_aer_after_routing(seed):
    backend, X = FakeManilaV2(), random_rows(2, 3, seed)
    circuit = random_circuit(4, 20, seed, ["cx", "ry", "rz", "h"])
    as_aer = as_aer_reads(backend)
    outcomes = compile_outcomes(measuring(circuit, [3, 0, 2]), resolve_noise(as_aer))
    native = transpile_for(measuring(circuit, [3, 0, 2]), resolve_noise(backend))
    layout = readout_layout(native)
    errors = [backend.target["measure"][(qubit,)].error for qubit in reversed(layout)]
    confusion = reduce(np.kron, [np.array([[1 - e, e], [e, 1 - e]]) for e in errors])
    model = target_noise_model(backend.target, range(5))
    for x, found in zip(X, outcomes.probabilities(X), strict=True):
        bound = native.assign_parameters(x).remove_final_measurements(inplace=False)
        bound.save_probabilities(layout)
        result = AerSimulator(method="density_matrix", noise_model=model).run(bound).result()
        assert_close(found, confusion @ result.data()["probabilities"], 1e-6)


def test_a_circuit_without_parameters_or_gates():
    circuit = QuantumCircuit(2)
    circuit.measure_all()
    assert_close(compile_outcomes(circuit).probabilities([[]]), [[1, 0, 0, 0]])


def test_what_cannot_be_simulated_is_refused():
    circuit = QuantumCircuit(1, 1)
    circuit.h(0)
    with pytest.raises(ValueError, match="no measurements"):
        compile_outcomes(circuit)
    circuit.measure(0, 0)
    with pytest.raises(ValueError, match="puts no error"):
        compile_outcomes(circuit, resolve_noise(NoiseModel()))
    circuit.h(0)
    with pytest.raises(ValueError, match="at the end"):
        compile_outcomes(circuit)
    wide = QuantumCircuit(20)
    wide.measure_all()
    with pytest.raises(MemoryError, match="20 qubits"):
        compile_outcomes(wide, resolve_noise("brisbane"))
