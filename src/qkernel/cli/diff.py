from argparse import ArgumentParser, Namespace

from qkernel.cli import options
from qkernel.cli.output import Output
from qkernel.reporting.markdown import text_table

SUMMARY = "Compare two tagged runs."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", metavar="TAG_A")
    parser.add_argument("second", metavar="TAG_B")
    options.add_output_dir(parser)


def execute(arguments: Namespace) -> Output:
    from qkernel.studies.noise_impact.comparison import diff, diff_findings, diff_rows

    comparison, paths = diff(arguments.output_dir, arguments.first, arguments.second)
    lines = [text_table(diff_rows(comparison)), "", *diff_findings(comparison)]
    return Output("\n".join(lines), comparison, paths)
