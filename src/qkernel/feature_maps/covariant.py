"""The covariant map of Glick et al. (2024), which is shaped like a chip."""

from collections.abc import Sequence
from functools import cache
from math import pi
from typing import Any

import numpy as np
import rustworkx
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.transpiler import Target

from qkernel.checks import check_count
from qkernel.chips import fake_backend, working_target
from qkernel.errors import InputError
from qkernel.feature_maps.base import FeatureMap, checked_weights

Edges = list[tuple[int, int]]


class CovariantMap(FeatureMap):
    """RY(θ) on each qubit, CZ on each edge, then RZ(−2·x[2i+1]) and RX(−2·x[2i]) on qubit i.

    At θ = π/2 the features rotate a graph state. A row has two features for each qubit.

    Args:
        graph: Edges between qubits that are numbered from 0; or a chip, as a name such as
            `"fake_fez"` or a backend's `target`. Of a chip it takes the largest part that live
            couplers join, and numbers those qubits in their order.
        weights: `[θ]`, which `TrainedKernel` fits; π/2 if unset.

    >>> CovariantMap([(0, 1), (1, 2)]).n_features, CovariantMap("fake_fez").n_features
    (6, 308)
    """

    def __init__(
        self, graph: str | Target | Sequence[Sequence[int]], weights: ArrayLike | None = None
    ) -> None:
        self.graph = graph
        self.weights = weights

    @property
    def edges(self) -> Edges:
        """In layers whose gates can run at once, as `ZZMap(entanglement=...)` takes them too."""
        if isinstance(self.graph, str):
            return list(_edges_of_snapshot(self.graph))
        if isinstance(self.graph, Target):
            return _in_layers(_live_edges(self.graph))
        return _in_layers(_checked_edges(self.graph))

    @property
    def n_features(self) -> int:
        return 2 * (max(map(max, self.edges)) + 1)

    def n_qubits(self, n_features: int) -> int:
        return self.n_features // 2

    def build(self, n_features: int) -> QuantumCircuit:
        if n_features != self.n_features:
            raise InputError(
                f"the covariant map takes {self.n_features} features, two for each qubit, but the "
                f"data has {n_features}"
            )
        x = ParameterVector("x", n_features)
        circuit = QuantumCircuit(n_features // 2)
        circuit.ry(Parameter("theta"), circuit.qubits)
        for edge in self.edges:
            circuit.cz(*edge)
        for qubit in range(circuit.num_qubits):
            circuit.rz(-2 * x[2 * qubit + 1], qubit)
            circuit.rx(-2 * x[2 * qubit], qubit)
        return circuit

    def parameter_values(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([np.tile(self.weight_values(X.shape[1]), (len(X), 1)), X])

    def weight_values(self, n_features: int) -> np.ndarray:
        return checked_weights(self.weights, default=np.array([pi / 2]))

    def _plain_options(self) -> dict[str, Any] | None:
        if type(self) is not CovariantMap or isinstance(self.graph, Target):
            return None
        if isinstance(self.graph, str):
            return {"graph": self.graph}
        return {"graph": tuple(_checked_edges(self.graph))}


@cache
def _edges_of_snapshot(name: str) -> Edges:
    return _in_layers(_live_edges(fake_backend(name).target))


def _live_edges(target: Target) -> Edges:
    couplers = working_target(target).build_coupling_map()
    if couplers is None or not couplers.get_edges():
        raise InputError("this chip lists no couplers; give the covariant map a list of edges")
    largest = max(rustworkx.weakly_connected_components(couplers.graph), key=len)
    return _checked_edges(couplers.reduce(sorted(largest)).get_edges())


def _checked_edges(graph: Any) -> Edges:
    """Each edge once, whichever way round it is listed."""
    try:
        pairs = [(first, second) for first, second in graph]
    except (TypeError, ValueError):
        pairs = []
    if not pairs or any(first == second for first, second in pairs):
        raise InputError(
            "graph must be pairs of different qubits, a name such as 'fake_fez', or a backend's "
            f"target; got {graph!r}"
        )
    qubits = [[check_count("a qubit", qubit, least=0) for qubit in pair] for pair in pairs]
    return sorted({(min(pair), max(pair)) for pair in qubits})


def _in_layers(edges: Edges) -> Edges:
    graph: rustworkx.PyGraph = rustworkx.PyGraph()
    graph.extend_from_edge_list(edges)
    layer_of = rustworkx.graph_greedy_edge_color(graph)
    return [edges[i] for i in sorted(range(len(edges)), key=layer_of.__getitem__)]
