"""A run: one `Device` and all its copies, in any process. They share counts and one budget."""

import atexit
import shutil
import sys
import tempfile
import uuid
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from qkernel.devices.journal import Journal, is_alive, this_process
from qkernel.devices.machine import Machine


@dataclass(eq=False)
class Run:
    id: str
    owner: str
    """The process that made the run, and ends it."""
    journals: dict[str | None, Path]
    """Where each `journal` argument led, so that changing folder later does not move it."""
    connections: dict[tuple[str, str | None], BackendV2] = field(default_factory=dict)
    """By name and instance. They hold the API key, so they stay in this process."""
    machines: dict[int, Machine] = field(default_factory=dict)
    transpiled: dict[tuple[str, str], QuantumCircuit] = field(default_factory=dict)

    def journal_path(self, wanted: Path | None) -> Path:
        """Without a journal to keep, the copies still need one to share while the owner lives."""
        temporary = Path(tempfile.gettempdir(), f"qkernel-{self.id}", "journal.sqlite")
        path = wanted.expanduser().absolute() if wanted else temporary
        return self.journals.setdefault(str(wanted) if wanted else None, path)

    def end(self, *, finished: bool) -> None:
        _end(self.id, self.owner, self.journals.values(), finished)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rejoin, (self.id, self.owner, self.journals)


_runs: weakref.WeakValueDictionary[str, Run] = weakref.WeakValueDictionary()


def new_run() -> Run:
    return _rejoin(uuid.uuid4().hex, None, {})


def _rejoin(run_id: str, owner: str | None, journals: dict[str | None, Path]) -> Run:
    if (run := _runs.get(run_id)) is None:
        if owner is None or not is_alive(owner):
            owner = this_process()
            atexit.register(_at_exit, run_id, owner, journals)
        run = _runs[run_id] = Run(run_id, owner, journals)
    return run


def _at_exit(run_id: str, owner: str, journals: dict[str | None, Path]) -> None:
    if owner != this_process():  # a forked child
        return
    if temporary := journals.pop(None, None):
        shutil.rmtree(temporary.parent, ignore_errors=True)
    with suppress(ValueError):  # an unusable journal has been reported already
        # Python sets last_value when an exception or Ctrl-C ends the program.
        _end(run_id, owner, journals.values(), finished=not hasattr(sys, "last_value"))


def _end(run_id: str, owner: str, paths: Iterable[Path], finished: bool) -> None:
    for path in paths:
        if path.is_file():
            with Journal.opened(path, run_id, owner) as journal:
                journal.end_run(finished=finished)
