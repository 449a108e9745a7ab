"""Several starts, of which the best is kept."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qkernel.engines.resources import run_tasks, single_threaded_blas, threads_worth_starting
from qkernel.kmeans.descent import Descent, Meter, descend_together
from qkernel.kmeans.exact import descend_exactly
from qkernel.kmeans.starts import plus_plus, spread_rows
from qkernel.progress import progress

_WORK_PER_PAIR = 20


@dataclass(frozen=True)
class Found:
    best: Descent
    passes: list[int]
    """Of each start."""

    def n_circuits(self, most_blocks: int) -> int:
        """With the starts that are still moving packed together in each pass."""
        moving = np.count_nonzero(np.arange(max(self.passes))[:, None] < self.passes, axis=1)
        pairs = len(self.best.units) * len(self.best.centroids)
        return sum(-(-pairs * count // most_blocks) for count in moving.tolist())


@dataclass(frozen=True, kw_only=True)
class Search:
    units: np.ndarray
    n_clusters: int
    init: str | np.ndarray
    n_starts: int
    few: int
    max_iter: int
    seed: int

    @property
    def pairs_per_pass(self) -> int:
        return len(self.units) * self.n_clusters * self.n_starts

    def together(self, meter: Meter) -> Found:
        """All starts in step, so that a pass is one submission."""
        rng = np.random.default_rng([self.seed, 1])
        descents = [self._begin(number, rng) for number in range(self.n_starts)]
        descend_together(descents, meter, rng)
        best = min(descents, key=_rank)
        return Found(best, [len(descent.changes) for descent in descents])

    def apart(self, meter: Meter | None, most_threads: int) -> Found:
        """Each start by itself, exactly if there is no meter. Threads do not change the result."""
        leaders: list[tuple[float, int, Descent]] = []
        passes, lock = [0] * self.n_starts, threading.Lock()
        ticks = iter(progress(range(self.n_starts), "starts"))

        def descend(number: int) -> None:
            rng = np.random.default_rng([self.seed, 1 + number])
            descent = self._begin(number, rng)
            if meter is None:
                descend_exactly(descent)
            else:
                descend_together([descent], meter, rng)
            passes[number] = len(descent.changes)
            with lock:
                leaders[:] = [min([*leaders, (_rank(descent), number, descent)])]
                next(ticks, None)

        next(ticks)
        n_threads = threads_worth_starting(_WORK_PER_PAIR * self.pairs_per_pass, most_threads)
        with single_threaded_blas(self.units.size * self.n_clusters):
            run_tasks(lambda: descend, range(self.n_starts), n_threads)
        return Found(leaders[0][2], passes)

    @cached_property
    def _firsts(self) -> np.ndarray:
        return spread_rows(self.units, self.n_starts, np.random.default_rng([self.seed, 0]))

    def _begin(self, number: int, rng: np.random.Generator) -> Descent:
        if not isinstance(self.init, str):
            start = self.init
        elif self.init == "random":
            start = rng.choice(self.units, self.n_clusters, replace=False)
        else:
            start = plus_plus(self.units, self._firsts[number], self.n_clusters, rng)
        return Descent(self.units, start, self.few, self.max_iter)


def _rank(descent: Descent) -> float:
    """Of starts that differ only by rounding, the first is kept."""
    return round(descent.cost / len(descent.units), 12)
