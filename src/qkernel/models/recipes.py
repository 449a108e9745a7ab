"""A classical pipeline's settings as JSON. With the training rows, that is the model."""

import inspect
from typing import Any

import numpy as np
from sklearn import decomposition, dummy, ensemble, linear_model, preprocessing
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from qkernel.models.boosting import BalancedBoosting
from qkernel.models.classical import ClassicalKernel
from qkernel.models.svc import QuantumSVC
from qkernel.models.svr import QuantumSVR

# A file can name these and nothing else.
_CLASSES = {
    one.__name__: one
    for one in [
        BalancedBoosting,
        ClassicalKernel,
        QuantumSVC,
        QuantumSVR,
        decomposition.PCA,
        dummy.DummyClassifier,
        dummy.DummyRegressor,
        ensemble.HistGradientBoostingRegressor,
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        linear_model.LogisticRegression,
        linear_model.Ridge,
        preprocessing.MinMaxScaler,
        preprocessing.StandardScaler,
    ]
}


def to_recipe(pipeline: Pipeline) -> dict[str, Any]:
    """Each step's class, and those of its settings that are not the defaults.

    >>> to_recipe(Pipeline([("scale", None), ("model", linear_model.Ridge(2.0))]))
    {'scale': None, 'model': {'class': 'Ridge', 'settings': {'alpha': 2.0}}}
    """
    return {name: _plain(step) for name, step in pipeline.steps}


def from_recipe(recipe: dict[str, Any]) -> Pipeline:
    """The unfitted pipeline."""
    return Pipeline([(name, _restored(step)) for name, step in recipe.items()])


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if not isinstance(value, BaseEstimator):
        return value
    defaults = inspect.signature(type(value)).parameters
    settings = {name: _plain(one) for name, one in value.get_params(deep=False).items()}
    changed = {name: one for name, one in settings.items() if one != defaults[name].default}
    return {"class": type(value).__name__, "settings": changed}


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(value)
    if not isinstance(value, dict):
        return value
    settings = {name: _restored(one) for name, one in value["settings"].items()}
    return _CLASSES[value["class"]](**settings)
