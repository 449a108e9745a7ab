"""Flags that several subcommands share, and what they stand for in the library."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qkernel.checks import check_count, check_positive
from qkernel.errors import InputError

if TYPE_CHECKING:
    from argparse import _ArgumentGroup

    from qkernel.datasets.splits import Split
    from qkernel.datasets.tables import Table
    from qkernel.feature_maps import FeatureMap
    from qkernel.noise.resolve import Noise
    from qkernel.reporting.folders import OutputFolders

# Each map's class and the flags that it takes.
_MAPS = {
    "zz": ("ZZMap", ["reps", "entanglement"]),
    "z": ("ZMap", ["reps"]),
    "pauli": ("PauliMap", ["reps", "entanglement", "paulis"]),
    "angle": ("AngleMap", ["axis"]),
    "amplitude": ("AmplitudeMap", []),
    "reuploading": ("ReuploadingMap", ["reps"]),
    "covariant": ("CovariantMap", ["graph"]),
}
_MAP_FLAGS = ("reps", "entanglement", "paulis", "axis", "graph")


def given(arguments: Namespace, *flags: str) -> dict[str, Any]:
    """Those of the flags that are set, so that the library's defaults apply to the rest."""
    values = vars(arguments)
    return {flag: values[flag] for flag in flags if values[flag] is not None}


def add_output_dir(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output-dir",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="holds the results, plots and docs folders (default: the current folder)",
    )


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output-tag",
        metavar="TAG",
        help="write to results_TAG/ and plots_TAG/, and tag the report",
    )
    add_output_dir(parser)


def folders(arguments: Namespace, study: str | None = None) -> OutputFolders:
    from qkernel.reporting.folders import OutputFolders

    return OutputFolders(arguments.output_dir, arguments.output_tag, study)


def add_columns(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("columns of a table")
    group.add_argument("--target", metavar="COLUMN", help="the labels; never a feature")
    for flag, meaning in [("--features", "use only these"), ("--drop", "leave these out")]:
        group.add_argument(flag, type=names, action="extend", metavar="A,B", help=meaning)
    group.add_argument(
        "--header",
        action=BooleanOptionalAction,
        help="whether the first row holds names; without them, columns are called 1, 2, ...",
    )


def table(arguments: Namespace, path: Path) -> Table:
    from qkernel.datasets.tables import read_table

    return read_table(
        path,
        target=arguments.target,
        features=arguments.features,
        drop=arguments.drop or (),
        header=arguments.header,
    )


def add_data(parser: ArgumentParser, *, default: str) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--dataset", choices=["moons", "iris"], help=f"default: {default}")
    source.add_argument(
        "--data", type=Path, metavar="FILE", help="your own CSV, TSV or xlsx table, with --target"
    )
    parser.set_defaults(default_dataset=default)


def data(arguments: Namespace) -> tuple[str, Split]:
    """The data's name, and its rows for training and testing."""
    from qkernel.datasets import splits

    if arguments.data is None:
        if arguments.target or arguments.features or arguments.drop:
            raise InputError("--target, --features and --drop need --data FILE")
        name = arguments.dataset or arguments.default_dataset
        make_split = splits.moons_split if name == "moons" else splits.iris_split
        return name, make_split(arguments.seed)
    if not arguments.target:
        raise InputError("--data needs --target COLUMN, the column that holds the labels")
    read = table(arguments, arguments.data)
    assert read.labels is not None
    split = splits.stratified_split(read.X, read.labels, read.feature_names, arguments.seed)
    return arguments.data.name, split


def add_kernel(parser: ArgumentParser, *, noise: str | None, shots: int | None) -> None:
    parser.add_argument(
        "--kernel", choices=["fidelity", "projected"], default="fidelity", help="default: fidelity"
    )
    add_feature_map(parser)
    group = add_sampling(parser, noise=noise, shots=shots)
    add_mitigation(group)
    add_psd(group)


def add_mitigation(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--mitigation",
        metavar="NAME",
        help="rescale, zne or pec; readout alone or with one of them, as in readout+zne",
    )


def add_bit_flips(parser: ArgumentParser | _ArgumentGroup) -> None:
    parser.add_argument(
        "--bit-flips",
        type=_bit_flips,
        metavar="D",
        help="let the fidelity kernel count outcomes with up to D ones; or 'auto'",
    )


def add_feature_map(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("feature map")
    choice = group.add_mutually_exclusive_group()
    choice.add_argument("--feature-map", type=str.lower, choices=_MAPS, help="default: zz")
    choice.add_argument(
        "--circuit", type=Path, metavar="FILE", help="your own map, as OpenQASM 3 or .qpy"
    )
    group.add_argument("--reps", type=int, metavar="N", help="repetitions or layers (default: 2)")
    group.add_argument(
        "--entanglement",
        metavar="PATTERN",
        help="full (default), linear, reverse_linear, pairwise, circular or sca",
    )
    group.add_argument("--paulis", type=names, metavar="Z,ZZ", help="strings of the pauli map")
    group.add_argument("--axis", choices=["x", "y"], help="of the angle map (default: x)")
    group.add_argument(
        "--graph",
        type=_graph,
        metavar="G",
        help="of the covariant map: a chip such as fake_fez, or edges such as 0-1,1-2",
    )
    group.add_argument(
        "--bandwidth", type=_bandwidth, metavar="B", help="encode B times each row; or 'auto'"
    )


def add_psd(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--psd-project", action="store_true", help="make the Gram matrix positive semidefinite"
    )
    add_psd_epsilon(group)


def add_psd_epsilon(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--psd-epsilon",
        type=float,
        default=1e-10,
        metavar="E",
        help="the least eigenvalue of a repaired matrix (default: 1e-10)",
    )


def add_sampling(parser: ArgumentParser, *, noise: str | None, shots: int | None) -> _ArgumentGroup:
    group = parser.add_argument_group("noise")
    group.add_argument(
        "--noise",
        "--noise-from-backend",
        default=noise,
        metavar="NAME|FILE",
        help=f"brisbane, a device's snapshot such as ibm_fez, or a JSON file (default: {noise})",
    )
    group.add_argument(
        "--live-calibration",
        action="store_true",
        help="sign in, and use today's calibration for --noise or --dry-run",
    )
    group.add_argument(
        "--shots",
        type=_shots,
        default=shots,
        metavar="N",
        help=f"samples per circuit, or 'exact' (default: {shots or 'exact; 1024 on a backend'})",
    )
    add_seed(group)
    return group


def add_seed(parser: ArgumentParser | _ArgumentGroup) -> None:
    parser.add_argument(
        "--seed",
        type=_seed,
        default=42,
        metavar="N",
        help="for data, split and shots (default: 42)",
    )


def feature_map(arguments: Namespace) -> FeatureMap:
    from qkernel import feature_maps

    chosen = given(arguments, *_MAP_FLAGS)
    name = arguments.feature_map or "zz"
    class_name, allowed = _MAPS[name]
    for flag in chosen:
        if arguments.circuit or flag not in allowed:
            owner = "--circuit" if arguments.circuit else f"--feature-map {name}"
            raise InputError(f"--{flag} does not apply to {owner}; leave it out")
    if arguments.circuit:
        return feature_maps.CircuitMap(feature_maps.load_circuit(arguments.circuit))
    if name == "covariant" and not chosen:
        raise InputError("--feature-map covariant needs --graph")
    if name == "reuploading" and chosen:
        chosen = {"layers": check_count("reps", chosen["reps"])}
    return getattr(feature_maps, class_name)(**chosen)


def noise(arguments: Namespace) -> Noise | None:
    text = arguments.noise
    flags = vars(arguments)
    if arguments.live_calibration and (text or "").startswith("ibm_"):
        from qkernel.devices.account import ibm_backend
        from qkernel.devices.machine import Machine

        return Machine.of(ibm_backend(text, flags.get("instance"))).calibration
    if arguments.live_calibration and not flags.get("dry_run"):
        raise InputError("--live-calibration needs --noise-from-backend ibm_NAME, or --dry-run")
    return None if text is None else named_noise(text)


def named_noise(text: str) -> Noise:
    """A name as it is, or what the JSON file of that name holds."""
    from qkernel.noise.resolve import load_noise

    return load_noise(text) if Path(text).is_file() or not text.isidentifier() else text


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"must be numbers such as 0.5,1,2, got {text!r}") from None


def _bandwidth(text: str) -> float | str:
    try:
        return text if text == "auto" else check_positive("bandwidth", float(text))
    except ValueError:
        raise ArgumentTypeError(f"must be a number above 0 or 'auto', got {text!r}") from None


def _bit_flips(text: str) -> int | str:
    try:
        return text if text == "auto" else check_count("bit flips", int(text), least=0)
    except ValueError:
        raise ArgumentTypeError(f"must be a count or 'auto', got {text!r}") from None


def _graph(text: str) -> str | list[list[int]]:
    if text.isidentifier():
        return text
    try:
        return [[int(qubit) for qubit in edge.split("-")] for edge in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"must be a name or edges such as 0-1,1-2, got {text!r}") from None


def _shots(text: str) -> int | None:
    try:
        return None if text == "exact" else check_count("shots", int(text))
    except ValueError:
        raise ArgumentTypeError(f"must be a count above 0 or 'exact', got {text!r}") from None


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise ArgumentTypeError(f"must be a whole number from 0 to 2^32 - 1, got {text!r}")
    return int(text)
