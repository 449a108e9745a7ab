"""Shot noise: one binomial draw per entry, which is how a circuit's count is distributed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qkernel.engines.gram import mirror
from qkernel.engines.resources import run_tasks, threads_worth_starting
from qkernel.storage import content_hash

_ROWS_PER_TASK = 64
_WORK_PER_DRAW = 100


@dataclass(frozen=True)
class Shots:
    count: int
    seed: int
    block: str
    """A hash of what is sampled, so that different blocks are independent."""

    @property
    def key(self) -> int:
        return int(content_hash(self.seed, self.block)[:32], 16)


@dataclass(frozen=True)
class Streams:
    """Where the streams of a band of rows stand, between one of its tiles and the next."""

    top: int = 0
    states: dict[int, Any] = field(default_factory=dict)


def sample_in_place(
    matrix: np.ndarray,
    shots: Shots,
    *,
    is_gram: bool,
    n_threads: int,
    streams: Streams | None = None,
) -> None:
    """Replace each probability by a frequency. A Gram matrix is drawn for i ≤ j and mirrored.

    Each row has its own stream, keyed on the seed, the block's content and the row's position.
    So the result does not depend on how the work is split, provided that a band's tiles come
    from left to right with the same `streams`.
    """
    key = shots.key
    offset, paused = (streams.top, streams.states) if streams else (0, {})

    def make_sampler() -> Callable[[int], None]:
        stream = np.random.Philox(key=key)
        generator, fresh = np.random.Generator(stream), stream.state

        def sample(top: int) -> None:
            bottom = min(top + _ROWS_PER_TASK, len(matrix))
            _settle(matrix[top:bottom, top if is_gram else 0 :])
            for i in range(top, bottom):
                fresh["state"]["counter"][-1] = offset + i
                stream.state = paused.get(i, fresh)
                row = matrix[i, i if is_gram else 0 :]
                np.divide(generator.binomial(shots.count, row), shots.count, out=row)
                if streams:
                    paused[i] = stream.state
            if is_gram:
                mirror(matrix, top, bottom, top, len(matrix))  # of a band, its leading square

        return sample

    n_threads = threads_worth_starting(matrix.size * _WORK_PER_DRAW // 8, n_threads)
    run_tasks(make_sampler, range(0, len(matrix), _ROWS_PER_TASK), n_threads)


def _settle(probabilities: np.ndarray) -> None:
    """Remove rounding, which differs between tilings and machines.

    NumPy draws differently on either side of 1/2, and not at all at 0, which would shift the
    rest of the row's stream.
    """
    np.round(probabilities, 12, out=probabilities)
    np.maximum(probabilities, 1e-100, out=probabilities)
