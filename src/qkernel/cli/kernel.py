from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from qkernel.checks import check_number
from qkernel.cli import options
from qkernel.cli.output import Output

if TYPE_CHECKING:
    import numpy as np

SUMMARY = "Write the kernel matrix of a table's rows, taken as they are."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a CSV, TSV or xlsx table")
    parser.add_argument(
        "--against",
        type=Path,
        metavar="FILE",
        help="training rows, one per column of the matrix (default: the Gram matrix)",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="K.npy")
    options.add_columns(parser)
    options.add_kernel(parser, noise=None, shots=None)


def execute(arguments: Namespace) -> Output:
    if arguments.output.suffix != ".npy" or arguments.output.is_dir():
        raise ValueError(f"-o must name a .npy file, got {arguments.output}")
    check_number("--psd-epsilon", arguments.psd_epsilon, low=0)
    rows, training = _rows(arguments)

    from qkernel.kernels.fidelity import FidelityKernel
    from qkernel.kernels.psd import repair_psd
    from qkernel.storage import require_writable, write_keeping_earlier

    kernel = FidelityKernel(
        options.feature_map(arguments),
        bandwidth=arguments.bandwidth,
        noise=options.noise(arguments),
        shots=arguments.shots,
        random_state=arguments.seed,
    )
    require_writable(arguments.output.parent)
    kernel.fit(rows if training is None else training)
    estimate = kernel.estimate(rows, training)
    matrices, repair = {arguments.output: estimate.values}, None
    if arguments.psd_project:
        gram = estimate.values if training is None else kernel(training)
        repair = repair_psd(gram, arguments.psd_epsilon)
        matrices = {
            arguments.output: repair.matrix
            if training is None
            else repair.carry_over(estimate.values),
            arguments.output.with_stem(f"{arguments.output.stem}_raw"): estimate.values,
        }
    for path, matrix in matrices.items():
        write_keeping_earlier(path, matrix)
    data = {
        "shape": estimate.values.shape,
        "shots": estimate.shots,
        "psd": asdict(repair.diagnostics) if repair else None,
        **estimate.provenance,
    }
    text = "{shape[0]} x {shape[1]} kernel matrix, {qubits} qubit(s), bandwidth {bandwidth:.6g}"
    return Output(text.format(**data), data, list(matrices))


def _rows(arguments: Namespace) -> tuple[np.ndarray, np.ndarray | None]:
    table = options.table(arguments, arguments.file)
    if arguments.against is None:
        return table.X, None
    training = options.table(arguments, arguments.against)
    return table.in_order_of(training), training.X
