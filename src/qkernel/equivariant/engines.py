"""Which engine is exact for a channel, which of those is cheapest, and whether it fits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qkernel.checks import check_choice
from qkernel.engines.resources import require_free
from qkernel.equivariant import cones, dense
from qkernel.equivariant.block import SectorBlock
from qkernel.equivariant.channels import NoiseLayer
from qkernel.equivariant.cone_plan import cone_plan
from qkernel.equivariant.layout import MOST_ENTRIES, Layout, Position
from qkernel.equivariant.sector import MOST_STATES, reachable_sector
from qkernel.errors import InputError

ENGINES = ("auto", "block", "cones", "dense")

_NEEDS = {
    "block": "charge that neither moves between qubits nor can both rise and fall",
    "cones": "one-qubit noise that changes populations alike on every qubit, apart from coherences",
}
_LIMITS = {
    "block": f"the block engine holds at most {MOST_STATES:,} states of one charge",
    "cones": "the cones engine holds light cones of at most 12 qubits",
    "dense": "the dense engine holds at most 12 qubits",
}
_ADVICE = "use a smaller circuit"
# Draws run in batches of about this many entries, which stay in cache.
_BATCH_ENTRIES = 2**15
_SMALL_BLOCK = 128**2
# An engine holds up to about four complex matrices of its largest size.
_BYTES_PER_ENTRY = 64


@dataclass(frozen=True, eq=False)
class Engines:
    """The engines of one circuit, with what they keep between calls."""

    layout: Layout
    hopping: np.ndarray

    def entries(self, engine: str) -> float:
        """The size of the largest matrix that the engine holds for one draw."""
        if engine == "block":
            sector = reachable_sector(self.layout)
            return len(sector) ** 2 if sector else math.inf
        return cone_plan(self.layout).entries if engine == "cones" else 4**self.layout.n_qubits

    def choose(self, noise: NoiseLayer, engine: str = "auto") -> str:
        check_choice("engine", engine, ENGINES)
        exact = {
            "block": noise.only_scales_sector,
            "cones": noise.treats_populations_alike,
            "dense": True,
        }
        if not exact.get(engine, True):
            raise InputError(
                f"the {engine} engine is not exact for this channel: it needs {_NEEDS[engine]}; "
                "leave the choice to engine='auto'"
            )
        candidates = [name for name in exact if exact[name] and engine in ("auto", name)]
        fitting = [name for name in candidates if self.entries(name) <= MOST_ENTRIES]
        if not fitting:
            raise self._too_large(candidates, only=engine == "auto")
        if fitting[:2] == ["block", "cones"] and self._cones_beat_block:
            return "cones"
        return fitting[0]

    @cached_property
    def _cones_beat_block(self) -> bool:
        # The weights are measured costs, relative to one entry of one step in a cone.
        plan = cone_plan(self.layout)
        entries = self.entries("block")
        block_work = self.layout.depth * entries * (3 + math.sqrt(entries) / 15)
        cones_work = plan.work + 400 * len(plan.forward + plan.backward)
        return plan.entries <= MOST_ENTRIES and cones_work < block_work

    def block_pays(self, noise: NoiseLayer) -> bool:
        """Whether one pass through the block is better than several runs of another engine."""
        entries = self.entries("block")
        cones_win = noise.treats_populations_alike and self._cones_beat_block
        return entries <= _SMALL_BLOCK or (entries <= MOST_ENTRIES and not cones_win)

    def _too_large(self, engines: list[str], only: bool = False) -> InputError:
        layout = self.layout
        limits = ", and ".join(_LIMITS[name] for name in engines)
        others = "; no other engine is exact for this channel" if only else ""
        return InputError(
            f"{layout.n_qubits} qubits at depth {layout.depth} and charge {layout.charge} are too "
            f"many: {limits}{others}; {_ADVICE}"
        )

    @cached_property
    def block(self) -> SectorBlock:
        sector = reachable_sector(self.layout)
        if sector is None:
            raise self._too_large(["block"])
        needed = len(sector) ** 2 * (16 * self.layout.depth + 2 * _BYTES_PER_ENTRY)
        require_free(needed, "the block engine", _ADVICE)
        return SectorBlock.of(self.layout, self.hopping, sector)

    def run(
        self, theta: np.ndarray, noise: NoiseLayer, position: Position | None, engine: str = "auto"
    ) -> np.ndarray:
        """The readout for each draw, or its derivative at `position`."""
        engine = self.choose(noise, engine)
        entries = int(self.entries(engine))
        require_free(entries * _BYTES_PER_ENTRY, f"the {engine} engine", _ADVICE)
        if engine == "block":
            simulate = self.block.simulator(noise, position)
        elif engine == "cones":
            simulate = cones.simulator(self.layout, self.hopping, noise, position)
        else:
            simulate = dense.simulator(self.layout, self.hopping, noise, position)
        return in_batches(simulate, theta, entries)


def in_batches(
    simulate: Callable[[np.ndarray], np.ndarray], theta: np.ndarray, entries: int
) -> np.ndarray:
    size = max(1, _BATCH_ENTRIES // entries)
    return np.concatenate([simulate(theta[at : at + size]) for at in range(0, len(theta), size)])
