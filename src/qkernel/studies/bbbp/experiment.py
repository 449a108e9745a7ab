"""Score the models, verify the kernel, sweep the noise, and store the findings."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from qiskit.quantum_info import Statevector

from qkernel.datasets.splits import number_classes
from qkernel.datasets.tables import Table
from qkernel.errors import InputError
from qkernel.feature_maps import ZZMap
from qkernel.kernels.diagnostics import off_diagonal_spread, verify_kernel
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.models.nested import cross_validate
from qkernel.models.tasks import CLASSIFICATION
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.study import Findings, reserved, store_findings
from qkernel.storage import content_hash
from qkernel.studies.bbbp.protocol import (
    ABLATION,
    Settings,
    scaffold_folds,
    scaled_like,
    study_families,
)
from qkernel.studies.bbbp.sweep import noise_sweep
from qkernel.studies.compare.experiment import describe_data, stored_files
from qkernel.studies.compare.final import final_models
from qkernel.studies.compare.saved import SavedModels
from qkernel.studies.compare.scoring import BEST_QUANTUM, Contest
from qkernel.studies.compare.training import Training

STUDY = "bbbp"
_ROWS_AGAINST_QISKIT = 8


@dataclass(frozen=True)
class Results:
    summary: dict[str, Any]
    models: SavedModels
    contest: Contest
    y: np.ndarray


def study(table: Table, settings: Settings | None = None) -> Results:
    """The published recipe expects `load_bbbp(keep_blanks=True)`. Nothing is written."""
    settings = settings or Settings()
    if table.molecules is None or table.labels is None:
        raise InputError("this study needs labelled molecules, as load_bbbp() gives them")
    y, classes = number_classes(table.labels)
    folds = scaffold_folds(table.molecules.scaffolds(), y, settings)
    families = study_families(settings.published)
    rows = {"features": table.X, "fingerprints": table.molecules.fingerprints()}
    outcomes = cross_validate(families, CLASSIFICATION, rows, y, folds)
    contest = Contest(families, CLASSIFICATION, folds, outcomes)
    final = final_models(contest, Training.of(table, y, classes), rows)
    first = folds[0]
    names = list(families)
    summary = {
        **describe_data(table, y, classes),
        "settings": asdict(settings) | ({"splits": 1, "seed": 0} if settings.published else {}),
        "sizes": [*map(len, first.inner[0]), len(first.test)],
        "models": {
            name: contest.summary(name)
            for name in (names if settings.published else [*names, BEST_QUANTUM])
        },
        "chosen": final.chosen,
        "kernel_check": _check_kernel(table.X[first.train[: first.n_fitted]]),
        "noise_sweep": noise_sweep(contest, table.X, y, settings),
    }
    if not settings.published:  # one split has no spread to test against
        *entangled, product = ABLATION
        summary |= contest.differences(BEST_QUANTUM)
        summary["ablation"] = [contest.difference(name, product) for name in entangled]
    return Results(summary, final.saved, contest, y)


def run(table: Table, settings: Settings, folders: OutputFolders) -> dict[str, Any]:
    """Store the study, its report and its model in `folders`, and return the summary."""
    from qkernel.studies.bbbp.plots import draw_plots
    from qkernel.studies.bbbp.report import write_report

    with reserved(folders):
        results = study(table, settings)
        summary = results.summary
        findings = Findings(
            summary=summary,
            report=write_report(summary),
            files=stored_files(results.contest, results.models, table),
            plots=draw_plots(summary, results.contest, results.y),
        )
        used = summary["settings"]
        data_hash = content_hash(table.X, results.y)
        store_findings(folders, Manifest(STUDY, used, used["seed"], data_hash), findings)
    return summary


def _check_kernel(training: np.ndarray) -> dict[str, Any]:
    """The untuned ZZ kernel on the training rows, and a corner of it against Qiskit's states."""
    rows = scaled_like(training, training)
    gram = FidelityKernel(ZZMap())(rows)
    circuit = ZZMap().build(rows.shape[1])
    few = rows[:_ROWS_AGAINST_QISKIT]
    states = np.array([Statevector(circuit.assign_parameters(row)).data for row in few])
    error = np.abs(gram[: len(few), : len(few)] - np.abs(states.conj() @ states.T) ** 2).max()
    return {
        **asdict(verify_kernel(gram)),
        "rows": len(rows),
        "mean_off_diagonal": off_diagonal_spread(gram).mean,
        "rows_against_qiskit": len(few),
        "difference_from_qiskit": float(error),
    }
