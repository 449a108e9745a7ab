"""Where a tagged run's results, plots and report go."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from qkernel.errors import InputError
from qkernel.reporting.undo import UNDO_LOG, keep_changes, undo_changes
from qkernel.storage import remove_partial_files, require_writable

_log = logging.getLogger(__name__)

_TAG = r"\w[\w.-]{0,49}(?<!\.)"


@dataclass(frozen=True)
class OutputFolders:
    """The folders of one run: `results_TAG`, `plots_TAG` and `docs` under `root`.

    >>> OutputFolders(tag="wine", study="compare").report.as_posix()
    'results_wine/compare/report.md'
    """

    root: Path = Path()
    tag: str | None = None
    study: str | None = None
    """The subfolder of a study other than `qke run`, which then holds its report too."""

    def __post_init__(self) -> None:
        if self.tag is not None and not re.fullmatch(_TAG, self.tag):
            raise InputError(
                f"the tag {self.tag!r} must be a name, not a path: up to 50 letters, digits, "
                "'_', '-' and inner dots"
            )

    def _tagged(self, stem: str) -> str:
        return stem if self.tag is None else f"{stem}_{self.tag}"

    @property
    def results(self) -> Path:
        return self.root / self._tagged("results") / (self.study or "")

    @property
    def plots(self) -> Path:
        return self.root / self._tagged("plots") / (self.study or "")

    @property
    def docs(self) -> Path:
        return self.root / "docs"

    @property
    def report(self) -> Path:
        if self.study:
            return self.results / "report.md"
        return self.docs / f"{self._tagged('analysis_report')}.md"

    def plot_link(self, name: str) -> str:
        """A plot's address as seen from the report."""
        up = "../../" if self.study else "../"
        return up + (self.plots / name).relative_to(self.root).as_posix()

    @classmethod
    def holding(cls, results: Path) -> "OutputFolders | None":
        """The folders that go with a result folder, unless it has been renamed."""
        results = results.resolve()
        for top, study in [(results, None), (results.parent, results.name)]:
            named = re.fullmatch(rf"results(?:_({_TAG}))?", top.name)
            if named:
                return cls(top.parent, named[1], study)
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folders and have them alone. Another run on this tag waits its turn.

        All that is stored within the block is one change. If the block fails, the folders hold
        what they held before. If the process is killed, the next one to lock them sees to that.
        """
        for folder in (self.results, self.plots, self.report.parent):
            require_writable(folder)
        lock = FileLock(self.results / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            _log.info("waiting for another run that is using %s", self.results)
            lock.acquire()
        try:
            remove_partial_files(self.results)
            remove_partial_files(self.plots)
            undo_changes(self)
            yield
            keep_changes(self)
        except BaseException:
            undo_changes(self)
            raise
        finally:
            lock.release()


def settle(folder: Path) -> None:
    """Before a result folder is read: wait for a run that is storing, or undo a killed one's work.

    Studies' subfolders count too. A folder in which nothing is under way is not written to.
    """
    for results in [folder, *folder.glob("*/")]:
        folders = OutputFolders.holding(results)
        if folders and (results / UNDO_LOG).exists():
            with folders.locked():
                pass
