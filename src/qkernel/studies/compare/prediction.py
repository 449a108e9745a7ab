"""Score a file's rows with a stored model."""

from pathlib import Path

import numpy as np
import pandas as pd

from qkernel.datasets.tables import read_new_rows
from qkernel.errors import InputError
from qkernel.feature_maps import as_feature_map
from qkernel.models.stored import MODEL_FILE, StoredModel
from qkernel.reporting.manifest import MANIFEST, damaged_files, read_manifest

# Standard deviations. Beyond this an angle keeps none of its digits.
_FARTHEST = 1e8


def load_model(results: str | Path) -> StoredModel:
    """From a study's result folder, the folder above that of `qke compare`, or the file itself."""
    results = Path(results)
    places = [results, results / MODEL_FILE, results / "compare" / MODEL_FILE]
    path = next(filter(Path.is_file, places), None)
    if path is None:
        raise InputError(
            f"{results} holds no {MODEL_FILE}; name the folder that qke compare wrote, "
            "such as results/compare"
        )
    model = StoredModel.load(path)
    folder = path.parent
    if (folder / MANIFEST).exists() and path.name in damaged_files(folder, read_manifest(folder)):
        raise InputError(f"{path} has changed since it was stored; repeat the run that wrote it")
    return model


def predict_file(
    stored: StoredModel, path: str | Path, *, smiles: str | None = None, header: bool | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The file's cells, and for each row a `prediction`, or else the `problem`.

    Classes come with their scores. Both tables are indexed by the row's number in the file.

    Args:
        smiles: The column of molecules, if its name is not the one that was trained on.
    """
    if smiles and not stored.smiles:
        raise InputError("this model was not trained on molecules; leave out `smiles`")
    rows = read_new_rows(Path(path), stored.columns, smiles=smiles or stored.smiles, header=header)
    problems = rows.problems.copy()
    with np.errstate(all="ignore"):
        sizes = np.abs(stored.project(rows.X)).max(axis=1)
    if as_feature_map(stored.kernel.feature_map).normalises_rows:
        problems[(problems == "") & (sizes == 0)] = "amplitude encoding needs a value other than 0"
        sizes = np.where(np.isfinite(sizes), 0, np.inf)
    problems[(problems == "") & ~(sizes < _FARTHEST)] = "a value is far outside the training range"
    is_usable = (problems == "").to_numpy()
    scores = np.full((len(problems), len(stored.classes) if stored.classes else 1), np.nan)
    if is_usable.any():
        scores[is_usable] = stored.scores(rows.X[is_usable])
    columns = {"prediction": scores[:, 0]}
    if stored.classes:
        names = np.array(stored.classes)
        columns["prediction"] = np.where(is_usable, names[scores.argmax(axis=1)], "")
        columns |= {f"score_{name}": column for name, column in zip(names, scores.T, strict=True)}
    return rows.cells, pd.DataFrame({**columns, "problem": problems}, problems.index)
