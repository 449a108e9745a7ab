"""Slow, independent twins of the engines, built on Qiskit and Aer, and random circuits for them."""

from itertools import permutations

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Measure, ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import QubitProperties
from qiskit.quantum_info import Statevector
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors

from qkernel import AdjustedNoise
from qkernel.noise.halves import transpile_halves
from qkernel.noise.resolve import resolve_noise

STANDARD_GATES = {
    name: gate for name, gate in get_standard_gate_name_mapping().items() if isinstance(gate, Gate)
}


def random_rows(n_rows, n_features, seed=0):
    rows = np.random.default_rng(seed).uniform(-1.5, 1.5, (n_rows, n_features))
    rows.flags.writeable = False
    return rows


def random_circuit(n_qubits, n_gates, seed, names=STANDARD_GATES, n_features=3):
    """Gates drawn from `names`, with fixed angles and with expressions of the features."""
    rng = np.random.default_rng(seed)
    x = ParameterVector("x", n_features)

    def angle():
        a, b = (x[int(i)] for i in rng.integers(n_features, size=2))
        c = rng.normal()
        return [c, a, c * a + 1, (np.pi - a) * (c - b), a.sin() * b, 2 / (3 + a)][rng.integers(6)]

    circuit = QuantumCircuit(n_qubits)
    for i, feature in enumerate(x):
        circuit.ry(feature, i % n_qubits)
    for name in rng.choice([n for n in names if STANDARD_GATES[n].num_qubits <= n_qubits], n_gates):
        gate = STANDARD_GATES[name]
        qubits = rng.choice(n_qubits, gate.num_qubits, replace=False).tolist()
        circuit.append(gate.base_class(*(angle() for _ in gate.params)), qubits)
    return circuit


def statevector_kernel(circuit, X, Y=None):
    def states(rows):
        return np.array([Statevector(circuit.assign_parameters(row)).data for row in rows])

    return np.abs(states(X).conj() @ states(X if Y is None else Y).T) ** 2


def as_aer_reads(backend):
    """A backend's noise without the two effects that Aer's model of it lacks."""
    return AdjustedNoise(backend, idle_relaxation=False, asymmetric_readout=False)


def profile_noise_model(profile, n_qubits):
    """What Aer makes of a device that reports the profile's figures."""
    qubit = QubitProperties(t1=profile.t1_us * 1e-6, t2=profile.t2_us * 1e-6)
    target = Target(num_qubits=n_qubits, qubit_properties=[qubit] * n_qubits)
    one = InstructionProperties(profile.one_qubit_time_ns * 1e-9, profile.one_qubit_error)
    two = InstructionProperties(profile.two_qubit_time_ns * 1e-9, profile.two_qubit_error)
    for name, properties in [("sx", one), ("x", one), (profile.two_qubit_gate, two)]:
        gate = STANDARD_GATES[name]
        if places := list(permutations(range(n_qubits), gate.num_qubits)):
            target.add_instruction(gate, dict.fromkeys(places, properties))
    return target_noise_model(target, range(n_qubits))


def target_noise_model(target, qubits):
    """Aer's gate errors for some of a device's qubits."""
    part = Target(num_qubits=target.num_qubits, qubit_properties=target.qubit_properties)
    for name, places in target.items():
        operation = target.operation_from_name(name)
        if isinstance(operation, Gate | Measure):
            inside = {place: p for place, p in places.items() if set(place) <= set(qubits)}
            if inside:
                part.add_instruction(operation, inside)
    model = NoiseModel(basis_gates=list(part.operation_names))
    for name, place, error in basic_device_gate_errors(target=part):
        model.add_quantum_error(error, name, place)
    return model


def pair_circuit(halves, x, y):
    def bound(half, row):
        return half.assign_parameters(dict(zip(halves.parameters, row, strict=True)), strict=False)

    return bound(halves.forward, x).compose(bound(halves.backward, y))


def aer_kernel(circuit, noise, gate_errors, reads_zero, X, Y):
    """One density-matrix run per pair. `reads_zero(qubit)` is P(0|0) and P(0|1)."""
    halves = transpile_halves(circuit, resolve_noise(noise))
    pairs = [pair_circuit(halves, x, y) for x in X for y in Y]
    for pair in pairs:
        pair.save_probabilities(halves.measured)
    simulator = AerSimulator(method="density_matrix", noise_model=gate_errors)
    result = simulator.run(pairs, shots=1).result()
    weights = np.ones(1)
    for qubit in halves.measured:
        weights = np.kron(reads_zero(qubit), weights)
    values = [weights @ result.data(i)["probabilities"] for i in range(len(pairs))]
    return np.reshape(values, (len(X), len(Y)))


def assert_close(actual, expected, tolerance=1e-10):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
