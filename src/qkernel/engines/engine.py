"""What every engine does: prepare one object per row, and pair those into probabilities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qkernel.feature_maps import FeatureMap

# Engines are compared on a job of this many partners per row.
_TYPICAL_PARTNERS = 200


class Footprint(NamedTuple):
    """Memory, and rough times on one core: enough to choose an engine and to size tiles."""

    row_bytes: int
    scratch_bytes: int
    """For each thread."""
    rows_at_once: int
    """The fewest that are worth preparing together."""
    row_seconds: float
    pair_seconds: float

    @property
    def least_bytes(self) -> int:
        return self.scratch_bytes + 2 * self.rows_at_once * self.row_bytes

    @property
    def typical_seconds(self) -> float:
        return self.row_seconds + _TYPICAL_PARTNERS * self.pair_seconds


class SimulationCost(NamedTuple):
    """What would simulate a kernel, and roughly how long one core takes for it."""

    engine: str
    qubits: int
    bond: int | None
    """Of matrix product states."""
    row_seconds: float
    pair_seconds: float


class Prepared(NamedTuple):
    rows: np.ndarray
    discarded_weight: float = 0.0
    """The most that truncation took from any row."""


@dataclass(frozen=True)
class Engine(ABC):
    """A compiled feature map. k(x, y) pairs the state of x with the effect of y."""

    key: str
    """A hash of the circuit, equal in every process and for every engine."""
    details: dict[str, Any]
    footprint: Footprint
    is_noisy: bool
    """Without noise, a state is its own effect."""

    def encode(self, feature_map: FeatureMap, X: np.ndarray) -> np.ndarray:
        """The rows as `prepare` takes them."""
        return feature_map.parameter_values(X)

    @abstractmethod
    def check(self, values: np.ndarray) -> None:
        """Refuse rows that `prepare` would fail on."""

    @abstractmethod
    def prepare(self, values: np.ndarray, *, as_effects: bool, n_threads: int) -> Prepared: ...

    @abstractmethod
    def pair(
        self,
        states: np.ndarray,
        effects: np.ndarray,
        out: np.ndarray,
        corner: tuple[int, int],
        *,
        mirrored: bool,
        n_threads: int,
    ) -> None:
        """Pair every state with every effect, into `out` from `corner` on.

        If `mirrored`, only entries on and above `out`'s diagonal count, and are copied below it.
        """
