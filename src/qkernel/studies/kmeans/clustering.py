"""Cluster one table, and compare the result with classical k-means."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.cluster import KMeans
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


@dataclass(frozen=True)
class Settings:
    model: QuantumKMeans
    seed: int = 42


def run(name: str, table: Table, settings: Settings, folders: OutputFolders) -> dict[str, Any]:
    with reserved(folders):
        findings = cluster(name, table, settings)
        recorded = {key: findings.summary[key] for key in _FROM_SUMMARY}
        recorded |= {key: np.array(getattr(settings.model, key)).tolist() for key in _FROM_MODEL}
        data_hash = content_hash(table.X, table.labels)
        store_findings(folders, Manifest(STUDY, recorded, settings.seed, data_hash), findings)
    return findings.summary


def cluster(name: str, table: Table, settings: Settings) -> Findings:
    if (count := check_count("n_clusters", settings.model.n_clusters)) > MOST_CLUSTERS:
        raise InputError(
            f"this study takes at most {MOST_CLUSTERS:,} clusters, got {count:,}; lower "
            "--clusters, or use QuantumKMeans itself"
        )
    model = clone(settings.model).set_params(random_state=settings.seed).fit(table.X)
    frame, labels = Frame.of(table.X), model.labels_
    units = model.standardised_directions(table.X)
    if len(units) * count > _MANY_PAIRS:  # scikit-learn shows no progress
        _log.info("running classical k-means, twice, to compare with")
    classical = KMeans(model.n_clusters, n_init=model.n_init, random_state=settings.seed)
    references = {
        "classical": renamed_to_match(classical.fit_predict(frame.standardised(table.X)), labels),
        "classical_on_directions": classical.fit_predict(units),
    }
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
    return {
        "ari": float(adjusted_rand_score(reference, labels)),
        "rows_that_differ": int(misplaced(labels, reference).sum()),
    }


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
    if constant := summary["constant_features"]:
        lines.append(f"Constant, and so ignored: {', '.join(constant)}.")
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
    centres = [
        [str(label), f"{size:,}", *(f"{value:.4g}" for value in centre)]
        for label, (size, centre) in enumerate(
            zip(summary["sizes"], summary["centres"], strict=True)
        )
    ]
    return [
        "# Quantum k-means",
        *map(escape, description(summary)),
        "The cost is the sum of 1 − cos Δ, where Δ is the angle between a row and its centroid, "
        "seen from the mean after standardising each column.",
        "## Centres",
        markdown_table([["Cluster", "Rows", *summary["features"]], *centres]),
        "## Agreement",
        markdown_table(agreement_rows(summary)),
        "ARI is the adjusted Rand index: 1 for equal partitions, about 0 for unrelated ones. This "
        "method ignores a row's distance from the mean. Where it agrees with classical k-means on "
        "unit vectors but not on standardised rows, that distance is what it has missed. It "
        "offers no quantum speed-up.",
    ]
