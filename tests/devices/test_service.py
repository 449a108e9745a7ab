"""We send only what IBM accepts, and spend only what the budget and the account allow."""

import json
import re

import ibm_stand_in
import numpy as np
import pytest
from ibm_stand_in import FREE
from oracles import assert_close, random_rows
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_ibm_runtime import QiskitRuntimeService, Sampler
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.fake_provider import FakeFractionalBackend

from qkernel import AngleMap, BudgetError, Device, DeviceError, FidelityKernel, Request, ZZMap
from qkernel.devices import limits
from qkernel.devices.ibm import _qpy_that_the_service_reads
from qkernel.devices.limits import Footprint, split_into_jobs
from qkernel.devices.twirling import Repeats

X = random_rows(5, 2)


def kernel_on(backend="ibm_manila", **options):
    """A call with `X` is estimated at 2 + 15 × (400 × 0.00035 + 0.002) = 4.13 s."""
    device = Device(backend, pack=False, twirling=False, **options)
    return FidelityKernel(AngleMap(), device=device, shots=400)


@pytest.fixture
def fractional(ibm, monkeypatch):
    monkeypatch.setitem(ibm_stand_in.FAKES, "ibm_fractional", FakeFractionalBackend)
    ibm.queue_lengths["ibm_fractional"] = 1
    return QiskitRuntimeService(instance=FREE).backend("ibm_fractional", use_fractional_gates=True)


def test_the_clients_own_qpy_is_refused_and_ours_is_not(ibm):
    kernel_on()(X)
    circuit = QuantumCircuit(1)
    circuit.measure_all()
    Sampler(QiskitRuntimeService(instance=FREE).backend("ibm_manila")).run([circuit])
    ours, theirs = ibm.jobs
    assert ours["params"]["quantum_program"]["circuits"]["qpy_version"] == 17
    assert theirs["state"]["reason"] == "QPY version 18 is not supported"


@pytest.mark.parametrize(
    ("gate", "angles", "shots", "reason"),
    [
        ("rzz", [0.0, 1.5], 10, None),
        ("rzz", [0.5, -0.1], 10, r"range \[0, pi/2\]"),
        ("rzz", [1.6], 10, r"range \[0, pi/2\]"),
        ("rxx", [0.5], 10, "not supported by the target"),
        ("rzz", [0.5] * 2, 5_000_001, "Too many executions"),
        ("rzz", [0.5] * 16, 10, "Too many control instructions"),
    ],
)
def test_what_the_stand_in_refuses(ibm, fractional, gate, angles, shots, reason):
    ibm.most_instructions = 1000  # an entry takes 50 + 5 + 10
    circuit = QuantumCircuit(2)
    getattr(circuit, gate)(ParameterVector("a", 1)[0], 0, 1)
    circuit.measure_all()
    with _qpy_that_the_service_reads():
        job = Sampler(fractional).run([(circuit, np.c_[angles])], shots=shots)
    job.wait_for_final_state()
    assert re.search(reason, job.error_message()) if reason else job.done()


@pytest.mark.parametrize(
    "settings",
    [{"device__twirling": False}, {"mitigation": "zne", "device__twirling": False}, {}],
    ids=str,
)
def test_any_angle_runs_on_a_device_with_fractional_gates(fractional, settings):
    x, circuit = ParameterVector("x", 2), QuantumCircuit(2)
    circuit.h([0, 1])
    circuit.rzz(5 * x[0] * x[1], 0, 1)
    circuit.rx(x[0], 0)
    circuit.rzz(-2.0, 0, 1)
    rows = np.array([[0.5, 0.8], [-0.9, 0.3]])
    kernel = FidelityKernel(circuit, device=Device(fractional), shots=1000).set_params(**settings)
    forecast = FidelityKernel(circuit, noise=fractional)(rows)
    assert_close(kernel.estimate(rows).raw_values, forecast, 0.07)


@pytest.mark.parametrize(
    "options", [{"twirling": False}, {"dynamical_decoupling": "XY4"}], ids=["plain", "twirled"]
)
def test_wide_circuits_are_cut_into_jobs_that_pass_validation(ibm, monkeypatch, options):
    """Twirling and decoupling multiply the instructions. The limits are scaled down to show it."""
    ibm.most_instructions = 300 if "twirling" in options else 1800
    monkeypatch.setattr(limits, "_MOST_INSTRUCTIONS", ibm.most_instructions)

    def stop(_):
        raise KeyboardInterrupt  # 20 qubits take long to simulate

    ibm.hooks["poll"] = stop
    device = Device("ibm_fez", pack=False, **options)
    kernel = FidelityKernel(ZZMap(1, "linear"), device=device, shots=64, bandwidth=1)
    with pytest.raises(KeyboardInterrupt):
        kernel(random_rows(2, 20))
    assert len(ibm.jobs) > 1
    assert [job["state"] for job in ibm.jobs] == [{"status": "Completed"}] * len(ibm.jobs)


def test_the_circuits_own_size_counts_towards_the_payload(ibm, monkeypatch):
    requests = []
    for repeats in range(1, 5):
        circuit = QuantumCircuit(2)
        for _ in range(repeats):
            circuit.cx(0, 1)
            circuit.h(0)
        circuit.measure_all()
        requests.append(Request.of(circuit))
    Device("ibm_manila").measure(requests, 64)
    ibm.most_bytes = 0.7 * len(json.dumps(ibm.jobs[0]["params"]))
    monkeypatch.setattr(limits, "_MOST_BYTES", ibm.most_bytes)
    Device("ibm_manila").measure(requests, 64)
    assert len(ibm.jobs) > 2


@pytest.mark.parametrize("seed", range(10))
def test_jobs_cover_each_entry_once_within_the_limits(seed):
    rng = np.random.default_rng(seed)
    counts, shots = rng.integers(50_000, size=3), int(2 ** rng.uniform(0, 13))
    sizes = [
        Footprint(350e-6 * rng.uniform(1, 9), rng.integers(2e7), *rng.integers(1, 9000, 2))
        for _ in counts
    ]
    covered = [[], [], []]
    for job in split_into_jobs(counts, sizes, [Repeats(1, shots)] * 3):
        parts = [(sizes[position], part.stop - part.start) for position, part in job.items()]
        assert sum(n * shots for _, n in parts) <= 10_000_000
        assert sum(size.circuit_bytes + n * size.bytes_per_entry for size, n in parts) <= 50e6
        assert sum(n * size.instructions for size, n in parts) <= 26.8e6
        assert sum(n * shots * size.execution_seconds for size, n in parts) <= 3 * 3600
        for position, part in job.items():
            covered[position] += range(part.start, part.stop)
    assert covered == [list(range(count)) for count in counts]


def test_ibm_stops_jobs_at_the_budget_if_the_estimate_is_wrong(ibm, monkeypatch):
    monkeypatch.setattr(limits, "MOST_EXECUTIONS", 2000)
    ibm.seconds_per_execution = 1
    with pytest.raises(DeviceError, match=r"ran longer than its limit.*`max_qpu_seconds`"):
        kernel_on(max_qpu_seconds=31)(X)
    assert [job["max_execution_time"] for job in ibm.jobs] == [10, 10, 10]
    assert ibm.usage == 30


@pytest.mark.parametrize(("budget", "limit"), [(4.2, 5), (1e6, 10800), (float("inf"), None)])
def test_time_limit_at_the_extremes(ibm, budget, limit):
    kernel_on(max_qpu_seconds=budget)(X)
    assert ibm.jobs[0]["max_execution_time"] == limit


@pytest.mark.parametrize("is_late", [False, True])
def test_the_budget_counts_the_usage_that_jobs_report(ibm, is_late):
    ibm.seconds_per_execution, ibm.is_usage_pending = 0.001, is_late
    kernel = kernel_on(max_qpu_seconds=10)
    kernel(X)
    assert_close(kernel.dry_run(X).cost.spent_seconds, 4.13 if is_late else 8.015)
    ibm.is_usage_pending = False
    with pytest.raises(BudgetError, match="of which 8 are spent"):
        kernel(X + 1)


def test_a_call_beyond_the_allowance_is_refused_with_shots_that_fit(ibm):
    ibm.allowance = 7
    kernel_on()(X)
    with pytest.raises(BudgetError, match=r"allowance has 3 left; .*use at most 162 shots"):
        kernel_on()(X + 1)
    assert len(ibm.jobs) == 1
    kernel_on().set_params(shots=162)(X + 1)
    assert 6.98 < ibm.usage <= 7


def test_results_that_are_paid_for_need_no_allowance(ibm):
    kernel = kernel_on()
    first = kernel(X)
    ibm.allowance = 1
    assert_close(kernel(X), first, 0)


def test_an_allowance_that_runs_out_at_submission(ibm):
    def refuse(_):
        raise RequestsApiError("409 Client Error: Conflict", 409)

    ibm.hooks["submit"] = refuse
    with pytest.raises(DeviceError, match="allowance of QPU time is spent"):
        kernel_on()(X)
    ibm.hooks.clear()
    kernel_on()(X)
    ibm.assert_paid_once(15)
