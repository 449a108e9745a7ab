"""The circuit, and the bases in which it is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import pi

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import ParameterVector

from qkernel.checks import check_choice, check_count, check_flag, check_number
from qkernel.errors import InputError

STAGES = ("prep", "corr", "rec", "msg", "copy", "erase", "swap")
MOST_FRIEND_QUBITS = 8

# The polar angle of every qubit's axis, the azimuth of all but P, and the azimuth of P.
_AXES = {
    "rp_z": (0, 0, 0),
    "x": (pi / 2, 0, 0),
    "y": (pi / 2, pi / 2, pi / 2),
    "xy": (pi / 2, 0, pi / 2),
}
BASES = tuple(_AXES)


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """A message is written in one branch of a superposition, and the branches are swapped.

    Args:
        mu: The message, 0 or 1.
        erase: Whether the memory M is erased. The control leaves that out.
        phase: Put on Q's |1⟩ at preparation, in radians.
        friend_qubits: The bits of the friend's label: F, then F2, F3 and so on.
        distance: In how many of them the two branches differ; all if unset.

    The qubits are Q, which branches, R, which records the branch, the friend F, the memory M
    and P, which holds the message.

    >>> protocol = Protocol(friend_qubits=3, distance=2)
    >>> protocol.qubits
    ('Q', 'R', 'F', 'M', 'P', 'F2', 'F3')
    >>> protocol.witness_qubits
    ('Q', 'R', 'F', 'F2', 'P')
    """

    mu: int = 1
    erase: bool = True
    phase: float = 0.0
    friend_qubits: int = 1
    distance: int | None = None

    def __post_init__(self) -> None:
        check_count("mu", self.mu, least=0, most=1)
        check_flag("erase", self.erase)
        check_number("phase", self.phase)
        check_count("friend_qubits", self.friend_qubits, most=MOST_FRIEND_QUBITS)
        if self.distance is not None:
            check_count("distance", self.distance, most=self.friend_qubits)

    @property
    def qubits(self) -> tuple[str, ...]:
        """The names of all qubits, in the circuit's order."""
        return ("Q", "R", "F", "M", "P", *(f"F{i}" for i in range(2, self.friend_qubits + 1)))

    @property
    def differing(self) -> tuple[str, ...]:
        """The friend's bits in which the branches differ."""
        return ("F", *self.qubits[5:])[: self.distance]

    @property
    def witness_qubits(self) -> tuple[str, ...]:
        """Those that are measured, in the order of their bits."""
        return ("Q", "R", *self.differing, "P")

    def stages(self) -> dict[str, list[tuple[str, ...]]]:
        """Each stage's gates, as a name followed by qubits.

        >>> Protocol().stages()["copy"]
        [('cx', 'M', 'P')]
        """
        return {
            "prep": [("h", "Q"), *([("p", "Q")] if self.phase else [])],
            "corr": [("cx", "Q", "F"), *(("cx", "F", bit) for bit in self.differing[1:])],
            "rec": [("cx", "F", "R")],
            "msg": [("cx", "F", "M")] if self.mu else [],
            "copy": [("cx", "M", "P")],
            "erase": [("cx", "P", "M")] if self.erase else [],
            "swap": [("x", qubit) for qubit in self.witness_qubits[:-1]],
        }

    def circuit(self) -> QuantumCircuit:
        """One circuit for all bases, so that they share a layout; see `basis_angles`.

        A barrier, labelled with its name, ends each stage, so that no compiler merges them.

        Returns:
            The measured circuit. Its three parameters turn the qubits into a basis.

        >>> circuit = Protocol().circuit()
        >>> circuit.num_qubits, circuit.num_clbits, circuit.num_parameters
        (5, 4, 3)
        """
        read = ClassicalRegister(len(self.witness_qubits), "meas")
        circuit = QuantumCircuit(QuantumRegister(len(self.qubits), "q"), read)
        for stage, gates in self.stages().items():
            for name, *qubits in gates:
                angles = [self.phase] if name == "p" else []
                getattr(circuit, name)(*angles, *map(self.qubits.index, qubits))
            circuit.barrier(label=stage)
        polar, azimuth, azimuth_of_p = ParameterVector("basis", 3)
        for bit, name in zip(read, self.witness_qubits, strict=True):
            qubit = self.qubits.index(name)
            circuit.rz(-(azimuth_of_p if name == "P" else azimuth), qubit)
            circuit.ry(-polar, qubit)
            circuit.measure(qubit, bit)
        return circuit


def basis_angles(bases: Sequence[str]) -> np.ndarray:
    """A row of the circuit's parameters for each basis: all Z, all X, all Y, or Y on P alone."""
    if not bases:
        raise InputError(f"give at least one of the bases {', '.join(BASES)}")
    return np.array([_AXES[check_choice("basis", basis, BASES)] for basis in bases], dtype=float)
