"""A user's own circuit as a feature map."""

import io
from collections.abc import Iterable, Mapping
from contextlib import redirect_stderr
from pathlib import Path
from typing import Self

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Barrier, Measure, Parameter, Qubit

from qkernel.checks import check_number
from qkernel.errors import InputError
from qkernel.feature_maps.base import FeatureMap
from qkernel.feature_maps.circuits import active_qubits, natural_parameters
from qkernel.feature_maps.named import ZZMap


class CircuitMap(FeatureMap):
    """Any parameterised circuit. Column i feeds parameter i in natural order (`x2`, `x10`).

    Measurements at the very end are ignored. A kernel also takes the bare circuit.

    Args:
        circuit: Made of gates, after any leading `initialize`. If it is already laid out for a
            device, it keeps its qubits there.
        weights: The parameters that are weights and take no column: a dict from each, or its
            name, to its value, or a list of those that start at 1.

    >>> circuit = QuantumCircuit(1)
    >>> _ = circuit.ry(Parameter("w") * Parameter("x"), 0)
    >>> CircuitMap(circuit, weights={"w": 0.5}).n_features
    1
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        weights: Mapping[Parameter | str, float] | Iterable[Parameter | str] | None = None,
    ) -> None:
        self.circuit = circuit
        self.weights = weights

    @property
    def n_features(self) -> int:
        if not isinstance(self.circuit, QuantumCircuit):
            raise InputError(f"circuit must be a QuantumCircuit, got {self.circuit!r}")
        return self.circuit.num_parameters - len(self._weights())

    def build(self, n_features: int) -> QuantumCircuit:
        if self.n_features != n_features:
            besides = " beside its weights" if self.weights else ""
            raise InputError(
                f"the circuit has {self.n_features} parameter(s){besides}, but the data has "
                f"{n_features} feature(s); each parameter takes one column"
            )
        if not self.circuit.num_clbits:
            return self.circuit
        return _without_final_measurements(self.circuit)

    def parameter_values(self, X: np.ndarray) -> np.ndarray:
        weights = self._weights()
        if not weights:
            return X
        names = [parameter.name for parameter in natural_parameters(self.circuit)]
        values = np.tile([weights.get(name, 0.0) for name in names], (len(X), 1))
        values[:, [name not in weights for name in names]] = X
        return values

    def weight_values(self, n_features: int) -> np.ndarray:
        return np.array(list(self._weights().values()))

    def weight_names(self, n_features: int) -> list[str]:
        return list(self._weights())

    def with_weights(self, values: np.ndarray) -> Self:
        return type(self)(self.circuit, dict(zip(self._weights(), values.tolist(), strict=True)))

    def _weights(self) -> dict[str, float]:
        if self.weights is None:
            return {}
        given = [self.weights] if isinstance(self.weights, Parameter | str) else self.weights
        given = given if isinstance(given, Mapping) else dict.fromkeys(given, 1)
        weights = {str(name): check_number(f"the weight {name}", v) for name, v in given.items()}
        for name in weights:
            if not self.circuit.has_parameter(name):
                raise InputError(f"weights must list parameters of the circuit, got {name!r}")
        return weights

    def n_qubits(self, n_features: int) -> int:
        return len(active_qubits(self.build(n_features)))


def _without_final_measurements(circuit: QuantumCircuit) -> QuantumCircuit:
    """Qiskit's own method would also drop a gate that is only named `barrier` or `measure`."""
    kept = []
    used_later: set[Qubit] = set()
    for item in reversed(circuit.data):
        is_final = used_later.isdisjoint(item.qubits)
        if not (is_final and isinstance(item.operation, Barrier | Measure)):
            kept.append(item)
            used_later.update(item.qubits)
    clbits = circuit.clbits if any(item.clbits for item in kept) else []  # refused later, by name
    result = QuantumCircuit(circuit.qubits, clbits, global_phase=circuit.global_phase)
    result._layout = circuit.layout  # it has no setter
    for item in reversed(kept):
        result.append(item)
    return result


def as_feature_map(feature_map: FeatureMap | QuantumCircuit | None) -> FeatureMap:
    """The map that a kernel's `feature_map` argument stands for."""
    if feature_map is None:
        return ZZMap()
    if isinstance(feature_map, QuantumCircuit):
        return CircuitMap(feature_map)
    if not isinstance(feature_map, FeatureMap):
        raise InputError(
            f"feature_map must be a map such as ZZMap() or a QuantumCircuit, got {feature_map!r}"
        )
    return feature_map


def load_circuit(path: Path) -> QuantumCircuit:
    """Read one circuit from a QPY (`.qpy`) or OpenQASM 3 file."""
    from qiskit import qpy

    from qkernel.feature_maps.qasm import parse_qasm

    is_qpy = path.suffix.lower() == ".qpy"
    # The OpenQASM parser prints where it failed, and raises without saying.
    with path.open("rb") as file, redirect_stderr(io.StringIO()) as printed:
        try:
            circuits = qpy.load(file) if is_qpy else [parse_qasm(file.read().decode("utf-8-sig"))]
        except Exception as error:  # the parsers share no base class
            cause = printed.getvalue() or str(error) or "syntax error"
            advice = "" if is_qpy else "; QPY (qiskit.qpy.dump) holds any Qiskit circuit"
            raise InputError(
                f"cannot read {path} as OpenQASM 3 or .qpy: {cause.strip().rstrip('.')}{advice}"
            ) from error
    if len(circuits) != 1:
        raise InputError(f"{path} holds {len(circuits)} circuits; save exactly one")
    return circuits[0]
