"""Laws that hold for every kernel, whoever runs it and whatever corrects it."""

import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from oracles import assert_close, random_rows
from qiskit_aer.noise import NoiseModel, ReadoutError, pauli_error
from sklearn.base import clone

from qkernel import (
    Device,
    FidelityKernel,
    InputError,
    Mitigation,
    NoiseProfile,
    ProjectedKernel,
    ZZMap,
)
from qkernel.noise import halves

pytestmark = pytest.mark.filterwarnings("ignore::qkernel.ShotNoiseWarning")

X = 0.1 * random_rows(3, 2)
MAP = ZZMap(reps=1)
KERNELS = [FidelityKernel, ProjectedKernel]
METHODS = [None, "rescale", "zne", "pec"]
MITIGATIONS = [
    Mitigation(method, readout, samples=8) if method or readout else None
    for method, readout in product(METHODS, [False, True])
]
TABLE = [
    pytest.param(kernel, mitigation, id=f"{kernel.__name__}-{mitigation}")
    for kernel, mitigation in product(KERNELS, MITIGATIONS)
    if not (kernel is ProjectedKernel and mitigation and mitigation.method == "rescale")
]
EXECUTORS = {
    "density": {"noise": "fake_manila", "engine": "density"},
    "mps": {"noise": "fake_manila", "max_bond": 16},
    "aer": {"noise": "fake_manila", "engine": "aer"},
    "device": {"device": "fake_manila"},
}


def make(kernel, mitigation, executor="density", **settings):
    settings = EXECUTORS[executor] | {"random_state": 0} | settings
    if executor == "device":
        settings["device"] = Device(settings["device"], pack=False, twirling=False)
    if kernel is ProjectedKernel:
        settings["gamma"] = 0.3
    return kernel(MAP, mitigation=mitigation, **settings)


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize(("kernel", "mitigation"), TABLE)
def test_every_executor_samples_the_same_symmetric_matrix(kernel, mitigation, executor):
    expected = make(kernel, mitigation).estimate(X[:2])
    found = make(kernel, mitigation, executor, shots=800).fit(X).estimate(X[:2])
    assert found.provenance["engine"] == executor
    assert found.provenance.get("mitigation") == (mitigation and str(mitigation))
    assert found.shots == 800
    for matrix in (found.values, found.raw_values, found.stderr):
        assert np.array_equal(matrix, matrix.T)
    assert found.stderr[0, 1] > 0
    assert (np.abs(found.values - expected.values) <= 4 * found.stderr + 1e-12).all()


@pytest.mark.parametrize(("kernel", "mitigation"), TABLE)
def test_exact_readings_do_not_depend_on_the_engine_or_the_block(kernel, mitigation):
    density, chains = (make(kernel, mitigation, name).estimate(X) for name in ("density", "mps"))
    assert_close(chains.values, density.values, 1e-9)
    assert_close(chains.stderr, density.stderr, 1e-6)
    assert_close(density.raw_values, make(kernel, None)(X))
    assert_close(make(kernel, mitigation)(X[:1], X[1:]), density.values[:1, 1:])


@pytest.mark.parametrize("is_gram", [True, False])
@pytest.mark.parametrize(("kernel", "mitigation"), TABLE)
def test_a_seed_gives_the_same_numbers_in_any_bands(kernel, mitigation, is_gram, tmp_path):
    rows = 0.3 * random_rows(150, 2)
    blocks = (rows,) if is_gram else (rows[:90], rows)
    whole = make(kernel, mitigation, shots=64).estimate(*blocks)
    tight = pickle.loads(pickle.dumps(make(kernel, mitigation, shots=64, max_memory=1_800_000)))
    banded = clone(tight).estimate(*blocks, out=tmp_path / "K.npy")
    assert_close(np.load(tmp_path / "K.npy"), whole.values)
    assert_close(banded.raw_values, whole.raw_values)
    assert_close(banded.stderr, whole.stderr, 1e-7)


def test_rescaling_a_projected_kernel_is_refused_with_advice_that_works():
    for executor in EXECUTORS:
        with pytest.raises(InputError, match=r"runs none; use `mitigation='readout\+zne'`"):
            make(ProjectedKernel, "rescale", executor, shots=100).fit(X)
    exact = ProjectedKernel(MAP).expectations(X)
    plain, mitigated = (
        np.abs(make(ProjectedKernel, name).expectations(X) - exact).max()
        for name in (None, "readout+zne")
    )
    assert mitigated < plain / 10


def test_pec_of_expectations_is_unbiased_under_pauli_noise():
    model = NoiseModel(["rz", "sx", "cx"])
    model.add_all_qubit_quantum_error(pauli_error([("XZ", 0.04), ("YI", 0.03), ("II", 0.93)]), "cx")
    model.add_all_qubit_readout_error(ReadoutError([[0.95, 0.05], [0.2, 0.8]]))
    kernel = ProjectedKernel(MAP, noise=model, mitigation=Mitigation("pec", True, samples=16))
    runs = np.array([kernel.set_params(random_state=s).expectations(X) for s in range(60)])
    error_of_mean = runs.std(axis=0) / np.sqrt(len(runs))
    exact = ProjectedKernel(MAP).expectations(X)
    assert (np.abs(runs.mean(axis=0) - exact) <= 3.5 * error_of_mean + 1e-12).all()
    only_readout = kernel.set_params(mitigation="readout").expectations(X)
    assert np.abs(only_readout - exact).max() > 8 * error_of_mean.max()


def test_pec_runs_on_chains_at_twenty_qubits():
    quiet = replace(NoiseProfile.brisbane(), one_qubit_error=1e-4, two_qubit_error=1e-3, t1_us=1e4)
    quiet = replace(quiet, t2_us=1e4)
    rows, linear = 0.02 * random_rows(3, 20), ZZMap(1, "linear")
    mitigation = Mitigation("pec", readout=True, samples=32)
    estimate = FidelityKernel(linear, noise=quiet, mitigation=mitigation).fit(rows).estimate(rows)
    exact = FidelityKernel(linear)(rows)
    assert estimate.provenance["engine"] == "mps"
    assert np.abs(estimate.values - exact).max() < np.abs(estimate.raw_values - exact).max() / 5


def test_a_mitigated_fit_transpiles_once(monkeypatch):
    calls, transpile = [], halves.transpile
    monkeypatch.setattr(halves, "transpile", lambda *a, **k: calls.append(1) or transpile(*a, **k))
    noise = replace(NoiseProfile.brisbane(), name="seen by no other test")
    FidelityKernel(noise=noise, mitigation="readout+zne", shots=100).fit_transform(X)
    assert len(calls) == 2  # its two halves
