"""All pairs of prepared vectors, tile by tile."""

from enum import IntEnum

import numpy as np

from qkernel.engines.engine import Window
from qkernel.engines.jit import compiled
from qkernel.engines.resources import run_tasks, threads_worth_starting

# BLAS is near full speed on tiles of this side. Long vectors are taken in pieces that fit the
# cache, but no shorter than BLAS needs.
_TILE = 320
_PIECE_ENTRIES = 2**17
_SHORTEST_PIECE = 256


class Pairing(IntEnum):
    """How two vectors give a probability."""

    DOT = 0
    SQUARED_DOT = 1
    SQUARED_OVERLAP = 2
    """Of complex vectors, stored as all real parts and then all imaginary parts."""
    SIGNED_DOT = 3
    """The mean of a score, which need not lie between 0 and 1."""


def fill_pairs(
    left: np.ndarray, right: np.ndarray, into: Window, pairing: Pairing, n_threads: int
) -> None:
    """Pair every row of `left` with every row of `right`."""
    length = left.shape[1] // 2 if pairing == Pairing.SQUARED_OVERLAP else left.shape[1]
    work = len(left) * len(right) * (left.shape[1] + 32) // 4 + left.size + right.size
    n_threads = threads_worth_starting(work, n_threads)
    on_diagonal = into.is_gram and into.top == into.left
    row_spans = even_spans(len(left), _TILE)
    # A few rows against many make wide tiles.
    column_spans = (
        row_spans if on_diagonal else even_spans(len(right), _TILE * max(1, _TILE // len(left)))
    )
    tiles = [
        (rows, columns)
        for rows in row_spans
        for columns in column_spans
        if not on_diagonal or rows.start <= columns.start
    ]

    def fill_tile(tile: tuple[slice, slice], n_parts: int = 1) -> None:
        rows, columns = tile
        x = left[rows]
        y = x if left is right and rows == columns else right[columns]
        products = _products(x, y, length, n_parts)
        corner = into.top + rows.start, into.left + columns.start
        write_tile(products, into.matrix, *corner, int(pairing), into.is_gram)

    if len(tiles) < 2 * n_threads and length >= _SHORTEST_PIECE * n_threads:
        for tile in tiles:  # too few to share out, so the threads split the vectors instead
            fill_tile(tile, n_threads)
    else:
        tiles.sort(key=lambda tile: tile[0] == tile[1])  # the cheap ones last
        run_tasks(lambda: fill_tile, tiles, n_threads)


def even_spans(count: int, longest: int) -> list[slice]:
    """`range(count)` in as few spans as `longest` allows, of about one length."""
    size = -(-count // -(-count // longest))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _products(x: np.ndarray, y: np.ndarray, length: int, n_threads: int) -> np.ndarray:
    """One matrix of dot products for real vectors, and three for complex ones."""
    is_complex = length < x.shape[1]
    longest = max(_SHORTEST_PIECE, _PIECE_ENTRIES // max(len(x), len(y))) if is_complex else length
    pieces = even_spans(length, min(longest, -(-length // n_threads)))
    multiply = _complex_products if is_complex else _real_products
    totals: dict[int, np.ndarray] = {}

    def add_up(part: int) -> None:
        first, *others = pieces[part::n_threads]
        totals[part] = multiply(x, y, first)
        for piece in others:
            totals[part] += multiply(x, y, piece)

    run_tasks(lambda: add_up, range(n_threads), n_threads)
    return sum((totals[part] for part in range(1, n_threads)), totals[0])


def _real_products(x: np.ndarray, y: np.ndarray, piece: slice) -> np.ndarray:
    return (x[:, piece] @ y[:, piece].T)[None]


def _complex_products(x: np.ndarray, y: np.ndarray, piece: slice) -> np.ndarray:
    """For a + ib and c + id: a·d, b·c and (a + b)·(c + d), three products in place of four."""
    (a, b), (c, d) = (v.reshape(len(v), 2, -1)[:, :, piece].swapaxes(0, 1) for v in (x, y))
    products = np.empty((3, len(x), len(y)))
    sums = a + b
    np.matmul(a, d.T, out=products[0])
    if x is y:  # symmetry halves the work
        products[1] = products[0].T
        np.matmul(sums, sums.T, out=products[2])
    else:
        np.matmul(b, c.T, out=products[1])
        np.matmul(sums, (c + d).T, out=products[2])
    return products


@compiled
def write_tile(
    products: np.ndarray, out: np.ndarray, top: int, left: int, pairing: int, is_gram: bool
) -> None:
    _, height, width = products.shape
    for i in range(height):
        start = max(0, top + i - left) if is_gram else 0
        first = products[0, i, start:]
        target = out[top + i, left + start : left + width]
        # Rounding can take a probability just past 0 or 1.
        if pairing == Pairing.SQUARED_OVERLAP:
            second = products[1, i, start:]
            both = products[2, i, start:]
            for j in range(len(target)):
                real = both[j] - first[j] - second[j]
                imaginary = first[j] - second[j]
                target[j] = min(real * real + imaginary * imaginary, 1.0)
        elif pairing == Pairing.SIGNED_DOT:
            for j in range(len(target)):
                target[j] = first[j]
        else:
            for j in range(len(target)):
                value = first[j] ** 2 if pairing == Pairing.SQUARED_DOT else max(first[j], 0.0)
                target[j] = min(value, 1.0)
    if is_gram:
        mirror(out, top, top + height, left, left + width)


@compiled
def mirror(matrix: np.ndarray, top: int, bottom: int, left: int, right: int) -> None:
    """Copy the part of a rectangle that lies above the diagonal to its place below it."""
    for j in range(left, right):
        source = matrix[top : min(bottom, j), j]
        target = matrix[j, top:]
        for i in range(len(source)):
            target[i] = source[i]
