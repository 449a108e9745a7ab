"""Errors, warnings and progress on stderr, with the library's arguments spelt as flags."""

import logging
import re
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager

# The arguments whose flag has another name.
_FLAGS = {
    "connect": "--live-calibration",
    "device": "--backend",
    "max_memory": "--memory",
    "n_clusters": "--clusters",
    "n_landmarks": "--landmarks",
    "random_state": "--seed",
}
_ARGUMENT = re.compile(r"`(?P<name>[a-z_]+)(?:=(?P<value>[^`]*))?`")


def with_flags(message: str, command: ArgumentParser) -> str:
    """Spell `name` and `name=value` as the command's flags, where it has them."""
    known = set(re.findall(r"--[a-z-]+", command.format_usage()))

    def spell(argument: re.Match[str]) -> str:
        name, value = argument.groups()
        flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
        if value == "False":
            flag = flag.replace("--", "--no-")
        if flag not in known:
            return argument[0]
        if value in (None, "True", "False"):
            return flag
        return flag + " " + value.strip("'")

    return _ARGUMENT.sub(spell, message)


def say(message: str, command: ArgumentParser) -> None:
    """Print one line."""
    line = " ".join(with_flags(message, command).split())
    print(f"qke: {line}", file=sys.stderr)


class _Handler(logging.Handler):
    def __init__(self, command: ArgumentParser) -> None:
        super().__init__()
        self.command = command

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), self.command)


@contextmanager
def messages_on_stderr(command: ArgumentParser, *, quiet: bool) -> Iterator[None]:
    """Within the block, the library's log and every warning become lines on stderr."""
    log = logging.getLogger("qkernel")
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    handler = _Handler(command)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            # Deprecations are left to the caller's filters: they are for qkernel's tests to catch.
            for category in (UserWarning, RuntimeWarning):
                warnings.filterwarnings("always", category=category, module="qkernel")
            warnings.showwarning = lambda message, *_: say(f"warning: {message}", command)
            yield
    finally:
        log.removeHandler(handler)
