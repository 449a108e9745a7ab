"""Fit circuits to a machine: a measured one, or the two halves of a kernel entry."""

import logging
import os
from collections import Counter
from dataclasses import dataclass
from typing import Any

from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.transpiler import CouplingMap, Target, TranspilerError

from qkernel.errors import InputError
from qkernel.feature_maps.circuits import (
    MIDDLE,
    active_qubits,
    natural_parameters,
    placed_instructions,
    qubits_to_read,
    with_vector,
)
from qkernel.feature_maps.unrolling import unrolled
from qkernel.noise.source import NoiseSource

OPTIMIZATION_LEVEL = 2
_TRANSPILER_SEED = 0

_log = logging.getLogger(__name__)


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
        circuit.compose(with_vector(self.forward, self.parameters, vector[:width]), inplace=True)
        circuit.barrier(self.qubits, label=MIDDLE)
        circuit.compose(with_vector(self.backward, self.parameters, vector[width:]), inplace=True)
        circuit.barrier(self.qubits)
        circuit.global_phase = 0
        circuit.measure(self.measured, bits)
        return circuit


def transpile_for(circuit: QuantumCircuit, source: NoiseSource) -> QuantumCircuit:
    """A measured circuit in the machine's own gates.

    Routing is kept from drawing in spare qubits: each makes a forecast four times slower.
    """
    circuit = unrolled(circuit)
    options = _options(circuit, source)
    native = _transpile(circuit, source, options)
    is_placed = "initial_layout" in options or "target" not in options
    if is_placed or len(active_qubits(native)) <= circuit.num_qubits:
        return native
    patch = _busiest_patch(native, circuit.num_qubits)
    if patch is None:
        return native
    couplers = options["target"].build_coupling_map().reduce(patch)
    within = _transpile(circuit, source, {"coupling_map": couplers}).layout.initial_index_layout()
    return _transpile(circuit, source, options | {"initial_layout": [patch[i] for i in within]})


def transpile_halves(circuit: QuantumCircuit, source: NoiseSource) -> Halves:
    """A feature map and its inverse in the machine's own gates."""
    circuit = unrolled(circuit)
    options = _options(circuit, source)
    read = qubits_to_read(circuit)
    # Measurements make the layout avoid qubits that read badly.
    measuring = circuit.copy()
    bits = ClassicalRegister(len(read))
    measuring.add_register(bits)
    measuring.barrier()
    measuring.measure(read, bits)
    routed = _transpile(measuring, source, options)
    forward = QuantumCircuit(routed.qubits)
    for item in routed.data:
        if item.name != "measure":
            forward.append(item)

    # Inverting the routed circuit also undoes its swaps, so the halves meet without more.
    in_place = options | {"routing_method": "none", "optimization_level": 1}
    if routed.layout:
        in_place["initial_layout"] = list(range(forward.num_qubits))
        places = routed.layout.initial_index_layout()
        read = [places[qubit] for qubit in read]
    backward = _transpile(forward.inverse(), source, in_place)
    return Halves(forward, backward, read, natural_parameters(circuit))


def keeps_its_qubits(circuit: QuantumCircuit, source: NoiseSource) -> bool:
    """Whether a layout is given, or the circuit is laid out for the machine already."""
    return "initial_layout" in _options(circuit, source, is_quiet=True)


def _options(
    circuit: QuantumCircuit, source: NoiseSource, *, is_quiet: bool = False
) -> dict[str, Any]:
    """The machine's, under which a circuit that is already laid out for it keeps its qubits."""
    options = source.transpiler_options(circuit)
    target = options.get("target")
    if target is None or "initial_layout" in options:
        return options
    is_chip_wide = len(active_qubits(circuit)) < circuit.num_qubits == target.num_qubits
    if circuit.layout is None and not is_chip_wide:
        return options
    if _lies_on_couplers(circuit, target):
        return options | {"initial_layout": list(range(circuit.num_qubits))}
    if circuit.layout is not None and not is_quiet:
        _log.warning(
            "the circuit is laid out on couplers that %s lacks, or that are dead; placing it anew",
            source.description["name"],
        )
    return options


def _lies_on_couplers(circuit: QuantumCircuit, target: Target) -> bool:
    couplers = _working_couplers(target)
    if couplers is None:
        return True
    pairs = {frozenset(pair) for pair in couplers.get_edges()}
    joined = (frozenset(qubits) for _, qubits in placed_instructions(circuit) if len(qubits) > 1)
    return pairs.issuperset(joined)


def _working_couplers(target: Target) -> CouplingMap | None:
    """None if all qubits are coupled."""
    if not any(getattr(gate, "num_qubits", 0) == 2 for gate in target.operations):
        return CouplingMap()
    return target.build_coupling_map()


def _busiest_patch(native: QuantumCircuit, size: int) -> list[int] | None:
    """So many connected qubits, grown from the busiest; none if the circuit is in parts."""
    pairs = [set(qubits) for _, qubits in placed_instructions(native) if len(qubits) == 2]
    uses = Counter(qubit for pair in pairs for qubit in pair)
    patch = {max(uses, key=uses.__getitem__)}
    while len(patch) < size:
        neighbours = {qubit for pair in pairs if pair & patch for qubit in pair} - patch
        if not neighbours:
            return None
        patch.add(max(sorted(neighbours), key=uses.__getitem__))
    return sorted(patch)


def _transpile(
    circuit: QuantumCircuit, source: NoiseSource, options: dict[str, Any]
) -> QuantumCircuit:
    defaults = {"optimization_level": OPTIMIZATION_LEVEL, "seed_transpiler": _TRANSPILER_SEED}
    try:
        return transpile(circuit, **defaults | options)
    except TranspilerError as error:
        cause = _too_few_couplers(circuit, options.get("target")) or error.message
        name = source.description["name"]
        raise InputError(f"cannot fit the circuit to {name}: {cause}") from error


def _too_few_couplers(circuit: QuantumCircuit, target: Target | None) -> str | None:
    couplers = None if target is None else _working_couplers(target)
    if couplers is None or not circuit.num_nonlocal_gates():
        return None
    largest = max((part.size() for part in couplers.connected_components()), default=1)
    if largest >= circuit.num_qubits:
        return None
    return (
        f"it entangles {circuit.num_qubits} qubits, but the couplers that are not dead in this "
        f"calibration join at most {largest}; choose another device, or use fewer features"
    )


def _transpile_on_one_thread() -> None:
    """Qiskit's pool of threads does not survive a fork, and a child would wait for it forever."""
    os.environ["QISKIT_IN_PARALLEL"] = "TRUE"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_transpile_on_one_thread)
