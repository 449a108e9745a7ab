import numpy as np
import pytest
from oracles import assert_close, random_rows, statevector_kernel
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import pauli_feature_map, z_feature_map, zz_feature_map
from qiskit.quantum_info import Statevector, random_unitary

from qkernel import AmplitudeMap, AngleMap, CircuitMap, FidelityKernel, PauliMap, ZMap, ZZMap
from qkernel.feature_maps.named import ENTANGLEMENTS

X = random_rows(6, 4)


@pytest.mark.parametrize(
    ("ours", "qiskit"),
    [
        (ZZMap(), zz_feature_map(4)),
        (ZMap(), z_feature_map(4)),
        (PauliMap(), pauli_feature_map(4)),
        (ZMap(3, alpha=0.7), z_feature_map(4, 3, alpha=0.7)),
        (
            ZZMap(entanglement=[[0, 3]]),
            zz_feature_map(4, 2, {1: [[0], [1], [2], [3]], 2: [[0, 3]]}),
        ),
        (ZZMap(data_map_func=sum), zz_feature_map(4, data_map_func=sum)),
        *[(ZZMap(3, name), zz_feature_map(4, 3, name)) for name in ENTANGLEMENTS],
        *[
            (PauliMap(p, entanglement="circular"), pauli_feature_map(4, 2, "circular", paulis=p))
            for p in (["X", "YZ"], ["Y", "ZZZ", "XX"], ["ZI", "XYZZ"])
        ],
    ],
)
def test_named_maps_equal_qiskit(ours, qiskit):
    assert_close(FidelityKernel(ours)(X), statevector_kernel(qiskit, X))


@pytest.mark.parametrize("axis", ["x", "Y"])
def test_angle_map(axis):
    assert set(AngleMap(axis).build(4).count_ops()) == {f"r{axis.lower()}"}
    expected = np.prod(np.cos((X[:, None] - X[None]) / 2) ** 2, axis=2)
    assert_close(FidelityKernel(AngleMap(axis))(X), expected)


@pytest.mark.parametrize("feature_map", [ZZMap(), ZMap(), PauliMap()])
def test_one_feature(feature_map):
    expected = statevector_kernel(z_feature_map(1), X[:, :1])
    assert_close(FidelityKernel(feature_map)(X[:, :1]), expected)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 16, 21])
def test_amplitude_template_prepares_the_signed_padded_row(width):
    rows = random_rows(4, width) * (random_rows(4, width, seed=1) > -0.7)
    rows[:, 0] += 0.01
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    circuit = AmplitudeMap().build(width)
    for values, row in zip(AmplitudeMap().parameter_values(rows), unit, strict=True):
        state = Statevector(circuit.assign_parameters(values)).data
        assert_close(state, np.pad(row, (0, len(state) - width)))
    assert_close(FidelityKernel(AmplitudeMap())(rows), (unit @ unit.T) ** 2)


def test_amplitude_map_ignores_length_and_bandwidth():
    kernel = FidelityKernel(AmplitudeMap(), bandwidth="auto")
    assert_close(kernel([[1e-200, 0, 0, 0]], [[1e200, 1e200, 0, 0]]), 0.5)


@pytest.mark.parametrize("noise", [None, "brisbane"])
def test_amplitude_map_refuses_a_zero_row(noise):
    with pytest.raises(ValueError, match="index 1 is all zeros"):
        FidelityKernel(AmplitudeMap(), noise=noise)([[1, 0], [0, 0]])


def chain(names):
    circuit = QuantumCircuit(2)
    for i, name in enumerate(names):
        circuit.ry((i + 1) * Parameter(name), i % 2)
        circuit.cx(i % 2, 1 - i % 2)
    return circuit


@pytest.mark.parametrize("noise", [None, "brisbane"])
def test_parameters_bind_in_natural_order(noise):
    rows = random_rows(4, 12)
    natural = FidelityKernel(chain([f"x{i}" for i in range(12)]), noise=noise)(rows)
    assert_close(natural, FidelityKernel(chain("abcdefghijkl"), noise=noise)(rows))


def test_final_measurements_are_ignored_and_kept():
    circuit = zz_feature_map(4).measure_all(inplace=False)
    assert_close(FidelityKernel(CircuitMap(circuit))(X), FidelityKernel()(X))
    assert circuit.count_ops()["measure"] == 4


def test_edited_circuit_is_not_served_from_the_cache():
    circuit = zz_feature_map(4)
    kernel = FidelityKernel(circuit)
    kernel(X)
    circuit.ry(circuit.parameters[0], 1)
    assert_close(kernel(X), statevector_kernel(circuit, X))


def test_custom_gates_of_one_name_are_told_apart():
    for seed in range(2):
        inner = QuantumCircuit(2, name="layer")
        inner.unitary(random_unitary(4, seed=seed), [0, 1])
        circuit = z_feature_map(4, reps=1)
        circuit.append(inner.to_gate(), [0, 1])
        circuit.rx(circuit.parameters[0], 0)
        assert_close(FidelityKernel(circuit)(X), statevector_kernel(circuit, X))


@pytest.mark.parametrize(
    ("feature_map", "message"),
    [
        (ZZMap(entanglement="ful"), "entanglement must be one of full"),
        (ZZMap(entanglement=[[0, 9]]), "entanglement"),
        (ZZMap(reps=0), "reps must be a whole number"),
        (PauliMap("ZZ"), "paulis must be a list"),
        (PauliMap(["ZQ"]), "paulis must be a list"),
        (PauliMap(["ZZZZZ"]), "none of the paulis"),
        (AngleMap("z"), "axis must be one of x, y"),
        (zz_feature_map(3), "3 parameter.*4 feature"),
        ("zz", "feature_map must be"),
    ],
)
def test_mistakes_are_named(feature_map, message):
    with pytest.raises(ValueError, match=message):
        FidelityKernel(feature_map)(X)


def test_a_map_too_large_to_build_is_refused():
    with pytest.raises(ValueError, match="9,003,000 rotations"):
        ZZMap().build(3000)
