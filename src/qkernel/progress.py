"""Progress of long work, shown when the `qkernel` logger is set to INFO, as `qke` sets it."""

import logging
import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")

_log = logging.getLogger(__name__)


def progress(items: Iterable[Item], what: str, total: int | None = None) -> Iterable[Item]:
    if not _log.isEnabledFor(logging.INFO):
        return items

    from tqdm import tqdm

    seconds = 0.5 if sys.stderr.isatty() else 10  # a log file keeps every update
    return tqdm(items, what, total, leave=False, delay=seconds, mininterval=seconds)
