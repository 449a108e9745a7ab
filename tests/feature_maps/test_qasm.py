import numpy as np
import pytest
from oracles import assert_close, random_circuit, random_rows, statevector_kernel
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, RZZGate, zz_feature_map
from qiskit.quantum_info import Operator, SparsePauliOp
from scipy.linalg import expm

from qkernel import FidelityKernel, InputError
from qkernel.feature_maps import load_circuit

HEADER = 'OPENQASM 3.0; include "stdgates.inc"; input float x0; input float x1;\n'
X, Y, Z = (SparsePauliOp(name).to_matrix() for name in "XYZ")


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "map.qasm").write_text(text, encoding="utf-8")
        return load_circuit(tmp_path / "map.qasm")

    return load


def nested_circuit(seed):
    """Sub-circuits with shuffled and transformed arguments, under names that may be taken."""
    rng = np.random.default_rng(seed)
    circuit = random_circuit(3, 4, seed, n_features=12)
    x = list(circuit.parameters)
    forms = [lambda a: a, lambda a: 2 * a, lambda a: a**2, lambda a: (a / 2).arccos()]
    for name in rng.choice(["rzz", "encode", "h", "cx"], 3):
        width = int(rng.choice([2, 12]))
        block = random_circuit(2, 3, rng.integers(99), ["cry", "rzz", "u", "h"], n_features=width)
        block.assign_parameters(ParameterVector("own", width), inplace=True)
        features = [x[i] for i in rng.permutation(12)[:width]]
        gate = block.to_gate(dict(zip(block.parameters, features, strict=True)))
        gate.name = str(name)
        circuit.append(gate, rng.permutation(3)[:2].tolist())
    circuit.append(PauliEvolutionGate(SparsePauliOp("XZ"), 3 * x[1]), [0, 2])
    circuit.append(RZZGate(x[2] + 1).control(1, annotated=False), [2, 0, 1])
    circuit.mcp(x[3] / 2, [0, 1], 2)
    return circuit.assign_parameters({a: forms[rng.integers(4)](a) for a in x})


@pytest.mark.parametrize("seed", range(8))
def test_an_export_gives_the_matrix_of_the_exported_circuit(seed, load):
    circuit, rows = nested_circuit(seed), random_rows(3, 12)
    loaded = load(qasm3.dumps(circuit))
    assert_close(FidelityKernel(loaded)(rows), statevector_kernel(circuit, rows), 1e-8)


@pytest.mark.parametrize(
    "names", [["a", "x[0]"], ["x", "x1"], ["θ[2]", "θ[10]"], ["p0", "p1"], ["t", "theta"]]
)
def test_escaped_names_keep_their_columns(names, load):
    first, second = map(Parameter, names)
    block = QuantumCircuit(1)
    block.ry(3 * second, 0)
    circuit = QuantumCircuit(2)
    circuit.h([0, 1])
    circuit.rzz(second, 0, 1)
    circuit.rzz(first / 3, 0, 1)
    circuit.append(block.to_gate(), [0])
    circuit = circuit.assign_parameters({second: 2 * second})
    rows = random_rows(3, 2)
    assert_close(FidelityKernel(load(qasm3.dumps(circuit)))(rows), FidelityKernel(circuit)(rows))


def test_every_function_that_qiskit_writes_is_read(load):
    x = ParameterVector("x", 2)
    circuit = zz_feature_map(2, reps=1).assign_parameters(x)
    for name in ["sin", "cos", "tan", "arcsin", "arccos", "arctan", "exp", "log", "abs", "sign"]:
        circuit.rx(getattr(x[0], name)() * x[1], 0)
        circuit.ry(-(x[0] ** 2) + 2 ** x[1] + x[0] ** -0.5, 0)
    rows = np.random.default_rng(0).uniform(0.1, 0.9, (3, 2))
    loaded = load(qasm3.dumps(circuit))
    assert_close(FidelityKernel(loaded)(rows), statevector_kernel(circuit, rows), 1e-9)


def test_a_written_gate_takes_its_arguments_in_order(load):
    loaded = load(
        HEADER + "const float half = sqrt(0.25) * cos(0);"
        "gate encode(x1, phi) t { ry(x1) t; rz(half * phi) t; }"
        "qubit[2] q; encode(2 * x0, x1) q; ctrl @ inv @ encode(x1, x0) q[0], q[1];"
    )
    expected = QuantumCircuit(2)
    expected.ry(0.6, [0, 1])
    expected.rz(0.4, [0, 1])
    expected.crz(-0.15, 0, 1)
    expected.cry(-0.8, 0, 1)
    assert Operator(loaded.assign_parameters([0.3, 0.8])).equiv(expected)


PHASE = np.exp(0.3j)


@pytest.mark.parametrize(
    ("call", "matrix"),
    [
        ("i q[0]", np.eye(2)),
        ("si q[0]", np.diag([1, -1j])),
        ("ti q[0]", np.diag([1, (1 - 1j) / 2**0.5])),
        ("v q[0]", expm(-0.25j * np.pi * X)),
        ("vi q[0]", expm(0.25j * np.pi * X)),
        ("phaseshift(0.3) q[0]", np.diag([1, PHASE])),
        ("prx(0.3, 0.5) q[0]", expm(-0.15j * (np.cos(0.5) * X + np.sin(0.5) * Y))),
        ("cnot q[0], q[1]", np.eye(4)[[0, 1, 3, 2]]),
        ("cv q[0], q[1]", expm(0.125j * np.pi * np.kron(np.eye(2) - Z, np.eye(2) - X))),
        ("iswap q[0], q[1]", np.diag([1, 1j, 1j, 1])[[0, 2, 1, 3]]),
        ("pswap(0.3) q[0], q[1]", np.diag([1, PHASE, PHASE, 1])[[0, 2, 1, 3]]),
        ("cphaseshift(0.3) q[0], q[1]", np.diag([1, 1, 1, PHASE])),
        ("cphaseshift00(0.3) q[0], q[1]", np.diag([PHASE, 1, 1, 1])),
        ("cphaseshift01(0.3) q[0], q[1]", np.diag([1, PHASE, 1, 1])),
        ("cphaseshift10(0.3) q[0], q[1]", np.diag([1, 1, PHASE, 1])),
        ("xx(0.3) q[0], q[1]", expm(-0.15j * np.kron(X, X))),
        ("yy(0.3) q[0], q[1]", expm(-0.15j * np.kron(Y, Y))),
        ("zz(0.3) q[0], q[1]", expm(-0.15j * np.kron(Z, Z))),
        ("xy(0.3) q[0], q[1]", expm(0.075j * (np.kron(X, X) + np.kron(Y, Y)))),
        ("ccnot q[0], q[1], q[2]", np.eye(8)[[0, 1, 2, 3, 4, 5, 7, 6]]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_brakets_gates(call, matrix, load):
    width = call.count("q[")
    text = f"OPENQASM 3.0;\nqubit[{width}] q;\n{call};\n#pragma braket result probability all\n"
    assert Operator(load(text).reverse_bits()).equiv(matrix)  # Braket's first qubit is the highest


@pytest.mark.parametrize(
    ("statement", "construct"),
    [
        ("rx(floor(x0)) q;", "floor"),
        ("rx(1 / 2 * x0) q;", "1.0/2"),
        ("gpi(x0) q;", "gpi"),
        ("for int k in [0:1] { rx(x0) q; }", "'for'"),
        ("\n#pragma braket noise bit_flip(0.1) q\n", "braket noise"),
        ("rx(y) q;", "'y'"),
        ("gate g(t) a { rx(t) a; } pow(2) @ g(x0) q;", "'pow'"),
        ("const int n = 2; rx(n * x0) q;", "'const int'"),
    ],
)
def test_what_is_not_read_is_named(statement, construct, load):
    with pytest.raises(InputError, match=f"{construct}.*QPY"):
        load(f"{HEADER}qubit q; {statement}")


def test_a_float_constant_may_be_written_as_a_whole_number(load):
    kernel = FidelityKernel(load(HEADER + "const float c = 1; qubit q; ry(c / 2 * x0) q;"))
    assert_close(kernel([[0, 0], [1, 0]])[0, 1], np.cos(0.25) ** 2)


def test_an_unused_input_still_takes_a_column(load):
    kernel = FidelityKernel(load(HEADER + "qubit q; ry(x1) q;"))
    assert_close(kernel([[5, 0], [7, 1]])[0, 1], np.cos(0.5) ** 2)
