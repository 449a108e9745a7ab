"""A large job as tiles, computed here or by whichever joblib backend the caller has set up."""

import math
import sys
from collections.abc import Iterator
from functools import partial
from itertools import combinations_with_replacement, islice, product
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from qkernel.engines.gram import even_spans
from qkernel.engines.job import Job
from qkernel.progress import progress

_LONGEST_SIDE = 4096
_SECONDS_PER_TILE = 1.0
# Each tile prepares its rows anew. Pairing them should take this many times as long.
_PAIRING_OVER_PREPARING = 20
# With fewer groups of rows, lanes and threads would stand idle at a tile's edge.
_LEAST_GROUPS = 13
_TILES_PER_WORKER = 4


class Tile(NamedTuple):
    top: int
    left: int
    values: np.ndarray
    discarded_weight: float


def joblib_workers() -> int:
    """The workers of the backend that `joblib.parallel_config` has set; 1 without any."""
    backend, n_jobs = get_active_backend()
    n_jobs = backend.default_n_jobs if n_jobs is None else n_jobs
    if n_jobs == 1 or _is_dask_task():  # a fold on a worker computes its own tiles
        return 1
    # A cluster counts even while it has a single worker, since that may be the larger machine.
    return max(2, effective_n_jobs(n_jobs))


def _is_dask_task() -> bool:
    worker = sys.modules.get("distributed.worker")
    return worker is not None and hasattr(worker.thread_state, "execution_state")


def tiles(
    job: Job, *, tile_bytes: int, state_bytes: int | None, n_threads: int, n_workers: int
) -> Iterator[Tile]:
    """From left to right, band after band; of a Gram matrix, those on and above the diagonal.

    Args:
        tile_bytes: For all the tiles that this process holds at once.
        state_bytes: For states, in each process that computes. If unset, half of what is free.
    """
    job.check_rows()
    at_once = 1 if n_workers == 1 else _TILES_PER_WORKER * n_workers
    side = _side(job, tile_bytes, at_once)
    bands, strips = (even_spans(count, side) for count in job.shape)
    is_gram = job.columns is None
    places = combinations_with_replacement(bands, 2) if is_gram else product(bands, strips)
    count = len(bands) * (len(bands) + 1) // 2 if is_gram else len(bands) * len(strips)
    done: Iterator[Tile]
    if n_workers == 1:
        done = (_task(job, *place, n_threads, state_bytes)() for place in places)
    else:
        tasks = (_task(job, *place, 1, state_bytes) for place in places)
        done = _through_joblib(tasks, max(at_once, tile_bytes // (8 * side**2)))
    return iter(progress(done, "kernel tiles", count))


def _side(job: Job, tile_bytes: int, at_once: int) -> int:
    footprint = job.engine.footprint
    worthwhile = max(
        math.sqrt(_SECONDS_PER_TILE / footprint.pair_seconds),
        2 * _PAIRING_OVER_PREPARING * footprint.row_seconds / footprint.pair_seconds,
        _LEAST_GROUPS * footprint.rows_at_once,
    )
    shared_out = math.sqrt(job.n_pairs / at_once) if at_once > 1 else math.inf
    fitting = math.sqrt(tile_bytes / (8 * at_once))
    return max(1, int(min(worthwhile, shared_out, fitting, _LONGEST_SIDE)))


def _task(
    job: Job, rows: slice, columns: slice, n_threads: int, state_bytes: int | None
) -> partial[Tile]:
    """The rows travel inside the task. As arguments, Dask would scatter them to one worker, and
    could not run the task again once that worker is lost."""
    part = job.part(rows, columns)
    return partial(kernel_tile, part, rows.start, columns.start, n_threads, state_bytes)


def kernel_tile(part: Job, top: int, left: int, n_threads: int, state_bytes: int | None) -> Tile:
    return Tile(top, left, *part.evaluate(n_threads, state_bytes))


def _through_joblib(tasks: Iterator[partial[Tile]], per_wave: int) -> Iterator[Tile]:
    """In waves, since joblib would not wait for a slow disk, and tiles would pile up."""
    while wave := list(islice(tasks, per_wave)):
        yield from Parallel(return_as="generator", batch_size=1)(delayed(task)() for task in wave)
