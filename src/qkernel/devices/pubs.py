"""What a job is made of. Entries become parameter values here, and results become shots."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray

from qkernel.devices.packing import SLOT_REGISTER, Slot, packed
from qkernel.devices.twirling import Repeats, with_last_layer_folded


@dataclass(frozen=True)
class Pub:
    """Some entries of one native circuit, ready to be sent: Qiskit's primitive unified bloc."""

    key: str
    """By which the journal knows the circuit."""
    circuit: QuantumCircuit
    """On the first slot."""
    qpy: bytes
    """The circuit as the journal stores it."""
    slots: list[Slot]
    repeats: Repeats
    rows: np.ndarray
    picks: np.ndarray
    """As in `Request`."""
    seconds: float
    """The estimate of its QPU time, with its part of the job's fixed cost."""

    def submitted(self, twirling: bool) -> QuantumCircuit:
        """What IBM's sampler is given."""
        circuit = with_last_layer_folded(self.circuit) if twirling else self.circuit
        return packed(circuit, self.slots)

    def values(self) -> np.ndarray:
        """A row for each entry, in the order of the circuit's `parameters`."""
        values = self.rows.take(self.picks, axis=0).reshape(len(self.picks), -1)
        # Transpiling can remove a parameter that has no effect.
        columns = [parameter.index for parameter in self.circuit.parameters]
        if len(columns) == values.shape[1]:
            return values
        return values[:, columns]


def joined_bits(result: Any) -> BitArray:
    """A sampler's result for one pub, with all registers as one and a row for each entry.

    The slots of a packed circuit take turns: of n slots, slot s gives shots s, s + n, s + 2n...
    """
    n_registers = len(result.data)
    if f"{SLOT_REGISTER}0" in result.data:
        by_slot = [result.data[f"{SLOT_REGISTER}{number}"] for number in range(n_registers)]
    elif n_registers == 1:
        by_slot = list(result.data.values())
    else:
        by_slot = [result.join_data()]
    shots = np.stack([bits.array for bits in by_slot], axis=-2)
    n_executions, n_slots, n_bytes = shots.shape[-3:]
    return BitArray(shots.reshape(-1, n_executions * n_slots, n_bytes), by_slot[0].num_bits)
