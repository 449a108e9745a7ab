import pickle

import numpy as np
import pytest
from ibm_stand_in import KEY
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from qkernel import BudgetError, Device, DeviceError, QuantumKMeans
from qkernel.devices.account import ibm_backend
from qkernel.kmeans.methods import METHODS

ROWS, CLASSES = make_blobs(8, centers=[[4, 4], [-4, -4]], random_state=0)


@pytest.mark.parametrize(
    ("method", "n_features", "max_qubits"),
    [(METHODS[0], 2, 9), (METHODS[1], 2, None), (METHODS[2], 2, 6), (METHODS[1], 3, 6)],
)
def test_measured_distances_are_the_exact_ones_within_shot_noise(method, n_features, max_qubits):
    X = np.random.default_rng(0).normal(size=(7, n_features))
    model = QuantumKMeans(3, method, max_qubits=max_qubits, random_state=0).fit(X)
    exact = model.transform(X)
    measured = model.set_params(device=Device("aer"), shots=2000).transform(X)
    assert (np.abs(measured - exact) <= 4.5 * np.sqrt(exact * (2 - exact) / 2000) + 1e-9).all()
    assert np.abs(measured - exact).max() > 1e-3


def test_noise_follows_its_closed_form():
    noise = NoiseModel(["ry"])
    noise.add_all_qubit_quantum_error(depolarizing_error(0.1, 1), "ry")
    noise.add_all_qubit_readout_error(ReadoutError([[0.98, 0.02], [0.07, 0.93]]))
    model = QuantumKMeans(random_state=0).fit(ROWS)
    one = (1 - 0.9**2 * (1 - model.transform(ROWS))) / 2  # two noisy rotations
    noisy = model.set_params(noise=noise).transform(ROWS)
    np.testing.assert_allclose(noisy, 2 * (0.93 * one + 0.02 * (1 - one)), atol=1e-12)


def test_all_starts_share_one_job_a_pass(ibm):
    options = {"n_init": 3, "max_iter": 4, "shots": 100, "max_qubits": 2, "random_state": 0}
    model = QuantumKMeans(device=Device("ibm_manila"), **options)
    worst = model.dry_run(ROWS)
    assert (worst.circuits, worst.jobs, ibm.jobs) == (4 * 8 * 2 * 3, 4, [])
    assert len(worst.used_qubits) == len(worst.slots) == 2
    model.fit(ROWS)
    assert adjusted_rand_score(CLASSES, model.labels_) == 1
    passes = model.provenance_["passes"]
    assert 2 <= len(passes) == len(ibm.jobs) == len(ibm.circuits()) <= 4
    assert sum(job["entries"] for part in passes for job in part["jobs"]) == model.n_circuits_
    assert KEY.encode() not in pickle.dumps(model)


def test_the_device_packs_a_pair_across_the_chip():
    model = QuantumKMeans(n_init=1, max_iter=3, random_state=0).fit(ROWS)
    exact = model.transform(ROWS)
    model.set_params(device=Device("fake_fez"))
    whole_chip = model.dry_run(ROWS)
    assert whole_chip.saving > 40
    assert np.abs(model.transform(ROWS) - exact).max() < 0.12
    narrow = model.set_params(max_qubits=8).dry_run(ROWS)
    assert (narrow.slots, narrow.saving) == (whole_chip.slots[:8], 8)
    # Without packing, different pairs share a circuit up to that width.
    unpacked = model.set_params(device__pack=False).dry_run(ROWS)
    assert (unpacked.circuits, len(unpacked.layout)) == (narrow.circuits // 8, 8)


def test_repeated_rows_do_not_lower_the_worst_case():
    model = QuantumKMeans(device=Device("aer"), max_qubits=1, max_iter=7)
    assert model.dry_run([[0, 1], [1, 0]] * 5).circuits == 10 * 2 * 10 * 7


def test_the_worst_case_is_refused_before_the_first_pass(ibm):
    model = QuantumKMeans(device=Device("ibm_manila", max_qpu_seconds=40), n_init=2, max_iter=10)
    cost = model.dry_run(ROWS)
    assert cost.qpu_seconds / 10 < 40 < cost.qpu_seconds
    with pytest.raises(BudgetError, match=f"all 10 passes.*at most {cost.fitting_shots} shots"):
        model.fit(ROWS)
    assert not ibm.jobs
    assert model.set_params(shots=cost.fitting_shots).dry_run(ROWS).within_budget
    assert not model.set_params(shots=cost.fitting_shots + 1).dry_run(ROWS).within_budget


def test_an_interrupted_fit_resumes_without_paying_twice(ibm):
    def drop(number):
        if number == 1:
            raise RequestsApiError("Connection aborted")

    def fit():
        with Device("ibm_manila") as device:
            options = {"n_init": 2, "max_iter": 2, "shots": 100, "random_state": 0}
            return QuantumKMeans(device=device, **options).fit(ROWS)

    ibm.hooks["poll"] = drop
    with pytest.raises(DeviceError):
        fit()
    ibm.hooks.clear()
    assert fit().n_iter_ == len(ibm.jobs) == 2


def test_a_pickle_holds_no_key(ibm):
    model = QuantumKMeans(noise=ibm_backend("ibm_manila", None), random_state=0).fit(ROWS)
    stored = pickle.dumps(model)
    assert KEY.encode() not in stored
    np.testing.assert_allclose(pickle.loads(stored).transform(ROWS), model.transform(ROWS))
