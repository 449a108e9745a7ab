"""The compiled loops that run a program, on four rows at a time.

Every working array has shape (n, LANES), with one row of the data in each lane. A complex number
takes two entries, the real part first.

A set of bits is a mask, an integer in which they are set. A loop over all settings of some bits
counts through the subsets of their mask with `_next_subset`, from 0 until it is back at 0.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from qkernel.engines.jit import LANES, compiled, inlined, load, splat, store
from qkernel.engines.schedule import CHUNK_BITS


def _record(integers: str, floats: str = "") -> np.dtype:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


SWEEP = _record("start stop chunks")
STEP = _record("size matrix start stop spectators")
TERM = _record("mask angle")
FACTOR = _record("matrix size is_first angle start stop")
ENTRY = _record("row column", "fixed cos sin")

WORK_SIZE = 2 ** (CHUNK_BITS + 1)
"""Enough for a table of phases, four places of the widest matrix, or a copy of a fused one."""

# Building a table of phases costs about as much as applying this many terms one by one.
_TERMS_WORTH_A_TABLE = 4
_ADJACENT = (0, 1, 2, 3)


class Tables(NamedTuple):
    """A program. `start` and `stop` are ranges in another table; masks follow a sweep's bits."""

    sweeps: np.ndarray
    """A range of steps, run on the chunk at each subset of the mask `chunks`."""
    frames: np.ndarray
    """For each sweep, the address of each of its bits."""
    steps: np.ndarray
    """With `size` 0, a range of terms. Otherwise a square matrix among the coefficients and a
    range of indices, applied at each subset of the mask `spectators`."""
    indices: np.ndarray
    """For a matrix step: `size` offsets, `size` row ends, then each row's non-zero columns."""
    terms: np.ndarray
    """A phase on the amplitudes whose index has odd parity under `mask`."""
    factors: np.ndarray
    """A range of entries, to be multiplied onto a matrix among the coefficients."""
    entries: np.ndarray
    """One element of a factor: fixed + cos·cos(angle) + sin·sin(angle)."""


@compiled
def run(
    tables: Tables,
    angles: np.ndarray,
    first_row: int,
    last_row: int,
    out: np.ndarray,
    state: np.ndarray,
    buffer: np.ndarray,
    work: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Fill `out[first_row:last_row]` from the same columns of `angles`."""
    phases = np.empty((2 * len(angles), LANES))
    for row in range(first_row, last_row, LANES):
        for angle in range(len(angles)):
            for lane in range(LANES):
                value = angles[angle, min(row + lane, last_row - 1)]
                phases[2 * angle, lane] = math.cos(value)
                phases[2 * angle + 1, lane] = math.sin(value)
        _build_matrices(tables.factors, tables.entries, phases, coefficients, work)
        _fill(state, 0, len(state), 0.0)
        _fill(state, 0, 1, 1.0)
        for number in range(len(tables.sweeps)):
            sweep = tables.sweeps[number]
            frame = tables.frames[number]
            # A chunk whose bits are all at their own addresses lies in one piece: no need to copy.
            is_in_order = True
            for bit in range(trailing_zeros(len(buffer))):  # log₂ of a power of two
                is_in_order &= frame[bit] == 1 << bit
            position = 0  # the index of the chunk's first entry
            while True:
                address = _address(frame, position)
                in_place = is_in_order and address % len(buffer) == 0
                chunk = state[address : address + len(buffer)] if in_place else buffer
                if not in_place:
                    _copy_chunk(state, chunk, frame, address, False)
                _apply_steps(tables, sweep, chunk, position, phases, coefficients, work)
                if not in_place:
                    _copy_chunk(state, chunk, frame, address, True)
                position = _next_subset(position, sweep.chunks)
                if position == 0:
                    break
        _write_rows(state, out, row, min(LANES, last_row - row))


@inlined
def _apply_steps(
    tables: Tables,
    sweep: Any,
    chunk: np.ndarray,
    position: int,
    phases: np.ndarray,
    coefficients: np.ndarray,
    work: np.ndarray,
) -> None:
    for step in tables.steps[sweep.start : sweep.stop]:
        if step.size == 0:
            _apply_phases(chunk, position, tables.terms[step.start : step.stop], phases, work)
        elif step.size == 4:
            _apply_small(chunk, step, tables.indices, coefficients)
        else:
            _apply_sparse(chunk, step, tables.indices, coefficients, work)


@inlined
def _address(frame: np.ndarray, index: int) -> int:
    """The XOR of `frame[bit]` over the bits that are set in the index."""
    address = 0
    for bit in range(len(frame)):
        address ^= frame[bit] * ((index >> bit) & 1)
    return address


@inlined
def _next_subset(subset: int, mask: int) -> int:
    """The next larger number made of the mask's bits; 0 after the last."""
    # Subtracting the mask is adding ~mask + 1, and those ones carry the 1 across the mask's gaps.
    return (subset - mask) & mask


@inlined
def _fill(array: np.ndarray, start: int, stop: int, value: float) -> None:
    for i in range(start, stop):
        store(array, i, splat(value))


@compiled
def _write_rows(state: np.ndarray, out: np.ndarray, row: int, count: int) -> None:
    """One lane to a row: the even entries first, then the odd ones."""
    half = len(state) // 2
    for start in range(0, half, 128):  # a piece that stays in cache for all lanes
        piece = state[2 * start : 2 * start + 256]
        for lane in range(count):
            even = out[row + lane, start:]
            odd = out[row + lane, half + start :]
            for i in range(len(piece) // 2):
                even[i] = piece[2 * i, lane]
                odd[i] = piece[2 * i + 1, lane]


@compiled
def _build_matrices(
    factors: np.ndarray,
    entries: np.ndarray,
    phases: np.ndarray,
    coefficients: np.ndarray,
    previous: np.ndarray,
) -> None:
    """Multiply out each block's factors, for the angles of these rows."""
    for factor in factors:
        matrix = factor.matrix
        size = factor.size
        if not factor.is_first:
            for i in range(size * size):
                store(previous, i, load(coefficients, matrix + i))
        _fill(coefficients, matrix, matrix + size * size, 0.0)
        cos, sin = _load_complex(phases, factor.angle)
        for entry in entries[factor.start : factor.stop]:
            value = splat(entry.fixed) + splat(entry.cos) * cos + splat(entry.sin) * sin
            target = matrix + entry.row * size
            source = entry.column * size
            if factor.is_first:
                store(coefficients, target + entry.column, value)
                continue
            for i in range(size):
                total = load(coefficients, target + i) + value * load(previous, source + i)
                store(coefficients, target + i, total)


@compiled
def _copy_chunk(
    state: np.ndarray, chunk: np.ndarray, frame: np.ndarray, start: int, back: bool
) -> None:
    """Copy the chunk whose first entry is at `start` out of the state, or back into it."""
    # Eight entries move at a time: a pair, since bit 0 is always at address 1, for each setting
    # of bits 1 and 2. Only a state of two or more qubits is ever copied, so those bits exist.
    offsets = (0, frame[1], frame[2], frame[1] ^ frame[2])
    n_groups = len(chunk) // 8
    local = 0
    address = start
    for count in range(1, n_groups + 1):
        for i in range(4):
            here = local // 2 + i
            there = (address ^ offsets[i]) // 2
            if back:
                _store_complex(state, there, _load_complex(chunk, here))
            else:
                _store_complex(chunk, here, _load_complex(state, there))
        # In Gray-code order one bit changes at a time, the lowest that is set in the count.
        # So the next address takes one XOR.
        if count < n_groups:
            bit = trailing_zeros(count) + 3
            local ^= 1 << bit
            address ^= frame[bit]


@inlined
def _gather_four(array: np.ndarray, at: int, offsets: tuple) -> tuple:
    a, b, c, d = offsets
    return load(array, at + a), load(array, at + b), load(array, at + c), load(array, at + d)


@inlined
def _dot(a: tuple, b: tuple) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@compiled
def _apply_small(
    chunk: np.ndarray, step: Any, indices: np.ndarray, coefficients: np.ndarray
) -> None:
    """A 4 × 4 matrix, in registers. Each coefficient serves two places at once."""
    first = indices[step.start + 1]
    second = indices[step.start + 2]
    offsets = (0, first, second, first + second)
    matrix = step.matrix
    spectators = step.spectators
    a = 0
    while True:
        b = _next_subset(a, spectators)
        at_a = _gather_four(chunk, a, offsets)
        at_b = _gather_four(chunk, b, offsets)
        for i in range(4):
            row = _gather_four(coefficients, matrix + 4 * i, _ADJACENT)
            store(chunk, a + offsets[i], _dot(row, at_a))
            store(chunk, b + offsets[i], _dot(row, at_b))
        a = _next_subset(b, spectators)
        if a == 0:
            break


@compiled
def _apply_sparse(
    chunk: np.ndarray,
    step: Any,
    indices: np.ndarray,
    coefficients: np.ndarray,
    gathered: np.ndarray,
) -> None:
    """A larger matrix, skipping its zeros. Each coefficient serves four places at once."""
    size = step.size
    spectators = step.spectators
    offsets = indices[step.start :]
    row_ends = offsets[size:]
    columns = offsets[2 * size :]
    a = 0
    while True:
        # With fewer than four places these wrap round, and one is merely computed twice.
        b = _next_subset(a, spectators)
        c = _next_subset(b, spectators)
        d = _next_subset(c, spectators)
        for i in range(size):
            offset = offsets[i]
            store(gathered, 4 * i, load(chunk, a + offset))
            store(gathered, 4 * i + 1, load(chunk, b + offset))
            store(gathered, 4 * i + 2, load(chunk, c + offset))
            store(gathered, 4 * i + 3, load(chunk, d + offset))
        k = 0
        matrix_row = step.matrix
        for i in range(size):
            at_a = at_b = at_c = at_d = splat(0.0)
            while k < row_ends[i]:
                column = columns[np.uint64(k)]  # unsigned, to skip the test for a negative index
                coefficient = load(coefficients, matrix_row + column)
                values = _gather_four(gathered, 4 * column, _ADJACENT)
                at_a = at_a + coefficient * values[0]
                at_b = at_b + coefficient * values[1]
                at_c = at_c + coefficient * values[2]
                at_d = at_d + coefficient * values[3]
                k += 1
            offset = offsets[i]
            store(chunk, a + offset, at_a)
            store(chunk, b + offset, at_b)
            store(chunk, c + offset, at_c)
            store(chunk, d + offset, at_d)
            matrix_row += size
        a = _next_subset(d, spectators)
        if a == 0:
            break


@inlined
def _load_complex(array: np.ndarray, index: int) -> tuple:
    return load(array, 2 * index), load(array, 2 * index + 1)


@inlined
def _store_complex(array: np.ndarray, index: int, value: tuple) -> None:
    store(array, 2 * index, value[0])
    store(array, 2 * index + 1, value[1])


@inlined
def _times(a: tuple, b: tuple) -> tuple:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inlined
def _conjugate(a: tuple) -> tuple:
    return a[0], splat(0.0) - a[1]


@inlined
def _multiply(array: np.ndarray, index: int, factor: tuple) -> None:
    _store_complex(array, index, _times(_load_complex(array, index), factor))


@inlined
def _is_odd(bits: int) -> bool:
    """Whether an odd number of bits is set. XOR of a number's two halves keeps that parity."""
    for shift in (32, 16, 8, 4, 2, 1):
        bits ^= bits >> shift
    return bits & 1 == 1


@inlined
def _without_lowest_bit(bits: int) -> int:
    return bits & (bits - 1)  # the borrow stops at the lowest bit that is set


@compiled
def _apply_phases(
    chunk: np.ndarray, position: int, terms: np.ndarray, phases: np.ndarray, work: np.ndarray
) -> None:
    """A diagonal. Terms on one or two of the chunk's qubits are merged into one table."""
    n_amplitudes = len(chunk) // 2
    n_qubits = trailing_zeros(n_amplitudes)
    use_table = len(terms) >= _TERMS_WORTH_A_TABLE
    # `work` holds the table, then a column of it, then the phase of each pair of set qubits.
    column = n_amplitudes
    pairs = column + n_amplitudes // 2
    one = splat(1.0), splat(0.0)
    _store_complex(work, 0, one)
    for i in range(n_qubits * n_qubits):
        _store_complex(work, pairs + i, one)

    for term in terms:
        phase = _load_complex(phases, term.angle)
        # The term's qubits within the chunk. Bit 0 only tells real from imaginary parts.
        mask = (term.mask >> 1) & (n_amplitudes - 1)
        # Its other qubits are the same all over the chunk, and can only flip the parity.
        flipped = _is_odd(term.mask & position)
        others = _without_lowest_bit(mask)
        if not use_table or _without_lowest_bit(others):  # three qubits or more
            _apply_term(chunk, mask, flipped, phase)
            continue
        if flipped:  # z^(1 − p) = z · conj(z)^p
            _multiply(work, 0, phase)
            phase = _conjugate(phase)
        if mask:
            low = trailing_zeros(mask)
            _multiply(work, pairs + low * n_qubits + low, phase)
            if others:  # a xor b = a + b − 2ab
                high = trailing_zeros(others)
                _multiply(work, pairs + high * n_qubits + high, phase)
                _multiply(work, pairs + high * n_qubits + low, _conjugate(_times(phase, phase)))
    if not use_table:
        return

    # Double the table qubit by qubit. The column is what setting the new qubit multiplies by.
    _multiply(chunk, 0, _load_complex(work, 0))
    for high in range(n_qubits):
        _store_complex(work, column, _load_complex(work, pairs + high * n_qubits + high))
        for low in range(high):
            phase = _load_complex(work, pairs + high * n_qubits + low)
            for i in range(column, column + (1 << low)):
                _store_complex(work, i + (1 << low), _times(_load_complex(work, i), phase))
        for i in range(1 << high):
            phase = _times(_load_complex(work, i), _load_complex(work, column + i))
            _store_complex(work, i + (1 << high), phase)
            _multiply(chunk, i + (1 << high), phase)


@inlined
def _apply_term(chunk: np.ndarray, mask: int, flipped: bool, phase: tuple) -> None:
    # In Gray-code order the parity changes exactly when the changed bit is in the mask.
    index = 0
    for count in range(1, len(chunk) // 2 + 1):
        if flipped:
            _multiply(chunk, index, phase)
        changed = count & -count  # the lowest bit that is set in the count
        index ^= changed
        flipped ^= (mask & changed) != 0
