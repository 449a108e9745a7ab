"""From circuits to the blocks of chains and networks, by way of the other engines' gates."""

from collections import defaultdict
from typing import cast

import numpy as np

from qkernel.engines.density import Recipe, effect_recipe, state_recipe
from qkernel.engines.fusion import Block, fixed_block, fuse, phase_block
from qkernel.engines.gates import CX, Elementary, Phase
from qkernel.engines.statevector import gates_on, without_fixed_tail
from qkernel.engines.task import Task

_WIDEST_PHASE = 5


def fused_recipes(task: Task, *, is_paired: bool) -> list[Recipe]:
    """For the state and, for noisy pairs, the effect."""
    if not task.is_noisy:
        recipes = [_pure_recipe(task, is_paired)]
    elif is_paired:
        recipes = [state_recipe(task), effect_recipe(task)]
    else:
        recipes = [state_recipe(task)]
    levels = recipes[0].start.shape[1]
    return [recipe._replace(blocks=fuse(recipe.blocks, levels)) for recipe in recipes]


def _pure_recipe(task: Task, is_paired: bool) -> Recipe:
    """U(x)|0⟩ up to a phase. The fixed gates at the end cancel in every overlap."""
    gates = _with_parity_phases(gates_on(task.halves[0], task.qubits))
    if is_paired:
        gates = without_fixed_tail(gates)
    start = np.tile([1 + 0j, 0], (len(task.qubits), 1))
    return Recipe(start, list(map(_as_block, gates)), task.parameters)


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
