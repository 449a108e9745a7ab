"""Score each kernel under each preprocessing, with C = 1 and nothing tuned."""

from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from qkernel.feature_maps import AmplitudeMap, AngleMap, FeatureMap, ZZMap
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.models.families import Family, pipeline
from qkernel.models.folds import Fold, corrected_estimate, fold_correlation
from qkernel.models.nested import cross_validate
from qkernel.models.svc import QuantumSVC
from qkernel.models.tasks import PLAIN_ACCURACY
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.spreadsheet import csv_text
from qkernel.reporting.study import Findings, reserved, store_findings
from qkernel.storage import content_hash

STUDY = "iris"
_FOLDS = 5
_REPEATS = 4
_MAPS: dict[str, FeatureMap] = {
    **{f"ZZ × {reps}": ZZMap(reps, "linear") for reps in (1, 2, 3)},
    "Angle": AngleMap(),
    "Amplitude": AmplitudeMap(),
}
_MODELS = {
    **{
        title: QuantumSVC(FidelityKernel(feature_map, bandwidth=1.0, n_jobs=1), scale=False)
        for title, feature_map in _MAPS.items()
    },
    "Linear": SVC(kernel="linear"),
    "Polynomial": SVC(kernel="poly"),
    "RBF": SVC(kernel="rbf"),
    "Sigmoid": SVC(kernel="sigmoid"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    published: bool = False
    """Use the published split and seed, with preprocessing fitted on all rows as it was there."""
    seed: int = 42


def study(settings: Settings | None = None) -> dict[str, Any]:
    """The grid's `cells`, each with its accuracy. Nothing is written."""
    settings = settings or Settings()
    X, y = load_iris(return_X_y=True)
    if settings.published:
        settings = replace(settings, seed=0)
        folds = [Fold(*train_test_split(np.arange(len(y)), train_size=0.75, random_state=0))]
    else:
        outer = RepeatedStratifiedKFold(
            n_splits=_FOLDS, n_repeats=_REPEATS, random_state=settings.seed
        )
        folds = [Fold(train, test) for train, test in outer.split(X, y)]
    grid = {}
    rows = {"features": X}
    cells: list[dict[str, Any]] = []
    for scaled, pca, title in product((False, True), (None, 3, 2), _MODELS):
        name = f"{title} {scaled} {pca}"
        estimator = pipeline(
            _MODELS[title],
            pca=PCA(pca, random_state=0) if pca else None,
            scale=MinMaxScaler() if scaled else None,
        )
        if settings.published:
            rows[name] = estimator[:-1].fit(X).transform(X)
            grid[name] = Family(title, pipeline(_MODELS[title]), reads=name)
        else:
            grid[name] = Family(title, estimator)
        size = _circuit_size(_MAPS.get(title), pca or X.shape[1])
        cells.append({"kernel": title, "scaled": scaled, "pca": pca, **size})
    outcomes = cross_validate(grid, PLAIN_ACCURACY, rows, y, folds)
    tested = sum(len(fold.test) for fold in folds)
    for cell, by_fold in zip(cells, outcomes.values(), strict=True):
        scores = [outcome.metrics["accuracy"] for outcome in by_fold]
        estimate = corrected_estimate(scores, fold_correlation(folds), (0, 1))
        cell |= {"accuracy": estimate["mean"], "correct": round(estimate["mean"] * tested)}
        if len(folds) > 1:
            cell |= {"low": estimate["low"], "high": estimate["high"]}
    return {"settings": asdict(settings), "folds": len(folds), "tested": tested, "cells": cells}


def run(settings: Settings, folders: OutputFolders) -> dict[str, Any]:
    """Store the study and its report in `folders`, and return the summary."""
    from qkernel.studies.iris.report import draw_plots, write_report

    with reserved(folders):
        summary = study(settings)
        findings = Findings(
            summary=summary,
            report=write_report(summary),
            files={"grid.csv": csv_text(pd.DataFrame(summary["cells"]).convert_dtypes())},
            plots=draw_plots(summary),
        )
        used = summary["settings"]
        data_hash = content_hash(*load_iris(return_X_y=True))
        store_findings(folders, Manifest(STUDY, used, used["seed"], data_hash), findings)
    return summary


def _circuit_size(feature_map: FeatureMap | None, n_features: int) -> dict[str, int | None]:
    circuit = feature_map.build(n_features) if feature_map else None
    return {"qubits": circuit and circuit.num_qubits, "depth": circuit and circuit.depth()}
