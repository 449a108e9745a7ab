"""Two ways to pair rows in SIMD lanes: exact contraction, and belief propagation.

In belief propagation each qubit tells each neighbour what the network on its own side amounts to,
from what its other neighbours have told it. The estimate is Π Z(qubit) / Π Z(edge), where Z is the
tensor or edge contracted with all that it is told. On a tree that is exact. Otherwise it leaves out
the correlations around loops, which long loops and shallow circuits make small.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import rustworkx

from qkernel.engines.jit import LANES
from qkernel.engines.network import loops
from qkernel.engines.network.graph import Graph
from qkernel.engines.network.steps import PART, Tensor, Writer, workspace

_USUAL_SWEEPS = 3


@dataclass(frozen=True)
class InLanes:
    steps: loops.Steps
    size: int
    """Of its workspace, in entries."""
    products: int
    """For a pair, roughly."""
    state_start: int
    effect_start: int
    result: tuple[int, int] | loops.Messages
    """The positions of the result's parts, or what belief propagation needs."""

    @classmethod
    def of(
        cls, graph: Graph, *, has_complex_effect: bool, by_beliefs: bool, negligible: float
    ) -> Self:
        writer = Writer()
        tensors = graph.place(writer, has_complex_effect)
        result: tuple[int, int] | loops.Messages
        if by_beliefs:
            result = _write_sweep(graph, tensors, writer)._replace(negligible=negligible)
        else:
            result = writer.contract_all(tensors, graph.order.pairs).parts
        products = writer.products * (_USUAL_SWEEPS if by_beliefs else 1)
        starts = tensors[0].start, tensors[len(graph.bonds)].start
        return cls(writer.take_steps(), writer.size, products, *starts, result)

    def pair(self, states: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """All states with all effects. Belief propagation gives NaN where it does not settle."""
        run = loops.propagate_pairs if self.is_approximate else loops.contract_pairs
        work = workspace(self.size)
        columns = []
        for first in range(0, len(effects), LANES):
            loops.fill_lanes(work, self.effect_start, effects[first : first + LANES].view(float))
            columns.append(run(self.steps, work, self.state_start, states.view(float), self.result))
        return np.hstack(columns)[:, : len(effects)]

    @property
    def is_approximate(self) -> bool:
        return isinstance(self.result, loops.Messages)


def _write_sweep(graph: Graph, tensors: list[Tensor], writer: Writer) -> loops.Messages:
    """Messages pass from the first qubit to the last, and back.

    On the way back a qubit has been told all that it will be, so its Z is taken then.
    """
    n_qubits = len(graph.bonds)
    parts = {PART: 2} if PART in tensors[-1].offsets else {}
    edges = {
        (a, b): {**sizes, **parts} for a in range(n_qubits) for b, sizes in graph.bonds[a].items()
    }
    ends = np.cumsum([0, *(math.prod(sizes.values()) for sizes in edges.values())])
    start = writer.reserve(int(ends[-1]))
    told = {edge: Tensor.packed(start + int(ends[i]), edges[edge]) for i, edge in enumerate(edges)}

    def all_but(qubit: int, neighbour: int | None, into: Tensor | None = None) -> Tensor:
        heard = [told[other, qubit] for other in graph.bonds[qubit] if other != neighbour]
        factors = [tensors[qubit], *heard]
        # The first two, and then each further one with the result so far.
        order = [(len(factors) + i - 2 if i > 1 else 0, i) for i in range(1, len(factors))]
        absorbed = writer.contract_all(factors, order) if heard else factors[0]
        result = writer.contract(absorbed, tensors[n_qubits + qubit], into)
        if heard:
            writer.release(absorbed)
        return result

    order = _breadth_first(graph)
    place = {qubit: i for i, qubit in enumerate(order)}
    for qubit in order:
        for neighbour in graph.bonds[qubit]:
            if place[neighbour] > place[qubit]:
                writer.normalise(all_but(qubit, neighbour, told[qubit, neighbour]))

    terms = []
    for qubit in reversed(order):
        earlier = [other for other in graph.bonds[qubit] if place[other] < place[qubit]]
        if not earlier:
            terms.append((*all_but(qubit, None).parts, False))
        for neighbour in earlier:
            message = all_but(qubit, neighbour, told[qubit, neighbour])
            if neighbour == earlier[0]:
                terms.append((*writer.contract(message, told[neighbour, qubit]).parts, False))
            writer.normalise(message)
            terms.append((*writer.contract(message, told[neighbour, qubit]).parts, True))

    # A gate's first piece is what it does to a qubit whose neighbour is maximally mixed.
    first = np.zeros((1, ends[-1]))
    first[0, ends[:-1]] = 1
    return loops.Messages(start, first, np.array(terms))


def _breadth_first(graph: Graph) -> list[int]:
    """So that on a tree one sweep is enough, the qubits furthest from a root come first."""
    joined: rustworkx.PyGraph = rustworkx.PyGraph()
    joined.add_nodes_from(graph.bonds)
    joined.add_edges_from_no_data([(a, b) for a, others in enumerate(graph.bonds) for b in others])
    roots = [min(part) for part in rustworkx.connected_components(joined)]
    layers = rustworkx.graph_bfs_layers(joined, roots)
    return [qubit for layer in reversed(layers) for qubit in sorted(layer)]
