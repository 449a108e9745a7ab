"""The engine whose rows are matrix product states."""

import math
from dataclasses import dataclass

import numpy as np

from qkernel.engines.engine import Footprint, PairEngine, Prepared, Window
from qkernel.engines.gram import Pairing, even_spans, write_tile
from qkernel.engines.mps import contraction
from qkernel.engines.mps.chain import Chain
from qkernel.engines.mps.contraction import LARGEST_BOND_IN_LANES, PARTNERS
from qkernel.engines.mps.states import prepare
from qkernel.engines.resources import run_tasks

# Rough rates of one core.
_SECONDS_PER_PRODUCT = 4e-11
_SECONDS_PER_SITE = 5e-10
_SECONDS_PER_OPERATION = 1.5e-9
# Short tasks balance the threads, and let Ctrl-C through.
_SECONDS_PER_TASK = 0.02
_ENTRIES_PER_PRODUCT = 2**17


@dataclass(frozen=True)
class ChainEngine(PairEngine):
    pairing: Pairing
    """How a contraction's result is kept; for pure states it is squared already."""
    chains: tuple[Chain, ...]
    """For states and, under noise, for effects."""

    def check(self, values: np.ndarray) -> None:
        for chain in self.chains:
            chain.angle_table(values)

    def prepare(self, values: np.ndarray, *, as_effects: bool, n_threads: int) -> Prepared:
        return prepare(self.chains[-1 if as_effects else 0], values, n_threads)

    def pair(self, states: np.ndarray, effects: np.ndarray, into: Window, n_threads: int) -> None:
        pairs = _SECONDS_PER_TASK / self.footprint.pair_seconds
        in_lanes = self.details["bond"] <= LARGEST_BOND_IN_LANES
        if in_lanes:  # tall, since the partners are first copied into lanes
            height = int(np.clip(pairs // PARTNERS, 32, 256))
            width = PARTNERS * int(np.clip(pairs // (PARTNERS * min(height, len(states))), 1, 32))
        else:
            fitting = _ENTRIES_PER_PRODUCT / (self.chains[0].levels * self.details["bond"] ** 2)
            height = width = max(1, math.isqrt(int(fitting)))
        tiles = [
            (rows, slice(start, start + width))
            for rows in even_spans(len(states), height)
            for start in range(0, len(effects), width)
            if not into.is_gram or into.top + rows.start < into.left + start + width
        ]

        def fill_tile(tile: tuple[slice, slice]) -> None:
            rows, columns = tile
            top = into.top + rows.start
            left = into.left + columns.start
            sides = self.chains[0], states[rows], self.chains[-1], effects[columns]
            if in_lanes:
                products = contraction.by_lanes(*sides, left - top if into.is_gram else height)
            else:
                products = contraction.by_blas(*sides)
            write_tile(products[None], into.matrix, top, left, int(self.pairing), into.is_gram)

        n_tasks = math.ceil(len(states) * len(effects) / pairs * 20)  # of a millisecond
        run_tasks(lambda: fill_tile, tiles, min(n_threads, n_tasks))


def chain_footprint(*chains: Chain) -> Footprint:
    itemsize, levels = chains[0].start.itemsize, chains[0].levels
    a, b = chains[0].bonds.astype(float), chains[-1].bonds.astype(float)
    products = (itemsize // 8) ** 2 * levels * (b[:-1] * a[1:] * (a[:-1] + b[1:])).sum()
    row_bytes = itemsize * max(int(chain.offsets[-1]) for chain in chains)
    preparing = itemsize * max(chain.peak_entries for chain in chains)
    in_lanes = max(a.max(), b.max()) <= LARGEST_BOND_IN_LANES
    return Footprint(
        row_bytes=row_bytes + preparing // 2,  # of two blocks, one is being prepared at a time
        scratch_bytes=PARTNERS * row_bytes if in_lanes else 3 * itemsize * _ENTRIES_PER_PRODUCT,
        rows_at_once=PARTNERS if in_lanes else 1,
        row_seconds=_SECONDS_PER_OPERATION * max(chain.work for chain in chains),
        pair_seconds=_SECONDS_PER_PRODUCT * float(products) + _SECONDS_PER_SITE * len(a),
    )
