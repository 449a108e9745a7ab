"""Users' tables as features and labels, to learn from or to score."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from qkernel.datasets.cells import Cells, frame_cells, is_missing, read_cells
from qkernel.datasets.columns import counts_rows, find_columns, find_identifiers, listing
from qkernel.datasets.features import Column, infer_columns, read_columns
from qkernel.datasets.header import Body, apply_header
from qkernel.datasets.labels import read_labels
from qkernel.datasets.molecules import DESCRIPTORS, Dropped, Molecules, read_molecules
from qkernel.datasets.numbers import is_number
from qkernel.errors import InputError

Source: TypeAlias = str | Path | pd.DataFrame

_MOST_FAULTS_LISTED = 20


@dataclass(frozen=True)
class Table:
    """Rows of features, with what is known about each.

    Args:
        X: The features, of shape (rows, features). A gap is NaN.
        feature_names: A name for each column of `X`.
        labels: Each row's class as text, or its number for a regression, or `None`.
        groups: Equal values mark rows that must stay on one side of every split.
        molecules: Each row's molecule, if the features are descriptors.
        columns: What each column of `X` stands for. If unset, all are numbers.
        target: The name of the labels.
        rows: Each row's number in its file, or its position in its DataFrame.
        dropped: The source's other rows, with the reasons.
        left_out: By name, why each of the source's other columns is no feature.

    >>> Table(np.array([[0.5, 2.0]]), ["a", "b"], np.array(["pass"])).X.shape
    (1, 2)
    """

    X: np.ndarray
    feature_names: list[str]
    labels: np.ndarray | None
    groups: np.ndarray | None = None
    molecules: Molecules | None = None
    columns: Sequence[Column] | None = None
    target: str | None = None
    rows: np.ndarray | None = None
    dropped: Sequence[Dropped] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)

    @property
    def feature_columns(self) -> list[Column]:
        """`columns`, also where they are unset."""
        return list(self.columns or (Column(str(name)) for name in self.feature_names))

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
    path: Source,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    header: bool | None = None,
    group: str | None = None,
    smiles: str | None = None,
    keep_blank_smiles: bool = False,
    numeric_target: bool = False,
    mixed: bool = False,
    check_size: Callable[[int], None] | None = None,
) -> Table:
    """Read features from a file or a DataFrame, and labels if a `target` column is named.

    Columns are found whatever their case and spacing, unless that leaves a choice.

    Args:
        path: Delimited text, a DataFrame, or an `.xlsx` workbook, whose first sheet is read.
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
        mixed: Take categories, booleans, dates and gaps too. Free text, row counters and rows
            without a target are then left out, with a warning. Otherwise all these are refused.
        check_size: Is given the number of rows, before the slow work on molecules.

    Returns:
        A `Table` with the file's rows in their order, and its spelling of the names.

    Raises:
        InputError: For the first row that cannot be read for certain, or for every column with
            such a cell.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "batches.csv")
    ...     _ = path.write_text("Mass;Outcome\\n1.250,5;pass\\n980;fail\\n")
    ...     table = read_table(path, target="outcome")
    >>> table.feature_names, table.X.tolist(), table.labels.tolist()
    (['Mass'], [[1250.5], [980.0]], ['pass', 'fail'])
    """
    with _naming(path):
        body = _body(path, header)
        for row, problem in body.misfits.items():
            raise InputError(f"row {row} {problem}")
        cells = body.cells
        names = list(cells.text.columns)

        target = _find_column(target, names)
        group = _find_column(group, names)
        smiles = _find_column(smiles, names)
        roles = {"target": target, "group": group, "SMILES column": smiles}
        drop = find_columns(drop, names)
        is_chosen = features is not None
        left_out = {}
        if features is not None:
            features = [name for name in find_columns(features, names) if name not in drop]
        elif smiles:
            features = []
        else:
            others = [name for name in names if name not in (target, group, *drop)]
            left_out = _identifiers(body, others, mixed=mixed, has_target=bool(target))
            features = [name for name in others if name not in left_out]
        for role, name in roles.items():
            if name in features:
                raise InputError(f"the {role} {name!r} cannot also be a feature")

        dropped: list[Dropped] = []
        if mixed and target:
            dropped = _unlabelled(cells, target, smiles, path)
            cells = _without(cells, dropped)
        columns = [Column(name) for name in features]
        if mixed:
            categories = _declared_categories(path, names)
            columns, unfit = infer_columns(
                cells, features, keep_text=is_chosen, categories=categories
            )
            left_out |= unfit
        for name, reason in left_out.items():
            _warn(path, f"leaving out column {name!r}, which {reason}; `features` can name it")
        if not columns and not smiles:
            raise InputError("no feature column is left")
        if check_size:
            check_size(len(cells.text))

        molecules = None
        if smiles:
            molecules = read_molecules(cells.text[smiles], keep_blanks=keep_blank_smiles)
            _report_dropped(molecules, smiles, path)
            cells = _without(cells, molecules.dropped)
            dropped = sorted([*dropped, *molecules.dropped])
        X, labels = _features_and_labels(cells, columns, target, numeric_target, mixed)
        groups = read_labels(cells, group, "group") if group else None
    if molecules:
        X = np.hstack([molecules.descriptors(), X])
        columns = [*map(Column, DESCRIPTORS), *columns]
    names = [column.name for column in columns]
    rows = cells.text.index.to_numpy()
    return Table(X, names, labels, groups, molecules, columns, target, rows, dropped, left_out)


@dataclass(frozen=True)
class NewRows:
    """Every row of a file, usable or not, labelled by its number in the file."""

    cells: pd.DataFrame
    """The text of every cell."""
    X: np.ndarray
    """Of shape (rows, features). A gap is NaN, and so is a cell with a problem."""
    problems: pd.Series
    """Why a row has no features; empty where it has."""
    molecules: Molecules | None
    """Of the rows without a problem."""
    labels: pd.Series | None
    """Of the rows that have one."""


def read_new_rows(
    path: Source,
    columns: Sequence[Column],
    *,
    smiles: str | None = None,
    header: bool | None = None,
    allow_gaps: bool = False,
    target: str | None = None,
    numeric_target: bool = False,
) -> NewRows:
    """Read the features that `read_table` would, but let no bad row stop the others.

    Args:
        columns: In the order that `X` is to have.
        smiles: A column of molecules, whose descriptors come before those.
        allow_gaps: A missing cell is no problem, unless the row has no other.
        path, header, target, numeric_target: As for `read_table`.
    """
    with _naming(path):
        body = _body(path, header)
        names = list(body.cells.text.columns)
        found = find_columns([column.name for column in columns], names)
        columns = [replace(one, name=name) for one, name in zip(columns, found, strict=True)]
        smiles = _find_column(smiles, names)
        target = _find_column(target, names)
        # A cell that has slipped must not decide how its new column is read.
        cells = body.cells.only(body.cells.text.index.drop(list(body.misfits)))
        labels = None
        if target:
            labelled = cells.only(cells.text.index[~cells.text[target].map(is_missing)])
            _, values = _features_and_labels(labelled, [], target, numeric_target, mixed=True)
            labels = pd.Series(values, labelled.text.index)

    rows = cells.text.index
    problems = pd.Series("the row is blank", body.all_rows)
    problems[rows] = ""
    for row, problem in body.misfits.items():
        problems[row] = f"the row {problem}"

    numbers = read_columns(cells, columns, allow_gaps=allow_gaps)
    if not smiles:
        problems[rows[np.isnan(numbers.values).all(axis=1)]] = "no feature has a known value"
    for row, place in np.argwhere(numbers.problems != "")[::-1]:  # a row's first fault stays
        problems[rows[row]] = f"column {found[place]!r}: {numbers.problems[row, place]}"
    X = pd.DataFrame(numbers.values, rows).reindex(body.all_rows).to_numpy()

    molecules = None
    if smiles:
        molecules = read_molecules(cells.text.loc[problems[rows] == "", smiles])
        for row, _, reason in molecules.dropped:
            problems[row] = f"the SMILES is {reason}"
        descriptors = pd.DataFrame(molecules.descriptors(), problems.index[problems == ""])
        X = np.hstack([descriptors.reindex(body.all_rows), X])
    text = body.cells.text.reindex(body.all_rows, fill_value="")
    return NewRows(text, X, problems, molecules, labels)


def _body(source: Source, header: bool | None) -> Body:
    if isinstance(source, pd.DataFrame):
        return Body(frame_cells(source), set(), {}, range(len(source)))
    return apply_header(read_cells(Path(source)), header, Path(source))


def _prefix(source: Source) -> str:
    return "" if isinstance(source, pd.DataFrame) else f"{source}: "


@contextmanager
def _naming(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{_prefix(source)}{error}") from error


def _warn(source: Source, message: str) -> None:
    warnings.warn(_prefix(source) + message, stacklevel=3)


def _find_column(name: str | None, names: Sequence[str]) -> str | None:
    return None if name is None else find_columns([name], names)[0]


def _declared_categories(source: Source, names: Sequence[str]) -> list[str]:
    if not isinstance(source, pd.DataFrame):
        return []
    return [name for name, dtype in zip(names, source.dtypes, strict=True) if dtype == "category"]


def _identifiers(body: Body, names: list[str], *, mixed: bool, has_target: bool) -> dict[str, str]:
    """The columns that only tell the rows apart, each with how that shows."""
    named = find_identifiers(body.cells.text[names], body.unnamed)
    found = dict.fromkeys(named, "looks like an identifier")
    text = body.cells.text.drop_duplicates() if has_target else body.cells.text
    for name in names:
        if name in found or not counts_rows(text[name], exactly=not has_target):
            continue
        if not mixed:
            raise InputError(
                f"column {name!r} only counts the rows; "
                "leave it out with `drop`, or name it in `features`"
            )
        found[name] = "only counts the rows"
    return found


def _unlabelled(cells: Cells, target: str, smiles: str | None, source: Source) -> list[Dropped]:
    rows = cells.text.index[cells.text[target].map(is_missing)].tolist()
    if len(rows) == len(cells.text):
        raise InputError(f"the target {target!r} is missing in every row")
    if rows:
        _warn(source, f"dropping {len(rows)} row(s) without a target: {listing(rows)}")
    return [Dropped(row, cells.text.at[row, smiles] if smiles else "", "no target") for row in rows]


def _without(cells: Cells, dropped: Sequence[Dropped]) -> Cells:
    return cells.only(cells.text.index.drop([one.row for one in dropped]))


def _features_and_labels(
    cells: Cells, columns: Sequence[Column], target: str | None, numeric_target: bool, mixed: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """One error names the first bad cell of every column that has one."""
    read = [*columns, Column(target)] if target and numeric_target else list(columns)
    numbers = read_columns(cells, read, allow_gaps=mixed)
    faults = []
    for place in np.flatnonzero((numbers.problems != "").any(axis=0)):
        text = cells.text[read[place].name]
        first, *others = np.flatnonzero(numbers.problems[:, place] != "")
        problem = numbers.problems[first, place]
        if read[place].kind == "number" and not any(map(is_number, text)):
            advice = "write the column like 1234.5, or leave it out with `drop`"
            if text.name == target:
                advice = "a regression needs numbers, so for classes use `task='classification'`"
            problem = f"{text.iloc[first]!r} is not a number; {advice}"
        more = f" (and {len(others):,} more)" if others else ""
        faults.append(f"row {text.index[first]}, column {text.name!r}: {problem}{more}")

    labels = numbers.values[:, -1] if len(read) > len(columns) else None
    if target and not numeric_target:
        try:
            labels = read_labels(cells, target)
        except InputError as error:
            faults.append(str(error))
    if len(faults) > _MOST_FAULTS_LISTED:
        faults[_MOST_FAULTS_LISTED:] = [f"{len(faults) - _MOST_FAULTS_LISTED} more column(s)"]
    if faults:
        raise InputError(". Also ".join(faults))
    return np.ascontiguousarray(numbers.values[:, : len(columns)]), labels


def _report_dropped(molecules: Molecules, column: str, source: Source) -> None:
    if not molecules.structures:
        row, text, _ = molecules.dropped[0]
        raise InputError(f"column {column!r} holds no readable SMILES; row {row} has {text!r}")
    if molecules.dropped:
        rows = listing([one.row for one in molecules.dropped])
        count = len(molecules.dropped)
        _warn(source, f"dropping {count} row(s) with blank or unparsable SMILES: {rows}")
