"""A kernel matrix with its uncertainty and origin."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qkernel.devices.request import Measurement
from qkernel.errors import InputError

COUNTS_FORMAT_VERSION = 1


@dataclass(frozen=True)
class KernelEstimate:
    values: np.ndarray
    raw_values: np.ndarray
    """The probabilities or frequencies, before any mitigation."""
    shots: int | None
    provenance: dict[str, Any]
    measurement: Measurement | None = None
    """On a device, every shot and the jobs that took them."""
    entries: np.ndarray | None = None
    """Where each element of the matrix is in `measurement`; if projected, each row and axis."""
    further: Sequence[Measurement] = ()
    """Of a mitigation's other circuits."""
    errors: Callable[[], np.ndarray] | None = None

    @property
    def stderr(self) -> np.ndarray:
        """Each entry's standard error. For a plain fidelity it is √(k(1 − k)/shots), or else 0."""
        if self.errors:
            return self.errors()
        if self.shots is None:
            return np.zeros_like(self.values)
        return np.sqrt(self.raw_values * (1 - self.raw_values) / self.shots)

    def counts(self, row: int, column: int) -> dict[str, int]:
        """What the device read for one element."""
        measurement, entries = self._measured()
        return measurement.counts(entries[row, column])

    def counts_record(self) -> dict[str, Any]:
        """All counts and where they come from, as plain data."""
        measurement, entries = self._measured()
        numbers, first = np.unique(entries, return_index=True)
        rows, columns = np.unravel_index(first, entries.shape)
        job_ids = [measurement.origins[origin].job_id for origin in measurement.origin_of]
        listed = [
            {"row": row, "column": column, "job": job_ids[n], "counts": measurement.counts(n)}
            for n, row, column in zip(numbers, rows.tolist(), columns.tolist(), strict=True)
        ]
        header: dict[str, Any] = {"format_version": COUNTS_FORMAT_VERSION, "shots": self.shots}
        further = [
            {
                **more.origins[0].circuit.metadata,
                "counts": [more.counts(entry) for entry in range(len(more.origin_of))],
            }
            for more in self.further
        ]
        header |= measurement.describe(*self.further) | {"entries": listed}
        pec = measurement.origins[0].circuit.metadata
        return header | pec | ({"further_circuits": further} if further else {})

    def _measured(self) -> tuple[Measurement, np.ndarray]:
        if self.measurement is None or self.entries is None:
            raise InputError("only a kernel with device= has counts")
        return self.measurement, self.entries
