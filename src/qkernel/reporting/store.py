"""Add results to a folder without losing or mixing any.

Callers are within `OutputFolders.locked`, which keeps all that they store or none of it.
"""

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
from qkernel.reporting.undo import change_files
from qkernel.storage import Content, file_hash, new_earlier_folder, staged


@dataclass(frozen=True)
class Part:
    """One computed result. Its files are kept or set aside together."""

    settings: dict[str, Any]
    files: dict[str, Content]
    job_ids: Sequence[str] = ()


def existing_manifest(folders: OutputFolders) -> Manifest | None:
    """The manifest of an earlier run in these folders, if there was one."""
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
    folder = folders.results
    old = existing_manifest(folders) or experiment
    with ExitStack() as stack:
        incoming = {
            folder / name: stack.enter_context(staged(folder / name, content))
            for part in parts.values()
            for name, content in part.files.items()
        }
        hashes = {path.name: file_hash(temporary) for path, temporary in incoming.items()}
        damaged = damaged_files(folder, old)

        def still_holds(part: str) -> bool:
            stored = {name: old.files[name] for name in _files_of(old, [part])}
            if not old.same_experiment(experiment) or stored.keys() & damaged:
                return False
            if part not in parts:
                return True
            return stored == {name: hashes[name] for name in parts[part].files}

        retired = [part for part in old.parts if not still_holds(part)]
        kept = old
        if retired:
            kept = _only(old, [part for part in old.parts if part not in retired])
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

        outgoing = [
            path
            for path in incoming
            if path.name not in kept.files and hash_if_present(path) != hashes[path.name]
        ]
        if retired:
            outgoing += [folder / name for name in _files_of(old, retired)]
            outgoing += _derived(folders, old)  # what was derived from a result goes with it
        _exchange(folders, incoming, manifest, outgoing, _only(old, retired))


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
        incoming = {
            path: stack.enter_context(staged(path, content)) for path, content in contents.items()
        }
        hashes = {path: file_hash(temporary) for path, temporary in incoming.items()}
        derived_files = {name: hashes[folders.results / name] for name in files}
        manifest = replace(
            old,
            files=_only(old, old.parts).files | derived_files,
            plots={name: hashes[folders.plots / name] for name in plots},
            report=hashes[folders.report],
        )
        ours = _derived(folders, old)
        obsolete = [path for path in ours if path not in incoming]
        edited = [
            path for path in incoming if hash_if_present(path) not in (ours.get(path), hashes[path])
        ]
        _exchange(folders, incoming, manifest, obsolete + edited)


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


def _exchange(
    folders: OutputFolders,
    incoming: Mapping[Path, Path],
    manifest: Manifest,
    outgoing: Iterable[Path],
    retired: Manifest | None = None,
) -> None:
    """Set the `outgoing` files aside, and put the staged ones and their manifest in place.

    The manifest of the `retired` parts goes with their files.
    """
    manifests = {folders.results / MANIFEST: manifest}
    set_aside = {}
    present = [path for path in outgoing if path.exists()]
    if present:
        earlier = new_earlier_folder(folders.results)
        set_aside = {path: earlier / path.name for path in present}
        if retired and retired.parts:
            manifests[earlier / MANIFEST] = retired
    with ExitStack() as stack:
        staged_manifests = {
            path: stack.enter_context(staged(path, content.to_dict()))
            for path, content in manifests.items()
        }
        change_files(folders, set_aside=set_aside, staged={**incoming, **staged_manifests})
