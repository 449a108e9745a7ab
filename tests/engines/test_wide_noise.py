from dataclasses import replace

import numpy as np
import pytest
from oracles import assert_close, random_circuit, random_rows
from qiskit.circuit.library import RYGate
from qiskit_aer.noise import (
    NoiseModel,
    ReadoutError,
    amplitude_damping_error,
    coherent_unitary_error,
    depolarizing_error,
)

from qkernel import AngleMap, FidelityKernel, NoiseProfile, ProjectedKernel, ZZMap

LINEAR = ZZMap(entanglement="linear")


def lopsided_model():
    model = NoiseModel(["rz", "sx", "cx"])
    damping = amplitude_damping_error(0.1).tensor(depolarizing_error(0.01, 1))
    model.add_all_qubit_quantum_error(damping, "cx")
    model.add_all_qubit_quantum_error(coherent_unitary_error(RYGate(0.5).to_matrix()), "measure")
    model.add_readout_error(ReadoutError([[0.9, 0.1], [0.3, 0.7]]), [1])
    return model


@pytest.mark.parametrize(
    ("feature_map", "n_features", "noise"),
    [
        *[(random_circuit(1 + seed, 12, seed), 3, "brisbane") for seed in range(6)],
        (LINEAR, 7, "brisbane"),
        (ZZMap(), 4, "fake_manila"),
        (ZZMap(1, "circular"), 5, "fake_guadalupe"),
        (LINEAR, 4, lopsided_model()),
    ],
)
def test_chains_equal_density_matrices(feature_map, n_features, noise):
    X = 0.1 * random_rows(10, n_features)
    chains, whole = (FidelityKernel(feature_map, noise=noise, engine=e) for e in ("mps", "density"))
    assert_close(chains(X), whole(X))
    assert_close(chains(X[:3], X), whole(X[:3], X))


def test_40_noisy_qubits_in_separate_groups_give_the_product_of_the_groups():
    links = [(i, i + 1) for i in range(39) if i % 4 != 3]
    X = 0.02 * random_rows(4, 40)
    estimate = FidelityKernel(ZZMap(entanglement=links), noise="brisbane").estimate(X)
    groups = [FidelityKernel(LINEAR, noise="brisbane")(part) for part in np.hsplit(X, 10)]
    assert estimate.provenance["engine"] == "mps"
    np.testing.assert_allclose(estimate.values, np.prod(groups, axis=0), rtol=1e-9)


def test_100_qubits_with_only_readout_error():
    quiet = {"one_qubit_error": 0, "one_qubit_time_ns": 0, "readout_error": 0.01}
    X = 0.1 * random_rows(5, 100)
    overlaps = np.cos((X[:, None] - X) / 2) ** 2
    kernel = FidelityKernel(AngleMap(), noise=replace(NoiseProfile.brisbane(), **quiet))
    assert_close(kernel(X), np.prod(0.99 * overlaps + 0.01 * (1 - overlaps), axis=2))


def test_a_line_on_a_device_is_exact_with_a_small_bond_and_can_be_truncated():
    X, kernel = 0.02 * random_rows(3, 14), FidelityKernel(LINEAR, noise="fake_kolkata")
    exact, cut = kernel.estimate(X), kernel.set_params(max_bond=15).estimate(X)
    assert (exact.provenance["bond"], exact.provenance["discarded_weight"]) == (16, 0)
    assert 0 < cut.provenance["discarded_weight"] < 0.01
    np.testing.assert_allclose(cut.values, exact.values, rtol=0.05)


def test_noisy_bloch_vectors_shrink_from_the_exact_ones():
    X = random_rows(3, 5)
    exact = ProjectedKernel(LINEAR).expectations(X)
    perfect_readout = replace(NoiseProfile.brisbane(), readout_error=0)
    errors = {"one_qubit_error": 0, "two_qubit_error": 1e-9, "t1_us": 1e15, "t2_us": 1e15}
    quiet, loud = (
        ProjectedKernel(LINEAR, noise=noise, engine="mps").expectations(X)
        for noise in [replace(perfect_readout, **errors), perfect_readout]
    )
    assert_close(quiet, exact, 1e-7)
    assert 0.85 < np.linalg.norm(loud) / np.linalg.norm(exact) < 0.99


@pytest.mark.parametrize("noise", ["fake_manila", lopsided_model()], ids=["backend", "model"])
def test_aer_samples_what_the_density_engine_computes(noise, caplog):
    X, shots = 0.15 * random_rows(3, 3), 3000
    expected = FidelityKernel(noise=noise)(X)
    sampled = FidelityKernel(noise=noise, engine="aer", shots=shots, random_state=0)(X)
    assert np.abs((sampled - expected) / np.sqrt(expected * (1 - expected) / shots)).max() < 4
    assert np.array_equal(sampled, sampled.T)
    assert "6 pair(s) on 3 qubits will take roughly" in caplog.text


def test_aer_gives_each_entry_its_own_shots_in_any_tiling(tmp_path, monkeypatch):
    kernel = FidelityKernel(noise="brisbane", engine="aer", shots=200, random_state=0)
    whole = kernel(np.zeros((3, 2)))
    monkeypatch.setattr("qkernel.engines.tiles._LONGEST_SIDE", 2)
    assert np.array_equal(kernel(np.zeros((3, 2)), out=tmp_path / "K.npy"), whole)
    assert len(np.unique(whole)) > 3


def test_aer_is_offered_where_nothing_else_fits_and_runs_there(caplog):
    kernel, X = FidelityKernel(ZZMap(1), noise="brisbane"), np.ones((1, 16))
    with pytest.raises(MemoryError, match=r"noisy simulation of 16 qubits.*engine='aer'"):
        kernel(X)
    with pytest.raises(ValueError, match="can only sample"):
        kernel.set_params(engine="aer")(X)
    assert kernel.set_params(shots=1)(X)[0, 0] in (0, 1)
    assert "with the aer engine" in caplog.text
    with pytest.raises(MemoryError, match="noisy simulation of 45 qubits"):
        kernel(np.ones((1, 45)))
