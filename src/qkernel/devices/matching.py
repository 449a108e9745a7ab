"""Which of a request's entries are the same, and which of them earlier batches hold."""

from dataclasses import dataclass

import numpy as np

from qkernel.devices.request import Request

# Scaling the same rows in another order moves their last bits, which must not cost a new job.
_BITS_COMPARED = 32
_ZERO_BELOW = 1e-13


@dataclass(frozen=True)
class Found:
    """The distinct entries at `places` are a batch's entries at `positions`."""

    places: np.ndarray
    positions: np.ndarray
    is_whole: bool
    """Whether the request has every entry of the batch."""


class Entries:
    """A request's distinct entries, struck off as they are found."""

    def __init__(self, request: Request) -> None:
        self._numbers: dict[bytes, int] = {}
        for name in _row_names(request.rows):
            self._numbers.setdefault(name, len(self._numbers))
        codes = self._codes(self._numbers_of(request.rows), request.picks)
        if (codes[1:] > codes[:-1]).all():  # as when no row repeats, which saves sorting
            self._sorted, self._picks, self.place_of = codes, request.picks, np.arange(len(codes))
        else:
            self._sorted, first, self.place_of = np.unique(codes, True, True)
            self._picks = request.picks[first]
        self.is_missing = np.ones(len(self._sorted), bool)

    def missing_picks(self) -> np.ndarray:
        """Each pair is in the order in which the request first has it."""
        return self._picks if self.is_missing.all() else self._picks[self.is_missing]

    def strike_off(self, rows: np.ndarray, picks: np.ndarray) -> Found:
        numbers = self._numbers_of(rows)
        if numbers.max() < 0:  # most earlier batches are about other data
            return Found(np.empty(0, int), np.empty(0, int), False)
        codes = self._codes(numbers, picks)
        places = np.minimum(np.searchsorted(self._sorted, codes), len(self._sorted) - 1)
        is_wanted = self._sorted[places] == codes
        positions = np.flatnonzero(is_wanted & self.is_missing[places])
        self.is_missing = self.is_missing.copy()  # a copy of this object keeps its own
        self.is_missing[places[positions]] = False
        return Found(places[positions], positions, bool(is_wanted.all()))

    def _numbers_of(self, rows: np.ndarray) -> np.ndarray:
        return np.array([self._numbers.get(name, -1) for name in _row_names(rows)])

    def _codes(self, numbers: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """One number per entry; negative if it has a row that the request has not."""
        first, last = numbers.take(picks[:, 0]), numbers.take(picks[:, -1])
        return np.minimum(first, last) * len(self._numbers) + np.maximum(first, last)


def _row_names(rows: np.ndarray) -> list[bytes]:
    sizes = np.abs(rows)
    is_zero = sizes <= _ZERO_BELOW * np.minimum(1, sizes.max(axis=1, keepdims=True, initial=0))
    fractions, exponents = np.frexp(np.where(is_zero, 0.0, rows))
    rounded = np.ldexp(np.round(fractions * 2.0**_BITS_COMPARED), exponents - _BITS_COMPARED)
    return [row.tobytes() for row in rounded]
