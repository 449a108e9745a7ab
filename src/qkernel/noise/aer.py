"""Noise from an Aer `NoiseModel`.

The model's private tables are read directly, as Aer's own `insert_noise` does: the public
`to_dict` expands every error of a device, where a kernel needs a few.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Gate
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import SuperOp
from qiskit.transpiler import CouplingMap, TranspilerError
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, PauliError, PauliLindbladError

from qkernel.errors import InputError
from qkernel.noise.backends import backend_source
from qkernel.noise.channels import superoperator_ptm, zero_effect
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash


def model_source(model: NoiseModel) -> NoiseSource:
    default, local = model._default_quantum_errors, model._local_quantum_errors
    readouts = {(): model._default_readout_error, **model._local_readout_errors}
    if any(len(qubits) > 1 for qubits in readouts):
        raise InputError("readout errors on several qubits at once are not supported")
    confusion = {
        qubits: error.probabilities.tolist() for qubits, error in readouts.items() if error
    }

    def gate_noise(name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
        error = local.get(name, {}).get(qubits, default.get(name))
        return None if error is None else superoperator_ptm(SuperOp(error).data)

    def readout(qubit: int) -> np.ndarray:
        read = confusion.get((qubit,)) or confusion.get(()) or [[1, 0], [0, 1]]
        effect = zero_effect(read[0][0], read[1][0])
        before = gate_noise("measure", (qubit,))
        return effect if before is None else before.T @ effect

    tables = [default, *local.values()]
    contents = [_content(error) for table in tables for error in table.values()]
    places = [list(default), {name: list(errors) for name, errors in local.items()}]
    return NoiseSource(
        description={
            "kind": "aer",
            "name": "Aer noise model",
            "noisy_instructions": model.noise_instructions,
        },
        key=content_hash(model.basis_gates, places, contents, confusion),
        transpiler_options=partial(_transpiler_options, model),
        gate_noise=gate_noise,
        zero_effect=readout,
    )


def _content(error: Any) -> tuple[object, ...]:
    """What tells errors apart. An id survives copies, but also edits in place."""
    if isinstance(error, PauliError):
        return error.paulis.to_labels(), error.probabilities.tolist()
    if isinstance(error, PauliLindbladError):
        return error.generators.to_labels(), "rates", error.rates.tolist()
    return error.id, np.asarray(error.probabilities).tobytes()


def simulator_source(simulator: AerSimulator) -> NoiseSource:
    """A simulator's noise is its model; one made from a backend keeps that backend's layout."""
    noise = model_source(simulator.options.noise_model or NoiseModel())
    if simulator.coupling_map is None:
        return noise
    device = backend_source(simulator)
    return replace(
        noise, key=content_hash(noise.key, device.key), transpiler_options=device.transpiler_options
    )


def _transpiler_options(model: NoiseModel, circuit: QuantumCircuit) -> dict[str, Any]:
    """Noise attaches by gate name and qubits, so steer the circuit onto the noisy gates."""
    standard = get_standard_gate_name_mapping()
    unknown = [name for name in model.noise_instructions if name not in standard]
    if unknown:
        raise InputError(
            f"the noise model has errors on {', '.join(unknown)}; attach them to the names of "
            "standard gates, since labels and custom gates do not survive transpiling"
        )
    noisy = [name for name in model.noise_instructions if isinstance(standard[name], Gate)]
    entanglers = [name for name in noisy if standard[name].num_qubits > 1]
    listed = [name for name in model.basis_gates if isinstance(standard.get(name), Gate)]
    one_qubit = [name for name in listed if standard[name].num_qubits == 1]
    basis = {*noisy, *(entanglers or set(listed) - set(one_qubit))}
    # Error-free gates are let in only as far as the circuit needs them.
    for extra in ([], ["rz"], one_qubit, listed, ["sx", "cx"]):
        basis.update(extra)
        if basis and _translates(circuit, sorted(basis)):
            break
    return {"basis_gates": sorted(basis), **_connectivity(model, entanglers, circuit.num_qubits)}


def _translates(circuit: QuantumCircuit, basis: list[str]) -> bool:
    try:
        native = transpile(circuit, basis_gates=basis, optimization_level=0)
        if not circuit.num_clbits:  # a feature map, which is also run backward
            transpile(native.inverse(), basis_gates=basis, optimization_level=0)
    except TranspilerError:
        return False
    return True


def _connectivity(model: NoiseModel, entanglers: list[str], n_qubits: int) -> dict[str, Any]:
    """If the pairs with errors connect the circuit's qubits, they are a device's couplers."""
    if any(name in model._default_quantum_errors for name in entanglers):
        return {}
    pairs = {pair for name in entanglers for pair in model._local_quantum_errors[name]}
    if not pairs or any(len(pair) != 2 for pair in pairs):
        return {}
    couplers = CouplingMap(sorted(pairs))
    if n_qubits > couplers.size() or np.isinf(couplers.distance_matrix[0, :n_qubits]).any():
        return {}
    return {"coupling_map": couplers, "initial_layout": list(range(n_qubits))}
