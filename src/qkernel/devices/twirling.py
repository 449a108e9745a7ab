"""What IBM's sampler makes of a circuit that it twirls."""

import math
from typing import NamedTuple, Self

from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction

from qkernel.feature_maps.circuits import placed_instructions, readout_layout

# IBM's own choice: a random variant for every 64 shots, and at most 32 of them.
_SHOTS_PER_VARIANT = 64
_MOST_VARIANTS = 32
_PULSES_PER_LAYER = 2


class Repeats(NamedTuple):
    """How often the chip runs for one entry."""

    parameter_sets: int
    """One, or under twirling one for each random variant."""
    shots_each: int

    @classmethod
    def of(cls, shots: int, n_slots: int, twirling: bool) -> Self:
        """For at least so many samples. Each slot draws its own variant from one set."""
        n_variants = 1
        if twirling:
            n_variants = min(_MOST_VARIANTS, math.ceil(shots / _SHOTS_PER_VARIANT))
        n_sets = math.ceil(n_variants / n_slots)
        return cls(n_sets, math.ceil(shots / (n_sets * n_slots)))

    @property
    def executions(self) -> int:
        return self.parameter_sets * self.shots_each


def is_gates_then_measurements(circuit: QuantumCircuit) -> bool:
    """The sampler can twirl any such circuit, but few others."""
    read: set[int] = set()
    for name, qubits in placed_instructions(circuit):
        if name in ("reset", "initialize", "delay") or not read.isdisjoint(qubits):
            return False
        if name == "measure":
            read.update(qubits)
    return True


def with_last_layer_folded(circuit: QuantumCircuit) -> QuantumCircuit:
    """Keep a circuit whose metadata has a `fold` as many times as noisy under twirling.

    The sampler merges the one-qubit gates before each layer of two-qubit gates, and those before
    the measurements, into two `sx` pulses. Folded two-qubit gates multiply the layers, and with
    them their pulses. Only the last two pulses are left out, so their repeats are added here. An
    empty delay keeps these from being merged, and four of them are the identity.
    """
    fold = circuit.metadata.get("fold", 1)
    if fold == 1:
        return circuit
    # The sampler cannot carry a twirl through any gate that it has not merged but a Clifford, so
    # the pulses go ahead of each qubit's last one-qubit gates.
    body: list[CircuitInstruction] = []
    tail: list[CircuitInstruction] = []
    entangled: set[object] = set()
    for item in reversed(circuit.data):
        if len(item.qubits) > 1 and not item.is_directive():
            entangled.update(item.qubits)
        part = tail if entangled.isdisjoint(item.qubits) else body
        part.append(item)
    result = circuit.copy_empty_like()
    for item in reversed(body):
        result._append(item)
    measured = readout_layout(circuit)
    result.barrier(*entangled.union(circuit.qubits[qubit] for qubit in measured))
    for _ in range(_PULSES_PER_LAYER * (fold - 1)):
        result.sx(measured)
    result.delay(0, measured)
    for item in reversed(tail):
        result._append(item)
    return result
