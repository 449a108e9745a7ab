from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qkernel.cli import options
from qkernel.cli.output import Output
from qkernel.errors import InputError
from qkernel.reporting.markdown import text_table

if TYPE_CHECKING:
    from qkernel.noise.adjusted import AdjustedNoise

SUMMARY = "Fit a noise model to measured kernel entries, and write it for --noise."

_MAP_FLAGS = ("feature_map", "circuit", "reps", "entanglement", "paulis", "axis")
_MATRIX_FLAGS = ("rows", "shots", "bandwidth", "target", "features", "drop", "header")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        type=Path,
        metavar="RESULTS_DIR|MATRIX",
        help="a run with --backend; or a .npy or .csv Gram matrix of shares or counts",
    )
    add("-o", "--output", type=Path, default=Path("noise.json"), help="default: noise.json")
    add("--start", metavar="NAME|FILE", help="as --noise (default: the run's device, or fake_fez)")
    options.add_seed(parser)
    add = parser.add_argument_group("for a matrix file").add_argument
    add("--rows", "--data", type=Path, metavar="FILE", help="the table that was measured")
    add("--shots", type=int, metavar="N", help="behind each entry (default: 1024)")
    add("--no-diagonal", action="store_true", help="ignore k(x,x), as if its circuits cancelled")
    options.add_columns(parser)
    options.add_feature_map(parser)


def execute(arguments: Namespace) -> Output:
    import numpy as np

    from qkernel.kernels.noise_fit import fit_noise
    from qkernel.storage import require_writable, write_keeping_earlier

    path = arguments.output
    if path.suffix != ".json" or path.is_dir():
        raise InputError(f"-o must name a .json file, got {path}")
    require_writable(path.parent)
    given = _stored_run(arguments) if arguments.source.is_dir() else _matrix_file(arguments)
    if arguments.no_diagonal:
        np.fill_diagonal(given["measured"], np.nan)
    if arguments.start:
        given["start"] = options.named_noise(arguments.start)
    noise = fit_noise(**given, random_state=arguments.seed)
    write_keeping_earlier(path, noise.to_dict())
    return Output(f"{_describe(noise)}\n\nForecast with --noise {path}.", noise.to_dict(), [path])


def _stored_run(arguments: Namespace) -> dict[str, Any]:
    from qkernel.studies.noise_impact.measured import measured_entries

    for flag in options.given(arguments, *_MATRIX_FLAGS):
        raise InputError(f"--{flag} is for a matrix file; a stored run has its own")
    names_a_map = options.given(arguments, *_MAP_FLAGS)
    feature_map = options.feature_map(arguments) if names_a_map else None
    return measured_entries(arguments.source, feature_map)


def _matrix_file(arguments: Namespace) -> dict[str, Any]:
    from qkernel.checks import check_count
    from qkernel.datasets.matrices import read_matrix
    from qkernel.kernels.fidelity import FidelityKernel

    matrix = read_matrix(arguments.source)
    if arguments.rows is None:
        raise InputError("a matrix file needs --rows FILE, the table that was measured")
    if (matrix > 1).any() and not (matrix % 1 > 0).any():
        if arguments.shots is None:
            raise InputError(f"{arguments.source} holds counts; say of how many with --shots")
        matrix /= check_count("shots", arguments.shots)
    rows = options.table(arguments, arguments.rows).X
    kernel = FidelityKernel(options.feature_map(arguments), bandwidth=arguments.bandwidth)
    return {
        "feature_map": kernel.feature_map,
        "X": rows,
        "measured": matrix,
        "bandwidth": kernel.fit(rows).bandwidth_,
        **options.given(arguments, "shots"),
    }


def _describe(noise: AdjustedNoise) -> str:
    rows = [
        ["Gate errors", f"{noise.gate_strength:.2f} × the start's"],
        ["Readout errors", f"{noise.readout_strength:.2f} × the start's"],
    ]
    rotations = noise.rotations if isinstance(noise.rotations, dict) else {}
    for (low, high), (zz, zi, iz) in rotations.items():
        rows.append([f"Coupler {low}-{high}", f"ZZ {zz:z.3f}, ZI {zi:z.3f}, IZ {iz:z.3f} rad"])
    if not rotations:
        rows.append(["Coherent rotations", "none that the entries show"])
    rows.append(["RMS error on held-out entries", f"{noise.held_out_error:.4f}"])
    rows.append(["That of the start", f"{noise.start_error:.4f}"])
    rows.append(["That of shot noise alone", f"{noise.shot_error:.4f}"])
    return text_table(rows)
