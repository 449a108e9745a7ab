"""The engines whose rows are plain vectors, paired by BLAS."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qkernel.engines.engine import Engine, Footprint, Prepared
from qkernel.engines.gram import Pairing, fill_pairs
from qkernel.engines.jit import LANES
from qkernel.engines.program import Program
from qkernel.feature_maps import FeatureMap
from qkernel.feature_maps.amplitude import unit_rows

# Rough rates of one core.
_SECONDS_PER_PRODUCT, _SECONDS_PER_ENTRY, _SECONDS_PER_STEP = 5e-11, 4e-9, 4e-10


def vector_footprint(length: int, n_steps: int) -> Footprint:
    """For real vectors of this length, each made in so many passes."""
    size = min(length, 2**500)  # as a float
    return Footprint(
        row_bytes=8 * length,
        scratch_bytes=8 * LANES * length,
        rows_at_once=LANES,
        row_seconds=_SECONDS_PER_STEP * n_steps * size,
        pair_seconds=_SECONDS_PER_ENTRY + _SECONDS_PER_PRODUCT * size,
    )


@dataclass(frozen=True)
class VectorEngine(Engine):
    """Statevectors, or density matrices in the Pauli basis."""

    programs: tuple[Program, ...]
    """For states and, under noise, for effects. With none, the normalised row is the state."""

    @classmethod
    def of(cls, key: str, details: dict[str, Any], *programs: Program) -> "VectorEngine":
        footprint = vector_footprint(2 ** programs[0].n_bits, len(programs[0].tables.steps) + 1)
        scratch = max(program.scratch_bytes for program in programs)
        footprint = footprint._replace(scratch_bytes=scratch)
        return cls(key, details, footprint, len(programs) > 1, programs)

    @classmethod
    def of_amplitudes(cls, n_qubits: int) -> "VectorEngine":
        footprint = vector_footprint(2**n_qubits, 0)._replace(row_bytes=0, scratch_bytes=0)
        return cls("amplitude", {"engine": "statevector", "qubits": n_qubits}, footprint, False, ())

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
        pairing = (Pairing.SQUARED_DOT, Pairing.SQUARED_OVERLAP, Pairing.DOT)[len(self.programs)]
        fill_pairs(states, effects, out, corner, pairing, mirrored=mirrored, n_threads=n_threads)
