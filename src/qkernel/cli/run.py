from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from qkernel.cli import backend, options
from qkernel.cli.analyze import summarise
from qkernel.cli.output import Output

if TYPE_CHECKING:
    from qkernel.datasets.splits import Split

SUMMARY = "Fit SVMs on ideal and noisy quantum kernels, beside an RBF baseline."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--mode", choices=["ideal", "noisy", "all"], default="all", help="default: all"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--dataset", choices=["moons", "iris"], help="default: moons")
    source.add_argument(
        "--data", type=Path, metavar="FILE", help="your own CSV, TSV or xlsx table, with --target"
    )
    parser.add_argument(
        "--tune", action="store_true", help="cross-validate bandwidth and C on the training rows"
    )
    options.add_output(parser)
    options.add_columns(parser)
    options.add_kernel(parser, noise="brisbane", shots=1024)
    backend.add_arguments(parser)


def execute(arguments: Namespace) -> Output:
    folders = options.folders(arguments)
    backend.require_shots(arguments)
    name, split = _data(arguments)

    from qkernel.studies import noise_impact

    with backend.device(arguments) as device:
        settings = noise_impact.Settings(
            feature_map=options.feature_map(arguments),
            scale=arguments.data is not None or name != "moons",
            bandwidth=arguments.bandwidth,
            tune=arguments.tune,
            modes=("ideal", "noisy") if arguments.mode == "all" else (arguments.mode,),
            noise=options.noise(arguments),
            device=device,
            shots=arguments.shots,
            psd_project=arguments.psd_project,
            psd_epsilon=arguments.psd_epsilon,
            seed=arguments.seed,
        )
        if arguments.dry_run:
            return backend.kernel_dry_run_output(noise_impact.dry_run(split, settings))
        return summarise(noise_impact.run(name, split, settings, folders), folders)


def _data(arguments: Namespace) -> tuple[str, Split]:
    from qkernel.datasets import splits

    if arguments.data is None:
        if arguments.target or arguments.features or arguments.drop:
            raise ValueError("--target, --features and --drop need --data FILE")
        name = arguments.dataset or "moons"
        return name, (splits.moons_split if name == "moons" else splits.iris_split)(arguments.seed)
    table = options.table(arguments, arguments.data) if arguments.target else None
    if table is None or table.labels is None:
        raise ValueError("--data needs --target COLUMN, the column that holds the labels")
    split = splits.stratified_split(table.X, table.labels, table.feature_names, arguments.seed)
    return arguments.data.name, split
