"""Where a tagged run's results, plots and report go."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from qkernel.errors import InputError
from qkernel.storage import remove_partial_files, require_writable

_log = logging.getLogger(__name__)

_TAG = r"\w[\w.-]{0,49}(?<!\.)"


@dataclass(frozen=True)
class OutputFolders:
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
            if named := re.fullmatch(rf"results(?:_({_TAG}))?", top.name):
                return cls(top.parent, named[1], study)
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folders and have them alone. Another run on this tag waits its turn."""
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
            yield
        finally:
            lock.release()
