"""Atomic writes and content hashes."""

import filecmp
import hashlib
import io
import json
import os
import shutil
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from qkernel.errors import InputError

Content = np.ndarray | dict[str, Any] | str | bytes
"""What a file holds: an array (.npy), a dict (JSON), text or bytes."""

EARLIER = "earlier"
"""The folder that keeps what a new result has replaced."""


@contextmanager
def staged(path: Path, content: Content) -> Iterator[Path]:
    """Write `content` to a hidden file beside `path`, for the caller to rename into place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    if isinstance(content, dict):
        content = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    try:
        try:
            _write(temporary, content)
        except OSError as error:  # NumPy's has no cause, and none has our file's name
            cause = error.strerror or "only a part could be written; the disk may be full"
            raise OSError(error.errno, cause, str(path)) from error
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def _write(path: Path, content: np.ndarray | str | bytes) -> None:
    with path.open("xb") as file:
        if isinstance(content, np.ndarray):
            np.save(file, content, allow_pickle=False)
        else:
            file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def remove_partial_files(folder: Path) -> None:
    """Clear up after a writer that was killed. No other may be at work in `folder`."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        path.unlink()


def write_atomically(path: Path, content: Content) -> None:
    """Write `path`, which holds either its old content or all of the new at any moment."""
    with staged(path, content) as temporary:
        temporary.replace(path)


def write_keeping_earlier(path: Path, content: Content) -> None:
    """Write `path`. A different file there first moves under `earlier/`."""
    with staged(path, content) as temporary:
        _replace_keeping_earlier(temporary, path)


@contextmanager
def matrix_file(
    path: Path, shape: tuple[int, int]
) -> Iterator[Callable[[int, int, np.ndarray], None]]:
    """Write a `.npy` matrix by calls of `write(top, left, tile)`, as `write_keeping_earlier` would.

    Until the block ends the file has another name and no header, so NumPy cannot load it. It is
    written and not mapped, so that it takes none of the process's memory and a full disk is an
    ordinary error.
    """
    require_writable(path.parent)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": np.dtype(float).str, "fortran_order": False, "shape": shape}
    )
    size = header.tell() + 8 * shape[0] * shape[1]
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise InputError(
            f"{path} needs {format_bytes(size)}, but its disk has {format_bytes(free)} free; "
            "choose another folder, or use fewer rows"
        )
    # Not hidden: if the process is killed, its owner will want the space back.
    temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with temporary.open("xb") as file:
            # Scattered writes cost half as much in reserved space, where the system offers it.
            with suppress(AttributeError, OSError):
                os.posix_fallocate(file.fileno(), 0, size)

            def write(top: int, left: int, tile: np.ndarray) -> None:
                for i, row in enumerate(np.ascontiguousarray(tile), top):
                    file.seek(header.tell() + 8 * (i * shape[1] + left))
                    file.write(row.data)

            yield write
            file.flush()
            os.fsync(file.fileno())
            file.seek(0)
            file.write(header.getvalue())
            file.flush()
            os.fsync(file.fileno())
        _replace_keeping_earlier(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _replace_keeping_earlier(temporary: Path, path: Path) -> None:
    if path.is_file() and not filecmp.cmp(path, temporary, shallow=False):
        move_to_earlier([path])
    temporary.replace(path)


def move_to_earlier(paths: list[Path]) -> None:
    """Move files of one folder under its `earlier/`, with a warning."""
    if not paths:
        return
    folder = new_earlier_folder(paths[0].parent)
    for path in paths:
        path.replace(folder / path.name)
    names = ", ".join(path.name for path in paths)
    warnings.warn(f"moved the earlier {names} to {folder}", stacklevel=4)


def require_writable(folder: Path) -> None:
    """Create the folder, and fail now if results could not be written to it later."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} is not writable; choose another folder")


def new_earlier_folder(parent: Path) -> Path:
    """Create an empty folder, named after the time, under `parent/earlier`."""
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    names = (parent / EARLIER / f"{stamp}-{number}" for number in count(1))
    folder = next(name for name in names if not name.exists())
    folder.mkdir(parents=True)
    return folder


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold one JSON object, got a {type(content).__name__}")
    return content


def file_hash(path: Path) -> str:
    """SHA-256 of a file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_hash(*parts: object) -> str:
    """SHA-256 of numeric arrays and of values with a faithful `repr`; equal in every process."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            digest.update(part.tobytes())
        else:
            digest.update(f"{part!r}\0".encode())
    return digest.hexdigest()


def format_bytes(count: int) -> str:
    """A size to three digits, in decimal units.

    >>> format_bytes(2**30)
    '1.07 GB'
    """
    for power, unit in enumerate(["bytes", "kB", "MB", "GB", "TB", "PB"]):
        if count < 999.5 * 1000**power:
            return f"{count / 1000**power:.3g} {unit}"
    return f"over 2^{count.bit_length() - 1} bytes"
