"""The flags for wide circuits, many rows and many machines."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from qkernel.errors import InputError

_FLAGS: dict[str, dict[str, Any]] = {
    "engine": {
        "choices": ["auto", "statevector", "density", "mps", "network", "aer"],
        "help": "the simulator (default: auto, the cheapest that is exact)",
    },
    "max-bond": {"metavar": "N", "help": "truncate matrix product states to this bond dimension"},
    "memory": {"metavar": "SIZE", "help": "such as 2GB, for states and tiles (default: half free)"},
    "landmarks": {"metavar": "M", "help": "evaluate against only M random training rows (Nyström)"},
    "scheduler": {"metavar": "ADDRESS", "help": "compute on the Dask cluster with this scheduler"},
}
_SECONDS_TO_CONNECT = 10


def add_arguments(parser: ArgumentParser, *flags: str) -> None:
    """Add these of engine, max-bond, memory, landmarks and scheduler; all, if none is named."""
    group = parser.add_argument_group("scale")
    types = {"max-bond": _count, "landmarks": _count, "memory": _size}
    for flag in flags or _FLAGS:
        group.add_argument(f"--{flag}", type=types.get(flag, str), **_FLAGS[flag])


def kernel_settings(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `FidelityKernel` that the given flags stand for."""
    names = {"engine": "engine", "max_bond": "max_bond", "memory": "max_memory"}
    flags = vars(arguments)
    return {name: flags[flag] for flag, name in names.items() if flags.get(flag) is not None}


@contextmanager
def scheduler(arguments: Namespace) -> Iterator[None]:
    """Within the block, joblib sends its work to the cluster that `--scheduler` names, if any."""
    if (address := arguments.scheduler) is None:
        yield
        return
    if vars(arguments).get("backend"):
        raise InputError("--scheduler spreads simulation and --backend executes; give only one")
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("--scheduler needs an address, such as tcp://HOST:8786")
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask; install qkernel with its extra, as in '.[dask]'")

    from distributed import Client
    from joblib import parallel_config

    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
    with client, parallel_config(backend="dask", n_jobs=-1):
        yield


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"must be a whole number above 0, got {text!r}")
    return int(text)


def _size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt])(i?)b?", text.lower())
    if not match or not float(match[1]):
        raise ArgumentTypeError(f"must be a size with a unit, such as 500MB or 2GiB, got {text!r}")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1))
