"""MANIFEST.json: what a result folder holds, and how it was made."""

import platform
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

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
    path = folder / MANIFEST
    if not path.is_file():
        raise ValueError(f"{folder} has no {MANIFEST}; check the folder and tag, or use qke run")
    values = read_json(path)
    if (found := values.pop("format_version", None)) != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format_version {found!r}, but this qkernel reads {FORMAT_VERSION}; "
            "upgrade it, or use another --output-tag"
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
    raise ValueError(f"{path} is damaged; restore it, or use another --output-tag")


def _is_plain(name: str) -> bool:
    return Path(name).name == name and name not in ("", "..")


def damaged_files(folder: Path, manifest: Manifest) -> dict[str, str]:
    """The listed files that are "missing" or "changed"."""
    return {
        name: "changed" if (folder / name).is_file() else "missing"
        for name, expected in manifest.files.items()
        if hash_if_present(folder / name) != expected
    }


def hash_if_present(path: Path) -> str | None:
    return file_hash(path) if path.is_file() else None
