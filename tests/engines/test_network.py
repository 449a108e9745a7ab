import numpy as np
import pytest
import rustworkx
from oracles import (
    STANDARD_GATES,
    aer_kernel,
    assert_close,
    profile_noise_model,
    random_circuit,
    random_rows,
    statevector_kernel,
)
from qiskit.quantum_info import Pauli, Statevector
from qiskit_aer.noise import NoiseModel, ReadoutError

from qkernel import (
    CovariantMap,
    FidelityKernel,
    InputError,
    NoiseProfile,
    ProjectedKernel,
    ZZMap,
    make_cosets,
)
from qkernel.engines.network import engine

TWO_LOOPS = [(0, 1), (1, 2), (2, 3), (3, 0), (1, 4), (4, 5), (5, 2)]
HEXAGONS = list(rustworkx.generators.hexagonal_lattice_graph(1, 3).edge_list())
FEZ = CovariantMap("fake_fez")
CZ_NOISE = NoiseProfile(**vars(NoiseProfile.brisbane()) | {"two_qubit_gate": "cz"})


def near_rows(n_rows, n_features, spread=0.03):
    return 0.7 + spread * random_rows(n_rows, n_features)


def lattice(height, width):
    return list(rustworkx.generators.grid_graph(height, width).edge_list())


@pytest.mark.parametrize("n_qubits", [1, 2, 3, 5, 8, 11])
def test_random_circuits_agree_with_qiskit(n_qubits):
    circuit = random_circuit(n_qubits, 12, n_qubits, STANDARD_GATES)
    X = near_rows(7, 3, 0.2)
    kernel = FidelityKernel(circuit, engine="network")
    assert_close(kernel(X), statevector_kernel(circuit, X))
    assert_close(kernel(X[:2], X[1:]), statevector_kernel(circuit, X[:2], X[1:]))


@pytest.mark.parametrize("in_lanes", [True, False])
def test_noisy_loops_agree_with_aer(in_lanes, monkeypatch):
    if not in_lanes:
        monkeypatch.setattr(engine, "_LARGEST_IN_LANES", 0)
    edges = TWO_LOOPS if in_lanes else TWO_LOOPS[:-1]  # so that no compiled engine is reused
    circuit = CovariantMap(edges).build(12)
    X = near_rows(5, 13, 0.2)
    gate_errors = profile_noise_model(CZ_NOISE, 6)
    reads_zero = [1 - CZ_NOISE.readout_error, CZ_NOISE.readout_error]
    expected = aer_kernel(circuit, CZ_NOISE, gate_errors, lambda qubit: reads_zero, X[:2], X[2:])
    kernel = FidelityKernel(circuit, noise=CZ_NOISE, engine="network")
    assert_close(kernel(X[:2], X[2:]), expected, 1e-9)


@pytest.mark.parametrize("n_qubits", [1, 4, 7])
def test_light_cones_agree_with_qiskit(n_qubits):
    circuit = random_circuit(n_qubits, 12, n_qubits, ["h", "cx", "rzz", "cz", "ry", "crx", "ccx"])
    X = random_rows(5, 3)
    found = ProjectedKernel(circuit, engine="network").expectations(X)
    used = [q for q, bit in enumerate(circuit.qubits) if any(bit in i.qubits for i in circuit.data)]
    for row, vectors in zip(X, found, strict=True):
        state = Statevector(circuit.assign_parameters(row))
        expected = [[state.expectation_value(Pauli(p), [q]) for p in "XYZ"] for q in used]
        assert_close(vectors, expected)


@pytest.mark.parametrize("noise", ["brisbane", "fake_fez"])
def test_noisy_light_cones_agree_with_whole_states(noise):
    X = random_rows(5, 6)
    found, expected = (
        ProjectedKernel(ZZMap(2, TWO_LOOPS[:3] + TWO_LOOPS[4:6]), noise=noise, engine=name)
        for name in ("network", "density")
    )
    assert_close(found.expectations(X), expected.expectations(X))


def test_light_cones_on_a_chip_meet_the_closed_form_in_any_order_of_edges():
    X = random_rows(3, 154)
    kernel = ProjectedKernel(ZZMap(1, sorted(FEZ.edges)))
    expected = np.exp(2j * X)
    for a, b in FEZ.edges:
        expected[:, [a, b]] *= np.cos(2 * (np.pi - X[:, [a]]) * (np.pi - X[:, [b]]))
    found = kernel.expectations(X)
    assert_close(found[..., 0] + 1j * found[..., 1], expected)
    assert kernel.simulation_cost(154).engine == "network"


def test_a_chip_meets_the_closed_form_however_it_is_numbered():
    """Between graph states, rotations about Z alone overlap as they would on |+⟩."""
    numbers = np.random.default_rng(0).permutation(154)
    kernel = FidelityKernel(CovariantMap([numbers[list(edge)] for edge in FEZ.edges]))
    X = np.zeros((6, 308))
    X[:, 1::2] = near_rows(6, 154, 0.1)
    estimate = kernel.estimate(X)
    assert estimate.provenance["engine"] == "network"
    assert_close(estimate.values, np.prod(np.cos(X[:, None] - X) ** 2, axis=2))


def test_a_noisy_chip_meets_the_closed_form_of_readout_error():
    model = NoiseModel(["rz", "sx", "cz"])
    model.add_all_qubit_readout_error(ReadoutError([[0.99, 0.01], [0.03, 0.97]]))
    X = np.zeros((2, 308))
    X[:, 1::2] = near_rows(2, 154, 0.1)
    stays = np.cos(X[:, None, 1::2] - X[:, 1::2]) ** 2
    expected = np.prod(0.99 * stays + 0.03 * (1 - stays), axis=2)
    assert_close(FidelityKernel(FEZ, noise=model)(X), expected)


def test_belief_propagation_is_checked_and_taken_on_a_chip():
    X, _ = make_cosets(FEZ, 14, random_state=0)
    kernel = FidelityKernel(FEZ, noise="fake_fez")
    estimate = kernel.estimate(X)
    assert estimate.provenance["two_qubit_gates"] == 2 * len(FEZ.edges)
    check = estimate.provenance["belief_propagation"]
    assert check["used"] and 0 < check["error"] < 1e-3
    exact = kernel.estimate(X[3:4], X[5:7])  # too few pairs to be worth it
    assert "belief_propagation" not in exact.provenance
    assert exact.values[0, 0] > 1e-3
    np.testing.assert_allclose(estimate.values[3, 5:7], exact.values[0], rtol=1e-3, atol=1e-12)
    assert np.array_equal(kernel.set_params(n_jobs=1, max_memory=6 * 10**7)(X), estimate.values)


@pytest.mark.parametrize("edges", [lattice(3, 5), HEXAGONS], ids=["squares", "hexagons"])
def test_belief_propagation_is_not_taken_where_short_loops_defeat_it(edges, monkeypatch):
    monkeypatch.setattr(engine, "_SECONDS_WORTH_SAVING", 0)
    monkeypatch.setattr(engine, "_LEAST_GAIN", 0)
    feature_map = CovariantMap(edges)
    X = near_rows(3, feature_map.n_features, 0.4)
    estimate = FidelityKernel(feature_map, noise=CZ_NOISE).estimate(X)
    check = estimate.provenance["belief_propagation"]
    assert not check["used"] and check["error"] > 1e-3
    assert_close(estimate.values, FidelityKernel(feature_map, noise=CZ_NOISE, engine="network")(X))


def test_a_ring_is_cheaper_as_a_network_than_as_a_chain():
    X = 0.02 * random_rows(4, 60)
    ring = ZZMap(entanglement="circular")
    network = FidelityKernel(ring).estimate(X)
    chain = FidelityKernel(ring, engine="mps").estimate(X)
    assert (network.provenance["engine"], chain.provenance["bond"]) == ("network", 16)
    assert_close(network.values, chain.values)


def test_a_network_out_of_reach_is_refused():
    wide = CovariantMap(lattice(12, 12))
    with pytest.raises(InputError, match="too deep, or its graph too dense"):
        FidelityKernel(wide, noise=CZ_NOISE, engine="network").fit(np.zeros((1, 288)))
    with pytest.raises(MemoryError, match="sparse graph"):
        FidelityKernel(wide, noise=CZ_NOISE).fit(np.zeros((1, 288)))


def test_a_network_fills_a_file(tmp_path):
    X = near_rows(30, 308)
    kernel = FidelityKernel(FEZ, max_memory=2 * 10**6)
    assert_close(kernel(X, out=tmp_path / "K.npy"), FidelityKernel(FEZ)(X), 0)
