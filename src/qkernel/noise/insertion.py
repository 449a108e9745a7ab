"""The one pass that writes a machine's noise into a circuit. Engines see nothing else of it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Instruction, Parameter

from qkernel.errors import InputError
from qkernel.feature_maps.circuits import placed_instructions, readout_layout
from qkernel.noise.channels import readout_ptm, zero_effect
from qkernel.noise.source import NoiseSource


class Channel(Instruction):
    """A quantum channel in a circuit, for simulation only.

    Its PTM is the product, first to last, of `parts[0] + cos(angle)·parts[1]` for each factor.
    Without an angle, each factor has only its first part.
    """

    def __init__(self, factors: Sequence[np.ndarray], angle: Parameter | None = None) -> None:
        n_qubits = factors[0].shape[-1].bit_length() // 2
        super().__init__("channel", n_qubits, 0, [] if angle is None else [angle])
        self.factors = factors


def with_noise(circuit: QuantumCircuit, source: NoiseSource) -> QuantumCircuit:
    """A native circuit with a `Channel` after each noisy gate and before each measurement."""

    @cache
    def channel(name: str, qubits: tuple[int, ...]) -> Channel | None:
        if name == "measure":
            return Channel([readout_ptm(source.zero_effect(*qubits))[None]])
        ptm = source.gate_noise(name, qubits)
        return None if ptm is None else Channel([ptm[None]])

    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    noisy = circuit.copy_empty_like()
    for item in circuit.data:
        steps = [item]
        if not item.is_directive():
            noise = channel(item.name, tuple(index[qubit] for qubit in item.qubits))
            if noise is not None:
                steps.append(CircuitInstruction(noise, item.qubits))
        for step in reversed(steps) if item.name == "measure" else steps:
            noisy._append(step)
    return noisy


def require_noise(circuit: QuantumCircuit, source: NoiseSource) -> None:
    """A "noisy" result that silently equals the exact one is a mistake in the set-up."""
    gates = {(name, qubits) for name, qubits in placed_instructions(circuit) if name != "measure"}
    measured = readout_layout(circuit)
    if any(source.gate_noise(*gate) is not None for gate in gates):
        return
    if any((source.zero_effect(qubit) != zero_effect(1, 0)).any() for qubit in measured):
        return
    raise InputError(
        f"{source.description['name']} puts no error on this circuit, which runs as "
        f"{', '.join(sorted({name for name, _ in gates}))} on qubits {measured}; "
        "attach errors to those gates, or leave out the noise"
    )
