import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from sklearn.preprocessing import normalize

from qkernel.kmeans.circuits import pack, packed_circuit, pair_block, pair_values, unpack
from qkernel.kmeans.methods import METHODS, Method

CASES = [(name, 2) for name in METHODS] + [("destructive_interference", n) for n in (3, 4, 7)]


@pytest.mark.parametrize("most_blocks", [1, 3])
@pytest.mark.parametrize(("name", "n_features"), CASES)
def test_each_block_reads_one_as_the_closed_form_says(name, n_features, most_blocks):
    rng, method = np.random.default_rng(n_features), Method.choose(name, n_features)
    centroids = normalize(rng.normal(size=(2, n_features)))
    units = np.vstack([normalize(rng.normal(size=(5, n_features))), centroids[0], -centroids[0]])
    circuit = packed_circuit(method, most_blocks)
    read = [circuit.find_bit(item.qubits[0]).index for item in circuit if item.name == "measure"]
    circuit.remove_final_measurements()
    states = [
        Statevector(circuit.assign_parameters(row.ravel()))
        for row in pack(pair_values(method, units, centroids), most_blocks)
    ]
    chances = np.array([[state.probabilities([q])[1] for q in read] for state in states])
    expected = (1 - units @ centroids.T) / 2
    np.testing.assert_allclose(unpack(chances, 14), expected.ravel(), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("destructive_interference", [np.pi / 3], [0.5625, 0.0625, 0.1875, 0.1875]),
        ("state_preparation", [np.pi / 3 + 1, 1], [0.75, 0, 0, 0.25]),
    ],
)
def test_whole_distribution_at_sixty_degrees(name, values, expected):
    state = Statevector(pair_block(Method.choose(name, 2)).assign_parameters(values))
    np.testing.assert_allclose(state.probabilities(), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "max_qubits", "circuits"),
    [(METHODS[0], 2, 40), (METHODS[1], 2, 80), (METHODS[0], 16, 5), (METHODS[2], 17, 10)],
)
def test_circuits_of_a_pass(name, max_qubits, circuits):
    assert len(pack(np.ones((80, 2)), Method.choose(name, 2).blocks_within(max_qubits))) == circuits


def test_a_row_meets_its_centroids_on_one_block():
    row_of_pair = np.arange(40).repeat(2)[:, None]
    first, second = pack(row_of_pair, 2)[..., 0].T
    assert not set(first) & set(second)
