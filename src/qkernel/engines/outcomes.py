"""Single rows on whole states: the chance of every outcome, or each qubit's Bloch vector."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from qkernel.engines.density import compile_recipe, outcome_recipe
from qkernel.engines.engine import Prepared, RowEngine
from qkernel.engines.jit import LANES, compiled
from qkernel.engines.program import Program
from qkernel.engines.resources import SURELY_AVAILABLE, available_memory
from qkernel.engines.statevector import compile_whole_states
from qkernel.engines.task import Task
from qkernel.engines.vectors import program_footprint

_BYTES_PER_BATCH = 2**24


def density_rows(task: Task) -> RowEngine:
    program = compile_recipe(outcome_recipe(task))
    positions = program.positions(2 * task.qubits.index(qubit) for qubit in task.measured)

    def chances(vectors: np.ndarray) -> np.ndarray:
        return vectors.take(positions, axis=1).clip(0, 1)  # rounding can pass them

    run = partial(_reduced_vectors, program, chances)
    return RowEngine(task.details("density"), program_footprint(program), "outcomes", run)


def statevector_rows(task: Task) -> RowEngine:
    """Outcomes for a measured circuit, and else Bloch vectors."""
    program = compile_whole_states(task.halves[0], task.qubits, task.parameters)
    order = [*task.measured, *(qubit for qubit in task.qubits if qubit not in task.measured)]
    # By real or imaginary part, then by the qubits that are not read, then by outcome.
    positions = program.positions([*(task.qubits.index(qubit) + 1 for qubit in order), 0])

    def chances(vectors: np.ndarray) -> np.ndarray:
        parts = vectors.take(positions.reshape(-1, 2 ** len(task.measured)), axis=1)
        return np.einsum("rio,rio->ro", parts, parts).clip(0, 1)

    def bloch_vectors(vectors: np.ndarray) -> np.ndarray:
        out = np.zeros((len(vectors), len(task.qubits), 3))
        _fill_bloch_vectors(vectors, positions[: len(positions) // 2], out)
        return out

    run = partial(_reduced_vectors, program, chances if task.measured else bloch_vectors)
    gives: Literal["outcomes", "bloch"] = "outcomes" if task.measured else "bloch"
    return RowEngine(task.details("statevector"), program_footprint(program), gives, run)


def _reduced_vectors(
    program: Program, reduce: Callable[[np.ndarray], np.ndarray], values: np.ndarray, n_threads: int
) -> Prepared:
    """`reduce` of each row's vector, of which only a batch exists at a time."""
    angles = program.angle_table(values)
    if 8 * program.scratch_bytes * n_threads > SURELY_AVAILABLE:
        n_threads = max(1, min(n_threads, available_memory() // (4 * program.scratch_bytes)))
    step = LANES * max(n_threads, _BYTES_PER_BATCH // (8 * LANES * 2**program.n_bits))
    batches = (angles[:, start : start + step] for start in range(0, angles.shape[1], step))
    return Prepared(np.concatenate([reduce(program.vectors(b, n_threads)) for b in batches]))


@compiled
def _fill_bloch_vectors(vectors: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    """With a + ib and c + id as the amplitudes in which a qubit is 0 and 1, and all else alike."""
    size = len(positions)
    real, imaginary = np.empty(size), np.empty(size)
    for row in range(len(vectors)):
        for i in range(size):
            real[i] = vectors[row, positions[i]]
            imaginary[i] = vectors[row, size + positions[i]]
        for qubit in range(out.shape[1]):
            bit = 1 << qubit
            x = y = z = 0.0
            for start in range(0, size, 2 * bit):
                for i in range(start, start + bit):
                    a, b = real[i], imaginary[i]
                    c, d = real[i + bit], imaginary[i + bit]
                    x += a * c + b * d
                    y += a * d - b * c
                    z += a * a + b * b
            out[row, qubit] = 2 * x, 2 * y, 2 * z - 1
