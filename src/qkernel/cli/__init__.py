"""The `qke` command. Subcommands import the library only when they run, so `--help` is instant."""

import argparse
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from qkernel import __version__
from qkernel.cli.messages import messages_on_stderr, say, with_flags
from qkernel.devices.errors import DeviceError
from qkernel.errors import InputError

COMMANDS = (
    "run",
    "analyze",
    "diff",
    "compare",
    "predict",
    "kernel",
    "fit-noise",
    "iris",
    "bbbp",
    "mitigation",
    "branch-transfer",
    "equivariant",
    "kmeans",
    "verify",
)
_BUG = 70  # EX_SOFTWARE of sysexits.h


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}; see {self.prog} --help\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="qke", description="Quantum-kernel machine learning on Qiskit.")
    parser.add_argument("--version", action="version", version=f"qkernel {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name.replace('-', '_')}")
        summary = module.SUMMARY
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object instead")
        command.add_argument("--quiet", action="store_true", help="show no progress")
        command.add_argument("--debug", action="store_true", help="show an error's traceback")
        command.set_defaults(execute=module.execute, command=command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status.

    The status is 2 for a user's mistake, 1 for a failed job or check, and 70 for a bug.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal can show a γ
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    try:
        with messages_on_stderr(arguments.command, quiet=arguments.quiet):
            output = arguments.execute(arguments)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if arguments.debug:
            traceback.print_exc()
        message, status = _explain(error)
        say(message, arguments.command)
        return status
    text = output.render(as_json=arguments.json)
    if not arguments.json:
        text = with_flags(text, arguments.command)
    try:
        print(text, flush=True)
    except BrokenPipeError:  # as under `| head`; Python would flush, and fail, again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return output.status


def _explain(error: Exception) -> tuple[str, int]:
    """The line to print, and the exit status."""
    if isinstance(error, OSError) and error.filename:
        return f"error: {error.filename}: {error.strerror}", 2
    if isinstance(error, InputError | MemoryError | OSError):
        return f"error: {error}", 2
    if isinstance(error, DeviceError):
        return f"error: {error}", 1
    cause = f"{type(error).__name__}: {error}"
    return f"internal error: {cause}. This is a bug in qkernel; --debug shows where", _BUG
