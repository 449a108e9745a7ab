"""Tune families of models inside folds, and score them on rows that no step has seen."""

import logging
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from joblib import Parallel, delayed, parallel_config
from sklearn.pipeline import Pipeline
from threadpoolctl import ThreadpoolController

from qkernel.engines.resources import (
    available_memory,
    require_memory,
    single_threaded_blas,
    thread_count,
)
from qkernel.engines.tiles import joblib_workers
from qkernel.kernels.diagnostics import ShotNoiseWarning, Spread
from qkernel.measuring import matrix
from qkernel.models.families import Family
from qkernel.models.folds import Fold
from qkernel.models.machine import KernelMachine
from qkernel.models.search import search
from qkernel.models.tasks import Task
from qkernel.progress import progress

# What a search holds at once: the best so far, the present one, and parts of it.
_MATRICES = 4
_MATRICES_WITH_REPAIR = 10
_BLOCKS = 6
_ARRAYS_BY_PAIR_OF_CLASSES = 3


@dataclass(frozen=True)
class Outcome:
    """A family on an outer fold: its `Search` without the model, and how that model tested."""

    validation: np.ndarray
    spread: Spread | None
    response: np.ndarray
    """For the test rows."""
    metrics: dict[str, float]


def evaluate(family: Family, task: Task, X: np.ndarray, y: np.ndarray, fold: Fold) -> Outcome:
    """One family on one outer fold. It shares nothing, so it can run on any worker."""
    training = X.take(fold.train, axis=0)
    with _on_one_core():
        found = search(family, task, training, y[fold.train], fold.inner, fold.n_fitted)
        respond = getattr(found.model, task.method_of(found.model))
        response = respond(X.take(fold.test, axis=0))
    truth = y[fold.test]
    metrics = {name: float(one.measure(truth, response)) for name, one in task.metrics.items()}
    return Outcome(found.validation, found.spread, response, metrics)


def fit_each(
    families: Sequence[Family], task: Task, rows: Mapping[str, np.ndarray], y: np.ndarray
) -> list[Pipeline]:
    """Each family's first candidate, fitted on all rows."""
    with _openmp().limit(limits=1):  # boosting's threads cost more than they gain on a table
        return [search(family, task, rows[family.reads], y).model for family in families]


@contextmanager
def _on_one_core() -> Iterator[None]:
    """The folds are what is shared out. OpenMP's limit holds for this thread alone."""
    with parallel_config("sequential", n_jobs=1), _openmp().limit(limits=1):
        yield


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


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
    free = available_memory()
    _require_memory(needed, len(y), n_classes)
    threads = min(thread_count(None), max(1, free // (2 * needed)))
    n_jobs = None if joblib_workers() > 1 else threads
    parallel = Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)
    with single_threaded_blas(2**62), _without_repeated_warnings():
        # Inside the task, the rows outlive a lost worker. As arguments Dask would scatter them.
        tasks = (partial(evaluate, one, task, rows[one.reads], y, fold) for one, fold in jobs)
        results = parallel(delayed(job)() for job in tasks)
        return list(progress(results, what, len(jobs)))


def require_gram_search(n_rows: int, training_share: float) -> None:
    """Refuse a table whose Gram matrices cannot fit, before anything is known of its classes."""
    _require_memory(8 * _MATRICES * int(training_share * n_rows) ** 2, n_rows, 0)


def _require_memory(needed: int, n_rows: int, n_classes: int) -> None:
    classes = f" in {n_classes:,} classes" if n_classes > 2 else ""
    way_out = "use a small number of `landmarks`, or fewer rows"
    require_memory(needed, available_memory(), f"a search on {n_rows:,} rows{classes}", way_out)


@contextmanager
def _without_repeated_warnings() -> Iterator[None]:
    """A search has bad candidates by design, and would say the same of hundreds of matrices."""
    log = logging.getLogger(matrix.__name__)
    said = set()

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
    model = family.estimator["model"]
    if not isinstance(model, KernelMachine):
        return 8 * n_rows
    if model.n_landmarks is not None:
        return 8 * _BLOCKS * n_rows * min(model.n_landmarks, n_rows)
    matrices = _MATRICES_WITH_REPAIR if model.psd else _MATRICES
    # For each pair of classes, an SVM has a margin for every row and a vote for every class.
    by_pair = math.comb(n_classes, 2) * (n_rows + n_classes)
    return 8 * (matrices * n_rows**2 + _ARRAYS_BY_PAIR_OF_CLASSES * by_pair)
