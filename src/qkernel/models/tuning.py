"""Choose bandwidth and C by cross-validation, with one Gram matrix per bandwidth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from qkernel.errors import InputError
from qkernel.kernels.base import QuantumKernel

Fold = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Candidate:
    bandwidth: float
    C: float
    accuracy: float
    """The mean over the validation folds."""


def stratified_folds(y: np.ndarray, most: int = 5) -> list[Fold]:
    """Unshuffled folds; fewer than `most` if a class is that small."""
    labels, counts = np.unique(y, return_counts=True)
    if counts.min() < 2:
        raise InputError(
            "tuning needs two training rows of every class, "
            f"but {labels.tolist()[counts.argmin()]!r} has one"
        )
    return list(StratifiedKFold(min(most, counts.min())).split(y, y))


def search(
    kernel: QuantumKernel,
    X: np.ndarray,
    y: np.ndarray,
    bandwidths: Iterable[float],
    Cs: Sequence[float],
) -> Candidate:
    """The first of the candidates with the best cross-validated accuracy."""
    candidates = (
        Candidate(bandwidth, *best_C(clone(kernel).set_params(bandwidth=bandwidth)(X), y, Cs))
        for bandwidth in bandwidths
    )
    return max(candidates, key=lambda candidate: candidate.accuracy)


def best_C(gram: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> tuple[float, float]:
    """The first C with the best cross-validated accuracy, and that accuracy."""
    scores = [_fold_scores(gram, y, fold, Cs) for fold in stratified_folds(y)]
    means = np.mean(scores, axis=0).round(12)  # so that the order of summing breaks no tie
    return Cs[means.argmax()], float(means.max())


def _fold_scores(gram: np.ndarray, y: np.ndarray, fold: Fold, Cs: Sequence[float]) -> list[float]:
    fit, held_out = fold
    train, test = gram[np.ix_(fit, fit)], gram[np.ix_(held_out, fit)]
    return [SVC(kernel="precomputed", C=C).fit(train, y[fit]).score(test, y[held_out]) for C in Cs]
