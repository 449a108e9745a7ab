"""Reading a Qiskit circuit: its parameters, qubits and hash."""

import re
from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, Operation, Parameter
from qiskit.circuit.library import HamiltonianGate, UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford

from qkernel.errors import InputError
from qkernel.storage import content_hash

MIDDLE = "uncompute"
"""The label of the barrier between U(x) and U(y)†."""


def natural_parameters(circuit: QuantumCircuit) -> list[Parameter]:
    """The parameters by name, with numbers compared as numbers: `x2` before `x10`."""
    return sorted(circuit.parameters, key=lambda parameter: natural_key(parameter.name))


def natural_key(name: str) -> list[str | int]:
    pieces = re.split(r"(\d+)", name)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]


def with_vector(
    circuit: QuantumCircuit, parameters: Sequence[Parameter], elements: Sequence[Parameter]
) -> QuantumCircuit:
    """A copy with the elements of a vector in place of these parameters, and no global phase."""
    copy = circuit.copy()
    copy.global_phase = 0  # there Qiskit cannot replace a parameter by another of its name
    copy.assign_parameters(dict(zip(parameters, elements, strict=True)), inplace=True, strict=False)
    return copy


def active_qubits(*circuits: QuantumCircuit) -> list[int]:
    """The indices of the qubits on which any of the circuits has a gate."""
    indices: set[int] = set()
    for circuit in circuits:
        qubits = {q for item in circuit.data if not item.is_directive() for q in item.qubits}
        indices.update(circuit.find_bit(qubit).index for qubit in qubits)
    return sorted(indices)


def qubits_to_read(feature_map: QuantumCircuit) -> list[int]:
    """A kernel measures the active qubits only."""
    qubits = active_qubits(feature_map)
    if not qubits:
        raise InputError("the feature map has no gates, so there is nothing to measure")
    return qubits


def placed_instructions(circuit: QuantumCircuit) -> list[tuple[str, tuple[int, ...]]]:
    """The name and qubit indices of everything but barriers."""
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    items = (item for item in circuit.data if not item.is_directive())
    return [(item.name, tuple(index[qubit] for qubit in item.qubits)) for item in items]


def readout_layout(circuit: QuantumCircuit) -> list[int]:
    """The measured qubits, in the order of the bits that they are read into."""
    qubit_of = {
        circuit.find_bit(item.clbits[0]).index: circuit.find_bit(item.qubits[0]).index
        for item in circuit.data
        if item.name == "measure"
    }
    return [qubit_of[bit] for bit in sorted(qubit_of)]


def circuit_hash(circuit: QuantumCircuit) -> str:
    """A hash of what the circuit does, the same for equal circuits that were built apart."""
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    gates = [
        (
            item.name if item.is_standard_gate() else _operation_hash(item.operation),
            [index[qubit] for qubit in item.qubits],
            [str(parameter) for parameter in item.params],
        )
        for item in circuit.data
    ]
    return content_hash(circuit.num_qubits, [p.name for p in circuit.parameters], gates)


def definition_of(operation: Operation) -> QuantumCircuit | None:
    try:
        return getattr(operation, "definition", None)
    except QiskitError:  # some can be defined only once their parameters are bound
        return None


def _operation_hash(operation: Operation) -> str:
    """A custom gate's name says nothing of its content."""
    if isinstance(operation, AnnotatedOperation):
        return content_hash(operation.modifiers, _operation_hash(operation.base_op))
    if isinstance(operation, Clifford):
        return content_hash(operation.tableau)
    if isinstance(operation, HamiltonianGate) and operation.is_parameterized():
        return content_hash("hamiltonian", np.asarray(operation.params[0]))
    # Finding a unitary's definition is slow.
    definition = None if isinstance(operation, UnitaryGate) else definition_of(operation)
    if definition is not None:
        return circuit_hash(definition)
    if hasattr(operation, "__array__") and not operation.is_parameterized():
        return content_hash(operation.to_matrix())
    return operation.name
