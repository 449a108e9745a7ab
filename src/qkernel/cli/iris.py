from argparse import ArgumentParser, Namespace

from qkernel.cli import options
from qkernel.cli.output import Output
from qkernel.reporting.markdown import text_table

SUMMARY = "Rank ZZ, angle and amplitude encodings of Iris beside classical kernels."

_RANKS_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--published",
        action="store_true",
        help="use the published split and recipe, in place of cross-validation and --seed",
    )
    options.add_seed(parser)
    options.add_output(parser)


def execute(arguments: Namespace) -> Output:
    folders = options.folders(arguments, "iris")

    from qkernel.studies import iris
    from qkernel.studies.iris import report

    summary = iris.run(iris.Settings(published=arguments.published, seed=arguments.seed), folders)
    blocks = [
        report.describe_protocol(summary),
        text_table(report.grid_rows(summary)),
        text_table(report.ranking_rows(summary, _RANKS_SHOWN)),
        report.describe_one_qubit(summary),
    ]
    return Output("\n\n".join(blocks), summary, [folders.results, folders.plots])
