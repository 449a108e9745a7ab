from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from qkernel.cli import options
from qkernel.cli.output import Output
from qkernel.reporting.markdown import text_table

if TYPE_CHECKING:
    from qkernel.datasets.tables import Table

SUMMARY = "Find out whether a quantum kernel beats equally tuned classical models on your table."

_COLUMN_FLAGS = ("target", "features", "drop", "header", "smiles", "group")
_MAP_FLAGS = ("feature_map", "circuit", "entanglement", "paulis", "axis")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Unless you fix them, the Z and ZZ maps are tried, with 1 and 2 repetitions "
        "and five bandwidths."
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="a CSV, TSV or xlsx table, with --target"
    )
    source.add_argument("--dataset", choices=["moons", "iris", "wine", "breast_cancer", "bbbp"])
    add = parser.add_argument
    add("--smiles", metavar="COLUMN", help="learn from these molecules, and split by scaffold")
    add("--group", metavar="COLUMN", help="keep rows with equal values on one side of each split")
    add("--pca", type=int, metavar="N", help="reduce the features to N, within each fold")
    add("--folds", type=int, default=5, metavar="K", help="test on 1/K of the rows (default: 5)")
    add("--repeats", type=int, default=1, metavar="N", help="of the K folds (default: 1)")
    add("--max-qubits", type=int, metavar="N", help="default: 16, or 8 with noise")
    options.add_output(parser)
    options.add_columns(parser)
    options.add_feature_map(parser)
    options.add_psd(options.add_sampling(parser, noise=None, shots=None))


def execute(arguments: Namespace) -> Output:
    folders = options.folders(arguments, "compare")
    name, table = _data(arguments)

    from qkernel.studies import compare
    from qkernel.studies.compare.report import describe_chosen, score_rows, verdict_lines

    names_a_map = options.given(arguments, *_MAP_FLAGS)
    settings = compare.Settings(
        feature_map=options.feature_map(arguments) if names_a_map else None,
        reps=(1, 2) if arguments.reps is None else (arguments.reps,),
        bandwidth=arguments.bandwidth,
        pca=arguments.pca,
        noise=options.noise(arguments),
        shots=arguments.shots,
        psd_project=arguments.psd_project,
        psd_epsilon=arguments.psd_epsilon,
        folds=arguments.folds,
        repeats=arguments.repeats,
        max_qubits=arguments.max_qubits,
        seed=arguments.seed,
    )
    summary = compare.run(name, table, settings, folders)
    lines = [
        text_table(score_rows(summary["models"])),
        "",
        *verdict_lines(summary),
        f"Chosen quantum model: {describe_chosen(summary)}.",
    ]
    return Output("\n".join(lines), summary, [folders.results, folders.plots])


def _data(arguments: Namespace) -> tuple[str, Table]:
    columns = options.given(arguments, *_COLUMN_FLAGS)
    if arguments.dataset:
        from qkernel.datasets.builtin import load_dataset

        for flag in columns:
            raise ValueError(f"--{flag} applies to a FILE, not to --dataset")
        return arguments.dataset, load_dataset(arguments.dataset, arguments.seed)
    if arguments.target is None:
        raise ValueError("a FILE needs --target COLUMN, the column that holds the labels")

    from qkernel.datasets.tables import read_table

    return arguments.file.name, read_table(arguments.file, **columns)
