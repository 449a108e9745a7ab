"""The network of one pair: a state's tensors and an effect's, joined at each qubit's level."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qkernel.engines.network.order import Order, find_order
from qkernel.engines.network.sites import Bond, Sites
from qkernel.engines.network.steps import PART, Tensor, Writer


@dataclass(frozen=True)
class Graph:
    state: Sites
    effect: Sites
    """Without noise, the state again."""

    @cached_property
    def indices(self) -> list[dict[Hashable, int]]:
        """Of the state's tensors, and then of the effect's."""
        return self.state.indices(0) + self.effect.indices(1)

    @cached_property
    def bonds(self) -> list[dict[int, dict[Hashable, int]]]:
        """By qubit and neighbour, the sizes of the bonds between them."""
        bonds: list[dict[int, dict[Hashable, int]]] = [{} for _ in self.state.start]
        for number, sizes in enumerate(self.indices):
            qubit = number % len(bonds)
            for name, size in sizes.items():
                if isinstance(name, Bond):
                    neighbour = sum(name.qubits) - qubit
                    bonds[qubit].setdefault(neighbour, {})[name] = size
        return bonds

    @cached_property
    def order(self) -> Order:
        """Each qubit's two tensors meet first, which halves the network that is searched."""
        n_qubits = len(self.bonds)
        joined = [
            {name: size for edge in edges.values() for name, size in edge.items()}
            for edges in self.bonds
        ]
        found = find_order(joined, search=True)
        pairs = [(qubit, n_qubits + qubit) for qubit in range(n_qubits)]
        pairs += [(2 * n_qubits + a, 2 * n_qubits + b) for a, b in found.pairs]
        sizes = [float(np.prod(list(tensor.values()), dtype=float)) for tensor in joined]
        products = found.products + self.state.levels * sum(sizes)
        return Order(pairs, products, max(found.largest, *sizes))

    def place(self, writer: Writer, has_complex_effect: bool) -> list[Tensor]:
        """Reserve a state's row and an effect's, and give their tensors as `indices` lists them."""
        is_complex = np.iscomplexobj(self.state.start), has_complex_effect
        tensors = []
        for side, sites in enumerate([self.state, self.effect]):
            parts: dict[Hashable, int] = {PART: 2} if is_complex[side] else {}
            offsets = np.array(sites.offsets) * parts.get(PART, 1)
            starts = writer.reserve(int(offsets[-1])) + offsets[:-1]
            for start, sizes in zip(starts.tolist(), sites.indices(side), strict=True):
                tensors.append(Tensor.packed(start, {**sizes, **parts}))
        return tensors

    def contract_by_blas(self, state: np.ndarray, effect: np.ndarray) -> complex:
        """For tensors so large that matrix products repay transposing them."""
        flat = [*np.split(state, self.state.offsets[1:-1])]
        flat += np.split(effect, self.effect.offsets[1:-1])
        tensors = {
            number: (entries.reshape(*sizes.values()), list(sizes))
            for number, (entries, sizes) in enumerate(zip(flat, self.indices, strict=True))
        }
        for number, (first, second) in enumerate(self.order.pairs, start=len(flat)):
            left, left_names = tensors.pop(first)
            right, right_names = tensors.pop(second)
            summed = [name for name in left_names if name in right_names]
            axes = [list(map(names.index, summed)) for names in (left_names, right_names)]
            kept = [name for name in left_names + right_names if name not in summed]
            tensors[number] = np.tensordot(left, right, (axes[0], axes[1])), kept
        ((result, _),) = tensors.values()
        return result.item()
