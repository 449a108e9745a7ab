"""The basis states of one charge, and what gates and noise do among them."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np

from qkernel.equivariant.channels import NoiseLayer
from qkernel.equivariant.layout import MOST_ENTRIES, Layout

MOST_STATES = math.isqrt(MOST_ENTRIES)


@dataclass(frozen=True, eq=False)
class Sector:
    states: list[int]
    """In increasing order. Qubit q is bit q."""
    n_qubits: int

    def __len__(self) -> int:
        return len(self.states)

    @cached_property
    def bits(self) -> np.ndarray:
        """(states, qubits). A state can outgrow NumPy's integers, so it goes through its bytes."""
        n_bytes = math.ceil(self.n_qubits / 8)
        packed = b"".join(state.to_bytes(n_bytes, "little") for state in self.states)
        rows = np.frombuffer(packed, np.uint8).reshape(len(self), -1)
        return np.unpackbits(rows, axis=1, count=self.n_qubits, bitorder="little")

    @cached_property
    def varying(self) -> np.ndarray:
        """The qubits on which the states differ."""
        return np.flatnonzero((self.bits != self.bits[0]).any(axis=0))

    @cached_property
    def z_0(self) -> np.ndarray:
        return 1.0 - 2 * self.bits[:, 0]

    def phases(self, theta: np.ndarray) -> np.ndarray:
        """What Z rotations by (..., qubits) do to each state, up to a global phase."""
        return np.exp(1j * (theta[..., self.varying] @ self.bits[:, self.varying].T))

    def digits(self, width: int) -> np.ndarray:
        """For each qubit or pair, d such that |a⟩⟨b| is entry 2·d[a] + d[b] of its map."""
        # A pair's entry has a base-4 digit for each qubit, so its first qubit counts fourfold.
        return self.bits.T if width == 1 else 4 * self.bits.T[::2] + self.bits.T[1::2]

    def diagonal(self, noise: NoiseLayer, combine: np.ufunc = np.multiply) -> np.ndarray:
        """⟨a|E(|a⟩⟨b|)|b⟩, as (states, states). The terms of a generator combine by `np.add`."""
        factors = noise.each.diagonal(axis1=1, axis2=2)
        digits = self.digits(noise.width)
        fixed = np.ones(len(digits), bool)
        fixed[self.varying // noise.width] = False
        total = combine.reduce(factors[fixed, 3 * digits[fixed, 0]])
        for place in np.flatnonzero(~fixed):
            total = combine(total, factors[place].take(2 * digits[place, :, None] + digits[place]))
        return np.broadcast_to(total, (len(self), len(self)))

    def transfer(self, noise: NoiseLayer) -> np.ndarray:
        """⟨c|E(|a⟩⟨b|)|d⟩, as a matrix from (a, b) to (c, d)."""
        total = np.ones((len(self) ** 2,) * 2, complex)
        for one, digits in zip(noise.each, self.digits(noise.width), strict=True):
            entries = (2 * digits[:, None] + digits).ravel()
            total *= one[entries][:, entries]
        return total

    def hopping_layers(self, layout: Layout, hopping: np.ndarray) -> np.ndarray:
        """Each layer's gates as one unitary, (depth, states, states).

        A hop that would leave these states is left out: no amplitude is there yet to make it.
        """
        index = {state: row for row, state in enumerate(self.states)}
        unitaries = np.tile(np.eye(len(self), dtype=complex), (layout.depth, 1, 1))
        for layer, unitary in enumerate(unitaries):
            for group in sorted({layout.group(layer, int(qubit)) for qubit in self.varying}):
                hops = [
                    (row, index[hopped])
                    for row, state in enumerate(self.states)
                    if (hopped := _hopped(state, group)) != state and hopped in index
                ]
                rows, partners = np.array(hops, int).reshape(-1, 2).T
                angle = 2 * hopping[layer, group[0]]
                cosine, sine = math.cos(angle), math.sin(angle)
                unitary[rows] = cosine * unitary[rows] - 1j * sine * unitary[partners]
        return unitaries


def _hopped(state: int, group: tuple[int, ...]) -> int:
    """The state with the group's qubits swapped."""
    mask = 1 << group[0] | 1 << group[-1]
    # Equal bits stay as they are. Flipping both of two unequal bits swaps them.
    return state if state & mask in (0, mask) else state ^ mask


@lru_cache(32)
def whole_sector(n_qubits: int, charge: int) -> Sector | None:
    """None if it has over `MOST_STATES` states."""
    if math.comb(n_qubits, charge) > MOST_STATES:
        return None
    choices = combinations(range(n_qubits), charge)
    return Sector(sorted(sum(1 << qubit for qubit in filled) for filled in choices), n_qubits)


@lru_cache(32)
def reachable_sector(layout: Layout) -> Sector | None:
    """The states that the input can reach; None if there are over `MOST_STATES`.

    From a localised input, their number depends on the depth and not on the width.
    """
    if not layout.localised:
        return whole_sector(layout.n_qubits, layout.charge)
    states = {2**layout.charge - 1}  # the lowest `charge` bits are set
    frontier = {0, layout.charge - 1}
    for layer in range(layout.depth):
        for group in {layout.group(layer, qubit) for qubit in frontier}:
            frontier.update(group)
            states |= {_hopped(state, group) for state in states}
            if len(states) > MOST_STATES:
                return None
    return Sector(sorted(states), layout.n_qubits)
