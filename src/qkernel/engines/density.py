"""Compile noisy circuits into programs for states and effects, as vectors in the Pauli basis.

The chance of reading all zeros is Tr[E(y) ρ(x)], a dot product: ρ(x) is |0⟩⟨0| sent through the
forward half, and E(y) is the "all zeros was read" operator sent back through the other.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, Parameter

from qkernel.engines.fusion import Block, Factor, fixed_block, fuse, phase_block
from qkernel.engines.gates import Phase, decompose
from qkernel.engines.program import Program, assemble
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import placed_instructions
from qkernel.noise.channels import unitary_ptm, zero_effect
from qkernel.noise.halves import Halves
from qkernel.noise.source import NoiseSource

ZERO_STATE = np.array([1.0, 0, 0, 1])
NOT_MEASURED = np.array([1.0, 0, 0, 0])
_PHASE_PARTS = np.array(
    [
        np.diag([1.0, 0, 0, 1]),
        np.diag([0.0, 1, 1, 0]),
        [[0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 0]],
    ]
)

GateNoise = Callable[[str, tuple[int, ...]], np.ndarray | None]


class Channel(Instruction):
    """A one-qubit channel whose strength is a parameter, for simulation only.

    Its PTM is the product, first to last, of `parts[0] + cos(angle)·parts[1]` for each factor.
    """

    def __init__(self, factors: Sequence[np.ndarray], angle: Parameter) -> None:
        super().__init__("channel", 1, 0, [angle])
        self.factors = factors


def compile_states_and_effects(halves: Halves, source: NoiseSource) -> tuple[Program, Program]:
    qubits = halves.qubits
    gate_noise = cache(source.gate_noise)
    readouts = {qubit: source.zero_effect(qubit) for qubit in halves.measured}
    require_noise([halves.forward, halves.backward], halves.measured, source)
    forward = list(noisy_gates(halves.forward, qubits, gate_noise))
    backward = list(noisy_gates(halves.backward, qubits, gate_noise))
    return (
        _program([ZERO_STATE] * len(qubits), forward, halves.parameters),
        _program(
            [readouts.get(qubit, NOT_MEASURED) for qubit in qubits],
            [transposed(gate) for gate in reversed(backward)],
            halves.parameters,
        ),
    )


def compile_readings(
    circuit: QuantumCircuit,
    qubits: list[int],
    measured: list[int],
    parameters: Sequence[Parameter],
    source: NoiseSource | None,
) -> Program:
    """A program for the chance of each reading. Bit 2i is what qubit i of `qubits` read."""
    gates = list(noisy_gates(circuit, qubits, cache(source.gate_noise) if source else None))
    for qubit in measured:
        zero = source.zero_effect(qubit) if source else zero_effect(1, 0)
        reading = np.vstack([zero, NOT_MEASURED - zero, np.zeros((2, 4))])
        gates.append(fixed_block((qubits.index(qubit),), reading))
    return _program([ZERO_STATE] * len(qubits), gates, parameters)


def _program(
    start: list[np.ndarray], gates: list[Block], parameters: Sequence[Parameter]
) -> Program:
    # Programs start from (1, 0, 0, ...), which each qubit's first matrix turns into `start`.
    first = [fixed_block((i,), np.outer(v, NOT_MEASURED)) for i, v in enumerate(start)]
    return assemble(fuse(first + gates, levels=4), parameters, 2 * len(start), _bits_of)


def _bits_of(qubits: tuple[int, ...]) -> list[int]:
    return [2 * qubit + half for qubit in qubits for half in (0, 1)]


def noisy_gates(
    circuit: QuantumCircuit, qubits: list[int], gate_noise: GateNoise | None
) -> Iterator[Block]:
    for item in circuit.data:
        if item.is_directive():
            continue
        physical = tuple(circuit.find_bit(qubit).index for qubit in item.qubits)
        simulated = tuple(qubits.index(qubit) for qubit in physical)
        if isinstance(channel := item.operation, Channel):
            yield Block(simulated, [Factor(parts, *channel.params) for parts in channel.factors])
            continue
        for gate in decompose(item.operation, simulated):
            if isinstance(gate, Phase):
                yield phase_block(gate.qubits, _PHASE_PARTS, gate.angle)
            else:
                yield fixed_block(gate.qubits, unitary_ptm(gate.matrix))
        if gate_noise and (noise := gate_noise(item.name, physical)) is not None:
            yield fixed_block(simulated, noise)


def transposed(gate: Block) -> Block:
    factors = [Factor(factor.parts.swapaxes(1, 2), factor.angle) for factor in gate.factors]
    return Block(gate.qubits, factors[::-1])


def require_noise(circuits: list[QuantumCircuit], measured: list[int], source: NoiseSource) -> None:
    """A "noisy" result that silently equals the exact one is a mistake in the set-up."""
    placed = {gate for circuit in circuits for gate in placed_instructions(circuit)}
    placed = {(name, qubits) for name, qubits in placed if name != "measure"}
    if all(source.gate_noise(*gate) is None for gate in placed) and all(
        np.array_equal(source.zero_effect(qubit), zero_effect(1, 0)) for qubit in measured
    ):
        raise InputError(
            f"{source.description['name']} puts no error on this circuit, which runs as "
            f"{', '.join(sorted({name for name, _ in placed}))} on qubits {measured}; "
            "attach errors to those gates, or leave out the noise"
        )
