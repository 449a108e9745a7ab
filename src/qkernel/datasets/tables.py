"""Users' tables: which cells are features and labels, and what is wrong with them."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from qkernel.datasets.cells import read_cells
from qkernel.datasets.molecules import DESCRIPTORS, Molecules, read_molecules
from qkernel.errors import InputError

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "?"]
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|uuid)|index|idx|row|#|unnamed: \d+)|.*[a-z]I[dD]")
_COULD_BE_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"


@dataclass(frozen=True)
class Table:
    X: np.ndarray
    feature_names: list[str]
    labels: np.ndarray | None
    groups: np.ndarray | None = None
    molecules: Molecules | None = None

    def in_order_of(self, other: "Table") -> np.ndarray:
        """The features, matched by name to those of another table."""
        if set(self.feature_names) != set(other.feature_names):
            raise InputError(
                f"the tables must have the same features, got {_listing(self.feature_names)} "
                f"against {_listing(other.feature_names)}; choose them with --features"
            )
        return self.X[:, [self.feature_names.index(name) for name in other.feature_names]]


def read_table(
    path: Path,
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
    """Read numeric features, and labels if a `target` column is named.

    Args:
        features: The feature columns, in order. If unset, all but the target, the group, those
            in `drop`, and identifiers.
        header: Whether the first row holds names. If unset it must not look like data. Columns
            without a name go by their numbers, from 1.
        group: A column whose equal cells mark rows that belong together.
        smiles: A column of molecules. Their descriptors are the features, followed by any that
            `features` names. Rows without a readable molecule are dropped.
        keep_blank_smiles: Read a blank as a molecule without atoms instead.
        numeric_target: Read the target as numbers, for a regression.
    """
    roles = {"target": target, "group": group, "SMILES column": smiles}
    named = [name for name in roles.values() if name is not None]
    cells, _ = read_cells(path)
    with _naming(path):
        body, unnamed = _apply_header(_without_titles(cells, path), header)
        _require_columns(body, [*(features or ()), *drop, *named])
        if features is None:
            others = [] if smiles else [name for name in body if name not in (*named, *drop)]
            features = [n for n in others if not _is_identifier(body[n], n in unnamed, path)]
        features = [name for name in features if name not in drop]
        for role, name in roles.items():
            if name in features:
                raise InputError(f"the {role} {name!r} cannot also be a feature")
        if not features and not smiles:
            raise InputError("no feature column is left")
        molecules = None
        if smiles:
            molecules = read_molecules(body[smiles], keep_blanks=keep_blank_smiles)
            body = body.drop(index=[row for row, *_ in molecules.dropped])
            _report_dropped(molecules, smiles, path, n_left=len(body))
        read_target = _target_values if numeric_target else _labels
        labels = None if target is None else read_target(body[target])
        groups = None if group is None else _labels(body[group], "group")
        X = _numbers(body[features])
    if molecules:
        X, features = np.hstack([molecules.descriptors(), X]), [*DESCRIPTORS, *features]
    return Table(X, features, labels, groups, molecules)


@dataclass(frozen=True)
class NewRows:
    """Every row of a file, usable or not, labelled by its number in the file."""

    cells: pd.DataFrame
    X: np.ndarray
    problems: pd.Series
    """Why a row has no features; empty where it has."""


def read_new_rows(
    path: Path, columns: Sequence[str], *, smiles: str | None = None, header: bool | None = None
) -> NewRows:
    """Read the features that `read_table` would, but let no bad row stop the others."""
    cells, last_row = read_cells(path)
    with _naming(path):
        cells = _without_titles(cells, path)
        body, unnamed = _apply_header(cells, header)
        _require_columns(body, [*columns, *([smiles] if smiles else [])])
    first = 1 if header is False else cells.index[0] + 1
    body = body.reindex(range(first, last_row + 1), fill_value="")
    X, problems = _parsed(body[list(columns)]), pd.Series("", body.index)
    for row, column in np.argwhere(np.isnan(X))[::-1]:  # a row's first fault is the one kept
        name = columns[column]
        problems.iat[row] = f"column {name!r}: {_cell_problem(body[name].iat[row])}"
    if smiles:
        molecules = read_molecules(body[smiles])
        for row, _, reason in molecules.dropped:
            problems[row] = f"the SMILES is {reason}"
        descriptors = np.full((len(body), len(DESCRIPTORS)), np.nan)
        descriptors[~body.index.isin([row for row, *_ in molecules.dropped])] = (
            molecules.descriptors()
        )
        X = np.hstack([descriptors, X])
    if (last := body.columns[-1]) in unnamed:  # the row's cells may have slipped to the right
        problems[body[last] != ""] = "the row has more cells than the header"
    problems[(body == "").all(axis=1)] = "the row is blank"
    return NewRows(body, X, problems)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _require_columns(body: pd.DataFrame, names: list[str]) -> None:
    for name in names:
        if name not in body:
            raise InputError(f"no column {name!r}; it has {_listing(list(body.columns))}")


def _report_dropped(molecules: Molecules, column: str, path: Path, n_left: int) -> None:
    if not n_left:
        row, text, _ = molecules.dropped[0]
        raise InputError(f"column {column!r} holds no readable SMILES; row {row} has {text!r}")
    if molecules.dropped:
        warnings.warn(
            f"{path}: dropping {len(molecules.dropped)} row(s) with blank or unparsable SMILES: "
            + _listing([row for row, *_ in molecules.dropped]),
            stacklevel=3,
        )


def _listing(names: Sequence[object]) -> str:
    return ", ".join(map(repr, names[:20])) + (", …" if len(names) > 20 else "")


def _is_number(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells.str.replace(",", ".").str.replace("−", "-"), errors="coerce").notna()


def _without_titles(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Skip lines of text above the table, which fill only its first column."""
    is_title = (cells.iloc[:, 1:] == "").all(axis=1) & ~_is_number(cells.iloc[:, 0])
    count = int(is_title.cummin().sum()) if cells.shape[1] > 1 else 0
    if not count or (~is_title).sum() <= max(1, is_title.iloc[count:].sum()):
        return cells  # perhaps one column of text, with a stray separator
    warnings.warn(f"{path}: skipping the text above row {cells.index[count]}", stacklevel=2)
    return cells.iloc[count:]


def _apply_header(cells: pd.DataFrame, header: bool | None) -> tuple[pd.DataFrame, set[str]]:
    first = cells.iloc[0] if header is not False else pd.Series("", cells.columns)
    if header is None:
        numbers = first[_is_number(first)].tolist()
        # pandas names columns 0, 1, 2, ... when it has nothing better.
        is_count = len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]
        holds_integers = cells.iloc[1:20, 1].str.fullmatch(r"-?\d+").all() if is_count else False
        if 2 * len(numbers) >= len(first) and (not is_count or holds_integers):
            raise InputError(
                f"row {first.name} looks like data, not column names; "
                "say which it is with --no-header or --header"
            )
    body = cells if header is False else cells.iloc[1:]
    if body.empty:
        raise InputError("no rows below the header")
    names = [name or str(number) for number, name in first.items()]
    if repeated := [name for i, name in enumerate(names) if name in names[:i]]:
        raise InputError(f"two columns are named {repeated[0]!r}; rename one")
    unnamed = {str(number) for number, name in first.items() if not name and header is not False}
    return body.set_axis(names, axis=1), unnamed


def _is_identifier(column: pd.Series, is_unnamed: bool, path: Path) -> bool:
    """Row numbers would leak the order of the file, which is often sorted by class."""
    if is_unnamed and (column == "").any():
        raise InputError(
            f"row {column[column != ''].index[0]} has a cell in column {column.name}, "
            "which has no name; is there a separator too many?"
        )
    if is_unnamed or _IDENTIFIER.fullmatch(column.name):
        if not column.str.fullmatch(r"[+-]?\d*[.,]\d*[1-9].*").any():
            warnings.warn(
                f"{path}: leaving out column {column.name!r}, which looks like an identifier; "
                "--features can name it",
                stacklevel=2,
            )
            return True
    elif len(column) >= 10 and column.head(10).str.isdecimal().all():
        values = np.sort(pd.to_numeric(column, errors="coerce"))
        if (np.diff(values) == 1).all():
            raise InputError(
                f"column {column.name!r} only counts the rows; "
                "leave it out with --drop, or name it in --features"
            )
    return False


def _parsed(cells: pd.DataFrame) -> np.ndarray:
    """NaN where a cell is not a finite number."""
    text = pd.Series(cells.to_numpy().ravel(), dtype=str).str.replace("−", "-")
    with_commas = text[text.str.contains(",", regex=False)]
    if len(with_commas):
        has_points = text.str.contains(r"\d\.|\.\d").any()
        if not has_points and not with_commas.str.fullmatch(_COULD_BE_THOUSANDS).all():
            text = text.str.replace(",", ".")
    is_finite = np.isfinite(pd.to_numeric(text, errors="coerce").to_numpy(float))
    # to_numeric can be a last digit off; float() is exact.
    return text.where(is_finite, "nan").to_numpy(object).astype(float).reshape(cells.shape)


def _cell_problem(value: str) -> str:
    if value.lower() in _MISSING:
        return "the value is missing (NaN); fill it in or remove the row"
    return f"{value!r} is not a finite number written like 1234.5"


def _numbers(cells: pd.DataFrame) -> np.ndarray:
    numbers = _parsed(cells)
    if (bad := np.isnan(numbers)).any():
        row, column = np.argwhere(bad)[0]
        value = cells.iat[row, column]
        problem = _cell_problem(value)
        if bad[:, column].all() and "," not in value:
            problem = f"{value!r} is not a number; leave the column out with --drop"
        raise InputError(f"row {cells.index[row]}, column {cells.columns[column]!r}: {problem}")
    return numbers


def _target_values(column: pd.Series) -> np.ndarray:
    values = _parsed(column.to_frame())[:, 0]
    if (bad := np.isnan(values)).any():
        cell, row = column[bad].iloc[0], column[bad].index[0]
        hint = "; a regression needs numbers, so for classes leave out --task regression"
        hint = hint if bad.all() and "," not in cell else ""
        raise InputError(f"row {row}, column {column.name!r}: {_cell_problem(cell)}{hint}")
    return values


def _labels(column: pd.Series, kind: str = "class") -> np.ndarray:
    missing = column[column.str.lower().isin(_MISSING)]
    if len(missing):
        raise InputError(
            f"row {missing.index[0]}, column {column.name!r}: the label {missing.iloc[0]!r} "
            f"reads as missing; give the row a {kind} or remove it"
        )
    labels = column.str.replace(r"^(-?\d+)[.,]0*$", r"\1", regex=True)  # 1.0 is the class 1
    distinct = labels.drop_duplicates()
    clashing = distinct[distinct.str.casefold().duplicated(keep=False)]
    if len(clashing):
        raise InputError(
            f"column {column.name!r} has labels that differ only in case, "
            f"{_listing(clashing.tolist())} (row {clashing.index[-1]}); spell each {kind} one way"
        )
    return labels.to_numpy(str)
