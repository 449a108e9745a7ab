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
    from qkernel.studies.noise_impact import report
    from qkernel.studies.noise_impact.forecast import forecast_lines
    from qkernel.studies.noise_impact.results import MODES, TITLES

    models = analysis["models"]
    impacts = report.impacts(analysis)
    lines = [text_table(report.accuracy_rows(models)), "", *report.comparison_lines(analysis)]
    for mode in (mode for mode in MODES[1:] if mode in models):
        lines.append(f"{TITLES[mode]}: {report.origin(mode, models[mode])}")
        if mode in impacts:
            impact = impacts[mode]
            lines[-1] += (
                f". Entries are {impact['mean_absolute_difference']:.3f} from ideal on average "
                f"(alignment {impact['kernel_alignment']:.4f})"
            )
    lines += forecast_lines(models)
    return Output("\n".join(lines), analysis, [folders.results, folders.plots, folders.report])
