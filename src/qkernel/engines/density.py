"""Compile noisy circuits into programs for states and effects, as vectors in the Pauli basis.

The chance of reading all zeros is Tr[E(y) ρ(x)], a dot product: ρ(x) is |0⟩⟨0| sent through the
forward half, and E(y) is the "all zeros was read" operator sent back through the other.
"""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from qiskit import QuantumCircuit

from qkernel.engines.fusion import Block, Factor, fixed_block, fuse, phase_block
from qkernel.engines.gates import Phase, decompose
from qkernel.engines.program import Program, assemble
from qkernel.feature_maps.base import placed_instructions
from qkernel.noise.channels import unitary_ptm, zero_effect
from qkernel.noise.halves import Halves
from qkernel.noise.source import NoiseSource

_ZERO_STATE = np.array([1.0, 0, 0, 1])
_NOT_MEASURED = np.array([1.0, 0, 0, 0])
_PHASE_PARTS = np.array(
    [
        np.diag([1.0, 0, 0, 1]),
        np.diag([0.0, 1, 1, 0]),
        [[0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 0]],
    ]
)

GateNoise = Callable[[str, tuple[int, ...]], np.ndarray | None]


def compile_states_and_effects(halves: Halves, source: NoiseSource) -> tuple[Program, Program]:
    qubits = halves.qubits
    gate_noise = cache(source.gate_noise)
    readouts = {qubit: source.zero_effect(qubit) for qubit in halves.measured}
    _check_touched(halves, source, gate_noise, list(readouts.values()))

    def program(start: list[np.ndarray], gates: list[Block]) -> Program:
        # Programs start from (1, 0, 0, ...), which each qubit's first matrix turns into `start`.
        first = [fixed_block((i,), np.outer(v, _NOT_MEASURED)) for i, v in enumerate(start)]
        return assemble(fuse(first + gates, levels=4), halves.parameters, 2 * len(qubits), _bits_of)

    forward = list(_noisy_gates(halves.forward, qubits, gate_noise))
    backward = list(_noisy_gates(halves.backward, qubits, gate_noise))
    return (
        program([_ZERO_STATE] * len(qubits), forward),
        program(
            [readouts.get(qubit, _NOT_MEASURED) for qubit in qubits],
            [_transposed(gate) for gate in reversed(backward)],
        ),
    )


def _bits_of(qubits: tuple[int, ...]) -> list[int]:
    return [2 * qubit + half for qubit in qubits for half in (0, 1)]


def _noisy_gates(
    circuit: QuantumCircuit, qubits: list[int], gate_noise: GateNoise
) -> Iterator[Block]:
    for item in circuit.data:
        if item.is_directive():
            continue
        physical = tuple(circuit.find_bit(qubit).index for qubit in item.qubits)
        simulated = tuple(qubits.index(qubit) for qubit in physical)
        for gate in decompose(item.operation, simulated):
            if isinstance(gate, Phase):
                yield phase_block(gate.qubits, _PHASE_PARTS, gate.angle)
            else:
                yield fixed_block(gate.qubits, unitary_ptm(gate.matrix))
        if (noise := gate_noise(item.name, physical)) is not None:
            yield fixed_block(simulated, noise)


def _transposed(gate: Block) -> Block:
    factors = [Factor(factor.parts.swapaxes(1, 2), factor.angle) for factor in gate.factors]
    return Block(gate.qubits, factors[::-1])


def _check_touched(
    halves: Halves, source: NoiseSource, gate_noise: GateNoise, readouts: list[np.ndarray]
) -> None:
    """A "noisy" kernel that silently equals the exact one is a mistake in the set-up."""
    placed = {*placed_instructions(halves.forward), *placed_instructions(halves.backward)}
    if all(gate_noise(*gate) is None for gate in placed) and all(
        np.array_equal(readout, zero_effect(1, 0)) for readout in readouts
    ):
        raise ValueError(
            f"{source.description['name']} puts no error on this circuit, which runs as "
            f"{', '.join(sorted({name for name, _ in placed}))} on qubits {halves.measured}; "
            "attach errors to those gates, or leave out the noise"
        )
