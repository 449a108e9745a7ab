"""Cluster one table, and compare the result with classical k-means."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from qkernel.checks import check_count
from qkernel.datasets.tables import Table
from qkernel.errors import InputError
from qkernel.kmeans import QuantumKMeans
from qkernel.kmeans.directions import Frame, angles_of
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.markdown import Rows, escape, markdown_table
from qkernel.reporting.spreadsheet import csv_text
from qkernel.reporting.study import Findings, reserved, store_findings
from qkernel.storage import content_hash
from qkernel.studies.kmeans.classical import best_from_starts, classical_kmeans, standardised
from qkernel.studies.kmeans.plots import cluster_plot
from qkernel.studies.kmeans.scores import misplaced, renamed_to_match

STUDY = "kmeans"
MOST_CLUSTERS = 1000
"""The report lists each one, and matching them to classical ones takes cubic time."""
_MANY_PAIRS = 10**6
_FROM_SUMMARY = ("data", "features", "method", "shots", "noise")
_FROM_MODEL = ("n_clusters", "init", "n_init", "max_iter", "tol", "max_qubits")
_REFERENCES = {
    "classical": "Classical k-means, standardised rows",
    "classical_on_directions": "Classical k-means, unit vectors",
    "classes": "Known classes",
}

_log = logging.getLogger(__name__)


def run(name: str, table: Table, model: QuantumKMeans, folders: OutputFolders) -> dict[str, Any]:
    """Fit `model`, whose `random_state` is the study's seed, and store what it found."""
    seed = check_count("random_state", model.random_state, least=0)
    if check_count("n_clusters", model.n_clusters) > MOST_CLUSTERS:
        raise InputError(
            f"this study takes at most {MOST_CLUSTERS:,} clusters, got {model.n_clusters:,}; "
            "lower `n_clusters`, or use QuantumKMeans itself"
        )
    with reserved(folders):
        findings = _findings(name, table, model.fit(table.X))
        recorded = {key: findings.summary[key] for key in _FROM_SUMMARY}
        recorded |= {key: np.array(getattr(model, key)).tolist() for key in _FROM_MODEL}
        data_hash = content_hash(table.X, table.labels)
        store_findings(folders, Manifest(STUDY, recorded, seed, data_hash), findings)
    return findings.summary


def _classical_labels(rows: np.ndarray, units: np.ndarray, model: QuantumKMeans) -> dict[str, Any]:
    """On unit vectors, from the model's very starts. On standardised `rows`, from as many starts
    by the same rule: ours are blind to radius, and would hold back a method that sees it."""
    if len(units) * model.n_clusters > _MANY_PAIRS:  # scikit-learn shows no progress
        _log.info("running classical k-means, twice, to compare with")
    rule = {"init": model.init, "n_init": model.n_init, "random_state": model.random_state}
    on_rows = classical_kmeans(model.n_clusters, model.max_iter, **rule).fit_predict(rows)
    has_direction = units.any(axis=1)
    fit = best_from_starts(units[has_direction], model.starts_, model.max_iter)
    on_units = model.labels_.copy()  # neither method can place a row at the mean
    on_units[has_direction] = renamed_to_match(fit.labels_, on_units[has_direction])
    on_rows = renamed_to_match(on_rows, model.labels_)
    return {"classical": on_rows, "classical_on_directions": on_units}


def _findings(name: str, table: Table, model: QuantumKMeans) -> Findings:
    frame = Frame.of(table.X)
    labels = model.labels_
    units = model.standardised_directions(table.X)
    references = _classical_labels(standardised(table.X, frame), units, model)
    if table.labels is not None:
        references["classes"] = pd.factorize(table.labels)[0]
    summary = {
        "data": name,
        "rows": len(labels),
        "features": table.feature_names,
        "constant_features": np.array(table.feature_names)[frame.scale == 0].tolist(),
        "rows_at_the_mean": int(np.count_nonzero(~units.any(axis=1))),
        "sizes": np.bincount(labels, minlength=model.n_clusters).tolist(),
        "centres": model.cluster_centers_.tolist(),
        "directions": model.directions_.tolist(),
        "cost": model.inertia_,
        "changes": model.changes_,
        "converged": model.converged_,
        "circuits": model.n_circuits_,
        "agreement": {key: _agreement(labels, other) for key, other in references.items()},
        **model.provenance_,
    }
    return Findings(
        summary=summary,
        report=_report(summary),
        files={"labels.csv": csv_text(_labelled(table, model, units, references["classical"]))},
        plots={"clusters.png": cluster_plot(table, model, references["classical"] != labels)},
        job_ids=list(dict.fromkeys(job for part in summary["passes"] for job in part["job_ids"])),
    )


def _agreement(labels: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    differing = int(misplaced(labels, reference).sum())
    return {"ari": adjusted_rand_score(reference, labels), "rows_that_differ": differing}


def _labelled(
    table: Table, model: QuantumKMeans, units: np.ndarray, classical: np.ndarray
) -> pd.DataFrame:
    cosines = np.einsum("ij,ij->i", units, model.directions_[model.labels_])
    columns = {
        "row": np.arange(1, len(units) + 1),
        "cluster": model.labels_,
        "classical_cluster": classical,
        "distance": (1 - cosines).clip(0).round(9),
    }
    if units.shape[1] == 2:
        degrees = np.degrees(angles_of(units)).round(6)
        columns["degrees"] = np.where(units.any(axis=1), degrees, np.nan)
    if table.labels is not None:
        columns["class"] = table.labels
    return pd.DataFrame(columns)


def agreement_rows(summary: dict[str, Any]) -> Rows:
    rows = [
        [_REFERENCES[key], f"{scores['ari']:.3f}", f"{scores['rows_that_differ']:,}"]
        for key, scores in summary["agreement"].items()
    ]
    return [["Agreement with", "ARI", "Rows that differ"], *rows]


def description(summary: dict[str, Any]) -> list[str]:
    """Plain sentences on what was found, and how."""
    ending = "settled" if summary["converged"] else "had not settled"
    lines = [
        f"{summary['data']}: {summary['rows']:,} rows in clusters of "
        f"{', '.join(map(str, summary['sizes']))}, at cost {summary['cost']:.4f}. "
        f"The best start {ending} after {len(summary['changes'])} pass(es).",
        f"Method {summary['method']}: {summary['circuits']:,} circuits of {summary['qubits']} "
        f"qubit(s), {summary['shots'] or 'no'} shots. {_origin(summary)}.",
    ]
    if summary["constant_features"]:
        lines.append(f"Constant, and so ignored: {', '.join(summary['constant_features'])}.")
    if count := summary["rows_at_the_mean"]:
        lines.append(f"{count} row(s) at the mean have no direction, and are put in cluster 0.")
    return lines


def _origin(summary: dict[str, Any]) -> str:
    if summary["passes"]:
        from qkernel.devices.request import describe_run

        return describe_run(*summary["passes"])
    if summary["noise"]:
        from qkernel.noise.source import describe_noise

        return f"Simulated with {describe_noise(summary['noise'])}"
    return "Probabilities are from the closed form"


def _report(summary: dict[str, Any]) -> list[str]:
    centres = [["Cluster", "Rows", *summary["features"]]]
    for label, centre in enumerate(summary["centres"]):
        centres.append([str(label), f"{summary['sizes'][label]:,}", *(f"{x:.4g}" for x in centre)])
    return [
        "# Quantum k-means",
        *map(escape, description(summary)),
        "The cost is the sum of 1 − cos Δ, where Δ is the angle between a row and its centroid, "
        "seen from the mean after standardising each column.",
        "## Centres",
        markdown_table(centres),
        "## Agreement",
        markdown_table(agreement_rows(summary)),
        "Classical k-means has as many starts and passes: on unit vectors the very same starts, "
        "and on standardised rows ones drawn by the same rule. It stops when no label changes.",
        "ARI is the adjusted Rand index: 1 for equal partitions, about 0 for unrelated ones. This "
        "method ignores a row's distance from the mean. Where it agrees with classical k-means on "
        "unit vectors but not on standardised rows, that distance is what it has missed. It "
        "offers no quantum speed-up.",
    ]
