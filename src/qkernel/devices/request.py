"""What is asked of a device, and what comes back."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.primitives import BitArray

from qkernel.devices.packing import Slot, layouts, qubits_of
from qkernel.devices.twirling import is_gates_then_measurements
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import (
    active_qubits,
    circuit_hash,
    natural_parameters,
    readout_layout,
)
from qkernel.feature_maps.unrolling import unrolled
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
        logical: The circuit before transpiling, which tells whether it is laid out already.
            Without it, the request is never packed.
        max_qubits: The most that its packed copies may take together.
        suits_twirling: If not, it is twirled only on request.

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
    logical: QuantumCircuit | None = None
    max_qubits: int | None = None
    suits_twirling: bool = True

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
        picks = np.arange(len(rows))[:, None]
        transpile = partial(transpile_for, renamed)
        is_plain = is_gates_then_measurements(unrolled(renamed))
        return cls(key, transpile, rows, picks, logical=renamed, suits_twirling=is_plain)

    def unpacked(self) -> Self:
        """The same request, to be run on one place of the chip."""
        return replace(self, logical=None)


@dataclass(frozen=True)
class Origin:
    """The job from which some entries come."""

    job_id: str
    circuit: QuantumCircuit
    """In the device's gates, on the first slot."""
    slots: list[Slot]
    """The qubits of each copy. Of n slots, slot s gave an entry's shots s, s + n, s + 2n..."""
    calibration: dict[str, Any]
    """Of the qubits in use, when it was submitted."""
    submitted_at: datetime
    is_earlier: bool
    """Whether an earlier run paid for it."""

    @cached_property
    def layouts(self) -> list[list[int]]:
        """Each slot's measured qubits, in the order of their bits."""
        return layouts(self.circuit, self.slots)

    def misread(self, slot: int = 0) -> np.ndarray:
        """For each bit of a slot, the calibrated chances of reading 0 as 1, and 1 as 0."""
        return np.array([self.calibration["misread"][str(q)] for q in self.layouts[slot]])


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
        is_twirled: Whether gates and measurements were twirled.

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
    is_twirled: bool

    @property
    def is_packed(self) -> bool:
        """Whether any entry's shots come from several slots."""
        return any(len(origin.slots) > 1 for origin in self.origins)

    def counts(self, entry: int) -> dict[str, int]:
        """How often an entry gave each outcome. Bit 0 is the rightmost, as in Qiskit."""
        return {outcome: sum(counts) for outcome, counts in self.slot_counts(entry).items()}

    def slot_counts(self, entry: int) -> dict[str, list[int]]:
        """The same, for each slot of the entry's job."""
        n_slots = len(self.origins[self.origin_of[entry]].slots)
        shots = self.bits.array[entry]
        n_bytes = shots.shape[1]
        if n_bytes > 1:  # Each shot as one item: Qiskit's `get_counts` loops over them.
            shots = shots.view(f"V{n_bytes}")
        outcomes, numbers = np.unique(shots.ravel(), return_inverse=True)
        cells = numbers * n_slots + np.arange(len(numbers)) % n_slots
        table = np.bincount(cells, minlength=len(outcomes) * n_slots).reshape(-1, n_slots)
        return {
            f"{int.from_bytes(outcome.tobytes()):0{self.bits.num_bits}b}": counts
            for outcome, counts in zip(outcomes, table.tolist(), strict=True)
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

        `slots` lists each slot's measured qubits in the order of their bits, `layout` the first
        slot's, and `used_qubits` all that the circuits act on, sorted.
        """
        origins = {}
        entries: Counter[str] = Counter()
        used_qubits: defaultdict[str, set[int]] = defaultdict(set)
        for measurement in (self, *others):
            counts = np.bincount(measurement.origin_of).tolist()
            for origin, count in zip(measurement.origins, counts, strict=True):
                origins[origin.job_id] = origin
                entries[origin.job_id] += count
                used_qubits[origin.job_id].update(qubits_of(origin.slots))
        jobs = [
            {
                "id": job_id,
                "entries": entries[job_id],
                "submitted_at": origin.submitted_at.isoformat(timespec="seconds"),
                "from_earlier_run": origin.is_earlier,
                "layout": origin.layouts[0],
                "slots": origin.layouts,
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
            "twirling": self.is_twirled,
            "qubits": len(active_qubits(circuit)),
            "layout": readout_layout(circuit),
            "slots": self.origins[0].layouts,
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


def _describe_qubits(jobs: list[dict[str, Any]]) -> str:
    used = {qubit for job in jobs for qubit in job.get("used_qubits", [])}
    n_slots = max(len(job.get("slots", [])) for job in jobs)
    if n_slots > 1:
        return f"{len(used)} qubits in {n_slots} slots"
    qubits = " and ".join(dict.fromkeys(str(job["layout"]) for job in jobs))
    unmeasured = used - {qubit for job in jobs for qubit in job["layout"]}
    if unmeasured:
        qubits += f" (and {sorted(unmeasured)}, not measured)"
    return f"qubits {qubits}"


def describe_run(*descriptions: dict[str, Any]) -> str:
    """Where the measurements with these descriptions come from, in a sentence or two."""
    first = descriptions[0]
    verb = "Run on"
    if first["hardware"]:
        verb = "Measured on"
    elif first["simulated"]:
        verb = "Simulated as"
    jobs = [job for description in descriptions for job in description["jobs"]]
    n_jobs = len({job["id"] for job in jobs})
    text = f"{verb} {first['backend']}, {_describe_qubits(jobs)}, in {n_jobs} job(s)"
    earlier = [job for job in jobs if job["from_earlier_run"]]
    if earlier:
        oldest = min(datetime.fromisoformat(job["submitted_at"]) for job in earlier)
        text += (
            f". {sum(job['entries'] for job in earlier):,} entries are from an earlier run, "
            f"up to {age(oldest)} old ({oldest:%Y-%m-%d %H:%M} UTC)"
        )
    return text
