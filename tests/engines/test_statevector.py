import numpy as np
import pytest
from oracles import STANDARD_GATES, assert_close, random_circuit, random_rows, statevector_kernel
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import (
    PauliEvolutionGate,
    QFTGate,
    RYGate,
    efficient_su2,
    real_amplitudes,
)
from qiskit.quantum_info import SparsePauliOp, random_clifford, random_unitary
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qkernel import FidelityKernel, PauliMap, ZZMap


def assert_equals_qiskit(circuit, n_rows=5):
    X = random_rows(n_rows, circuit.num_parameters)
    assert_close(FidelityKernel(circuit)(X), statevector_kernel(circuit, X))


def between_rotations(operation, qubits, x):
    """With data on both sides, a wrong gate cannot cancel."""
    circuit = QuantumCircuit(4)
    for qubit in range(4):
        circuit.u(x[0] + qubit, x[1], 0.3, qubit)
    circuit.append(operation, qubits)
    for qubit in range(4):
        circuit.u(x[1] - qubit, 0.7, x[0], qubit)
    return circuit


@pytest.mark.parametrize("name", STANDARD_GATES)
def test_every_standard_gate(name):
    gate, x = STANDARD_GATES[name], ParameterVector("x", 2)
    qubits = [2, 0, 3, 1][: gate.num_qubits]
    for angles in ([0.4, 1.1, -0.6, 2.0], [x[0], 2 * x[1], x[0] * x[1], x[0] - 1]):
        operation = gate.base_class(*angles[: len(gate.params)])
        assert_equals_qiskit(between_rotations(operation, qubits, x))


@pytest.mark.parametrize("seed", range(30))
def test_random_circuits(seed):
    assert_equals_qiskit(random_circuit(1 + seed % 6, 40, seed), n_rows=1 + seed % 9)


@pytest.mark.parametrize("seed", range(12))
def test_random_phase_polynomials(seed):
    names = ["cx", "cx", "cx", "p", "rz", "cz", "rzz", "cp", "t", "swap", "h"]
    assert_equals_qiskit(random_circuit(2 + seed % 6, 80, seed, names))


@pytest.mark.parametrize("seed", range(4))
def test_random_circuits_wider_than_a_chunk(seed):
    names = STANDARD_GATES if seed % 2 else ["cx", "cx", "rzz", "rzz", "p", "h", "ry"]
    assert_equals_qiskit(random_circuit(13 + seed, 120, seed, names), n_rows=3)


@pytest.mark.parametrize(
    "circuit",
    [
        ZZMap().build(14),
        PauliMap(["Y", "ZZZ", "XZ"], entanglement="sca").build(14),
        efficient_su2(14, reps=2),
        real_amplitudes(15, entanglement="circular", reps=2),
    ],
    ids=["zz", "pauli", "su2", "real"],
)
def test_structured_circuits_wider_than_a_chunk(circuit):
    # Near rows, since far ones all overlap by about 0, rightly simulated or not.
    X = 1 + 0.01 * random_rows(3, circuit.num_parameters)
    expected = statevector_kernel(circuit, X)
    assert expected.min() > 1e-3
    assert_close(FidelityKernel(circuit)(X), expected)


def nested_gate(x):
    inner = QuantumCircuit(2, name="cx", global_phase=x[0])  # a standard name on purpose
    inner.rzx(x[0], 0, 1)
    inner.ry(x[1], 0)
    return inner.to_gate()


@pytest.mark.parametrize(
    "make",
    [
        lambda x: random_unitary(8, seed=1).to_instruction(),
        lambda x: random_clifford(3, seed=1),
        lambda x: QFTGate(3),
        lambda x: nested_gate(x),
        lambda x: nested_gate(x).control(1, annotated=False),
        lambda x: RYGate(x[0]).control(2, ctrl_state=1, annotated=False),
        lambda x: RYGate(0.3).control(2, annotated=True),
        lambda x: STANDARD_GATES["cx"].base_class(ctrl_state=0),
        lambda x: STANDARD_GATES["cz"].base_class(ctrl_state=0),
        lambda x: STANDARD_GATES["cp"].base_class(x[0], ctrl_state=0),
        lambda x: PauliEvolutionGate(SparsePauliOp(["XX", "ZZ"], [1, 0.5]), x[0]),
    ],
)
def test_composite_operations(make):
    x = ParameterVector("x", 2)
    operation = make(x)
    assert_equals_qiskit(between_rotations(operation, [3, 0, 2][: operation.num_qubits], x))


def test_evolution_that_a_circuit_only_approximates_is_refused():
    x = ParameterVector("x", 2)
    evolution = PauliEvolutionGate(SparsePauliOp(["XI", "ZZ"]), x[0])
    with pytest.raises(ValueError, match=r"PauliEvolution.*decompose"):
        FidelityKernel(between_rotations(evolution, [0, 1], x))(random_rows(2, 2))


@pytest.mark.parametrize(
    "expression",
    [
        lambda a, b: 1e6 * (a - 0.12345678901234568),
        lambda a, b: (2 - a) / (b * b + 1),
        lambda a, b: 2**a - (b * b + 1) ** 0.5,
        lambda a, b: a.exp().abs() * b.sign() + (b * b + 1).log(),
        lambda a, b: (a / 2).arcsin() + (b / 2).arccos() * a.arctan().conjugate(),
        lambda a, b: (a / 2).tan() - 3 * (a * b).cos(),
    ],
)
def test_angle_expressions(expression):
    a, b = Parameter("lambda"), Parameter("numpy.pi + 1")
    circuit = QuantumCircuit(1)
    circuit.rx(b, 0)
    circuit.ry(expression(a, b), 0)
    assert_equals_qiskit(circuit)


def test_undefined_angle_names_the_row():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("a").log(), 0)
    with pytest.raises(ValueError, match=r"log\(a\) is not finite for the row at index 1"):
        FidelityKernel(circuit)([[1.0], [-1.0]])


def test_idle_qubits_cost_nothing():
    circuit = QuantumCircuit(127)
    circuit.ry(Parameter("a"), 100)
    circuit.barrier()
    circuit.cx(100, 5)
    assert_close(FidelityKernel(circuit)([[0.0]], [[1.0]]), np.cos(0.5) ** 2)


def test_data_that_only_sets_a_global_phase():
    circuit = QuantumCircuit(1, global_phase=Parameter("a"))
    assert_close(FidelityKernel(circuit)([[0.0], [1.0]]), np.ones((2, 2)))


@pytest.mark.parametrize("noise", [None, "brisbane"])
@pytest.mark.parametrize("name", ["measure", "reset"])
def test_what_is_no_gate_is_refused_by_name(name, noise):
    circuit = QuantumCircuit(1, 1)
    circuit.h(0)
    circuit.measure(0, 0) if name == "measure" else circuit.reset(0)
    circuit.ry(Parameter("a"), 0)
    with pytest.raises(ValueError, match=name):
        FidelityKernel(circuit, noise=noise)([[1.0]])


def test_raw_feature_vector_points_to_the_amplitude_map():
    with pytest.raises(ValueError, match="AmplitudeMap"):
        FidelityKernel(raw_feature_vector(4))(random_rows(2, 4))
