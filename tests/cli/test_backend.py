import json
from pathlib import Path

import numpy as np
import pytest
from ibm_stand_in import KEY
from oracles import assert_close
from qiskit_ibm_runtime.api.exceptions import RequestsApiError

RUN = "run --data t.csv --target y --feature-map angle --shots 128 --json"


@pytest.fixture
def qke(qke):
    rows = np.random.default_rng(0).normal(size=(10, 2)) + np.arange(10)[:, None] % 2
    lines = [f"{a},{b},{i % 2}\n" for i, (a, b) in enumerate(rows)]
    Path("t.csv").write_text("a,b,y\n" + "".join(lines))
    return qke


def read(path):
    return json.loads(Path(path).read_text())


def test_hardware_run_is_resumed_stored_and_reused(qke, ibm):
    def drop(_):
        raise RequestsApiError("Connection aborted")

    ibm.hooks["poll"] = drop
    cut = qke(f"{RUN} --backend ibm_manila --quiet")
    assert (cut.status, cut.err.count("\n")) == (1, 1)
    assert "repeat the run" in cut.err
    ibm.hooks.clear()
    waiting = qke(f"{RUN} --backend ibm_manila --dry-run").json
    assert (waiting["circuits"], waiting["known_circuits"]) == (0, 49)

    analysis = qke(f"{RUN} --backend ibm_manila --noise-from-backend ibm_manila").json
    ibm.assert_paid_once(28 + 21)
    assert list(analysis["models"]) == ["ideal", "noisy", "hardware", "rbf"]
    assert analysis["device_impact"]["hardware"]["against_noisy"]["rms_difference"] < 0.08
    assert read("results/MANIFEST.json")["job_ids"] == ["job000"]
    assert Path("plots/kernel_matrices_hardware.png").exists()
    assert Path("plots/slots.png").exists()
    matrix = np.load("results/test_kernel_hardware.npy")
    for entry in read("results/test_counts_hardware.json")["entries"]:
        assert_close(entry["counts"].get("00", 0) / 128, matrix[entry["row"], entry["column"]])
    assert qke("verify results").status == 0
    assert not any(KEY.encode() in p.read_bytes() for p in Path().rglob("*") if p.is_file())

    fresh = qke(f"{RUN} --backend ibm_manila --dry-run").json
    assert fresh["circuits"] == fresh["reusable_circuits"] == 49
    again = qke(f"{RUN.removesuffix(' --json')} --backend ibm_manila --reuse --mode ideal")
    assert "Measured on ibm_manila" in again.out
    assert "49 entries are from an earlier run, up to" in again.out
    assert len(ibm.jobs) == 1


def test_branch_transfer_on_a_156_qubit_device(qke, ibm):
    ibm.allowance = 600
    summary = qke("branch-transfer --backend ibm_fez --json").json
    (job,) = ibm.jobs
    assert (job["backend"], job["state"]) == ("ibm_fez", {"status": "Completed"})
    assert job["usage"] <= job["max_execution_time"] <= 300
    assert {circuit.num_qubits for circuit in ibm.circuits()} == {156}
    assert (summary["kind"], summary["job_ids"]) == ("hardware", ["job000"])
    for name in ("V", "W_X"):
        assert 0.85 < summary[name]["value"] < 0.99
        assert_close(summary[name]["value"], summary["noisy"][name]["value"], 0.015)


def test_live_dry_run_shows_the_allowance(qke, ibm):
    ibm.allowance = 10
    out = qke("branch-transfer --backend ibm_manila --dry-run --live-calibration").out
    assert "the instance has 10 s left" in out
    assert "name another --instance" in out


def test_fake_backend_is_never_called_hardware(qke):
    analysis = qke(f"{RUN} --backend fake_manila --mode ideal --psd-project").json
    assert list(analysis["models"]) == ["ideal", "device", "rbf"]
    assert Path("results/train_kernel_device_raw.npy").exists()
    assert not list(Path().rglob("*hardware*"))
    assert "Simulated as fake\\_manila" in Path("docs/analysis_report.md").read_text()
    assert "device" in qke(f"{RUN} --mode noisy").json["models"]  # modes add up


def test_dry_run_of_the_default(qke):
    finished = qke("run --backend ibm_fez --dry-run")
    assert finished.status == 0
    for text in ["packaged snapshot", "4,585", "slots: 136,143", "× fewer by packing", "k(x,x)"]:
        assert text in finished.out
    assert "refused" not in finished.out
    assert list(Path().iterdir()) == [Path("t.csv")]
    plain = qke("run --backend ibm_fez --dry-run --no-pack --no-twirling").out
    assert "4,695,040" in plain
    assert "allow it with --max-qpu-seconds 1655" in plain


def test_the_default_run_is_accepted_and_takes_under_90_seconds(qke, ibm):
    def stop(_):
        raise RequestsApiError("403 Client Error", 403)  # simulating it all would take minutes

    price = qke("run --backend ibm_fez --dry-run --json").json["qpu_seconds"]
    ibm.hooks["poll"] = stop
    assert qke("run --backend ibm_fez --mode ideal").status == 1
    (job,) = ibm.jobs
    assert job["state"] == {"status": "Completed"}
    assert job["usage"] <= price < 90


def test_over_budget_leaves_nothing(qke, ibm):
    qke("run --backend ibm_manila --no-pack --no-twirling").assert_mistake("at most 179 shots")
    assert not ibm.jobs
    assert list(Path().iterdir()) == [Path("t.csv")]


def test_snapshot_and_live_calibration(qke, ibm):
    def spoil(properties):
        for figure in (figure for qubit in properties["qubits"] for figure in qubit):
            if figure["name"] in ("readout_error", "prob_meas0_prep1", "prob_meas1_prep0"):
                figure["value"] = 0.3

    ibm.recalibrate = spoil
    line = "kernel t.csv --target y --noise-from-backend ibm_manila"
    assert "fake_manila as calibrated on 2024-05-27" in qke(f"{line} -o old.npy").out
    assert "with ibm_manila" in qke(f"{line} -o new.npy --live-calibration").out
    assert np.load("new.npy")[0, 0] < 0.5 < np.load("old.npy")[0, 0]
    assert not ibm.jobs


def test_kernel_command(qke, ibm):
    line = "kernel t.csv --target y -o K.npy --backend ibm_manila --layout 3,4 --shots 64 --json"
    assert qke(line).json["layout"] == [3, 4]
    assert len(read("K_counts.json")["entries"]) == 55
    ibm.assert_paid_once(55)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--backend ibm_fez", "--backend fake_fez"),
        ("--backend fez", "backend must be"),
        ("--backend ibm_future --dry-run", "--live-calibration"),
        ("--backend aer --shots exact", "can only sample"),
        ("--backend aer --layout a", "--layout"),
        ("--backend aer --max-qpu-seconds 1", "the budget is 1"),
        ("--backend aer --max-executions 9", "allow it with --max-executions 4695040"),
        ("--dry-run", "--dry-run needs --backend"),
        ("--reuse", "--reuse needs --backend"),
        ("--no-pack", "--no-pack needs --backend"),
        ("--live-calibration", "needs --noise-from-backend"),
        ("--noise ibm_fez --live-calibration", "no IBM Quantum account"),
    ],
)
def test_mistakes(qke, flags, cause):
    qke(f"run {flags}").assert_mistake(cause)
    assert list(Path().iterdir()) == [Path("t.csv")]
