from __future__ import annotations

import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qkernel.cli import backend, options
from qkernel.cli.output import Output
from qkernel.errors import InputError
from qkernel.reporting.markdown import text_table

if TYPE_CHECKING:
    from qkernel.datasets.tables import Table

SUMMARY = "Cluster rows by direction with quantum k-means, beside classical k-means."

_MODEL_FLAGS = ("method", "init", "n_init", "max_iter", "tol", "max_qubits", "shots")
_COLUMN_FLAGS = ("target", "features", "drop", "header")


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "file", type=Path, nargs="?", metavar="FILE", help="a CSV, TSV or xlsx table"
    )
    source.add_argument(
        "--dataset", choices=["arcs", "three-arcs", "line", "iris"], help="default: arcs"
    )
    source.add_argument(
        "--insights", action="store_true", help="test eight published observations instead"
    )
    add = parser.add_argument
    add("--rotation", type=float, metavar="DEGREES", help="of the arcs (default: 30)")
    add("--states", type=int, metavar="N", help="random states of --insights (default: 50)")
    add = parser.add_argument_group("clustering").add_argument
    add("--clusters", type=int, metavar="K", help="default: 2, or a built-in set's classes")
    add(
        "--method",
        type=lambda name: name.replace("-", "_"),
        choices=["auto", "negative_rotation", "destructive_interference", "state_preparation"],
        metavar="NAME",
        help="%(choices)s; auto, the default, takes the first that fits the features",
    )
    add("--init", choices=["k-means++", "random"], help="default: k-means++")
    add("--n-init", type=int, metavar="N", help="starts (default: 10)")
    add("--max-iter", type=int, metavar="N", help="the most passes of a start (default: 100)")
    add("--tol", type=float, help="stop below this share of changes (default: 0; 0.05 with shots)")
    add("--max-qubits", type=int, metavar="N", help="the widest circuit (default: the whole chip)")
    options.add_output(parser)
    options.add_columns(parser)
    options.add_sampling(parser, noise=None, shots=None)
    backend.add_arguments(parser)


def execute(arguments: Namespace) -> Output:
    if arguments.insights:
        return _insights(arguments)
    _refuse(arguments, ["states"], "needs --insights")
    folders = options.folders(arguments, "kmeans")
    name, table = _data(arguments)
    n_clusters = arguments.clusters
    if n_clusters is None:
        n_clusters = 2 if arguments.file or table.labels is None else len(set(table.labels))

    from qkernel.kmeans import QuantumKMeans
    from qkernel.studies.kmeans import clustering

    with backend.device(arguments) as device:
        given = options.given(arguments, *_MODEL_FLAGS)
        model = QuantumKMeans(n_clusters, device=device, random_state=arguments.seed, **given)
        if arguments.noise or arguments.live_calibration:  # loading Qiskit doubles an exact run
            model.noise = options.noise(arguments)
        if arguments.dry_run:
            worst = {"Priced for": f"all {model.max_iter} passes (--max-iter) of every start"}
            return backend.dry_run_output(model.dry_run(table.X), worst, {"passes": model.max_iter})
        summary = clustering.run(name, table, model, folders)
    lines = [*clustering.description(summary), "", text_table(clustering.agreement_rows(summary))]
    return Output("\n".join(lines), summary, [folders.results, folders.plots, folders.report])


def _insights(arguments: Namespace) -> Output:
    flags = ["clusters", "rotation", "noise", "live_calibration", "backend"]
    _refuse(arguments, [*flags, *_MODEL_FLAGS, *_COLUMN_FLAGS], "does not apply to --insights")

    from qkernel.studies.kmeans import insights

    folders = options.folders(arguments, insights.STUDY)
    with backend.device(arguments):  # refuses the other flags of a backend
        summary = insights.run(folders, **options.given(arguments, "states", "seed"))
    paragraphs = [
        "{number}. Published: {claim}\n".format(**insight)
        + textwrap.indent(textwrap.fill(insight["measurement"], 95), "   ")
        for insight in summary["insights"]
    ]
    text = "\n\n".join([*paragraphs, "The report gives the cause of each."])
    return Output(text, summary, [folders.results, folders.plots, folders.report])


def _data(arguments: Namespace) -> tuple[str, Table]:
    name = arguments.dataset or "arcs"
    if arguments.file or name in ("line", "iris"):
        _refuse(arguments, ["rotation"], "applies only to the arcs")
    if arguments.file:
        return arguments.file.name, options.table(arguments, arguments.file)
    _refuse(arguments, _COLUMN_FLAGS, "needs a FILE")

    from qkernel.datasets import clusters
    from qkernel.datasets.builtin import load_dataset

    if name == "iris":
        return name, load_dataset(name)
    if name == "line":
        return name, clusters.blobs_in_line(arguments.seed)
    make = clusters.arcs if name == "arcs" else clusters.three_arcs
    return name, make(**options.given(arguments, "rotation"))


def _refuse(arguments: Namespace, flags: Sequence[str], reason: str) -> None:
    for flag, value in options.given(arguments, *flags).items():
        if value is not False or flag == "header":
            raise InputError(f"--{flag.replace('_', '-')} {reason}")
