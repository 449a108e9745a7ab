import json
from pathlib import Path

import pandas as pd
import pytest


def test_a_table_is_labelled_in_its_own_order(qke):
    rows = ["1,5,7,=a", "9,1,7,b", "2,5,7,=a", "8,1,7,b", "5,3,7,b"]
    Path("t.csv").write_text("\n".join(["x,*y*,same,kind", *rows]))
    summary = qke("kmeans t.csv --target kind --json").json
    assert (summary["constant_features"], summary["rows_at_the_mean"]) == (["same"], 1)
    labels = pd.read_csv("results/kmeans/labels.csv")
    a, b, *rest = labels["cluster"]
    assert a != b and rest == [a, b, 0]
    assert labels["class"][0] == "'=a"
    assert labels["distance"].sum() == pytest.approx(summary["cost"])
    assert r"\*y\*" in Path("results/kmeans/report.md").read_text()
    assert Path("plots/kmeans/clusters.png").exists()
    assert qke("verify results/kmeans").status == 0


def test_an_equal_run_stores_equal_files(qke):
    for _ in range(2):
        finished = qke("kmeans --dataset three-arcs --shots 100 --noise brisbane")
    assert "clusters of 20, 20, 20" in finished.out and "Simulated with brisbane" in finished.out
    assert not Path("results/kmeans/earlier").exists()


def test_the_comparison_shows_what_radius_would_have_told(qke):
    agreement = qke("kmeans --dataset line --json").json["agreement"]
    assert agreement["classical"] == agreement["classes"]
    assert agreement["classes"]["ari"] < 0.7


def test_classical_k_means_gets_the_same_poor_start(qke):
    wrong = []
    for seed in range(4):
        line = f"kmeans --init random --n-init 1 --max-iter 2 --seed {seed} --json"
        agreement = qke(line).json["agreement"]
        assert agreement["classical_on_directions"]["rows_that_differ"] <= 2
        wrong.append(agreement["classes"]["rows_that_differ"])
    assert max(wrong) > 4


@pytest.mark.parametrize(
    ("table", "cause"),
    [("x,y\n1,2\n", "1 sample"), ("x,y\n1,2\n1,2\n", "all rows are equal")],
)
def test_tables_that_cannot_be_clustered(qke, table, cause):
    Path("t.csv").write_text(table)
    qke("kmeans t.csv").assert_mistake(cause)


def test_the_target_has_no_say_in_the_clusters(qke):
    Path("t.csv").write_text("x,y,kind\n1,5,a\n9,1,b\n2,6,a.\n8,1,b\n")
    assert qke("kmeans t.csv --target kind --json").json["sizes"] == [2, 2]


def test_one_feature(qke):
    Path("t.csv").write_text("x\n1.5\n2\n8\n9\n9.5\n")
    assert sorted(qke("kmeans t.csv --json").json["sizes"]) == [2, 3]


def test_backend(qke, ibm):
    line = "kmeans --backend ibm_manila --n-init 1 --max-qubits 5 --shots 50 --no-twirling"
    assert qke(f"{line} --dry-run --json").json["circuits"] == 100 * 80
    assert qke(f"{line} --dry-run --json --no-pack").json["circuits"] == 100 * 16
    qke(f"{line} --max-qpu-seconds 30 --quiet").assert_mistake("--max-iter")
    assert not ibm.jobs
    assert "Measured on ibm_manila" in qke(f"{line} --max-iter 2").out
    manifest = json.loads(Path("results/kmeans/MANIFEST.json").read_text())
    assert manifest["job_ids"] == ["job000", "job001"]


def test_insights(qke):
    insights = qke("kmeans --insights --states 2 --json").json["insights"]
    report = Path("results/kmeans_insights/report.md").read_text()
    assert len(insights) == 8
    assert all(
        item[key] in report for item in insights for key in ("claim", "measurement", "cause")
    )
    assert "agree on 100% of rows" in insights[1]["measurement"]
    assert all(0.6 < record["error"] < 1.5 for record in insights[1]["details"])
    assert "4.0 rows, at 92°, 99°, -88° and -81°" in insights[6]["measurement"]
    assert "100% from mirrored centroids" in insights[7]["measurement"]
    table = pd.read_csv("results/kmeans_insights/measurements.csv")
    for _, experiment in table.groupby("insight"):
        assert set(experiment["algorithm"]) >= {"original", "corrected"}
        assert set(experiment["rows"]) >= {25, 40} and experiment["method"].nunique() == 3
    assert qke("verify results/kmeans_insights").status == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("missing.csv", "missing.csv"),
        ("--clusters 41", "41 clusters need at least as many rows"),
        ("--clusters 1001", "at most 1,000 clusters, got 1,001; lower --clusters"),
        ("--clusters 0", "n_clusters must be a whole number"),
        ("--dataset iris --method negative-rotation", "at most 2 features"),
        ("--dataset iris --rotation 0", "--rotation applies only to the arcs"),
        ("--no-header", "--header needs a FILE"),
        ("--states 3", "--states needs --insights"),
        ("--insights --states 0", "states must be a whole number"),
        ("--insights --shots 10", "--shots does not apply to --insights"),
        ("--insights --dry-run", "--dry-run needs --backend"),
        ("t.csv --insights", "not allowed with"),
        ("--backend aer --noise brisbane", "give only one"),
    ],
)
def test_mistakes(qke, flags, cause):
    qke(f"kmeans {flags}").assert_mistake(cause)
