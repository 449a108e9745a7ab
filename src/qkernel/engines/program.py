"""A compiled circuit: the flat tables that the compiled loops read, and how to run them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from qiskit.circuit import Parameter

from qkernel.engines import loops
from qkernel.engines.fusion import Block
from qkernel.engines.gates import CX
from qkernel.engines.jit import LANES, aligned
from qkernel.engines.resources import run_tasks, threads_worth_starting
from qkernel.engines.schedule import CHUNK_BITS, BitsOf, Diagonal, Sweep, needed_bits, schedule
from qkernel.feature_maps.angles import Angle, angle_function

# Matrix entries below this are rounding left over from cos(π/2) and the like.
_NEGLIGIBLE = 1e-15
_WORK_PER_TASK = 10**8


@dataclass(frozen=True)
class Program:
    """Turns each row of parameter values into a real vector of 2^n_bits entries.

    The entries in which bit 0 is clear come first, then the others. Within those halves they
    are in the order of `positions`, which all rows share.
    """

    n_bits: int
    angle_table: Callable[[np.ndarray], np.ndarray]
    tables: loops.Tables
    n_coefficients: int
    frame: tuple[int, ...]

    @property
    def scratch_bytes(self) -> int:
        """What each thread needs while it runs."""
        return 8 * LANES * (2**self.n_bits + self.n_coefficients + 3 * 2**CHUNK_BITS)

    @property
    def work_per_row(self) -> int:
        """A rough count of operations, to judge whether threads pay."""
        return 2 * (len(self.tables.steps) + 1) * 2**self.n_bits + 20 * self.n_coefficients

    def positions(self, bits: Iterable[int]) -> np.ndarray:
        """Where the entries are in which only these bits may be set, the first varying fastest."""
        addresses = np.zeros(1, int)
        for bit in bits:  # each doubles the list: the entries without it, then those with it
            addresses = np.concatenate([addresses, addresses ^ self.frame[bit]])
        # The loops write the even addresses first, so the lowest bit has become the highest.
        return (addresses >> 1) | ((addresses & 1) << (self.n_bits - 1))

    def vectors(self, angles: np.ndarray, n_threads: int) -> np.ndarray:
        """One vector for each column of an `angle_table`."""
        angles = np.ascontiguousarray(angles)
        n_rows = angles.shape[1]
        vectors = np.empty((n_rows, 2**self.n_bits))
        threads = threads_worth_starting(n_rows * self.work_per_row, n_threads)
        # Short tasks balance the threads, and let Ctrl-C through.
        most_rows = min(n_rows // (4 * threads), _WORK_PER_TASK // self.work_per_row)
        step = LANES * max(1, most_rows // LANES)
        tasks = [range(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
        run_tasks(lambda: self._runner(angles, vectors), tasks, threads)
        return vectors

    def _runner(self, angles: np.ndarray, out: np.ndarray) -> Callable[[range], None]:
        """A function, for one thread, that fills the given rows of `out`."""
        chunk_size = 2 ** min(self.n_bits, CHUNK_BITS)
        sizes = [2**self.n_bits, chunk_size, loops.WORK_SIZE, self.n_coefficients]
        scratch = aligned(sizes, LANES)
        return lambda rows: loops.run(self.tables, angles, rows.start, rows.stop, out, *scratch)


def assemble(
    steps: Sequence[Block | Diagonal | CX],
    parameters: Sequence[Parameter],
    n_bits: int,
    bits_of: BitsOf,
) -> Program:
    assembler = _Assembler(bits_of)
    sweeps, frame = schedule(steps, n_bits, bits_of)
    for sweep in sweeps:
        assembler.add_sweep(sweep)
    tables = loops.Tables(
        sweeps=np.array(assembler.sweeps, loops.SWEEP),
        frames=np.array(assembler.frames, np.int64).reshape(-1, n_bits),
        steps=np.array(assembler.steps, loops.STEP),
        indices=np.array(assembler.indices, np.int64),
        terms=np.array(assembler.terms, loops.TERM),
        factors=np.array(assembler.factors, loops.FACTOR),
        entries=np.array(assembler.entries, loops.ENTRY),
    )
    angles = angle_function([angle for _, angle in assembler.angles.values()], parameters)
    return Program(n_bits, angles, tables, assembler.n_coefficients, frame)


class _Assembler:
    """Collects the rows of `loops.Tables`. Repeated angles and matrices are entered once."""

    def __init__(self, bits_of: BitsOf) -> None:
        self.bits_of = bits_of
        self.sweeps: list[tuple] = []
        self.frames: list[list[int]] = []
        self.steps: list[tuple] = []
        self.indices: list[int] = []
        self.terms: list[tuple] = []
        self.factors: list[tuple] = []
        self.entries: list[tuple] = []
        self.angles: dict[str, tuple[int, Angle]] = {}
        self.matrices: dict[tuple, tuple[int, np.ndarray]] = {}
        self.n_coefficients = 0

    def add_sweep(self, sweep: Sweep) -> None:
        """A set of bits becomes a mask, with the bits of a chunk as its lowest."""

        def mask(bits: Iterable[int]) -> int:
            return sum(1 << sweep.bits.index(bit) for bit in bits)

        first_step = len(self.steps)
        inside = 2**CHUNK_BITS - 1
        # An entry is still 0 if any bit outside this mask is set, so the loops never visit it.
        reached = mask(sweep.reached)
        for step in sweep.steps:
            if isinstance(step, Diagonal):
                start = len(self.terms)
                for qubits, angle in step.terms:  # bit 0 is no qubit's, and has no say in a parity
                    self.terms.append((mask(self.bits_of(qubits)[1:]), self._angle_number(angle)))
                self.steps.append((0, 0, start, len(self.terms), 0))
            else:
                bits = needed_bits(step, self.bits_of)
                # The matrix mixes the entries at all settings of its own bits. It is applied once
                # for each setting of the chunk's other bits, the spectators.
                offsets = [0]
                for bit in bits:
                    offsets += [offset | mask([bit]) for offset in offsets]
                self._add_block(step, offsets, spectators=reached & inside & ~mask(bits))
                reached |= mask(bits)
        # The bits outside a chunk say which chunk it is.
        self.sweeps.append((first_step, len(self.steps), reached & ~inside))
        self.frames.append([sweep.frame[bit] for bit in sweep.bits])

    def _add_block(self, block: Block, offsets: list[int], spectators: int) -> None:
        matrix, pattern = self._matrix(block)
        start = len(self.indices)
        self.indices += offsets
        self.indices += np.cumsum(pattern.sum(axis=1)).tolist()
        self.indices += np.nonzero(pattern)[1].tolist()
        self.steps.append((len(offsets), matrix, start, len(self.indices), spectators))

    def _matrix(self, block: Block) -> tuple[int, np.ndarray]:
        """Where the block's matrix is among the coefficients, and which entries can be non-zero."""
        key = tuple((str(factor.angle), factor.parts.tobytes()) for factor in block.factors)
        if key not in self.matrices:
            size = block.size
            pattern: np.ndarray = np.eye(size, dtype=bool)
            for position, factor in enumerate(block.factors):
                parts = np.zeros((3, size, size))
                parts[: len(factor.parts)] = factor.parts
                non_zero = np.abs(parts).max(axis=0) > _NEGLIGIBLE
                pattern = non_zero @ pattern if position else non_zero
                rows, columns = np.nonzero(non_zero)
                start = len(self.entries)
                self.entries += zip(rows, columns, *parts[:, rows, columns], strict=True)
                angle = self._angle_number(0.0 if factor.angle is None else factor.angle)
                self.factors.append(
                    (self.n_coefficients, size, position == 0, angle, start, len(self.entries))
                )
            self.matrices[key] = self.n_coefficients, pattern
            self.n_coefficients += size * size
        return self.matrices[key]

    def _angle_number(self, angle: Angle) -> int:
        number, _ = self.angles.setdefault(str(angle), (len(self.angles), angle))
        return number
