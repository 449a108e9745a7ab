"""Expectations from their light cones: the gates that can reach their qubits, and no others.

An observable is sent backward through the blocks. Each qubit keeps a list of the Paulis that it
can hold by then. A block on qubits that hold only the identity drops out, as it keeps the trace.
So does a gate that commutes with all that they hold, in whatever order the gates are written.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from qiskit.circuit import Parameter

from qkernel.engines.density import from_identity, state_recipe
from qkernel.engines.engine import Footprint, Prepared
from qkernel.engines.gram import even_spans
from qkernel.engines.jit import LANES
from qkernel.engines.network import loops
from qkernel.engines.network.order import find_order
from qkernel.engines.network.steps import Tensor, Writer, workspace
from qkernel.engines.resources import run_tasks, single_threaded_blas
from qkernel.engines.task import Task
from qkernel.engines.tensors import Gate, as_waves, numbered, trial_waves
from qkernel.feature_maps.angles import Angle, angle_function

_ONLY_IDENTITY = np.array([0])
_ROUNDING = 1e-14
_MOST_BLOCKS = 400
_LARGEST_TENSOR = 2**18
_ROWS_PER_BATCH = 8 * LANES
# Rough rates of one core.
_SECONDS_PER_PRODUCT = 1e-10
_SECONDS_PER_ENTRY = 2e-8


class _Placed(NamedTuple):
    """A block in the workspace."""

    gate: Gate
    start: int
    is_nonzero: np.ndarray
    """For some angles: (out, in, out, in, ...)."""


@dataclass(frozen=True)
class Cones:
    blocks: list[_Placed]
    angles: list[Angle]
    parameters: Sequence[Parameter]
    steps: loops.Steps
    size: int
    """Of the workspace, in entries."""
    products: int
    results: np.ndarray
    """The positions of ⟨X⟩, ⟨Y⟩ and ⟨Z⟩, (qubits, 3), which are 0 for those that are not read. Or
    those of the supports' parities, in a line."""

    @classmethod
    def of(cls, task: Task) -> Self | None:
        """None if a cone is too large. Of a measured circuit it finds only ⟨Z⟩."""
        gates, angles = numbered(from_identity(state_recipe(task)))
        trials = trial_waves(len(angles))
        writer = Writer()
        blocks = []
        for gate in gates:
            is_nonzero = (np.abs(_tensors(gate, trials)) > _ROUNDING).any(axis=0)
            blocks.append(_Placed(gate, writer.reserve(is_nonzero.size), is_nonzero))

        positions = []
        for qubits, paulis in _observables(task):
            tensors = _cone(blocks, qubits, paulis)
            if len(tensors) > _MOST_BLOCKS:
                return None
            order = find_order([tensor.sizes for tensor in tensors], qubits, search=False)
            if order.largest > _LARGEST_TENSOR:
                return None
            result = writer.contract_all(tensors, order.pairs)
            positions.append(result.start + result.offsets_over(reversed(qubits)))
        results = np.concatenate(positions)
        if not task.supports:
            results = np.zeros((len(task.qubits), 3), int)
            for (qubits, paulis), found in zip(_observables(task), positions, strict=True):
                results[qubits[0], paulis - 1] = found
        steps = writer.take_steps()
        return cls(blocks, angles, task.parameters, steps, writer.size, writer.products, results)

    @cached_property
    def angle_table(self) -> Callable[[np.ndarray], np.ndarray]:
        return angle_function(self.angles, self.parameters)

    @property
    def footprint(self) -> Footprint:
        entries = sum(block.is_nonzero.size for block in self.blocks)
        scratch = 8 * (LANES * self.size + 2 * _ROWS_PER_BATCH * entries)
        seconds = _SECONDS_PER_PRODUCT * self.products + _SECONDS_PER_ENTRY * entries
        return Footprint(8 * (self.results.size + 4 * len(self.angles)), scratch, 1, seconds, 0.0)

    def expectations(self, values: np.ndarray, n_threads: int) -> Prepared:
        """The `results` of each row of (rows, parameters)."""
        angles = self.angle_table(values)
        vectors = np.empty((len(values), *self.results.shape))

        def run_batch(rows: slice) -> None:
            waves = as_waves(angles[:, rows])
            out = vectors[rows]
            matrices = [_tensors(block.gate, waves) for block in self.blocks]
            flat = np.hstack([np.resize(one, (len(out), one[0].size)) for one in matrices])
            work = workspace(self.size)
            work[0] = 0
            for lanes in even_spans(len(out), LANES):
                loops.fill_lanes(work, self.blocks[0].start, flat[lanes])
                loops.run(self.steps, work)
                out[lanes] = np.moveaxis(work[self.results], -1, 0)[: len(out[lanes])]

        with single_threaded_blas(len(values) * self.products):
            run_tasks(lambda: run_batch, even_spans(len(values), _ROWS_PER_BATCH), n_threads)
        return Prepared(vectors)


def _tensors(gate: Gate, waves: np.ndarray) -> np.ndarray:
    return gate.tensors(waves, range(len(gate.qubits)), levels=4)


def _observables(task: Task) -> list[tuple[list[int], np.ndarray]]:
    """For each cone, its qubits and the Paulis that each of them is to take."""
    read = list(map(task.qubits.index, task.measured or task.qubits))
    if task.supports:
        return [([read[bit] for bit in support], np.array([0, 3])) for support in task.supports]
    return [([qubit], np.array([3] if task.measured else [1, 2, 3])) for qubit in read]


def _cone(blocks: list[_Placed], qubits: list[int], paulis: np.ndarray) -> list[Tensor]:
    """The parts of the blocks that these Paulis meet. The qubits name their open indices."""
    wires: dict[int, tuple[object, np.ndarray]] = {qubit: (qubit, paulis) for qubit in qubits}
    tensors = []
    for gate, start, is_nonzero in reversed(blocks):
        if wires.keys().isdisjoint(gate.qubits):
            continue
        after = [wires.pop(q, (None, _ONLY_IDENTITY)) for q in gate.qubits]
        for place, (_, held) in enumerate(after):
            is_nonzero = is_nonzero.take(held, axis=2 * place)
        offsets = {}
        for place, (name, held) in enumerate(after):
            stride = 16 ** (len(after) - 1 - place)
            if name is not None:
                offsets[name] = 4 * stride * held
            other_axes = tuple(axis for axis in range(is_nonzero.ndim) if axis != 2 * place + 1)
            before = np.flatnonzero(is_nonzero.any(axis=other_axes))
            if before.any():
                wires[gate.qubits[place]] = (start, place), before
                offsets[start, place] = stride * before
        tensors.append(Tensor(start, offsets))
    return tensors
