from dataclasses import replace

import numpy as np
import pytest
from oracles import (
    STANDARD_GATES,
    aer_kernel,
    as_aer_reads,
    assert_close,
    pair_circuit,
    profile_noise_model,
    random_circuit,
    random_rows,
    statevector_kernel,
    target_noise_model,
)
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    ReadoutError,
    amplitude_damping_error,
    coherent_unitary_error,
    depolarizing_error,
    pauli_error,
)
from qiskit_ibm_runtime.fake_provider import FakeBrisbane, FakeFez, FakeManilaV2

from qkernel import AmplitudeMap, FidelityKernel, NoiseProfile, ZZMap
from qkernel.noise.halves import transpile_halves
from qkernel.noise.resolve import resolve_noise

BRISBANE = NoiseProfile.brisbane()


def near_rows(n_features, n_rows=2):
    """Rows whose overlaps stay well above the level of random states."""
    rows = 0.5 + 0.05 * random_rows(2 * n_rows, n_features)
    return rows[:n_rows], rows[n_rows:]


def assert_profile_equals_aer(circuit, profile, n_rows=2):
    X, Y = near_rows(circuit.num_parameters, n_rows)
    misread = profile.readout_error
    model = profile_noise_model(profile, circuit.num_qubits)
    expected = aer_kernel(circuit, profile, model, lambda _: [1 - misread, misread], X, Y)
    assert_close(FidelityKernel(circuit, noise=profile)(X, Y), expected, 1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_random_circuits_equal_aer(seed):
    profile = replace(BRISBANE, two_qubit_gate=["ecr", "cz", "cx"][seed % 3])
    assert_profile_equals_aer(random_circuit(1 + seed % 4, 12, seed), profile)


@pytest.mark.parametrize("part", range(4))
def test_every_standard_gate_equals_aer(part):
    faint = replace(BRISBANE, t1_us=2e3, t2_us=3e3, one_qubit_error=1e-4, two_qubit_error=1e-3)
    circuit = random_circuit(4, 0, 0)
    x = circuit.parameters
    for i, gate in enumerate(list(STANDARD_GATES.values())[part::4]):
        operation = gate.base_class(*[x[0], x[1], 0.3, x[2]][: len(gate.params)])
        circuit.append(operation, np.roll(range(4), i)[: gate.num_qubits].tolist())
    assert_profile_equals_aer(circuit, faint)


def test_wider_than_a_chunk_equals_aer():
    assert_profile_equals_aer(ZZMap(entanglement="circular").build(8), BRISBANE, n_rows=1)


def test_relaxation_beyond_the_reported_error_equals_aer():
    assert_profile_equals_aer(ZZMap().build(2), replace(BRISBANE, t1_us=10, t2_us=20))


@pytest.mark.parametrize(
    ("backend_class", "circuit"),
    [
        (FakeFez, ZZMap().build(4)),
        (FakeFez, random_circuit(5, 10, seed=3)),
        (FakeBrisbane, ZZMap(reps=1).build(3)),
        (FakeManilaV2, random_circuit(4, 10, seed=5)),
    ],
    ids=["fez-zz", "fez-random", "brisbane", "manila"],
)
def test_routed_circuits_equal_aer(backend_class, circuit):
    backend = backend_class()
    target = backend.target
    halves = transpile_halves(circuit, resolve_noise(backend))
    X, Y = near_rows(circuit.num_parameters)

    def reads_zero(qubit):
        misread = target["measure"][qubit,].error
        return [1 - misread, misread]

    model = target_noise_model(target, halves.qubits)
    expected = aer_kernel(circuit, backend, model, reads_zero, X, Y)
    as_aer = as_aer_reads(backend)
    assert_close(FidelityKernel(circuit, noise=as_aer)(X, Y), expected, 1e-6)
    # The same circuits without noise are the exact kernel, whatever routing did.
    noiseless = aer_kernel(circuit, backend, None, lambda _: [1, 0], X, Y)
    assert_close(noiseless, statevector_kernel(circuit, X, Y), 1e-9)


def test_unmeasured_routing_qubit_equals_aer():
    # On this chain, qubits 0 and 1 meet only through qubit 2.
    gates = NoiseModel()
    for pair in [(0, 2), (2, 0), (1, 2), (2, 1)]:
        gates.add_quantum_error(depolarizing_error(0.03, 2), "cx", pair)
    circuit, (X, Y) = ZZMap().build(2), near_rows(2)
    estimate = FidelityKernel(circuit, noise=gates).estimate(X, Y)
    assert estimate.provenance["qubits"] == 3
    assert_close(estimate.values, aer_kernel(circuit, gates, gates, lambda _: [1, 0], X, Y), 1e-9)


@pytest.mark.parametrize(
    ("one_qubit", "two_qubit"),
    [(["sx", "rz"], "cz"), (["u1", "u2", "u3"], "cx"), (["rx", "ry"], "rzz"), (["h", "p"], "cx")],
)
def test_aer_models_with_lopsided_errors(one_qubit, two_qubit):
    twist = coherent_unitary_error(STANDARD_GATES["ry"].base_class(0.05).to_matrix())
    model = NoiseModel()
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.01).compose(twist), one_qubit)
    model.add_all_qubit_quantum_error(twist.tensor(amplitude_damping_error(0.03)), two_qubit)
    model.add_quantum_error(pauli_error([("XZ", 0.1), ("II", 0.9)]), two_qubit, [0, 1], False)
    model.add_all_qubit_readout_error(ReadoutError([[0.98, 0.02], [0.07, 0.93]]))
    model.add_readout_error(ReadoutError([[0.9, 0.1], [0.2, 0.8]]), [1], False)
    circuit, (X, Y) = ZZMap().build(3), near_rows(3)
    expected = aer_kernel(
        circuit, model, model, lambda qubit: [0.9, 0.2] if qubit == 1 else [0.98, 0.07], X, Y
    )
    assert_close(FidelityKernel(circuit, noise=model)(X, Y), expected, 1e-9)


def test_readout_and_measurement_errors_agree_with_aer_counts():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.3), "measure")
    model.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.25, 0.75]]))
    circuit, x, y, shots = ZZMap().build(2), [0.1, 0.9], [0.5, 0.2], 100_000
    pair = pair_circuit(transpile_halves(circuit, resolve_noise(model)), x, y)
    pair.measure_all()
    job = AerSimulator(noise_model=model).run(pair, shots=shots, seed_simulator=1)
    frequency = job.result().get_counts()["00"] / shots
    assert_close(FidelityKernel(circuit, noise=model)([x], [y]), frequency, 4 * 0.5 / shots**0.5)


def test_depolarised_rotation_has_its_closed_form():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("a"), 0)
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.2, 1), "ry")
    X = random_rows(4, 1)
    assert_close(FidelityKernel(circuit, noise=model)(X), (1 + 0.8**2 * np.cos(X - X.T)) / 2)


def test_amplitude_map_runs_as_circuits():
    only_readout = NoiseModel()
    only_readout.add_all_qubit_readout_error(ReadoutError([[1 - 1e-12, 1e-12], [0, 1]]))
    kernel = FidelityKernel(AmplitudeMap(), noise=only_readout)
    assert_close(kernel([[1, 0, 0, 0]], [[1, 1, 0, 0]]), 0.5)
    X = random_rows(5, 7)
    assert_close(kernel(X), FidelityKernel(AmplitudeMap())(X))
