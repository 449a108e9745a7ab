"""Compile noisy circuits into programs for states and effects, as vectors in the Pauli basis.

The chance of reading all zeros is Tr[E(y) ρ(x)], a dot product: ρ(x) is |0⟩⟨0| sent through the
forward half, and E(y) is the "all zeros was read" operator sent back through the other.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel.engines.fusion import Block, Factor, fixed_block, fuse, phase_block
from qkernel.engines.gates import Phase, decompose
from qkernel.engines.program import Program, assemble
from qkernel.engines.task import Task
from qkernel.noise.channels import IDENTITY, PAULI_Z, unitary_ptm, zero_effect

_ZERO_STATE = IDENTITY + PAULI_Z
_READS_ZERO = zero_effect(1, 0)
_PHASE_PARTS = np.array(
    [
        np.diag([1.0, 0, 0, 1]),
        np.diag([0.0, 1, 1, 0]),
        [[0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 0]],
    ]
)
# From the identity to cos φ·I + sin φ·Z.
_EFFECT_PARTS = np.array([np.outer(part, IDENTITY) for part in (0 * IDENTITY, IDENTITY, PAULI_Z)])


class Recipe(NamedTuple):
    """How a row's vector is made: blocks, applied to a product of one vector per qubit."""

    start: np.ndarray
    blocks: list[Block]
    parameters: Sequence[Parameter]


def state_recipe(task: Task) -> Recipe:
    """For ρ(x)."""
    start = np.tile(_ZERO_STATE, (len(task.qubits), 1))
    return Recipe(start, list(_blocks(task.halves[0], task.qubits)), task.parameters)


def effect_recipe(task: Task) -> Recipe:
    """For E(y). A channel acts on an effect by its transpose, so the order is reversed too."""
    start = np.tile(IDENTITY, (len(task.qubits), 1))
    places = [task.qubits.index(qubit) for qubit in task.measured]
    blocks = []
    if task.effect_angles:
        for place, angle in zip(places, task.effect_angles, strict=True):
            blocks.append(Block((place,), [Factor(_EFFECT_PARTS, angle)]))
    else:
        start[places] = _READS_ZERO
    backward = list(_blocks(task.halves[1], task.qubits))
    blocks += [_transposed(block) for block in reversed(backward)]
    return Recipe(start, blocks, task.partner_parameters)


def outcome_recipe(task: Task) -> Recipe:
    """For the chance of each outcome. Bit 2i of an entry's index is what qubit i read."""
    recipe = state_recipe(task)
    reading = np.vstack([_READS_ZERO, IDENTITY - _READS_ZERO, np.zeros((2, 4))])
    for qubit in task.measured:
        recipe.blocks.append(fixed_block((task.qubits.index(qubit),), reading))
    return recipe


def compile_recipe(recipe: Recipe) -> Program:
    return assemble(from_identity(recipe), recipe.parameters, 2 * len(recipe.start), _bits_of)


def from_identity(recipe: Recipe) -> list[Block]:
    """Fused blocks that act on (1, 0, 0, ...). Each qubit's first turns that into its start."""
    first = [fixed_block((i,), np.outer(v, IDENTITY)) for i, v in enumerate(recipe.start)]
    return fuse(first + recipe.blocks, levels=4)


def _bits_of(qubits: tuple[int, ...]) -> list[int]:
    return [2 * qubit + half for qubit in qubits for half in (0, 1)]


def _blocks(circuit: QuantumCircuit, qubits: list[int]) -> Iterator[Block]:
    place_of = {circuit.qubits[qubit]: i for i, qubit in enumerate(qubits)}
    for item in circuit.data:
        places = tuple(place_of[qubit] for qubit in item.qubits)
        if item.name == "channel":
            yield Block(places, [Factor(parts, *item.params) for parts in item.operation.factors])
            continue
        for gate in decompose(item.operation, places):
            if isinstance(gate, Phase):
                yield phase_block(gate.qubits, _PHASE_PARTS, gate.angle)
            else:
                yield fixed_block(gate.qubits, unitary_ptm(gate.matrix))


def _transposed(block: Block) -> Block:
    factors = [Factor(factor.parts.swapaxes(1, 2), factor.angle) for factor in block.factors]
    return Block(block.qubits, factors[::-1])
