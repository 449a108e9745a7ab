import pickle
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from oracles import assert_close, pair_circuit, random_rows
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error, pauli_error
from sklearn.base import clone

from qkernel import (
    AmplitudeMap,
    AngleMap,
    BudgetError,
    Device,
    FidelityKernel,
    Mitigation,
    NoiseProfile,
    QuantumSVC,
    ZZMap,
)
from qkernel.feature_maps.circuits import placed_instructions
from qkernel.kernels.mitigation.zne import extrapolate, folded
from qkernel.noise.halves import transpile_halves
from qkernel.noise.resolve import resolve_noise
from qkernel.noise.source import NoiseSource

pytestmark = pytest.mark.filterwarnings("ignore::qkernel.ShotNoiseWarning")

X, Y = 0.25 * random_rows(5, 2), 0.25 * random_rows(3, 2, seed=1)
IDEAL = FidelityKernel()
CONFUSIONS = [np.array([[0.95, 0.05], [0.2, 0.8]]), np.array([[0.9, 0.1], [0.15, 0.85]])]
METHODS = [
    "readout",
    "rescale",
    "readout+rescale",
    "readout+zne",
    Mitigation("pec", True, samples=16),
]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def readout_noise():
    model = NoiseModel(["rz", "sx", "cx"])
    for qubit, confusion in enumerate(CONFUSIONS):
        model.add_readout_error(ReadoutError(confusion), [qubit])
    return model


def pauli_noise():
    model = readout_noise()
    model.add_all_qubit_quantum_error(pauli_error([("X", 0.004), ("Y", 0.002), ("I", 0.994)]), "sx")
    errors = [("XZ", 0.015), ("IY", 0.01), ("ZI", 0.005), ("II", 0.97)]
    model.add_all_qubit_quantum_error(pauli_error(errors), "cx")
    return model


def test_readout_correction_is_exact_and_keeps_the_raw_values():
    for blocks in [(X,), (Y, X)]:
        estimate = FidelityKernel(noise=readout_noise(), mitigation="readout").estimate(*blocks)
        assert_close(estimate.values, IDEAL(*blocks))
        assert_close(estimate.raw_values, FidelityKernel(noise=readout_noise())(*blocks))


def test_sampled_readout_correction_has_the_real_estimators_variance():
    x, shots = np.array([1.0, 2.0]), 50
    chances = reduce(np.kron, [[np.cos(a / 2) ** 2, np.sin(a / 2) ** 2] for a in x])
    confusion = reduce(np.kron, CONFUSIONS).T
    counts = np.random.default_rng(0).multinomial(shots, confusion @ chances, 40_000)
    real = np.linalg.solve(confusion, counts.T / shots)[0]

    kernel = FidelityKernel(
        AngleMap(), noise=readout_noise(), mitigation="readout", shots=shots, random_state=0
    )
    ours = kernel.estimate(np.tile(x, (200, 1)), np.zeros((200, 2)))
    assert ours.values.mean() == pytest.approx(chances[0], abs=0.002)
    assert ours.values.std() == pytest.approx(real.std(), rel=0.02)
    one_count = np.linalg.inv(confusion)[0, 0] / shots
    assert rms(ours.stderr) == pytest.approx(np.sqrt(real.var() + 2 * one_count**2), rel=0.02)
    together = np.corrcoef(ours.values.ravel(), ours.raw_values.ravel())[0, 1]
    assert together == pytest.approx(np.corrcoef(real, counts[:, 0])[0, 1], abs=0.01)


@pytest.mark.parametrize("mitigation", ["rescale", "zne"])
def test_global_depolarising_is_undone_exactly(mitigation):
    model = NoiseModel(["rz", "sx", "cx"])
    model.add_all_qubit_quantum_error(depolarizing_error(0.05, 2), "cx")
    kernel = FidelityKernel(noise=model, mitigation=mitigation)
    assert rms(kernel.estimate(X).raw_values - IDEAL(X)) > 0.05
    assert_close(kernel(X), IDEAL(X))
    assert_close(kernel(Y, X), IDEAL(Y, X))


@pytest.mark.parametrize("noise", ["brisbane", "fake_fez"])
@pytest.mark.parametrize("mitigation", ["rescale", "readout+zne"])
def test_the_error_is_cut_tenfold_on_four_qubits(noise, mitigation):
    rows = np.random.default_rng(5).normal(size=(30, 4))
    exact = FidelityKernel(bandwidth="auto").fit(rows)
    kernel = FidelityKernel(bandwidth=exact.bandwidth_, noise=noise, mitigation=mitigation)
    estimate = kernel.estimate(rows)
    assert 10 * rms(estimate.values - exact(rows)) < rms(estimate.raw_values - exact(rows))


@pytest.mark.parametrize("noise", ["brisbane", "fake_manila"])
def test_folding_triples_every_noisy_gate_and_keeps_the_unitary(noise):
    source = resolve_noise(noise)
    halves = transpile_halves(ZZMap().build(3), source)
    before = pair_circuit(halves, [1, 2, 3], [3, 1, 2])
    after = folded(before, source, 3)
    assert Operator(after).equiv(Operator(before))
    gates = [[g for g in placed_instructions(c) if g[0] != "rz"] for c in (before, after)]
    assert sorted(gates[1]) == sorted(3 * gates[0])


def test_extrapolations_fit_their_own_curves():
    folds = np.array([1, 3, 5])

    def start(values, kind):
        return extrapolate(folds, values[:, None], np.zeros((3, 1)), kind, floor=0.25)[0]

    assert_close(start(0.25 - 0.2 * 0.7**folds, "exponential"), 0.05)
    assert_close(start(0.9 - 0.1 * folds, "linear"), 0.9)
    assert_close(start(0.9 - 0.1 * folds + 0.01 * folds**2, "richardson"), 0.9)
    for no_decay in (0.3 - 0.04 * folds, 0.3 + 0.04 * folds):
        assert_close(start(no_decay, "exponential"), 0.3)


@pytest.mark.parametrize("shots", [None, 256])
def test_pec_is_unbiased_under_pauli_noise_with_true_error_bars(shots):
    settings = {
        "noise": pauli_noise(),
        "shots": shots,
        "mitigation": Mitigation("pec", True, samples=32),
    }
    runs = [FidelityKernel(**settings, random_state=s).estimate(Y, X[:2]) for s in range(80)]
    values = np.array([run.values for run in runs])
    error_of_mean = values.std(axis=0) / np.sqrt(len(runs))
    assert (np.abs(values.mean(axis=0) - IDEAL(Y, X[:2])) < 3.5 * error_of_mean).all()
    assert rms([run.stderr for run in runs]) == pytest.approx(rms(values.std(axis=0)), rel=0.2)
    only_readout = FidelityKernel(noise=settings["noise"], mitigation="readout")(Y, X[:2])
    assert rms(only_readout - IDEAL(Y, X[:2])) > 5 * rms(error_of_mean)


def test_pec_cancels_the_noise_of_waiting():
    def flips_with_time(qubit, seconds):
        return np.diag(np.exp(-0.01 * seconds * np.array([0, 1, 2, 1])))

    noise = resolve_noise(readout_noise()).with_errors(
        "waiting", duration=lambda name, qubits: float(name == "cx"), idle_noise=flips_with_time
    )
    rows = 0.25 * random_rows(3, 3)
    mitigation = Mitigation("pec", True, samples=1024)
    estimate = FidelityKernel(noise=noise, mitigation=mitigation).estimate(rows)
    unmitigated = FidelityKernel(noise=noise, mitigation="readout")(rows)
    assert rms(unmitigated - IDEAL(rows)) > 0.1
    assert rms(estimate.values - IDEAL(rows)) < 0.01


def test_pec_states_its_overhead_and_refuses_a_hopeless_one():
    model = NoiseModel(["rz", "sx", "cx"])
    model.add_all_qubit_quantum_error(pauli_error([("XI", 0.02), ("II", 0.98)]), "cx")
    overhead = (
        FidelityKernel(noise=model, mitigation="pec").estimate(Y).provenance["sampling_overhead"]
    )
    assert overhead == pytest.approx((1 / 0.96) ** (2 * 8))
    bad = replace(NoiseProfile.brisbane(), two_qubit_error=0.2)
    with pytest.raises(ValueError, match="hopeless: its sampling overhead"):
        FidelityKernel(noise=bad, mitigation="pec").fit(X)


@pytest.mark.parametrize("mitigation", METHODS[:-1], ids=str)
def test_standard_errors_are_the_spread_of_repeated_runs(mitigation):
    kernel = FidelityKernel(noise="brisbane", mitigation=mitigation, shots=4000)
    for blocks in [(Y,), (Y, X[:2])]:
        runs = [kernel.set_params(random_state=seed).estimate(*blocks) for seed in range(150)]
        spread = np.std([run.values for run in runs], axis=0)
        np.testing.assert_allclose(np.mean([r.stderr for r in runs], axis=0), spread, 0.25, 1e-12)


@pytest.mark.parametrize("mitigation", METHODS, ids=str)
def test_a_device_agrees_with_the_simulation(mitigation):
    settings = {"mitigation": mitigation, "random_state": 3}
    device = Device("fake_manila", pack=False, twirling=False)
    measured = FidelityKernel(device=device, shots=8000, **settings)
    for blocks in [(Y,), (X[:1], Y)]:
        found, expected = (
            measured.estimate(*blocks),
            FidelityKernel(noise="fake_manila", **settings).estimate(*blocks),
        )
        assert_close(found.raw_values, expected.raw_values, 0.035)
        assert_close(found.values, expected.values, 0.04)
        assert (np.abs(found.values - expected.values) <= 4 * found.stderr + 1e-12).all()


@pytest.mark.parametrize(
    ("mitigation", "circuits", "shots"),
    [
        ("readout", 30, 64),
        ("rescale", 33, 64),
        ("zne", 60, 64),
        (Mitigation("pec", samples=8), 240, 8),
    ],
    ids=str,
)
def test_extra_circuits_count_in_the_dry_run_and_the_budget(mitigation, circuits, shots):
    kernel = FidelityKernel(
        device=Device("fake_manila", max_qpu_seconds=2), mitigation=mitigation, shots=64
    )
    cost = kernel.dry_run(Y, X, with_gram=True).cost
    assert (cost.circuits, cost.shots) == (circuits, shots)
    with pytest.raises(BudgetError):
        kernel(X)


@pytest.mark.parametrize("mitigation", ["readout+rescale", Mitigation("pec", samples=8)], ids=str)
def test_hardware_pays_once_for_fit_and_predict(ibm, mitigation):
    kernel = FidelityKernel(
        AngleMap(), device=Device("ibm_manila"), mitigation=mitigation, shots=64
    )
    model = QuantumSVC(kernel).fit(Y, [0, 1, 1])
    first = model.decision_function(X[:1])
    assert_close(model.decision_function(X[:1]), first)
    assert len(ibm.jobs) == 2


def test_a_row_is_corrected_alike_in_every_block():
    kernel = FidelityKernel(noise="brisbane", mitigation="rescale", shots=500, random_state=0)

    def gain(estimate):
        return (estimate.values - 0.25) / (estimate.raw_values - 0.25)

    assert_close(gain(kernel.estimate(X[:2], X[2:])), gain(kernel.estimate(X))[:2, 2:])


def test_mitigated_models_clone_pickle_and_predict():
    rows = random_rows(40, 4)
    labels = rows[:, 0] * rows[:, 1] > 0
    exact = QuantumSVC(FidelityKernel(AmplitudeMap())).fit(rows[:30], labels[:30])

    def gap(**settings):
        model = (
            clone(exact)
            .set_params(kernel__noise="brisbane", **settings)
            .fit(rows[:30], labels[:30])
        )
        scores = pickle.loads(pickle.dumps(model)).decision_function(rows[30:])
        return rms(scores - exact.decision_function(rows[30:]))

    assert gap(kernel__mitigation=["zne", "readout"]) < gap() / 5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mitigation": "zne"}, "needs `noise` or `device`"),
        ({"mitigation": "zen", "noise": "brisbane"}, "one of readout, rescale, zne, pec"),
        ({"mitigation": True, "noise": "brisbane"}, "one of readout"),
        ({"mitigation": "zne+pec", "noise": "brisbane"}, "only 'readout' combines"),
        ({"mitigation": "zne", "noise": "brisbane", "engine": "aer"}, "can only sample"),
    ],
)
def test_mistakes_show_at_fit(settings, cause):
    with pytest.raises(ValueError, match=cause):
        FidelityKernel(**settings).fit(X)


def test_idle_qubits_are_not_read():
    wide = QuantumCircuit(5, 2).compose(ZZMap().build(2), [1, 3])
    settings = {"noise": "brisbane", "mitigation": "rescale"}
    assert_close(FidelityKernel(wide, **settings)(X), FidelityKernel(**settings)(X))


def test_a_fitted_kernel_corrects_a_row_alike_without_a_seed():
    kernel = FidelityKernel(noise="brisbane", mitigation="rescale", shots=500).fit(X)
    assert_close(kernel.estimate(X).raw_values[2, 2], kernel.estimate(X[2:]).raw_values[0, 0])


def test_twirling_evens_out_the_misreading_rates(ibm):
    def rates(twirling):
        device = Device("ibm_manila", twirling=twirling, layout=[0, 1])
        return (
            FidelityKernel(device=device, shots=64).estimate(X[:1]).measurement.origins[0].misread()
        )

    uneven = rates(False)
    assert np.ptp(uneven, axis=1).min() > 0.005
    assert_close(rates(True), uneven.mean(axis=1, keepdims=True).repeat(2, axis=1))


def test_folds_run_on_the_qubits_of_reused_counts(tmp_path, monkeypatch):
    def estimate(**settings):
        with Device("fake_manila", journal=tmp_path / "j.sqlite", reuse=True) as device:
            return FidelityKernel(device=device, shots=64, **settings).estimate(X[:2])

    usual = FidelityKernel(noise="fake_manila").estimate(X).provenance["layout"]
    other = [1, 2] if set(usual) != {1, 2} else [3, 4]
    with monkeypatch.context() as patch:  # as under another calibration
        placed = NoiseSource.with_transpiler
        patch.setattr(NoiseSource, "with_transpiler", lambda s, level, _: placed(s, level, other))
        estimate()
    jobs = estimate(mitigation="zne").provenance["jobs"]
    assert [job["layout"] for job in jobs] == [other, other]


def test_a_device_corrects_each_qubit_by_its_own_rates():
    model, rows = NoiseModel(), 0.5 * random_rows(2, 10)
    for qubit, rate in enumerate(np.linspace(0, 0.15, 10)):
        model.add_readout_error(ReadoutError([[0.98, 0.02], [rate, 1 - rate]]), [qubit])
    rows[1, [0, 9]] += 1.5
    device = Device(AerSimulator(noise_model=model))
    kernel = FidelityKernel(
        AngleMap(), device=device, mitigation="readout", shots=20_000, random_state=0
    )
    estimate = kernel.estimate(rows)
    assert (np.abs(estimate.values - FidelityKernel(AngleMap())(rows)) < 4 * estimate.stderr).all()


def test_rescaling_counts_the_error_of_the_diagonals():
    kernel = FidelityKernel(noise="brisbane", mitigation="rescale", shots=2000)
    runs = [kernel.set_params(random_state=s).estimate(X[:1], X[:1] + 1e-3) for s in range(600)]
    spread = np.std([run.values for run in runs])
    assert np.mean([run.stderr for run in runs]) == pytest.approx(spread, rel=0.08)
