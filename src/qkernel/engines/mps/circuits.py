"""From circuits to chains, by way of the gates that the other engines use."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel.engines.density import NOT_MEASURED, ZERO_STATE, noisy_gates, transposed
from qkernel.engines.fusion import Block, fixed_block, fuse, phase_block
from qkernel.engines.gates import CX, Elementary, Phase
from qkernel.engines.mps.chain import Chain, lay_out, site_orders
from qkernel.engines.statevector import gates_on, without_fixed_tail
from qkernel.feature_maps.circuits import active_qubits, natural_parameters
from qkernel.noise.halves import Halves
from qkernel.noise.source import NoiseSource

BOND_LIMIT = 256
"""Past this, one pair of wide states takes about a second, and a row hundreds of megabytes."""
_WIDEST_PHASE = 5


def state_chain(
    circuit: QuantumCircuit, max_bond: int | None = None, *, for_overlaps: bool = False
) -> Chain | None:
    """U(x)|0⟩ on the active qubits, up to a phase; none if a bond would pass the limit.

    `for_overlaps` leaves out the fixed gates at the end, which cancel in every overlap.
    """
    qubits = active_qubits(circuit)
    gates = _with_parity_phases(gates_on(circuit, qubits))
    blocks = fuse(map(_as_block, without_fixed_tail(gates) if for_overlaps else gates), levels=2)
    start = np.tile([1 + 0j, 0], (len(qubits), 1))
    chains = _narrowest([(blocks, start)], natural_parameters(circuit), max_bond)
    return chains[0] if chains else None


def noisy_chains(halves: Halves, source: NoiseSource, max_bond: int | None = None) -> list[Chain]:
    """ρ(x) and E(y) on `halves.qubits`, in the Pauli basis; none if a bond would pass the limit."""
    qubits, measured = halves.qubits, set(halves.measured)
    forward, backward = (
        list(noisy_gates(half, qubits, source.gate_noise))
        for half in (halves.forward, halves.backward)
    )
    readouts = [source.zero_effect(q) if q in measured else NOT_MEASURED for q in qubits]
    states = fuse(forward, levels=4), np.tile(ZERO_STATE, (len(qubits), 1))
    effects = fuse(map(transposed, reversed(backward)), levels=4), np.array(readouts)
    return _narrowest([states, effects], halves.parameters, max_bond)


def _narrowest(
    recipes: list[tuple[list[Block], np.ndarray]],
    parameters: Sequence[Parameter],
    max_bond: int | None,
) -> list[Chain]:
    """A chain for each list of blocks and its start, all in the order of sites that costs least."""
    candidates = []
    for site_of in site_orders(recipes[0][0], len(recipes[0][1])):
        limit = max_bond or BOND_LIMIT
        chains = [lay_out(*recipe, site_of, parameters, max_bond, limit) for recipe in recipes]
        if all(chains):
            candidates.append([chain for chain in chains if chain])
    return min(candidates, key=lambda c: ((c[0].bonds ** 3.0).sum(), c[0].work), default=[])


def _as_block(gate: Elementary) -> Block:
    if not isinstance(gate, Phase):
        return fixed_block(gate.qubits, gate.matrix.astype(complex))
    odd = np.bitwise_count(np.arange(2 ** len(gate.qubits))) % 2
    parts = np.array([np.diag(1 - odd), np.diag(odd), np.diag(1j * odd)])
    return phase_block(gate.qubits, parts, gate.angle)


def _with_parity_phases(gates: list[Elementary]) -> list[Elementary]:
    """Cancel each pair of CX gates around phases, which then act on a parity.

    However many qubits such a phase has, it only doubles the bonds.
    """
    kept: dict[int, Elementary] = {}
    # By qubit: where its other gates are, and the phases that follow each of those.
    others: defaultdict[int, list[int]] = defaultdict(lambda: [-1])
    phases: defaultdict[tuple[int, int], set[int]] = defaultdict(set)

    def cancels(cx: CX) -> bool:
        control, target = cx.qubits
        twin = others[target][-1]
        if twin != others[control][-1] or not (isinstance(kept.get(twin), CX) and kept[twin] == cx):
            return False
        turned = {i: {*kept[i].qubits} ^ {control} for i in phases[target, twin]}
        if any(len(qubits) > _WIDEST_PHASE for qubits in turned.values()):
            return False
        del kept[twin]
        for i, qubits in turned.items():
            kept[i] = Phase(tuple(sorted(qubits)), cast(Phase, kept[i]).angle)
        phases[control, twin] ^= set(turned)
        for qubit in cx.qubits:
            others[qubit].pop()
            phases[qubit, others[qubit][-1]] |= phases.pop((qubit, twin))
        return True

    for position, gate in enumerate(gates):
        if isinstance(gate, CX) and cancels(gate):
            continue
        kept[position] = gate
        for qubit in gate.qubits:
            if isinstance(gate, Phase):
                phases[qubit, others[qubit][-1]].add(position)
            else:
                others[qubit].append(position)
    return list(kept.values())
