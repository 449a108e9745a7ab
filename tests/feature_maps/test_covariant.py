import numpy as np
import pytest
from oracles import assert_close, random_rows, statevector_kernel
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeManilaV2

from qkernel import CovariantMap, FidelityKernel, InputError, TrainedKernel, make_cosets
from qkernel.measuring.templates import Template, native_circuit
from qkernel.noise.resolve import resolve_noise

RING = [(i, (i + 1) % 8) for i in range(8)]


def test_it_is_the_published_circuit():
    x = ParameterVector("x", 6)
    circuit = QuantumCircuit(3)
    circuit.ry(0.9, range(3))
    circuit.cz([0, 2], [1, 1])
    for i in range(3):
        circuit.rz(-2 * x[2 * i + 1], i)
        circuit.rx(-2 * x[2 * i], i)
    X = random_rows(4, 6)
    listed_twice = CovariantMap([(0, 1), (1, 0), (2, 1)], weights=[0.9])
    assert_close(FidelityKernel(listed_twice)(X), statevector_kernel(circuit, X))


def test_a_chip_gives_its_largest_live_part_in_few_layers():
    feature_map = CovariantMap(FakeFez().target)
    assert (feature_map.n_features, len(feature_map.edges)) == (2 * 154, 176 - 7)
    assert feature_map.edges == CovariantMap("fake_fez").edges
    assert feature_map.build(308).depth(lambda item: item.name == "cz") <= 4


@pytest.mark.parametrize("name", ["fake_fez", "fake_brisbane", "fake_torino"])
def test_a_map_that_fits_the_chip_gets_no_swaps_however_it_is_numbered(name):
    edges = np.array(CovariantMap(name).edges)
    rng = np.random.default_rng(1)
    edges = rng.permutation(edges.max() + 1)[edges[rng.random(len(edges)) > 0.03]]
    feature_map = CovariantMap(edges)
    template = Template(feature_map, feature_map.n_features, is_paired=True)
    assert native_circuit(template, resolve_noise(name)).num_nonlocal_gates() == 2 * len(edges)


@pytest.mark.parametrize("graph", [[], [(1, 1)], [(0, 1, 2)], [(0, -1)], 5, FakeManilaV2()])
def test_a_bad_graph_is_refused(graph):
    with pytest.raises(InputError, match=r"graph must be|a qubit"):
        FidelityKernel(CovariantMap(graph))([[0.0] * 4])


def test_rows_of_another_width_are_refused():
    with pytest.raises(InputError, match="takes 16 features, two for each qubit"):
        FidelityKernel(CovariantMap(RING))([[0.0] * 8])


def test_cosets_are_one_state_for_each_class():
    feature_map = CovariantMap("fake_fez")
    X, y = make_cosets(feature_map, 9, n_classes=3, error=0, random_state=0)
    assert len(np.unique(X, axis=0)) == 9
    assert_close(FidelityKernel(feature_map)(X), y[:, None] == y)


def test_training_finds_the_graph_state():
    X, y = make_cosets(CovariantMap(RING), 40, random_state=0)
    kernel = FidelityKernel(CovariantMap(RING, weights=[1.0]), bandwidth=1.0)
    assert TrainedKernel(kernel, random_state=0).fit(X, y).weights_ == pytest.approx(
        np.pi / 2, 0.03
    )
