"""Lay fused gates out along a chain of sites, and find every bond dimension beforehand.

A gate multiplies the bonds that it spans by its operator Schmidt rank, and a bond never needs to
exceed `levels` times its neighbour. Neither rule depends on the data. So all rows share one shape,
an exact state needs no singular values, and the cost is known before any row is seen.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise

import numpy as np
from qiskit.circuit import Parameter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from qkernel.engines.fusion import Block
from qkernel.engines.tensors import Gate, numbered, schmidt_ranks, trial_waves
from qkernel.feature_maps.angles import Angle, angle_function


class Shrink(Enum):
    NOT = auto()
    EXACTLY = auto()
    BY_TRUNCATION = auto()


@dataclass(frozen=True)
class Step:
    gate: Gate
    sites: list[int]
    """Ascending."""
    order: list[int]
    """For each site, its position in the gate's qubits."""
    ranks: list[int]
    """Between each site and the next."""
    shrink: Shrink


@dataclass(frozen=True)
class Chain:
    """Turns a row of parameter values into one tensor per site: (left bond, level, right bond)."""

    start: np.ndarray
    """Each site's first vector: 2 complex amplitudes, or under noise 4 real Pauli coefficients."""
    site_of: list[int]
    """By qubit."""
    steps: list[Step]
    bonds: np.ndarray
    """Before each site, and after the last."""
    max_bond: int | None
    largest_bond: int
    peak_entries: int
    """The most that a row holds while a gate is applied."""
    work: int
    """A rough count of the operations on a row."""
    angles: list[Angle]
    parameters: Sequence[Parameter]

    @property
    def levels(self) -> int:
        return self.start.shape[1]

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each site's tensor starts in a row's flat array, and where the last ends."""
        return np.r_[0, np.cumsum(self.levels * self.bonds[:-1] * self.bonds[1:])]

    @cached_property
    def angle_table(self) -> Callable[[np.ndarray], np.ndarray]:
        return angle_function(self.angles, self.parameters)

    def sites(self, flat: np.ndarray) -> list[np.ndarray]:
        """Views of (rows, entries) as (rows, left bond, level, right bond)."""
        spans = zip(pairwise(self.offsets), self.bonds, strict=False)
        return [flat[:, a:b].reshape(len(flat), left, self.levels, -1) for (a, b), left in spans]


def site_orders(blocks: Sequence[Block], n_qubits: int) -> list[list[int]]:
    """Each qubit's site: in their own order and, if gates then jump, with partners kept near."""
    orders = [list(range(n_qubits))]
    links = {link for block in blocks for link in pairwise(sorted(block.qubits))}
    if any(high - low > 1 for low, high in links):
        graph = coo_array((np.ones(len(links)), np.transpose(sorted(links))), (n_qubits, n_qubits))
        orders.append(np.argsort(reverse_cuthill_mckee(graph.tocsr())).tolist())
    return orders


def lay_out(
    blocks: Sequence[Block],
    start: np.ndarray,
    site_of: list[int],
    parameters: Sequence[Parameter],
    max_bond: int | None,
    limit: int,
) -> Chain | None:
    """The chain that applies `blocks` to each qubit's `start`; none if a bond passes `limit`."""
    levels = start.shape[1]
    gates, angles = numbered(blocks)
    trials = trial_waves(len(angles))
    bonds = [1] * (len(start) + 1)
    steps = []
    swell = work = 0
    for block, gate in zip(blocks, gates, strict=True):
        order = sorted(range(len(block.qubits)), key=lambda i: site_of[block.qubits[i]])
        sites = [site_of[block.qubits[i]] for i in order]
        ranks = schmidt_ranks(gate.tensors(trials, order, levels))
        for (low, high), rank in zip(pairwise(sites), ranks, strict=True):
            bonds[low + 1 : high + 1] = [rank * bond for bond in bonds[low + 1 : high + 1]]
        spanned = list(pairwise(bonds[sites[0] : sites[-1] + 2]))
        entries = levels * sum(left * right for left, right in spanned)
        shrink = _shrink(bonds, range(sites[0] + 1, sites[-1] + 1), levels, max_bond)
        if max(bonds[sites[0] : sites[-1] + 1]) > limit:
            return None
        swell = max(swell, entries + block.size**2)
        work += 4 * len(gate.factors) * block.size**2 + 6 * entries
        if shrink is not Shrink.NOT:
            work += 4 * sum(levels * min(pair) * max(pair) * min(pair) + 500 for pair in spanned)
        steps.append(Step(gate, sites, order, ranks, shrink))
    total = levels * sum(left * right for left, right in pairwise(bonds))
    return Chain(
        start=start[np.argsort(site_of)],
        site_of=site_of,
        steps=steps,
        bonds=np.array(bonds),
        max_bond=max_bond,
        largest_bond=max(bonds),
        peak_entries=total + 4 * swell + 4 * len(angles),
        work=work,
        angles=angles,
        parameters=parameters,
    )


def _shrink(bonds: list[int], spanned: range, levels: int, max_bond: int | None) -> Shrink:
    """Lower the bonds that a gate has just raised, and say how a state must follow."""
    raised = [bonds[i] for i in spanned]
    for i in spanned:
        bonds[i] = min(bonds[i], levels * bonds[i - 1])
    for i in reversed(spanned):
        bonds[i] = min(bonds[i], levels * bonds[i + 1])
    if max_bond is not None and any(bonds[i] > max_bond for i in spanned):
        for i in spanned:
            bonds[i] = min(bonds[i], max_bond)
        return Shrink.BY_TRUNCATION
    return Shrink.NOT if raised == [bonds[i] for i in spanned] else Shrink.EXACTLY
