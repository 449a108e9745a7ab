"""The shape of a brickwork circuit: which qubits meet in which layer, and what follows from it."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

Position = tuple[int, int]
"""The layer and the qubit of one Z rotation."""

MOST_ENTRIES = 4**12
"""No engine holds a larger matrix for one draw."""


@dataclass(frozen=True)
class Layout:
    n_qubits: int
    depth: int
    charge: int
    ring: bool
    localised: bool

    def group(self, layer: int, qubit: int) -> tuple[int, ...]:
        """The pair that holds `qubit` in this layer, or it alone at the end of an open chain."""
        first = qubit - (qubit - layer) % 2
        if self.ring or 0 <= first < self.n_qubits - 1:
            return first % self.n_qubits, (first + 1) % self.n_qubits
        return (qubit,)

    def groups(self, layer: int) -> list[tuple[int, ...]]:
        return sorted({self.group(layer, qubit) for qubit in range(self.n_qubits)})

    def past(self, qubit: int, start: int, stop: int) -> set[int]:
        """The qubits before layer `start` that can reach `qubit` before layer `stop`."""
        reached = {qubit}
        for layer in reversed(range(start, stop)):
            reached = {other for member in reached for other in self.group(layer, member)}
        return reached

    def light_cone(self) -> np.ndarray:
        """Which rotations can move the noiseless readout, as (depth, n_qubits) booleans.

        The excitations are free fermions, so a phase on a qubit matters only against a second
        qubit, where both can still reach qubit 0 and there is coherence between them. From a
        localised input, coherence needs a filled and an empty qubit in the past of both.
        """
        cone = np.zeros((self.depth, self.n_qubits), bool)
        for layer in range(self.depth):
            pasts = {q: self.past(q, 0, layer) for q in self.past(0, layer, self.depth)}
            for one, other in combinations(pasts, 2):
                filled = {source < self.charge for source in pasts[one] & pasts[other]}
                if len(filled) == 2 or not self.localised:
                    cone[layer, [one, other]] = True
        return cone
