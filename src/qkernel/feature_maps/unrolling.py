"""Replace users' own gates by what they do. Qiskit's transpiler would go by their names."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    CircuitError,
    CircuitInstruction,
    Gate,
    Instruction,
    Operation,
    Qubit,
    Reset,
)
from qiskit.circuit.library import HamiltonianGate, Initialize, PauliEvolutionGate, UnitaryGate
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler.passes import HighLevelSynthesis

from qkernel.errors import InputError
from qkernel.feature_maps.circuits import MIDDLE, active_qubits, definition_of

# Decomposing a matrix into CX gates is approximate, so one is used whole while it is small.
WIDEST_MATRIX = 8


def unrolled(circuit: QuantumCircuit) -> QuantumCircuit:
    """The same circuit, in which every gate is Qiskit's own, so that its name is true.

    The circuit starts from |0…0⟩, so a reset of an untouched qubit is left out. That makes a
    leading `initialize` a state preparation.
    """
    if all(item.is_standard_gate() and _is_qiskits(item.operation) for item in circuit.data):
        return circuit
    result = circuit.copy_empty_like()
    touched: set[Qubit] = set()
    for item in circuit.data:
        _append(result, item, touched)
    # What the circuit names stays part of it, even if it turns out to do nothing.
    for qubit in sorted(set(active_qubits(circuit)) - set(active_qubits(result))):
        result.id(qubit)
    for parameter in set(circuit.parameters) - set(result.parameters):
        result.global_phase += parameter - parameter
    return result


def _append(result: QuantumCircuit, item: CircuitInstruction, touched: set[Qubit]) -> None:
    if isinstance(item.operation, Reset) and touched.isdisjoint(item.qubits):
        return
    if isinstance(item.operation, Initialize) and not touched.isdisjoint(item.qubits):
        raise InputError(
            "the circuit contains 'initialize' after other gates, which resets their qubits; "
            "put it first, or use prepare_state"
        )
    if isinstance(item.operation, Barrier) and item.label == MIDDLE:  # engines would act on it
        item = item.replace(operation=Barrier(len(item.qubits)))
    parts = _parts(item.operation)
    if parts is None:
        result.append(item)
        if not item.is_directive():
            touched.update(item.qubits)
        return
    result.global_phase += parts.global_phase
    for part in parts.data:
        qubits = [item.qubits[parts.find_bit(qubit).index] for qubit in part.qubits]
        clbits = [item.clbits[parts.find_bit(clbit).index] for clbit in part.clbits]
        _append(result, part.replace(qubits=qubits, clbits=clbits), touched)


def _parts(operation: Operation) -> QuantumCircuit | None:
    """A circuit that does what the operation does; none if it can stay as it is."""
    if not isinstance(operation, Instruction):
        return _synthesised(operation)
    if isinstance(operation, HamiltonianGate) and operation.is_parameterized():
        return _in_eigenbasis(*operation.params)
    if isinstance(operation, PauliEvolutionGate):
        _require_commuting_terms(operation)
    if _is_qiskits(operation) and not isinstance(operation, Initialize):
        return None
    if has_matrix(operation) and operation.num_qubits <= WIDEST_MATRIX:
        return _holding(UnitaryGate(operation.to_matrix()))
    return definition_of(operation)


def has_matrix(operation: Instruction) -> bool:
    """Whether this is a gate that states its matrix, and depends on no data."""
    is_unbound = any(getattr(value, "parameters", None) for value in operation.params)
    return isinstance(operation, Gate) and hasattr(operation, "__array__") and not is_unbound


def _is_qiskits(operation: Instruction) -> bool:
    return operation.base_class.__module__.startswith("qiskit.circuit.library")


def _holding(operation: Operation) -> QuantumCircuit:
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.append(operation, circuit.qubits)
    return circuit


def _synthesised(operation: Operation) -> QuantumCircuit:
    """A Clifford, or a gate annotated with controls, powers or an inverse, as plain gates."""
    if isinstance(operation, AnnotatedOperation):
        base = _holding(operation.base_op)
        plain = unrolled(base)
        if plain is not base:
            operation = AnnotatedOperation(plain.to_gate(), operation.modifiers)
    try:
        return HighLevelSynthesis(qubits_initially_zero=False)(_holding(operation))
    except CircuitError as error:  # a fractional power of a gate that depends on the data, say
        raise InputError(f"cannot decompose a gate of the circuit: {error.message}") from error


def _in_eigenbasis(hamiltonian: np.ndarray, time: object) -> QuantumCircuit:
    """exp(−iHt) = V·exp(−iΛt)·V†, and the diagonal Λ is a sum of commuting Z strings."""
    energies, basis = np.linalg.eigh(hamiltonian)
    strings = SparsePauliOp.from_operator(np.diag(energies), atol=1e-14, rtol=0)
    circuit = _holding(UnitaryGate(basis.conj().T))
    circuit.append(PauliEvolutionGate(strings, time), circuit.qubits)
    circuit.unitary(basis, circuit.qubits)
    return circuit


def _require_commuting_terms(evolution: PauliEvolutionGate) -> None:
    operators = evolution.operator if isinstance(evolution.operator, list) else [evolution.operator]
    sums = [
        op if isinstance(op, SparsePauliOp) else SparsePauliOp.from_sparse_observable(op)
        for op in operators
    ]
    if len(SparsePauliOp.sum(sums).group_commuting()) > 1:
        raise InputError(
            "the feature map contains a 'PauliEvolution' of terms that do not commute, which a "
            "circuit only approximates; decompose() it to choose that approximation"
        )
