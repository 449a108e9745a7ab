"""Cross-validate every family, fit the chosen models, and store the findings."""

import warnings
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import confusion_matrix
from sklearn.metrics.pairwise import rbf_kernel

from qkernel.checks import check_choice, check_count, check_flag, check_number, check_positive
from qkernel.datasets.columns import listing
from qkernel.datasets.repeats import joined, repeat_groups
from qkernel.datasets.tables import Table
from qkernel.errors import InputError
from qkernel.feature_maps import as_feature_map
from qkernel.feature_maps.base import describe_map
from qkernel.kernels import diagnostics
from qkernel.kernels.mitigation.settings import as_mitigation
from qkernel.models.classical import scale_gamma
from qkernel.models.encoding import encoded_widths
from qkernel.models.families import Family
from qkernel.models.folds import Fold, fold_correlation, group_folds, nested_folds
from qkernel.models.nested import cross_validate
from qkernel.models.scaling import check_scale
from qkernel.models.stored import MODEL_FILE, StoredModel
from qkernel.models.tasks import CLASSIFICATION, Task, regression
from qkernel.noise.resolve import resolve_noise
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.html import embedded, html_page
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.spreadsheet import csv_text
from qkernel.reporting.study import Findings, reserved, store_findings
from qkernel.storage import Content, content_hash
from qkernel.studies.compare.baselines import classical_families, classical_landmarks
from qkernel.studies.compare.candidates import quantum_families
from qkernel.studies.compare.estimators import TableClassifier, TableModel, TableRegressor
from qkernel.studies.compare.final import FinalModels, final_models
from qkernel.studies.compare.prediction import Predictor
from qkernel.studies.compare.report import TITLE, write_report
from qkernel.studies.compare.result import Comparison
from qkernel.studies.compare.saved import SavedModels
from qkernel.studies.compare.scoring import BEST_QUANTUM, Contest
from qkernel.studies.compare.settings import Settings
from qkernel.studies.compare.targets import LARGEST_VALUE, class_targets, numeric_targets
from qkernel.studies.compare.training import Training

STUDY = "compare"
_ROWS_DIAGNOSED = 400


@dataclass(frozen=True)
class _Plan:
    y: np.ndarray
    training: Training
    task: Task
    rows: dict[str, np.ndarray]
    groups: np.ndarray | None
    n_copies: int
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
    """Store the comparison, its report and its models in `folders`, and return the summary."""
    return compare_and_store(dataset, table, settings, folders).summary


def compare_and_store(
    dataset: str, table: Table, settings: Settings, folders: OutputFolders
) -> Comparison:
    """As `run`, but it returns all that was found."""
    from qkernel.studies.compare.plots import LEAD, draw_plots

    plan = _plan(table, settings)
    with reserved(folders):
        comparison = _carry_out(plan, table, settings)
        summary = {"dataset": dataset, **comparison.summary}
        plots = draw_plots(comparison)
        figures = embedded(plots)
        page = [*write_report(summary, figures.pop(LEAD)), "## Figures", *figures.values()]
        files = stored_files(comparison.contest, comparison.saved, table)
        files["out_of_fold.csv"] = csv_text(comparison.out_of_fold)
        files["report.html"] = html_page(f"{dataset}: {TITLE}", page)
        report = write_report(summary, plots[LEAD].figure(folders.plot_link(LEAD)))
        findings = Findings(summary=summary, report=report, files=files, plots=plots)
        data_hash = content_hash(*plan.rows.values(), plan.y, plan.training.classes, plan.groups)
        manifest = Manifest(STUDY, summary["settings"], settings.seed, data_hash)
        store_findings(folders, manifest, findings)
    return replace(comparison, summary=summary)


def stored_files(contest: Contest, saved: SavedModels, table: Table) -> dict[str, Content]:
    files: dict[str, Content] = {"folds.csv": csv_text(contest.fold_table())}
    obstacle = saved.quantum.obstacle
    if obstacle:
        warnings.warn(f"no model is stored for qke predict: {obstacle}", stacklevel=2)
    else:
        files[MODEL_FILE] = saved.to_dict()
    if table.dropped:
        files["dropped.csv"] = csv_text(pd.DataFrame(_dropped(table)))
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
        "target_name": table.target or "target",
        **target,
        "dropped": _dropped(table),
    }


def _dropped(table: Table) -> list[dict[str, Any]]:
    if table.molecules:
        return [row._asdict() for row in table.dropped]
    return [{"row": row, "reason": reason} for row, _, reason in table.dropped]


def _plan(table: Table, settings: Settings) -> _Plan:
    """Find every mistake that can be found before the work starts."""
    _check_table(table)
    _check_settings(settings)
    assert table.labels is not None
    if settings.is_regression:
        y = numeric_targets(table.labels)
        classes = None
        task = regression(float(y.std()))
    else:
        y, classes = class_targets(table.labels, is_asked_for=settings.task is not None)
        task = CLASSIFICATION
    task = task.decided_by(settings.metric)

    training = Training.of(table, y, classes)
    rows = {"features": np.asarray(table.X, dtype=float)}
    groups = table.groups
    copies: np.ndarray | None
    if table.molecules:
        rows["fingerprints"] = table.molecules.fingerprints()
        groups = table.molecules.scaffolds() if groups is None else groups
        copies = table.molecules.identities()
    else:
        copies = repeat_groups(table.X)
    n_copies = 0 if copies is None else len(y) - len(np.unique(copies))
    groups = joined(groups, copies)
    folds = _folds(y, groups, settings, n_copies)

    encoder = training.encoder()
    # Only to check what the maps will be given. Each fold fits an encoder of its own.
    encoded = clone(encoder).fit(table.X, y).transform(table.X) if encoder else rows["features"]
    sizes = [len(fold.train) for fold in folds]
    if settings.pca is not None:
        check_count("pca", settings.pca, most=min(encoded.shape[1], *sizes))
    classical = classical_families(settings, max(sizes), with_fingerprints=len(rows) > 1)
    quantum, left_out = quantum_families(settings, encoded)
    families = {
        name: replace(family, races=True, encoder=encoder if family.reads == "features" else None)
        for name, family in (classical | quantum).items()
    }
    return _Plan(y, training, task, rows, groups, n_copies, folds, families, left_out)


def _check_table(table: Table) -> None:
    if table.labels is None or len(table.labels) != len(table.X):
        raise InputError("the table needs one label per row; name its target column")
    is_wild = (np.abs(table.X) >= LARGEST_VALUE).any(axis=0) | np.isnan(table.X).all(axis=0)
    if is_wild.any():
        names = [table.feature_names[place] for place in np.flatnonzero(is_wild)]
        raise InputError(
            f"column {listing(names)} must hold finite numbers below {LARGEST_VALUE:g}"
        )
    if (pd.DataFrame(table.X).nunique(dropna=False) < 2).all():
        raise InputError("every row has the same features, so there is nothing to learn from")


def _check_settings(settings: Settings) -> None:
    if settings.task is not None:
        check_choice("task", settings.task, ("classification", "regression"))
    check_flag("train_kernel", settings.train_kernel)
    check_scale(settings.scale)
    if settings.bandwidth not in (None, "auto"):
        check_positive("bandwidth", settings.bandwidth)
    if settings.landmarks is not None:
        check_count("landmarks", settings.landmarks, least=2)
    check_number("psd_epsilon", settings.psd_epsilon, low=0)
    if settings.max_qubits is not None:
        check_count("max_qubits", settings.max_qubits)


def _folds(
    y: np.ndarray, groups: np.ndarray | None, settings: Settings, n_copies: int
) -> list[Fold]:
    counts = check_count("folds", settings.folds, least=2), check_count("repeats", settings.repeats)
    strata = np.zeros(len(y), int) if settings.is_regression else y
    if groups is None:
        return nested_folds(strata, *counts, settings.seed)
    try:
        if settings.is_regression and groups.max() < 2:
            raise InputError(f"the rows form only {groups.max() + 1} group(s), and splits need 3")
        return group_folds(strata, groups, *counts, settings.seed)
    except InputError as error:
        if not n_copies:
            raise
        note = f"{n_copies:,} rows are copies of others, and share their groups"
        raise InputError(f"{error} ({note})") from error


def _carry_out(plan: _Plan, table: Table, settings: Settings) -> Comparison:
    classes = plan.training.classes
    outcomes = cross_validate(plan.families, plan.task, plan.rows, plan.y, plan.folds)
    n_groups = None if plan.groups is None else int(plan.groups.max()) + 1
    contest = Contest(plan.families, plan.task, plan.folds, outcomes, plan.groups)
    final = final_models(contest, plan.training, plan.rows)
    stored = final.saved.quantum

    sample = np.random.default_rng(settings.seed).permutation(len(plan.y))[:_ROWS_DIAGNOSED]
    sample = sample[np.argsort(plan.y[sample], kind="stable")]
    encoded = _encoded(final, plan.rows["features"][sample])
    estimate = stored.kernel.estimate(stored.project(encoded))
    # Only the entries of a plain fidelity kernel are shares of shots.
    is_counted = stored.kind == "fidelity" and settings.mitigation is None
    shots = (settings.shots or 1024) if is_counted else None
    simulation = ("qubits", "engine", "discarded_weight")
    contenders = contest.names(quantum=True)
    champion = BEST_QUANTUM if len(contenders) > 1 else contenders[0]
    sides = {"quantum": champion, "classical": contest.best_classical()}
    n_training = max(len(fold.train) for fold in plan.folds)
    summary = {
        **describe_data(table, plan.y, classes),
        "columns": _describe_columns(plan.training),
        "columns_left_out": dict(table.left_out),
        "settings": _describe_settings(settings, stored) | {"metric": plan.task.criterion},
        "splits": {
            "count": len(plan.folds),
            "groups": n_groups,
            "by_scaffold": table.molecules is not None and table.groups is None,
            "copies": plan.n_copies,
            "test_rows": [len(fold.test) for fold in plan.folds],
            "correlation": fold_correlation(plan.folds),
        },
        "classical_landmarks": classical_landmarks(settings, n_training),
        "models": {name: contest.summary(name) for name in [*plan.families, champion]},
        "left_out": plan.left_out,
        **contest.differences(champion),
        **_confusion(contest, sides, plan.y, classes),
        "chosen": final.chosen | {k: v for k, v in estimate.provenance.items() if k in simulation},
        "chosen_classical": final.chosen_classical,
        "diagnostics": _diagnose(
            estimate.values, _tuned_rbf(contest, encoded), plan.y[sample], shots
        ),
    }
    return Comparison(
        summary=summary,
        model=_estimator(final.quantum),
        classical_model=_estimator(final.classical),
        out_of_fold=_out_of_fold(contest, sides, table, plan),
        saved=final.saved,
        contest=contest,
        y=plan.y,
        gram=estimate.values,
        gram_labels=plan.y[sample],
    )


def _encoded(final: FinalModels, X: np.ndarray) -> np.ndarray:
    pipeline: Any = final.quantum.model
    return pipeline["encode"].transform(X) if "encode" in pipeline.named_steps else X


def _estimator(predictor: Predictor) -> TableModel:
    classes = predictor.training.classes
    return TableClassifier(predictor, np.array(classes)) if classes else TableRegressor(predictor)


def _out_of_fold(
    contest: Contest, sides: dict[str, str], table: Table, plan: _Plan
) -> pd.DataFrame:
    tested = contest.tested_rows()
    values = {"true": plan.y[tested]}
    values |= {f"{side}_prediction": contest.predictions(name) for side, name in sides.items()}
    if plan.training.classes:
        values = {key: np.array(plan.training.classes)[one] for key, one in values.items()}
    sizes = [len(fold.test) for fold in plan.folds]
    places = {
        "row": tested if table.rows is None else table.rows[tested],
        "fold": np.repeat(np.arange(len(sizes)) + 1, sizes),
    }
    return pd.DataFrame(places | values).sort_values(["row", "fold"], ignore_index=True)


def _confusion(
    contest: Contest, sides: dict[str, str], y: np.ndarray, classes: list[str] | None
) -> dict[str, Any]:
    """Over the test rows of all folds. A matrix has a row for each true class."""
    if not classes:
        return {}
    confusion = {}
    recall = {}
    for side, name in sides.items():
        matrix = confusion_matrix(y[contest.tested_rows()], contest.predictions(name))
        confusion[side] = matrix.tolist()
        shares = matrix.diagonal() / matrix.sum(axis=1)
        recall[side] = dict(zip(classes, shares.tolist(), strict=True))
    return {"confusion": confusion, "recall": recall}


def _describe_columns(training: Training) -> list[dict[str, Any]]:
    assert training.X is not None
    columns = training.features
    widths = encoded_widths(columns, len(training.classes or ()))
    gaps = np.isnan(training.X).sum(axis=0).tolist()
    return [
        {
            "name": column.name,
            "kind": column.kind,
            "levels": len(column.levels),
            "date_format": column.date_format,
            "missing": gaps[place],
            "treatment": training.treatments[place] if training.treatments else None,
            "width": widths[place],
        }
        for place, column in enumerate(columns)
    ]


def _describe_settings(settings: Settings, model: StoredModel) -> dict[str, Any]:
    return vars(settings) | {
        "task": settings.task or "classification",
        "feature_map": settings.feature_map
        and describe_map(as_feature_map(settings.feature_map), model.width),
        "mitigation": settings.mitigation and asdict(as_mitigation(settings.mitigation)),
        "reps": settings.reps and list(settings.reps),
        "noise": None if settings.noise is None else resolve_noise(settings.noise).description,
    }


def _tuned_rbf(contest: Contest, X: np.ndarray) -> np.ndarray:
    """The Gram matrix of these encoded rows, under the RBF candidate that validated best."""
    family = contest.best_candidate("rbf")
    settings = family.plain_settings(family.grid[0])
    steps = clone(family.estimator)[:-1]
    if not settings["scaled"]:
        steps.set_params(scale=None)
    rows = steps.fit_transform(X)
    bandwidth = settings.get("bandwidth", scale_gamma(rows) ** 0.5)
    return rbf_kernel(rows, gamma=(settings.get("relative_bandwidth", 1) * bandwidth) ** 2)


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
