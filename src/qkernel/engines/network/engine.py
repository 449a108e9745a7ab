"""The engine whose rows are a tensor for each qubit, joined as the circuit joins them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from qkernel.engines.engine import Footprint, PairEngine, Prepared, Window, in_pauli_basis
from qkernel.engines.gram import Pairing, even_spans, write_tile
from qkernel.engines.jit import LANES
from qkernel.engines.network.graph import Graph
from qkernel.engines.network.pairing import InLanes
from qkernel.engines.resources import run_tasks, single_threaded_blas
from qkernel.engines.task import Task
from qkernel.noise.channels import IDENTITY, PAULI_Z

_TOLERANCE = 1e-3
# In a relative error, values below this share of the largest count as being of that size.
_SMALL_VALUE = 1e-3
_RESOLUTION_OF_SUMS = 1e-8
_ROWS_SAMPLED = 8
_VALUES_CHECKED = 6
# Terms whose weights add up to more cancel each other, so only their sum shows the error.
_MOST_WEIGHT_APART = 100
# Belief propagation is tried only if exact contraction would take this long, and this much longer.
_SECONDS_WORTH_SAVING = 2
_LEAST_GAIN = 3

_LARGEST_IN_LANES = 2**15
# Rough rates of one core.
_SECONDS_PER_PRODUCT = 1e-10
_SECONDS_PER_ENTRY = 3e-8
# Short tasks balance the threads, and let Ctrl-C through.
_SECONDS_PER_TASK = 0.1


class Terms(NamedTuple):
    """An effect that is the real part of a weighted sum of products, each of a·I + b·Z a qubit."""

    weights: np.ndarray
    of_identity: np.ndarray
    """Each a, (terms, qubits)."""
    of_pauli_z: np.ndarray


@dataclass(frozen=True)
class NetworkEngine(PairEngine):
    graph: Graph
    measured: list[int]
    """The site behind each bit."""
    may_approximate: bool
    terms: Terms | None = None
    """If unset, the effect is that of reading all zeros."""
    in_lanes: InLanes | None = None
    """If unset, and for any pair on which belief propagation fails, BLAS contracts exactly."""

    @classmethod
    def of(cls, task: Task, graph: Graph) -> Self:
        measured = list(map(task.qubits.index, task.measured))
        may_approximate = task.is_noisy and task.engine == "auto"
        unknown = Footprint(0, 0, 0, 0, 0)
        engine = cls(
            task.details("network"), unknown, task.is_noisy, graph, measured, may_approximate
        )
        return engine._compiled(by_beliefs=False)

    def scoring(self, weights: np.ndarray, scores: np.ndarray) -> Self:
        of_all_qubits = np.ones((len(scores), len(self.graph.bonds), 2), scores.dtype)
        of_all_qubits[:, self.measured] = scores
        terms = Terms(weights, *in_pauli_basis(of_all_qubits))
        return replace(self, terms=terms)._compiled(by_beliefs=False)

    def suited_to(self, rows: np.ndarray, columns: np.ndarray, n_pairs: int) -> Self:
        """Belief propagation, if it saves time and matches exact contraction on these rows."""
        exact_seconds = n_pairs * self.footprint.pair_seconds
        if not self.may_approximate or exact_seconds < _SECONDS_WORTH_SAVING:
            return self
        fast = self._by_beliefs
        checking = _VALUES_CHECKED * self.footprint.pair_seconds / len(self._checked_sums())
        if exact_seconds < _LEAST_GAIN * (checking + n_pairs * fast.footprint.pair_seconds):
            return self
        error = fast._error_on(_spread(rows, _ROWS_SAMPLED), _spread(columns, _ROWS_SAMPLED))
        is_used = error <= _TOLERANCE
        found = {"belief_propagation": {"used": is_used, "error": error}}
        return replace(fast if is_used else self, details=self.details | found)

    def check(self, values: np.ndarray) -> None:
        self.graph.state.angle_table(values)
        self.graph.effect.angle_table(values)

    def prepare(self, values: np.ndarray, *, as_effects: bool, n_threads: int) -> Prepared:
        """With `terms`, an effect is (2, entries): from I on every qubit, and from Z."""
        sites = self.graph.effect if as_effects else self.graph.state
        if self.terms is None or not as_effects:
            return Prepared(sites.prepare(values, sites.start))
        starts = (np.broadcast_to(start, sites.start.shape) for start in (IDENTITY, PAULI_Z))
        return Prepared(np.stack([sites.prepare(values, start) for start in starts], axis=1))

    def pair(self, states: np.ndarray, effects: np.ndarray, into: Window, n_threads: int) -> None:
        pairing = Pairing.DOT if self.terms is None else Pairing.SIGNED_DOT

        def fill_tile(tile: tuple[slice, slice]) -> None:
            rows, columns = tile
            by_term = self.by_term(states[rows], effects[columns])
            total = np.tensordot(self._weights, by_term, 1)
            values = total.real.copy() if self.is_noisy else np.abs(total) ** 2
            place = into.top + rows.start, into.left + columns.start
            write_tile(values[None], into.matrix, *place, int(pairing), into.is_gram)

        lead = into.left - into.top if into.is_gram else len(states)
        with single_threaded_blas(int(self.graph.order.products)):
            run_tasks(lambda: fill_tile, self.tiles(len(states), len(effects), lead), n_threads)

    def tiles(self, n_states: int, n_effects: int, lead: int) -> list[tuple[slice, slice]]:
        """Tasks that cover each effect j against the states up to j + `lead`."""
        width = LANES if self.in_lanes else 1
        seconds = width * self.footprint.pair_seconds / len(self._weights)
        height = math.ceil(_SECONDS_PER_TASK / seconds)
        tiles = []
        for first in range(0, n_effects, width):
            needed = min(n_states, first + width + lead)
            if needed > 0:
                tiles += [
                    (rows, slice(first, first + width)) for rows in even_spans(needed, height)
                ]
        return tiles

    def by_term(self, states: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Each term's contraction, (terms, states, effects), before it is weighted."""
        values = self._in_lanes_by_term(states, effects)
        for term, i, j in np.argwhere(np.isnan(values)):
            values[term, i, j] = self._by_blas(term, states[i], effects[j])
        return values

    @property
    def _weights(self) -> np.ndarray:
        return np.ones(1) if self.terms is None else self.terms.weights

    @property
    def _resolution(self) -> float:
        """Terms that cancel leave an absolute error, below which nothing need be right."""
        return _RESOLUTION_OF_SUMS if len(self._weights) > 1 else 0.0

    def _term(self, term: int, effects: np.ndarray) -> np.ndarray:
        """The tensors that the states are contracted with."""
        if self.terms is None:
            return effects.conj()
        entries = np.diff(self.graph.effect.offsets)
        of_identity = self.terms.of_identity[term].repeat(entries)
        of_pauli_z = self.terms.of_pauli_z[term].repeat(entries)
        return of_identity * effects[..., 0, :] + of_pauli_z * effects[..., 1, :]

    def _in_lanes_by_term(self, states: np.ndarray, effects: np.ndarray) -> np.ndarray:
        values = np.full((len(self._weights), len(states), len(effects)), np.nan, complex)
        if self.in_lanes:
            for term in range(len(values)):
                values[term] = self.in_lanes.pair(states, self._term(term, effects))
        return values

    def _by_blas(self, term: int, state: np.ndarray, effect: np.ndarray) -> complex:
        return self.graph.contract_by_blas(state, self._term(term, effect))

    @cached_property
    def _by_beliefs(self) -> Self:
        return self._compiled(by_beliefs=True)

    def _compiled(self, *, by_beliefs: bool) -> Self:
        """With the steps for its effect, and with their footprint."""
        graph = self.graph
        effect = graph.effect.start if self.terms is None else self.terms.of_identity
        is_complex = np.iscomplexobj(effect)
        entries = max(graph.state.offsets[-1], graph.effect.offsets[-1])
        scratch = 6 * effect.itemsize * int(graph.order.largest)  # factors, transposes, result
        products = (4 if is_complex else 1) * graph.order.products
        in_lanes = None
        if by_beliefs or graph.order.largest <= _LARGEST_IN_LANES:
            negligible = self._resolution / float(np.abs(self._weights).sum())
            in_lanes = InLanes.of(
                graph, has_complex_effect=is_complex, by_beliefs=by_beliefs, negligible=negligible
            )
            scratch += 8 * LANES * (in_lanes.size + 4 * entries)
            products = in_lanes.products
        # While a block of rows is prepared, its tensors exist twice.
        copies = 2 if self.terms is None else 4
        footprint = Footprint(
            row_bytes=copies * graph.state.start.itemsize * entries,
            scratch_bytes=scratch,
            rows_at_once=LANES,
            row_seconds=_SECONDS_PER_ENTRY * entries,
            pair_seconds=_SECONDS_PER_PRODUCT * products * len(self._weights),
        )
        return replace(self, footprint=footprint, in_lanes=in_lanes)

    def _checked_sums(self) -> np.ndarray:
        """The sums of terms that are compared: each term alone, or the whole effect."""
        weights = self._weights
        return weights[None] if np.abs(weights).sum() > _MOST_WEIGHT_APART else np.eye(len(weights))

    def _error_on(self, rows: np.ndarray, columns: np.ndarray) -> float:
        """The largest relative error on values that range from the largest to the least."""
        states = self.prepare(rows, as_effects=False, n_threads=1).rows
        effects = self.prepare(columns, as_effects=True, n_threads=1).rows
        sums = self._checked_sums()
        by_term = self._in_lanes_by_term(states, effects)
        estimates = np.tensordot(sums, by_term, 1) if len(sums) == 1 else by_term
        is_settled = np.isfinite(estimates)
        if is_settled.mean() < 0.5:
            return 1.0
        ranked = np.argsort(-np.abs(estimates), axis=None)[: is_settled.sum()]  # NaN comes last
        picks = np.unravel_index(_spread(ranked, _VALUES_CHECKED), estimates.shape)
        exact = np.zeros(len(picks[0]), complex)
        with single_threaded_blas(int(self.graph.order.products)):
            for pick, (one, i, j) in enumerate(zip(*picks, strict=True)):
                for term in np.flatnonzero(sums[one]).tolist():
                    exact[pick] += sums[one, term] * self._by_blas(term, states[i], effects[j])
        errors = estimates[picks] - exact
        if len(sums) == 1:  # only the real part is the mean
            errors = errors.real
            exact = exact.real
        least = (
            _SMALL_VALUE * np.abs(exact).max()
            + self._resolution / _TOLERANCE
            + np.finfo(float).tiny
        )
        return float(np.max(np.abs(errors) / np.maximum(np.abs(exact), least)))


def _spread(items: np.ndarray, count: int) -> np.ndarray:
    """At most so many, evenly from the first to the last."""
    return items[np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))]
