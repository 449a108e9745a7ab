"""Where a tagged run's results, plots and report go."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from qkernel.storage import remove_partial_files, require_writable

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutputFolders:
    root: Path = Path()
    tag: str | None = None

    def __post_init__(self) -> None:
        if self.tag is not None and not re.fullmatch(r"\w[\w.-]{0,49}(?<!\.)", self.tag):
            raise ValueError(
                f"the tag {self.tag!r} must be a name, not a path: up to 50 letters, digits, "
                "'_', '-' and inner dots"
            )

    def _tagged(self, stem: str) -> str:
        return stem if self.tag is None else f"{stem}_{self.tag}"

    @property
    def results(self) -> Path:
        return self.root / self._tagged("results")

    @property
    def plots(self) -> Path:
        return self.root / self._tagged("plots")

    @property
    def docs(self) -> Path:
        return self.root / "docs"

    @property
    def report(self) -> Path:
        return self.docs / f"{self._tagged('analysis_report')}.md"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folders and have them alone. Another run on this tag waits its turn."""
        for folder in (self.results, self.plots, self.docs):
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
