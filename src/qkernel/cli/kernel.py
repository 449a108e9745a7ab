from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qkernel.checks import check_number
from qkernel.cli import backend, options, scale
from qkernel.cli.output import Output

if TYPE_CHECKING:
    import numpy as np

    from qkernel.kernels.base import QuantumKernel
    from qkernel.storage import Content

SUMMARY = "Write the kernel matrix of a table's rows, taken as they are."

_COMPANIONS = ("raw", "unmitigated", "stderr", "landmarks", "counts")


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
    options.add_bit_flips(parser)
    scale.add_arguments(parser)
    backend.add_arguments(parser)


def execute(arguments: Namespace) -> Output:
    from qkernel.kernels.inputs import as_npy_path
    from qkernel.kernels.kinds import make_kernel
    from qkernel.models.nystrom import choose_landmarks

    as_npy_path(arguments.output, "-o")
    check_number("--psd-epsilon", arguments.psd_epsilon, low=0)
    rows, columns = _rows(arguments)
    training = rows if columns is None else columns
    landmarks = None
    if arguments.landmarks:
        landmarks = choose_landmarks(len(training), arguments.landmarks, arguments.seed)
        columns = training[landmarks]

    with scale.scheduler(arguments), backend.device(arguments) as device:
        kernel = make_kernel(
            arguments.kernel,
            feature_map=options.feature_map(arguments),
            bandwidth=arguments.bandwidth,
            noise=options.noise(arguments),
            device=device,
            shots=arguments.shots,
            random_state=arguments.seed,
            **options.given(arguments, "mitigation", "bit_flips"),
            **scale.kernel_settings(arguments),
        ).fit(training)
        if arguments.dry_run:
            dry_run = kernel.dry_run(rows, columns, with_gram=arguments.psd_project)
            return backend.kernel_dry_run_output(dry_run)
        return _write(arguments, kernel, rows, columns, landmarks)


def _write(
    arguments: Namespace,
    kernel: QuantumKernel,
    rows: np.ndarray,
    columns: np.ndarray | None,
    landmarks: np.ndarray | None,
) -> Output:
    from qkernel.kernels.base import companion
    from qkernel.kernels.psd import repair_psd
    from qkernel.storage import move_to_earlier, require_writable, write_keeping_earlier

    path = arguments.output
    require_writable(path.parent)
    if arguments.psd_project:
        _require_room_for_repair(len(rows), len(rows if columns is None else columns), arguments)
    if kernel.device is not None:
        kernel.prefetch(rows, columns, with_gram=arguments.psd_project)
    estimate = kernel.estimate(rows, columns, out=None if arguments.psd_project else path)
    beside = {name: companion(path, name) for name in _COMPANIONS}
    beside["counts"] = beside["counts"].with_suffix(".json")
    corrections: dict[Path, Content] = {}
    if estimate.errors is not None:
        corrections[beside["unmitigated"]] = estimate.raw_values
        corrections[beside["stderr"]] = estimate.errors
    files: dict[Path, Content] = {}
    repair = None
    if arguments.psd_project:
        gram = estimate.values if columns is None else kernel(columns)
        repair = repair_psd(gram, arguments.psd_epsilon)
        files[path] = repair.matrix if columns is None else repair.carry_over(estimate.values)
        files[beside["raw"]] = estimate.values
        files |= corrections  # otherwise `estimate` has written them
    if landmarks is not None:
        files[beside["landmarks"]] = landmarks
    if kernel.device is not None:
        files[beside["counts"]] = estimate.counts_record()
    written = list(dict.fromkeys([path, *files, *corrections]))
    # An earlier run's would seem to belong to the new matrix.
    move_to_earlier([one for one in beside.values() if one.is_file() and one not in written])
    for name, content in files.items():
        write_keeping_earlier(name, content)
    data = {
        "shape": estimate.values.shape,
        "shots": estimate.shots,
        "psd": asdict(repair.diagnostics) if repair else None,
        **estimate.provenance,
    }
    return Output(_describe(data), data, written)


def _require_room_for_repair(n_rows: int, n_columns: int, arguments: Namespace) -> None:
    from qkernel.engines.resources import available_memory, require_memory

    needed = 8 * n_columns * (5 * n_columns + 2 * n_rows)
    room = min(available_memory(), arguments.memory or needed)
    way_out = "it works in memory, so leave it out or use --landmarks"
    require_memory(needed, room, f"--psd-project on {n_columns} rows", way_out)


def _describe(data: dict[str, Any]) -> str:
    from qkernel.devices.request import describe_run
    from qkernel.noise.source import describe_noise

    text = "{shape[0]} x {shape[1]} kernel matrix, {qubits} qubit(s), bandwidth {bandwidth:.6g}"
    lines = [text.format(**data)]
    if data["engine"] == "device":
        lines.append(describe_run(data))
    elif data["noise"]:
        lines.append(f"Simulated with {describe_noise(data['noise'])}")
    if "mitigation" in data:
        lines.append(f"Mitigated by {data['mitigation']}")
    if "bit_flips" in data:
        lines.append(f"Outcomes with up to {data['bit_flips']} one(s) count")
    if data.get("belief_propagation", {}).get("used"):
        error = data["belief_propagation"]["error"]
        lines.append(f"Belief propagation: off by up to {error:.1g} of the entries checked")
    if data["engine"] == "mps":
        lost = data["discarded_weight"]
        bond = f" of bond dimension {data['bond']}" if "bond" in data else ""
        loss = f"truncation discarded up to {lost:.2g} of a row's weight" if lost else "exact"
        lines.append(f"Matrix product states{bond}: {loss}")
    return "\n".join(lines)


def _rows(arguments: Namespace) -> tuple[np.ndarray, np.ndarray | None]:
    table = options.table(arguments, arguments.file)
    if arguments.against is None:
        return table.X, None
    training = options.table(arguments, arguments.against)
    return table.in_order_of(training), training.X
