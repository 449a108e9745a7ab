"""The ZZ kernel under depolarising noise of growing strength."""

from dataclasses import replace
from typing import Any

import numpy as np
from qiskit_aer.noise import NoiseModel, depolarizing_error
from sklearn.base import clone

from qkernel.errors import InputError
from qkernel.feature_maps import ZZMap
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.models.families import pipeline, plain_settings, with_Cs
from qkernel.models.folds import Fold
from qkernel.models.nested import Outcome, run_jobs
from qkernel.studies.bbbp.protocol import SVM_CS, Settings, balanced_svm, scaled_like
from qkernel.studies.compare.scoring import Contest

ERROR_RATES = (0.0, 0.001, 0.003, 0.005, 0.01, 0.02)
_SPLITS = 3  # a noisy Gram matrix costs as much as twenty exact ones
_PUBLISHED_SEED = 42
_PUBLISHED_SIZES = (50, 30)
_PUBLISHED_CS = (0.1, 1.0, 10.0)


def depolarising_noise(rate: float) -> NoiseModel | None:
    """`rate` after each phase gate, ten times that after each CX, and none after H."""
    if not rate:
        return None
    model = NoiseModel(basis_gates=["h", "p", "cx"])
    model.add_all_qubit_quantum_error(depolarizing_error(rate, 1), "p")
    model.add_all_qubit_quantum_error(depolarizing_error(10 * rate, 2), "cx")
    return model


def noise_sweep(
    contest: Contest, X: np.ndarray, y: np.ndarray, settings: Settings
) -> dict[str, Any]:
    """On the first splits, each with the bandwidth that won without noise and a new C."""
    family = contest.families["zz_full"]
    folds = contest.folds[:_SPLITS]
    winners = [family.winner(one.validation) for one in contest.outcomes("zz_full")]
    bandwidths = [plain_settings(winner)["bandwidth"] for winner in winners[:_SPLITS]]
    seed = _PUBLISHED_SEED if settings.published else settings.seed
    Cs = _PUBLISHED_CS if settings.published else SVM_CS
    if settings.published:  # its sample keeps the scaling of the whole split
        X = scaled_like(X[folds[0].train[: folds[0].n_fitted]], X)
        family = replace(family, estimator=pipeline(balanced_svm(None)))
        folds = [_published_sample(folds[0], y)]
    jobs = []
    for rate in ERROR_RATES:
        noise = depolarising_noise(rate)
        kernel = FidelityKernel(
            ZZMap(), noise=noise, shots=settings.shots, random_state=seed, n_jobs=1
        )
        estimator = clone(family.estimator).set_params(model__kernel=kernel)
        for bandwidth, fold in zip(bandwidths, folds, strict=True):
            grid = with_Cs([{"model__kernel__bandwidth": bandwidth}], Cs)
            jobs.append((replace(family, estimator=estimator, grid=grid), fold))
    outcomes = run_jobs(jobs, contest.task, {"features": X}, y, "Noise sweep")
    return {
        "molecules": len(folds[0].train) + len(folds[0].test),
        "shots": settings.shots,
        "bandwidths": bandwidths,
        "levels": [
            _level(rate, outcomes[i * len(folds) : (i + 1) * len(folds)], settings.shots)
            for i, rate in enumerate(ERROR_RATES)
        ],
    }


def _level(rate: float, outcomes: list[Outcome], shots: int) -> dict[str, Any]:
    scores = [outcome.metrics["balanced_accuracy"] for outcome in outcomes]
    spreads = [outcome.spread for outcome in outcomes if outcome.spread]
    return {
        "error_rate": rate,
        "balanced_accuracy": {
            "mean": float(np.mean(scores)),
            "deviation": float(np.std(scores, ddof=1)) if len(scores) > 1 else None,
            "folds": scores,
        },
        "variance": float(np.mean([spread.variance for spread in spreads])),
        "shot_variance": float(np.mean([spread.shot_variance(shots) for spread in spreads])),
    }


def _published_sample(fold: Fold, y: np.ndarray) -> Fold:
    """50 training and 30 test molecules. C is chosen on the training ones themselves."""
    random = np.random.RandomState(_PUBLISHED_SEED)
    train, test = (
        rows[random.choice(len(rows), min(size, len(rows)), replace=False)]
        for rows, size in zip(
            (fold.train[: fold.n_fitted], fold.test), _PUBLISHED_SIZES, strict=True
        )
    )
    if any(set(y[rows]) != set(y) for rows in (train, test)):
        raise InputError("the published sample lacks a class in this file; leave out `published`")
    every = np.arange(len(train))
    return Fold(train, test, [(every, every)])
