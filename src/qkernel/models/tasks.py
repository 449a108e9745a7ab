"""What is learnt: what a model is asked for, and the metrics that judge its answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn import metrics

from qkernel.checks import check_choice


@dataclass(frozen=True)
class Metric:
    title: str
    measure: Callable[[np.ndarray, np.ndarray], float]
    """Of the targets, and a model's response for their rows."""
    bounds: tuple[float, float] = (0.0, 1.0)
    sign: int = 1
    """−1 for an error, of which less is better."""

    def gain(self, y: np.ndarray, response: np.ndarray) -> float:
        """The measure, turned so that more is better."""
        return self.sign * self.measure(y, response)


@dataclass(frozen=True)
class Task:
    metrics: Mapping[str, Metric]
    """The first one chooses among candidates and decides verdicts."""
    methods: tuple[str, ...] = ("predict",)
    """A model's response is from the first of these that it has."""
    is_regression: bool = False

    @property
    def criterion(self) -> str:
        return next(iter(self.metrics))

    @property
    def deciding(self) -> Metric:
        return self.metrics[self.criterion]

    def decided_by(self, name: str | None) -> "Task":
        """The task with this metric as its criterion, or with its own if that is unset."""
        if name is None:
            return self
        first = {check_choice("metric", name, self.metrics): self.metrics[name]}
        return replace(self, metrics=first | dict(self.metrics))

    def chance_margin(self, gain: float, n_rows: int) -> float:
        """Roughly the standard error of the gap between two like models, which err alike."""
        perfect = self.deciding.bounds[1] if self.deciding.sign > 0 else 0.0
        loss = max(perfect - gain, 0.0)
        return loss / n_rows**0.5 if self.is_regression else (loss / n_rows) ** 0.5 / 2

    def method_of(self, model: object) -> str:
        return next(method for method in self.methods if hasattr(model, method))


def class_scores(response: np.ndarray) -> np.ndarray:
    """A column for each class. For two classes, a decision function gives only the second."""
    return np.column_stack([-response, response]) if response.ndim == 1 else response


def _balanced_accuracy(y: np.ndarray, response: np.ndarray) -> float:
    """The mean recall. scikit-learn's checks its input for as long as an SVM takes to fit."""
    counts = np.bincount(y)
    found = np.bincount(y, weights=class_scores(response).argmax(axis=1) == y)
    return float(np.mean(found[counts > 0] / counts[counts > 0]))


def _macro_f1(y: np.ndarray, response: np.ndarray) -> float:
    return metrics.f1_score(y, class_scores(response).argmax(axis=1), average="macro")


def _macro_auc(y: np.ndarray, response: np.ndarray) -> float:
    scores = class_scores(response)
    if scores.shape[1] == 2:  # both classes have the same
        return metrics.roc_auc_score(y, scores[:, 1])
    present = np.unique(y)  # an external set may lack some
    if len(present) < 2:
        return np.nan
    return metrics.roc_auc_score(y[:, None] == present, scores[:, present])


def _r_squared(deviation: float, y: np.ndarray, predicted: np.ndarray) -> float:
    return 1 - float(np.mean((y - predicted) ** 2)) / deviation**2


def regression(deviation: float = 1.0) -> Task:
    """R² is taken against the whole table's standard `deviation`.

    A fold's own can be tiny or 0, as where it tests one group. A constant changes no choice.
    """
    return Task(
        {
            "r2": Metric("R²", partial(_r_squared, deviation), (-np.inf, 1.0)),
            "rmse": Metric("RMSE", metrics.root_mean_squared_error, (0.0, np.inf), -1),
            "mae": Metric("MAE", metrics.mean_absolute_error, (0.0, np.inf), -1),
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
