import logging
import multiprocessing
import pickle
import re
import traceback
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ibm_stand_in import FREE, KEY, PAID
from oracles import assert_close, random_circuit, random_rows
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Parameter
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_ibm_runtime.utils import validate_isa_circuits
from scipy.stats import chi2
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from qkernel import (
    AmplitudeMap,
    AngleMap,
    BudgetError,
    Device,
    DeviceError,
    FidelityKernel,
    PauliMap,
    QuantumSVC,
    Request,
    ZMap,
    ZZMap,
)
from qkernel.cli.backend import dry_run_output
from qkernel.devices import run
from qkernel.devices.matching import Entries
from qkernel.devices.request import describe_run

X = random_rows(5, 2)


def kernel_on(backend, shots=400, **options):
    """Neither packed nor twirled unless asked for, which keeps prices simple and tests quick."""
    device = Device(backend, **{"pack": False, "twirling": False} | options)
    return FidelityKernel(AngleMap(), device=device, shots=shots)


def assert_within_shot_noise(estimate, expected):
    """Pearson's test on the distinct entries, at 0.1%."""
    _, first = np.unique(estimate.entries, return_index=True)
    got, p = estimate.values.ravel()[first], expected.ravel()[first]
    statistic = np.sum((got - p) ** 2 / np.maximum(p * (1 - p), 1e-9)) * estimate.shots
    assert statistic < chi2.ppf(0.999, len(p))


@pytest.mark.parametrize(
    ("backend", "twirling"), [("fake_fez", True), ("fake_brisbane", False), (FakeManilaV2(), False)]
)
def test_simulation_forecasts_a_routed_run(backend, twirling):
    rows, others = 0.1 * random_rows(6, 4), 0.1 * random_rows(2, 4, seed=1)
    one_place = Device(backend, pack=False, twirling=twirling)
    device = FidelityKernel(device=one_place, shots=4000, random_state=0)
    forecast = FidelityKernel(noise=one_place.noise_source() if twirling else backend)
    estimate, predicted = device.estimate(rows), forecast.estimate(rows)
    assert estimate.provenance["two_qubit_gates"] > 48  # so there are swaps
    for name in ("layout", "two_qubit_gates"):
        assert estimate.provenance[name] == predicted.provenance[name]
    assert_within_shot_noise(estimate, predicted.values)
    assert_within_shot_noise(device.estimate(others, rows), forecast(others, rows))
    with pytest.raises(AssertionError):
        assert_within_shot_noise(estimate, FidelityKernel()(rows))
    assert_close(device.dry_run(rows).predicted_diagonal, predicted.values.diagonal().mean())


def cancelling_circuit():
    circuit, (a, b, c) = QuantumCircuit(2), map(Parameter, "abc")
    circuit.rz(a, 0)
    circuit.rz(-a, 0)
    circuit.sx(1)
    circuit.ry(b, 0)
    circuit.rzz(c, 0, 1)
    return circuit


@pytest.mark.parametrize(
    "feature_map",
    [
        *(ZZMap(), ZMap(), PauliMap(["Y", "XZ"]), AngleMap("y"), AmplitudeMap()),
        *(random_circuit(3, 12, seed=0), cancelling_circuit()),
    ],
    ids=lambda feature_map: type(feature_map).__name__,
)
def test_every_map(ibm, feature_map):
    rows = random_rows(4, 3)
    ideal = FidelityKernel(feature_map, device=Device("aer"), shots=4000, random_state=0)
    assert_within_shot_noise(ideal.estimate(rows), FidelityKernel(feature_map)(rows))
    noisy = kernel_on("ibm_manila", shots=2000).set_params(feature_map=feature_map).estimate(rows)
    as_stand_in = AerSimulator.from_backend(FakeManilaV2())
    assert_within_shot_noise(noisy, FidelityKernel(feature_map, noise=as_stand_in)(rows))
    (sent,) = ibm.circuits()  # one unbound circuit for all pairs
    validate_isa_circuits([sent], FakeManilaV2().target)


def test_twelve_features_keep_their_order():
    circuit = QuantumCircuit(2)
    for i in range(12):
        (circuit.rx if i % 4 < 2 else circuit.ry)(Parameter(f"x{i}"), i % 2)
    rows = random_rows(4, 12)
    measured = FidelityKernel(circuit, device=Device("aer"), random_state=0).estimate(rows)
    assert_within_shot_noise(measured, FidelityKernel(circuit)(rows))


def test_results_keep_counts_layout_jobs_and_calibration(ibm):
    estimate = kernel_on("ibm_manila", layout=[4, 2]).estimate(X)
    assert estimate.counts(3, 1) == estimate.measurement.bits.get_counts(7)
    assert estimate.counts(3, 1)["00"] == round(400 * estimate.values[1, 3])
    (job,) = estimate.provenance["jobs"]
    assert (job["id"], job["layout"], estimate.provenance["hardware"]) == ("job000", [4, 2], True)
    assert job["calibration"]["qubits"][1]["t1"] == FakeManilaV2().target.qubit_properties[4].t1


def test_own_circuits_share_one_job(ibm):
    qubits, low, high = QuantumRegister(3), ClassicalRegister(1), ClassicalRegister(2)
    fixed, turning = QuantumCircuit(qubits, low, high), QuantumCircuit(1)
    fixed.x([0, 1])
    fixed.measure(qubits, [*low, *high])
    turning.rx(Parameter("a"), 0)
    turning.measure_all()
    requests = [Request.of(fixed), Request.of(turning, [[0], [np.pi], [0]])]
    first, second = Device("ibm_manila", pack=False).measure(requests, 200)
    assert Counter(first.counts(0)).most_common(1)[0][0] == "011"
    assert_close(second.all_zeros(), [1, 0, 1], 0.1)
    assert len(ibm.jobs) == 1


def test_counts_of_many_bits():
    circuit = QuantumCircuit(11)
    circuit.h([0, 9])
    circuit.measure_all()
    (measured,) = Device("aer").measure([Request.of(circuit)], 100)
    assert measured.counts(0) == measured.bits.get_counts(0)


@pytest.mark.parametrize("backend", ["ibm_manila", "fake_manila"])
def test_twirling_and_decoupling(ibm, backend):
    device = Device(backend, pack=False, dynamical_decoupling="XY4")
    kernel, rows = FidelityKernel(ZZMap(1), device=device, shots=1000, random_state=0), X[:2] / 4
    assert kernel.dry_run(rows).cost.executions == 3 * 16 * 63
    estimate = kernel.estimate(rows)
    assert estimate.shots == sum(estimate.counts(0, 1).values()) == 1000
    assert_close(estimate.values, FidelityKernel(ZZMap(1), noise=device.noise_source())(rows), 0.08)
    assert all("delay" in circuit.count_ops() for circuit in ibm.circuits())


@pytest.mark.parametrize(
    "backend",
    [GenericBackendV2(3, seed=0), AerSimulator.from_backend(FakeManilaV2())],
    ids=lambda backend: getattr(backend, "name", backend),
)
def test_simulators_are_seeded_and_labelled(backend):
    first, again, other = (
        kernel_on(backend).set_params(random_state=seed).estimate(X) for seed in (0, 0, 1)
    )
    assert_close(first.values, again.values, 0)
    assert (first.values != other.values).any()
    assert (first.provenance["hardware"], first.provenance["simulated"]) == (False, True)
    assert_within_shot_noise(first, FidelityKernel(AngleMap(), noise=backend)(X))


@pytest.mark.parametrize("psd", [None, "clip"])
def test_predict_measures_only_what_it_needs(ibm, psd):
    y = np.arange(12) % 2
    rows = y[:, None] + 0.1 * random_rows(12, 2)
    model = QuantumSVC(kernel_on("ibm_manila"), C=10, psd=psd).fit(rows, y)
    assert model.predict([[0, 0], [1, 1]]).tolist() == [0, 1]
    assert len(model.support_) < 12
    ibm.assert_paid_once(78 + 2 * (12 if psd else len(model.support_)))


def test_default_budget_refuses_before_sending_and_its_advice_fits(ibm):
    rows, kernel = random_rows(70, 2), kernel_on("ibm_manila", shots=None)
    with pytest.raises(BudgetError, match=r"2,485 circuits at 1024 shots need about 898") as error:
        kernel(rows)
    assert not ibm.jobs
    shots, count, seconds = map(
        int, re.findall(r"(?:most|use about|seconds=) ?(\d+)", str(error.value))
    )
    fits = [
        clone(kernel).set_params(**change).dry_run(rows[:n]).cost.within_budget
        for change, n in [
            ({"shots": shots}, 70),
            ({}, count),
            ({"device__max_qpu_seconds": seconds}, 70),
            ({"shots": shots + 1}, 70),
        ]
    ]
    assert fits == [True, True, True, False]


def test_budget_covers_clones_and_pickles(ibm):
    kernel = kernel_on("ibm_manila", max_qpu_seconds=9)  # a call takes 4.1 s
    clone(kernel)(X)
    pickle.loads(pickle.dumps(kernel))(X + 1)
    with pytest.raises(BudgetError, match="of which 8 are spent"):
        clone(kernel)(X + 2)
    kernel(X)
    ibm.assert_paid_once(30)


@pytest.mark.filterwarnings("ignore")
def test_budget_covers_a_search_in_other_processes():
    rows, y = random_rows(8, 2), np.arange(8) % 2
    kernel = kernel_on("aer", shots=100, max_qpu_seconds=12).set_params(bandwidth=1)
    grid = {"C": [1, 10], "kernel__bandwidth": [0.5, 1, 2]}
    search = GridSearchCV(QuantumSVC(kernel, scale=False), grid, cv=2, n_jobs=2, refit=False)
    assert np.isnan(search.fit(rows, y).cv_results_["mean_test_score"]).any()
    assert 9 < kernel.dry_run(rows).cost.spent_seconds <= 12


def test_the_constructor_only_stores():
    device = Device("no such backend", layout="nonsense")
    assert vars(device) == device.get_params()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_belongs_to_the_run_of_a_device_not_yet_used():
    device, (receiver, sender) = Device("aer"), multiprocessing.Pipe()
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send(device._joined_run().id)
    )
    worker.start()
    worker.join()
    assert receiver.poll(0)
    assert receiver.recv() == device._joined_run().id != Device("aer")._joined_run().id


def test_qubits_that_are_used_but_not_measured_are_reported():
    circuit = QuantumCircuit(3, 1)
    circuit.x(0)
    circuit.cx(0, 1)
    circuit.cx(1, 2)
    circuit.measure(2, 0)
    device, requests = Device("fake_manila", layout=[4, 3, 2]), [Request.of(circuit)]
    cost = device.cost(requests, 10)
    assert (cost.layout, cost.used_qubits) == ([2], [2, 3, 4])
    assert "2 (and 3, 4, not measured)" in dry_run_output(cost, {}, {}).text
    described = device.measure(requests, 10)[0].describe()
    assert described["used_qubits"] == described["jobs"][0]["used_qubits"] == [2, 3, 4]
    assert "qubits [2] (and [3, 4], not measured)" in describe_run(described)


def test_dry_run_needs_no_account_and_writes_nothing():
    dry_run = kernel_on("ibm_fez", shots=1000).dry_run(random_rows(3, 2, seed=1), X, with_gram=True)
    assert (dry_run.cost.circuits, dry_run.cost.jobs) == (30, 1)
    assert_close(dry_run.cost.qpu_seconds, 2 + 30_000 * 0.00035 + 30 * 0.002)
    assert dry_run.cost.calibration == "packaged snapshot fake_fez of 2025-02-26"
    assert not list(Path.home().iterdir())


def test_dry_run_wider_than_any_simulator():
    kernel = FidelityKernel(AngleMap(), device=Device("ibm_fez"), bandwidth=1)
    dry_run = kernel.fit(random_rows(3, 60)).dry_run(random_rows(3, 60))
    assert len(dry_run.cost.layout) == 60
    assert not dry_run.is_simulated
    assert 0.2 < dry_run.predicted_diagonal < 0.9


@pytest.mark.parametrize("seed", range(10))
def test_matching_equals_a_set_of_unordered_pairs(seed):
    rng = np.random.default_rng(seed)
    (rows, picks), (old_rows, old_picks) = (
        (rng.integers(-1, 2, (8, 2)) * 10.0 ** (seed - 15), rng.integers(8, size=(20, 2)))
        for _ in range(2)
    )

    def pairs(rows, picks):
        return [frozenset(map(tuple, rows[pick])) for pick in picks]

    entries = Entries.of(Request("", None, rows, picks))
    entries.take_from(SimpleNamespace(rows=old_rows * (1 + 2e-16), picks=old_picks))
    expected = set(pairs(rows, picks)) - set(pairs(old_rows, old_picks))
    assert Counter(pairs(rows, entries.missing_picks())) == Counter(expected)


def test_paid_instance_only_when_named(ibm):
    kernel_on("least_busy")(X)
    kernel_on("ibm_manila", instance="my-premium")(X + 1)
    assert [job["instance"] for job in ibm.jobs] == [FREE, PAID]
    del ibm.plans[FREE]
    with pytest.raises(ValueError, match="a paid one is used only when named"):
        kernel_on("ibm_manila")(X)


def test_saved_account(ibm, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    with pytest.raises(ValueError, match=r"QISKIT_IBM_TOKEN.*backend='fake_fez'"):
        kernel_on("ibm_manila")(X)
    QiskitRuntimeService.save_account(token=KEY, set_as_default=True)
    assert kernel_on("ibm_manila").estimate(X).provenance["hardware"]


def test_key_reaches_no_pickle_file_log_or_error(ibm, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    backend = QiskitRuntimeService(instance=FREE).backend("ibm_manila")
    kernels = [kernel_on(backend), kernel_on("ibm_manila"), FidelityKernel(noise=backend)]
    estimates = [kernel.estimate(X) for kernel in kernels]
    stored = pickle.dumps((kernels, estimates))
    assert KEY.encode() in pickle.dumps(backend._api_client.key)
    assert KEY.encode() not in stored
    monkeypatch.setattr(run, "_runs", {})  # as in another process
    assert_close([kernel(X) for kernel in pickle.loads(stored)[0]], [e.values for e in estimates])

    def quote_the_key(_):
        raise RequestsApiError(f"bad header: apikey {KEY}")

    ibm.hooks["submit"] = quote_the_key
    with pytest.raises(DeviceError, match="bad header") as error:
        kernels[0](X + 1)
    assert error.value.__context__ is None
    assert KEY not in "".join(traceback.format_exception(error.value)) + caplog.text
    assert not any(KEY.encode() in path.read_bytes() for path in Path.home().rglob("journal*"))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (kernel_on("ibm_kyoto"), "retired.*offers ibm_manila, ibm_lima.*backend='fake_fez'"),
        (kernel_on("fez"), "backend must be"),
        (kernel_on("fake_fezz"), "did you mean 'fake_fez'"),
        (kernel_on("fake_manila", layout=[0]), "2 different qubits"),
        (kernel_on("fake_manila", layout=[1, 1]), "2 different qubits"),
        (kernel_on("fake_manila", layout=[0, 9]), "qubits below 5"),
        (kernel_on("fake_manila", optimization_level=4), "optimization_level"),
        (kernel_on("fake_manila", dynamical_decoupling="XY8"), "dynamical_decoupling"),
        (kernel_on("fake_manila", max_qpu_seconds=float("nan")), "max_qpu_seconds"),
        (kernel_on("fake_manila", reuse="no"), "reuse must be"),
        (kernel_on("fake_manila", pack="no"), "pack must be"),
        (kernel_on("fake_manila", shots=10**8), "more than a job may hold"),
        (kernel_on("aer", dynamical_decoupling=True), "gate durations"),
        (kernel_on(BasicSimulator(), twirling=True), "need an IBM or fake backend"),
        (kernel_on("aer").set_params(noise="brisbane"), "only one of them"),
        (FidelityKernel(device="fake_fez"), "must be a Device"),
    ],
)
def test_mistakes(ibm, kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel(X)
    assert not ibm.jobs


@pytest.mark.parametrize("gate", ["h", "cx"])
def test_circuit_that_is_not_native_is_never_sent(ibm, gate):
    circuit = QuantumCircuit(5)
    circuit.h(0) if gate == "h" else circuit.cx(0, 4)
    circuit.measure_all()
    request = Request("raw", lambda _: circuit, np.empty((1, 0)), np.zeros((1, 1), int))
    with pytest.raises(ValueError, match=f"cannot run on ibm_manila: there is no working {gate}"):
        Device("ibm_manila").measure([request], 10)
    assert not ibm.jobs
