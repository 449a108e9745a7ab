import tracemalloc

import numpy as np
import pytest
from oracles import STANDARD_GATES, assert_close, random_circuit, random_rows, statevector_kernel
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import QFTGate, efficient_su2
from qiskit.quantum_info import Pauli, Statevector, random_unitary
from qiskit_aer import AerSimulator
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import StratifiedKFold, cross_val_score

from qkernel import (
    AmplitudeMap,
    AngleMap,
    FidelityKernel,
    PauliMap,
    ProjectedKernel,
    QuantumSVC,
    ZMap,
    ZZMap,
)

LINEAR = ZZMap(entanglement="linear")
PHASES_AND_CX = ["cx", "cx", "cx", "p", "rz", "cz", "rzz", "cp", "t", "swap", "h"]


def assert_engines_agree(feature_map, X):
    # Among near rows, since far ones all overlap by about 0, rightly simulated or not.
    expected = FidelityKernel(feature_map, engine="statevector")(X)
    assert np.median(expected) > 1e-3
    mps = FidelityKernel(feature_map, engine="mps")
    assert_close(mps(X), expected)
    assert_close(mps(X[:2], X[1:]), expected[:2, 1:])


@pytest.mark.parametrize("n_qubits", range(1, 17))
@pytest.mark.parametrize("names", [STANDARD_GATES, PHASES_AND_CX], ids=["all", "phases"])
def test_random_circuits(n_qubits, names):
    circuit = random_circuit(n_qubits, 40, n_qubits, names)
    assert_engines_agree(circuit, 0.7 + 0.1 * random_rows(11 if n_qubits < 11 else 3, 3))


@pytest.mark.parametrize("seed", range(20))
def test_random_nests_of_cx_around_phases(seed):
    rng, circuit = np.random.default_rng(seed), random_circuit(7, 8, seed, ["h", "ry"])
    x = circuit.parameters

    def nest(depth):
        for _ in range(rng.integers(1, 3)):
            pair = rng.choice(7, 2, replace=False).tolist()
            circuit.cx(*pair)
            nest(depth - 1) if depth else circuit.p(x[int(rng.integers(3))], pair[1])
            circuit.append(STANDARD_GATES[rng.choice(list("ttth"))], [int(rng.integers(7))])
            circuit.cx(*pair)

    circuit.h(range(7))
    nest(4)
    circuit.rx(x[0], range(7))
    assert_engines_agree(circuit, 0.05 * random_rows(4, 3))


@pytest.mark.parametrize(
    "feature_map",
    [
        ZZMap(),
        ZZMap(3, "circular"),
        PauliMap(["Y", "ZZZ", "XZ"], entanglement="sca"),
        PauliMap(["X", "ZZZZZZZ"], entanglement="linear", alpha=0.01),
        AmplitudeMap(),
    ],
)
def test_named_maps(feature_map):
    assert_engines_agree(feature_map, 2.5 + 0.02 * random_rows(5, 8))


def test_angles_at_which_a_gate_loses_rank():
    X = np.random.default_rng(0).choice([0, np.pi, np.pi / 2, np.pi + 1e-9], (20, 6))
    assert_close(FidelityKernel(LINEAR, engine="mps")(X), statevector_kernel(LINEAR.build(6), X))


def test_a_circuit_without_gates():
    circuit = QuantumCircuit(1, global_phase=ParameterVector("x", 1)[0])
    assert_engines_agree(circuit, random_rows(3, 1))


def test_wide_matrices_and_idle_qubits():
    circuit, x = QuantumCircuit(30), ParameterVector("x", 2)
    circuit.ry(x[0], [3, 9, 20, 4])
    circuit.append(random_unitary(16, seed=0), [20, 3, 28, 9])
    circuit.append(QFTGate(3), [4, 28, 3])
    circuit.rx(x[1], [3, 9, 20, 28, 4])
    assert_engines_agree(circuit, 0.3 * random_rows(4, 2))


@pytest.mark.parametrize("feature_map", [LINEAR, ZZMap(1, "circular")], ids=["linear", "circular"])
def test_equals_aer_on_100_qubits(feature_map):
    X, circuit = 0.012 * random_rows(3, 100), feature_map.build(100)
    estimate = FidelityKernel(feature_map).estimate(X[:1], X[1:])
    simulator = AerSimulator(
        method="matrix_product_state", matrix_product_state_truncation_threshold=1e-28
    )
    for y, ours in zip(X[1:], estimate.values[0], strict=True):
        pair = circuit.assign_parameters(X[0]).compose(circuit.assign_parameters(y).inverse())
        pair.save_amplitudes_squared([0])
        assert_close(ours, simulator.run(pair).result().data()["amplitudes_squared"][0])
        assert 0.1 < ours < 0.9
    assert estimate.provenance | {"bond": 4, "discarded_weight": 0} == estimate.provenance


def test_product_map_on_1000_qubits_keeps_tiny_entries():
    X = random_rows(4, 1000)
    expected = np.prod(np.cos((X[:, None] - X) / 2) ** 2, axis=2)
    assert expected.min() < 1e-150
    np.testing.assert_allclose(FidelityKernel(AngleMap())(X), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("feature_map", "n_qubits", "bond"),
    [
        (ZMap(), 12, 1),
        (LINEAR, 16, 4),
        (ZZMap(3, "pairwise"), 60, 8),
        (PauliMap(["Z", "ZZZ"], entanglement="linear"), 60, 16),
        (ZZMap(entanglement=[(7 * i % 60, 7 * (i + 1) % 60) for i in range(59)]), 60, 4),
        (efficient_su2(30, reps=2, entanglement="linear"), 180, 4),
        (LINEAR, 6, None),
        (ZZMap(), 12, None),
        (ZZMap(6, "linear"), 12, None),
    ],
)
def test_chosen_where_it_is_cheaper(feature_map, n_qubits, bond):
    provenance = FidelityKernel(feature_map).estimate(np.ones((1, n_qubits))).provenance
    assert provenance["engine"] == ("mps" if bond else "statevector")
    assert provenance.get("bond") == bond


def test_shots_do_not_depend_on_the_engine():
    X, settings = 0.05 * random_rows(30, 8), {"shots": 100, "random_state": 0}
    drawn = [FidelityKernel(LINEAR, engine=e, **settings)(X) for e in ("mps", "statevector")]
    assert np.array_equal(*drawn)


def test_one_truncation_discards_the_smallest_schmidt_weights():
    circuit, x = QuantumCircuit(4), ParameterVector("x", 2)
    circuit.ry(x[0], [0, 3])
    circuit.append(random_unitary(4, seed=0), [0, 1])
    circuit.append(random_unitary(4, seed=1), [2, 3])
    circuit.append(random_unitary(4, seed=2), [1, 2])
    circuit.rx(x[1], range(4))
    X, states, lost = random_rows(5, 2), [], []
    for row in X:
        u, s, v = np.linalg.svd(Statevector(circuit.assign_parameters(row)).data.reshape(4, 4))
        states.append((u[:, :2] * s[:2] @ v[:2]).ravel() / np.linalg.norm(s[:2]))
        lost.append((s[2:] ** 2).sum())
    estimate = FidelityKernel(circuit, max_bond=2).estimate(X)
    assert_close(estimate.values, np.abs(np.conj(states) @ np.transpose(states)) ** 2)
    assert_close(estimate.provenance["discarded_weight"], max(lost))
    assert max(lost) > 1e-3


def test_error_falls_with_the_discarded_weight():
    X = 3 + 0.1 * random_rows(6, 10)
    exact, weights = FidelityKernel(ZZMap())(X), []
    for max_bond in (2, 4, 8, 32):
        estimate = FidelityKernel(ZZMap(), max_bond=max_bond).estimate(X)
        weights.append(estimate.provenance["discarded_weight"])
        assert estimate.provenance["bond"] == max_bond
        assert_close(estimate.values, exact, 4 * np.sqrt(weights[-1]) + 1e-10)
        assert_close(estimate.values.diagonal(), 1)
    assert weights[0] > weights[1] > weights[2] > weights[3] == 0


def test_states_stay_within_max_memory():
    rows, kernel = 0.01 * random_rows(200, 60), FidelityKernel(LINEAR)
    expected = kernel(rows)  # its states take 6 MB
    tracemalloc.start()
    tiled = kernel.set_params(max_memory=3_000_000, n_jobs=2)(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_close(tiled, expected, 1e-13)
    assert peak < 3_000_000 + tiled.nbytes


@pytest.mark.parametrize("seed", range(8))
def test_bloch_vectors_include_the_fixed_tail(seed):
    circuit, X = random_circuit(1 + seed, 25, seed), random_rows(3, 3)
    circuit.h(range(1 + seed))
    states = [Statevector(circuit.assign_parameters(row)) for row in X]
    expected = [
        [[state.expectation_value(Pauli(p), [q]).real for p in "XYZ"] for q in range(1 + seed)]
        for state in states
    ]
    kernel = ProjectedKernel(circuit, engine="mps")
    assert_close(kernel.expectations(X), expected)
    assert kernel.estimate(X).provenance["discarded_weight"] == 0


def test_bloch_vectors_of_a_wide_chain_follow_their_light_cone():
    X = random_rows(70, 80)
    wide = ProjectedKernel(LINEAR, n_jobs=2).expectations(X)
    narrow = ProjectedKernel(LINEAR).expectations(X[:, 40:47])
    assert_close(wide[:, 43], narrow[:, 3])


def test_which_is_cheaper_to_prepare():
    assert ProjectedKernel(LINEAR).simulation_cost(18).engine == "mps"
    assert ProjectedKernel(LINEAR).simulation_cost(6).engine == "statevector"
    assert ProjectedKernel().simulation_cost(12).engine == "statevector"
    with pytest.raises(ValueError, match="bond dimension above 256"):
        ProjectedKernel(engine="mps").simulation_cost(30)


def test_auto_bandwidth_at_100_qubits():
    rows = np.random.default_rng(0).normal(size=(100, 100))
    kernel = FidelityKernel(LINEAR, bandwidth="auto").fit(rows)
    assert_close(kernel.bandwidth_ * np.sqrt(100), 0.12, 0.01)
    assert_close(np.median(kernel(rows)), 0.4, 0.03)


@pytest.mark.parametrize(("load", "least"), [(load_breast_cancer, 0.95), (load_digits, 0.96)])
def test_accuracy_with_a_qubit_for_every_feature(load, least):
    model, folds = (
        QuantumSVC(FidelityKernel(LINEAR)),
        StratifiedKFold(3, shuffle=True, random_state=0),
    )
    assert cross_val_score(model, *load(return_X_y=True), cv=folds).mean() >= least


@pytest.mark.parametrize(
    ("settings", "n_qubits", "error", "message"),
    [
        ({}, 3000, MemoryError, "bond dimension above 256.*max_bond"),
        ({"feature_map": ZZMap(9, "linear")}, 60, MemoryError, "bond dimension above 256"),
        ({"engine": "mps"}, 20, ValueError, "bond dimension above 256.*another engine"),
        ({"feature_map": ZMap(), "engine": "statevector"}, 60, MemoryError, "try engine auto"),
        ({"engine": "tensor"}, 2, ValueError, "engine must be one of auto, "),
        ({"engine": "density"}, 2, ValueError, "simulates noise"),
        ({"engine": "statevector", "noise": "brisbane"}, 2, ValueError, "has no noise"),
        ({"engine": "statevector", "max_bond": 4}, 2, ValueError, "applies to the mps engine"),
        ({"max_bond": 0}, 2, ValueError, "max_bond must be a whole number"),
    ],
)
def test_refusals_come_at_fit_and_give_the_reason(settings, n_qubits, error, message):
    with pytest.raises(error, match=message):
        FidelityKernel(**settings).fit(np.ones((2, n_qubits)))
