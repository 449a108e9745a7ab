from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from qkernel.cli import options, scale
from qkernel.cli.output import Output
from qkernel.errors import InputError

if TYPE_CHECKING:
    from qkernel.datasets.tables import Table
    from qkernel.studies.compare import Settings

SUMMARY = "Find out whether a quantum kernel beats equally tuned classical models on your table."

_DATASETS = ("moons", "iris", "wine", "breast_cancer", "diabetes", "bbbp")
_METRICS = ("balanced_accuracy", "roc_auc", "f1", "r2", "rmse", "mae")
_COLUMN_FLAGS = ("target", "features", "drop", "header", "smiles", "group")
_MAP_FLAGS = ("feature_map", "circuit", "entanglement", "paulis", "axis")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Unless you fix them, the Z and ZZ maps and a projected kernel are tried, with 1 and 2 "
        "repetitions, at five bandwidths on standardised rows and at 1 on the rows as given."
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="a CSV, TSV or xlsx table, with --target"
    )
    source.add_argument("--dataset", choices=_DATASETS)
    add = parser.add_argument
    add("--task", choices=["classification", "regression"], help="default: classification")
    add(
        "--metric",
        type=lambda name: name.lower().replace("-", "_"),
        choices=_METRICS,
        help="chooses the models and decides the verdict (default: balanced_accuracy, or r2)",
    )
    add(
        "--scale",
        action=BooleanOptionalAction,
        default="auto",
        help="standardise the features for the kernels (default: try both ways)",
    )
    add("--kernel", choices=["fidelity", "projected"], help="try only this kind (default: both)")
    add("--train-kernel", action="store_true", help="also try each kernel with trained weights")
    add("--smiles", metavar="COLUMN", help="learn from these molecules, and split by scaffold")
    add("--group", metavar="COLUMN", help="keep rows with equal values on one side of each split")
    add("--pca", type=int, metavar="N", help="reduce the features to N, within each fold")
    add("--folds", type=int, default=5, metavar="K", help="test on 1/K of the rows (default: 5)")
    add("--repeats", type=int, default=1, metavar="N", help="of the K folds (default: 1)")
    add("--max-qubits", type=int, metavar="N", help="for whole states (default: 16; with noise, 8)")
    options.add_output(parser)
    options.add_columns(parser)
    options.add_feature_map(parser)
    noise = options.add_sampling(parser, noise=None, shots=None)
    options.add_mitigation(noise)
    options.add_bit_flips(noise)
    options.add_psd(noise)
    scale.add_arguments(parser, "engine", "max-bond", "landmarks", "scheduler")


def execute(arguments: Namespace) -> Output:
    folders = options.folders(arguments, "compare")
    _check_source(arguments)

    from qkernel.studies import compare
    from qkernel.studies.compare.report import terminal_lines

    names_a_map = options.given(arguments, *_MAP_FLAGS)
    settings = compare.Settings(
        task=arguments.task,
        metric=arguments.metric,
        scale=arguments.scale,
        kernel=arguments.kernel,
        train_kernel=arguments.train_kernel,
        feature_map=options.feature_map(arguments) if names_a_map else None,
        reps=(1, 2) if arguments.reps is None else (arguments.reps,),
        bandwidth=arguments.bandwidth,
        pca=arguments.pca,
        noise=options.noise(arguments),
        shots=arguments.shots,
        mitigation=arguments.mitigation,
        bit_flips=arguments.bit_flips or 0,
        psd_project=arguments.psd_project,
        psd_epsilon=arguments.psd_epsilon,
        folds=arguments.folds,
        repeats=arguments.repeats,
        max_qubits=arguments.max_qubits,
        landmarks=arguments.landmarks,
        seed=arguments.seed,
        **scale.kernel_settings(arguments),
    )
    name, table = _data(arguments, settings)
    with scale.scheduler(arguments):
        summary = compare.run(name, table, settings, folders)
    return Output("\n".join(terminal_lines(summary)), summary, [folders.results, folders.plots])


def _check_source(arguments: Namespace) -> None:
    if arguments.dataset:
        for flag in options.given(arguments, *_COLUMN_FLAGS):
            raise InputError(f"--{flag} applies to a FILE, not to --dataset")
    elif arguments.target is None:
        raise InputError("a FILE needs --target COLUMN, the column that holds the labels")


def _data(arguments: Namespace, settings: Settings) -> tuple[str, Table]:
    from qkernel.datasets.builtin import load_dataset
    from qkernel.studies.compare.frames import read_for_comparison

    if arguments.dataset:
        return arguments.dataset, load_dataset(arguments.dataset, arguments.seed)
    columns = options.given(arguments, *_COLUMN_FLAGS)
    return arguments.file.name, read_for_comparison(arguments.file, settings, **columns)
