"""The engines whose rows are plain vectors, paired by BLAS."""

from dataclasses import dataclass

import numpy as np

from qkernel.engines.density import compile_recipe, effect_recipe, state_recipe
from qkernel.engines.engine import (
    Footprint,
    PairEngine,
    Prepared,
    Window,
    as_effect_angles,
    extended,
)
from qkernel.engines.gram import Pairing, fill_pairs
from qkernel.engines.jit import LANES
from qkernel.engines.program import Program
from qkernel.engines.statevector import compile_states
from qkernel.engines.task import Task
from qkernel.feature_maps import FeatureMap
from qkernel.feature_maps.amplitude import unit_rows

# Rough rates of one core.
_SECONDS_PER_PRODUCT = 5e-11
_SECONDS_PER_ENTRY = 4e-9
_SECONDS_PER_STEP = 4e-10


@dataclass(frozen=True)
class VectorEngine(PairEngine):
    """Statevectors, or density matrices in the Pauli basis."""

    pairing: Pairing
    programs: tuple[Program, ...]
    """For states and, under noise, for effects. With none, the normalised row is the state."""

    def encode(self, feature_map: FeatureMap, X: np.ndarray) -> np.ndarray:
        return feature_map.parameter_values(X) if self.programs else unit_rows(X)

    def check(self, values: np.ndarray) -> None:
        for program in self.programs:
            program.angle_table(values)

    def prepare(self, values: np.ndarray, *, as_effects: bool, n_threads: int) -> Prepared:
        if not self.programs:
            return Prepared(values)
        program = self.programs[-1 if as_effects else 0]
        return Prepared(program.vectors(program.angle_table(values), n_threads))

    def pair(self, states: np.ndarray, effects: np.ndarray, into: Window, n_threads: int) -> None:
        fill_pairs(states, effects, into, self.pairing, n_threads)

    def scoring(self, weights: np.ndarray, scores: np.ndarray) -> PairEngine | None:
        if len(weights) == 1:
            return None
        sizes, angles = as_effect_angles(scores)
        footprint = self.footprint._replace(
            row_bytes=2 * self.footprint.row_bytes,
            row_seconds=len(weights) * self.footprint.row_seconds,
        )
        return SummedEffects(self.details, footprint, True, self, weights * sizes, angles)


@dataclass(frozen=True)
class SummedEffects(PairEngine):
    """A sum of effects is one vector again, so a pair costs no more than for a single effect."""

    single: VectorEngine
    weights: np.ndarray
    angles: np.ndarray

    def check(self, values: np.ndarray) -> None:
        self.single.check(extended(values, self.angles[0]))

    def prepare(self, values: np.ndarray, *, as_effects: bool, n_threads: int) -> Prepared:
        def vectors(angles: np.ndarray) -> np.ndarray:
            rows = extended(values, angles)
            return self.single.prepare(rows, as_effects=as_effects, n_threads=n_threads).rows

        total = vectors(self.angles[0])
        if as_effects:
            total *= self.weights[0]
            for weight, angles in zip(self.weights[1:], self.angles[1:], strict=True):
                term = vectors(angles)
                total += np.multiply(weight, term, out=term)
        return Prepared(total)

    def pair(self, states: np.ndarray, effects: np.ndarray, into: Window, n_threads: int) -> None:
        self.single.pair(states, effects, into, n_threads)


def statevector_pairs(task: Task) -> VectorEngine:
    program = compile_states(task.circuit)
    footprint = program_footprint(program)
    details = task.details("statevector")
    return VectorEngine(details, footprint, False, Pairing.SQUARED_OVERLAP, (program,))


def density_pairs(task: Task) -> VectorEngine:
    programs = compile_recipe(state_recipe(task)), compile_recipe(effect_recipe(task))
    pairing = Pairing.SIGNED_DOT if task.effect_angles else Pairing.DOT
    footprint = program_footprint(*programs)
    return VectorEngine(task.details("density"), footprint, True, pairing, programs)


def amplitude_pairs(n_qubits: int) -> VectorEngine:
    """Exact amplitude encoding needs no circuit."""
    footprint = _footprint(2**n_qubits, 0)._replace(row_bytes=0, scratch_bytes=0)
    details = {"engine": "statevector", "qubits": n_qubits}
    return VectorEngine(details, footprint, False, Pairing.SQUARED_DOT, ())


def state_footprint(n_qubits: int, is_noisy: bool, n_steps: int = 0) -> Footprint:
    """Of whole states, before there is a program."""
    return _footprint(4**n_qubits if is_noisy else 2 * 2**n_qubits, n_steps)


def program_footprint(*programs: Program) -> Footprint:
    footprint = _footprint(2 ** programs[0].n_bits, len(programs[0].tables.steps) + 1)
    return footprint._replace(scratch_bytes=max(program.scratch_bytes for program in programs))


def _footprint(length: int, n_steps: int) -> Footprint:
    """For real vectors of this length, each made in so many passes."""
    size = min(length, 2**500)  # as a float
    return Footprint(
        row_bytes=8 * length,
        scratch_bytes=8 * LANES * length,
        rows_at_once=LANES,
        row_seconds=_SECONDS_PER_STEP * n_steps * size,
        pair_seconds=_SECONDS_PER_ENTRY + _SECONDS_PER_PRODUCT * size,
    )
