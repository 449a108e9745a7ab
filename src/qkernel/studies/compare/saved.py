"""model.json: the two chosen models, with what it takes to read new rows and to judge them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from qkernel.checks import check_choice
from qkernel.datasets.features import Column
from qkernel.datasets.molecules import read_molecules
from qkernel.errors import InputError
from qkernel.models.calibration import Calibration
from qkernel.models.recipes import from_recipe, to_recipe
from qkernel.models.stored import MODEL_FILE, StoredModel
from qkernel.reporting.manifest import MANIFEST, damaged_files, read_manifest
from qkernel.storage import read_json
from qkernel.studies.compare.prediction import Predictor
from qkernel.studies.compare.training import Training


@dataclass(frozen=True)
class SavedModels:
    """The quantum model in its plain form, and the classical one as settings to refit.

    Format version 1 has the quantum model alone, without rows or calibration.
    """

    quantum: StoredModel
    training: Training
    classical: Pipeline | None = None
    """Without its encoder. Only its settings count."""
    classical_reads: str = "features"
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    best: str = "quantum"
    """The side with the better test score."""

    def predictor(self, side: str = "quantum") -> Predictor:
        """Of the "quantum" or the "classical" model, or of the "best" one."""
        check_choice("model", side, ("quantum", "classical", "best"))
        if side == "best" and self.classical is not None:
            side = self.best
        training = self.training
        calibration = self.calibrations.get(side)
        encoder = training.encoder()
        if side == "quantum":
            encoder = encoder and encoder.fit(training.X, training.y)
            return Predictor(side, training, self.quantum, calibration, encoder=encoder)
        if self.classical is None:
            raise InputError("this file holds no classical model; repeat the run that wrote it")
        model = clone(self.classical)
        rows = training.X
        if self.classical_reads == "fingerprints":
            rows = read_molecules(training.smiles, keep_blanks=True).fingerprints()
        elif encoder:
            model = Pipeline([("encode", encoder), *model.steps])
        model.fit(rows, training.y)
        return Predictor(side, training, model, calibration, self.classical_reads)

    def to_dict(self) -> dict[str, Any]:
        training = self.training
        assert self.classical is not None
        assert training.X is not None and training.y is not None
        rows = training.X.astype(object)
        rows[np.isnan(training.X)] = None
        return self.quantum.to_dict() | {
            "best": self.best,
            "calibrations": {side: asdict(one) for side, one in self.calibrations.items()},
            "classical": {"reads": self.classical_reads, "steps": to_recipe(self.classical)},
            "training": {
                "columns": [asdict(column) for column in training.columns],
                "treatments": training.treatments,
                "smiles": list(training.smiles),
                "y": training.y.tolist(),
                "X": rows.tolist(),
            },
        }


def load_models(results: str | Path) -> SavedModels:
    """From a study's result folder, the folder above that of `qke compare`, or the file itself."""
    results = Path(results)
    places = [results, results / MODEL_FILE, results / "compare" / MODEL_FILE]
    path = next(filter(Path.is_file, places), None)
    if path is None:
        raise InputError(
            f"{results} holds no {MODEL_FILE}; name the folder that qke compare wrote, "
            "such as results/compare"
        )
    values = read_json(path)
    quantum = StoredModel.from_dict(values, path)
    folder = path.parent
    if (folder / MANIFEST).exists() and path.name in damaged_files(folder, read_manifest(folder)):
        raise InputError(f"{path} has changed since it was stored; repeat the run that wrote it")
    if "training" not in values:
        columns = [Column(name) for name in quantum.columns]
        return SavedModels(quantum, Training(columns, quantum.classes, quantum.smiles))
    try:
        rows = values["training"]
        training = Training(
            columns=[Column(**column) for column in rows["columns"]],
            classes=quantum.classes,
            smiles_column=quantum.smiles,
            X=np.array(rows["X"], dtype=float),
            y=np.array(rows["y"]),
            smiles=rows["smiles"],
            treatments=rows["treatments"],
        )
        return SavedModels(
            quantum,
            training,
            from_recipe(values["classical"]["steps"]),
            values["classical"]["reads"],
            {side: Calibration(**one) for side, one in values["calibrations"].items()},
            values["best"],
        )
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path} is damaged; repeat the run that wrote it") from error
