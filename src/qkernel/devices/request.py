"""What is asked of a device, and what comes back."""

from collections import Counter, defaultdict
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
    picks one row or two, and two rows are the same entry in either order. For a circuit of your
    own, use `Request.of`.

    Attributes:
        key: A hash of the logical circuit, by which the journal knows it.
        transpile: Gives the native, measured circuit for a machine. Its parameters belong to one
            `ParameterVector`.
        rows: Parameter values, (rows, values).
        picks: Positions in `rows`, (entries, 1) or (entries, 2).
        variant_of: An earlier request's key, and what to make of its native circuit, so that both
            share a layout.

    >>> from qiskit import QuantumCircuit
    >>> from qiskit.circuit import Parameter
    >>> from qkernel import Device, Request
    >>> circuit = QuantumCircuit(1)
    >>> _ = circuit.rx(Parameter("angle"), 0)
    >>> circuit.measure_all()
    >>> request = Request.of(circuit, [[0.0], [np.pi]])
    >>> (measurement,) = Device("aer").measure([request], shots=100)
    >>> measurement.all_zeros()
    array([1., 0.])
    """

    key: str
    transpile: Callable[[NoiseSource], QuantumCircuit]
    rows: np.ndarray
    picks: np.ndarray
    variant_of: tuple[str, Callable[[QuantumCircuit, NoiseSource], QuantumCircuit]] | None = None

    @classmethod
    def of(cls, circuit: QuantumCircuit, values: ArrayLike | None = None) -> Self:
        """A circuit of your own, once for each row of values.

        Args:
            circuit: With measurements, and without control flow. The device transpiles it.
            values: (entries, parameters), with the parameters in natural order (x2 before x10).
                Leave it out for a circuit that has none.
        """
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
    """Every shot of every entry of a request, and where they come from.

    Attributes:
        bits: Qiskit's `BitArray` of shape (entries,), with all classical registers as one.
        origins: The jobs that measured the entries.
        origin_of: Each entry's position in `origins`, (entries,).
        backend: Its name.
        is_hardware: Whether the backend is known to be a QPU.
        is_simulated: Whether it is known to be a simulator. Another provider's is neither.

    >>> from qiskit import QuantumCircuit
    >>> from qkernel import Device, Request
    >>> circuit = QuantumCircuit(2)
    >>> _ = circuit.x(0)
    >>> circuit.measure_all()
    >>> (measurement,) = Device("aer").measure([Request.of(circuit)], shots=100)
    >>> measurement.counts(0)
    {'01': 100}
    >>> measurement.frequencies()
    array([[0., 1., 0., 0.]])
    """

    bits: BitArray
    origins: list[Origin]
    origin_of: np.ndarray
    backend: str
    is_hardware: bool
    is_simulated: bool

    def counts(self, entry: int) -> dict[str, int]:
        """How often an entry gave each outcome. Bit 0 is the rightmost, as in Qiskit."""
        shots = self.bits.array[entry]
        n_bytes = shots.shape[1]
        if n_bytes > 1:  # Each shot as one item: Qiskit's `get_counts` loops over them.
            shots = shots.view(f"V{n_bytes}")
        outcomes, counts = np.unique(shots, return_counts=True)
        return {
            f"{int.from_bytes(outcome.tobytes()):0{self.bits.num_bits}b}": int(count)
            for outcome, count in zip(outcomes, counts, strict=True)
        }

    def frequencies(self) -> np.ndarray:
        """The share of each entry's shots with each outcome, (entries, 2^bits)."""
        byte_values = 256 ** np.arange(self.bits.array.shape[-1])[::-1]  # the lowest is last
        outcomes = self.bits.array @ byte_values
        counts = [np.bincount(entry, minlength=2**self.bits.num_bits) for entry in outcomes]
        return np.divide(counts, self.bits.num_shots)

    def all_zeros(self) -> np.ndarray:
        """The share of each entry's shots in which every bit read 0, (entries,)."""
        has_a_one = self.bits.array.any(axis=-1)
        return 1 - np.count_nonzero(has_a_one, axis=-1) / self.bits.num_shots

    def describe(self, *others: "Measurement") -> dict[str, Any]:
        """Plain data for results and reports, with the jobs of the `others` too.

        `layout` lists the measured qubits in the order of their bits, and `used_qubits` all that
        the circuits act on, sorted.
        """
        origins = {}
        entries: Counter[str] = Counter()
        used_qubits: defaultdict[str, set[int]] = defaultdict(set)
        for measurement in (self, *others):
            counts = np.bincount(measurement.origin_of).tolist()
            for origin, count in zip(measurement.origins, counts, strict=True):
                origins[origin.job_id] = origin
                entries[origin.job_id] += count
                used_qubits[origin.job_id].update(active_qubits(origin.circuit))
        jobs = [
            {
                "id": job_id,
                "entries": entries[job_id],
                "submitted_at": origin.submitted_at.isoformat(timespec="seconds"),
                "from_earlier_run": origin.is_earlier,
                "layout": readout_layout(origin.circuit),
                "used_qubits": sorted(used_qubits[job_id]),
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
            "used_qubits": sorted(set().union(*used_qubits.values())),
            "two_qubit_gates": circuit.num_nonlocal_gates(),
            "job_ids": [job["id"] for job in jobs],
            "jobs": jobs,
        }


def age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for size, unit in [(86400, "days"), (3600, "hours"), (60, "minutes")]:
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def describe_run(*descriptions: dict[str, Any]) -> str:
    """Where the measurements with these descriptions come from, in a sentence or two."""
    first = descriptions[0]
    verb = "Run on"
    if first["hardware"]:
        verb = "Measured on"
    elif first["simulated"]:
        verb = "Simulated as"
    jobs = [job for description in descriptions for job in description["jobs"]]
    qubits = " and ".join(dict.fromkeys(str(job["layout"]) for job in jobs))
    used = {qubit for job in jobs for qubit in job.get("used_qubits", [])}
    unmeasured = used - {qubit for job in jobs for qubit in job["layout"]}
    if unmeasured:
        qubits += f" (and {sorted(unmeasured)}, not measured)"
    n_jobs = len({job["id"] for job in jobs})
    text = f"{verb} {first['backend']}, qubits {qubits}, in {n_jobs} job(s)"
    earlier = [job for job in jobs if job["from_earlier_run"]]
    if earlier:
        oldest = min(datetime.fromisoformat(job["submitted_at"]) for job in earlier)
        text += (
            f". {sum(job['entries'] for job in earlier):,} entries are from an earlier run, "
            f"up to {age(oldest)} old ({oldest:%Y-%m-%d %H:%M} UTC)"
        )
    return text
