"""The compiled loops that run a network's steps, with one pair or row in each SIMD lane.

An entry of a tensor is a whole vector of lanes, so reading entries in any order costs no more
than reading them in turn. A step therefore lists their positions, and nothing is ever transposed.
"""

from typing import NamedTuple

import numba
import numpy as np

from qkernel.engines.jit import LANES, compiled, inlined, load, splat, store

TILE = 2, 5
"""The entries of a product that are summed at once. With their factors they fill the registers."""

_SETTLED = 1e-6
_MOST_SWEEPS = 20


class Steps(NamedTuple):
    shapes: np.ndarray
    """For each step: where its positions start, and its height, width and depth. One without
    height scales a tensor to unit length."""
    positions: np.ndarray
    """Of a product: the left factor's rows, the result's rows, the right factor's columns, the
    result's columns, and what is summed over in the left and in the right factor."""


class Messages(NamedTuple):
    start: int
    first: np.ndarray
    """What they all are before the first sweep, as one row."""
    terms: np.ndarray
    """For each number in the estimate: the positions of its two parts, and whether it divides."""
    negligible: float = 0.0
    """A change of the estimate that counts as none, however small the estimate is."""


@inlined
def _at(positions: np.ndarray, index: int) -> int:
    return numba.intp(positions[numba.uintp(index)])  # unsigned, so not tested for being negative


@inlined
def _multiply(
    work: np.ndarray, positions: np.ndarray, start: int, height: int, width: int, depth: int
) -> None:
    columns = start + 2 * height
    summed = columns + 2 * width
    for j in range(columns, columns + width, 5):
        b0 = _at(positions, j)
        b1 = _at(positions, j + 1)
        b2 = _at(positions, j + 2)
        b3 = _at(positions, j + 3)
        b4 = _at(positions, j + 4)
        for i in range(start, start + height, 2):
            a0 = _at(positions, i)
            a1 = _at(positions, i + 1)
            u0 = u1 = u2 = u3 = u4 = v0 = v1 = v2 = v3 = v4 = splat(0.0)
            for k in range(summed, summed + depth):
                in_left = _at(positions, k)
                in_right = _at(positions, k + depth)
                upper = load(work, a0 + in_left)
                lower = load(work, a1 + in_left)
                factor = load(work, b0 + in_right)
                u0, v0 = u0 + upper * factor, v0 + lower * factor
                factor = load(work, b1 + in_right)
                u1, v1 = u1 + upper * factor, v1 + lower * factor
                factor = load(work, b2 + in_right)
                u2, v2 = u2 + upper * factor, v2 + lower * factor
                factor = load(work, b3 + in_right)
                u3, v3 = u3 + upper * factor, v3 + lower * factor
                factor = load(work, b4 + in_right)
                u4, v4 = u4 + upper * factor, v4 + lower * factor
            _store_row(work, positions, _at(positions, i + height), j + width, u0, u1, u2, u3, u4)
            row = _at(positions, i + height + 1)
            _store_row(work, positions, row, j + width, v0, v1, v2, v3, v4)


@inlined
def _store_row(
    work: np.ndarray, positions: np.ndarray, row: int, first: int, *sums: object
) -> None:
    store(work, row + _at(positions, first), sums[0])
    store(work, row + _at(positions, first + 1), sums[1])
    store(work, row + _at(positions, first + 2), sums[2])
    store(work, row + _at(positions, first + 3), sums[3])
    store(work, row + _at(positions, first + 4), sums[4])


@inlined
def _normalise(work: np.ndarray, positions: np.ndarray, start: int, size: int) -> None:
    """Position 0 of `work` is kept free for this."""
    squares = splat(0.0)
    for k in range(start, start + size):
        entry = load(work, _at(positions, k))
        squares = squares + entry * entry
    store(work, 0, squares)
    for lane in range(LANES):
        work[0, lane] = 1 / np.sqrt(work[0, lane])
    scale = load(work, 0)
    for k in range(start, start + size):
        position = _at(positions, k)
        store(work, position, scale * load(work, position))


@compiled
def run(steps: Steps, work: np.ndarray) -> None:
    shapes, positions = steps
    for step in range(len(shapes)):
        start = shapes[step, 0]
        if shapes[step, 1]:
            _multiply(work, positions, start, shapes[step, 1], shapes[step, 2], shapes[step, 3])
        else:
            _normalise(work, positions, start, shapes[step, 3])


@compiled
def fill_lanes(work: np.ndarray, start: int, rows: np.ndarray) -> None:
    """A row in each lane. The last is repeated if there are too few."""
    if len(rows) == 1:
        for entry in range(rows.shape[1]):
            store(work, start + entry, splat(rows[0, entry]))
        return
    for lane in range(LANES):
        row = rows[min(lane, len(rows) - 1)]
        for entry in range(len(row)):
            work[start + entry, lane] = row[entry]


@compiled
def contract_pairs(
    steps: Steps, work: np.ndarray, start: int, states: np.ndarray, result: tuple[int, int]
) -> np.ndarray:
    """Each state against the effects that are in the lanes. `result` has a number's two parts."""
    out = np.empty((len(states), LANES), np.complex128)
    for row in range(len(states)):
        fill_lanes(work, start, states[row : row + 1])
        run(steps, work)
        for lane in range(LANES):
            out[row, lane] = complex(work[result[0], lane], work[result[1], lane])
    return out


@inlined
def _estimate(work: np.ndarray, terms: np.ndarray, lane: int) -> complex:
    estimate = 1 + 0j
    for term in range(len(terms)):
        real = work[terms[term, 0], lane]
        imaginary = work[terms[term, 1], lane]
        if terms[term, 2]:  # numba's complex division would raise on 0
            scale = 1 / (real * real + imaginary * imaginary)
            real *= scale
            imaginary *= -scale
        estimate *= complex(real, imaginary)
    return estimate


@compiled
def propagate_pairs(
    sweep: Steps, work: np.ndarray, start: int, states: np.ndarray, messages: Messages
) -> np.ndarray:
    """The same by sweeps of belief propagation; NaN where they do not settle.

    A lane keeps the value at which it settled, so that it does not depend on the other lanes.
    """
    out = np.full((len(states), LANES), np.nan + 0j)
    last = np.empty(LANES, np.complex128)
    for row in range(len(states)):
        fill_lanes(work, start, states[row : row + 1])
        fill_lanes(work, messages.start, messages.first)
        last[:] = np.nan
        n_settled = 0
        for _ in range(_MOST_SWEEPS):
            run(sweep, work)
            for lane in range(LANES):
                estimate = _estimate(work, messages.terms, lane)
                change = abs(estimate - last[lane])
                is_settled = change <= _SETTLED * abs(estimate) + messages.negligible
                if is_settled and np.isnan(out[row, lane]):
                    out[row, lane] = estimate
                    n_settled += 1
                last[lane] = estimate
            if n_settled == LANES:
                break
    return out
