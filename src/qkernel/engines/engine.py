"""What engines do: run single rows, or prepare one object per row and pair those."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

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


class Prepared(NamedTuple):
    rows: np.ndarray
    discarded_weight: float = 0.0
    """The most that truncation took from any row."""


class Window(NamedTuple):
    """Where pairs are written: the part of a matrix from a row and a column on."""

    matrix: np.ndarray
    top: int
    left: int
    is_gram: bool
    """If so, only entries on and above the diagonal are evaluated, and copied below it."""


def as_effect_angles(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For real scores of (terms, bits, 2): each term's size, and its `effect_angles`."""
    identity, pauli_z = in_pauli_basis(scores)
    return np.hypot(identity, pauli_z).prod(axis=1), np.arctan2(pauli_z, identity)


def in_pauli_basis(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scoring a for 0 and b for 1 is the effect (a + b)/2·I + (a − b)/2·Z."""
    identity = scores.mean(axis=-1)
    return identity, scores[..., 0] - identity


def extended(rows: np.ndarray, further: np.ndarray) -> np.ndarray:
    """With these values at the end of every row."""
    return np.hstack([rows, np.broadcast_to(further, (len(rows), len(further)))])


@dataclass(frozen=True)
class RowEngine:
    """A compiled circuit that is run once for each row of parameter values."""

    details: dict[str, Any]
    footprint: Footprint
    gives: Literal["outcomes", "bloch", "parities", "shots"]
    """For each row: the chance of every outcome, with bit 0 as the lowest; each qubit's ⟨X⟩, ⟨Y⟩
    and ⟨Z⟩; for each of the task's `supports`, the mean parity of every subset; or the share of its
    own shots in which each two bits both read 1."""
    run: Callable[[np.ndarray, int], Prepared]
    """From the rows and a number of threads."""

    def probabilities(self, values: ArrayLike, n_threads: int = 1) -> np.ndarray:
        """From (rows, parameters) to (rows, outcomes), where that is what it gives."""
        return self.run(np.asarray(values, dtype=np.float64), n_threads).rows


@dataclass(frozen=True)
class PairEngine(ABC):
    """A compiled feature map. k(x, y) pairs the state of x with the effect of y."""

    details: dict[str, Any]
    footprint: Footprint
    is_noisy: bool
    """Without noise, a state is its own effect."""

    def encode(self, feature_map: FeatureMap, X: np.ndarray) -> np.ndarray:
        """The rows as `prepare` takes them."""
        return feature_map.parameter_values(X)

    def scoring(self, weights: np.ndarray, scores: np.ndarray) -> "PairEngine | None":
        """An engine that gives the whole mean of Re Σ_t weights[t] · Π_q scores[t, q, bit q].

        Its rows end in no `effect_angles`. None if the terms are to be run one by one.
        """
        return None

    def suited_to(self, rows: np.ndarray, columns: np.ndarray, n_pairs: int) -> "PairEngine":
        """The engine that is to run this job: itself, or one that it has tried on these rows."""
        return self

    @abstractmethod
    def check(self, values: np.ndarray) -> None:
        """Refuse rows that `prepare` would fail on."""

    @abstractmethod
    def prepare(self, values: np.ndarray, *, as_effects: bool, n_threads: int) -> Prepared: ...

    @abstractmethod
    def pair(self, states: np.ndarray, effects: np.ndarray, into: Window, n_threads: int) -> None:
        """Pair every state with every effect."""
