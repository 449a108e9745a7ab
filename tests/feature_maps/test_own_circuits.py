import numpy as np
import pytest
from oracles import assert_close, random_rows, statevector_kernel
from qiskit import QuantumCircuit, generate_preset_pass_manager, qasm3
from qiskit.circuit import Measure, Parameter, ParameterVector
from qiskit.circuit.library import CXGate, HamiltonianGate, RZGate, SXGate, zz_feature_map
from qiskit.quantum_info import Statevector, random_hermitian, random_statevector
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer.noise import NoiseModel, PauliError, PauliLindbladError, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2

from qkernel import (
    CircuitMap,
    Device,
    FidelityKernel,
    InputError,
    ProjectedKernel,
    ReuploadingMap,
    ZZMap,
)
from qkernel.feature_maps.circuits import MIDDLE
from qkernel.feature_maps.qasm import parse_qasm
from qkernel.noise.backends import Calibration

X = random_rows(3, 2)
x = ParameterVector("x", 2)
FAINT = NoiseModel()
FAINT.add_all_qubit_quantum_error(depolarizing_error(1e-11, 1), ["sx", "x"])


def assert_runs_everywhere(circuit, twin):
    """`twin` does the same with Qiskit's own gates."""
    expected = statevector_kernel(twin, X)
    assert_close(FidelityKernel(circuit)(X), expected)
    assert_close(FidelityKernel(circuit, noise=FAINT)(X), expected, 1e-7)
    for noise in (None, FAINT):
        assert_close(ProjectedKernel(circuit, noise=noise)(X), ProjectedKernel(twin)(X), 1e-7)


def with_block(name, wrap):
    block = QuantumCircuit(2, name=name)
    block.cx(0, 1)
    block.ry(2 * x[0], 1)
    block.rx(x[1], 0)
    circuit, twin = QuantumCircuit(2, 2), QuantumCircuit(2)
    for one in (circuit, twin):
        one.h(0)
    circuit.append(wrap(block), [0, 1])
    circuit.measure([0, 1], [0, 1])
    return circuit, twin.compose(block)


def nested(block):
    outer = QuantumCircuit(2, name="cz")
    outer.append(block.to_gate(), [0, 1])
    return outer.to_gate()


@pytest.mark.parametrize(
    "name", ["rzz", "cx", "id", "barrier", "measure", "delay", "reset", "global_phase", "unitary"]
)
@pytest.mark.parametrize("wrap", [QuantumCircuit.to_gate, QuantumCircuit.to_instruction, nested])
def test_a_gate_is_known_by_what_it_does(name, wrap):
    assert_runs_everywhere(*with_block(name, wrap))


def test_a_borrowed_name_on_a_device_and_under_an_annotation():
    block = QuantumCircuit(1, name="h")
    block.ry(0.4, 0)
    circuit, twin = zz_feature_map(2, reps=1), zz_feature_map(2, reps=1)
    circuit.append(block.to_gate().control(1, annotated=True), [0, 1])
    circuit.append(block.to_gate(), [0])
    twin.cry(0.4, 0, 1)
    twin.ry(0.4, 0)
    for one in (circuit, twin):
        one.rz(one.parameters[0], [0, 1])
    assert_runs_everywhere(circuit, twin)
    kernel = FidelityKernel(circuit, device=Device("aer"), shots=20_000, random_state=0)
    assert_close(kernel(X), statevector_kernel(twin, X), 0.015)


def test_a_barriers_label_means_nothing():
    circuit = zz_feature_map(2, reps=1)
    circuit.barrier(label=MIDDLE)
    circuit.compose(zz_feature_map(2, reps=1).assign_parameters(circuit.parameters), inplace=True)
    assert_runs_everywhere(circuit, zz_feature_map(2))
    assert_close(FidelityKernel(circuit, engine="mps")(X), statevector_kernel(circuit, X))


@pytest.mark.parametrize(
    ("angle", "cause"), [("x * sqrt(-1)", "is not finite"), ("sqrt(-1)", "a negative number")]
)
def test_a_complex_angle_is_refused(angle, cause):
    program = f'include "stdgates.inc"; input float x; qubit q; ry(x) q; rx({angle}) q;'
    with pytest.raises(InputError, match=cause):
        FidelityKernel(parse_qasm(program))([[0.1], [0.4]])


def test_a_root_of_a_gate_that_depends_on_the_data_is_refused():
    circuit, _ = with_block("block", lambda block: block.to_gate().power(0.5, annotated=True))
    with pytest.raises(InputError, match="power"):
        FidelityKernel(circuit)(X)


@pytest.mark.parametrize("kernel", [FidelityKernel, ProjectedKernel])
@pytest.mark.parametrize("n_qubits", [0, 2])
def test_a_circuit_without_gates_has_nothing_to_measure(kernel, n_qubits):
    circuit = QuantumCircuit(n_qubits, global_phase=x[0] + x[1])
    assert_close(kernel(circuit)(X), np.ones((3, 3)))
    for settings in ({"noise": "brisbane"}, {"device": Device("aer")}):
        with pytest.raises(InputError, match="no gates"):
            kernel(circuit, **settings)(X)


def test_a_leading_initialize_prepares_a_state():
    circuit, twin = QuantumCircuit(2), QuantumCircuit(2)
    circuit.initialize(random_statevector(4, seed=0))
    twin.prepare_state(random_statevector(4, seed=0))
    for one in (circuit, twin):
        one.ry(x[0], 0)
        one.rzz(x[1], 0, 1)
    assert_runs_everywhere(circuit, twin)
    circuit.initialize([0, 1], 0)
    with pytest.raises(InputError, match="'initialize' after other gates"):
        FidelityKernel(circuit)(X)


def test_a_hamiltonian_gate_takes_a_feature_as_its_time():
    def build(first, second, seed=0):
        circuit = QuantumCircuit(2)
        circuit.append(HamiltonianGate(random_hermitian(4, seed=seed), 2 * first), [1, 0])
        circuit.append(HamiltonianGate(random_hermitian(2, seed=5), second), [0])
        return circuit

    for seed in (0, 1):
        states = np.array([Statevector(build(*row, seed)).data for row in X])
        expected = np.abs(states.conj() @ states.T) ** 2
        assert_close(FidelityKernel(build(*x, seed))(X), expected)
        assert_close(FidelityKernel(build(*x, seed), noise=FAINT)(X), expected, 1e-7)


@pytest.mark.parametrize("kernel", [FidelityKernel, ProjectedKernel])
@pytest.mark.parametrize("form", ["transpiled", "measured", "qasm"])
def test_a_laid_out_circuit_keeps_its_qubits(kernel, form):
    backend, circuit = FakeGuadalupeV2(), zz_feature_map(2)
    if form == "measured":
        circuit.measure_all()
    native = generate_preset_pass_manager(1, backend, initial_layout=[5, 8]).run(circuit)
    if form == "qasm":
        native = parse_qasm(qasm3.dumps(native))
    assert kernel(native, noise=backend).estimate(X).provenance["layout"] == [5, 8]
    assert kernel(native, device=Device(backend)).dry_run(X).cost.layout == [5, 8]


def test_a_layout_for_another_chip_is_replaced_with_a_warning(caplog):
    native = generate_preset_pass_manager(1, FakeGuadalupeV2(), initial_layout=[1, 4]).run(
        zz_feature_map(2)
    )
    FidelityKernel(native, noise="fake_fez")(X)
    assert "placing it anew" in caplog.text


@pytest.mark.parametrize("kernel", [FidelityKernel, ProjectedKernel])
def test_an_all_to_all_backend_wider_than_the_circuit(kernel):
    target = Target(num_qubits=7)
    for gate in (RZGate(Parameter("angle")), SXGate(), CXGate(), Measure()):
        target.add_instruction(gate, {None: InstructionProperties(error=1e-12)})
    backend = Calibration("trapped ions", target, None)
    assert_close(kernel(noise=backend)(X), kernel()(X), 1e-8)


def test_dead_couplers_are_named_as_the_cause():
    with pytest.raises(InputError, match=r"couplers that are not dead .* join at most 1"):
        FidelityKernel(noise="ibm_kyoto")(X)


def test_an_error_that_is_edited_in_place_is_read_anew():
    pauli, lindblad = PauliError(["I", "X"], [0.9, 0.1]), PauliLindbladError(["X"], [0.1])
    for error, values in [(pauli, pauli.probabilities), (lindblad, lindblad.rates)]:
        model = NoiseModel(["rz", "sx", "cx"])
        model.add_all_qubit_quantum_error(error, "sx")
        kernel = FidelityKernel(noise=model)
        assert kernel(X)[0, 0] < 0.9
        values[:] = [1, 0] if error is pauli else 0
        assert_close(kernel(X), FidelityKernel()(X))


def encoding(angle):
    circuit = QuantumCircuit(2)
    for qubit in range(2):
        circuit.ry(angle(x[qubit]), qubit)
    return circuit


@pytest.mark.parametrize(
    ("angle", "low", "high"),
    [
        (lambda a: a.arcsin(), -1, 1),
        (lambda a: (a / 255).arccos(), 0, 255),
        (lambda a: (a - 2).arccos(), 1, 3),
        (lambda a: (1 - a**2) ** 0.5, -1, 1),
        (lambda a: (1 + a).log(), -0.99, 1),
    ],
)
@pytest.mark.parametrize("kernel", [FidelityKernel, ProjectedKernel])
def test_the_automatic_bandwidth_keeps_all_valid_rows_valid(angle, low, high, kernel):
    assert CircuitMap(encoding(angle)).has_limited_domain(2)
    narrow = np.random.default_rng(0).uniform(0.45, 0.55, (20, 2)) * (high - low) + low
    fitted = kernel(encoding(angle), bandwidth="auto").fit(narrow)
    assert np.isfinite(fitted.transform([[low, high]])).all()


def test_functions_that_are_defined_everywhere_limit_nothing():
    for angle in (lambda a: (1 + a**2).log(), lambda a: a.sin().arcsin(), lambda a: a**3):
        assert not CircuitMap(encoding(angle)).has_limited_domain(2)
    assert ZZMap(data_map_func=lambda a: a[0].arccos()).has_limited_domain(2)


def test_a_map_too_large_to_build_is_refused():
    with pytest.raises(InputError, match="4,000,000 rotations"):
        FidelityKernel(ReuploadingMap(10**6))(X)
