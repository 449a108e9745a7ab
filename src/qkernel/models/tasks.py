"""What is learnt: what a model is asked for, and the metrics that judge its answer."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from sklearn import metrics


@dataclass(frozen=True)
class Metric:
    title: str
    measure: Callable[[np.ndarray, np.ndarray], float]
    """Of the targets, and a model's response for their rows."""
    bounds: tuple[float, float] = (0.0, 1.0)


@dataclass(frozen=True)
class Task:
    metrics: Mapping[str, Metric]
    """The first one chooses among candidates and decides verdicts. For it, more is better."""
    methods: tuple[str, ...] = ("predict",)
    """A model's response is from the first of these that it has."""
    is_regression: bool = False

    @property
    def criterion(self) -> str:
        return next(iter(self.metrics))

    def method_of(self, model: object) -> str:
        return next(method for method in self.methods if hasattr(model, method))


def class_scores(response: np.ndarray) -> np.ndarray:
    """A column for each class. For two classes, a decision function gives only the second."""
    return np.column_stack([-response, response]) if response.ndim == 1 else response


def _balanced_accuracy(y: np.ndarray, response: np.ndarray) -> float:
    predicted = class_scores(response).argmax(axis=1)
    confusions = Counter(zip(y.tolist(), predicted.tolist(), strict=True))
    return _balanced_accuracy_of(tuple(sorted(confusions.items())))


@lru_cache(maxsize=1024)
def _balanced_accuracy_of(confusions: tuple[tuple[tuple[int, int], int], ...]) -> float:
    """The call takes as long as a small fit, and on few rows many candidates err alike."""
    pairs, counts = zip(*confusions, strict=True)
    true, predicted = np.transpose(pairs)
    return metrics.balanced_accuracy_score(true, predicted, sample_weight=counts)


def _macro_f1(y: np.ndarray, response: np.ndarray) -> float:
    return metrics.f1_score(y, class_scores(response).argmax(axis=1), average="macro")


def _macro_auc(y: np.ndarray, response: np.ndarray) -> float:
    scores = class_scores(response)
    return metrics.roc_auc_score(np.eye(scores.shape[1])[y], scores)


def _r_squared(deviation: float, y: np.ndarray, predicted: np.ndarray) -> float:
    return 1 - metrics.mean_squared_error(y, predicted) / deviation**2


def regression(deviation: float = 1.0) -> Task:
    """R² is taken against the whole table's standard `deviation`.

    A fold's own can be tiny or 0, as where it tests one group. A constant changes no choice.
    """
    return Task(
        {
            "r2": Metric("R²", partial(_r_squared, deviation), (-np.inf, 1.0)),
            "rmse": Metric("RMSE", metrics.root_mean_squared_error, (0.0, np.inf)),
            "mae": Metric("MAE", metrics.mean_absolute_error, (0.0, np.inf)),
        },
        is_regression=True,
    )


CLASSIFICATION = Task(
    {
        "balanced_accuracy": Metric("Balanced accuracy", _balanced_accuracy),
        "roc_auc": Metric("ROC-AUC", _macro_auc),
        "f1": Metric("F1", _macro_f1),
    },
    methods=("predict_proba", "decision_function"),
)
"""For classes that are numbered from 0."""
PLAIN_ACCURACY = Task({"accuracy": Metric("Accuracy", metrics.accuracy_score)})
