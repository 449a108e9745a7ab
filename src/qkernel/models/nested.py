"""Tune families of models inside folds, and score them on rows that no step has seen."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed, parallel_config

from qkernel.engines.jit import compiled
from qkernel.engines.resources import (
    available_memory,
    require_matrices,
    single_threaded_blas,
    thread_count,
)
from qkernel.engines.tiles import joblib_workers
from qkernel.kernels.diagnostics import ShotNoiseWarning, Spread, off_diagonal_spread
from qkernel.kernels.psd import repair_psd
from qkernel.models.families import Family, Kernel
from qkernel.models.folds import Fold
from qkernel.models.preprocessing import Projection
from qkernel.models.solvers import Rule
from qkernel.models.tasks import Task
from qkernel.progress import progress

# Matrices that a search holds at once: the best so far, the present one, and parts of it.
_MATRICES, _MATRICES_WITH_REPAIR = 4, 10
_ENTRIES_PER_BATCH = 2**24


@dataclass(frozen=True)
class Model:
    """A fitted candidate, from raw rows to scores."""

    projection: Projection
    kernel: Kernel | None
    support: np.ndarray
    """The preprocessed training rows that have a weight in the rule."""
    rule: Rule

    def __call__(self, X: np.ndarray) -> np.ndarray:
        rows = self.projection(X)
        if self.kernel is None:
            return self.rule(rows)
        step = max(1, _ENTRIES_PER_BATCH // len(self.support))
        batches = (rows[start : start + step] for start in range(0, len(rows), step))
        return np.vstack([self.rule(self.kernel(batch, self.support)) for batch in batches])


@dataclass(frozen=True)
class Search:
    validation: np.ndarray
    """The criterion's mean over the inner folds, by variant and C; 0 without inner folds."""
    variant: int
    C: float
    spread: Spread | None
    """Of the winner's Gram matrix, if it is a quantum one."""


@dataclass(frozen=True)
class Outcome:
    search: Search
    scores: np.ndarray
    """The winner's, for the test rows."""
    metrics: dict[str, float]


def fit_best(
    family: Family,
    task: Task,
    X: np.ndarray,
    y: np.ndarray,
    inner: Sequence[tuple[np.ndarray, np.ndarray]] = (),
    n_fitted: int | None = None,
) -> tuple[Model, Search]:
    """Fit the candidate that does best on the inner folds. Each Gram matrix is computed once.

    Args:
        n_fitted: If set, the rows after this many only validate, and nothing is fitted on them.
    """
    fitted = np.arange(len(y))[:n_fitted]
    projection = family.preprocessing.fit(X[fitted])
    rows, solve = projection(X), task.solvers[family.solver]
    measure = task.metrics[task.criterion].measure
    kernels = family.kernels and family.kernels(rows[fitted], y[fitted], family.variants)

    def part(inputs: np.ndarray, these: np.ndarray, training: np.ndarray) -> np.ndarray:
        return _submatrix(inputs, these, training) if kernels else inputs[these]

    validation = np.zeros((len(family.variants), len(family.Cs)))
    for variant, kernel in enumerate(kernels or [None]):
        inputs, repair = rows if kernel is None else kernel(rows), None
        if family.psd_epsilon is not None:
            repair = repair_psd(inputs, family.psd_epsilon)
            inputs = repair.matrix
        for fit, held_out in inner:
            block = part(inputs, held_out, fit)
            rules = solve(part(inputs, fit, fit), y[fit], family.Cs)
            validation[variant] += [
                measure(y[held_out], rule(block)) / len(inner) for rule in rules
            ]
        validation[variant] = validation[variant].round(12)  # the order of summing breaks no tie
        if validation[: variant + 1].max(axis=1).argmax() == variant:
            best = variant, kernel, inputs, repair

    variant, kernel, inputs, repair = best
    C = family.Cs[validation[variant].argmax()]
    inputs = inputs if n_fitted is None else part(inputs, fitted, fitted)
    (rule,) = solve(inputs, y[fitted], [C])
    search = Search(
        validation, variant, C, off_diagonal_spread(inputs) if family.is_quantum else None
    )
    if kernel is None:
        return Model(projection, None, rows[:0], rule), search
    weights = np.pad(rule.weights, [(0, len(y) - len(fitted)), (0, 0)])
    if repair:  # it is linear and symmetric, so the weights can carry it to new rows
        weights = repair.carry_over(weights.T).T
    used = weights.any(axis=1)
    return Model(projection, kernel, rows[used], replace(rule, weights=weights[used])), search


def evaluate(family: Family, task: Task, X: np.ndarray, y: np.ndarray, fold: Fold) -> Outcome:
    """One family on one outer fold. It shares nothing, so it can run on any worker."""
    train = fold.train
    with parallel_config("sequential", n_jobs=1):  # the folds are what is shared out
        model, search = fit_best(family, task, X[train], y[train], fold.inner, fold.n_fitted)
        scores = model(X[fold.test])
    metrics = {name: metric.measure(y[fold.test], scores) for name, metric in task.metrics.items()}
    return Outcome(search, scores, metrics)


def cross_validate(
    families: Mapping[str, Family],
    task: Task,
    rows: Mapping[str, np.ndarray],
    y: np.ndarray,
    folds: Sequence[Fold],
) -> dict[str, list[Outcome]]:
    """Each family's outcome on each fold, on threads or the backend of `joblib.parallel_config`.

    Args:
        rows: Each description of the rows that a family `reads`.
    """
    jobs = [(family, fold) for fold in folds for family in families.values()]
    outcomes = run_jobs(jobs, task, rows, y, "Cross-validating")
    return {name: outcomes[place :: len(families)] for place, name in enumerate(families)}


def run_jobs(
    jobs: Sequence[tuple[Family, Fold]],
    task: Task,
    rows: Mapping[str, np.ndarray],
    y: np.ndarray,
    what: str,
) -> list[Outcome]:
    """`evaluate` each family on its fold, with as many at a time as cores and memory allow."""
    n_rows = max(len(fold.train) for _, fold in jobs)
    repairs = any(family.psd_epsilon is not None for family, _ in jobs)
    matrices = _MATRICES_WITH_REPAIR if repairs else _MATRICES
    require_matrices(matrices, n_rows, "a search")
    threads = min(thread_count(None), max(1, available_memory() // (16 * matrices * n_rows**2)))
    n_jobs = None if joblib_workers() > 1 else threads
    parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
    with single_threaded_blas(2**62), warnings.catch_warnings():
        warnings.simplefilter("ignore", ShotNoiseWarning)  # a search has bad candidates by design
        results = parallel(
            delayed(evaluate)(family, task, rows[family.reads], y, fold) for family, fold in jobs
        )
        return list(progress(results, what, len(jobs)))


@compiled
def _submatrix(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix[np.ix_(rows, columns)]`, which takes as long as an SVM fit and holds the GIL."""
    part = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        source = matrix[rows[i]]
        for j in range(len(columns)):
            part[i, j] = source[columns[j]]
    return part
