"""Copies of a narrow circuit side by side on the chip, each on a *slot* of its own qubits.

Every copy gets the same parameter values, so every entry sees the same mix of slots. Dealing
entries out to slots would print the slots' differing noise on the matrix, for a model to learn.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice

import numpy as np
import rustworkx as rx
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.transpiler import Target

from qkernel.devices.machine import Machine
from qkernel.feature_maps.circuits import active_qubits, placed_instructions, readout_layout
from qkernel.noise.insertion import idle_times
from qkernel.noise.source import NoiseSource

Slot = tuple[int, ...]
"""The qubits that take the place of a circuit's `active_qubits`, in their order."""
_Losses = Callable[[Sequence[int], np.ndarray], np.ndarray]
"""For some qubits of a circuit in each of some places, (places, qubits): −log of the chance that
their gates, waits and readout make no error."""

SLOT_REGISTER = "qkernel_slot_"
# The slots' mean chance of no error stays above this share of the best slot's.
_LEAST_QUALITY = 0.9
# Only a circuit so wide that few copies fit has more places than this.
_MOST_PLACES = 20_000
_MOST_SEARCH_STEPS = 1_000_000
_WAIT = 1e-7  # seconds, short enough for its loss to grow in proportion
_TINY = 1e-12


def own_slot(circuit: QuantumCircuit) -> Slot:
    return tuple(active_qubits(circuit))


def find_slots(circuit: QuantumCircuit, machine: Machine, source: NoiseSource) -> list[Slot]:
    """The native circuit's own place, then others, best first, with a qubit between any two."""
    if machine.couplers is None or circuit.num_qubits != machine.target.num_qubits:
        return [own_slot(circuit)]
    chip = rx.PyGraph()
    chip.add_nodes_from(range(circuit.num_qubits))
    chip.add_edges_from_no_data(machine.couplers)
    losses = _losses(circuit, machine.working_target, source)
    slots = [own_slot(circuit)]
    (own_loss,) = losses(slots[0], np.array(slots))
    chances = [1.0]  # of no error, as a share of the first slot's
    for slot, loss in _further_slots(circuit, chip, losses):
        chance = np.exp(own_loss - loss)
        chances.append(chance)
        mean = np.mean(chances)
        # The transpiler overlooks waits, so the first few slots may be better than its choice.
        if chance < mean < _LEAST_QUALITY * max(chances):
            break
        slots.append(slot)
    return slots


def relative_errors(
    circuit: QuantumCircuit, slots: Sequence[Slot], machine: Machine, source: NoiseSource
) -> list[float]:
    """How many errors each slot expects, as a multiple of the first slot's."""
    if len(slots) == 1:
        return [1.0]
    losses = _losses(circuit, machine.working_target, source)(slots[0], np.array(slots))
    if not np.isfinite(losses).all() or not losses[0]:  # broken since, or free of noise
        return [1.0] * len(slots)
    return (losses / losses[0]).tolist()


def connected_parts(circuit: QuantumCircuit) -> list[list[int]]:
    """The groups of qubits that no gate joins, largest first."""
    parts = rx.connected_components(_joined_qubits(circuit))
    used = set(active_qubits(circuit))
    return sorted((sorted(part) for part in parts if part <= used), key=len, reverse=True)


def moved(circuit: QuantumCircuit, slot: Slot) -> QuantumCircuit:
    """The same gates on the qubits of the slot."""
    return circuit.copy_empty_like().compose(circuit, _permutation(circuit, slot), copy=False)


def packed(circuit: QuantumCircuit, slots: Sequence[Slot]) -> QuantumCircuit:
    """A copy on each slot, with a classical register of its own."""
    if len(slots) == 1:
        return circuit
    whole = QuantumCircuit(circuit.qubits)
    for number, slot in enumerate(slots):
        bits = ClassicalRegister(circuit.num_clbits, f"{SLOT_REGISTER}{number}")
        whole.add_register(bits)
        whole.compose(circuit, _permutation(circuit, slot), bits, inplace=True)
    return whole


def layouts(circuit: QuantumCircuit, slots: Sequence[Slot]) -> list[list[int]]:
    """Each slot's measured qubits, in the order of their bits."""
    columns = np.searchsorted(active_qubits(circuit), readout_layout(circuit))
    return np.array(slots)[:, columns].tolist()


def qubits_of(slots: Sequence[Slot]) -> list[int]:
    return sorted({qubit for slot in slots for qubit in slot})


def _permutation(circuit: QuantumCircuit, slot: Slot) -> list[int]:
    """Where each qubit of the chip goes. The idle ones fill the places that are left."""
    place_of = dict(zip(active_qubits(circuit), slot, strict=True))
    chip = range(circuit.num_qubits)
    left = iter(sorted(set(chip) - set(slot)))
    return [place_of[qubit] if qubit in place_of else next(left) for qubit in chip]


def _joined_qubits(circuit: QuantumCircuit) -> rx.PyGraph:
    graph = rx.PyGraph(multigraph=False)
    graph.add_nodes_from(range(circuit.num_qubits))
    for _, (first, *others) in set(placed_instructions(circuit)):
        graph.add_edges_from_no_data([(first, other) for other in others])
    return graph


def _losses(circuit: QuantumCircuit, target: Target, source: NoiseSource) -> _Losses:
    gates = Counter(placed_instructions(circuit))
    waits: Counter[int] = Counter()
    for after_instruction in idle_times(circuit, source):
        waits.update(after_instruction)

    @cache
    def of_gate(name: str, *qubits: int) -> float:
        if not target.instruction_supported(name, qubits):
            return np.inf
        if name == "measure":
            return -np.log(max(1 - source.misread(qubits).mean(), _TINY))
        return _loss(source.gate_noise(name, qubits))

    @cache
    def per_second(qubit: int) -> float:
        return _loss(source.idle_noise(qubit, _WAIT)) / _WAIT

    def losses(part: Sequence[int], places: np.ndarray) -> np.ndarray:
        on = dict(zip(part, places.T.tolist(), strict=True))
        total = np.zeros(len(places))
        for (name, qubits), count in gates.items():
            if qubits[0] in on:
                by_place = map(partial(of_gate, name), *(on[qubit] for qubit in qubits))
                total += count * np.fromiter(by_place, float)
        for qubit in part:
            total += waits[qubit] * np.fromiter(map(per_second, on[qubit]), float)
        return total

    return losses


def _loss(ptm: np.ndarray | None) -> float:
    return 0.0 if ptm is None else -np.log(max(np.trace(ptm) / len(ptm), _TINY))


def _further_slots(
    circuit: QuantumCircuit, chip: rx.PyGraph, losses: _Losses
) -> Iterator[tuple[Slot, float]]:
    """Again and again, each part of the circuit takes the best place that is still free."""
    is_free = np.ones(chip.num_nodes(), bool)

    def occupy(slot: Slot) -> None:
        for qubit in slot:
            is_free[[qubit, *chip.neighbors(qubit)]] = False

    occupy(own_slot(circuit))
    free_chip = chip.subgraph(np.flatnonzero(is_free).tolist())
    joined = _joined_qubits(circuit)
    choices = []
    for part in connected_parts(circuit):
        places = _places(joined.subgraph(part), free_chip)
        choices.append((part, places, losses(part, places)))
    while True:
        place_of: dict[int, int] = {}
        total = 0.0
        for part, places, loss in choices:
            if_free = np.where(is_free[places].all(axis=1), loss, np.inf)
            if np.isinf(if_free).all():
                return
            best = places[if_free.argmin()]
            place_of.update(zip(part, best.tolist(), strict=True))
            total += if_free.min()
            is_free[best] = False
        slot = tuple(place_of[qubit] for qubit in sorted(place_of))
        occupy(slot)
        yield slot, total


def _places(part: rx.PyGraph, chip: rx.PyGraph) -> np.ndarray:
    """Wherever the chip has the part's couplers, (places, qubits). Nodes hold their qubits."""
    matches = rx.vf2_mapping(
        chip, part, subgraph=True, induced=False, id_order=False, call_limit=_MOST_SEARCH_STEPS
    )
    nodes = [sorted(match, key=match.__getitem__) for match in islice(matches, _MOST_PLACES)]
    return np.array(chip.nodes(), int)[np.array(nodes, int).reshape(-1, part.num_nodes())]
