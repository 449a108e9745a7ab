import json
import shutil
import subprocess
import sys
from pathlib import Path

import known_answers
import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, statevector_kernel
from qiskit.circuit.library import zz_feature_map
from sklearn.svm import SVC

from qkernel import project_psd
from qkernel.cli import main
from qkernel.studies.noise_impact.results import paired_test

DATA = Path(__file__).parents[2] / "data"
PLOTS = {
    "accuracy_comparison.png",
    "decision_boundary.png",
    "kernel_error_heatmap.png",
    "kernel_matrices_ideal.png",
    "kernel_matrices_noisy.png",
    "noise_impact_comparison.png",
}


def read(path):
    return json.loads(Path(path).read_text())


def snapshot(root):
    return {p.relative_to(root): p.read_bytes() for p in Path(root).rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def finished_runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for flags in (["--output-tag", "raw"], ["--output-tag", "psd", "--psd-project"]):
        assert main(["run", "--output-dir", str(root), *flags]) == 0
    return root


@pytest.fixture
def runs(finished_runs, tmp_path):
    shutil.copytree(finished_runs, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.mark.parametrize("tag", ["raw", "psd"])
def test_published_moons_figures(runs, tag):
    folder = runs / f"results_{tag}"
    ideal, noisy = (read(folder / f"metrics_{mode}.json") for mode in ("ideal", "noisy"))
    assert (ideal["train_accuracy"], ideal["test_accuracy"]) == (59 / 70, 21 / 30)
    assert_close(ideal["test_accuracy_interval"], [0.5212, 0.8334], 1e-4)  # Wilson's formula
    assert 19 <= noisy["test_correct"] <= 21
    assert (ideal["shots"], noisy["shots"], noisy["noise"]["name"]) == (None, 1024, "brisbane")
    assert read(folder / "metrics_rbf.json")["test_correct"] == 29
    assert_close(read(folder / "noise_impact_stats.json")["mean_absolute_difference"], 0.037, 0.002)
    assert_close(np.load(folder / "train_kernel_ideal.npy")[0, 1], 0.031535, 1e-6)
    assert {path.name for path in (runs / f"plots_{tag}").iterdir()} == PLOTS
    assert read(folder / "summary.json") == read(folder / "comprehensive_analysis.json")
    assert "59/70 (84.3%)" in (runs / f"docs/analysis_report_{tag}.md").read_text()


def test_stored_matrices_give_the_stored_predictions(runs):
    folder = runs / "results_psd"
    train, test = (np.load(folder / f"{block}_kernel_noisy.npy") for block in ("train", "test"))
    model = SVC(kernel="precomputed").fit(train, np.load(folder / "split.npz")["y_train"])
    assert model.predict(test).tolist() == read(folder / "metrics_noisy.json")["test_predictions"]


def test_raw_and_psd_runs_share_their_shots(qke, runs):
    raw = np.load("results_raw/train_kernel_noisy.npy")
    assert np.array_equal(np.load("results_psd/train_kernel_noisy_raw.npy"), raw)
    assert_close(np.load("results_psd/train_kernel_noisy.npy"), project_psd(raw))
    assert qke("diff raw psd").status == 0
    comparison = read("docs/raw_vs_psd_comparison.json")
    assert set(comparison["changed_settings"]) == {"ideal psd_epsilon", "noisy psd_epsilon"}
    moved = comparison["modes"]["noisy"]["kernels"]["mean_absolute_difference"]
    assert_close(moved, np.abs(project_psd(raw) - raw).mean())
    assert "projection alone" in Path("docs/raw_vs_psd_report.md").read_text()


def test_diff_does_not_blame_the_projection_for_other_changes(qke, runs):
    qke("run --output-tag few --mode noisy --shots 100 --psd-project")
    qke("run --output-tag other --mode ideal --seed 1")
    assert "projection" not in qke("diff raw few").out
    assert "cannot be paired" in qke("diff raw other").out
    qke("diff few other").assert_mistake("share no mode")


def test_analyze_rebuilds_everything_derived(qke, runs):
    before = snapshot(runs)
    shutil.rmtree("plots_psd")
    Path("docs/analysis_report_psd.md").unlink()
    Path("results_psd/comprehensive_analysis.json").unlink()
    assert "21/30" in qke("analyze --output-tag psd").out
    assert snapshot(runs) == before


def test_verify_and_analyze_notice_damage(qke, runs):
    assert qke("verify results_psd --json").json["ok"]
    np.save("results_psd/train_kernel_ideal.npy", np.eye(70))
    Path("results_psd/metrics_noisy.json").unlink()
    verdict = qke("verify results_psd")
    assert verdict.status == 1
    assert "changed: train_kernel_ideal.npy\nmissing: metrics_noisy.json" in verdict.out
    qke("analyze --output-tag psd --quiet").assert_mistake("train_kernel_ideal.npy is changed")


def test_modes_add_up_to_the_whole_run(qke, finished_runs):
    assert qke("run --mode noisy --output-tag raw --json").json["noise_impact"] is None
    assert qke("run --mode ideal --output-tag raw --quiet").err == ""
    assert not Path("results_raw/earlier").exists()
    whole = read(finished_runs / "results_raw/MANIFEST.json")
    assert read("results_raw/MANIFEST.json") == whole


def test_other_settings_are_never_mixed_in(qke, runs):
    before = snapshot("results_raw")
    assert qke("run --mode ideal --output-tag raw --reps 1 --json").json["noise_impact"] is None
    (earlier,) = Path("results_raw/earlier").iterdir()
    name = Path("train_kernel_noisy.npy")
    assert (earlier / name).read_bytes() == before[name]
    assert not list(Path().glob("*_raw/*noisy*"))
    assert qke("verify", earlier).status == qke("verify results_raw").status == 0


def test_tuning(qke):
    analysis = qke("run --tune --mode ideal --json").json
    assert (analysis["settings"]["bandwidth"], analysis["models"]["ideal"]["C"]) == (0.3, 100)
    assert analysis["models"]["ideal"]["test_correct"] >= 28


def test_own_table_is_scaled_on_training_rows(qke):
    files = ["--data", DATA / "batches.csv", "--noise", DATA / "noise_profile.json"]
    analysis = qke("run --target outcome --json", *files).json
    assert analysis["models"]["noisy"]["noise"]["name"] == "example"
    assert analysis["models"]["ideal"]["test_accuracy"] > 0.7
    split = np.load("results/split.npz")
    train, test = (
        analysis["settings"]["bandwidth"]
        * (rows - split["X_train"].mean(0))
        / split["X_train"].std(0)
        for rows in (split["X_train"], split["X_test"])
    )
    expected = statevector_kernel(zz_feature_map(3), test, train)
    assert_close(np.load("results/test_kernel_ideal.npy"), expected)


def test_names_change_nothing_and_stay_text(qke):
    table = pd.read_csv(DATA / "batches.csv").drop(columns="minutes")
    table.to_csv("plain.csv", index=False)
    table["outcome"] = table["outcome"].map({"pass": "$\\nope$ <b>", "fail": "z|[x](y)"})
    table.rename(columns={"pressure": "$a^$"}).to_csv("odd.csv", index=False)
    plain, odd = (
        qke(f"run --data {name}.csv --target outcome --mode ideal --json --output-tag {name}").json
        for name in ("plain", "odd")
    )
    assert plain["models"] == odd["models"]
    report = Path("docs/analysis_report_odd.md").read_text()
    assert r"z\|\[x\](y)" in report
    assert "<b>" not in report


@pytest.mark.parametrize(
    "flags",
    [
        "--dataset iris --feature-map amplitude --tune --shots exact",
        "--dataset iris --feature-map angle --axis y --noise-from-backend fake_manila",
        "--feature-map pauli --paulis Y,ZZ --entanglement linear --bandwidth auto --tune",
    ],
)
def test_other_maps_learn(qke, flags):
    assert qke(f"run {flags} --json").json["models"]["ideal"]["test_accuracy"] > 0.8


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run --output-tag ../up", "must be a name, not a path"),
        ("run --output-tag=", "must be a name"),
        ("run --shots 0", "--shots"),
        ("run --seed -1", "--seed"),
        ("run --psd", "unrecognized"),
        ("run --psd-epsilon nan", "finite"),
        ("run --bandwidth 0", "above 0"),
        ("run --noise brisban", "did you mean 'brisbane'"),
        ("run --noise absent.json", "absent.json: No such file"),
        ("run --noise t2.json", "T2 cannot exceed"),
        ("run --feature-map angle --reps 3", "--reps does not apply"),
        ("run --entanglement ring", "entanglement must be one of"),
        ("run --target y", "need --data"),
        ("run --data one.csv", "needs --target"),
        ("run --data one.csv --target z", "no column 'z'"),
        ("run --data one.csv --target y", "only one class"),
        ("run --data one.csv --target a --drop y", "at least 3 rows each"),
        ("run --data gap.csv --target y", "row 3, column 'a'"),
        ("run --data wide.csv --target y", "40 qubits needs"),
        ("run --output-dir one.csv", "one.csv"),
        ("analyze --output-tag absent", "has no MANIFEST.json"),
        ("diff a b", "has no MANIFEST.json"),
        ("verify .", "has no MANIFEST.json"),
        ("", "COMMAND"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(qke, line, cause):
    Path("one.csv").write_text("a,b,y\n1.5,2,u\n2.5,1,u\n0.5,7,u\n")
    Path("gap.csv").write_text("a,b,y\n1.5,2,u\nNaN,1,v\n")
    Path("t2.json").write_text(json.dumps(read(DATA / "noise_profile.json") | {"t2_us": 999}))
    wide = pd.DataFrame(np.random.default_rng(0).random((10, 40))).add_prefix("x")
    wide.assign(y=[0, 1] * 5).to_csv("wide.csv", index=False)
    before = set(Path().iterdir())
    qke(line).assert_mistake(cause)
    assert set(Path().iterdir()) == before


def test_mcnemar_closed_form():
    first, second = np.array([True] * 9 + [False]), np.array([False] * 6 + [True] * 4)
    assert_close(paired_test(first, second)["p_value"], 2 * (1 + 7) / 2**7)


@pytest.mark.parametrize("line", ["--help", "run --help"])
def test_help_imports_no_numerical_library(line):
    command = [sys.executable, "-X", "importtime", "-m", "qkernel", *line.split()]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {entry.split("|")[-1].strip() for entry in finished.stderr.splitlines()}
    assert "qkernel.cli" in imported
    assert not imported & {"numpy", "scipy", "pandas", "qiskit", "numba", "sklearn", "sympy"}


def test_angles_are_taken_as_given_unless_scaling_is_forced(qke):
    known_answers.frame(*known_answers.angles()).to_csv("angles.csv", index=False)
    chosen = qke("run --data angles.csv --target y --mode ideal --json").json
    assert (chosen["settings"]["scaled"], chosen["settings"]["bandwidth"]) == (False, 1)
    assert chosen["models"]["ideal"]["test_accuracy"] > 0.95
    forced = qke("run --data angles.csv --target y --mode ideal --scale --json").json
    assert forced["models"]["ideal"]["test_accuracy"] < 0.8
