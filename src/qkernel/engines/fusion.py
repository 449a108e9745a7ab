"""Merge neighbouring gates into blocks, so that a state is swept once per block."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from qkernel.feature_maps.angles import Angle


@dataclass(frozen=True)
class Factor:
    """The matrix `parts[0] + cos(angle)·parts[1] + sin(angle)·parts[2]`, or a fixed `parts[0]`."""

    parts: np.ndarray
    angle: "Angle | None" = None


@dataclass(frozen=True)
class Block:
    """Factors applied first to last. The first qubit is the fastest-varying index."""

    qubits: tuple[int, ...]
    factors: list[Factor]

    @property
    def size(self) -> int:
        return self.factors[0].parts.shape[1]


def fixed_block(qubits: tuple[int, ...], matrix: np.ndarray) -> Block:
    return Block(qubits, [Factor(matrix[None])])


def phase_block(qubits: tuple[int, ...], parts: np.ndarray, angle: Angle) -> Block:
    if isinstance(angle, float):
        return fixed_block(qubits, parts[0] + np.cos(angle) * parts[1] + np.sin(angle) * parts[2])
    return Block(qubits, [Factor(parts, angle)])


def fuse(gates: Iterable[Block], levels: int) -> list[Block]:
    """An equal, shorter list. `levels` is one qubit's share of a matrix's size: 2, or 4 for PTMs.

    A gate joins the last block on its qubits, however much lies between them in the list.
    """
    blocks: dict[int, Block] = {}
    last: dict[int, int] = {}
    for position, gate in enumerate(gates):
        before = {last.get(qubit, -1) for qubit in gate.qubits}
        host = blocks.get(min(before))
        if len(before) == 1 and host and len(host.qubits) <= 2:
            _absorb(host, gate, levels)
            continue
        block = blocks[position] = Block(gate.qubits, [])
        for earlier in sorted(before - {-1}):
            if len(blocks[earlier].qubits) == 1 and len(gate.qubits) == 2:
                _absorb(block, blocks.pop(earlier), levels)
        _absorb(block, gate, levels)
        last.update(dict.fromkeys(gate.qubits, position))
    return list(blocks.values())


def _absorb(host: Block, gate: Block, levels: int) -> None:
    for factor in gate.factors:
        parts = _widen(factor.parts, gate.qubits, host.qubits, levels)
        previous = host.factors[-1] if host.factors else None
        if previous and (previous.angle is None or factor.angle is None):
            angle = factor.angle if previous.angle is None else previous.angle
            host.factors[-1] = Factor(parts @ previous.parts, angle)
        else:
            host.factors.append(Factor(parts, factor.angle))


def _widen(
    parts: np.ndarray, qubits: tuple[int, ...], onto: tuple[int, ...], levels: int
) -> np.ndarray:
    if qubits == onto:
        return parts
    if len(qubits) == 2:
        wide = parts.reshape(-1, levels, levels, levels, levels).transpose(0, 2, 1, 4, 3)
    else:
        order = "pab,cd->pcadb" if qubits[0] == onto[0] else "pab,cd->pacbd"
        wide = np.einsum(order, parts, np.eye(levels))
    return wide.reshape(-1, levels**2, levels**2)
