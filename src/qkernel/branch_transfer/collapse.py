"""Channels that stand for a collapse of the superposition, of strength γ."""

import math
from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Parameter

from qkernel.branch_transfer.protocol import STAGES, Protocol
from qkernel.checks import check_choice, check_number
from qkernel.errors import InputError
from qkernel.noise.insertion import Channel

MODELS = {"dephase": 0.5, "amplitude-damping": 0.99, "depolarize": 1.0}
"""With the largest γ of each. Beyond ½, phase flips restore coherence. At 1, damping can empty a
branch, and V is undefined."""
# The axes that each of a channel's factors shrinks. Damping shrinks Z twice as fast as X and Y.
_SHRUNK = {"dephase": ["XY"], "amplitude-damping": ["XYZ", "Z"], "depolarize": ["XYZ"]}


@dataclass(frozen=True)
class Collapse:
    """A channel on each of `qubits`, at the end of `stage`.

    With chance γ, `"dephase"` flips the phase, `"amplitude-damping"` turns |1⟩ into |0⟩, and
    `"depolarize"` replaces the qubit by a random one.

    Args:
        model: One of those three. They shrink a qubit's X and Y by 1 − 2γ, √(1 − γ) and 1 − γ.
        qubits: Their names, from `Protocol.qubits`.
        stage: prep, corr, rec, msg, copy, erase or swap.

    >>> from qkernel.branch_transfer import simulate, witnesses
    >>> simulation = simulate(Protocol(), collapse=Collapse("dephase", ("F", "P")))
    >>> round(witnesses(simulation.expected(gamma=0.1))["W_X"].value, 6)  # (1 − 2γ)²
    0.64
    """

    model: str = "dephase"
    qubits: tuple[str, ...] = ("F",)
    stage: str = "swap"

    def __post_init__(self) -> None:
        check_choice("the collapse model", self.model, MODELS)
        check_choice("the collapse stage", self.stage, STAGES)
        if not 0 < len(self.qubits) == len(set(self.qubits)):
            raise InputError(f"name each qubit that collapses once, got {list(self.qubits)}")

    def __str__(self) -> str:
        return f"{self.model} on {', '.join(self.qubits)} after {self.stage}"

    @property
    def strongest(self) -> float:
        """The largest γ that is swept or searched."""
        return MODELS[self.model]

    def angle(self, gamma: float) -> float:
        """The channel's parameter at strength `gamma`: its cosine is the factor on X and Y."""
        check_number("gamma", gamma, 0, 1)
        if self.model == "amplitude-damping":
            return math.acos(math.sqrt(1 - gamma))
        return math.acos(1 - 2 * gamma if self.model == "dephase" else 1 - gamma)

    def places(self, protocol: Protocol) -> list[int]:
        """The indices of the collapsing qubits in the circuit of `protocol`."""
        known = protocol.qubits
        return [known.index(check_choice("a collapsing qubit", q, known)) for q in self.qubits]

    def inserted(
        self, circuit: QuantumCircuit, protocol: Protocol, angle: Parameter
    ) -> QuantumCircuit:
        """A copy of `circuit`, which is `protocol` transpiled or not, with the channels in it.

        Their strength is left open as the parameter `angle`.
        """
        channel = Channel([self._factor(axes) for axes in _SHRUNK[self.model]], angle)
        result = circuit.copy_empty_like()
        for item in circuit.data:
            result.append(item)
            if item.label == self.stage:  # a barrier's qubits show where routing has put ours
                for place in self.places(protocol):
                    result.append(CircuitInstruction(channel, [item.qubits[place]]))
        return result

    def _factor(self, axes: str) -> np.ndarray:
        """Pauli transfer matrices A and B, where A + cB shrinks these axes by c."""
        moving = np.diag([1.0 if axis in axes else 0.0 for axis in "IXYZ"])
        if self.model == "amplitude-damping":  # what Z loses goes towards |0⟩
            moving[3, 0] = -1
        return np.array([np.eye(4) - moving, moving])
