"""A run: one `Device` and all its copies, in any process. They share counts and one budget."""

import atexit
import os
import shutil
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FrameType
from typing import Any, Self
from weakref import WeakSet, WeakValueDictionary

from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from qkernel.devices.journal import Journal
from qkernel.devices.limits import Footprint
from qkernel.devices.machine import Machine
from qkernel.devices.packing import Slot
from qkernel.devices.process import is_alive, program_frame, ran_to_its_end, this_process
from qkernel.errors import InputError


@dataclass(eq=False)
class Run:
    id: str
    owner: str
    """The process that began the run, and ends it."""
    journals: dict[str | None, Path]
    """Where each `journal` argument led, so that changing folder later does not move it."""

    # The rest stays in this process. The connections hold the API key.
    connections: dict[tuple[str, str | None], BackendV2] = field(default_factory=dict, init=False)
    """By name and instance."""
    machines: dict[int, Machine] = field(default_factory=dict, init=False)
    """By the `id` of the backend."""
    transpiled: dict[tuple[str, str], QuantumCircuit] = field(default_factory=dict, init=False)
    """By the keys of the request and the noise source."""
    slots: dict[tuple[str, str], list[Slot]] = field(default_factory=dict, init=False)
    """Of the transpiled circuits, by the same keys."""
    footprints: dict[str, Footprint] = field(default_factory=dict, init=False)
    """By a hash of a circuit's gates and the settings."""
    unbilled: dict[str, BackendV2] = field(default_factory=dict, init=False)
    """The backends of jobs that have ended, by their ids, until IBM reports their usage."""

    def journal_path(self, wanted: Path | None) -> Path:
        """Without a journal to keep, the copies still need one to share while the owner lives."""
        if wanted is None:
            return self.journals.setdefault(None, self._temporary_folder() / "journal.sqlite")
        return self.journals.setdefault(str(wanted), wanted.expanduser().absolute())

    def finish(self, caller: FrameType) -> None:
        """At the end of a `with` block in the `caller`'s code."""
        self._in_each_journal(Journal.finish_run)
        if caller.f_code.co_name == "<module>":
            # The rest of a script, such as saving the results, can still fail. A function's frame
            # is not watched, since that would keep its variables alive.
            atexit.register(self._without_caches()._interrupt_unless_ended, caller)

    def interrupt(self) -> None:
        self._in_each_journal(Journal.interrupt_run)

    def __reduce__(self) -> tuple[Any, ...]:
        return _join, (self.id, self.owner, self.journals)

    def _without_caches(self) -> Self:
        """For exit handlers, which would keep the caches for as long as the program runs."""
        return replace(self)

    def _temporary_folder(self) -> Path:
        return Path(tempfile.gettempdir(), f"qkernel-{self.id}")

    def _end_with_program(self, program: FrameType | None) -> None:
        """A run that is left open counts as unfinished once its owner is gone."""
        if self.owner != this_process():  # a forked child
            return
        shutil.rmtree(self._temporary_folder(), ignore_errors=True)
        # An interactive session goes on after an error, and leaves it in `last_value`.
        if ran_to_its_end(program) and not hasattr(sys, "last_value"):
            with suppress(InputError):  # an unusable journal has been reported already
                self._in_each_journal(Journal.finish_run)

    def _interrupt_unless_ended(self, script: FrameType) -> None:
        if self.owner == this_process() and not ran_to_its_end(script):
            with suppress(InputError):
                self.interrupt()

    def _in_each_journal(self, action: Callable[[Journal], None]) -> None:
        for path in self.journals.values():
            if path.is_file():
                with Journal.opened(path, self.id, self.owner) as journal:
                    action(journal)


_runs: WeakValueDictionary[str, Run] = WeakValueDictionary()
_members: "WeakSet[RunMember]" = WeakSet()
_joining = threading.RLock()


def _join(run_id: str, owner: str | None, journals: dict[str | None, Path]) -> Run:
    """This process's object for the run. If the run has no living owner, this process owns it."""
    with _joining:
        run = _runs.get(run_id)
        if run is not None:
            return run
        if owner is not None and is_alive(owner):
            run = Run(run_id, owner, journals)
        else:
            run = Run(run_id, this_process(), journals)
            atexit.register(run._without_caches()._end_with_program, program_frame())
        _runs[run_id] = run
        return run


class RunMember:
    """An object whose run begins when it is first used, copied, pickled or inherited by a fork."""

    def __new__(cls, *_: Any, **__: Any) -> Self:
        member = super().__new__(cls)
        with _joining:
            _members.add(member)
        return member

    def _joined_run(self) -> Run:
        with _joining:
            if "_run" not in vars(self):
                self._run = _join(uuid.uuid4().hex, None, {})
        return self._run


def _begin_all_runs() -> None:
    """Or else each forked worker would begin a run of its own, with a whole budget."""
    with _joining:
        for member in list(_members):
            member._joined_run()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_begin_all_runs)
