"""Nothing is paid for twice, whatever goes wrong. All of it runs through IBM's real client."""

import os
import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from ibm_stand_in import ENDINGS, PAID
from oracles import assert_close, random_rows
from qiskit import QuantumCircuit
from qiskit_ibm_runtime.api.exceptions import RequestsApiError

from qkernel import (
    AmplitudeMap,
    AngleMap,
    BudgetError,
    Device,
    DeviceError,
    FidelityKernel,
    InputError,
    QuantumSVC,
    Request,
)
from qkernel.devices import journal, limits

X, SHOTS = random_rows(5, 2), 400


def measure(rows=X, columns=None, backend="ibm_manila", shots=SHOTS, **options):
    """In two slots. Twirling, which the stand-in is slow to simulate, is off unless asked for."""
    with Device(backend, **{"twirling": False} | options) as device:
        return FidelityKernel(AngleMap(), device=device, shots=shots).estimate(rows, columns)


def assert_complete(ibm, rows=X, **options):
    estimate = measure(rows, **options)
    ibm.assert_paid_once(len(rows) * (len(rows) + 1) // 2)
    # Five standard errors; a mixed-up entry would be off by several times as much.
    assert_close(estimate.values, FidelityKernel(AngleMap(), noise="ibm_manila")(rows), 0.125)
    return estimate


def raising(error, at):
    def hook(number):
        if number == at:
            raise error

    return hook


@pytest.fixture
def three_jobs(monkeypatch):
    monkeypatch.setattr(limits, "MOST_EXECUTIONS", 5 * SHOTS // 2)


def interrupt(ibm, event, at=0, rows=X, **options):
    ibm.hooks = {event: raising(KeyboardInterrupt, at)}
    with pytest.raises(KeyboardInterrupt):
        measure(rows, **options)
    ibm.hooks = {}


# Importing takes seconds, so each run is a fork, with a journal and a queue of its own.
LAUNCHER = """
import os, signal, sys
import ibm_stand_in, pytest, pytest_socket
from oracles import random_rows
from qkernel import AngleMap, Device, FidelityKernel
from qkernel.devices import limits

pytest_socket.disable_socket(allow_unix_socket=True)
limits.MOST_EXECUTIONS = 1000
for event in sys.argv[1:]:
    if not os.fork():
        os.mkdir(event)
        ibm = ibm_stand_in.install(event, pytest.MonkeyPatch())
        ibm.hooks[event] = lambda number: number == 1 and os.kill(os.getpid(), signal.SIGKILL)
        device = Device("ibm_manila", twirling=False, journal=f"{event}/journal.sqlite")
        FidelityKernel(AngleMap(), device=device, shots=400)(random_rows(5, 2))
        if event == "killed afterwards":
            os.kill(os.getpid(), signal.SIGKILL)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL
"""
JOBS_LEFT_BEHIND = {"submit": 1, "accepted": 2, "results": 3, "killed afterwards": 3}


@pytest.fixture(scope="module")
def killed_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "HOME": str(folder)}
    environment = {name: value for name, value in environment.items() if "QISKIT_IBM" not in name}
    command = [sys.executable, "-c", LAUNCHER, *JOBS_LEFT_BEHIND]
    subprocess.run(command, cwd=folder, env=environment, check=True)
    return folder


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("event", JOBS_LEFT_BEHIND)
def test_killed_process(ibm, three_jobs, killed_runs, event):
    ibm.folder = killed_runs / event
    assert len(ibm.jobs) == JOBS_LEFT_BEHIND[event]
    assert_complete(ibm, journal=ibm.folder / "journal.sqlite")
    assert len(ibm.jobs) == 3


def test_a_packed_and_twirled_run_resumes(ibm, three_jobs):
    interrupt(ibm, "accepted", 1, twirling=None)
    estimate = measure(twirling=None)
    ibm.assert_paid_once(15)
    assert (estimate.provenance["twirling"], len(estimate.provenance["slots"])) == (True, 2)
    assert_close(estimate.values, FidelityKernel(AngleMap(), noise="ibm_manila")(X), 0.125)


@pytest.mark.parametrize("event", ["submit", "accepted", "poll", "results"])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), RequestsApiError("Connection aborted")])
def test_ctrl_c_and_lost_connection(ibm, three_jobs, event, error):
    ibm.hooks[event] = raising(error, 1)
    with pytest.raises((KeyboardInterrupt, DeviceError)):
        measure()
    ibm.hooks.clear()
    assert_complete(ibm)
    assert len(ibm.jobs) == 3


@pytest.mark.parametrize("ending", ENDINGS)
def test_job_that_ends_badly(ibm, three_jobs, ending):
    ibm.endings[0] = ending
    cause = {
        "failed": "Internal error",
        "cancelled": "was cancelled: Device maintenance",
        "timed out": "ran longer",
    }
    with pytest.raises(DeviceError, match=f"job000 on ibm_manila.*{cause[ending]}"):
        measure()
    ibm.hooks["results"] = lambda number: number in (1, 2) and pytest.fail("counts were not kept")
    assert set(assert_complete(ibm).provenance["job_ids"]) == {"job001", "job002", "job003"}


@pytest.mark.parametrize("is_deleted", [False, True])
def test_job_that_was_lost_while_we_were_away(ibm, is_deleted):
    ibm.endings[0] = "failed"
    interrupt(ibm, "poll")
    if is_deleted:
        (ibm.folder / "job000.json").rename(ibm.folder / "job00.json")
    assert_complete(ibm)


def test_rate_limit_reply(ibm):
    def refuse_twice(_):
        if ibm.slept < 40:
            raise RequestsApiError("429 Client Error", 429)

    ibm.hooks["submit"] = refuse_twice
    assert_complete(ibm)


def test_endless_rate_limit_is_an_error_and_costs_nothing(ibm):
    ibm.hooks["submit"] = raising(RequestsApiError("429 Client Error", 429), 0)
    with pytest.raises(DeviceError, match="429"):
        measure()
    ibm.hooks.clear()
    assert_complete(ibm)


@pytest.mark.parametrize("event", ["poll", "results"])
@pytest.mark.parametrize("status", [429, 500, 502, -1])
def test_waiting_rides_out_trouble(ibm, event, status):
    def fail_for_five_minutes(_):
        if ibm.jobs[0].get("seen") and ibm.slept < 300:
            raise RequestsApiError("Error", status)

    ibm.hooks[event] = fail_for_five_minutes
    assert_complete(ibm)
    assert ibm.slept >= 300


def test_a_refusal_that_will_not_pass_is_not_waited_for(ibm):
    ibm.hooks["poll"] = raising(RequestsApiError("403 Client Error", 403), 0)
    with pytest.raises(DeviceError, match="403"):
        measure()
    assert ibm.slept < 1


def test_a_new_job_that_is_not_found_at_once_is_not_lost(ibm):
    def hide(_):
        if ibm.slept < 5:
            raise RequestsApiError("404 Client Error: Not Found", 404)

    ibm.hooks["poll"] = hide
    assert_complete(ibm)


def test_results_that_come_late(ibm):
    ibm.hooks["results"] = lambda _: ibm.slept < 60
    assert_complete(ibm)


def test_a_completed_job_without_results_is_not_paid_for_again(ibm, three_jobs):
    ibm.hooks["results"] = lambda number: number == 0
    for _ in range(2):
        with pytest.raises(DeviceError, match=r"job000 .* is done, but IBM gives no results"):
            measure()
    ibm.hooks["results"] = lambda number: number > 0 and pytest.fail("counts were not kept")
    assert_complete(ibm)


def test_five_jobs_a_minute(ibm, monkeypatch):
    monkeypatch.setattr(limits, "MOST_EXECUTIONS", SHOTS)
    assert_complete(ibm)
    times = np.array([job["accepted_at"] for job in ibm.jobs])
    assert len(times) == 8
    assert (times[5:] - times[:-5] >= 60).all()


def test_twin_from_the_clients_own_retry_is_cancelled(ibm):
    ibm.hooks["accepted"] = lambda _: ibm.save(ibm.jobs[0] | {"id": "twin"})
    assert_complete(ibm)


def test_finished_run_is_used_again_only_on_request(ibm, caplog):
    measure()
    second = measure()
    assert set(ibm.paid_pairs().values()) == {2}
    assert not second.provenance["jobs"][0]["from_earlier_run"]

    grown = measure(np.vstack([random_rows(2, 2, seed=1), X[::-1]]), reuse=True)
    assert ibm.paid_pairs().total() == 2 * 15 + 13
    assert_close(grown.values[2:, 2:], second.values[::-1, ::-1], 0)
    assert [job["from_earlier_run"] for job in grown.provenance["jobs"]] == [True, False]
    assert "reusing 1 job(s) of an earlier run, sent up to" in caplog.text


def test_resumed_run_finishes_the_interrupted_one(ibm):
    interrupt(ibm, "poll")
    assert_complete(ibm)
    measure()
    assert len(ibm.jobs) == 2


def test_a_smaller_run_in_between_does_not_finish_it(ibm):
    interrupt(ibm, "poll")
    measure(X[:2])
    assert_complete(ibm)


def test_a_living_idle_run_is_not_resumed(ibm):
    kernel = FidelityKernel(AngleMap(), device=Device("ibm_manila", twirling=False), shots=SHOTS)
    kernel(X)
    measure()
    assert len(ibm.jobs) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"shots": 200},
        {"twirling": True},
        {"pack": False},
        {"layout": [3, 4]},
        {"backend": "ibm_lima"},
    ],
    ids=str,
)
def test_other_settings_share_no_counts(ibm, change):
    measure(X[:2])
    measure(X[:2], reuse=True, **change)
    assert len(ibm.jobs) == 2


def test_a_simulation_never_stands_in_for_hardware(ibm, tmp_path):
    measure(backend="fake_manila", journal=tmp_path / "j")
    assert measure(journal=tmp_path / "j", reuse=True).provenance["job_ids"] == ["job000"]


def test_shuffled_rows_and_cross_blocks_are_the_same_pairs(ibm):
    rows, y = random_rows(8, 2), np.arange(8) % 2
    kernel = FidelityKernel(AngleMap(), device=Device("ibm_manila"), shots=64)
    for seed in range(4):  # each order gives the scaler other last bits
        order = np.random.default_rng(seed).permutation(8)
        QuantumSVC(kernel).fit(rows[order], y[order]).predict(rows)
    ibm.assert_paid_once(36)


def test_threads_share_their_jobs(ibm):
    kernel = FidelityKernel(AngleMap(), device=Device("ibm_manila").connect(), shots=64)
    ibm.save = lambda job, save=ibm.save: job.get("seen") or save(job | {"seen": True})
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(kernel, [X] * 3)
    ibm.assert_paid_once(15)
    assert_close(others, [first] * 2, 0)


def spoiling(qubits, **changes):
    def recalibrate(properties):
        for qubit in qubits:
            figures = {figure["name"]: figure for figure in properties["qubits"][qubit]}
            for name, value in changes.items():
                figures[name] = figures["T1"] | {"name": name, "unit": "", "value": value}
            properties["qubits"][qubit] = list(figures.values())

    return recalibrate


def test_recalibration_keeps_counts_and_layout(ibm, three_jobs):
    interrupt(ibm, "submit", 1)
    slots = measure(X[:1]).provenance["slots"]
    ibm.recalibrate = spoiling(slots[0], readout_error=0.3)
    assert [job["slots"] for job in assert_complete(ibm).provenance["jobs"]] == [slots] * 3
    assert not set(measure().provenance["layout"]) & set(slots[0])  # a new run chooses afresh


def test_a_further_slot_that_breaks_midway_is_left_out(ibm, three_jobs, caplog):
    interrupt(ibm, "submit", 1)
    first, second = measure(X[:1]).provenance["slots"]
    ibm.recalibrate = spoiling([max(second)], operational=0)
    jobs = {job["id"]: job["slots"] for job in assert_complete(ibm).provenance["jobs"]}
    assert jobs.pop("job000") == [first, second]
    assert all(slots == [first] for slots in jobs.values())
    assert "without 1 broken slot" in caplog.text


def test_qubit_that_breaks_midway(ibm, three_jobs, caplog):
    interrupt(ibm, "submit", 1)
    broken = measure(X[:1]).provenance["layout"][0]
    ibm.recalibrate = spoiling([broken], operational=0)
    jobs = {job["id"]: job["layout"] for job in assert_complete(ibm).provenance["jobs"]}
    assert broken in jobs.pop("job000")
    assert not any(broken in layout for layout in jobs.values())
    assert "new layout" in caplog.text


def test_least_busy_resumes_where_it_began(ibm):
    interrupt(ibm, "poll", backend="least_busy")
    ibm.queue_lengths["ibm_manila"] = 99
    unrelated = FidelityKernel(AmplitudeMap(), device=Device("least_busy").connect())
    assert unrelated.dry_run([[1.0, 2.0]]).cost.backend == "ibm_lima"
    assert measure(backend="least_busy").provenance["backend"] == "ibm_manila"
    ibm.assert_paid_once(15)
    assert measure(backend="least_busy").provenance["backend"] == "ibm_lima"


def test_job_in_another_instance_is_not_sent_again(ibm):
    interrupt(ibm, "accepted", instance="my-premium")
    with pytest.raises(ValueError, match=f"`instance='{PAID}'`"):
        measure()
    measure(instance=PAID)
    ibm.assert_paid_once(15)


def test_resuming_does_not_renew_the_budget(ibm, three_jobs):
    interrupt(ibm, "submit", 2)  # each job takes 2.36 s
    with pytest.raises(BudgetError, match=r"5 circuits.*of which 5 are spent"):
        measure(max_qpu_seconds=7)
    measure(max_qpu_seconds=7.1)
    ibm.assert_paid_once(15)


def test_journal_is_off_for_simulators(ibm):
    measure(backend="fake_manila")
    measure(journal=False)
    assert not list(Path.home().rglob("*.sqlite"))
    measure()
    assert len(list(Path.home().rglob("qkernel/journal.sqlite"))) == 1


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 3", "has format 3"), ("PRAGMA application_id = 0", "no qkernel")],
)
def test_foreign_database_is_left_alone(tmp_path, statement, message):
    measure(backend="aer", journal=(path := tmp_path / "journal"))
    with closing(sqlite3.connect(path)) as db:
        db.execute(statement)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        measure(backend="aer", journal=path)
    assert path.read_bytes() == before


def test_file_that_is_no_database(tmp_path):
    (path := tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match=r"cannot use the journal .*table\.csv"):
        measure(backend="aer", journal=path)
    assert path.read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE results SET bits = substr(bits, 1, 40)",
        "DELETE FROM results",
        "UPDATE batches SET circuit = x'0102'",
        "UPDATE batches SET rows = substr(rows, 1, 130)",
        "UPDATE batches SET picks = NULL",
        "UPDATE jobs SET calibration = '{'",
    ],
)
def test_damage_is_named(tmp_path, damage):
    path = tmp_path / "journal"
    path.write_bytes(Path(__file__).with_name("journal_format_1.sqlite").read_bytes())
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(damage)
    with pytest.raises(InputError, match=r"the journal .* is damaged in batch 1"):
        measure(backend="fake_manila", journal=path, reuse=True)


def test_sql_keeps_clear_of_what_old_sqlite_lacks():
    source = Path(journal.__file__).read_text().removeprefix(f'"""{journal.__doc__}')
    newer = r"ON CONFLICT|NULLS|RETURNING|WITH |OVER|FILTER|STRICT|WITHOUT ROWID|TRUE|FALSE|iif"
    assert "INSERT" in source
    assert not re.findall(newer, source)


def test_nothing_is_transpiled_under_the_journals_lock(ibm, tmp_path):
    circuit = QuantumCircuit(1)
    circuit.measure_all()
    plain, transpiled = Request.of(circuit), []

    def transpile(source):
        with FileLock(tmp_path / "journal.lock", timeout=0):
            transpiled.append(plain.transpile(source))
        return transpiled[-1]

    device = Device("ibm_manila", journal=tmp_path / "journal")
    device.measure([replace(plain, transpile=transpile)], 10)
    assert len(transpiled) == 1


def test_journal_of_format_1_opens(tmp_path):
    """The file was written by `measure(backend="fake_manila")`, and is never regenerated."""
    path = tmp_path / "journal"
    path.write_bytes(Path(__file__).with_name("journal_format_1.sqlite").read_bytes())
    estimate = measure(backend="fake_manila", journal=path, reuse=True, twirling=None)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    assert [job["from_earlier_run"] for job in estimate.provenance["jobs"]] == [True]
    assert_close(estimate.values, FidelityKernel(AngleMap(), noise="fake_manila")(X), 0.125)
