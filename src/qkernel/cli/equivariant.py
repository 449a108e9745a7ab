from __future__ import annotations

import runpy
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qkernel.cli import options
from qkernel.cli.output import Output
from qkernel.errors import InputError

if TYPE_CHECKING:
    from qkernel.equivariant import Channel

SUMMARY = "Measure how noise degrades the gradients of U(1)-equivariant circuits."

STUDIES = (
    "activity",
    "main-sweep",
    "extended-channels",
    "perturbative",
    "predictors",
    "structured-noise",
    "sectors",
    "open-chain",
    "sizes",
    "robustness",
)
# The flag, its field of OwnSweep, type, placeholder and help.
_LISTS = [
    ("--qubits", "qubits", int, "N", "default: 8"),
    ("--depth", "depths", int, "L", "layers (default: 3 4 5 6)"),
    ("--charge", "charges", int, "R", "excitations (default: 1)"),
    (
        "--channel",
        "channels",
        str,
        "NAME",
        "a name, or FILE.py:FUNCTION to run your own function from gamma to Kraus operators "
        "(default: amp_damp depol dephase x_err)",
    ),
    (
        "--noise-grid",
        "noise_depths",
        float,
        "G",
        "gamma times depth (default: 0.01 0.03 0.05 0.1 0.2 0.3)",
    ),
]
_OWN_FIELDS = [*(field for _, field, *_ in _LISTS), "topology", "input_state", "draws", "spread"]


def add_arguments(parser: ArgumentParser) -> None:
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument(
        "--study",
        choices=STUDIES,
        metavar="NAME",
        help=f"{', '.join(STUDIES)} (default: all)",
        **many,
    )
    parser.add_argument(
        "--verify", action="store_true", help="print PASS or FAIL beside each published figure"
    )
    options.add_seed(parser)
    options.add_output(parser)
    own = parser.add_argument_group(
        "your own sweep", "Any of these runs every combination of them, in place of the studies."
    )
    for flag, field, kind, placeholder, meaning in _LISTS:
        own.add_argument(flag, dest=field, type=kind, metavar=placeholder, help=meaning, **many)
    own.add_argument("--topology", choices=["ring", "open"], help="default: ring")
    own.add_argument(
        "--input",
        dest="input_state",
        choices=["localised", "delocalised"],
        help="default: localised",
    )
    own.add_argument("--draws", type=int, metavar="N", help="of the angles (default: 50)")
    own.add_argument("--spread", type=float, metavar="A", help="largest angle (default: 0.05)")


def execute(arguments: Namespace) -> Output:
    folders = options.folders(arguments, "equivariant")
    own = options.given(arguments, *_OWN_FIELDS)
    if own and (arguments.study or arguments.verify):
        flag = "--study" if arguments.study else "--verify"
        raise InputError(f"{flag} keeps the published settings; leave it out to run your own sweep")
    if "channels" in own:
        own["channels"] = {text: _channel(text) for text in own["channels"]}

    from qkernel.studies.equivariant import OwnSweep, Settings, run, terminal

    settings = Settings(
        studies=() if own else arguments.study or STUDIES,
        own=OwnSweep(**own) if own else None,
        seed=arguments.seed,
    )
    summary = run(settings, folders).summary
    text = terminal.verification(summary) if arguments.verify else terminal.overview(summary)
    failed = arguments.verify and not all(check["passed"] for check in summary["checks"])
    return Output(text, summary, [folders.results, folders.plots], status=int(failed))


def _channel(text: str) -> Channel:
    file, _, name = text.rpartition(":")
    if not file and not text.endswith(".py"):
        return text
    if not Path(file).is_file():
        raise InputError(f"--channel {text} must be FILE.py:FUNCTION, with a file that exists")
    with _blamed_on(file):
        function = runpy.run_path(file).get(name)
    if not callable(function):
        raise InputError(f"{file} defines no function {name!r}")

    def kraus_operators(gamma: float) -> Any:
        with _blamed_on(f"{text} at gamma={gamma:g}"):
            return function(gamma)

    return kraus_operators


@contextmanager
def _blamed_on(source: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # what the user's code prints must not spoil --json
            yield
    except Exception as error:
        raise InputError(f"{source} raised {type(error).__name__}: {error}") from error
