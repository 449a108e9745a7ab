"""The two circuits that kernels measure, each unbound and transpiled once for a machine."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import pi

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector

from qkernel.engines.gates import require_only_gates
from qkernel.feature_maps import FeatureMap
from qkernel.feature_maps.circuits import natural_parameters, qubits_to_read, with_vector
from qkernel.feature_maps.domain import domain_check
from qkernel.feature_maps.unrolling import unrolled
from qkernel.noise.halves import Halves, transpile_for, transpile_halves
from qkernel.noise.source import NoiseSource

# The polar angle and azimuth of X, Y and Z.
AXES = np.array([[pi / 2, 0], [pi / 2, pi / 2], [0, 0]])


@dataclass(frozen=True, eq=False)
class Template:
    """A map's circuit. Equal ones share whatever is transpiled and compiled for them."""

    feature_map: FeatureMap
    n_features: int
    is_paired: bool
    """Whether it runs U(x) and then U(y)†, or else U(x) and a turn to the axis that is read."""
    has_own_axes: bool = False
    """Whether each qubit turns to an axis of its own."""

    @cached_property
    def key(self) -> str:
        return self.feature_map.circuit_hash(self.n_features)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Template):
            return NotImplemented
        is_same_kind = self.is_paired == other.is_paired and self.has_own_axes == other.has_own_axes
        return is_same_kind and self.key == other.key

    def logical(self) -> QuantumCircuit:
        """U(x)."""
        circuit = unrolled(self.feature_map.build(self.n_features))
        if circuit.num_clbits:
            require_only_gates(circuit)
        return circuit


@lru_cache(maxsize=32)
def native_circuit(template: Template, source: NoiseSource | None) -> QuantumCircuit:
    """The measured circuit in the machine's gates. Its parameters belong to one vector."""
    if source and source.unchanged:
        return native_circuit(template, source.unchanged)
    circuit = template.logical()
    require_only_gates(circuit)
    if source is None and template.is_paired:
        read = qubits_to_read(circuit)
        return Halves(circuit, circuit.inverse(), read, natural_parameters(circuit)).joined()
    if source is None:
        return along_axis(circuit, template.has_own_axes)
    if template.is_paired:
        return transpile_halves(circuit, source).joined()
    return transpile_for(along_axis(circuit, template.has_own_axes), source)


@lru_cache(maxsize=32)
def row_check(template: Template) -> Callable[[np.ndarray], object] | None:
    """`domain_check` of the map."""
    if not template.feature_map.has_limited_domain(template.n_features):
        return None
    return domain_check(template.logical())


def along_axis(circuit: QuantumCircuit, has_own_axes: bool) -> QuantumCircuit:
    """The map, measured along the axis that two further parameters give, or two for each qubit."""
    qubits = qubits_to_read(circuit)
    groups = [[qubit] for qubit in qubits] if has_own_axes else [qubits]
    width = circuit.num_parameters
    vector = ParameterVector("p", width + 2 * len(groups))
    measured = with_vector(circuit, natural_parameters(circuit), vector[:width])
    bits = ClassicalRegister(len(qubits), "meas")
    measured.add_register(bits)
    for group, polar, azimuth in zip(groups, vector[width::2], vector[width + 1 :: 2], strict=True):
        measured.rz(-azimuth, group)
        measured.ry(-polar, group)
    measured.measure(qubits, bits)
    return measured


def along_axes(values: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Each row of a map's parameter values once for each row of `turns`, and with its angles."""
    return np.hstack([values.repeat(len(turns), axis=0), np.tile(turns, (len(values), 1))])


def row_parameters(
    template: Template, native: QuantumCircuit
) -> tuple[list[Parameter], list[Parameter]]:
    """What a row's values stand for in the native circuit, and what its partner's do."""
    width = template.logical().num_parameters
    # Transpiling removes a parameter that has no effect, and may remove them all.
    vector = list(native.parameters[0].vector) if native.parameters else []
    vector = vector or list(ParameterVector("p", 2 * width))
    if template.is_paired:
        return vector[:width], vector[width:]
    return vector, []


def added_parameters(native: QuantumCircuit, edited: QuantumCircuit) -> list[Parameter]:
    """Those that a variant has brought into the circuit, in their order."""
    known = set(native.parameters)
    return [parameter for parameter in edited.parameters if parameter not in known]
