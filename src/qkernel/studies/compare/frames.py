"""`qkernel.compare`: from a DataFrame or a file to a verdict, in one call."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qkernel import feature_maps
from qkernel.checks import check_choice, check_count
from qkernel.datasets.tables import Source, Table, read_table
from qkernel.errors import InputError
from qkernel.models.nested import require_gram_search
from qkernel.noise.profile import NoiseProfile
from qkernel.reporting.folders import OutputFolders
from qkernel.studies.compare import experiment
from qkernel.studies.compare.estimators import TableClassifier
from qkernel.studies.compare.result import Comparison
from qkernel.studies.compare.settings import Settings

_MAP_OPTIONS = ("entanglement", "paulis", "axis")


def compare(
    table: Source,
    target: str,
    *,
    features: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    group: str | None = None,
    smiles: str | None = None,
    header: bool | None = None,
    output_dir: str | Path | None = None,
    output_tag: str | None = None,
    **settings: Any,
) -> Comparison:
    """Find out whether a quantum kernel beats equally tuned classical models on a table.

    Args:
        table: A DataFrame, or the path of a CSV, TSV or xlsx file. It may hold categories,
            booleans, dates and gaps.
        target: The column of classes or, with `task="regression"`, of values.
        features, drop: The columns to use, or to leave out.
        group: A column whose equal cells mark rows that stay on one side of every split.
        smiles: A column of molecules to learn from.
        header: Whether a file's first row holds names.
        output_dir, output_tag: If either is given, the report and models are stored as
            `qke compare` stores them. Otherwise nothing is written.
        **settings: The other flags of `qke compare`, such as `task`, `metric`, `scale`, `folds`,
            `feature_map` (a map, a circuit or a name), `reps`, `noise` and `shots`.

    Returns:
        A `Comparison`, with a `summary`, the `out_of_fold` predictions, and the `model` and
        `classical_model`, which predict from tables like this one.

    >>> frame = pd.DataFrame({"dose": np.sqrt(range(24)), "form": ["pill", "drops"] * 12})
    >>> frame["works"] = frame["dose"] > 3
    >>> found = compare(frame, target="works", feature_map="z", kernel="fidelity", reps=1, folds=2)
    >>> found.summary["difference"]["verdict"]
    'no detectable difference'
    >>> found.classical_model.predict(pd.DataFrame({"dose": [1, 4.5], "form": "pill"})).tolist()
    [False, True]
    """
    if not isinstance(table, Source):
        raise InputError(f"table must be a DataFrame or a path, got {type(table).__name__}")
    if not isinstance(target, str | Integral):
        raise InputError(f"target must be the name of a column, got {type(target).__name__}")
    chosen = _settings(settings)
    read = read_for_comparison(
        table,
        chosen,
        target=str(target),
        features=None if features is None else _names(features),
        drop=_names(drop),
        group=None if group is None else str(group),
        smiles=smiles,
        header=header,
    )
    if output_dir is None and output_tag is None:
        found = experiment.compare(read, chosen)
    else:
        folders = OutputFolders(Path(output_dir or "."), output_tag, experiment.STUDY)
        name = "DataFrame" if isinstance(table, pd.DataFrame) else Path(table).name
        found = experiment.compare_and_store(name, read, chosen, folders)
    if isinstance(table, pd.DataFrame):
        _use_the_frames_labels(found, table, read)
    return found


def read_for_comparison(source: Source, settings: Settings, **columns: Any) -> Table:
    """`read_table` for a table as it comes. One that is too long is refused at once."""
    check_size = None
    if settings.landmarks is None:
        folds = check_count("folds", settings.folds, least=2)
        check_size = partial(require_gram_search, training_share=1 - 1 / folds)
    is_numeric = settings.is_regression
    return read_table(
        source, numeric_target=is_numeric, mixed=True, check_size=check_size, **columns
    )


def _names(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _settings(given: dict[str, Any]) -> Settings:
    known = [*(field.name for field in fields(Settings)), "circuit", *_MAP_OPTIONS]
    for name in given:
        check_choice("a setting", name, known)
    if isinstance(given.get("reps"), Integral):
        given["reps"] = [given["reps"]]
    if str(given.get("noise")).endswith(".json"):
        given["noise"] = NoiseProfile.from_json(given["noise"])
    options = {name: given.pop(name) for name in _MAP_OPTIONS if name in given}
    circuit = given.pop("circuit", None)
    if isinstance(circuit, str | Path):
        circuit = feature_maps.load_circuit(Path(circuit))
    if circuit is not None:
        given["feature_map"] = circuit
    feature_map = given.get("feature_map")
    if isinstance(feature_map, str) or (feature_map is None and options):
        given["feature_map"] = _named_map(feature_map or "zz", options)
        given.setdefault("reps", (1, 2))
    elif options:
        raise InputError(f"`{next(iter(options))}` needs the name of a map; set it on yours")
    return Settings(**given)


def _named_map(name: str, options: dict[str, Any]) -> feature_maps.FeatureMap:
    classes = {one.removesuffix("Map").lower(): one for one in feature_maps.__all__ if "Map" in one}
    named = [one for one in classes if one not in ("feature", "circuit", "weighted")]
    plain = check_choice("feature_map", name.lower().replace("-", "").replace("_", ""), named)
    feature_map = getattr(feature_maps, classes[plain])()
    for option in options.keys() - feature_map.get_params().keys():
        raise InputError(f"`{option}` does not apply to the {name} map; leave it out")
    return feature_map.set_params(**options)


def _use_the_frames_labels(found: Comparison, frame: pd.DataFrame, read: Table) -> None:
    """Classes were read as text. A caller expects back the numbers or booleans that it gave."""
    if not isinstance(found.model, TableClassifier) or read.rows is None:
        return
    column = frame.iloc[:, [str(name).strip() for name in frame.columns].index(read.target or "")]
    _, firsts = np.unique(found.y, return_index=True)
    labels = np.array(column.iloc[read.rows[firsts]].tolist())
    found.model.labels = labels
    found.classical_model.labels = labels
    names = dict(zip(found.stored.classes or (), labels.tolist(), strict=True))
    for name in found.out_of_fold.columns.drop(["row", "fold"]):
        found.out_of_fold[name] = found.out_of_fold[name].map(names)
