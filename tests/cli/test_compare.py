import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from molecule_tables import made_up_molecules
from sklearn.datasets import load_breast_cancer

from qkernel.cli import main

BATCHES = Path(__file__).parents[2] / "data/batches.csv"
QUICK = "--folds 3 --feature-map z --kernel fidelity"
PLOTS = {"difference.png", "scores.png", "gram.png", "bandwidth.png"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A finished comparison, whose labels a spreadsheet and Markdown would act on."""
    folder = tmp_path_factory.mktemp("compare")
    table = pd.read_csv(BATCHES).replace({"pass": "=pass()", "fail": "<b>$a|b$"})
    table.to_csv(folder / "table.csv", sep=";", decimal=",", encoding="utf-8-sig", index=False)
    line = f"compare {folder}/table.csv --target outcome --output-dir {folder} {QUICK}"
    assert main(line.split()) == 0
    return folder / "results/compare"


def test_what_is_stored(results, qke):
    assert qke("verify", results).status == 0
    plots = {path.name for path in (results.parents[1] / "plots/compare").iterdir()}
    assert plots == {"roc.png", *PLOTS}
    summary, report = json.loads((results / "summary.json").read_text()), results / "report.md"
    assert summary["difference"]["verdict"] in report.read_text()
    assert r"\<b\>\$a\|b\$ (48)" in report.read_text()
    means = pd.read_csv(results / "folds.csv").groupby("model")["roc_auc"].mean().to_dict()
    assert means == pytest.approx({k: m["roc_auc"]["mean"] for k, m in summary["models"].items()})


def test_an_equal_run_stores_equal_bytes(results, qke):
    table = results.parents[1] / "table.csv"
    assert qke(f"compare {table} --target outcome {QUICK}").status == 0
    assert Path("results/compare/MANIFEST.json").read_text() == (
        (results / "MANIFEST.json").read_text()
    )


def test_predictions_are_right_and_the_same_in_a_new_process(results, qke):
    here = qke("predict --json", results, BATCHES).json
    command = [sys.executable, "-m", "qkernel", "predict", "--json", results.parent, BATCHES]
    assert json.loads(subprocess.check_output(command)) == here
    written = pd.read_csv("predictions.csv")
    assert set(written["prediction"]) == {"'=pass()", "<b>$a|b$"}
    assert ((written["prediction"] == "'=pass()") == (written["outcome"] == "pass")).mean() > 0.9


def test_every_row_keeps_its_place(results, qke):
    Path("new.csv").write_text(
        "prediction,minutes,pressure,temperature\n"
        "@a,41.3,2.54,180.0\nb,,2,x\n\nc,1e300,2,3\nd,1,2,warm\ne,1,2,3,4\nf,50.9,2.26,183.6\n,,,\n\n"
    )
    rows = qke("predict --json", results, "new.csv").json["rows"]
    causes = [None, "'temperature'", "blank", "far outside", "'warm'", "more cells", None, "blank"]
    for number, (row, cause) in enumerate(zip(rows, causes, strict=True), 2):
        assert (row["row"], row["prediction"] is None) == (number, cause is not None)
        assert cause in row["problem"] if cause else row["problem"] is None
    assert pd.read_csv("predictions.csv")["prediction_input"][0] == "'@a"
    in_full = qke("predict --json", results, BATCHES).json["rows"]
    assert [rows[i]["score_=pass()"] for i in (0, 6)] == pytest.approx(
        [row["score_=pass()"] for row in in_full[:2]]
    )


def test_predict_refuses(results, qke):
    Path("few.csv").write_text("minutes,pressure\n1,2\n")
    qke("predict", results, "few.csv").assert_mistake("no column 'temperature'")
    qke("predict -o few.csv", results, "few.csv").assert_mistake("is the input")
    qke("predict --smiles s", results, BATCHES).assert_mistake("not trained on molecules")
    qke("predict .", BATCHES).assert_mistake("holds no model.json")
    model = Path(shutil.copytree(results, "copy"), "model.json")
    stored = json.loads(model.read_text())
    for change, cause in [
        ({"format_version": 3}, "format_version 3"),
        ({"feature_map": {}}, "is damaged"),
        ({"bandwidth": 9}, "has changed"),
    ]:
        model.write_text(json.dumps(stored | change))
        qke("predict copy", BATCHES).assert_mistake(cause)


def test_molecules_from_table_to_prediction(qke):
    table = made_up_molecules()
    table.loc[[3, 5], "smiles"] = ["", "=C1CC"]
    table.to_csv("molecules.csv", index=False)
    summary = qke(f"compare molecules.csv --target p_np --smiles smiles --json {QUICK}").json
    assert (summary["rows"], summary["splits"]["by_scaffold"]) == (70, True)
    assert summary["models"]["tanimoto"]["balanced_accuracy"]["mean"] > 0.8
    same = summary["difference_on_same_features"]["second"]
    assert same not in ("tanimoto", "morgan_forest")
    dropped = Path("results/compare/dropped.csv").read_text().split()
    assert dropped == ["row,smiles,reason", "5,,blank", "7,'=C1CC,unparsable"]

    Path("new.csv").write_text('mol\nCCCCc1ccccc1CC1CC1\nC1\nno, none\nOCC(O)c1ccccc1CC1CC1\n""\n')
    rows = qke("predict results new.csv --smiles mol --json").json["rows"]
    assert [row["prediction"] for row in rows] == ["1", None, None, "0", None]
    assert rows[1]["problem"] == "the SMILES is unparsable"
    told = qke("predict results molecules.csv --model classical --target p_np --json").json
    assert (told["assessment"]["rows"], told["assessment"]["in_training"]) == (70, 70)


def test_groups_pca_and_noise_with_three_classes(qke, few_baselines):
    table = pd.read_csv(BATCHES).assign(lot=[f"L{i // 6}" for i in range(120)])
    table.loc[table["minutes"] > 48, "outcome"] = "late"
    table.to_excel("lots.xlsx", index=False)
    line = f"compare lots.xlsx --target outcome --group lot --pca 2 --noise brisbane {QUICK} --json"
    summary = qke(line, "--shots", 50).json
    assert summary["features"] == ["temperature", "pressure", "minutes"]
    assert (summary["splits"]["groups"], len(summary["classes"])) == (20, 3)
    assert (summary["chosen"]["qubits"], summary["settings"]["noise"]["name"]) == (2, "brisbane")


def test_a_regression_from_table_to_prediction_in_a_new_process(qke, few_baselines):
    table = pd.read_csv(BATCHES).assign(lot=[f"L{i // 6}" for i in range(120)])
    table["gain"] = 1000 + 50 * np.sin(table["temperature"] / 8) + 20 * table["pressure"]
    table.to_csv("gains.csv", sep=";", decimal=",", index=False)
    summary = qke(
        "compare gains.csv --target gain --drop outcome --group lot --task regression --folds 3 "
        "--feature-map reuploading --reps 1 --train-kernel --landmarks 40 --kernel fidelity --json"
    ).json
    assert (
        summary["models"]["quantum"]["r2"]["mean"] > 0.9 > summary["models"]["ridge"]["r2"]["mean"]
    )
    assert summary["difference"]["metric"] == "r2"
    plots = {path.name for path in Path("plots/compare").iterdir()}
    assert plots == {"predicted.png", *PLOTS}

    Path("new.csv").write_text(BATCHES.read_text() + ",1,1,pass\n")
    here = qke("predict results new.csv --json").json
    command = [sys.executable, "-m", "qkernel", "predict", "--json", "results", "new.csv"]
    assert json.loads(subprocess.check_output(command)) == here
    *predicted, missing = pd.read_csv("predictions.csv")["prediction"]
    assert np.isnan(missing)
    assert np.std(predicted - table["gain"]) < 0.25 * table["gain"].std()


def test_a_regression_on_molecules(qke, few_baselines):
    table = made_up_molecules()
    table.assign(size=table["smiles"].str.count("[Cc]")).to_csv("molecules.csv", index=False)
    line = f"compare molecules.csv --target size --smiles smiles --task regression --json {QUICK}"
    summary = qke(line).json
    assert summary["splits"]["by_scaffold"]
    assert summary["models"]["tanimoto"]["title"] == "Morgan/Tanimoto SVR"
    Path("new.csv").write_text(f"smiles\n{table['smiles'][0]}\nC1\n")
    rows = qke("predict results new.csv --json").json["rows"]
    expected = pytest.approx(table["smiles"].str.count("[Cc]")[0], abs=1)
    assert [row["prediction"] for row in rows] == [expected, None]


def test_a_wide_table_runs_with_the_maps_that_can(qke, few_baselines):
    cancer = load_breast_cancer(as_frame=True).frame[::5]
    cancer.to_csv("wide.csv", index=False)
    summary = qke("compare wide.csv --target target --folds 2 --reps 1 --json").json
    assert {"z", "zz_linear", "projected"} < summary["models"].keys()
    assert list(summary["left_out"]) == ["ZZ map, full"]
    assert (summary["chosen"]["qubits"], summary["chosen"]["engine"]) == (30, "mps")
    assert summary["models"]["quantum"]["balanced_accuracy"]["mean"] > 0.85
    assert "Left out: ZZ map, full: 30 features" in Path("results/compare/report.md").read_text()


def test_predictions_can_be_scored_again_and_again(results, qke):
    for source, output in [(BATCHES, "a.csv"), ("a.csv", "b.csv"), ("b.csv", "c.csv")]:
        assert qke(f"predict {results} {source} -o {output}").status == 0
    assert pd.read_csv("c.csv").filter(like="prediction").shape[1] == 3


def test_a_table_too_wide_for_any_map_is_refused_unless_reduced(qke, few_baselines):
    rows = np.random.default_rng(0).normal(size=(20, 1001))
    pd.DataFrame(rows).add_prefix("f").assign(y=["a", "b"] * 10).to_csv("wide.csv", index=False)
    command = "compare wide.csv --target y --folds 2 --reps 1"
    qke(command).assert_mistake("need 1001 qubits, and above 1000")
    assert qke(f"{command} --pca 2 --feature-map z --json").json["chosen"]["qubits"] == 2


def test_classes_whose_pairs_exceed_the_memory_are_refused(qke, monkeypatch):
    monkeypatch.setattr("qkernel.models.nested.available_memory", lambda: 10**9)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["a", "b"])
    table.assign(y=[f"kind {i % 500}" for i in range(2000)]).to_csv("many.csv", index=False)
    qke(f"compare many.csv --target y {QUICK}").assert_mistake("2,000 rows in 500 classes needs")


def test_a_cluster_gives_the_local_result(results, qke):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    options |= {"protocol": "tcp://", "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        line = f"compare {results.parents[1]}/table.csv --target outcome {QUICK} --json"
        summary = qke(line, "--scheduler", cluster.scheduler_address).json
        assert cluster.workers[0].state.executed_count > 0
    assert summary["models"] == json.loads((results / "summary.json").read_text())["models"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--dataset breast_cancer --feature-map zz", "--pca"),
        ("--dataset breast_cancer --engine statevector", "--pca"),
        ("--dataset wine --noise brisbane --feature-map zz", "--pca"),
        ("--dataset diabetes", "--task regression"),
        ("--dataset iris --task regression", "numeric target"),
        (f"{BATCHES} --target outcome --task regression", "row 2, column 'outcome'"),
        ("--dataset iris --mitigation rescale", "mitigation needs --noise"),
        ("--dataset iris --noise brisbane --mitigation magic", "mitigation must be one of"),
        ("--dataset iris --noise brisbane --mitigation rescale --kernel projected", "runs no"),
        ("--dataset iris --noise brisbane --engine aer", "pair by pair"),
        ("--dataset iris --landmarks 1", "landmarks must be"),
        ("--dataset iris --pca 5", "pca must be at most 4"),
        ("--dataset iris --metric r2", "metric must be one of balanced_accuracy"),
        ("--dataset iris --folds 1", "folds must be"),
        ("--dataset iris --reps 0", "reps must be"),
        ("--dataset iris --group a", "--group applies to a FILE"),
        (f"{BATCHES}", "needs --target"),
        (f"{BATCHES} --target outcome --group lot", "no column 'lot'"),
        (f"{BATCHES} --target minutes --drop outcome", "--task regression"),
        (f"{BATCHES} --target minutes --drop outcome --task classification", "at least 3 rows"),
        (f"{BATCHES} --target outcome --group minutes --features minutes", "also be a feature"),
    ],
)
def test_mistakes_stop_before_anything_is_written(qke, line, cause):
    qke(f"compare {line}").assert_mistake(cause)
    assert not list(Path().iterdir())
