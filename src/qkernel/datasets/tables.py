"""Users' tables as features and labels, to learn from or to score."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from qkernel.datasets.cells import Cells, read_cells
from qkernel.datasets.columns import find_columns, listing, without_identifiers
from qkernel.datasets.header import apply_header
from qkernel.datasets.labels import read_labels
from qkernel.datasets.molecules import DESCRIPTORS, Molecules, read_molecules
from qkernel.datasets.numbers import is_number, read_numbers
from qkernel.errors import InputError


@dataclass(frozen=True)
class Table:
    """Rows of numeric features, with what is known about each.

    Args:
        X: The features, of shape (rows, features).
        feature_names: A name for each column of `X`.
        labels: Each row's class as text, or its number for a regression, or `None`.
        groups: Equal values mark rows that must stay on one side of every split.
        molecules: Each row's molecule, if the features are descriptors.

    >>> Table(np.array([[0.5, 2.0]]), ["a", "b"], np.array(["pass"])).X.shape
    (1, 2)
    """

    X: np.ndarray
    feature_names: list[str]
    labels: np.ndarray | None
    groups: np.ndarray | None = None
    molecules: Molecules | None = None

    def in_order_of(self, other: "Table") -> np.ndarray:
        """`X`, with its columns matched by name to those of another table."""
        mismatch = InputError(
            f"the tables must have the same features, got {listing(self.feature_names)} "
            f"against {listing(other.feature_names)}; choose them with `features`"
        )
        try:
            names = find_columns(other.feature_names, self.feature_names)
        except InputError as error:
            raise mismatch from error
        if set(names) != set(self.feature_names):
            raise mismatch
        return self.X[:, [self.feature_names.index(name) for name in names]]


def read_table(
    path: str | Path,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    header: bool | None = None,
    group: str | None = None,
    smiles: str | None = None,
    keep_blank_smiles: bool = False,
    numeric_target: bool = False,
) -> Table:
    """Read numeric features from a file, and labels if a `target` column is named.

    Columns are found whatever their case and spacing, unless that leaves a choice.

    Args:
        path: Delimited text, or an `.xlsx` workbook, of which the first sheet is read.
        target: The column of labels.
        features: The feature columns, in order. If unset, all but the target, the group, those
            in `drop`, and identifiers.
        drop: Columns to leave out.
        header: Whether the first row holds names. If unset it must not look like data. Columns
            without a name go by their numbers, from 1.
        group: A column whose equal cells mark rows that belong together.
        smiles: A column of molecules. Their descriptors are the features, followed by any that
            `features` names. Rows without a readable molecule are dropped, with a warning.
        keep_blank_smiles: Read a blank as a molecule without atoms instead.
        numeric_target: Read the target as numbers, for a regression.

    Returns:
        A `Table` with the file's rows in their order, and its spelling of the names.

    Raises:
        InputError: For the first row or cell that cannot be read for certain.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "batches.csv")
    ...     _ = path.write_text("Mass;Outcome\\n1.250,5;pass\\n980;fail\\n")
    ...     table = read_table(path, target="outcome")
    >>> table.feature_names, table.X.tolist(), table.labels.tolist()
    (['Mass'], [[1250.5], [980.0]], ['pass', 'fail'])
    """
    path = Path(path)
    with _naming(path):
        body = apply_header(read_cells(path), header, path)
        for row, problem in body.misfits.items():
            raise InputError(f"row {row} {problem}")
        cells = body.cells
        names = list(cells.text.columns)

        target = _find_column(target, names)
        group = _find_column(group, names)
        smiles = _find_column(smiles, names)
        roles = {"target": target, "group": group, "SMILES column": smiles}
        drop = find_columns(drop, names)
        if features is not None:
            features = [name for name in find_columns(features, names) if name not in drop]
        elif smiles:
            features = []
        else:
            others = [name for name in names if name not in (target, group, *drop)]
            features = without_identifiers(cells.text[others], body.unnamed, path)
        for role, name in roles.items():
            if name in features:
                raise InputError(f"the {role} {name!r} cannot also be a feature")
        if not features and not smiles:
            raise InputError("no feature column is left")

        molecules = None
        if smiles:
            molecules = read_molecules(cells.text[smiles], keep_blanks=keep_blank_smiles)
            cells = cells.only(cells.text.index.drop([row for row, *_ in molecules.dropped]))
            _report_dropped(molecules, smiles, path)
        labels = None
        if target and numeric_target:
            advice = "a regression needs numbers, so for classes use `task='classification'`"
            labels = _all_numbers(cells, [target], advice)[:, 0]
        elif target:
            labels = read_labels(cells, target)
        groups = read_labels(cells, group, "group") if group else None
        advice = "write the column like 1234.5, or leave it out with `drop`"
        X = _all_numbers(cells, features, advice)
    if molecules:
        X = np.hstack([molecules.descriptors(), X])
        features = [*DESCRIPTORS, *features]
    return Table(X, features, labels, groups, molecules)


@dataclass(frozen=True)
class NewRows:
    """Every row of a file, usable or not, labelled by its number in the file."""

    cells: pd.DataFrame
    """The text of every cell."""
    X: np.ndarray
    """Of shape (rows, features). A row with a problem holds a NaN."""
    problems: pd.Series
    """Why a row has no features; empty where it has."""


def read_new_rows(
    path: str | Path,
    columns: Sequence[str],
    *,
    smiles: str | None = None,
    header: bool | None = None,
) -> NewRows:
    """Read the features that `read_table` would, but let no bad row stop the others.

    Args:
        path: As for `read_table`.
        columns: The numeric columns, in the order that `X` is to have.
        smiles: A column of molecules, whose descriptors come before those.
        header: As for `read_table`.
    """
    path = Path(path)
    with _naming(path):
        body = apply_header(read_cells(path), header, path)
        names = list(body.cells.text.columns)
        columns = find_columns(columns, names)
        smiles = _find_column(smiles, names)

    # A cell that has slipped must not decide how its new column is read.
    cells = body.cells.only(body.cells.text.index.drop(list(body.misfits)))
    rows = cells.text.index
    problems = pd.Series("the row is blank", body.all_rows)
    problems[rows] = ""
    for row, problem in body.misfits.items():
        problems[row] = f"the row {problem}"

    numbers = read_numbers(cells, columns)
    for row, column in np.argwhere(np.isnan(numbers.values))[::-1]:  # a row's first fault stays
        problems[rows[row]] = f"column {columns[column]!r}: {numbers.problems[row, column]}"
    X = pd.DataFrame(numbers.values, rows).reindex(body.all_rows).to_numpy()

    if smiles:
        molecules = read_molecules(cells.text[smiles])
        for row, _, reason in molecules.dropped:
            problems[row] = f"the SMILES is {reason}"
        readable = rows.drop([row for row, *_ in molecules.dropped])
        descriptors = pd.DataFrame(molecules.descriptors(), readable).reindex(body.all_rows)
        X = np.hstack([descriptors, X])
    return NewRows(body.cells.text.reindex(body.all_rows, fill_value=""), X, problems)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _find_column(name: str | None, names: Sequence[str]) -> str | None:
    return None if name is None else find_columns([name], names)[0]


def _all_numbers(cells: Cells, names: Sequence[str], advice_for_text: str) -> np.ndarray:
    numbers = read_numbers(cells, names)
    for row, index in np.argwhere(np.isnan(numbers.values)):
        column = cells.text[names[index]]
        problem = numbers.problems[row, index]
        if not any(map(is_number, column)):
            problem = f"{column.iloc[row]!r} is not a number; {advice_for_text}"
        raise InputError(f"row {column.index[row]}, column {column.name!r}: {problem}")
    return numbers.values


def _report_dropped(molecules: Molecules, column: str, path: Path) -> None:
    if not molecules.structures:
        row, text, _ = molecules.dropped[0]
        raise InputError(f"column {column!r} holds no readable SMILES; row {row} has {text!r}")
    if molecules.dropped:
        warnings.warn(
            f"{path}: dropping {len(molecules.dropped)} row(s) with blank or unparsable SMILES: "
            + listing([row for row, *_ in molecules.dropped]),
            stacklevel=3,
        )
