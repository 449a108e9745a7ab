"""What a job is made of. Entries become parameter values here, and results become shots."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray


@dataclass(frozen=True)
class Pub:
    """Some entries of one native circuit, ready to be sent: Qiskit's primitive unified bloc."""

    key: str
    """By which the journal knows the circuit."""
    circuit: QuantumCircuit
    qpy: bytes
    """The circuit as the journal stores it."""
    rows: np.ndarray
    picks: np.ndarray
    """As in `Request`."""
    seconds: float
    """The estimate of its QPU time, with its part of the job's fixed cost."""

    def values(self) -> np.ndarray:
        """A row for each entry, in the order of the circuit's `parameters`."""
        values = self.rows.take(self.picks, axis=0).reshape(len(self.picks), -1)
        # Transpiling can remove a parameter that has no effect.
        columns = [parameter.index for parameter in self.circuit.parameters]
        if len(columns) == values.shape[1]:
            return values
        return values[:, columns]


def joined_bits(result: Any) -> BitArray:
    """A sampler's result for one pub, with all registers as one and a row for each entry."""
    registers = list(result.data.values())
    bits = registers[0] if len(registers) == 1 else result.join_data()
    shots_and_bytes = bits.array.shape[-2:]
    return BitArray(bits.array.reshape(-1, *shots_and_bytes), bits.num_bits)
