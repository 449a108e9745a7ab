"""The one form that every kind of noise is brought into."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit import QuantumCircuit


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
