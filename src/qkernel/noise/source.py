"""The one form that every kind of noise is brought into."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from scipy.linalg import fractional_matrix_power

from qkernel.checks import check_number
from qkernel.errors import InputError
from qkernel.noise.channels import zero_effect
from qkernel.storage import content_hash


@dataclass(frozen=True, eq=False)
class NoiseSource:
    """A noisy machine: the circuits it runs, and what goes wrong in them."""

    description: dict[str, Any]
    """Plain data for reports, with a `name`."""
    key: str
    """A hash of the content; equal keys mean equal noise."""
    transpiler_options: Callable[[QuantumCircuit], dict[str, Any]]
    """The arguments of `qiskit.transpile` that fit a circuit to the machine."""
    gate_noise: Callable[[str, tuple[int, ...]], np.ndarray | None]
    """The PTM that follows a gate on these qubits, if any."""
    zero_effect: Callable[[int], np.ndarray]
    """The Pauli coefficients of a qubit's "0 was read" operator."""
    duration: Callable[[str, tuple[int, ...]], float] | None = None
    """Of an instruction on these qubits, in seconds. Unset where idle qubits come to no harm."""
    idle_noise: Callable[[int, float], np.ndarray | None] = lambda qubit, seconds: None
    """The PTM of a qubit that waits for so many seconds, if any."""
    unchanged: "NoiseSource | None" = None
    """The source from which this one differs only in its errors, so that both run one circuit."""

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NoiseSource) and self.key == other.key

    @property
    def is_calibration(self) -> bool:
        """Whether these are a device's own figures, which a real run seldom reaches."""
        return self.description["kind"] == "backend" and "adjustments" not in self.description

    def with_transpiler(self, level: int, layout: tuple[int, ...] | None = None) -> "NoiseSource":
        """The same machine, with another optimization level or a fixed layout."""

        def options(circuit: QuantumCircuit) -> dict[str, Any]:
            if layout and not len(set(layout)) == len(layout) == circuit.num_qubits:
                raise InputError(
                    f"layout must list {circuit.num_qubits} different qubits, got {list(layout)}"
                )
            placement = {"initial_layout": list(layout)} if layout else {}
            return self.transpiler_options(circuit) | {"optimization_level": level} | placement

        key = content_hash(self.key, level, layout)
        return replace(self, key=key, transpiler_options=options, unchanged=None)

    def with_errors(self, name: object, **changes: Any) -> "NoiseSource":
        """The same machine and circuits, with other errors. `name` tells them apart."""
        key = content_hash(self.key, name)
        return replace(self, key=key, unchanged=self.unchanged or self, **changes)

    def misread(self, qubits: Iterable[int]) -> np.ndarray:
        """Each qubit's chances of reading 0 as 1, and 1 as 0."""
        mean, _, _, contrast = np.transpose([self.zero_effect(qubit) for qubit in qubits])
        return np.column_stack([1 - mean - contrast, mean - contrast]).round(15).clip(0, 1)

    def scaled(self, strength: float, readout_strength: float | None = None) -> "NoiseSource":
        """The same machine and circuits, with each error acting `strength` times over.

        Args:
            readout_strength: That of the readout errors, if it differs.
        """
        check_number("the noise strength", strength, low=0)
        of_readout = strength if readout_strength is None else readout_strength
        if strength == of_readout == 1:
            return self

        @cache
        def gate_noise(name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
            noise = self.gate_noise(name, qubits)
            return None if noise is None else fractional_matrix_power(noise, strength).real

        def readout(qubit: int) -> np.ndarray:
            (misread,) = self.misread([qubit])
            if total := misread.sum():
                misread *= (1 - max(0, 1 - total) ** of_readout) / total
            return zero_effect(1 - misread[0], misread[1])

        return self.with_errors(
            (strength, of_readout),
            description=self.description | {"name": f"{strength:g} × {self.description['name']}"},
            gate_noise=gate_noise,
            zero_effect=readout,
            idle_noise=lambda qubit, seconds: self.idle_noise(qubit, strength * seconds),
        )

    def with_symmetric_readout(self) -> "NoiseSource":
        """The same machine, on which a qubit misreads 0 and 1 alike, at the mean of its rates."""

        def readout(qubit: int) -> np.ndarray:
            return np.r_[0.5, self.zero_effect(qubit)[1:]]

        return self.with_errors("symmetric", zero_effect=readout)

    def twirled(self) -> "NoiseSource":
        """The same machine with its two-qubit gates and its measurements twirled.

        Random Paulis around a layer average its noise, and that of the qubits which wait for it,
        to the diagonal of the PTM. So a rotation by θ becomes a Pauli error of chance sin²(θ/2).
        """

        def gate_noise(name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
            noise = self.gate_noise(name, qubits)
            return _pauli_part(noise) if len(qubits) == 2 else noise

        return self.with_symmetric_readout().with_errors(
            "twirled",
            gate_noise=gate_noise,
            idle_noise=lambda qubit, seconds: _pauli_part(self.idle_noise(qubit, seconds)),
        )


def describe_noise(description: dict[str, Any]) -> str:
    date = description.get("calibrated")
    return description["name"] + (f" as calibrated on {date}" if date else "")


def _pauli_part(ptm: np.ndarray | None) -> np.ndarray | None:
    return None if ptm is None else np.diag(ptm.diagonal())
