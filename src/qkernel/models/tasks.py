"""What is learnt: the solvers, and the metrics that judge them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import rankdata

from qkernel.models import solvers
from qkernel.models.solvers import Solver


@dataclass(frozen=True)
class Metric:
    title: str
    measure: Callable[[np.ndarray, np.ndarray], float]
    """Of the targets, and a rule's scores for their rows."""
    bounds: tuple[float, float] = (0.0, 1.0)


@dataclass(frozen=True)
class Task:
    metrics: Mapping[str, Metric]
    """The first one chooses among candidates and decides verdicts. For it, more is better."""
    solvers: Mapping[str, Solver]
    """What a family can ask for, by what it is given: "kernel", "features" or "nothing".

    "landmarks" stands in for "kernel" on Nyström features.
    """
    is_regression: bool = False

    @property
    def criterion(self) -> str:
        return next(iter(self.metrics))


def accuracy(y: np.ndarray, scores: np.ndarray) -> float:
    return float(np.mean(scores.argmax(axis=1) == y))


def balanced_accuracy(y: np.ndarray, scores: np.ndarray) -> float:
    return float(np.mean(np.bincount(y, scores.argmax(axis=1) == y) / np.bincount(y)))


def macro_f1(y: np.ndarray, scores: np.ndarray) -> float:
    predicted = scores.argmax(axis=1)
    sizes = np.bincount(y) + np.bincount(predicted, minlength=scores.shape[1])
    return float(np.mean(2 * np.bincount(y, predicted == y) / sizes))


def macro_auc(y: np.ndarray, scores: np.ndarray) -> float:
    """The area under the ROC curve of each class against the rest, averaged."""
    counts = np.bincount(y)
    rank_sums = np.bincount(y, rankdata(scores, axis=0)[np.arange(len(y)), y])
    return float(np.mean((rank_sums / counts - (counts + 1) / 2) / (len(y) - counts)))


def root_mean_square_error(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(predicted[:, 0] - y))))


def mean_absolute_error(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean(np.abs(predicted[:, 0] - y)))


def r_squared(deviation: float, y: np.ndarray, predicted: np.ndarray) -> float:
    return 1 - (root_mean_square_error(y, predicted) / deviation) ** 2


def regression(deviation: float = 1.0) -> Task:
    """R² is taken against the whole table's standard `deviation`.

    A fold's own can be tiny or 0, as where it tests one group. A constant changes no choice.
    """
    paths = {
        "kernel": solvers.svr,
        "landmarks": solvers.primal_svr,
        "features": solvers.ridge,
        "nothing": solvers.mean,
    }
    return Task(
        {
            "r2": Metric("R²", partial(r_squared, deviation), (-np.inf, 1.0)),
            "rmse": Metric("RMSE", root_mean_square_error, (0.0, np.inf)),
            "mae": Metric("MAE", mean_absolute_error, (0.0, np.inf)),
        },
        {name: partial(solvers.on_standard_target, path) for name, path in paths.items()},
        is_regression=True,
    )


CLASSIFICATION = Task(
    {
        "balanced_accuracy": Metric("Balanced accuracy", balanced_accuracy),
        "roc_auc": Metric("ROC-AUC", macro_auc),
        "f1": Metric("F1", macro_f1),
    },
    {
        "kernel": solvers.svm,
        "landmarks": solvers.primal_svm,
        "features": solvers.logistic,
        "nothing": solvers.majority,
    },
)
PLAIN_ACCURACY = Task(
    {"accuracy": Metric("Accuracy", accuracy)}, {"kernel": partial(solvers.svm, plain=True)}
)
