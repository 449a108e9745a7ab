"""Compile a circuit into a program that prepares its state."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel.engines.fusion import Block, Factor, fixed_block, fuse, phase_block
from qkernel.engines.gates import CX, Elementary, Phase, elementary_gates
from qkernel.engines.program import Program, assemble
from qkernel.engines.schedule import Diagonal
from qkernel.feature_maps.angles import Angle
from qkernel.feature_maps.circuits import active_qubits, natural_parameters

_PHASE_PARTS = np.array([np.diag([1, 0]), np.diag([0, 1]), np.diag([0, 1j])])


def compile_states(circuit: QuantumCircuit) -> Program:
    """A program for U(x)|0⟩ as real parts, then imaginary parts, fit for overlaps only.

    The states are right up to a phase per row and one unitary that all rows share.
    """
    qubits = active_qubits(circuit)
    gates = without_fixed_tail(gates_on(circuit, qubits))
    return _compile(gates, natural_parameters(circuit), len(qubits))


def compile_whole_states(
    circuit: QuantumCircuit, qubits: list[int], parameters: Sequence[Parameter]
) -> Program:
    """A program for U(x)|0⟩ on these qubits, right up to a phase. Qubit i of them is bit i + 1."""
    return _compile(gates_on(circuit, qubits), parameters, len(qubits))


def gates_on(circuit: QuantumCircuit, qubits: list[int]) -> list[Elementary]:
    place = {qubit: i for i, qubit in enumerate(qubits)}
    return list(elementary_gates(circuit, [place.get(q, -1) for q in range(circuit.num_qubits)]))


def _compile(gates: list[Elementary], parameters: Sequence[Parameter], n_qubits: int) -> Program:
    steps: list[Block | Diagonal | CX] = []
    for number, layer in enumerate(_layers(gates)):
        steps += _merge_phases(layer) if number % 2 else _real_blocks(layer)
    return assemble(steps, parameters, n_qubits + 1, _bits_of)


def _bits_of(qubits: tuple[int, ...]) -> list[int]:
    """Bit 0 tells real from imaginary parts."""
    return [0, *(qubit + 1 for qubit in qubits)]


def without_fixed_tail(gates: list[Elementary]) -> list[Elementary]:
    """Gates that no data-dependent gate follows cancel in every overlap."""
    kept: list[Elementary] = []
    needed: set[int] = set()
    for gate in reversed(gates):
        uses_data = isinstance(gate, Phase) and not isinstance(gate.angle, float)
        if uses_data or not needed.isdisjoint(gate.qubits):
            kept.append(gate)
            needed.update(gate.qubits)
    return kept[::-1]


def _layers(gates: list[Elementary]) -> list[list[Elementary]]:
    """Alternate layers: even ones without CX, odd ones of CX and phase gates only."""
    layers: defaultdict[int, list[Elementary]] = defaultdict(list)
    depth: defaultdict[int, int] = defaultdict(int)
    # A phase is free inside a complex block. Elsewhere it goes with its qubit's next gate.
    in_complex_block: defaultdict[int, bool] = defaultdict(bool)
    waiting: defaultdict[int, list[Elementary]] = defaultdict(list)
    for gate in gates:
        number = max(depth[qubit] for qubit in gate.qubits)
        if isinstance(gate, Phase):
            (qubit,) = gate.qubits
            (layers[number] if in_complex_block[qubit] else waiting[qubit]).append(gate)
            continue
        is_cx = isinstance(gate, CX)
        if is_cx != (number % 2 == 1):  # this layer is of the other kind
            number += 1
        for qubit in gate.qubits:
            phases = waiting.pop(qubit, [])
            layers[number] += phases
            depth[qubit] = number
            in_complex_block[qubit] = not is_cx and bool(
                in_complex_block[qubit] or phases or gate.matrix.imag.any()
            )
        layers[number].append(gate)
    for qubit, phases in waiting.items():
        layers[depth[qubit]] += phases
    return [layers[number] for number in range(max(layers, default=-1) + 1)]


def _merge_phases(layer: Iterable[Elementary]) -> list[Diagonal | CX]:
    """Move the phases before the CX gates, where each acts on a parity of several qubits."""
    parity: dict[int, set[int]] = {}
    terms: list[tuple[tuple[int, ...], Angle]] = []
    flips: list[CX] = []
    for gate in layer:
        held = [parity.get(qubit, {qubit}) for qubit in gate.qubits]
        if isinstance(gate, Phase):
            terms.append((tuple(held[0]), gate.angle))
        elif isinstance(gate, CX):
            parity[gate.qubits[1]] = held[0] ^ held[1]
            flips.append(gate)
    return [Diagonal(terms), *flips] if terms else list(flips)


def _real_blocks(layer: Iterable[Elementary]) -> Iterator[Block]:
    gates = (
        phase_block(gate.qubits, _PHASE_PARTS, gate.angle)
        if isinstance(gate, Phase)
        else fixed_block(gate.qubits, gate.matrix)
        for gate in layer
    )
    blocks = fuse(gates, levels=2)
    # Two real one-qubit matrices, such as H and H, make one that costs no more than either.
    uses = Counter(qubit for block in blocks for qubit in block.qubits)
    real = [block for block in blocks if _is_real(block) and uses[block.qubits[0]] == 1]
    paired: set[int] = set()
    for low, high in zip(real[0::2], real[1::2], strict=False):
        qubits = low.qubits + high.qubits
        paired.update(qubits)
        yield fixed_block(qubits, np.kron(high.factors[0].parts[0], low.factors[0].parts[0]).real)
    for block in blocks:
        if block.qubits[0] not in paired:
            yield Block(block.qubits, [Factor(_as_real(f.parts), f.angle) for f in block.factors])


def _is_real(block: Block) -> bool:
    """Whether this is a fixed real matrix on one qubit."""
    parts = block.factors[0].parts
    return parts.shape == (1, 2, 2) and not parts.imag.any()


def _as_real(matrices: np.ndarray) -> np.ndarray:
    """Each entry a + ib as the block [[a, −b], [b, a]]."""
    real = np.empty((len(matrices), 2 * matrices.shape[1], 2 * matrices.shape[2]))
    real[:, 0::2, 0::2] = real[:, 1::2, 1::2] = matrices.real
    real[:, 1::2, 0::2] = matrices.imag
    real[:, 0::2, 1::2] = -matrices.imag
    return real
