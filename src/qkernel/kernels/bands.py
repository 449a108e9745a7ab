"""Matrices that are computed a band of rows at a time, within a budget, in memory or in files."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from qkernel.engines.gram import even_spans
from qkernel.engines.resources import (
    SURELY_AVAILABLE,
    available_memory,
    require_free,
    require_memory,
)
from qkernel.measuring.matrix import put, write_transposed
from qkernel.progress import progress
from qkernel.storage import matrix_file


def fill_in_bands(
    compute: Callable[[slice], Sequence[np.ndarray]],
    shape: tuple[int, int],
    paths: Sequence[Path | None],
    *,
    is_gram: bool,
    working_arrays: int,
    max_memory: int | None,
) -> list[np.ndarray]:
    """One matrix for each of `paths`: memory-mapped, or in memory where the path is `None`.

    Args:
        compute: Gives the matrices' rows of a band; if `is_gram`, from its first column on.
        working_arrays: How many arrays of a band's size `compute` holds at once.
    """
    height, width = shape
    in_memory = 8 * height * width * paths.count(None)
    way_out = "write it to a file with out='K.npy', or use `n_landmarks`"
    require_free(in_memory, f"a {height} × {width} kernel matrix", way_out)
    row_bytes = 8 * working_arrays * width
    budget = max_memory or SURELY_AVAILABLE
    if max_memory is None and height * row_bytes > budget:
        budget = (available_memory() - in_memory) // 2
    require_memory(row_bytes, budget, f"a row of {width} entries", "raise `max_memory`")
    bands = even_spans(height, budget // row_bytes)
    if len(bands) == 1 and not any(paths):
        return list(compute(bands[0]))

    matrices = [np.empty(0 if path else shape) for path in paths]
    with ExitStack() as files:
        writers = [
            files.enter_context(matrix_file(path, shape)) if path else partial(put, matrix)
            for path, matrix in zip(paths, matrices, strict=True)
        ]
        for band in progress(bands, "kernel bands"):
            for write, part in zip(writers, compute(band), strict=True):
                write(band.start, band.start if is_gram else 0, part)
                if is_gram:
                    write_transposed(write, band.start, band.stop, part[:, len(part) :])
    return [
        np.load(path, mmap_mode="r") if path else matrix
        for path, matrix in zip(paths, matrices, strict=True)
    ]
