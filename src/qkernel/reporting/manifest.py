"""MANIFEST.json: what a result folder holds, and how it was made."""

import platform
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from qkernel.errors import InputError
from qkernel.reporting.folders import OutputFolders
from qkernel.storage import file_hash, read_json

FORMAT_VERSION = 1
MANIFEST = "MANIFEST.json"
_LIBRARIES = [
    "qkernel-ml",
    "qiskit",
    "qiskit-aer",
    "qiskit-ibm-runtime",
    "scikit-learn",
    "numpy",
    "numba",
]


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}


@dataclass(frozen=True)
class Manifest:
    """The content of `MANIFEST.json`. A study gives the first four fields, storing the rest."""

    study: str
    settings: dict[str, Any]
    """What all parts share."""
    seed: int
    data_hash: str
    versions: dict[str, str] = field(default_factory=library_versions)
    job_ids: list[str] = field(default_factory=list)
    parts: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each computed result's `settings`, `versions` and `job_ids`, and its `files` by name."""
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file in the folder. Those of no part are derived from the parts."""
    plots: dict[str, str] = field(default_factory=dict)
    report: str | None = None

    def same_experiment(self, other: "Manifest") -> bool:
        shared = ("study", "settings", "seed", "data_hash")
        return all(getattr(self, name) == getattr(other, name) for name in shared)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}


def read_manifest(folder: Path) -> Manifest:
    """The folder's manifest. One that is missing, damaged or too new raises `InputError`."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} has no {MANIFEST}; check the folder and tag, or use qke run")
    values = read_json(path)
    found = values.pop("format_version", None)
    if found != FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {found!r}, but this qkernel reads {FORMAT_VERSION}; "
            "upgrade it, or use another `output_tag`"
        )
    try:
        manifest = Manifest(**values)
        listed = {name for part in manifest.parts.values() for name in part["files"]}
        # These names are moved and deleted, so they must not lead out of their folder.
        names = [*manifest.files.keys(), *manifest.plots.keys()]
        if listed <= set(manifest.files) and all(_is_plain(name) for name in names):
            return manifest
    except (TypeError, KeyError, AttributeError):
        pass
    raise InputError(f"{path} is damaged; restore it, or use another `output_tag`")


def _is_plain(name: str) -> bool:
    return Path(name).name == name and name not in ("", "..")


def damaged_files(folder: Path, manifest: Manifest) -> dict[str, str]:
    """The listed files that are "missing" or "changed"."""
    faults = faults_of({folder / name: expected for name, expected in manifest.files.items()})
    return {path.name: fault for path, fault in faults.items()}


def faults_of(hashes: Mapping[Path, str]) -> dict[Path, str]:
    """The files that are "missing", or "changed" from their expected SHA-256."""
    return {
        path: "changed" if path.is_file() else "missing"
        for path, expected in hashes.items()
        if hash_if_present(path) != expected
    }


def listed_files(folder: Path) -> dict[Path, str]:
    """The hash of every file that the folder's manifest lists, and its studies' manifests.

    Plots and a report in another folder count if that folder is there, so that a result folder
    which was copied alone still passes.
    """
    studies = [path.parent for path in sorted(folder.glob(f"*/{MANIFEST}"))]
    if (folder / MANIFEST).exists() or not studies:
        studies.insert(0, folder)
    hashes: dict[Path, str] = {}
    for results in studies:
        manifest = read_manifest(results)
        folders = OutputFolders.holding(results)
        hashes |= {results / name: sha for name, sha in manifest.files.items()}
        if folders and folders.plots.is_dir():
            hashes |= {folders.plots / name: sha for name, sha in manifest.plots.items()}
        if folders and manifest.report and folders.report.parent.is_dir():
            hashes[folders.report] = manifest.report
    return hashes


def hash_if_present(path: Path) -> str | None:
    return file_hash(path) if path.is_file() else None
