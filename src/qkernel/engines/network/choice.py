"""When a task runs as a network in the shape of its circuit."""

import math
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from qkernel.engines.engine import Footprint, RowEngine
from qkernel.engines.network.cones import Cones
from qkernel.engines.network.engine import NetworkEngine
from qkernel.engines.network.graph import Graph
from qkernel.engines.network.sites import Sites
from qkernel.engines.recipes import fused_recipes
from qkernel.engines.resources import fits_in_memory
from qkernel.engines.task import Task
from qkernel.engines.vectors import state_footprint
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import placed_instructions

# Below these widths whole states are so cheap that finding an order costs more than it could save.
_NARROWEST = 17
_NARROWEST_NOISY = 9
_MOST_LINKS_PER_QUBIT = 2
# A pair then takes a gigabyte, or half a minute.
_LARGEST_TENSOR = 2**25
_MOST_PRODUCTS = 3e11


def network_pairs(task: Task) -> NetworkEngine | None:
    if not _is_worth_trying(task):
        return None
    sides = [Sites.of(recipe) for recipe in fused_recipes(_without_angles(task), is_paired=True)]
    graph = Graph(sides[0], sides[-1])
    if not _is_within_reach(graph):
        _refuse_if_named(task)
        return None
    engine = NetworkEngine.of(task, graph)
    whole = _whole_states(task, len(graph.state.gates))
    return None if whole and whole.typical_seconds < engine.footprint.typical_seconds else engine


def network_rows(task: Task) -> RowEngine | None:
    if not _is_worth_trying(task):
        return None
    cones = Cones.of(task)
    if cones is None:
        _refuse_if_named(task)
        return None
    whole = _whole_states(task, len(cones.blocks))
    if whole and whole.row_seconds < cones.footprint.row_seconds:
        return None
    gives: Literal["parities", "bloch"] = "parities" if task.supports else "bloch"
    return RowEngine(task.details("network"), cones.footprint, gives, cones.expectations)


def _without_angles(task: Task) -> Task:
    """A network takes its scores through `scoring`."""
    angles = set(task.effect_angles)
    first, second = (
        [parameter for parameter in parameters if parameter not in angles]
        for parameters in (task.parameters, task.partner_parameters)
    )
    return replace(task, parameters=first, partner_parameters=second, effect_angles=())


def _is_worth_trying(task: Task) -> bool:
    """For wide circuits on a sparse graph, unless that is a line, on which chains are quicker."""
    if task.engine == "network" or task.has_complex_scores:
        return True
    n_qubits = len(task.qubits)
    if n_qubits < (_NARROWEST_NOISY if task.is_noisy else _NARROWEST):
        return False
    placed = placed_instructions(task.circuit)
    links = {link for _, qubits in placed for link in pairwise(sorted(qubits))}
    degrees = Counter(qubit for link in links for qubit in link)
    is_line = len(links) < len(degrees) and max(degrees.values()) <= 2
    suits_chains = (is_line or not links) and not task.supports
    return not suits_chains and len(links) <= _MOST_LINKS_PER_QUBIT * n_qubits


def _is_within_reach(graph: Graph) -> bool:
    for edges in graph.bonds:  # before any search
        if math.prod(math.prod(edge.values()) for edge in edges.values()) > _LARGEST_TENSOR:
            return False
    return graph.order.largest <= _LARGEST_TENSOR and graph.order.products <= _MOST_PRODUCTS


def _whole_states(task: Task, n_steps: int) -> Footprint | None:
    """What they would cost, if they are allowed and fit."""
    footprint = state_footprint(len(task.qubits), task.is_noisy, n_steps)
    return footprint if task.engine == "auto" and fits_in_memory(footprint.least_bytes) else None


def _refuse_if_named(task: Task) -> None:
    if task.engine == "network":
        raise InputError(
            "the circuit is too deep, or its graph too dense, to contract as a network; use fewer "
            "repetitions or edges, or choose another engine"
        )
