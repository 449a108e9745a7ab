"""Add results to a folder without losing or mixing any. Callers hold the folder's lock.

Every new file is on disk before the first old one is touched, and the manifest comes last.
"""

import shutil
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qkernel.errors import InputError
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import (
    MANIFEST,
    Manifest,
    damaged_files,
    hash_if_present,
    read_manifest,
)
from qkernel.storage import Content, file_hash, new_earlier_folder, staged, write_atomically


@dataclass(frozen=True)
class Part:
    """One computed result. Its files are kept or set aside together."""

    settings: dict[str, Any]
    files: dict[str, Content]
    job_ids: Sequence[str] = ()


def existing_manifest(folders: OutputFolders) -> Manifest | None:
    return read_manifest(folders.results) if (folders.results / MANIFEST).exists() else None


def intact_manifest(folders: OutputFolders) -> Manifest:
    """The manifest, provided that every computed file is as it was stored."""
    manifest = read_manifest(folders.results)
    for name, fault in damaged_files(folders.results, manifest).items():
        if name in _files_of(manifest, manifest.parts):
            raise InputError(f"{folders.results / name} is {fault}; repeat the run")
    return manifest


def store_parts(folders: OutputFolders, experiment: Manifest, parts: Mapping[str, Part]) -> None:
    """Add `parts`. Old ones that differ from them, or no longer belong, move to `earlier/`."""
    folder, old = folders.results, existing_manifest(folders) or experiment
    with ExitStack() as stack:
        incoming = {
            name: stack.enter_context(staged(folder / name, content))
            for part in parts.values()
            for name, content in part.files.items()
        }
        hashes = {name: file_hash(path) for name, path in incoming.items()}
        damaged = damaged_files(folder, old)

        def still_holds(part: str) -> bool:
            stored = {name: old.files[name] for name in _files_of(old, [part])}
            fresh = {name: hashes[name] for name in parts[part].files} if part in parts else stored
            return (
                old.same_experiment(experiment) and fresh == stored and not stored.keys() & damaged
            )

        retired = [part for part in old.parts if not still_holds(part)]
        kept = _only(old, [part for part in old.parts if part not in retired]) if retired else old
        records = kept.parts | {
            name: {
                "settings": part.settings,
                "versions": experiment.versions,
                "job_ids": list(part.job_ids),
                "files": list(part.files),
            }
            for name, part in parts.items()
        }
        manifest = replace(
            experiment,
            parts=records,
            job_ids=_job_ids(records),
            files=kept.files | hashes,
            plots=kept.plots,
            report=kept.report,
        )
        new_manifest = stack.enter_context(staged(folder / MANIFEST, manifest.to_dict()))

        outgoing = [
            folder / name
            for name in incoming
            if name not in kept.files and hash_if_present(folder / name) != hashes[name]
        ]
        if retired:  # what was derived from a result goes with it
            outgoing += [folder / name for name in _files_of(old, retired)] + [
                *_derived(folders, old)
            ]
        _set_aside(folders, outgoing, _only(old, retired) if retired else None)
        for name, path in incoming.items():
            path.replace(folder / name)
        new_manifest.replace(folder / MANIFEST)


def store_derived(
    folders: OutputFolders, files: Mapping[str, Content], plots: Mapping[str, bytes], report: str
) -> None:
    """Replace what is derived from the parts. A file that someone edited moves to `earlier/`."""
    old = read_manifest(folders.results)
    contents: dict[Path, Content] = {
        **{folders.results / name: content for name, content in files.items()},
        **{folders.plots / name: content for name, content in plots.items()},
        folders.report: report,
    }
    with ExitStack() as stack:
        incoming = {path: stack.enter_context(staged(path, c)) for path, c in contents.items()}
        hashes = {path: file_hash(temporary) for path, temporary in incoming.items()}
        manifest = replace(
            old,
            files=_only(old, old.parts).files | {n: hashes[folders.results / n] for n in files},
            plots={name: hashes[folders.plots / name] for name in plots},
            report=hashes[folders.report],
        )
        new_manifest = stack.enter_context(staged(folders.results / MANIFEST, manifest.to_dict()))
        ours = _derived(folders, old)
        _set_aside(
            folders,
            [
                path
                for path in [*ours, *incoming]
                if path not in incoming
                or hash_if_present(path) not in (ours.get(path), hashes[path])
            ],
        )
        for path, temporary in incoming.items():
            temporary.replace(path)
        new_manifest.replace(folders.results / MANIFEST)


def _files_of(manifest: Manifest, parts: Iterable[str]) -> list[str]:
    return [name for part in parts for name in manifest.parts[part]["files"]]


def _only(manifest: Manifest, parts: Iterable[str]) -> Manifest:
    """The manifest of these parts alone, without anything derived."""
    records = {part: manifest.parts[part] for part in parts}
    files = {name: manifest.files[name] for name in _files_of(manifest, records)}
    job_ids = _job_ids(records)
    return replace(manifest, parts=records, job_ids=job_ids, files=files, plots={}, report=None)


def _job_ids(records: dict[str, dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(job for part in records.values() for job in part["job_ids"]))


def _derived(folders: OutputFolders, manifest: Manifest) -> dict[Path, str]:
    computed = _files_of(manifest, manifest.parts)
    return {
        **{folders.results / n: sha for n, sha in manifest.files.items() if n not in computed},
        **{folders.plots / name: sha for name, sha in manifest.plots.items()},
        **({folders.report: manifest.report} if manifest.report else {}),
    }


def _set_aside(folders: OutputFolders, paths: list[Path], manifest: Manifest | None = None) -> None:
    present = [path for path in dict.fromkeys(paths) if path.exists()]
    if not present:
        return
    earlier = new_earlier_folder(folders.results)
    if manifest:
        write_atomically(earlier / MANIFEST, manifest.to_dict())
    for path in present:
        shutil.move(path, earlier / path.name)
    warnings.warn(f"moved {len(present)} earlier file(s) to {earlier}", stacklevel=2)
