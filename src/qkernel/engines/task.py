"""What an engine is asked to compile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel.errors import InputError
from qkernel.feature_maps.circuits import MIDDLE, active_qubits, readout_layout


@dataclass(frozen=True)
class Task:
    """A circuit of Qiskit's own gates and of channels, with any measurements at its end.

    For pairs of rows it is either a noiseless U(x) without measurements, whose overlaps are
    wanted, or a measured circuit in which the barrier `MIDDLE` parts U(x) from U(y)†.
    """

    circuit: QuantumCircuit
    parameters: Sequence[Parameter]
    """What the values of a row stand for."""
    partner_parameters: Sequence[Parameter] = ()
    """The same for the other row of a pair, after the middle."""
    effect_angles: Sequence[Parameter] = ()
    """If given, measured qubit q scores cos φ_q + sin φ_q as 0, and cos φ_q − sin φ_q as 1, and a
    pair gives the mean product of the scores. Otherwise it gives the chance of all zeros."""
    engine: str = "auto"
    max_bond: int | None = None
    has_complex_scores: bool = False
    """Whether its engine's `scoring` must take those."""
    supports: Sequence[Sequence[int]] = ()
    """For single rows, sets of bits whose joint outcomes are wanted, beyond each bit's own."""

    @cached_property
    def qubits(self) -> list[int]:
        """Those that are simulated. Engines number them from 0."""
        return active_qubits(self.circuit)

    @cached_property
    def measured(self) -> list[int]:
        """The qubit behind each bit."""
        return readout_layout(self.circuit)

    @cached_property
    def is_noisy(self) -> bool:
        """Whether it needs density matrices. A measured pair does so even without channels."""
        return "channel" in self.circuit.count_ops() or bool(self.halves[1].data)

    @cached_property
    def halves(self) -> tuple[QuantumCircuit, QuantumCircuit]:
        """The gates and channels before the middle, and after it if there is one."""
        forward = self.circuit.copy_empty_like()
        backward = self.circuit.copy_empty_like()
        half = forward
        read: set[object] = set()
        for item in self.circuit.data:
            if item.is_directive():
                if item.label == MIDDLE:
                    half = backward
            elif not read.isdisjoint(item.qubits):
                raise InputError("only measurements at the end of a circuit can be simulated")
            elif item.name == "measure":
                read.update(item.qubits)
            else:
                half._append(item)
        return forward, backward

    def details(self, engine: str) -> dict[str, Any]:
        """What the provenance says of this task on that engine."""
        details = {"engine": engine, "qubits": len(self.qubits)}
        if not self.is_noisy:
            return details
        gates = (item for item in self.circuit.data if item.name not in ("channel", "barrier"))
        return details | {
            "layout": self.measured,
            "used_qubits": self.qubits,
            "two_qubit_gates": sum(len(item.qubits) > 1 for item in gates),
        }
