"""Any unitary circuit as three kinds of gate, of which only one depends on the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import pi
from typing import TypeAlias

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Instruction, Operation, ParameterExpression
from qiskit.circuit.library import CXGate, PauliEvolutionGate, SXGate
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler.passes import HighLevelSynthesis

from qkernel.errors import InputError
from qkernel.feature_maps.base import definition_of

Angle: TypeAlias = "ParameterExpression | float"

# Decomposing a matrix into CX gates is approximate, so one is used whole while it is small.
_WIDEST_MATRIX = 8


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
        if item.name not in ("barrier", "delay", "global_phase", "id"):
            yield from decompose(item.operation, tuple(renamed[qubit] for qubit in item.qubits))


def require_only_gates(circuit: QuantumCircuit) -> None:
    """Refuse by name what a noisy feature map cannot hold, as the transpiler would not."""
    for _ in elementary_gates(circuit, range(circuit.num_qubits)):
        pass
    if "delay" in circuit.count_ops():
        raise InputError("the feature map contains 'delay', and idle noise is not simulated")


def decompose(operation: Operation, qubits: tuple[int, ...]) -> Iterator[Elementary]:
    """One operation up to a global phase."""
    if not isinstance(operation, Instruction):  # a Clifford, or an annotated operation
        holder = QuantumCircuit(len(qubits))
        holder.append(operation, holder.qubits)
        yield from elementary_gates(HighLevelSynthesis(qubits_initially_zero=False)(holder), qubits)
        return
    # A custom gate may borrow a standard gate's name, so names count only with the class.
    standard = operation.base_class.__module__.startswith("qiskit.circuit.library.standard_gates")
    name = operation.name if standard else None
    angles = [_plain(parameter) for parameter in operation.params] if standard else []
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
    else:
        yield from elementary_gates(_definition(operation), qubits)


_FIXED_PHASES = {"z": pi, "s": pi / 2, "sdg": -pi / 2, "t": pi / 4, "tdg": -pi / 4}
# These define themselves by CX and phase gates, which the statevector engine merges.
_CX_AND_PHASES = {"swap", "dcx", "cs", "csdg", "cp", "cu1", "crz", "rzz"}


def _plain(angle: Angle) -> Angle:
    return angle if _is_unbound(angle) else float(angle)


def _is_unbound(parameter: object) -> bool:
    return bool(getattr(parameter, "parameters", None))


def _has_useful_matrix(operation: Instruction, standard_name: str | None) -> bool:
    if not isinstance(operation, Gate) or any(map(_is_unbound, operation.params)):
        return False
    if standard_name is not None:
        small = operation.num_qubits <= 4 and standard_name not in _CX_AND_PHASES
    else:
        small = operation.num_qubits <= _WIDEST_MATRIX
    return small and hasattr(operation, "__array__")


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


def _definition(operation: Instruction) -> QuantumCircuit:
    definition = definition_of(operation)
    if definition is None:
        hint = "; for amplitude encoding use AmplitudeMap" if "Init" in operation.name else ""
        raise InputError(
            f"the feature map contains '{operation.name}', but it must be made of gates "
            f"that can be inverted{hint}"
        )
    if isinstance(operation, PauliEvolutionGate) and not _terms_commute(operation):
        raise InputError(
            "the feature map contains a 'PauliEvolution' of terms that do not commute, which a "
            "circuit only approximates; decompose() it to choose that approximation"
        )
    return definition


def _terms_commute(evolution: PauliEvolutionGate) -> bool:
    operators = evolution.operator if isinstance(evolution.operator, list) else [evolution.operator]
    total = SparsePauliOp.sum(
        [
            op if isinstance(op, SparsePauliOp) else SparsePauliOp.from_sparse_observable(op)
            for op in operators
        ]
    )
    return len(total.group_commuting()) <= 1
