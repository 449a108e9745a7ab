"""Find a family's best candidate by cross-validation, with one Gram matrix for each kernel."""

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from qkernel.engines.jit import compiled
from qkernel.feature_maps import as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.diagnostics import Spread, off_diagonal_spread
from qkernel.models.domain import stretched
from qkernel.models.families import Candidate, Family
from qkernel.models.folds import InnerFolds
from qkernel.models.machine import KernelMachine
from qkernel.models.race import Race
from qkernel.models.tasks import Task

_AFTER_FITTING_THE_KERNEL = ("relative_bandwidth", "gamma", "model__C")
_FEWEST_OF_A_CLASS = 10  # in each validation part of a sample
_DIGITS = 12  # of a validation score, so that the order of summing breaks no tie
# On fewer rows a fit is mostly Python, and threads that fight for the GIL take twice as long as
# threads that wait their turn. Their kernels still run side by side.
_FEW_ROWS = 300
_small_fits = threading.Lock()


@dataclass(frozen=True)
class Search:
    model: Pipeline
    """The best candidate, fitted."""
    validation: np.ndarray
    """Each candidate's mean criterion over the inner folds, an error negated; 0 without any."""
    spread: Spread | None
    """Of the model's Gram matrix, if it has one."""


@config_context(assume_finite=True, skip_parameter_validation=True)  # they outlast small fits
def search(
    family: Family,
    task: Task,
    X: np.ndarray,
    y: np.ndarray,
    inner: InnerFolds = (),
    n_fitted: int | None = None,
) -> Search:
    """Fit the candidate that does best on the inner folds.

    The steps before the model are fitted on all rows, and not anew for each inner fold.

    Args:
        n_fitted: If set, the rows after this many only validate, and nothing is fitted on them.
    """
    fitted = np.arange(len(y))[:n_fitted]
    first_steps = []
    if family.encoder is not None:
        encoder = clone(family.encoder)
        encoded = encoder.fit_transform(X[fitted], y[fitted])
        X = encoded if n_fitted is None else np.vstack([encoded, encoder.transform(X[n_fitted:])])
        first_steps.append(("encode", encoder))

    validation = None
    if family.is_trained and inner:
        # Weights that had seen a fold's validation labels would flatter this family.
        by_fold = [_best(family, task, X, y, fitted, fold[0], [fold])[0] for fold in inner]
        validation = np.mean(by_fold, axis=0).round(_DIGITS)
    elif inner and family.most_tuned and len(y) > family.most_tuned:
        rows, thinned = _sample(y, inner, family.most_tuned / len(y), task)
        every = np.arange(len(rows))
        drafted = clone(family.estimator)
        drafted["model"].set_params(**family.draft)
        on_sample = replace(family, estimator=drafted, draft={})
        validation = _best(on_sample, task, X[rows], y[rows], every, every, thinned)[0]
    if validation is None:
        validation, best, inputs = _best(family, task, X, y, fitted, fitted, inner)
    else:
        winner = replace(family, grid=[family.winner(validation)])
        _, best, inputs = _best(winner, task, X, y, fitted, fitted, ())
    model = best["model"]
    if n_fitted is not None:
        inputs = _part(model, inputs, fitted, fitted)
    _fit(model, family.winner(validation), inputs, y[fitted])
    spread = off_diagonal_spread(inputs) if _takes_gram(model) else None
    return Search(Pipeline([*first_steps, *best.steps]), validation, spread)


def validate(
    model: Any,
    candidates: Sequence[Candidate],
    task: Task,
    inputs: np.ndarray,
    y: np.ndarray,
    inner: InnerFolds,
    race: Race | None = None,
) -> np.ndarray:
    """Each candidate's mean criterion, from inputs that they all share. More is better.

    Args:
        inputs: A kernel model's `training_inputs`, or any other model's rows.
        race: If given, it stops those that are clearly losing, and estimates their means.
    """
    method = task.method_of(model)
    gains = np.full((len(candidates), len(inner)), np.nan)
    running = list(range(len(candidates)))
    for number, (fit, held_out) in enumerate(inner):
        if not running:
            break
        training = _part(model, inputs, fit, fit)
        validating = _part(model, inputs, held_out, fit)
        # No warm start may carry over from rows that now validate.
        fresh = model if isinstance(model, KernelMachine) else clone(model)
        for place in running:
            if race and number == 0 and race.is_past_its_peak(candidates[:place], gains[:place, 0]):
                gains[place, 0] = gains[place - 1, 0]
                continue
            _fit(fresh, candidates[place], training, y[fit])
            if isinstance(fresh, KernelMachine):
                response = fresh.apply_solver(method, validating)
            else:
                response = getattr(fresh, method)(validating)
            gains[place, number] = task.deciding.gain(y[held_out], response)
        if race:
            running = race.still_running(running, gains[:, : number + 1])
    if race:
        gains = race.completed(gains)
    return (gains / len(inner)).sum(axis=1).round(_DIGITS)


def _best(
    family: Family,
    task: Task,
    X: np.ndarray,
    y: np.ndarray,
    fitted: np.ndarray,
    shown: np.ndarray,
    inner: InnerFolds,
) -> tuple[np.ndarray, Pipeline, np.ndarray]:
    """Each candidate's score, and the best one with its inputs. Only its solver is unfitted."""
    validation: list[float] = []
    race = Race(task, inner) if family.races and inner else None
    for pipeline, inputs, candidates in _shared_inputs(family, X, y, fitted, shown):
        model = pipeline["model"]
        if family.draft:
            model = clone(model).set_params(**family.draft)
        with _small_fits if len(y) < _FEW_ROWS else nullcontext():
            scores = validate(model, candidates, task, inputs, y, inner, race)
        if not validation or scores.max() > max(validation):
            best = pipeline, inputs
        validation.extend(scores)
    return np.array(validation), *best


def _sample(
    y: np.ndarray, inner: InnerFolds, share: float, task: Task
) -> tuple[np.ndarray, InnerFolds]:
    """A share of the rows of each class in each validation part, and the folds among them."""
    strata = np.zeros(len(y)) if task.is_regression else y
    random = np.random.default_rng(0)
    kept = []
    for _, held_out in inner:
        for stratum in np.unique(strata):
            members = random.permutation(held_out[strata[held_out] == stratum])
            kept.append(members[: max(_FEWEST_OF_A_CLASS, round(share * len(members)))])
    rows = np.unique(np.concatenate(kept))
    return rows, [
        (np.flatnonzero(np.isin(rows, fit)), np.flatnonzero(np.isin(rows, held_out)))
        for fit, held_out in inner
    ]


def _shared_inputs(
    family: Family,
    X: np.ndarray,
    y: np.ndarray,
    fitted: np.ndarray,
    shown: np.ndarray,
) -> Iterator[tuple[Pipeline, np.ndarray, list[Candidate]]]:
    """Each run of candidates that give their model the same inputs, with those inputs.

    Transformers are fitted on the rows `fitted`, and kernels on the rows `shown`.
    """
    has_kernel = isinstance(family.estimator["model"], KernelMachine)
    later = _AFTER_FITTING_THE_KERNEL if has_kernel else "model__"
    for settings, alike in groupby(family.grid, lambda candidate: _without(candidate, later)):
        pipeline = clone(family.estimator).set_params(**settings)
        rows = pipeline[:-1].fit(X.take(fitted, axis=0), y[fitted]).transform(X)
        if not has_kernel:
            yield pipeline, rows, list(alike)
            continue
        kernel = pipeline["model"].fit_kernel(rows[shown], y[shown]).kernel_
        for changes, same in groupby(alike, lambda candidate: _without(candidate, "model__C")):
            model = copy.copy(pipeline["model"])
            model.kernel = _changed(kernel, changes)
            inputs = model.fit_kernel(rows, y).training_inputs()
            yield Pipeline([*pipeline.steps[:-1], ("model", model)]), inputs, list(same)


def _without(candidate: Candidate, prefixes: str | tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in candidate.items() if not name.startswith(prefixes)}


def _changed(fitted_kernel: Any, changes: Candidate) -> Any:
    """A copy that has nothing left to find, with a candidate's factor and gamma."""
    factor = changes.get("relative_bandwidth", 1.0)
    bandwidth = factor * fitted_kernel.bandwidth_
    if isinstance(fitted_kernel, QuantumKernel):
        feature_map = as_feature_map(fitted_kernel.feature_map)
        bandwidth = stretched(feature_map, fitted_kernel.X_fit_, fitted_kernel.bandwidth_, factor)
    kernel = clone(fitted_kernel).set_params(bandwidth=bandwidth)
    return kernel.set_params(gamma=changes["gamma"]) if "gamma" in changes else kernel


def _fit(model: Any, candidate: Candidate, inputs: np.ndarray, y: np.ndarray) -> None:
    if isinstance(model, KernelMachine):
        model.C = candidate.get("model__C", model.C)
        model.fit_solver(inputs, y)
        return
    own = [name for name in candidate if name.startswith("model__")]
    model.set_params(**{name.removeprefix("model__"): candidate[name] for name in own})
    model.fit(inputs, y)


def _takes_gram(model: Any) -> bool:
    return isinstance(model, KernelMachine) and model.n_landmarks is None


def _part(model: Any, inputs: np.ndarray, rows: np.ndarray, training: np.ndarray) -> np.ndarray:
    """The inputs of some `rows`, for a model that is fitted on the rows `training`."""
    return _submatrix(inputs, rows, training) if _takes_gram(model) else inputs.take(rows, axis=0)


@compiled
def _submatrix(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix[np.ix_(rows, columns)]`, which takes as long as an SVM fit and holds the GIL."""
    part = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        source = matrix[rows[i]]
        for j in range(len(columns)):
            part[i, j] = source[columns[j]]
    return part
