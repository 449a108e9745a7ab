from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from qkernel.checks import check_number
from qkernel.cli import backend, options
from qkernel.cli.output import Output

if TYPE_CHECKING:
    import numpy as np

    from qkernel.kernels.fidelity import FidelityKernel
    from qkernel.storage import Content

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
    backend.add_arguments(parser)


def execute(arguments: Namespace) -> Output:
    if arguments.output.suffix != ".npy" or arguments.output.is_dir():
        raise ValueError(f"-o must name a .npy file, got {arguments.output}")
    check_number("--psd-epsilon", arguments.psd_epsilon, low=0)
    rows, training = _rows(arguments)

    from qkernel.kernels.fidelity import FidelityKernel

    with backend.device(arguments) as device:
        kernel = FidelityKernel(
            options.feature_map(arguments),
            bandwidth=arguments.bandwidth,
            noise=options.noise(arguments),
            device=device,
            shots=arguments.shots,
            random_state=arguments.seed,
        ).fit(rows if training is None else training)
        if arguments.dry_run:
            dry_run = kernel.dry_run(rows, training, with_gram=arguments.psd_project)
            return backend.kernel_dry_run_output(dry_run)
        return _write(arguments, kernel, rows, training)


def _write(
    arguments: Namespace, kernel: FidelityKernel, rows: np.ndarray, training: np.ndarray | None
) -> Output:
    from qkernel.devices.request import describe_run
    from qkernel.kernels.psd import repair_psd
    from qkernel.noise.source import describe_noise
    from qkernel.storage import require_writable, write_keeping_earlier

    path = arguments.output
    require_writable(path.parent)
    if kernel.device is not None:
        kernel.prefetch(rows, training, with_gram=arguments.psd_project)
    estimate, repair = kernel.estimate(rows, training), None
    files: dict[Path, Content] = {path: estimate.values}
    if arguments.psd_project:
        gram = estimate.values if training is None else kernel(training)
        repair = repair_psd(gram, arguments.psd_epsilon)
        files[path] = repair.matrix if training is None else repair.carry_over(estimate.values)
        files[path.with_stem(f"{path.stem}_raw")] = estimate.values
    data = {
        "shape": estimate.values.shape,
        "shots": estimate.shots,
        "psd": asdict(repair.diagnostics) if repair else None,
        **estimate.provenance,
    }
    text = "{shape[0]} x {shape[1]} kernel matrix, {qubits} qubit(s), bandwidth {bandwidth:.6g}"
    lines = [text.format(**data)]
    if kernel.device is not None:
        files[path.with_name(f"{path.stem}_counts.json")] = estimate.counts_record()
        lines.append(describe_run(estimate.provenance))
    elif noise := estimate.provenance["noise"]:
        lines.append(f"Simulated with {describe_noise(noise)}")
    for name, content in files.items():
        write_keeping_earlier(name, content)
    return Output("\n".join(lines), data, list(files))


def _rows(arguments: Namespace) -> tuple[np.ndarray, np.ndarray | None]:
    table = options.table(arguments, arguments.file)
    if arguments.against is None:
        return table.X, None
    training = options.table(arguments, arguments.against)
    return table.in_order_of(training), training.X
