"""A stored run, read back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

from qkernel.errors import InputError
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.store import intact_manifest
from qkernel.storage import read_json

STUDY = "noise_impact"
SIMULATED_MODES = ("ideal", "noisy")
MEASURED_MODES = ("device", "hardware")
MODES = SIMULATED_MODES + MEASURED_MODES
TITLES = {mode: mode.capitalize() for mode in MODES} | {"rbf": "Classical RBF"}
GRID_SIDE = 100


@dataclass(frozen=True)
class Results:
    folder: Path
    manifest: Manifest
    metrics: dict[str, dict[str, Any]]
    """By model: the stored modes, then "rbf"."""
    split: dict[str, np.ndarray]

    @property
    def modes(self) -> list[str]:
        return [mode for mode in MODES if mode in self.metrics]

    @property
    def imperfect_modes(self) -> list[str]:
        """Those that can be set against the ideal kernel."""
        return self.modes[1:] if "ideal" in self.modes else []

    def kernel(self, mode: str, block: str = "train", *, raw: bool = False) -> np.ndarray:
        """The matrix that the classifier used or, if `raw`, the one before any repair."""
        stem = f"{block}_kernel_{mode}"
        if raw and f"{stem}_raw.npy" in self.manifest.files:
            stem += "_raw"
        return np.load(self.folder / f"{stem}.npy")

    def is_right(self, model: str) -> np.ndarray:
        return self.split["y_test"] == self.metrics[model]["test_predictions"]


def load_results(folders: OutputFolders) -> Results:
    folder = folders.results
    manifest = intact_manifest(folders)
    if manifest.study != STUDY:
        raise InputError(f"{folder} holds the study {manifest.study!r}, not results of qke run")
    models = [*(mode for mode in MODES if mode in manifest.parts), "rbf"]
    metrics = {model: read_json(folder / f"metrics_{model}.json") for model in models}
    with np.load(folder / "split.npz") as split:
        return Results(folder, manifest, metrics, dict(split))


def boundary_grid(X_train: np.ndarray, X_test: np.ndarray) -> np.ndarray | None:
    """The points at which a decision boundary is stored, if there are two features."""
    if X_train.shape[1] != 2:
        return None
    rows = np.vstack([X_train, X_test])
    margin = 0.1 * np.where(np.ptp(rows, axis=0), np.ptp(rows, axis=0), 1)
    axes = np.linspace(rows.min(axis=0) - margin, rows.max(axis=0) + margin, GRID_SIDE)
    points = np.stack(np.meshgrid(*axes.T), axis=-1).reshape(-1, 2)
    points[~points.any(axis=1)] = 1e-9 * margin  # amplitude encoding cannot take the origin
    return points


def paired_test(first_right: np.ndarray, second_right: np.ndarray) -> dict[str, Any]:
    """McNemar's exact test: only the rows that just one model gets right tell them apart."""
    only_first = int(np.sum(first_right & ~second_right))
    only_second = int(np.sum(second_right & ~first_right))
    discordant = only_first + only_second
    return {
        "accuracy_difference": (only_first - only_second) / len(first_right),
        "only_first_right": only_first,
        "only_second_right": only_second,
        "p_value": float(binomtest(only_first, discordant).pvalue) if discordant else 1.0,
    }


def differences(A: np.ndarray, B: np.ndarray) -> dict[str, float]:
    gap = np.abs(A - B)
    return {
        "mean_absolute_difference": float(gap.mean()),
        "rms_difference": float(np.linalg.norm(gap) / np.sqrt(gap.size)),
        "max_absolute_difference": float(gap.max()),
    }
