"""The one form that every kind of noise is brought into."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qkernel.storage import content_hash


@dataclass(frozen=True)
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

    def with_transpiler(self, level: int, layout: tuple[int, ...] | None = None) -> "NoiseSource":
        """The same machine, with another optimization level or a fixed layout."""

        def options(circuit: QuantumCircuit) -> dict[str, Any]:
            if layout and not len(set(layout)) == len(layout) == circuit.num_qubits:
                raise ValueError(
                    f"layout must list {circuit.num_qubits} different qubits, got {list(layout)}"
                )
            placement = {"initial_layout": list(layout)} if layout else {}
            return self.transpiler_options(circuit) | {"optimization_level": level} | placement

        return replace(self, key=content_hash(self.key, level, layout), transpiler_options=options)


def describe_noise(description: dict[str, Any]) -> str:
    date = description.get("calibrated")
    return description["name"] + (f" as calibrated on {date}" if date else "")
