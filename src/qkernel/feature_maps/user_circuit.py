"""A user's own circuit as a feature map."""

import io
from contextlib import redirect_stderr
from pathlib import Path

from qiskit import QuantumCircuit

from qkernel.feature_maps.base import FeatureMap, active_qubits
from qkernel.feature_maps.named import ZZMap


class CircuitMap(FeatureMap):
    """Any parameterised circuit. Column i feeds parameter i in natural order (`x2`, `x10`).

    Measurements at the very end are ignored. A kernel also takes the bare circuit.
    """

    def __init__(self, circuit: QuantumCircuit) -> None:
        self.circuit = circuit

    def build(self, n_features: int) -> QuantumCircuit:
        if not isinstance(self.circuit, QuantumCircuit):
            raise ValueError(f"circuit must be a QuantumCircuit, got {self.circuit!r}")
        if self.circuit.num_parameters != n_features:
            raise ValueError(
                f"the circuit has {self.circuit.num_parameters} parameter(s), but the data has "
                f"{n_features} feature(s); each parameter takes one column"
            )
        if self.circuit.num_clbits:
            return self.circuit.remove_final_measurements(inplace=False)
        return self.circuit

    def n_qubits(self, n_features: int) -> int:
        return len(active_qubits(self.build(n_features)))


def as_feature_map(feature_map: FeatureMap | QuantumCircuit | None) -> FeatureMap:
    """The map that a kernel's `feature_map` argument stands for."""
    if feature_map is None:
        return ZZMap()
    if isinstance(feature_map, QuantumCircuit):
        return CircuitMap(feature_map)
    if not isinstance(feature_map, FeatureMap):
        raise ValueError(
            f"feature_map must be a map such as ZZMap() or a QuantumCircuit, got {feature_map!r}"
        )
    return feature_map


def load_circuit(path: Path) -> QuantumCircuit:
    """Read one circuit from a QPY (`.qpy`) or OpenQASM 3 file."""
    from qiskit import qasm3, qpy

    # The OpenQASM parser prints where it failed, and raises without saying.
    with path.open("rb") as file, redirect_stderr(io.StringIO()) as printed:
        try:
            if path.suffix.lower() == ".qpy":
                circuits = qpy.load(file)
            else:
                circuits = [qasm3.loads(file.read().decode("utf-8-sig"))]
        except Exception as error:  # the parsers share no base class
            cause = printed.getvalue() or str(error) or "syntax error"
            raise ValueError(f"cannot read {path} as OpenQASM 3 or .qpy: {cause}") from error
    if len(circuits) != 1:
        raise ValueError(f"{path} holds {len(circuits)} circuits; save exactly one")
    return circuits[0]
