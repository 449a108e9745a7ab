"""A kernel matrix with its uncertainty and origin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qkernel.devices.request import Measurement
from qkernel.errors import InputError
from qkernel.measuring.experiment import least_variance, shot_variance
from qkernel.measuring.functions import all_zeros

COUNTS_FORMAT_VERSION = 2


@dataclass(frozen=True)
class KernelEstimate:
    """A kernel matrix with its uncertainty and origin, as `kernel.estimate` returns it.

    Attributes:
        values: The matrix, (m, n).
        raw_values: The same from the plain frequencies, without mitigation or removal of bias.
        shots: Behind each reading; `None` if it is exact.
        provenance: Plain data on what ran: the engine or device, its qubits, noise and seed.
        errors: `stderr`, unless that follows from the values.
        measurement: On a device, every shot and the jobs that took them.
        entries: Where each element is in `measurement`; if projected, each row and axis.
        further: The measurements of a mitigation's other circuits.

    >>> from qkernel import AngleMap, FidelityKernel
    >>> estimate = FidelityKernel(AngleMap(), shots=100).estimate([[0.0]], [[np.pi]])
    >>> estimate.values, estimate.stderr.round(3)
    (array([[0.]]), array([[0.014]]))
    """

    values: np.ndarray
    raw_values: np.ndarray
    shots: int | None
    provenance: dict[str, Any]
    errors: np.ndarray | None = None
    measurement: Measurement | None = None
    entries: np.ndarray | None = None
    further: Sequence[Measurement] = ()

    @property
    def stderr(self) -> np.ndarray:
        """Each entry's standard error. For a plain fidelity it is √(k(1 − k)/shots + 2/shots²)."""
        if self.errors is not None:
            return self.errors
        (count,) = all_zeros(1)
        variance = shot_variance(count, self.values, self.values, self.shots)
        return np.sqrt(variance + least_variance(count, self.shots))

    def counts(self, row: int, column: int) -> dict[str, int]:
        """How often the device read each outcome for one element."""
        measurement, entries = self._measured()
        return measurement.counts(entries[row, column])

    def counts_record(self) -> dict[str, Any]:
        """All counts and where they come from, as plain data.

        A packed entry also has `slot_counts`, in the order of its job's `slots`.
        """
        measurement, entries = self._measured()
        numbers, first = np.unique(entries, return_index=True)
        rows, columns = np.unravel_index(first, entries.shape)
        job_ids = [measurement.origins[origin].job_id for origin in measurement.origin_of]
        listed = [
            {"row": row, "column": column, "job": job_ids[n], **_counts(measurement, n)}
            for n, row, column in zip(numbers, rows.tolist(), columns.tolist(), strict=True)
        ]
        header: dict[str, Any] = {"format_version": COUNTS_FORMAT_VERSION, "shots": self.shots}
        further = [more.origins[0].circuit.metadata | _all_counts(more) for more in self.further]
        header |= measurement.describe(*self.further) | {"entries": listed}
        pec = measurement.origins[0].circuit.metadata
        return header | pec | ({"further_circuits": further} if further else {})

    def _measured(self) -> tuple[Measurement, np.ndarray]:
        if self.measurement is None or self.entries is None:
            raise InputError("only a kernel with device= has counts")
        return self.measurement, self.entries


def _counts(measurement: Measurement, entry: int) -> dict[str, Any]:
    by_slot = measurement.slot_counts(entry)
    counts = {outcome: sum(of_slots) for outcome, of_slots in by_slot.items()}
    return {"counts": counts} | ({"slot_counts": by_slot} if measurement.is_packed else {})


def _all_counts(measurement: Measurement) -> dict[str, list[Any]]:
    entries = [_counts(measurement, entry) for entry in range(len(measurement.origin_of))]
    return {name: [entry[name] for entry in entries] for name in entries[0]}
