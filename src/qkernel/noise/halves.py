"""The two native circuits whose composition measures a kernel entry."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.transpiler import TranspilerError

from qkernel.errors import InputError
from qkernel.feature_maps.base import active_qubits, natural_parameters, placed_instructions
from qkernel.noise.source import NoiseSource

OPTIMIZATION_LEVEL = 2
_TRANSPILER_SEED = 0


@dataclass(frozen=True)
class Halves:
    """k(x, y) is the chance that `measured` all read 0 after forward(x), then backward(y).

    The halves are transpiled apart and unbound, so nothing cancels between them.
    """

    forward: QuantumCircuit
    backward: QuantumCircuit
    measured: list[int]
    parameters: list[Parameter]
    """The parameters of both halves, in the order of the data's columns."""

    @property
    def qubits(self) -> list[int]:
        return sorted({*active_qubits(self.forward, self.backward), *self.measured})

    def joined(self) -> QuantumCircuit:
        """The measured circuit. Its parameter vector takes x and then y."""
        width = len(self.parameters)
        vector = ParameterVector("p", 2 * width)
        bits = ClassicalRegister(len(self.measured), "meas")
        circuit = QuantumCircuit(QuantumRegister(self.forward.num_qubits, "q"), bits)
        for half, values in [(self.forward, vector[:width]), (self.backward, vector[width:])]:
            renaming = dict(zip(self.parameters, values, strict=True))
            circuit.compose(half.assign_parameters(renaming, strict=False), inplace=True)
            circuit.barrier(self.qubits)
        circuit.global_phase = 0
        circuit.measure(self.measured, bits)
        return circuit


def transpile_for(circuit: QuantumCircuit, source: NoiseSource) -> QuantumCircuit:
    """Routing is kept from drawing in spare qubits: each makes a forecast four times slower."""
    options = source.transpiler_options(circuit)
    native = _transpile(circuit, source, options)
    is_placed = "initial_layout" in options or "target" not in options
    if is_placed or len(active_qubits(native)) <= circuit.num_qubits:
        return native
    pairs = [set(qubits) for _, qubits in placed_instructions(native) if len(qubits) == 2]
    uses = Counter(qubit for pair in pairs for qubit in pair)
    patch = {max(uses, key=uses.__getitem__)}
    while len(patch) < circuit.num_qubits:
        if not (neighbours := {qubit for pair in pairs if pair & patch for qubit in pair} - patch):
            return native  # the circuit is in separate parts
        patch.add(max(sorted(neighbours), key=uses.__getitem__))
    places = sorted(patch)
    couplers = options["target"].build_coupling_map().reduce(places)
    within = _transpile(circuit, source, {"coupling_map": couplers}).layout.initial_index_layout()
    return _transpile(circuit, source, options | {"initial_layout": [places[i] for i in within]})


def _transpile(
    circuit: QuantumCircuit, source: NoiseSource, options: dict[str, Any]
) -> QuantumCircuit:
    defaults = {"optimization_level": OPTIMIZATION_LEVEL, "seed_transpiler": _TRANSPILER_SEED}
    try:
        return transpile(circuit, **defaults | options)
    except TranspilerError as error:
        name = source.description["name"]
        raise InputError(f"cannot fit the circuit to {name}: {error.message}") from error


def transpile_halves(circuit: QuantumCircuit, source: NoiseSource) -> Halves:
    options = source.transpiler_options(circuit)
    # Measurements make the layout avoid qubits that read badly.
    read, measuring = active_qubits(circuit) or list(range(circuit.num_qubits)), circuit.copy()
    measuring.add_register(bits := ClassicalRegister(len(read)))
    measuring.barrier()
    measuring.measure(read, bits)
    routed = _transpile(measuring, source, options)
    forward = QuantumCircuit(routed.qubits)
    for item in routed.data:
        if item.name != "measure":
            forward.append(item)
    # Inverting the routed circuit also undoes its swaps, so the halves meet without more.
    in_place = {
        "initial_layout": list(range(forward.num_qubits)),
        "routing_method": "none",
        "optimization_level": 1,
    }
    backward = _transpile(forward.inverse(), source, options | in_place)
    places = routed.layout.initial_index_layout() if routed.layout else range(circuit.num_qubits)
    return Halves(forward, backward, [places[qubit] for qubit in read], natural_parameters(circuit))
