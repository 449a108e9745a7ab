"""A matrix to compute: an engine and its rows. It is what travels to another machine."""

from dataclasses import dataclass

import numpy as np

from qkernel.engines.engine import PairEngine, Prepared, Window, extended
from qkernel.engines.resources import (
    SURELY_AVAILABLE,
    available_memory,
    require_memory,
    single_threaded_blas,
)
from qkernel.errors import DomainError
from qkernel.feature_maps import FeatureMap

FEWER_QUBITS = "use fewer features (PCA, say), or amplitude encoding, which needs log₂ as many"
_ROWS_CHECKED_AT_ONCE = 2048
_MOST_BYTES_REMEMBERED = 2**28


class Memo:
    """The columns that were last prepared, so that predicting a few rows need not repeat that."""

    def __init__(self) -> None:
        self._last: tuple[PairEngine, np.ndarray, Prepared] | None = None

    def effects(self, engine: PairEngine, values: np.ndarray, n_threads: int) -> Prepared:
        last = self._last  # another thread may replace it
        if last and last[0] is engine and np.array_equal(last[1], values):
            return last[2]
        self._last = last = None  # before its successor is made
        prepared = engine.prepare(values, as_effects=True, n_threads=n_threads)
        if prepared.rows.nbytes <= _MOST_BYTES_REMEMBERED:
            self._last = engine, values.copy(), prepared
        return prepared

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()


@dataclass(frozen=True)
class Job:
    """k(rows[i], columns[j]). Without `columns`, the Gram matrix's upper triangle, mirrored."""

    engine: PairEngine
    rows: np.ndarray
    columns: np.ndarray | None

    @classmethod
    def of(
        cls, engine: PairEngine, feature_map: FeatureMap, X: np.ndarray, Y: np.ndarray | None
    ) -> "Job":
        columns = None if Y is None else engine.encode(feature_map, Y)
        return cls(engine, engine.encode(feature_map, X), columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows if self.columns is None else self.columns)

    @property
    def n_pairs(self) -> int:
        height, width = self.shape
        return height * (height + 1) // 2 if self.columns is None else height * width

    @property
    def seconds(self) -> float:
        """Roughly, on one core."""
        footprint = self.engine.footprint
        return sum(self.shape) * footprint.row_seconds + self.n_pairs * footprint.pair_seconds

    def part(self, rows: slice, columns: slice) -> "Job":
        """A tile, which in a Gram matrix lies either on the diagonal or wholly above it."""
        if self.columns is not None:
            return Job(self.engine, self.rows[rows], self.columns[columns])
        return Job(self.engine, self.rows[rows], None if rows == columns else self.rows[columns])

    def extended_by(self, further: np.ndarray) -> "Job":
        """The same job, with these values at the end of every row."""
        columns = None if self.columns is None else extended(self.columns, further)
        return Job(self.engine, extended(self.rows, further), columns)

    def check_rows(self) -> None:
        """Refuse a bad row now, and not when its block comes up."""
        for values in [self.rows] if self.columns is None else [self.rows, self.columns]:
            for start in range(0, len(values), _ROWS_CHECKED_AT_ONCE):
                stop = start + _ROWS_CHECKED_AT_ONCE
                try:
                    self.engine.check(values[start:stop])
                except DomainError:  # again from the top, so that the message has the right index
                    self.engine.check(values[:stop])

    def evaluate(
        self, n_threads: int, max_memory: int | None = None, memo: Memo | None = None
    ) -> tuple[np.ndarray, float]:
        """The matrix, and the most weight that truncation took from any row."""
        engine = self.engine
        is_gram = self.columns is None
        columns = self.rows if self.columns is None else self.columns
        block_rows, n_threads = self._plan(n_threads, max_memory)
        if block_rows < max(self.shape):
            self.check_rows()
        out = np.empty(self.shape)
        discarded = 0.0
        length = engine.footprint.row_bytes // 8 or columns.shape[1]
        with single_threaded_blas(out.size * length):
            for top in range(0, len(out), block_rows):
                values = self.rows[top : top + block_rows]
                left = engine.prepare(values, as_effects=False, n_threads=n_threads)
                for first in range(top if is_gram else 0, len(columns), block_rows):
                    right = left
                    if memo and len(out) < len(columns) <= block_rows:
                        right = memo.effects(engine, columns, n_threads)
                    elif engine.is_noisy or not is_gram or first != top:
                        values = columns[first : first + block_rows]
                        right = engine.prepare(values, as_effects=True, n_threads=n_threads)
                    discarded = max(discarded, left.discarded_weight, right.discarded_weight)
                    engine.pair(left.rows, right.rows, Window(out, top, first, is_gram), n_threads)
                    del right  # before its successor is made
                del left
        return out, discarded

    def room_beside_result(self) -> int:
        """The bytes that stay free once the matrix is in memory."""
        height, width = self.shape
        needed = 8 * height * width
        available = available_memory()
        way_out = "write it to a file with out='K.npy', or use `n_landmarks`"
        require_memory(needed, available, f"a {height} × {width} kernel matrix", way_out)
        return available - needed

    def require_states_fit(self, room: int, *, is_chosen: bool) -> None:
        purpose = f"simulating {self.engine.details['qubits']} qubits"
        way_out = "raise `max_memory`" if is_chosen else FEWER_QUBITS
        require_memory(self.engine.footprint.least_bytes, room, purpose, way_out)

    def _plan(self, n_threads: int, max_memory: int | None) -> tuple[int, int]:
        """How many rows to prepare at a time, and with how many threads."""
        height, width = self.shape
        footprint = self.engine.footprint
        scratch = footprint.scratch_bytes
        whole = 8 * height * width + footprint.row_bytes * (height + width) + scratch * n_threads
        if whole <= min(SURELY_AVAILABLE, max_memory or SURELY_AVAILABLE):
            return max(height, width), n_threads

        least = footprint.least_bytes
        room = self.room_beside_result()
        room = min(room, max_memory or room)
        self.require_states_fit(room, is_chosen=room == max_memory)
        if max_memory is None:
            room = max(least, room // 2)  # leave the rest of the machine its share
        n_threads = max(1, min(n_threads, room // max(least, 1)))
        if not footprint.row_bytes:
            return max(height, width), n_threads
        groups = (room - n_threads * scratch) // (least - scratch)
        return groups * footprint.rows_at_once, n_threads
