from argparse import ArgumentParser, Namespace
from pathlib import Path

from qkernel.cli import options, scale
from qkernel.cli.output import Output
from qkernel.reporting.markdown import text_table

SUMMARY = (
    "Predict blood-brain barrier penetration, with an entanglement ablation and a noise sweep."
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FILE",
        help="a table with smiles and p_np (default: BBBP.csv, downloaded once)",
    )
    recipe = parser.add_mutually_exclusive_group()
    recipe.add_argument(
        "--published",
        action="store_true",
        help="follow the published recipe: blanks kept, its own split and seeds, only C tuned",
    )
    recipe.add_argument(
        "--splits", type=int, default=10, metavar="N", help="scaffold splits (default: 10)"
    )
    parser.add_argument(
        "--shots", type=int, default=300, metavar="N", help="in the noise sweep (default: 300)"
    )
    options.add_seed(parser)
    options.add_output(parser)
    scale.add_arguments(parser, "scheduler")


def execute(arguments: Namespace) -> Output:
    folders = options.folders(arguments, "bbbp")

    from qkernel.datasets.bbbp import load_bbbp
    from qkernel.studies import bbbp
    from qkernel.studies.bbbp import report

    settings = bbbp.Settings(
        published=arguments.published,
        splits=arguments.splits,
        shots=arguments.shots,
        seed=arguments.seed,
    )
    table = load_bbbp(arguments.data, keep_blanks=arguments.published)
    with scale.scheduler(arguments):
        summary = bbbp.run(table, settings, folders)
    blocks = [
        text_table(report.score_rows(summary)),
        "\n".join([*report.finding_lines(summary), report.describe_check(summary["kernel_check"])]),
        text_table(report.sweep_rows(summary)),
    ]
    return Output("\n\n".join(blocks), summary, [folders.results, folders.plots])
