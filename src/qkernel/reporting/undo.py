"""Change a run's files so that the change can be taken back, even after a kill.

Before a file is first touched, a log in the result folder says where its original will be, or that
it has none. Removing the log is the one step that makes all changes final. Callers hold the
folder's lock.
"""

from __future__ import annotations

import errno
import filecmp
import shutil
import uuid
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from qkernel.errors import InputError
from qkernel.storage import EARLIER, read_json, write_atomically

if TYPE_CHECKING:
    from qkernel.reporting.folders import OutputFolders

UNDO_LOG = Path(".undo", "log.json")

Originals = dict[Path, Path | None]
"""For each changed path, where its original is kept, or `None` if the path is new."""


def change_files(
    folders: OutputFolders, *, set_aside: Mapping[Path, Path], staged: Mapping[Path, Path]
) -> None:
    """Move old files out of the way, and then new ones into place.

    Args:
        folders: The run's folders.
        set_aside: For each old file that is to be kept, its new path.
        staged: For each path to write, in order, the file beside it that holds its content.
    """
    log = folders.results / UNDO_LOG
    originals = _read_log(folders)
    to_write = [path for path in staged if path in set_aside or not _same(path, staged[path])]
    for path, destination in set_aside.items():
        originals.setdefault(path, destination)
    for path in to_write:
        if path in originals:
            continue
        originals[path] = None
        if path.exists():
            # A copy, so that readers never miss the manifest. Only small files are overwritten.
            copy = log.with_name(uuid.uuid4().hex)
            write_atomically(copy, path.read_bytes())
            originals[path] = copy
    _write_log(folders, originals)

    for path, destination in set_aside.items():
        _move(path, destination)
    for path in to_write:
        staged[path].replace(path)


def keep_changes(folders: OutputFolders) -> None:
    """Make the changes final, and say what was set aside."""
    originals = _read_log(folders)
    _remove_log(folders)
    places = Counter(original.parent for original in originals.values() if original)
    for place, count in places.items():
        if place.parent.name == EARLIER:
            warnings.warn(f"moved {count} earlier file(s) to {place}", stacklevel=2)


def undo_changes(folders: OutputFolders) -> None:
    """Put back what the folders held before. If this is cut short, it can be repeated."""
    for path, original in _read_log(folders).items():
        if original is None:
            path.unlink(missing_ok=True)
        elif original.exists():  # otherwise it never left, or is back already
            _move(original, path)
    _remove_log(folders)
    earlier = folders.results / EARLIER
    for folder in [*earlier.glob("*/"), earlier]:
        with suppress(OSError):  # only empty ones go
            folder.rmdir()


def _same(path: Path, other: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, other, shallow=False)


def _move(source: Path, destination: Path) -> None:
    """The destination appears whole or not at all, even if plots are on another disk."""
    try:
        source.replace(destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        write_atomically(destination, source.read_bytes())
        source.unlink()


def _write_log(folders: OutputFolders, originals: Originals) -> None:
    def name(path: Path | None) -> str | None:
        return None if path is None else path.relative_to(folders.root).as_posix()

    entries = [[name(path), name(original)] for path, original in originals.items()]
    write_atomically(folders.results / UNDO_LOG, {"originals": entries})


def _read_log(folders: OutputFolders) -> Originals:
    log = folders.results / UNDO_LOG
    if not log.exists():
        return {}

    def own_path(name: str) -> Path:
        """These paths are moved and deleted, so they must not lead out of the run's folders."""
        path = folders.root / name
        is_inside = path.is_relative_to(folders.results) or path.is_relative_to(folders.plots)
        if ".." in Path(name).parts or not (is_inside or path == folders.report):
            raise InputError(
                f"{log} is from a run that was killed in another folder; "
                "give this one its old name again, or use another `output_tag`"
            )
        return path

    return {
        own_path(name): None if original is None else own_path(original)
        for name, original in read_json(log)["originals"]
    }


def _remove_log(folders: OutputFolders) -> None:
    log = folders.results / UNDO_LOG
    log.unlink(missing_ok=True)
    shutil.rmtree(log.parent, ignore_errors=True)
