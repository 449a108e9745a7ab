from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from qkernel.cli import options
from qkernel.cli.output import Output
from qkernel.reporting.markdown import text_table

if TYPE_CHECKING:
    from qkernel.reporting.folders import OutputFolders

SUMMARY = "Rebuild the report and plots from stored results."


def add_arguments(parser: ArgumentParser) -> None:
    options.add_output(parser)


def execute(arguments: Namespace) -> Output:
    folders = options.folders(arguments)

    from qkernel.studies.noise_impact import analyze

    return summarise(analyze(folders), folders)


def summarise(analysis: dict[str, Any], folders: OutputFolders) -> Output:
    from qkernel.studies.noise_impact.report import accuracy_rows, comparison_lines

    lines = [text_table(accuracy_rows(analysis["models"])), "", *comparison_lines(analysis)]
    if impact := analysis["noise_impact"]:
        lines.append(
            f"Simulated noise moves kernel entries by {impact['mean_absolute_difference']:.3f} "
            f"on average (alignment {impact['kernel_alignment']:.4f})"
        )
    return Output("\n".join(lines), analysis, [folders.results, folders.plots, folders.report])
