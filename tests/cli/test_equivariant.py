import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qkernel.cli import equivariant
from qkernel.studies.equivariant import STUDIES, main_law

RESULTS, PLOTS = Path("results/equivariant"), Path("plots/equivariant")
OWN = """
import numpy as np

print("loading")

def decay(gamma):
    return [np.diag([1, np.sqrt(1 - gamma)]), [[0, np.sqrt(gamma)], [0, 0]]]

def lossy(gamma):
    return [np.diag([1, 1 - gamma])]

def kick(gamma):
    return [np.diag([1, np.exp(1j * gamma**0.5)]) @ k for k in decay(gamma)]

def broken(gamma):
    return 1 / 0
"""


def test_verify_reproduces_the_paper_and_stores_every_study(qke):
    finished = qke("equivariant --verify --quiet")
    assert (finished.status, finished.err) == (0, "")
    lines = [" ".join(line.split()) for line in finished.out.splitlines()]
    assert {"Main law: β 0.964 0.964 PASS", "Three channels: β 0.889 0.889 PASS"} <= set(lines)
    assert "FAIL" not in finished.out
    apart = "\n".join(lines[lines.index("These cannot be reproduced:") :])
    for text in ("corr_dephase 4.5 3.996", "Sector 2", "Sector 3", "seeds are lost"):
        assert text in apart

    report = (RESULTS / "report.md").read_text()
    for text in ("holds at depth 3", "fails at depth 4", "0.415", "0.9997"):
        assert text in report
    assert len(list(PLOTS.glob("*.png"))) == len(STUDIES)
    assert all(table.name in report for table in RESULTS.glob("*.csv"))
    assert pd.read_csv(RESULTS / "sizes.csv").n_qubits.max() == 100
    assert qke(f"verify {RESULTS}").status == 0


def test_verify_fails_when_the_simulation_differs(qke, monkeypatch):
    monkeypatch.setattr(main_law, "PUBLISHED_SEED", 1)
    monkeypatch.setitem(main_law.POSITIONS, 6, (4, 6))
    finished = qke("equivariant --verify --study extended-channels")
    assert finished.status == 1
    assert "FAIL" in finished.out


def test_an_equal_run_changes_nothing_and_another_seed_loses_nothing(qke):
    line = "equivariant --study open-chain --json"
    first = qke(line).json
    assert list(first["studies"]) == ["open-chain"]
    assert qke(line).json == first
    assert not (RESULTS / "earlier").exists()
    table = (RESULTS / "open_chain.csv").read_bytes()
    assert qke(line, "--seed", 1).status == 0
    assert (RESULTS / "open_chain.csv").read_bytes() != table
    assert [path.read_bytes() for path in RESULTS.glob("earlier/*/open_chain.csv")] == [table]


def test_own_sweep_runs_every_combination(qke):
    line = "--qubits 6 100 --depth 5 --charge 1 2 --channel amp_damp depol --noise-grid 0.01 0.02"
    finished = qke(f"equivariant {line} --topology open --draws 5")
    assert finished.status == 0
    assert "2γLλ_vis" in finished.out
    table = pd.read_csv(RESULTS / "own_sweep.csv")
    assert len(table) == 16
    damped = table[table.channel == "amp_damp"]
    np.testing.assert_allclose(damped.degradation, -10 * damped.charge * np.log(1 - damped.gamma))
    np.testing.assert_allclose(table.degradation, table.predicted_degradation, rtol=0.05)


def test_own_channel_from_a_file(qke):
    Path("=own.py").write_text(OWN)
    finished = qke(
        "equivariant --depth 3 --noise-grid 0.03 --json --channel =own.py:decay =own.py:kick"
    )
    decay, kick = finished.json["studies"]["own-sweep"]["rows"]
    assert [decay["degradation"], kick["degradation"]] == pytest.approx([-6 * np.log(0.99)] * 2)
    assert (decay["lambda_vis"], kick["lambda_vis"]) == (pytest.approx(1), None)
    assert "λ_vis of =own.py:kick is left blank" in finished.err
    assert pd.read_csv(RESULTS / "own_sweep.csv").channel[0] == "'=own.py:decay"


@pytest.mark.parametrize(
    "flags",
    [
        "--channel corr_dephase coh_overrot",
        "--channel amp_damp --noise-grid 3",
        "--channel depol --noise-grid 0.1",
    ],
)
def test_sweeps_with_nothing_to_fit(qke, flags):
    finished = qke(f"equivariant --depth 3 --json {flags}")
    assert finished.err == ""
    summary = json.loads(finished.out, parse_constant=pytest.fail)["studies"]["own-sweep"]
    assert summary["power_law"] is summary["visible_rate_r2"] is None


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--study phase1", "invalid choice"),
        ("--study sizes --qubits 12", "--study keeps the published settings"),
        ("--verify --depth 4", "--verify keeps the published settings"),
        ("--qubits 8 7", "a ring needs an even number of qubits"),
        ("--qubits 1000000000", "at most 10000"),
        ("--depth 3 3", "distinct"),
        ("--depth 4 2", "use a deeper circuit"),
        ("--depth 3 40 --qubits 100", "light cones of at most 12 qubits"),
        ("--charge 8", "at most 7"),
        ("--channel damping", "one of amp_damp"),
        ("--noise-grid 0", "above 0"),
        ("--noise-grid 4", "from 0 to 1"),
        ("--draws 1", "at least 2"),
        ("--spread nan", "finite"),
        ("--channel own.py", "FILE.py:FUNCTION"),
        ("--channel absent.py:f", "a file that exists"),
        ("--channel own.py:absent", "defines no function 'absent'"),
        ("--channel own.py:lossy", "do not preserve trace"),
        ("--channel own.py:broken", "raised ZeroDivisionError"),
    ],
)
def test_mistakes_stop_before_any_work(qke, flags, cause):
    Path("own.py").write_text(OWN.replace('print("loading")', ""))
    qke(f"equivariant {flags}").assert_mistake(cause)
    assert not RESULTS.exists()


def test_the_flags_offer_every_study():
    assert tuple(STUDIES) == equivariant.STUDIES


def test_the_library_loads_nothing_heavy():
    heavy = "{'qiskit', 'pandas', 'matplotlib', 'numba', 'statsmodels'}"
    code = f"import sys, qkernel.equivariant; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
