"""Tune families of models inside folds, and score them on rows that no step has seen."""

import logging
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from joblib import Parallel, delayed, parallel_config

from qkernel.engines.jit import compiled
from qkernel.engines.resources import (
    available_memory,
    require_memory,
    single_threaded_blas,
    thread_count,
)
from qkernel.engines.tiles import joblib_workers
from qkernel.kernels import simulated
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.diagnostics import ShotNoiseWarning, Spread, off_diagonal_spread
from qkernel.kernels.psd import PSDRepair, repair_psd
from qkernel.models.families import Family, Kernel
from qkernel.models.folds import Fold
from qkernel.models.nystrom import NystromFeatures, choose_landmarks, landmark_block
from qkernel.models.preprocessing import Projection
from qkernel.models.solvers import Rule
from qkernel.models.tasks import Task
from qkernel.progress import progress

# Matrices that a search holds at once: the best so far, the present one, and parts of it.
_MATRICES, _MATRICES_WITH_REPAIR, _BLOCKS, _RULES = 4, 10, 6, 3
_ENTRIES_PER_BATCH = 2**24

Inner = Sequence[tuple[np.ndarray, np.ndarray]]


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
    """Of the winner's Gram matrix, if it is a quantum one and there are no landmarks."""


@dataclass(frozen=True)
class Outcome:
    search: Search
    scores: np.ndarray
    """The winner's, for the test rows."""
    metrics: dict[str, float]


@dataclass(frozen=True)
class _Inputs:
    """What a solver is given for the training rows: their features, or one kernel's values."""

    values: np.ndarray
    solver: str
    kernel: Kernel | None = None
    repair: PSDRepair | None = None
    nystrom: NystromFeatures | None = None

    @classmethod
    def of(cls, family: Family, kernel: Kernel | None, rows: np.ndarray) -> "_Inputs":
        if kernel is None:
            return cls(rows, family.solver)
        if family.landmarks is not None:
            landmarks = choose_landmarks(len(rows), family.landmarks, family.seed)
            if isinstance(kernel, QuantumKernel):
                block, shots = landmark_block(kernel, rows, landmarks).values, kernel.shots
            else:
                block, shots = kernel(rows, rows[landmarks]), None
            nystrom = NystromFeatures(landmarks, shots).fit(block)
            return cls(nystrom.transform(block), "landmarks", kernel, nystrom=nystrom)
        if family.psd_epsilon is None:
            return cls(kernel(rows), family.solver, kernel)
        repair = repair_psd(kernel(rows), family.psd_epsilon)
        return cls(repair.matrix, family.solver, kernel, repair)

    @property
    def is_gram(self) -> bool:
        return self.kernel is not None and self.nystrom is None

    def part(self, these: np.ndarray, training: np.ndarray) -> np.ndarray:
        return _submatrix(self.values, these, training) if self.is_gram else self.values[these]

    def model(self, projection: Projection, rows: np.ndarray, rule: Rule) -> Model:
        """Repair and Nyström features are linear, so the weights can carry them to new rows."""
        if self.kernel is None:
            return Model(projection, None, rows[:0], rule)
        if self.nystrom:
            weights = self.nystrom.projection_ @ rule.weights
            rule = Rule(weights, rule.intercept - self.nystrom.centre_ @ rule.weights, rule.link)
            return Model(projection, self.kernel, rows[self.nystrom.landmarks], rule)
        weights = np.pad(rule.weights, [(0, len(rows) - len(rule.weights)), (0, 0)])
        if self.repair:
            weights = self.repair.carry_over(weights.T).T
        # A regression within its tolerance has no support vector, and a kernel needs one row.
        used = np.flatnonzero(weights.any(axis=1)) if weights.any() else np.arange(1)
        return Model(projection, self.kernel, rows[used], replace(rule, weights=weights[used]))


def fit_best(
    family: Family,
    task: Task,
    X: np.ndarray,
    y: np.ndarray,
    inner: Inner = (),
    n_fitted: int | None = None,
) -> tuple[Model, Search]:
    """Fit the candidate that does best on the inner folds. Each Gram matrix is computed once.

    Args:
        n_fitted: If set, the rows after this many only validate, and nothing is fitted on them.
    """
    fitted = np.arange(len(y))[:n_fitted]
    projection = family.preprocessing.fit(X[fitted])
    rows = projection(X)
    if family.is_trained and inner:
        # Weights that had seen a fold's validation labels would flatter this family.
        by_fold = [_validate(family, task, rows, y, pair[0], [pair])[0] for pair in inner]
        validation = np.mean(by_fold, axis=0).round(12)
        winner = replace(family, variants=[family.variants[validation.max(axis=1).argmax()]])
        _, inputs = _validate(winner, task, rows, y, fitted, ())
    else:
        validation, inputs = _validate(family, task, rows, y, fitted, inner)
    variant, place = divmod(int(validation.argmax()), len(family.Cs))
    values = inputs.values if n_fitted is None else inputs.part(fitted, fitted)
    (rule,) = task.solvers[inputs.solver](values, y[fitted], [family.Cs[place]])
    spread = off_diagonal_spread(values) if family.is_quantum and inputs.is_gram else None
    search = Search(validation, variant, family.Cs[place], spread)
    return inputs.model(projection, rows, rule), search


def _validate(
    family: Family, task: Task, rows: np.ndarray, y: np.ndarray, shown: np.ndarray, inner: Inner
) -> tuple[np.ndarray, _Inputs]:
    """Each candidate's score, and the best one's inputs. Kernels are built on the rows `shown`."""
    measure = task.metrics[task.criterion].measure
    kernels = family.kernels and family.kernels(rows[shown], y[shown], family.variants)
    validation = np.zeros((len(family.variants), len(family.Cs)))
    for variant, kernel in enumerate(kernels or [None]):
        inputs = _Inputs.of(family, kernel, rows)
        for fit, held_out in inner:
            block = inputs.part(held_out, fit)
            rules = task.solvers[inputs.solver](inputs.part(fit, fit), y[fit], family.Cs)
            validation[variant] += [
                measure(y[held_out], rule(block)) / len(inner) for rule in rules
            ]
        validation[variant] = validation[variant].round(12)  # the order of summing breaks no tie
        if validation[: variant + 1].max(axis=1).argmax() == variant:
            best = inputs
    return validation, best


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
    n_classes = 0 if task.is_regression else int(y.max()) + 1
    needed = max(_bytes_needed(family, len(fold.train), n_classes) for family, fold in jobs)
    free, way_out = available_memory(), "use --landmarks M with a small M, or fewer rows"
    classes = f" in {n_classes:,} classes" if n_classes > 2 else ""
    require_memory(needed, free, f"a search on {len(y):,} rows{classes}", way_out)
    threads = min(thread_count(None), max(1, free // (2 * needed)))
    n_jobs = None if joblib_workers() > 1 else threads
    parallel = Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)
    with single_threaded_blas(2**62), _without_repeated_warnings():
        # Inside the task, the rows outlive a lost worker. As arguments Dask would scatter them.
        tasks = (partial(evaluate, one, task, rows[one.reads], y, fold) for one, fold in jobs)
        results = parallel(delayed(job)() for job in tasks)
        return list(progress(results, what, len(jobs)))


@contextmanager
def _without_repeated_warnings() -> Iterator[None]:
    """A search has bad candidates by design, and would say the same of hundreds of matrices."""
    log, said = logging.getLogger(simulated.__name__), set()

    def is_new(record: logging.LogRecord) -> bool:
        is_first = record.msg not in said
        said.add(record.msg)
        return is_first

    log.addFilter(is_new)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ShotNoiseWarning)
            yield
    finally:
        log.removeFilter(is_new)


def _bytes_needed(family: Family, n_rows: int, n_classes: int) -> int:
    if family.kernels is None:
        return 8 * n_rows
    if family.landmarks is not None:
        return 8 * _BLOCKS * n_rows * min(family.landmarks, n_rows)
    matrices = _MATRICES if family.psd_epsilon is None else _MATRICES_WITH_REPAIR
    # For each pair of classes, an SVM has a weight for every row and a vote for every class.
    rule = math.comb(n_classes, 2) * (n_rows + n_classes)
    return 8 * (matrices * n_rows**2 + _RULES * rule)


@compiled
def _submatrix(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix[np.ix_(rows, columns)]`, which takes as long as an SVM fit and holds the GIL."""
    part = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        source = matrix[rows[i]]
        for j in range(len(columns)):
            part[i, j] = source[columns[j]]
    return part
