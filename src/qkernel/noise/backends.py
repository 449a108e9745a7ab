"""Noise from a backend's calibration."""

import difflib
import math
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from qkernel.noise.channels import calibrated_gate_noise, zero_effect
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash


def fake_backend(name: str) -> BackendV2:
    """The packaged snapshot of an IBM device, such as `fake_fez`."""
    from qiskit_ibm_runtime import fake_provider

    classes = {
        member.backend_name: member
        for member in vars(fake_provider).values()
        if getattr(member, "backend_name", None)
    }
    if name not in classes:
        close = difflib.get_close_matches(name.replace("ibm_", "fake_"), ["brisbane", *classes], 1)
        raise ValueError(
            f"unknown noise {name!r}; use 'brisbane' or a fake backend such as 'fake_fez'"
            + (f" (did you mean {close[0]!r}?)" if close else "")
        )
    return classes[name]()


def backend_source(backend: BackendV2) -> NoiseSource:
    """Read the calibration as Aer's `NoiseModel.from_backend` does, but only where it is used."""
    target = backend.target
    calibration = {
        (name, qubits): (properties.error or 0.0, properties.duration or 0.0)
        for name, placements in target.items()
        for qubits, properties in placements.items()
        if properties is not None
    }
    lifetimes = [_lifetimes(qubit) for qubit in target.qubit_properties or []]
    lifetimes += [(math.inf, math.inf)] * ((target.num_qubits or 0) - len(lifetimes))

    def transpiler_options(circuit: QuantumCircuit) -> dict[str, Any]:
        if target.num_qubits is not None and circuit.num_qubits > target.num_qubits:
            raise ValueError(
                f"the feature map needs {circuit.num_qubits} qubits, "
                f"but {backend.name} has {target.num_qubits}"
            )
        return {"target": _without_dead_couplers(target)}

    def gate_noise(name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
        figures = calibration.get((name, qubits)) or calibration.get((name, None))
        if figures is None or not any(figures):
            return None
        return calibrated_gate_noise(*figures, [lifetimes[qubit] for qubit in qubits])

    def readout(qubit: int) -> np.ndarray:
        error, _ = calibration.get(("measure", (qubit,)), (0.0, 0.0))
        return zero_effect(1 - error, error)

    return NoiseSource(
        description={"kind": "backend", "name": backend.name},
        key=content_hash(backend.name, calibration, lifetimes),
        transpiler_options=transpiler_options,
        gate_noise=gate_noise,
        zero_effect=readout,
    )


def _lifetimes(qubit: Any) -> tuple[float, float]:
    t1 = getattr(qubit, "t1", None) or math.inf
    t2 = getattr(qubit, "t2", None) or math.inf
    # T1 and T2 are measured at different moments, so calibrations do break T2 ≤ 2·T1.
    return t1, min(t2, 2 * t1)


def _without_dead_couplers(target: Target) -> Target:
    """IBM marks a broken coupler with error 1, and routing would use it like any other."""
    working = Target(
        num_qubits=target.num_qubits, dt=target.dt, qubit_properties=target.qubit_properties
    )
    for name, placements in target.items():
        operation = target.operation_from_name(name)
        if isinstance(operation, Gate) or name == "measure":
            alive = {
                qubits: properties
                for qubits, properties in placements.items()
                if operation.num_qubits < 2 or properties is None or (properties.error or 0) < 1
            }
            if alive:
                working.add_instruction(operation, alive, name=name)
    return working
