"""What a model was trained on, and how new rows stand to that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.compose import ColumnTransformer

from qkernel.datasets.cells import is_missing
from qkernel.datasets.columns import find_columns
from qkernel.datasets.features import Column
from qkernel.datasets.molecules import DESCRIPTORS, read_molecules
from qkernel.datasets.repeats import row_numbers
from qkernel.datasets.tables import NewRows, Table
from qkernel.models.encoding import choose_treatments, make_encoder

FAR = 0.25
"""How far beyond a column's training range, as a share of that range, a value is marked."""


@dataclass(frozen=True)
class Training:
    """A model of format version 1 knows only the first three."""

    columns: Sequence[Column]
    """Those that are read from a table. In `X` they follow the descriptors, if there are any."""
    classes: list[str] | None
    smiles_column: str | None
    X: np.ndarray | None = None
    y: np.ndarray | None = None
    smiles: Sequence[str] = ()
    treatments: list[str] | None = None
    """How each column of `X` is encoded. Unset if the rows were complete numbers."""

    @classmethod
    def of(cls, table: Table, y: np.ndarray, classes: list[str] | None) -> Self:
        columns = table.feature_columns
        X = np.asarray(table.X, dtype=float)
        treatments = choose_treatments(columns, X, len(classes or ()))
        if table.molecules is None:
            return cls(columns, classes, None, X, y, (), treatments)
        molecules = table.molecules
        columns = columns[len(DESCRIPTORS) :]
        return cls(columns, classes, molecules.column, X, y, molecules.smiles, treatments)

    @property
    def features(self) -> list[Column]:
        """The columns of `X`."""
        descriptors = DESCRIPTORS if self.smiles_column else ()
        return [*map(Column, descriptors), *self.columns]

    def encoder(self) -> ColumnTransformer | None:
        """Unfitted."""
        if self.treatments is None:
            return None
        return make_encoder(self.features, self.treatments, len(self.classes or ()))

    def excess(self, X: np.ndarray) -> np.ndarray:
        """How far each value is beyond its column's training range, in widths of that range."""
        if self.X is None:
            return np.zeros(X.shape)
        low = np.nanmin(self.X, axis=0)
        high = np.nanmax(self.X, axis=0)
        width = np.where(high > low, high - low, np.maximum(abs(high), 1))
        with np.errstate(over="ignore"):
            return np.nan_to_num(np.maximum(low - X, X - high) / width)

    def remarks(self, rows: NewRows) -> list[str]:
        """For each row, why its prediction deserves less trust than the scores promise."""
        remarks: list[list[str]] = [[] for _ in rows.X]
        features = self.features
        for row, place in np.argwhere(self.excess(rows.X) > FAR):
            remarks[row].append(f"{features[place].name!r} is far outside the training range")
        names = find_columns([column.name for column in self.columns], list(rows.cells))
        for name, values in zip(names, rows.X.T[len(features) - len(names) :], strict=True):
            cells = rows.cells[name].to_numpy()
            for row in np.flatnonzero(np.isnan(values)):
                if is_missing(cells[row]):
                    remarks[row].append(f"{name!r} was missing")
                else:
                    remarks[row].append(f"{name!r} has a category outside the training data")
        return ["; ".join(row) for row in remarks]

    def has_seen(self, rows: NewRows) -> np.ndarray | None:
        """For each row without a problem, whether its features or its molecule were trained on."""
        if self.X is None:
            return None
        if rows.molecules:
            known = read_molecules(self.smiles).identities()
            return np.isin(rows.molecules.identities(), known)
        numbers = row_numbers(np.vstack([self.X, rows.X[rows.problems == ""]]))
        return np.isin(numbers[len(self.X) :], numbers[: len(self.X)])
