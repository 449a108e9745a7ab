"""Cross-validate every family, fit the chosen quantum model, and store the findings."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import Pipeline

from qkernel.checks import check_choice, check_count, check_flag, check_number
from qkernel.datasets.molecules import DESCRIPTORS
from qkernel.datasets.tables import Table
from qkernel.errors import InputError
from qkernel.feature_maps import as_feature_map
from qkernel.feature_maps.base import describe_map
from qkernel.kernels import diagnostics
from qkernel.kernels.mitigation.settings import as_mitigation
from qkernel.models.classical import scale_gamma
from qkernel.models.families import Family, plain_settings
from qkernel.models.folds import Fold, fold_correlation, group_folds, nested_folds
from qkernel.models.nested import cross_validate
from qkernel.models.search import search
from qkernel.models.stored import MODEL_FILE, StoredModel
from qkernel.models.tasks import CLASSIFICATION, regression
from qkernel.noise.resolve import resolve_noise
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.spreadsheet import csv_text
from qkernel.reporting.study import Findings, reserved, store_findings
from qkernel.storage import Content, content_hash
from qkernel.studies.compare.candidates import Settings, classical_families, quantum_families
from qkernel.studies.compare.scoring import BEST_QUANTUM, Contest
from qkernel.studies.compare.targets import LARGEST_VALUE, class_targets, numeric_targets

STUDY = "compare"
_ROWS_DIAGNOSED = 400


@dataclass(frozen=True)
class Comparison:
    """What `compare` found."""

    summary: dict[str, Any]
    """Plain data: the `models` with their scores, the `difference` and its `verdict`, and more."""
    model: Pipeline
    """The quantum candidate that validated best, fitted on all rows. It numbers the classes."""
    stored: StoredModel
    """Its plain form, which has the classes' names."""
    contest: Contest
    y: np.ndarray
    gram: np.ndarray
    """The model's kernel, without shots, on a sample of the rows that is sorted by target."""
    gram_labels: np.ndarray


@dataclass(frozen=True)
class _Plan:
    y: np.ndarray
    classes: list[str] | None
    rows: dict[str, np.ndarray]
    groups: np.ndarray | None
    folds: list[Fold]
    families: dict[str, Family]
    left_out: dict[str, str]


def compare(table: Table, settings: Settings | None = None) -> Comparison:
    """Tune and score quantum and classical models on a labelled table. Nothing is written.

    Args:
        table: The rows, their labels and any groups.
        settings: The defaults of `qke compare` if unset.

    >>> from qkernel.datasets.builtin import load_dataset
    >>> quick = Settings(kernel="projected", reps=[1], folds=2)
    >>> compare(load_dataset("moons"), quick).summary["difference"]["verdict"]
    'no detectable difference'
    """
    settings = settings or Settings()
    return _carry_out(_plan(table, settings), table, settings)


def run(dataset: str, table: Table, settings: Settings, folders: OutputFolders) -> dict[str, Any]:
    """Store the comparison, its report and its model in `folders`, and return the summary."""
    from qkernel.studies.compare.plots import draw_plots
    from qkernel.studies.compare.report import write_report

    plan = _plan(table, settings)
    with reserved(folders):
        comparison = _carry_out(plan, table, settings)
        summary = {"dataset": dataset, **comparison.summary}
        findings = Findings(
            summary=summary,
            report=write_report(summary),
            files=stored_files(comparison.contest, comparison.stored, table),
            plots=draw_plots(comparison),
        )
        data_hash = content_hash(*plan.rows.values(), plan.y, plan.classes, plan.groups)
        manifest = Manifest(STUDY, summary["settings"], settings.seed, data_hash)
        store_findings(folders, manifest, findings)
    return summary


def stored_files(contest: Contest, model: StoredModel, table: Table) -> dict[str, Content]:
    files: dict[str, Content] = {"folds.csv": csv_text(contest.fold_table())}
    if model.obstacle:
        warnings.warn(f"no model is stored for qke predict: {model.obstacle}", stacklevel=2)
    else:
        files[MODEL_FILE] = model.to_dict()
    if table.molecules and table.molecules.dropped:
        files["dropped.csv"] = csv_text(pd.DataFrame(table.molecules.dropped))
    return files


def describe_data(table: Table, y: np.ndarray, classes: list[str] | None) -> dict[str, Any]:
    target: dict[str, Any]
    if classes:
        target = {"classes": dict(zip(classes, np.bincount(y).tolist(), strict=True))}
    else:
        target = {"target": {"mean": float(y.mean()), "deviation": float(y.std())}}
    return {
        "rows": len(y),
        "features": table.feature_names,
        **target,
        "dropped": [row._asdict() for row in table.molecules.dropped] if table.molecules else [],
    }


def final_model(
    contest: Contest, table: Table, y: np.ndarray, classes: list[str] | None
) -> tuple[Pipeline, StoredModel, dict[str, Any]]:
    """The best quantum candidate fitted on all rows, its plain form, and its description."""
    name = contest.best_quantum()
    family = contest.best_candidate(name)
    model = search(family, contest.task, table.X, y).model
    smiles = table.molecules.column if table.molecules else None
    columns = table.feature_names[len(DESCRIPTORS) if table.molecules else 0 :]
    stored = StoredModel.of(model, classes=classes, columns=columns, smiles=smiles)
    feature_map = as_feature_map(stored.kernel.feature_map)
    description = {
        "model": name,
        **plain_settings(family.grid[0]),
        "bandwidth": None if feature_map.normalises_rows else stored.kernel.bandwidth,
        "kernel": stored.kind,
    }
    weights = feature_map.weight_values(stored.width).tolist()
    if weights:
        description["weights"] = weights
    return model, stored, description


def _plan(table: Table, settings: Settings) -> _Plan:
    """Find every mistake that can be found before the work starts."""
    if table.labels is None or len(table.labels) != len(table.X):
        raise InputError("the table needs one label per row; name its target column")
    is_tame = (np.abs(table.X) < LARGEST_VALUE).all(axis=0)
    if not is_tame.all():
        raise InputError(
            f"column {table.feature_names[is_tame.argmin()]!r} must hold finite numbers "
            f"below {LARGEST_VALUE:g}"
        )
    if not np.ptp(table.X, axis=0).any():
        raise InputError("every row has the same features, so there is nothing to learn from")
    if settings.task is not None:
        check_choice("task", settings.task, ("classification", "regression"))
    if settings.is_regression:
        y = numeric_targets(table.labels)
        classes = None
    else:
        y, classes = class_targets(table.labels, is_asked_for=settings.task is not None)
    check_flag("train_kernel", settings.train_kernel)
    if settings.landmarks is not None:
        check_count("landmarks", settings.landmarks, least=2)
    check_number("psd_epsilon", settings.psd_epsilon, low=0)
    if settings.max_qubits is not None:
        check_count("max_qubits", settings.max_qubits)
    rows = {"features": table.X}
    groups = table.groups
    if table.molecules:
        rows["fingerprints"] = table.molecules.fingerprints()
        groups = table.molecules.scaffolds() if groups is None else groups
    if groups is not None:
        groups, _ = pd.factorize(np.asarray(groups), use_na_sentinel=False)
    folds = _folds(y, groups, settings)
    if settings.pca is not None:
        check_count("pca", settings.pca, most=min(table.X.shape[1], *(len(f.train) for f in folds)))
    families = classical_families(settings, with_fingerprints="fingerprints" in rows)
    quantum, left_out = quantum_families(settings, table.X)
    return _Plan(y, classes, rows, groups, folds, families | quantum, left_out)


def _folds(y: np.ndarray, groups: np.ndarray | None, settings: Settings) -> list[Fold]:
    counts = check_count("folds", settings.folds, least=2), check_count("repeats", settings.repeats)
    strata = np.zeros(len(y), int) if settings.is_regression else y
    if groups is None:
        return nested_folds(strata, *counts, settings.seed)
    if settings.is_regression and groups.max() < 2:
        raise InputError(f"the rows form only {groups.max() + 1} group(s), and splits need three")
    folds = group_folds(strata, groups, *counts, settings.seed)
    if settings.is_regression and fold_correlation(folds) >= 1:  # its intervals would be endless
        raise InputError("every split tests the same groups; raise `repeats`, or use finer groups")
    return folds


def _carry_out(plan: _Plan, table: Table, settings: Settings) -> Comparison:
    task = regression(float(plan.y.std())) if settings.is_regression else CLASSIFICATION
    outcomes = cross_validate(plan.families, task, plan.rows, plan.y, plan.folds)
    contest = Contest(plan.families, task, plan.folds, outcomes)
    model, stored, chosen = final_model(contest, table, plan.y, plan.classes)

    sample = np.random.default_rng(settings.seed).permutation(len(plan.y))[:_ROWS_DIAGNOSED]
    sample = sample[np.argsort(plan.y[sample], kind="stable")]
    estimate = stored.kernel.estimate(stored.project(table.X[sample]))
    rbf = _tuned_rbf(contest, table.X[sample], plan.y[sample])
    # Only the entries of a plain fidelity kernel are shares of shots.
    is_counted = stored.kind == "fidelity" and settings.mitigation is None
    shots = (settings.shots or 1024) if is_counted else None
    simulation = ("qubits", "engine", "discarded_weight")
    contenders = contest.names(quantum=True)
    champion = BEST_QUANTUM if len(contenders) > 1 else contenders[0]
    summary = {
        **describe_data(table, plan.y, plan.classes),
        "settings": _describe_settings(settings, stored),
        "splits": {
            "count": len(plan.folds),
            "groups": None if plan.groups is None else int(plan.groups.max()) + 1,
            "by_scaffold": plan.groups is not None and table.groups is None,
            "correlation": fold_correlation(plan.folds),
        },
        "models": {name: contest.summary(name) for name in [*plan.families, champion]},
        "left_out": plan.left_out,
        "difference": contest.difference(champion, contest.best_classical()),
        "chosen": chosen | {k: v for k, v in estimate.provenance.items() if k in simulation},
        "diagnostics": _diagnose(estimate.values, rbf, plan.y[sample], shots),
    }
    return Comparison(summary, model, stored, contest, plan.y, estimate.values, plan.y[sample])


def _describe_settings(settings: Settings, model: StoredModel) -> dict[str, Any]:
    return vars(settings) | {
        "task": settings.task or "classification",
        "feature_map": settings.feature_map
        and describe_map(as_feature_map(settings.feature_map), model.width),
        "mitigation": settings.mitigation and asdict(as_mitigation(settings.mitigation)),
        "reps": settings.reps and list(settings.reps),
        "noise": None if settings.noise is None else resolve_noise(settings.noise).description,
    }


def _tuned_rbf(contest: Contest, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The Gram matrix of these rows, under the RBF candidate that validated best."""
    family = contest.best_candidate("rbf")
    rows = clone(family.estimator)[:-1].fit_transform(X, y)
    gamma = family.grid[0]["relative_bandwidth"] ** 2 * scale_gamma(rows)
    return rbf_kernel(rows, gamma=gamma)


def _diagnose(
    quantum: np.ndarray, rbf: np.ndarray, y: np.ndarray, shots: int | None
) -> dict[str, Any]:
    is_continuous = y.dtype.kind == "f"

    def figures(gram: np.ndarray) -> dict[str, Any]:
        return {
            "target_alignment": diagnostics.target_alignment(gram, y, continuous=is_continuous),
            "effective_rank": diagnostics.effective_rank(gram),
            "spectrum": diagnostics.kernel_spectrum(gram)[:50].tolist(),
            **asdict(diagnostics.off_diagonal_spread(gram)),
        }

    spread = diagnostics.off_diagonal_spread(quantum)
    return {
        "rows": len(y),
        "quantum": figures(quantum),
        "rbf": figures(rbf),
        "shots": shots,
        "shot_variance": shots and spread.shot_variance(shots),
        "shots_needed": shots and spread.shots_needed(),
        "geometric_difference": diagnostics.geometric_difference(rbf, quantum),
    }
