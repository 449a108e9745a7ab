"""The one pass that writes a machine's noise into a circuit. Engines see nothing else of it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Instruction, Parameter

from qkernel.errors import InputError
from qkernel.feature_maps.circuits import active_qubits, placed_instructions, readout_layout
from qkernel.noise.channels import readout_ptm, zero_effect
from qkernel.noise.source import NoiseSource

READOUT = "readout"
"""The label of the channel that stands for a qubit's misreading."""
_TIME_DIGITS = 15  # so that sums of the same durations in another order leave no wait


class Channel(Instruction):
    """A quantum channel in a circuit, for simulation only.

    Its PTM is the product, first to last, of `parts[0] + cos(angle)·parts[1]` for each factor.
    Without an angle, each factor has only its first part.
    """

    def __init__(
        self,
        factors: Sequence[np.ndarray],
        angle: Parameter | None = None,
        label: str | None = None,
    ) -> None:
        n_qubits = factors[0].shape[-1].bit_length() // 2
        super().__init__("channel", n_qubits, 0, [] if angle is None else [angle], label=label)
        self.factors = factors


def with_noise(circuit: QuantumCircuit, source: NoiseSource) -> QuantumCircuit:
    """A native circuit with a `Channel` after each noisy gate, wherever a qubit waits, and before
    each measurement."""

    @cache
    def after_gate(name: str, qubits: tuple[int, ...]) -> Channel | None:
        return _fixed(source.gate_noise(name, qubits))

    @cache
    def while_idle(qubit: int, seconds: float) -> Channel | None:
        return _fixed(source.idle_noise(qubit, seconds))

    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    noisy = circuit.copy_empty_like()

    def add(channel: Channel | None, qubits: Sequence[int]) -> None:
        if channel is not None:
            noisy._append(CircuitInstruction(channel, [circuit.qubits[q] for q in qubits]))

    for item, waits in zip(circuit.data, idle_times(circuit, source), strict=True):
        qubits = tuple(index[qubit] for qubit in item.qubits)
        if item.name == "measure":
            add(_fixed(readout_ptm(source.zero_effect(*qubits)), READOUT), qubits)
            noisy._append(item)
            continue
        noisy._append(item)
        if not item.is_directive():
            add(after_gate(item.name, qubits), qubits)
        for qubit, seconds in waits.items():
            add(while_idle(qubit, seconds), [qubit])
    return noisy


def idle_times(circuit: QuantumCircuit, source: NoiseSource) -> list[dict[int, float]]:
    """For each instruction, the seconds that its qubits then wait for their next one.

    Every instruction runs as late as it can, which is how IBM schedules.
    """
    if source.duration is None:
        return [{} for _ in circuit.data]
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    # Counted back from the end: when each qubit's next instruction starts.
    next_start = dict.fromkeys(active_qubits(circuit), 0.0)
    used_later: set[int] = set()
    waits = []
    for item in reversed(circuit.data):
        qubits = tuple(index[qubit] for qubit in item.qubits if index[qubit] in next_start)
        end = max((next_start[qubit] for qubit in qubits), default=0.0)
        gaps = {qubit: round(end - next_start[qubit], _TIME_DIGITS) for qubit in qubits}
        waits.append({qubit: gap for qubit, gap in gaps.items() if gap and qubit in used_later})
        if not item.is_directive():
            used_later.update(qubits)
        duration = 0.0 if item.is_directive() else source.duration(item.name, qubits)
        next_start.update(dict.fromkeys(qubits, end + duration))
    return waits[::-1]


def _fixed(ptm: np.ndarray | None, label: str | None = None) -> Channel | None:
    return None if ptm is None else Channel([ptm[None]], label=label)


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
