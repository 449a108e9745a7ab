import json
from pathlib import Path

import numpy as np
import pandas as pd
from oracles import assert_close
from sklearn.preprocessing import StandardScaler

from qkernel import ProjectedKernel


def error(analysis):
    return analysis["noise_impact"]["rms_difference"]


def test_run_mitigates_and_keeps_the_unmitigated_matrices(qke):
    plain = qke("run --shots exact --json").json
    before = np.load("results/test_kernel_noisy.npy")
    assert error(qke("run --shots exact --mitigation readout+zne --json").json) < error(plain) / 5
    assert_close(np.load("results/test_kernel_noisy_unmitigated.npy"), before)
    assert "Mitigated by readout+zne" in Path("docs/analysis_report.md").read_text()


def test_dry_runs_count_what_each_kernel_needs(qke):
    def dry_run(flags):
        return qke(f"run --backend ibm_manila --dry-run --json {flags}").json

    assert dry_run("--mitigation zne")["circuits"] == 2 * 4585
    assert dry_run("--mitigation rescale")["circuits"] == 4585 + 30
    assert dry_run("--kernel projected")["circuits"] == 3 * 100
    assert dry_run("--landmarks 5")["circuits"] == 15 + 95 * 5
    assert 1 < dry_run("--mitigation pec --landmarks 2")["sampling_overhead"] < 3


def test_kernel_stores_the_counts_of_every_circuit(qke):
    Path("t.csv").write_text("a,b\n0.1,0.2\n0.3,0.1\n")
    assert qke("kernel t.csv -o K.npy --backend fake_manila --mitigation zne").status == 0
    record = json.loads(Path("K_counts.json").read_text())
    assert len(record["entries"]) == len(record["further_circuits"][0]["counts"]) == 3
    assert (np.load("K.npy") != np.load("K_unmitigated.npy")).all()
    assert qke("kernel t.csv -o P.npy --kernel projected").status == 0
    assert_close(np.load("P.npy"), ProjectedKernel()([[0.1, 0.2], [0.3, 0.1]]))
    qke("kernel t.csv -o K.npy --mitigation zne").assert_mistake("--noise or --backend")
    qke("run --kernel projected --mitigation rescale").assert_mistake("--mitigation readout+zne")


def test_run_with_the_projected_kernel_or_landmarks(qke):
    projected = qke("run --dataset iris --kernel projected --json").json
    rows = StandardScaler().fit_transform(np.load("results/split.npz")["X_train"])
    expected = ProjectedKernel(bandwidth="auto").fit_transform(rows)
    assert_close(np.load("results/train_kernel_ideal.npy"), expected)
    assert projected["models"]["noisy"]["raw_kernel"]["unit_diagonal"]

    qke("run --mode ideal --output-tag whole")
    qke("run --mode ideal --landmarks 30")  # two qubits give a kernel of rank 16 at most
    for name in ("train_kernel_ideal.npy", "test_kernel_ideal.npy"):
        assert_close(np.load(f"results/{name}"), np.load(f"results_whole/{name}"), 1e-7)


def test_the_study_spends_equal_shots_and_reports_refusals(qke):
    flags = "--dataset moons --strengths 1,40 --repeats 1 --mitigation rescale,zne,pec"
    assert "hopeless" in qke(f"mitigation {flags}").out
    table = pd.read_csv("results/mitigation/mitigation.csv").set_index(["strength", "method"])
    assert table.shots[1].tolist() == [4096, 4096 * 4585 // 4615, 2048, 4096]
    assert (table.rms_error[1][1:] < table.rms_error[1, "none"]).all()
    assert qke("verify results").status == 0
    qke("mitigation --shots 100").assert_mistake("too few to share")
