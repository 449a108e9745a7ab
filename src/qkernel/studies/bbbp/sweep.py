"""The ZZ kernel under depolarising noise of growing strength."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from qiskit_aer.noise import NoiseModel, depolarizing_error

from qkernel.errors import InputError
from qkernel.feature_maps import ZZMap
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.models.families import Family, Kernel, Variant, fixed_kernel, quantum_kernels
from qkernel.models.folds import Fold
from qkernel.models.nested import Outcome, run_jobs
from qkernel.studies.bbbp.protocol import Settings
from qkernel.studies.compare.scoring import Contest

ERROR_RATES = (0.0, 0.001, 0.003, 0.005, 0.01, 0.02)
_SPLITS = 3  # a noisy Gram matrix costs as much as twenty exact ones
_PUBLISHED_SEED, _PUBLISHED_SIZES, _PUBLISHED_JITTER = 42, (50, 30), 1e-5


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
    family, folds = contest.families["zz_full"], contest.folds[:_SPLITS]
    variants = [family.variants[o.search.variant] for o in contest.outcomes("zz_full")[:_SPLITS]]
    build: Callable[..., Iterator[Kernel]]
    seed, build = settings.seed, quantum_kernels
    if settings.published:
        X = family.preprocessing.fit(X[folds[0].train[: folds[0].n_fitted]])(X)
        family = Family(title=family.title, Cs=(0.1, 1.0, 10.0), is_quantum=True)
        folds, seed, build = [_published_sample(folds[0], y)], _PUBLISHED_SEED, _jittered_kernels
    jobs = []
    for noise in map(depolarising_noise, ERROR_RATES):
        kernel = FidelityKernel(
            ZZMap(), noise=noise, shots=settings.shots, random_state=seed, n_jobs=1
        )
        noisy = replace(family, kernels=partial(build, kernel))
        jobs += [(replace(noisy, variants=[v]), f) for v, f in zip(variants, folds, strict=True)]
    outcomes = run_jobs(jobs, contest.task, {"features": X}, y, "Noise sweep")
    return {
        "molecules": len(folds[0].train) + len(folds[0].test),
        "shots": settings.shots,
        "bandwidths": [variant["bandwidth"] for variant in variants],
        "levels": [
            _level(rate, outcomes[i * len(folds) : (i + 1) * len(folds)], settings.shots)
            for i, rate in enumerate(ERROR_RATES)
        ],
    }


def _level(rate: float, outcomes: list[Outcome], shots: int) -> dict[str, Any]:
    scores = [outcome.metrics["balanced_accuracy"] for outcome in outcomes]
    spreads = [outcome.search.spread for outcome in outcomes if outcome.search.spread]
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
        raise InputError("the published sample lacks a class in this file; leave out --published")
    every = np.arange(len(train))
    return Fold(train, test, [(every, every)])


def _jittered_kernels(
    template: FidelityKernel, X: np.ndarray, y: np.ndarray, variants: Sequence[Variant]
) -> Iterator[Kernel]:
    def kernel(X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
        return template(X) + _PUBLISHED_JITTER * np.eye(len(X)) if Y is None else template(X, Y)

    return fixed_kernel(kernel, X, y, variants)
