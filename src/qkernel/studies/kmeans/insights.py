"""The eight experiments, original against corrected."""

from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from qkernel.checks import check_count
from qkernel.datasets.clusters import arcs
from qkernel.progress import progress
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.markdown import Rows, markdown_table
from qkernel.reporting.spreadsheet import csv_text
from qkernel.reporting.study import Findings, reserved, store_findings
from qkernel.storage import content_hash
from qkernel.studies.kmeans.claims import CLAIMS
from qkernel.studies.kmeans.insight_plots import fold_plot, overview_plot
from qkernel.studies.kmeans.readings import READERS
from qkernel.studies.kmeans.trials import Case, Trial, run_case

STUDY = "kmeans_insights"


def run(folders: OutputFolders, states: int = 50, seed: int = 42) -> dict[str, Any]:
    """Run each setting, method and size from `states` random states, and store the findings."""
    check_count("states", states)
    manifest = Manifest(STUDY, {"states": states}, seed, content_hash(arcs().X))
    # scikit-learn's threads would only wait for each other, over thousands of tiny fits.
    with reserved(folders), threadpool_limits(1, "openmp"):
        findings = _investigate(states, seed)
        store_findings(folders, manifest, findings)
    return findings.summary


def _investigate(states: int, seed: int) -> Findings:
    cases = dict.fromkeys(case for claim in CLAIMS for case in claim.cases)
    results = {case: run_case(case, states, seed) for case in progress(cases, "settings")}
    report = ["# Eight observations on rotational k-means", _introduction(states)]
    insights, records, by_claim = [], [], []
    for number, (claim, read) in enumerate(zip(CLAIMS, READERS, strict=True), 1):
        trials = {f"{c.algorithm.name}: {c.label}": results[c][0] for c in claim.cases}
        by_claim.append(trials)
        text, details, table = read(trials, seed)
        insight = {"number": number, "topic": claim.topic, "claim": claim.published}
        insights.append(insight | {"measurement": text, "cause": claim.cause, "details": details})
        pairs = [(case, trial) for case in claim.cases for trial in results[case]]
        records += [
            {"insight": number, "algorithm": case.algorithm.name, "setting": case.label, **record}
            for case, trial in pairs
            for record in trial.records()
        ]
        report += [
            f"## {number}. {claim.topic}",
            f"**Published claim.** {claim.published}",
            f"**Measurement.** {text}",
            f"**Cause.** {claim.cause}",
            markdown_table(_table(pairs)),
            markdown_table(table) if table else "",
        ]
    return Findings(
        summary={"states": states, "insights": insights},
        report=report,
        files={"measurements.csv": csv_text(pd.DataFrame(records).round(6))},
        plots={"fold.png": fold_plot(seed), "insights.png": overview_plot(by_claim)},
    )


def _introduction(states: int) -> str:
    return (
        "The claims are the QHAna project's, from its notes on quantum k-means. Its costume data "
        "are not shipped, so they are tested on two opposite arcs of 140°, turned by 30° unless "
        'stated. "Original" is a model of its program, and "corrected" is `QuantumKMeans`. '
        'Under "same start" it has the original\'s one start, passes and rule for stopping; '
        "otherwise, unless stated, its own ten starts by k-means++.\n\n"
        f"Each line of a table is the mean over {states} random states for each of three "
        "methods. Three figures in a cell are for negative rotation, destructive interference and "
        "state preparation, which is also how `measurements.csv` splits every figure. Wrong rows "
        "are counted after the best renaming of the clusters, and ARI is the adjusted Rand index. "
        "Passes are those of the start that was kept; circuits and shots are those of all starts. "
        "The text quotes the runs on 40 rows, and where the base is varied, the two methods that "
        "heed it."
    )


def _table(pairs: list[tuple[Case, Trial]]) -> Rows:
    header = ["Rows", "Algorithm", "Setting", "Wrong", "Collapsed", "ARI", "Passes", "Partitions"]
    rows = [
        [
            str(len(trial.table.X)),
            case.algorithm.name,
            case.label,
            " / ".join(f"{mean:.1f}" for mean in trial.measures["wrong"].mean(axis=1)),
            " / ".join(f"{mean:.0%}" for mean in trial.measures["collapsed"].mean(axis=1)),
            f"{trial.mean('ari'):.2f}",
            f"{trial.mean('passes'):.1f}",
            str(trial.partitions()),
            f"{trial.mean('circuits'):,.0f}",
            f"{trial.mean('shots'):,.0f}" if trial.shots_each else "exact",
        ]
        for case, trial in sorted(pairs, key=lambda pair: -len(pair[1].table.X))
    ]
    return [[*header, "Circuits", "Shots"], *rows]
