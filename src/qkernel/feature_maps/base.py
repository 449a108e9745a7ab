"""What every feature map provides, and how its circuit is read."""

import copy
import re
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, Self

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, Operation, Parameter
from qiskit.circuit.library import UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford
from sklearn.base import BaseEstimator

from qkernel.errors import InputError
from qkernel.storage import content_hash


class FeatureMap(BaseEstimator, ABC):
    """One unbound circuit U, and a function from rows to its parameter values."""

    @property
    def normalises_rows(self) -> bool:
        """Whether only a row's direction is encoded, so bandwidth and centring do not apply."""
        return False

    @abstractmethod
    def build(self, n_features: int) -> QuantumCircuit:
        """The unbound circuit for rows of this width."""

    def n_qubits(self, n_features: int) -> int:
        """The qubits that the circuit acts on, found without building it."""
        return n_features

    def parameter_values(self, X: np.ndarray) -> np.ndarray:
        """One row of values per row of `X`, in the order of `natural_parameters`."""
        return X

    def weight_values(self, n_features: int) -> np.ndarray:
        """The weights that training may change. They enter through `parameter_values`."""
        return np.empty(0)

    def weight_names(self, n_features: int) -> list[str]:
        return [f"weights[{i}]" for i in range(len(self.weight_values(n_features)))]

    def with_weights(self, values: np.ndarray) -> Self:
        """A copy with other `weight_values`."""
        twin = copy.copy(self)
        twin.weights = values
        return twin

    def circuit_hash(self, n_features: int) -> str:
        """`circuit_hash` of the circuit, which for a small job costs more than simulating it."""
        # Only for our own maps with plain options is it known that nothing else counts.
        is_ours = type(self).__module__.startswith(__package__)
        options = {k: tuple(v) if type(v) is list else v for k, v in vars(self).items()}
        if is_ours and all(map(_is_plain, options.values())):
            return _remembered_hash(type(self), n_features, **options)
        return circuit_hash(self.build(n_features))


def _is_plain(value: object) -> bool:
    if type(value) is tuple:
        return all(type(item) is str for item in value)
    return isinstance(value, str | int | float | None)


@lru_cache(maxsize=256, typed=True)
def _remembered_hash(map_class: type[FeatureMap], n_features: int, /, **options: object) -> str:
    return circuit_hash(map_class(**options).build(n_features))


def describe_map(feature_map: FeatureMap, n_features: int) -> dict[str, Any]:
    options: dict[str, Any] = {
        k: v for k, v in feature_map.get_params().items() if isinstance(v, str | int | float)
    }
    # The hash tells apart maps that differ in a way that these options do not show.
    circuit = feature_map.circuit_hash(n_features)
    weights = feature_map.weight_values(n_features).tolist()
    options |= {"weights": weights} if weights else {}
    return {"name": type(feature_map).__name__, "options": options, "circuit_hash": circuit}


def checked_weights(weights: Any, default: np.ndarray) -> np.ndarray:
    values = default if weights is None else np.asarray(weights, dtype=np.float64)
    if values.shape != default.shape or not np.isfinite(values).all():
        raise InputError(f"weights must be {len(default)} finite numbers, got {weights!r}")
    return values


def natural_parameters(circuit: QuantumCircuit) -> list[Parameter]:
    """The parameters by name, with numbers compared as numbers: `x2` before `x10`."""

    def key(parameter: Parameter) -> list[str | int]:
        pieces = re.split(r"(\d+)", parameter.name)
        return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]

    return sorted(circuit.parameters, key=key)


def active_qubits(*circuits: QuantumCircuit) -> list[int]:
    """The indices of the qubits on which any of the circuits has a gate."""
    return sorted(
        {
            circuit.find_bit(qubit).index
            for circuit in circuits
            for qubit in {
                q for item in circuit.data if not item.is_directive() for q in item.qubits
            }
        }
    )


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
    # Finding a unitary's definition is slow.
    definition = None if isinstance(operation, UnitaryGate) else definition_of(operation)
    if definition is not None:
        return circuit_hash(definition)
    if hasattr(operation, "__array__") and not operation.is_parameterized():
        return content_hash(operation.to_matrix())
    return operation.name
