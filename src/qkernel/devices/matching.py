"""Which of a request's entries are the same, and which of them earlier batches hold."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from qkernel.devices.journal import Batch
from qkernel.devices.request import Request

# Scaling the same rows in another order moves their last bits, which must not cost a new job.
_BITS_COMPARED = 32
_ZERO_BELOW = 1e-13


@dataclass(frozen=True)
class Entries:
    """A request's distinct entries, each at a *place*. They are struck off as they are found."""

    row_numbers: dict[bytes, int]
    """A number for each distinct row."""
    codes: np.ndarray
    """A number for each distinct entry, sorted."""
    picks: np.ndarray
    """Of each distinct entry. A pair is in the order in which the request first has it."""
    place_of: np.ndarray
    """Of each entry of the request."""
    is_missing: np.ndarray
    found: list[tuple[Batch, np.ndarray, np.ndarray]] = field(default_factory=list)
    """Each batch that supplies entries, with their places here and their positions in it."""

    @classmethod
    def of(cls, request: Request) -> Self:
        row_numbers: dict[bytes, int] = {}
        names = _row_names(request.rows)
        numbers = np.array([row_numbers.setdefault(name, len(row_numbers)) for name in names])
        codes = _codes(numbers, request.picks, len(row_numbers))
        if (codes[1:] > codes[:-1]).all():  # as when no row repeats, which saves sorting
            picks = request.picks
            place_of = np.arange(len(codes))
        else:
            codes, first, place_of = np.unique(codes, return_index=True, return_inverse=True)
            picks = request.picks[first]
        return cls(row_numbers, codes, picks, place_of, np.ones(len(codes), bool))

    def missing_picks(self) -> np.ndarray:
        if self.is_missing.all():
            return self.picks
        return self.picks[self.is_missing]

    def locate(self, rows: np.ndarray, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of some other entries, those that are among these: their places and their positions."""
        numbers = np.array([self.row_numbers.get(name, -1) for name in _row_names(rows)])
        if numbers.max() < 0:  # most earlier batches are about other data
            return np.empty(0, int), np.empty(0, int)
        codes = _codes(numbers, picks, len(self.row_numbers))
        places = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
        positions = np.flatnonzero(self.codes[places] == codes)
        return places[positions], positions

    def take_from(self, batch: Batch) -> None:
        """Strike off the missing entries that the batch has."""
        if not self.is_missing.any():
            return
        places, positions = self.locate(batch.rows, batch.picks)
        is_new = self.is_missing[places]
        if is_new.any():
            self.found.append((batch, places[is_new], positions[is_new]))
            self.is_missing[places] = False


def _codes(numbers: np.ndarray, picks: np.ndarray, n_rows: int) -> np.ndarray:
    """One number per entry, the same for both orders of a pair; negative if a row's number is."""
    first = numbers.take(picks[:, 0])
    last = numbers.take(picks[:, -1])
    return np.minimum(first, last) * n_rows + np.maximum(first, last)


def _row_names(rows: np.ndarray) -> list[bytes]:
    """Each row's bytes, after rounding its values' mantissas and flushing residues to zero."""
    sizes = np.abs(rows)
    largest = sizes.max(axis=1, keepdims=True, initial=0)
    is_zero = sizes <= _ZERO_BELOW * np.minimum(1, largest)
    mantissas, exponents = np.frexp(np.where(is_zero, 0.0, rows))
    rounded = np.ldexp(np.round(mantissas * 2.0**_BITS_COMPARED), exponents - _BITS_COMPARED)
    return [row.tobytes() for row in rounded]
