"""A row as one tensor for each qubit, which holds that qubit's whole history.

Each gate on several qubits is split into pieces with a bond between them. So the tensors are
joined as the qubits are, and have the same shapes for all rows.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from qiskit.circuit import Parameter

from qkernel.engines.density import Recipe
from qkernel.engines.tensors import Gate, as_waves, numbered, schmidt_ranks, split, trial_waves
from qkernel.feature_maps.angles import Angle, angle_function


class Bond(NamedTuple):
    side: int
    """0 in the state, and 1 in the effect."""
    gate: int
    qubits: tuple[int, int]


@dataclass(frozen=True)
class Sites:
    """Turns a row of parameter values into its tensors, end to end."""

    start: np.ndarray
    """Each qubit's first vector: 2 complex amplitudes, or under noise 4 real Pauli coefficients."""
    gates: list[Gate]
    ranks: list[list[int]]
    """For each gate, between each of its qubits and the next."""
    angles: list[Angle]
    parameters: Sequence[Parameter]

    @classmethod
    def of(cls, recipe: Recipe) -> "Sites":
        gates, angles = numbered(recipe.blocks)
        trials = trial_waves(len(angles))
        levels = recipe.start.shape[1]
        ranks = [schmidt_ranks(_tensors(gate, trials, levels)) for gate in gates]
        return cls(recipe.start, gates, ranks, angles, recipe.parameters)

    @property
    def levels(self) -> int:
        return self.start.shape[1]

    @cached_property
    def angle_table(self) -> Callable[[np.ndarray], np.ndarray]:
        return angle_function(self.angles, self.parameters)

    def indices(self, side: int) -> list[dict[Hashable, int]]:
        """Each tensor's sizes: of its level, which the qubit names, and then of its bonds."""
        indices: list[dict[Hashable, int]] = [{q: self.levels} for q in range(len(self.start))]
        for number, (gate, ranks) in enumerate(zip(self.gates, self.ranks, strict=True)):
            for qubits, rank in zip(pairwise(gate.qubits), ranks, strict=True):
                if rank > 1:
                    for qubit in qubits:
                        indices[qubit][Bond(side, number, qubits)] = rank
        return indices

    @cached_property
    def offsets(self) -> list[int]:
        """Where each tensor starts in a row, and where the last ends."""
        offsets = [0]
        for sizes in self.indices(0):
            offsets.append(offsets[-1] + math.prod(sizes.values()))
        return offsets

    def prepare(self, values: np.ndarray, start: np.ndarray) -> np.ndarray:
        """(rows, entries), from these first vectors."""
        waves = as_waves(self.angle_table(values))
        # Each is (rows, level, bonds), with one row while it is the same for all.
        sites = [vector.reshape(1, -1, 1) for vector in start]
        for gate, ranks in zip(self.gates, self.ranks, strict=True):
            pieces = split(_tensors(gate, waves, self.levels), ranks)
            for qubit, piece in zip(gate.qubits, pieces, strict=True):
                grown = np.einsum("...loir,...ib->...oblr", piece, sites[qubit])
                sites[qubit] = grown.reshape(len(grown), self.levels, -1)
        flat = np.empty((len(values), self.offsets[-1]), self.start.dtype)
        for (begin, end), site in zip(pairwise(self.offsets), sites, strict=True):
            flat[:, begin:end] = site.reshape(len(site), -1)
        return flat


def _tensors(gate: Gate, waves: np.ndarray, levels: int) -> np.ndarray:
    return gate.tensors(waves, range(len(gate.qubits)), levels)
