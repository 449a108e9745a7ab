"""All pairs of prepared vectors, tile by tile."""

import numpy as np

from qkernel.engines.jit import compiled
from qkernel.engines.resources import run_tasks, threads_worth_starting

# BLAS reaches full speed at this size, and a tile is still in cache when it is written out.
_TILE_ROWS, _TILE_COLUMNS = 64, 512
_CONJUGATED_AT_ONCE = 4096


def fill_pairs(
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    corner: tuple[int, int],
    *,
    squared: bool,
    mirrored: bool,
    n_threads: int,
) -> None:
    """Write ⟨left[i], right[j]⟩, or its squared modulus, into `out` from `corner` on.

    If `mirrored`, only entries on and above `out`'s diagonal are evaluated, and copied below it.
    """
    top, first_column = corner
    is_complex = np.iscomplexobj(left)
    work = len(left) * len(right) * (left.shape[1] * (4 if is_complex else 1) + 32) // 4
    n_threads = threads_worth_starting(work, n_threads)
    # Few rows get lower tiles: all threads have work, and little is spent below the diagonal.
    height = min(_TILE_ROWS, max(8, -(-len(left) // (8 * n_threads)) * 4))
    width = _TILE_COLUMNS
    if len(left) <= height:
        width = min(_TILE_COLUMNS * _TILE_ROWS // len(left), -(-len(right) // n_threads))
    tiles = [
        (i, j)
        for i in range(0, len(left), height)
        for j in range(max(0, top + i - first_column) if mirrored else 0, len(right), width)
    ]

    def fill_tile(tile: tuple[int, int]) -> None:
        i, j = tile
        rows, columns = left[i : i + height], right[j : j + width]
        products = _conjugate_products(rows, columns) if is_complex else rows @ columns.T
        parts = products.view(np.float64).reshape(*products.shape, -1)
        _write_tile(parts, out, top + i, first_column + j, squared, mirrored)

    run_tasks(lambda: fill_tile, tiles, n_threads)


def _conjugate_products(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    step = _CONJUGATED_AT_ONCE
    products = rows[:, :step].conj() @ columns[:, :step].T
    for start in range(step, rows.shape[1], step):
        products += rows[:, start : start + step].conj() @ columns[:, start : start + step].T
    return products


@compiled
def _write_tile(
    parts: np.ndarray, out: np.ndarray, top: int, left: int, squared: bool, mirrored: bool
) -> None:
    height, width, n_parts = parts.shape
    for i in range(height):
        start = max(0, top + i - left) if mirrored else 0
        source, target = parts[i, start:].ravel(), out[top + i, left + start : left + width]
        # Rounding can take a probability just past 0 or 1.
        if n_parts == 2:
            for j in range(len(target)):
                target[j] = min(source[2 * j] ** 2 + source[2 * j + 1] ** 2, 1.0)
        else:
            for j in range(len(target)):
                target[j] = min(source[j] ** 2 if squared else max(source[j], 0.0), 1.0)
    if mirrored:
        mirror(out, top, top + height, left, left + width)


@compiled
def mirror(matrix: np.ndarray, top: int, bottom: int, left: int, right: int) -> None:
    """Copy the part of a rectangle that lies above the diagonal to its place below it."""
    for j in range(left, right):
        source, target = matrix[top : min(bottom, j), j], matrix[j, top:]
        for i in range(len(source)):
            target[i] = source[i]
