"""Fit the best quantum and the best classical candidate on all rows, and calibrate them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from qkernel.feature_maps import as_feature_map
from qkernel.models.calibration import Calibration
from qkernel.models.nested import fit_each, run_jobs
from qkernel.models.stored import StoredModel
from qkernel.models.tasks import class_scores
from qkernel.studies.compare.prediction import Predictor
from qkernel.studies.compare.saved import SavedModels
from qkernel.studies.compare.scoring import BEST_QUANTUM, Contest
from qkernel.studies.compare.training import Training

_CALIBRATION_FOLDS = 5
_CALIBRATION_ROWS = 1000


@dataclass(frozen=True)
class FinalModels:
    quantum: Predictor
    classical: Predictor
    saved: SavedModels
    chosen: dict[str, Any]
    """The quantum model's family and settings."""
    chosen_classical: dict[str, Any]


def final_models(
    contest: Contest, training: Training, rows: Mapping[str, np.ndarray]
) -> FinalModels:
    """Each side's candidate is the one that validated best over all folds."""
    assert training.y is not None
    names = {"quantum": contest.best_quantum(), "classical": contest.best_classical()}
    families = {side: contest.best_candidate(name) for side, name in names.items()}
    fitted = fit_each(list(families.values()), contest.task, rows, training.y)
    models = dict(zip(families, fitted, strict=True))
    calibrations = {}
    if training.classes:
        for side, name in names.items():
            calibrations[side] = _calibration(contest, name, rows, training.y)

    stored = StoredModel.of(
        _without_encoder(models["quantum"]),
        classes=training.classes,
        columns=[column.name for column in training.columns],
        smiles=training.smiles_column,
    )
    is_quantum_ahead = contest.gain(BEST_QUANTUM) > contest.gain(names["classical"])
    saved = SavedModels(
        stored,
        training,
        _without_encoder(models["classical"]),
        families["classical"].reads,
        calibrations,
        best="quantum" if is_quantum_ahead else "classical",
    )
    predictors = {}
    described = {}
    for side, family in families.items():
        calibration = calibrations.get(side)
        predictors[side] = Predictor(side, training, models[side], calibration, family.reads)
        described[side] = {"model": names[side], **family.plain_settings(family.grid[0])}
    chosen = described["quantum"] | _describe_kernel(stored)
    return FinalModels(
        predictors["quantum"], predictors["classical"], saved, chosen, described["classical"]
    )


def _calibration(
    contest: Contest, name: str, rows: Mapping[str, np.ndarray], y: np.ndarray
) -> Calibration:
    """From the final candidate's scores on test rows. Other candidates' have other scales."""
    family = contest.families[name]
    final = contest.best_candidate(name)
    folds = []
    responses = []
    pending = []
    for fold, outcome in zip(
        contest.folds[:_CALIBRATION_FOLDS], contest.outcomes(name), strict=False
    ):
        if family.winner(outcome.validation) == final.grid[0]:
            folds.append(fold)
            responses.append(outcome.response)
        else:
            pending.append(replace(fold, inner=()))
    n_missing = _CALIBRATION_ROWS - sum(map(len, responses))
    pending = pending[: max(0, -(-n_missing // len(contest.folds[0].test)))]
    if pending:
        jobs = [(final, fold) for fold in pending]
        responses += [one.response for one in run_jobs(jobs, contest.task, rows, y, "Calibrating")]
    tested = np.concatenate([fold.test for fold in folds + pending])
    takes_logarithm = hasattr(family.estimator, "predict_proba")
    return Calibration.of(class_scores(np.concatenate(responses)), y[tested], takes_logarithm)


def _without_encoder(model: Pipeline) -> Pipeline:
    return model[1:] if "encode" in model.named_steps else model


def _describe_kernel(stored: StoredModel) -> dict[str, Any]:
    feature_map = as_feature_map(stored.kernel.feature_map)
    description = {
        "bandwidth": None if feature_map.normalises_rows else stored.kernel.bandwidth,
        "kernel": stored.kind,
    }
    weights = feature_map.weight_values(stored.width).tolist()
    if weights:
        description["weights"] = weights
    return description
