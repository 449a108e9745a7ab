"""The one way in which a study stores what it found."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.markdown import document, escape
from qkernel.reporting.store import Part, existing_manifest, store_derived, store_parts
from qkernel.storage import Content

SUMMARY = "summary.json"


@dataclass(frozen=True)
class Plot:
    caption: str
    png: bytes

    def figure(self, address: str) -> str:
        """Markdown for the picture at this address, and its caption."""
        return f"![{escape(self.caption)}]({address})\n\n{escape(self.caption)}"


@dataclass(frozen=True, kw_only=True)
class Findings:
    """All that a study stores. `files` and `plots` are keyed by their file names."""

    summary: dict[str, Any]
    """Plain data without NaN. It is stored as summary.json, and `--json` prints it."""
    report: Sequence[str]
    """Blocks of Markdown. The plots that they do not show are added after them."""
    files: Mapping[str, Content] = field(default_factory=dict)
    plots: Mapping[str, Plot] = field(default_factory=dict)
    job_ids: Sequence[str] = ()


@contextmanager
def reserved(folders: OutputFolders) -> Iterator[None]:
    """Hold a study's folders while it works. Unusable ones stop it before the work.

    If the block fails at any point, the folders hold the earlier run as it was.
    """
    existing_manifest(folders)
    with folders.locked():
        yield


def store_findings(folders: OutputFolders, manifest: Manifest, findings: Findings) -> None:
    """Store within `reserved`. Different findings that were there move to `earlier/`."""
    part = Part({}, {SUMMARY: findings.summary, **findings.files}, findings.job_ids)
    store_parts(folders, manifest, {manifest.study: part})
    _store_report(folders, findings, {})


def store_analysis(folders: OutputFolders, findings: Findings) -> None:
    """Store within `reserved` what was derived from stored parts, and can be derived again."""
    _store_report(folders, findings, {SUMMARY: findings.summary, **findings.files})


def _store_report(folders: OutputFolders, findings: Findings, files: Mapping[str, Content]) -> None:
    figures = [plot.figure(folders.plot_link(name)) for name, plot in findings.plots.items()]
    figures = [figure for figure in figures if figure not in findings.report]
    report = document(*findings.report, "## Figures" if figures else "", *figures)
    store_derived(folders, files, {name: plot.png for name, plot in findings.plots.items()}, report)
