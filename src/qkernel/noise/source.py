"""The one form that every kind of noise is brought into."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from scipy.linalg import fractional_matrix_power

from qkernel.checks import check_number
from qkernel.errors import InputError
from qkernel.noise.channels import zero_effect
from qkernel.storage import content_hash


@dataclass(frozen=True)
class NoiseSource:
    """A noisy machine: the circuits it runs, and what goes wrong in them."""

    description: dict[str, Any] = field(compare=False)
    """Plain data for reports, with a `name`."""
    key: str
    """A hash of the content; equal keys mean equal noise."""
    transpiler_options: Callable[[QuantumCircuit], dict[str, Any]] = field(compare=False)
    """The arguments of `qiskit.transpile` that fit a circuit to the machine."""
    gate_noise: Callable[[str, tuple[int, ...]], np.ndarray | None] = field(compare=False)
    """The PTM that follows a gate on these qubits, if any."""
    zero_effect: Callable[[int], np.ndarray] = field(compare=False)
    """The Pauli coefficients of a qubit's "0 was read" operator."""

    def with_transpiler(self, level: int, layout: tuple[int, ...] | None = None) -> "NoiseSource":
        """The same machine, with another optimization level or a fixed layout."""

        def options(circuit: QuantumCircuit) -> dict[str, Any]:
            if layout and not len(set(layout)) == len(layout) == circuit.num_qubits:
                raise InputError(
                    f"layout must list {circuit.num_qubits} different qubits, got {list(layout)}"
                )
            placement = {"initial_layout": list(layout)} if layout else {}
            return self.transpiler_options(circuit) | {"optimization_level": level} | placement

        return replace(self, key=content_hash(self.key, level, layout), transpiler_options=options)

    def misread(self, qubits: Iterable[int]) -> np.ndarray:
        """Each qubit's chances of reading 0 as 1, and 1 as 0."""
        mean, _, _, contrast = np.transpose([self.zero_effect(qubit) for qubit in qubits])
        return np.column_stack([1 - mean - contrast, mean - contrast]).round(15).clip(0, 1)

    def scaled(self, strength: float) -> "NoiseSource":
        """The same machine and circuits, with each error acting `strength` times over."""
        if check_number("the noise strength", strength, low=0) == 1:
            return self

        @cache
        def gate_noise(name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
            noise = self.gate_noise(name, qubits)
            return None if noise is None else fractional_matrix_power(noise, strength).real

        def readout(qubit: int) -> np.ndarray:
            (misread,) = self.misread([qubit])
            if total := misread.sum():
                misread *= (1 - max(0, 1 - total) ** strength) / total
            return zero_effect(1 - misread[0], misread[1])

        name = f"{strength:g} × {self.description['name']}"
        description, key = self.description | {"name": name}, content_hash(self.key, strength)
        return NoiseSource(description, key, self.transpiler_options, gate_noise, readout)


def describe_noise(description: dict[str, Any]) -> str:
    date = description.get("calibrated")
    return description["name"] + (f" as calibrated on {date}" if date else "")
