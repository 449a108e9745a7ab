"""A simulated kernel matrix with its shots: at once or in tiles, in memory or in a file."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from qkernel.engines.job import Job, Memo
from qkernel.engines.resources import available_memory
from qkernel.engines.tiles import Tile, joblib_workers, tiles
from qkernel.engines.trajectories import TrajectoryEngine
from qkernel.kernels.shots import Shots, Streams, sample_in_place
from qkernel.storage import matrix_file

# In seconds on one core: what is worth sending away, showing progress for, and warning of.
_WORTH_SENDING, _LONG, _VERY_LONG = 0.5, 10, 120
_HEAVY_TRUNCATION = 0.05
_COLUMNS_MIRRORED_AT_ONCE = 32

_log = logging.getLogger(__name__)

Writer = Callable[[int, int, np.ndarray], None]
"""Puts a tile at a row and column of the matrix."""


@dataclass(frozen=True)
class Means:
    """What a job may use, and where its result goes."""

    n_threads: int
    max_memory: int | None = None
    out: Path | None = None
    memo: Memo | None = None


def simulate(job: Job, shots: Shots | None, means: Means) -> tuple[np.ndarray, float]:
    """The matrix, and the most weight that truncation took from any row.

    Neither depends on `means`, nor on the joblib backend that computes the tiles.
    """
    if isinstance(job.engine, TrajectoryEngine):
        if shots:  # it draws its own
            job, shots = replace(job, engine=job.engine.with_shots(shots.count, shots.key)), None
        job.check_rows()
    seconds = job.seconds
    n_workers = joblib_workers() if seconds > _WORTH_SENDING else 1
    if means.out is None and n_workers == 1 and seconds < _LONG:
        _announce(job, seconds / means.n_threads)
        values, discarded = job.evaluate(means.n_threads, means.max_memory, means.memo)
        if shots:
            sample_in_place(values, shots, is_gram=job.columns is None, n_threads=means.n_threads)
    else:
        values, discarded = _in_tiles(job, shots, means, n_workers)
    if discarded > _HEAVY_TRUNCATION:
        _log.warning(
            "truncation discarded up to %.2g of a row's weight, so this is far from the circuit's "
            "kernel; raise `max_bond`",
            discarded,
        )
    return values, discarded


def _in_tiles(
    job: Job, shots: Shots | None, means: Means, n_workers: int
) -> tuple[np.ndarray, float]:
    tile_bytes, state_bytes = _share_memory(job, means)
    coming = tiles(
        job,
        tile_bytes=tile_bytes,
        # Our free memory says nothing of another machine's.
        state_bytes=state_bytes if n_workers == 1 or means.max_memory else None,
        n_threads=means.n_threads,
        n_workers=n_workers,
    )
    matrix = np.empty(job.shape if means.out is None else 0)
    place = matrix_file(means.out, job.shape) if means.out else nullcontext(partial(_put, matrix))
    is_gram, discarded, streams = job.columns is None, 0.0, Streams()

    def store(tile: Tile, streams: Streams) -> None:
        top, left, values, _ = tile
        on_diagonal = is_gram and top == left
        if shots:
            sample_in_place(
                values, shots, is_gram=on_diagonal, n_threads=means.n_threads, streams=streams
            )
        write(top, left, values)
        if is_gram and not on_diagonal:
            _write_transposed(write, top, left, values)

    # One tile is stored while the next is computed.
    with place as write, ThreadPoolExecutor(1) as background:
        _announce(job, job.seconds / (n_workers if n_workers > 1 else means.n_threads))
        storing = background.submit(lambda: None)
        for tile in coming:
            storing.result()
            streams = streams if streams.top == tile.top else Streams(tile.top)
            storing = background.submit(store, tile, streams)
            discarded = max(discarded, tile.discarded_weight)
        storing.result()
    return np.load(means.out, mmap_mode="r") if means.out else matrix, discarded


def _share_memory(job: Job, means: Means) -> tuple[int, int]:
    """The bytes for one tile, and for states."""
    free = available_memory() if means.out else job.room_beside_result()
    least = job.engine.footprint.least_bytes
    budget = min(free, means.max_memory or max(free // 2, 2 * least))
    job.require_states_fit(budget, is_chosen=budget == means.max_memory)
    # Two tiles exist at a time, and a third's worth covers what multiplying and mirroring need.
    tile_bytes = min(budget // 4, (budget - least) // 3)
    return tile_bytes, budget - 3 * tile_bytes


def _put(matrix: np.ndarray, top: int, left: int, tile: np.ndarray) -> None:
    matrix[top : top + tile.shape[0], left : left + tile.shape[1]] = tile


def _write_transposed(write: Writer, top: int, left: int, tile: np.ndarray) -> None:
    for start in range(0, tile.shape[1], _COLUMNS_MIRRORED_AT_ONCE):
        # Gathered first, so that the transposing happens within the cache.
        strip = np.ascontiguousarray(tile[:, start : start + _COLUMNS_MIRRORED_AT_ONCE])
        write(left + start, top, strip.T)


def _announce(job: Job, seconds: float) -> None:
    is_slow = seconds > _VERY_LONG or isinstance(job.engine, TrajectoryEngine)
    if is_slow or seconds > _LONG:
        units = [(86400, "days"), (3600, "hours"), (60, "minutes")]
        size, unit = next((unit for unit in units if seconds >= 2 * unit[0]), (1, "seconds"))
        _log.log(
            logging.WARNING if is_slow else logging.INFO,
            "%s pair(s) on %d qubits will take roughly %s %s with the %s engine",
            f"{job.n_pairs:,}",
            job.engine.details["qubits"],
            f"{max(2, float(f'{seconds / size:.1g}')):,.0f}",
            unit,
            job.engine.details["engine"],
        )
