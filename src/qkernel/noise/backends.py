"""Noise from a backend's calibration."""

import math
from collections.abc import Collection
from datetime import datetime
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2, Options
from qiskit.transpiler import Target

from qkernel.chips import working_target
from qkernel.errors import InputError
from qkernel.noise.channels import calibrated_gate_noise, relaxation_ptm, zero_effect
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

Misread = dict[int, list[float]]
"""By qubit, the chances of reading 0 as 1 and 1 as 0."""

_MISREADINGS = ("prob_meas1_prep0", "prob_meas0_prep1")
_snapshot_properties: WeakKeyDictionary[BackendV2, tuple[datetime | None, Misread]] = (
    WeakKeyDictionary()
)


def is_ibm_backend(backend: object) -> bool:
    """Whether this is a connection to IBM, which holds the API key."""
    return _has_client_class(backend, "IBMBackend")


def _has_client_class(backend: object, name: str) -> bool:
    """`isinstance`, without the second that importing the client takes."""
    return any(
        base.__name__ == name and base.__module__.startswith("qiskit_ibm_runtime.")
        for base in type(backend).__mro__
    )


def _date_and_misread(backend: BackendV2) -> tuple[datetime | None, Misread]:
    """What IBM's devices and their snapshots report beside their target."""
    if isinstance(backend, Calibration):
        return backend.date, backend.misread
    if backend in _snapshot_properties:
        return _snapshot_properties[backend]
    is_snapshot = _has_client_class(backend, "FakeBackendV2")
    if not is_snapshot and not is_ibm_backend(backend):
        return None, {}
    properties = backend.properties()
    misread = {}
    for qubit, figures in enumerate(getattr(properties, "qubits", [])):
        values = {figure.name: figure.value for figure in figures}
        if values.keys() >= set(_MISREADINGS):
            misread[qubit] = [values[name] for name in _MISREADINGS]
    found = getattr(properties, "last_update_date", None), misread
    if is_snapshot:  # each call parses its file anew
        _snapshot_properties[backend] = found
    return found


class Calibration(BackendV2):
    """A backend's gates and errors at one moment. It holds no connection and runs nothing."""

    max_circuits = None

    def __init__(
        self,
        name: str,
        target: Target,
        date: datetime | None,
        misread: Misread | None = None,
    ) -> None:
        super().__init__(name=name)
        self._target = target
        self.date = date
        self.misread = misread or {}

    @classmethod
    def of(cls, backend: BackendV2) -> "Calibration":
        # A connection's `target` stays as it was when first read.
        target = backend.target_history() if is_ibm_backend(backend) else backend.target
        return cls(backend.name, target, *_date_and_misread(backend))

    @property
    def target(self) -> Target:
        return self._target

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, *_: object, **__: object) -> NoReturn:
        raise InputError(f"this is only a calibration of {self.name}; run circuits with Device")

    def of_qubits(self, qubits: Collection[int]) -> "Calibration":
        return Calibration(
            self.name, working_target(self.target, set(qubits)), self.date, self.misread
        )

    def snapshot(self, qubits: list[int]) -> dict[str, Any]:
        """The figures of these qubits as plain data. Times are in seconds."""
        lifetimes = []
        if self.target.qubit_properties:
            for qubit in qubits:
                properties = self.target.qubit_properties[qubit]
                t1 = getattr(properties, "t1", None)
                t2 = getattr(properties, "t2", None)
                lifetimes.append({"qubit": qubit, "t1": t1, "t2": t2})
        gates = [
            {"name": name, "qubits": list(place), "error": gate.error, "duration": gate.duration}
            for name, placements in self.of_qubits(qubits).target.items()
            for place, gate in placements.items()
            if place and gate and (gate.error or gate.duration)
        ]
        return {"date": self.date and self.date.isoformat(), "qubits": lifetimes, "gates": gates}


def backend_source(backend: BackendV2) -> NoiseSource:
    """Read the calibration as Aer's `NoiseModel.from_backend` does, but only where it is used.

    Unlike there, idle qubits relax, and a qubit misreads 0 and 1 at its two calibrated rates.
    """
    target = backend.target
    date, misread = _date_and_misread(backend)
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
            raise InputError(
                f"the circuit needs {circuit.num_qubits} qubits, "
                f"but {backend.name} has {target.num_qubits}"
            )
        return {"target": working_target(target)}

    def gate_noise(name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
        figures = calibration.get((name, qubits)) or calibration.get((name, None))
        if figures is None or not any(figures):
            return None
        return calibrated_gate_noise(*figures, [lifetimes[qubit] for qubit in qubits])

    def readout(qubit: int) -> np.ndarray:
        error, _ = calibration.get(("measure", (qubit,)), (0.0, 0.0))
        rates = np.array(misread.get(qubit, (1.0, 1.0)))
        # The target has the last word on their mean: it may be newer, or have been edited.
        as_one, as_zero = rates * error / rates.mean() if rates.any() else (error, error)
        return zero_effect(1 - min(as_one, 1), min(as_zero, 1))

    def duration(name: str, qubits: tuple[int, ...]) -> float:
        return (calibration.get((name, qubits)) or calibration.get((name, None)) or (0, 0))[1]

    def idle_noise(qubit: int, seconds: float) -> np.ndarray | None:
        if min(lifetimes[qubit]) == math.inf:
            return None
        return relaxation_ptm(seconds, *lifetimes[qubit])

    return NoiseSource(
        description={
            "kind": "backend",
            "name": backend.name,
            "calibrated": date and date.date().isoformat(),
        },
        key=content_hash(backend.name, calibration, lifetimes, *misread.values()),
        transpiler_options=transpiler_options,
        gate_noise=gate_noise,
        zero_effect=readout,
        duration=duration,
        idle_noise=idle_noise,
    )


def _lifetimes(qubit: Any) -> tuple[float, float]:
    t1 = getattr(qubit, "t1", None) or math.inf
    t2 = getattr(qubit, "t2", None) or math.inf
    # T1 and T2 are measured at different moments, so calibrations do break T2 ≤ 2·T1.
    return t1, min(t2, 2 * t1)
