"""The entries that a stored run measured, as `fit_noise` takes them."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from qkernel import feature_maps
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap
from qkernel.reporting.manifest import damaged_files, read_manifest
from qkernel.storage import read_json
from qkernel.studies.noise_impact.results import MEASURED_MODES


def measured_entries(folder: Path, feature_map: FeatureMap | None = None) -> dict[str, Any]:
    """The arguments of `fit_noise` for a run's unmitigated training matrix.

    Args:
        folder: Its results.
        feature_map: Needed where the manifest does not say all of it, as for a circuit.
    """
    manifest = read_manifest(folder)
    for name, fault in damaged_files(folder, manifest).items():
        raise InputError(f"{folder / name} is {fault}; restore it, or repeat the run")
    settings = manifest.settings
    modes = [mode for mode in MEASURED_MODES if mode in manifest.parts]
    if not modes or settings["kernel"] != "fidelity":
        raise InputError(f"{folder} holds no fidelity kernel that qke run measured on a backend")
    mode = modes[-1]
    metrics = read_json(folder / f"metrics_{mode}.json")
    with np.load(folder / "split.npz") as split:
        rows = split["X_train"]
    if settings["scaled"]:
        rows = StandardScaler().fit_transform(rows)
    if settings["landmarks"]:
        rows = rows[settings["landmarks"]]
    endings = ("_unmitigated", "_evaluated", "_raw", "")
    names = (f"train_kernel_{mode}{ending}.npy" for ending in endings)
    name = next(name for name in names if name in manifest.files)
    return {
        "feature_map": _same_map(settings["feature_map"], feature_map, rows.shape[1]),
        "X": rows,
        "measured": np.load(folder / name),
        "shots": metrics["shots"],
        "start": metrics["backend"],
        "bandwidth": settings["bandwidth"],
    }


def _same_map(described: dict[str, Any], given: FeatureMap | None, width: int) -> FeatureMap:
    is_named = described["name"] in feature_maps.__all__ and described["name"] != "CircuitMap"
    if given is None and is_named:
        given = getattr(feature_maps, described["name"])(**described["options"])
    if given is None or given.circuit_hash(width) != described["circuit_hash"]:
        raise InputError(
            f"give the {described['name']} that this run measured, with `feature_map` or `circuit`"
        )
    return given
