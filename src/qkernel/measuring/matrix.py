"""A simulated kernel matrix with its shots: at once or in tiles, in memory or in a file."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qkernel.engines.job import Job, Memo
from qkernel.engines.resources import available_memory
from qkernel.engines.tiles import Tile, joblib_workers, tiles
from qkernel.engines.trajectories import TrajectoryEngine
from qkernel.measuring.shots import Shots, Streams, sample_in_place
from qkernel.storage import matrix_file

# In seconds on one core: what is worth sending away, showing progress for, and warning of.
_WORTH_SENDING = 0.5
_LONG = 10
_VERY_LONG = 120
_HEAVY_TRUNCATION = 0.05
_COLUMNS_MIRRORED_AT_ONCE = 32

_log = logging.getLogger(__name__)

Writer = Callable[[int, int, np.ndarray], None]
"""Puts a tile at a row and column of the matrix."""


def simulate(
    job: Job,
    shots: Shots | None,
    n_threads: int,
    max_memory: int | None = None,
    out: Path | None = None,
    memo: Memo | None = None,
) -> tuple[np.ndarray, float]:
    """The matrix, and the most weight that truncation took from any row.

    Neither depends on the threads, the memory, the file, or the joblib backend that is set.
    """
    if shots and isinstance(job.engine, TrajectoryEngine):  # it draws its own
        job = replace(job, engine=job.engine.with_shots(shots.count, shots.key))
        shots = None
    seconds = job.seconds
    n_workers = joblib_workers() if seconds > _WORTH_SENDING else 1
    _announce(job, seconds / (n_workers if n_workers > 1 else n_threads))
    if out is None and n_workers == 1 and seconds < _LONG:
        values, discarded = job.evaluate(n_threads, max_memory, memo)
        if shots:
            sample_in_place(values, shots, is_gram=job.columns is None, n_threads=n_threads)
        return values, discarded

    tile_bytes, state_bytes = _share_memory(job, max_memory, is_in_file=out is not None)
    coming = tiles(
        job,
        tile_bytes=tile_bytes,
        # Our free memory says nothing of another machine's.
        state_bytes=state_bytes if n_workers == 1 or max_memory else None,
        n_threads=n_threads,
        n_workers=n_workers,
    )
    if out is None:
        matrix = np.empty(job.shape)
        return matrix, _store(coming, partial(put, matrix), job, shots, n_threads)
    with matrix_file(out, job.shape) as write:
        discarded = _store(coming, write, job, shots, n_threads)
    return np.load(out, mmap_mode="r"), discarded


def _store(
    coming: Iterator[Tile], write: Writer, job: Job, shots: Shots | None, n_threads: int
) -> float:
    """Sample and write one tile while the next is computed. Returns the most weight discarded."""
    is_gram = job.columns is None

    def store(tile: Tile, streams: Streams) -> None:
        top, left, values, _ = tile
        on_diagonal = is_gram and top == left
        if shots:
            sample_in_place(
                values, shots, is_gram=on_diagonal, n_threads=n_threads, streams=streams
            )
        write(top, left, values)
        if is_gram and not on_diagonal:
            write_transposed(write, top, left, values)

    discarded = 0.0
    streams = Streams()
    with ThreadPoolExecutor(1) as background:
        storing = background.submit(lambda: None)
        for tile in coming:
            storing.result()
            if streams.top != tile.top:
                streams = Streams(tile.top)
            storing = background.submit(store, tile, streams)
            discarded = max(discarded, tile.discarded_weight)
        storing.result()
    return discarded


def _share_memory(job: Job, max_memory: int | None, *, is_in_file: bool) -> tuple[int, int]:
    """The bytes for one tile, and for states."""
    free = available_memory() if is_in_file else job.room_beside_result()
    least = job.engine.footprint.least_bytes
    budget = min(free, max_memory or max(free // 2, 2 * least))
    job.require_states_fit(budget, is_chosen=budget == max_memory)
    # Two tiles exist at a time, and a third's worth covers what multiplying and mirroring need.
    tile_bytes = min(budget // 4, (budget - least) // 3)
    return tile_bytes, budget - 3 * tile_bytes


def put(matrix: np.ndarray, top: int, left: int, tile: np.ndarray) -> None:
    matrix[top : top + tile.shape[0], left : left + tile.shape[1]] = tile


def write_transposed(write: Writer, top: int, left: int, tile: np.ndarray) -> None:
    for start in range(0, tile.shape[1], _COLUMNS_MIRRORED_AT_ONCE):
        # Gathered first, so that the transposing happens within the cache.
        strip = np.ascontiguousarray(tile[:, start : start + _COLUMNS_MIRRORED_AT_ONCE])
        write(left + start, top, strip.T)


def warn_if_truncated(provenance: dict[str, Any]) -> None:
    if provenance.get("discarded_weight", 0) > _HEAVY_TRUNCATION:
        _log.warning(
            "truncation discarded up to %.2g of a row's weight, so this is far from the circuit's "
            "kernel; raise `max_bond`",
            provenance["discarded_weight"],
        )


def _announce(job: Job, seconds: float) -> None:
    is_slow = seconds > _VERY_LONG or isinstance(job.engine, TrajectoryEngine)
    if is_slow or seconds > _LONG:
        work = f"{job.n_pairs:,} pair(s) on {job.engine.details['qubits']} qubits"
        engine = job.engine.details["engine"]
        log = _log.warning if is_slow else _log.info
        log("%s will take roughly %s with the %s engine", work, _rough_time(seconds), engine)


def _rough_time(seconds: float) -> str:
    """To one digit, in the largest unit of which there are two."""
    units = [(86400, "days"), (3600, "hours"), (60, "minutes")]
    size, unit = next((unit for unit in units if seconds >= 2 * unit[0]), (1, "seconds"))
    count = float(f"{seconds / size:.1g}")
    return f"{max(2, count):,.0f} {unit}"
