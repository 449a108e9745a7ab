"""The chosen models as scikit-learn estimators that take a table as it comes."""

import warnings
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.pipeline import Pipeline

from qkernel.datasets.columns import listing
from qkernel.datasets.tables import NewRows, Source
from qkernel.errors import InputError
from qkernel.studies.compare.prediction import Predictor


class TableModel(BaseEstimator):
    """A model that `compare` chose, fitted on all rows.

    Its methods take a DataFrame or a path, whose columns are matched by name, or an array with
    the feature columns in their order. Rows far outside the training data bring a warning.

    Attributes:
        pipeline: The fitted scikit-learn pipeline. It takes levels and classes as numbers.
    """

    def __init__(self, predictor: Predictor, labels: np.ndarray | None = None) -> None:
        self.predictor = predictor
        self.labels = labels

    @property
    def pipeline(self) -> Pipeline:
        return self._predictor().model

    def fit(self, X: Source | ArrayLike, y: ArrayLike) -> Self:
        """Fit the same settings on other rows. The levels, classes and calibration stay."""
        rows = self._read(X)
        _require_no_problem(rows.problems)
        targets = np.asarray(y)
        if self.labels is not None:
            targets = pd.Index(self.labels).get_indexer(targets)
            if set(targets) != set(range(len(self.labels))):
                raise InputError(f"y must hold just the classes {listing(self.labels.tolist())}")
        model = clone(self.predictor.model).fit(self.predictor.inputs(rows), targets)
        self.predictor_ = replace(self.predictor, model=model)
        return self

    def predictions(self, X: Source | ArrayLike) -> pd.DataFrame:
        """The columns that `qke predict` adds. A row that cannot be scored has its `problem`."""
        found = self._predictor().predict(self._read(X))
        return found.set_axis(X.index) if isinstance(X, pd.DataFrame) else found

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{type(self).__name__}({self.pipeline['model']!r})"

    def _predictor(self) -> Predictor:
        return getattr(self, "predictor_", self.predictor)

    def _read(self, X: Source | ArrayLike) -> NewRows:
        if isinstance(X, Source):
            return self.predictor.read(X)
        names = [column.name for column in self.predictor.training.columns]
        rows = np.asarray(X)
        if rows.shape[1:] != (len(names),):
            raise InputError(f"X must have the columns {listing(names)}; got shape {rows.shape}")
        return self.predictor.read(pd.DataFrame(rows, columns=names))

    def _checked(self, X: Source | ArrayLike) -> pd.DataFrame:
        found = self.predictions(X)
        _require_no_problem(found["problem"])
        far = found.index[found["warning"].str.contains("outside the training")].tolist()
        if far:
            message = f"{len(far)} row(s) are far outside the training data: {listing(far)}"
            warnings.warn(f"{message}; predictions() says how", stacklevel=3)
        return found


class TableClassifier(ClassifierMixin, TableModel):
    """A `TableModel` for classes. `classes_` holds them, sorted, as the table had them."""

    labels: np.ndarray

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.labels)

    def predict(self, X: Source | ArrayLike) -> np.ndarray:
        """Each row's class, with all classes weighted equally, as in the comparison."""
        places = pd.Index(self.predictor.training.classes).get_indexer(self._checked(X).prediction)
        return self.labels[places]

    def predict_proba(self, X: Source | ArrayLike) -> np.ndarray:
        """Calibrated probabilities, of shape (rows, classes), at the table's shares of classes."""
        names = [f"probability_{name}" for name in self.predictor.training.classes or ()]
        return self._checked(X)[names].to_numpy()[:, np.argsort(self.labels)]


class TableRegressor(RegressorMixin, TableModel):
    """A `TableModel` for a quantity."""

    def predict(self, X: Source | ArrayLike) -> np.ndarray:
        """Each row's value, in the target's units."""
        return self._checked(X)["prediction"].to_numpy()


def _require_no_problem(problems: pd.Series) -> None:
    for row, problem in problems[problems != ""].items():
        raise InputError(f"row {row}: {problem}")
