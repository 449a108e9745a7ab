import numpy as np
import pytest
from oracles import assert_close, random_rows
from qiskit.quantum_info import Pauli, Statevector
from qiskit_aer.noise import NoiseModel, ReadoutError

from qkernel import CovariantMap, Device, InputError, Mitigation, ProjectedKernel, ZZMap

MAP = ZZMap(2, "linear")
X = random_rows(4, 4)
GIVEN = ["IIXZ", "YIIX", "ZZZZ", "IXII", "XYZI"]


def qiskit_expectations(paulis):
    states = [Statevector(MAP.build(4).assign_parameters(row)) for row in X]
    return np.real([[state.expectation_value(Pauli(p)) for p in paulis] for state in states])


@pytest.mark.parametrize("engine", ["auto", "network"])
@pytest.mark.parametrize("observables", ["two-body", GIVEN], ids=["two-body", "given"])
def test_they_agree_with_qiskit(observables, engine):
    kernel = ProjectedKernel(MAP, observables=observables, gamma=0.2, engine=engine)
    expected = qiskit_expectations(kernel.paulis(4))
    assert expected.shape[1] == (4 * 3 + 3 * 9 if observables == "two-body" else 5)
    assert_close(kernel.expectations(X), expected)
    assert_close(kernel(X), np.exp(-0.2 * ((expected[:, None] - expected) ** 2).sum(axis=2)))


def test_noisy_light_cones_agree_with_whole_states_and_a_device():
    device = Device("fake_manila", pack=False)
    whole, cones = (
        ProjectedKernel(MAP, observables=GIVEN, noise=device.noise_source(), engine=engine)
        for engine in ("density", "network")
    )
    assert_close(cones.expectations(X), whole.expectations(X))
    measured = ProjectedKernel(MAP, observables=GIVEN, device=device, shots=10_000, random_state=0)
    assert_close(measured.expectations(X), whole.expectations(X), 0.04)


def test_readout_shrinks_each_string_by_its_length_and_is_corrected():
    model = NoiseModel(["rz", "sx", "cz"])
    model.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.1, 0.9]]))
    kernel = ProjectedKernel(MAP, observables=GIVEN, noise=model)
    expected = qiskit_expectations(GIVEN)
    assert_close(kernel.expectations(X), expected * 0.8 ** np.array([2, 2, 4, 1, 3]))
    assert_close(kernel.set_params(mitigation="readout").expectations(X), expected)


@pytest.mark.parametrize("mitigation", ["readout+zne", Mitigation("pec", True)], ids=str)
def test_mitigation_brings_them_closer(mitigation):
    def error(mitigation):
        kernel = ProjectedKernel(MAP, observables=GIVEN, noise="brisbane", mitigation=mitigation)
        return np.abs(kernel.expectations(X) - qiskit_expectations(GIVEN)).mean()

    assert error(mitigation) < error(None) / 2


def test_shots_leave_the_kernel_unbiased():
    kernel = ProjectedKernel(MAP, observables="two-body", gamma=0.2)
    exact = kernel(X)
    kernel.set_params(shots=100)
    runs = [kernel.set_params(random_state=seed).estimate(X) for seed in range(60)]
    upper = np.triu_indices(4, 1)
    ratios = [(run.values / exact)[upper] for run in runs]
    assert np.mean(ratios) == pytest.approx(1, abs=0.03)
    assert np.mean([(run.raw_values / exact)[upper] for run in runs]) < 0.9


def test_a_graph_states_stabilisers_are_1_on_a_whole_chip():
    feature_map = CovariantMap("fake_fez")
    letters = np.where(np.eye(154), "X", "I")
    for a, b in feature_map.edges:
        letters[a, b] = letters[b, a] = "Z"
    kernel = ProjectedKernel(feature_map, observables=["".join(row[::-1]) for row in letters])
    assert_close(kernel.expectations(np.zeros((1, 308))), 1)


@pytest.mark.parametrize("observables", ["three-body", [], ["XZ"], ["IIII"], ["IIXA"], "IIXZ", 2])
def test_bad_observables_are_refused(observables):
    with pytest.raises(InputError, match="observables must be"):
        ProjectedKernel(MAP, observables=observables).fit(X)


def test_chains_are_refused():
    with pytest.raises(InputError, match="only one-body"):
        ProjectedKernel(MAP, observables="two-body", engine="mps").fit(X)
