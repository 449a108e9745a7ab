"""The two native circuits whose composition measures a kernel entry."""

from dataclasses import dataclass

from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.transpiler import TranspilerError

from qkernel.feature_maps.base import natural_parameters
from qkernel.noise.source import NoiseSource

_OPTIMIZATION_LEVEL = 2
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


def transpile_halves(circuit: QuantumCircuit, source: NoiseSource) -> Halves:
    # Measurements make the layout avoid qubits that read badly.
    probe = circuit.measure_all(inplace=False)
    options = {
        "optimization_level": _OPTIMIZATION_LEVEL,
        "seed_transpiler": _TRANSPILER_SEED,
        **source.transpiler_options(circuit),
    }
    try:
        routed = transpile(probe, **options)
        forward = QuantumCircuit(routed.qubits)
        for item in routed.data:
            if item.name != "measure":
                forward.append(item)
        # Inverting the routed circuit also undoes its swaps, so the halves meet without more.
        in_place = {"initial_layout": list(range(forward.num_qubits)), "routing_method": "none"}
        backward = transpile(forward.inverse(), **options | in_place | {"optimization_level": 1})
    except TranspilerError as error:
        name = source.description["name"]
        raise ValueError(f"cannot fit the feature map to {name}: {error.message}") from error
    if routed.layout is None:
        measured = list(range(circuit.num_qubits))
    else:
        measured = routed.layout.initial_index_layout(filter_ancillas=True)
    return Halves(forward, backward, measured, natural_parameters(circuit))
