"""Score new rows with a chosen model, and judge it on those whose targets are known."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from qkernel.datasets.tables import NewRows, Source, read_new_rows
from qkernel.errors import InputError
from qkernel.feature_maps import as_feature_map
from qkernel.models.calibration import Calibration
from qkernel.models.stored import StoredModel
from qkernel.models.tasks import CLASSIFICATION, class_scores, regression
from qkernel.studies.compare.training import Training

# Standard deviations or ranges. Beyond this an angle keeps none of its digits.
_FARTHEST = 1e8
_TOO_FAR = "a value is far outside the training range"


@dataclass(frozen=True)
class Predictor:
    """A fitted model, with the way from a table's cells to its inputs."""

    side: str
    """Either "quantum" or "classical"."""
    training: Training
    model: Pipeline | StoredModel
    calibration: Calibration | None
    reads: str = "features"
    encoder: ColumnTransformer | None = None
    """Fitted, for a stored quantum model. A pipeline holds its own."""

    def read(self, source: Source, *, smiles: str | None = None, **options: Any) -> NewRows:
        """As `read_new_rows`. `smiles` is for a column that has another name than in training."""
        training = self.training
        if smiles and not training.smiles_column:
            raise InputError("this model was not trained on molecules; leave out `smiles`")
        return read_new_rows(
            source,
            training.columns,
            smiles=smiles or training.smiles_column,
            allow_gaps=training.treatments is not None,
            numeric_target=training.classes is None,
            **options,
        )

    def inputs(self, rows: NewRows) -> np.ndarray:
        """What the model reads of the rows that could be read."""
        if self.reads == "fingerprints" and rows.molecules:
            return rows.molecules.fingerprints()
        return rows.X[rows.problems == ""]

    def predict(self, rows: NewRows) -> pd.DataFrame:
        """For each row a `prediction` and any `warning`, or else the `problem`.

        Classes come with their scores and probabilities.
        """
        classes = self.training.classes
        problems = rows.problems.copy()
        readable = np.flatnonzero(problems == "")
        scores = np.full((len(problems), len(classes) if classes else 1), np.nan)
        if len(readable):
            inputs = self.inputs(rows)
            if self.encoder is not None:
                inputs = self.encoder.transform(inputs)
            obstacles = self._obstacles(rows.X[readable], inputs)
            problems.iloc[readable] = obstacles
            if (obstacles == "").any():
                scores[readable[obstacles == ""]] = self._scores(inputs[obstacles == ""])

        is_scored = (problems == "").to_numpy()
        columns = {"prediction": scores[:, 0]}
        if classes:
            names = np.array(classes)
            columns["prediction"] = np.where(is_scored, names[scores.argmax(axis=1)], "")
            columns |= {f"score_{name}": scores[:, i] for i, name in enumerate(classes)}
        if classes and self.calibration:
            chances = self.calibration.probabilities(scores)
            columns |= {f"probability_{name}": chances[:, i] for i, name in enumerate(classes)}
        columns["warning"] = np.where(is_scored, self.training.remarks(rows), "")
        return pd.DataFrame({**columns, "problem": problems}, problems.index)

    def assess(self, rows: NewRows, found: pd.DataFrame) -> dict[str, Any]:
        """Scores on the rows with a target: on all, and on those that were not in training."""
        assert rows.labels is not None
        classes = self.training.classes
        truth = rows.labels[found.loc[rows.labels.index, "problem"] == ""]
        if classes:
            numbers = truth.str.casefold().map({c.casefold(): i for i, c in enumerate(classes)})
            for label in truth[numbers.isna()].unique()[:1]:
                count = numbers.isna().sum()
                message = (
                    f"leaving out {count} row(s) of classes not in training, such as {label!r}"
                )
                warnings.warn(message, stacklevel=2)
            truth = numbers.dropna().astype(int)
        if truth.empty:
            raise InputError("no row has both a prediction and a target that the model knows")
        assessment = {
            "rows": len(truth),
            "scores": self._metrics(truth, found),
            "in_training": None,
        }
        is_seen = self.training.has_seen(rows)
        if is_seen is not None:
            unseen = truth.drop(rows.problems.index[rows.problems == ""][is_seen], errors="ignore")
            assessment["in_training"] = len(truth) - len(unseen)
            if 0 < len(unseen) < len(truth):
                assessment["scores_on_unseen_rows"] = self._metrics(unseen, found)
        return assessment

    def _metrics(self, truth: pd.Series, found: pd.DataFrame) -> dict[str, float | None]:
        y = truth.to_numpy()
        classes = self.training.classes
        if classes:
            task = CLASSIFICATION
            response = found.loc[truth.index, [f"score_{name}" for name in classes]].to_numpy()
        else:
            task = regression(y.std() or np.nan)
            response = found.loc[truth.index, "prediction"].to_numpy()
        with warnings.catch_warnings(action="ignore"):  # where a class is absent
            values = {name: one.measure(y, response) for name, one in task.metrics.items()}
        return {name: None if np.isnan(value) else float(value) for name, value in values.items()}

    def _obstacles(self, X: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        obstacles = np.full(len(X), "", object)
        obstacles[self.training.excess(X).max(axis=1) > _FARTHEST] = _TOO_FAR
        if isinstance(self.model, StoredModel):
            with np.errstate(all="ignore"):
                sizes = np.abs(self.model.project(inputs)).max(axis=1)
            if as_feature_map(self.model.kernel.feature_map).normalises_rows:
                obstacles[sizes == 0] = "amplitude encoding needs a value other than 0"
            elif "scale" in self.model.projection:
                obstacles[sizes >= _FARTHEST] = _TOO_FAR
            obstacles[~np.isfinite(sizes)] = _TOO_FAR
        return obstacles

    def _scores(self, inputs: np.ndarray) -> np.ndarray:
        if isinstance(self.model, StoredModel):
            return self.model.scores(inputs)
        if self.training.classes is None:
            return self.model.predict(inputs)[:, None]
        return class_scores(getattr(self.model, CLASSIFICATION.method_of(self.model))(inputs))
