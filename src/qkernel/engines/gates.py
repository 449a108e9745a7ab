"""Any unitary circuit as three kinds of gate, of which only one depends on the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import pi
from typing import TypeAlias

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Barrier, Delay, Instruction
from qiskit.circuit.library import CXGate, SXGate

from qkernel.errors import InputError
from qkernel.feature_maps.angles import Angle
from qkernel.feature_maps.circuits import definition_of
from qkernel.feature_maps.unrolling import WIDEST_MATRIX, has_matrix

_STANDARD_GATES = "qiskit.circuit.library.standard_gates"
_FIXED_PHASES = {"z": pi, "s": pi / 2, "sdg": -pi / 2, "t": pi / 4, "tdg": -pi / 4}
# These define themselves by CX and phase gates, which the statevector engine merges.
_CX_AND_PHASES = {"swap", "dcx", "cs", "csdg", "cp", "cu1", "crz", "rzz"}
_WIDEST_STANDARD_MATRIX = 4


@dataclass(frozen=True)
class Fixed:
    qubits: tuple[int, ...]
    matrix: np.ndarray


@dataclass(frozen=True)
class Phase:
    """exp(i·angle) where an odd number of the qubits is 1. A circuit's own are on one qubit."""

    qubits: tuple[int, ...]
    angle: Angle


@dataclass(frozen=True)
class CX:
    qubits: tuple[int, int]

    @property
    def matrix(self) -> np.ndarray:
        return CXGate().to_matrix()


Elementary: TypeAlias = Fixed | Phase | CX


def elementary_gates(circuit: QuantumCircuit, qubits: Sequence[int]) -> Iterator[Elementary]:
    """The circuit up to a global phase, with its qubit i renamed `qubits[i]`."""
    renamed = dict(zip(circuit.qubits, qubits, strict=True))
    for item in circuit.data:
        if not isinstance(item.operation, Barrier | Delay):
            yield from decompose(item.operation, tuple(renamed[qubit] for qubit in item.qubits))


def require_only_gates(circuit: QuantumCircuit) -> None:
    """Refuse by name what a noisy feature map cannot hold, as the transpiler would not."""
    for _ in elementary_gates(circuit, range(circuit.num_qubits)):
        pass
    if "delay" in circuit.count_ops():
        raise InputError("the feature map contains 'delay', and idle noise is not simulated")


def decompose(operation: Instruction, qubits: tuple[int, ...]) -> Iterator[Elementary]:
    """One operation of an `unrolled` circuit, up to a global phase."""
    # A gate inside a library gate's definition may still borrow a standard gate's name.
    is_standard = operation.base_class.__module__.startswith(_STANDARD_GATES)
    name = operation.name if is_standard else None
    angles = [_plain(parameter) for parameter in operation.params] if is_standard else []
    if name in ("id", "global_phase"):
        return
    if name == "cx":
        yield CX((qubits[0], qubits[1]))
    elif name == "cz":
        yield from _controlled_z(*qubits)
    elif name in ("p", "rz", "u1"):
        yield Phase((qubits[0],), angles[0])
    elif name in _FIXED_PHASES:
        yield Phase((qubits[0],), _FIXED_PHASES[name])
    elif _has_useful_matrix(operation, name):
        yield Fixed(qubits, operation.to_matrix())
    elif name == "u":
        yield from _euler_rotation(qubits[0], *angles)
    elif (definition := definition_of(operation)) is not None:
        yield from elementary_gates(definition, qubits)
    else:
        hint = "; for amplitude encoding use AmplitudeMap" if "Init" in operation.name else ""
        raise InputError(
            f"the feature map contains '{operation.name}', but it must be made of gates "
            f"that can be inverted{hint}"
        )


def _plain(angle: Angle) -> Angle:
    return angle if getattr(angle, "parameters", None) else float(angle)


def _has_useful_matrix(operation: Instruction, standard_name: str | None) -> bool:
    if standard_name in _CX_AND_PHASES:
        return False
    widest = _WIDEST_STANDARD_MATRIX if standard_name else WIDEST_MATRIX
    return operation.num_qubits <= widest and has_matrix(operation)


def _controlled_z(first: int, second: int) -> Iterator[Elementary]:
    yield Phase((first,), pi / 2)
    yield Phase((second,), pi / 2)
    yield CX((first, second))
    yield Phase((second,), -pi / 2)
    yield CX((first, second))


def _euler_rotation(qubit: int, theta: Angle, phi: Angle, lam: Angle) -> Iterator[Elementary]:
    root_x = SXGate().to_matrix()
    yield Phase((qubit,), lam)
    yield Fixed((qubit,), root_x)
    yield Phase((qubit,), theta)
    yield Fixed((qubit,), root_x.conj().T)
    yield Phase((qubit,), phi)
