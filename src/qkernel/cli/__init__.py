"""The `qke` command. Subcommands import the library only when they run, so `--help` is instant."""

import argparse
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

from qkernel import __version__
from qkernel.devices.errors import DeviceError

COMMANDS = (
    "run",
    "analyze",
    "diff",
    "compare",
    "predict",
    "kernel",
    "iris",
    "bbbp",
    "mitigation",
    "branch-transfer",
    "equivariant",
    "kmeans",
    "verify",
)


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
        command.set_defaults(execute=module.execute)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal can show a γ
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    try:
        with _messages_on_stderr(arguments.quiet):
            output = arguments.execute(arguments)
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 2
    except (ValueError, MemoryError) as error:
        _say("error", error)
        return 2
    except DeviceError as error:
        _say("error", error)
        return 1
    except KeyboardInterrupt:
        return 130
    try:
        print(output.render(as_json=arguments.json), flush=True)
    except BrokenPipeError:  # as under `| head`; Python would flush, and fail, again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return output.status


def _say(kind: str, message: object) -> None:
    print(f"qke: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


@contextmanager
def _messages_on_stderr(quiet: bool) -> Iterator[None]:
    log, handler = logging.getLogger("qkernel"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("qke: %(message)s"))
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("always", module="qkernel")
            warnings.showwarning = lambda message, *_: _say("warning", message)
            yield
    finally:
        log.removeHandler(handler)
