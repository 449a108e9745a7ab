import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import assert_close
from qiskit import qasm3
from qiskit.primitives import StatevectorSampler

PUBLISHED = Path(__file__).parents[2] / "data/ibm_fez_counts.json"
BUNDLE = Path("results/branch-transfer")


def test_the_default_is_ideal_and_its_bundle_verifies(qke):
    summary = qke("branch-transfer --json").json
    assert [summary[name]["value"] for name in ("V", "W_X", "W_Y")] == [1, 1, -1]
    assert summary["C_magnitude"]["value"] == pytest.approx(2**0.5)
    assert summary["W_X"]["stderr"] == pytest.approx(8**0.5 / 20_000, rel=1e-3)
    circuit = qasm3.loads((BUNDLE / "circuit_y.qasm").read_text())
    assert (StatevectorSampler().run([circuit]).result()[0].data.meas.bitcount() % 2 == 1).all()

    assert qke("branch-transfer").err == ""  # nothing had to move
    assert qke(f"verify {BUNDLE}").status == qke("verify results").status == 0
    for path in (BUNDLE / "report.md", Path("plots/branch-transfer/circuit.png")):
        path.write_text("edited")
        assert path.name in qke(f"verify {BUNDLE}").out
    assert qke("verify results").status == 1


def test_modes_choose_the_bases(qke):
    def bases(flags):
        return list(qke(f"branch-transfer --json {flags}").json["shots"])

    assert bases("--mode rp_z") == ["rp_z"]
    assert bases("--mode coherence_witness") == ["x"]
    assert bases("--mode coherence_witness --include-y-basis") == ["x", "y", "xy"]


def test_hardware_takes_one_job_and_its_counts_can_be_analysed_again(qke, ibm):
    assert qke("branch-transfer --backend ibm_manila --dry-run --json").json["jobs"] == 1
    assert not ibm.jobs
    summary = qke("branch-transfer --backend ibm_manila --shots 2000 --json").json
    assert (summary["kind"], summary["job_ids"], len(ibm.jobs)) == ("hardware", ["job000"], 1)
    assert abs(summary["W_X"]["value"] - summary["noisy"]["W_X"]["value"]) < 0.06
    assert summary["readout_corrected"]["W_X"]["value"] > summary["W_X"]["value"]
    misread = json.loads((BUNDLE / "counts.json").read_text())["x"]["misread"]
    assert all(zero_as_one == one_as_zero > 0 for zero_as_one, one_as_zero in misread)  # twirled
    assert qke(f"verify {BUNDLE}").status == 0

    again = qke(f"branch-transfer --from-counts {BUNDLE}/counts.json --output-tag b --json").json
    for name in ("V", "W_X", "W_Y", "phase", "readout_corrected", "job_ids", "collapse"):
        assert again[name] == summary[name]


def test_sweeps(qke):
    flags = "--gamma-sweep --collapse-qubits f,p --scaling --friend-qubits 2 --shots 500"
    summary = qke(f"branch-transfer --backend aer --noise brisbane {flags} --json").json
    assert summary["kind"] == "device"
    sweep = pd.read_csv(BUNDLE / "collapse_sweep.csv").query("device == 'ideal'")
    assert_close(sweep.W_X, (1 - 2 * sweep.gamma) ** 2)
    least = summary["collapse"]["detectable"]
    assert 0 < least["ideal"]["W_X"] < least["noisy"]["W_X"]

    scaling = pd.read_csv(BUNDLE / "scaling.csv")
    assert scaling[scaling.noise_strength.isna()].W_X.tolist() == [1, 1]
    table = scaling.dropna(subset="noise_strength").pivot(
        index="distance", columns="noise_strength"
    )
    assert_close(table.W_X[0], 1)
    assert_close(table.W_X[2], table.W_X[1] ** 2, 1e-3)
    assert (np.diff(table.W_X[1]) < 0).all()


@pytest.mark.parametrize(
    ("basis", "change", "cause"),
    [
        ("x", {"counts": {"000": 5}}, "must have 4 bits, got '000'"),
        ("rp_z", {"counts": {"00": 5, "10": 9}}, "no shot has R = 1"),
        ("x", {"counts": {}}, "no shots"),
        ("x", {"counts": {"0000": -1}}, "count of 0000"),
        ("x", {"counts": {"0000": 0.5}}, "count of 0000"),
        ("y", {"bits_left_to_right": "PFRM"}, "must name Q, R, F, P"),
        ("y", {"misread": [0.1]}, "two chances"),
        ("z", {"counts": {}}, "each basis must be one of"),
        ("protocol", {"phase": 10**400}, "c.json"),
        ("protocol", {"size": 2}, "'protocol' may hold only"),
    ],
)
def test_bad_counts_are_refused(qke, basis, change, cause):
    content = json.loads(PUBLISHED.read_text())
    content[basis] = content.get(basis, {}) | change
    Path("c.json").write_text(json.dumps(content))
    qke("branch-transfer --from-counts c.json").assert_mistake(cause)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"--from-counts {PUBLISHED} --backend aer", "leave out the backend"),
        ("--backend fake_manila --friend-qubits 2", "needs 6 qubits"),
        ("--backend fake_manila --max-qpu-seconds 5", "at most 1953 shots"),
        ("--collapse-qubits X", "must be one of Q, R, F, M, P"),
        ("--dry-run", "needs --backend"),
    ],
)
def test_mistakes_write_nothing(qke, flags, cause):
    qke(f"branch-transfer {flags}").assert_mistake(cause)
    assert not list(Path().iterdir())
