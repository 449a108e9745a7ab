"""What is asked of a device, and what comes back."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.primitives import BitArray

from qkernel.errors import InputError
from qkernel.feature_maps.circuits import (
    active_qubits,
    circuit_hash,
    natural_parameters,
    readout_layout,
)
from qkernel.noise.halves import transpile_for
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash


@dataclass(frozen=True)
class Request:
    """One unbound circuit and the entries to measure with it.

    Entry e binds the circuit's parameter vector to `rows[picks[e]]`, laid end to end. An entry
    picks one row or two, and two rows are the same entry in either order.
    """

    key: str
    """A hash of the logical circuit."""
    transpile: Callable[[NoiseSource], QuantumCircuit]
    """Gives the native, measured circuit, whose parameters belong to one `ParameterVector`."""
    rows: np.ndarray
    picks: np.ndarray
    variant_of: tuple[str, Callable[[QuantumCircuit, NoiseSource], QuantumCircuit]] | None = None
    """An earlier request's key, and what to make of its circuit, so that both share a layout."""

    @classmethod
    def of(cls, circuit: QuantumCircuit, values: ArrayLike | None = None) -> Self:
        """A measured circuit, once for each row of values (parameters in natural order)."""
        rows = np.empty((1, 0)) if values is None else np.array(values, dtype=np.float64)
        if rows.shape[1:] != (circuit.num_parameters,) or not len(rows):
            raise InputError(
                f"values must have shape (entries, {circuit.num_parameters}), got {rows.shape}"
            )
        if not np.isfinite(rows).all():
            raise InputError("values must be finite, got NaN or infinity")
        if not readout_layout(circuit) or circuit.has_control_flow_op():
            raise InputError("the circuit must have measurements and no control flow")
        vector = ParameterVector("p", circuit.num_parameters)
        renamed = circuit.assign_parameters(
            dict(zip(natural_parameters(circuit), vector, strict=True))
        )
        written = [[circuit.find_bit(bit).index for bit in item.clbits] for item in circuit.data]
        key = content_hash(circuit_hash(renamed), circuit.num_clbits, written)
        return cls(key, partial(transpile_for, renamed), rows, np.arange(len(rows))[:, None])


@dataclass(frozen=True)
class Origin:
    """The job from which some entries come."""

    job_id: str
    circuit: QuantumCircuit
    """As it was submitted."""
    calibration: dict[str, Any]
    """Of the qubits in use, when it was submitted."""
    submitted_at: datetime
    is_earlier: bool
    """Whether an earlier run paid for it."""

    def misread(self) -> np.ndarray:
        """For each bit, the calibrated chances of reading 0 as 1, and 1 as 0."""
        return np.array([self.calibration["misread"][str(q)] for q in readout_layout(self.circuit)])


@dataclass(frozen=True)
class Measurement:
    """Every shot of every entry of a request."""

    bits: BitArray
    origins: list[Origin]
    origin_of: np.ndarray
    """Each entry's position in `origins`."""
    backend: str
    is_hardware: bool
    is_simulated: bool
    """Both are false where another provider's backend does not say."""

    def counts(self, entry: int) -> dict[str, int]:
        """Bit 0 is the rightmost, as in Qiskit, whose own `get_counts` loops over the shots."""
        shots = self.bits.array[entry]
        whole = shots.view(f"V{shots.shape[1]}") if shots.shape[1] > 1 else shots
        outcomes, counts = np.unique(whole, return_counts=True)
        return {
            f"{int.from_bytes(outcome.tobytes()):0{self.bits.num_bits}b}": int(count)
            for outcome, count in zip(outcomes, counts, strict=True)
        }

    def frequencies(self) -> np.ndarray:
        """The share of each entry's shots with each outcome, (entries, 2^bits)."""
        outcomes = self.bits.array @ 256 ** np.arange(self.bits.array.shape[-1])[::-1]
        counts = [np.bincount(entry, minlength=2**self.bits.num_bits) for entry in outcomes]
        return np.divide(counts, self.bits.num_shots)

    def all_zeros(self) -> np.ndarray:
        """The share of each entry's shots in which every bit read 0."""
        return 1 - np.count_nonzero(self.bits.array.any(axis=-1), axis=-1) / self.bits.num_shots

    def describe(self, *others: "Measurement") -> dict[str, Any]:
        """Plain data for results and reports, with the jobs of the `others` too."""
        origins, entries = {}, Counter[str]()
        for measurement in (self, *others):
            counts = np.bincount(measurement.origin_of).tolist()
            for origin, count in zip(measurement.origins, counts, strict=True):
                origins[origin.job_id] = origin
                entries[origin.job_id] += count
        jobs = [
            {
                "id": job_id,
                "entries": entries[job_id],
                "submitted_at": origin.submitted_at.isoformat(timespec="seconds"),
                "from_earlier_run": origin.is_earlier,
                "layout": readout_layout(origin.circuit),
                "calibration": origin.calibration,
            }
            for job_id, origin in origins.items()
        ]
        circuit = self.origins[0].circuit
        return {
            "backend": self.backend,
            "hardware": self.is_hardware,
            "simulated": self.is_simulated,
            "qubits": len(active_qubits(circuit)),
            "layout": readout_layout(circuit),
            "two_qubit_gates": circuit.num_nonlocal_gates(),
            "job_ids": [job["id"] for job in jobs],
            "jobs": jobs,
        }


def age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    units = [(86400, "days"), (3600, "hours"), (60, "minutes")]
    size, name = next((unit for unit in units if seconds >= 2 * unit[0]), (1, "seconds"))
    return f"{seconds / size:.0f} {name}"


def describe_run(*descriptions: dict[str, Any]) -> str:
    """Where the measurements with these descriptions come from, in a sentence or two."""
    first, jobs = descriptions[0], [job for part in descriptions for job in part["jobs"]]
    verb = (
        "Measured on" if first["hardware"] else "Simulated as" if first["simulated"] else "Run on"
    )
    layouts = " and ".join(dict.fromkeys(str(job["layout"]) for job in jobs))
    text = f"{verb} {first['backend']}, qubits {layouts}, in {len({j['id'] for j in jobs})} job(s)"
    if earlier := [job for job in jobs if job["from_earlier_run"]]:
        oldest = min(datetime.fromisoformat(job["submitted_at"]) for job in earlier)
        text += (
            f". {sum(job['entries'] for job in earlier):,} entries are from an earlier run, "
            f"up to {age(oldest)} old ({oldest:%Y-%m-%d %H:%M} UTC)"
        )
    return text
