import numpy as np
import pytest
from oracles import assert_close, random_circuit, random_rows
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.quantum_info import Statevector, partial_trace
from qiskit_aer.noise import NoiseModel, ReadoutError
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from qkernel import AmplitudeMap, AngleMap, Device, ProjectedKernel, QuantumSVC, ZZMap

X = random_rows(6, 3)


def reduced_states(circuit, rows):
    qubits = set(range(circuit.num_qubits))
    states = [Statevector(circuit.assign_parameters(row)) for row in rows]
    return np.array([[partial_trace(s, sorted(qubits - {q})).data for q in qubits] for s in states])


@pytest.mark.parametrize("engine", ["statevector", "mps"])
@pytest.mark.parametrize("seed", range(4))
def test_equals_the_definition_on_qiskits_reduced_states(engine, seed):
    circuit = random_circuit(4, 15, seed, ["cx", "h", "ry", "rz", "s", "rzz", "swap"])
    circuit.h(range(4))
    circuit.cx(3, 0)
    states = reduced_states(circuit, X)
    expected = np.exp(-0.6 * (np.abs(states[:, None] - states) ** 2).sum(axis=(2, 3, 4)))
    kernel = ProjectedKernel(circuit, gamma=0.3, engine=engine)
    assert_close(kernel(X), expected)
    assert_close(kernel(X[:2], X), expected[:2])


def test_a_hundred_qubits_and_amplitudes():
    rows = random_rows(3, 100)
    expected = np.stack([np.sin(rows), 0 * rows, np.cos(rows)], axis=-1)
    assert_close(ProjectedKernel(AngleMap("y")).expectations(rows), expected)
    assert_close(ProjectedKernel(AngleMap("y"), shots=10**6).expectations(rows), expected, 0.006)
    assert_close(ProjectedKernel(AmplitudeMap()).expectations([[3, -4]]), [[[-0.96, 0, -0.28]]])


def test_readout_error_shifts_and_shrinks_every_axis():
    model = NoiseModel()
    model.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.3, 0.7]]))
    assert_close(
        ProjectedKernel(noise=model).expectations(X), 0.2 + 0.6 * ProjectedKernel().expectations(X)
    )


def test_a_device_takes_three_circuits_a_row_and_agrees_with_the_simulation():
    device = Device("fake_manila", twirling=False)
    kernel = ProjectedKernel(device=device, shots=4000, random_state=0)
    assert kernel.dry_run(X[:2], X[2:], with_gram=True).cost.circuits == 18
    expected = ProjectedKernel(noise="fake_manila").expectations(X)
    assert_close(kernel.expectations(X), expected, 4 / np.sqrt(4000))
    assert kernel.dry_run(X[:2], X[2:]).cost.circuits == 0
    assert len(kernel.estimate(X).counts_record()["entries"]) == 18


def test_sampled_blocks_belong_to_one_kernel_whose_raw_values_are_psd():
    kernel = ProjectedKernel(noise="brisbane", shots=20, random_state=1)
    gram = kernel(X)
    assert np.linalg.eigvalsh(kernel.estimate(X).raw_values).min() > -1e-12
    assert_close(kernel(X[:2], X[1:]), gram[:2, 1:])


def test_standard_errors_are_the_spread_of_repeated_runs():
    runs = [
        ProjectedKernel(AngleMap(), shots=2000, random_state=s).estimate(X[:3]) for s in range(300)
    ]
    spread = np.std([run.values for run in runs], axis=0)
    np.testing.assert_allclose(np.mean([run.stderr for run in runs], axis=0), spread, 0.15, 1e-9)


def test_it_classifies_out_of_the_box():
    model = QuantumSVC(ProjectedKernel(ZZMap(entanglement="linear")))
    assert cross_val_score(model, *load_iris(return_X_y=True)).mean() > 0.9


@parametrize_with_checks([ProjectedKernel(AngleMap())])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_unused_classical_bits_and_idle_qubits_are_no_features():
    circuit = QuantumCircuit(QuantumRegister(4), ClassicalRegister(2, "meas"))
    circuit.compose(AngleMap().build(3), [0, 1, 3], inplace=True)
    kernel = ProjectedKernel(circuit, device=Device("aer"), shots=4000, random_state=0)
    assert_close(kernel.expectations(X), ProjectedKernel(AngleMap()).expectations(X), 0.06)


@pytest.mark.parametrize("noise", ["brisbane", "fake_manila"])
def test_noisy_chains_equal_the_density_engine(noise):
    def expectations(engine):
        return ProjectedKernel(ZZMap(1), noise=noise, engine=engine).expectations(X)

    assert_close(expectations("mps"), expectations("density"))


def test_noise_on_forty_qubits_stays_within_each_qubits_light_cone():
    rows = 0.1 * random_rows(2, 40)
    kernel = ProjectedKernel(ZZMap(1, "linear"), noise="brisbane")
    assert kernel.estimate(rows).provenance["engine"] == "mps"
    assert_close(kernel.expectations(rows)[:, 0], kernel.expectations(rows[:, :4])[:, 0])
    sampled = kernel.set_params(shots=10**6).expectations(rows)
    assert_close(sampled, kernel.set_params(shots=None).expectations(rows), 0.006)


@pytest.mark.parametrize("noise", [None, "brisbane"])
@pytest.mark.parametrize("call", ["expectations", "estimate"])
def test_heavy_truncation_is_warned_of(noise, call, caplog):
    getattr(ProjectedKernel(noise=noise, max_bond=1), call)(random_rows(3, 4))
    assert caplog.text.count("truncation discarded") == 1
