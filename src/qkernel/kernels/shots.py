"""Shot noise: one binomial draw per entry, which is how a circuit's count is distributed."""

from collections.abc import Callable

import numpy as np

from qkernel.engines.gram import mirror
from qkernel.engines.resources import run_tasks, threads_worth_starting
from qkernel.storage import content_hash

_ROWS_PER_TASK = 64
_WORK_PER_DRAW = 100


def sample_in_place(
    matrix: np.ndarray, shots: int, *, seed: int, block: str, is_gram: bool, n_threads: int
) -> None:
    """Replace each probability by a frequency. A Gram matrix is drawn for i ≤ j and mirrored.

    Each row has its own stream, keyed on the seed, the block's content and the row's position.
    So blocks are independent, and the result does not depend on how the work is split.
    """
    key = int(content_hash(seed, block)[:32], 16)

    def make_sampler() -> Callable[[int], None]:
        stream = np.random.Philox(key=key)
        generator, fresh = np.random.Generator(stream), stream.state

        def sample(top: int) -> None:
            bottom = min(top + _ROWS_PER_TASK, len(matrix))
            for i in range(top, bottom):
                fresh["state"]["counter"][-1] = i
                stream.state = fresh
                row = matrix[i, i if is_gram else 0 :]
                np.divide(generator.binomial(shots, row), shots, out=row)
            if is_gram:
                mirror(matrix, top, bottom, top, len(matrix))

        return sample

    n_threads = threads_worth_starting(matrix.size * _WORK_PER_DRAW // 8, n_threads)
    run_tasks(make_sampler, range(0, len(matrix), _ROWS_PER_TASK), n_threads)
