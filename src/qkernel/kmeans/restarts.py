"""Several starts, of which the best is kept."""

import math
import threading
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from qkernel.engines import resources
from qkernel.kmeans.descent import Descent, Meter, descend_together
from qkernel.kmeans.exact import descend_exactly
from qkernel.kmeans.starts import plus_plus, spread_rows
from qkernel.progress import progress

_WORK_PER_PAIR = 20


@dataclass(frozen=True)
class Restarts:
    """`together` and `apart` both give the best descent, and the passes that each one took."""

    units: np.ndarray
    n_clusters: int
    init: str | np.ndarray
    n_starts: int
    tol: float
    max_iter: int
    seed: int
    starts: dict[int, np.ndarray] = field(default_factory=dict)
    """The first centroids of each start that has begun, by its number."""

    @property
    def pairs_per_pass(self) -> int:
        return len(self.units) * self.n_clusters * self.n_starts

    def n_circuits(self, passes: list[int], most_blocks: int) -> int:
        """With the starts that are still moving packed together in each pass."""
        pairs = len(self.units) * self.n_clusters
        moving = np.count_nonzero(np.arange(max(passes))[:, None] < passes, axis=1)
        return sum(math.ceil(pairs * count / most_blocks) for count in moving.tolist())

    def together(self, meter: Meter) -> tuple[Descent, list[int]]:
        """All starts in step, so that a pass is one submission."""
        rng = np.random.default_rng([self.seed, 1])
        descents = [self._begin(number, rng) for number in range(self.n_starts)]
        descend_together(descents, meter, rng)
        return min(descents, key=_rank), [len(descent.changes) for descent in descents]

    def apart(self, meter: Meter | None, n_jobs: int | None) -> tuple[Descent, list[int]]:
        """Each start by itself, exactly if there is no meter. Threads do not change the result."""
        leaders: list[tuple[float, int, Descent]] = []  # only the best so far, to spare memory
        passes = [0] * self.n_starts
        lock = threading.Lock()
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
        work = _WORK_PER_PAIR * self.pairs_per_pass
        n_threads = resources.threads_worth_starting(work, resources.thread_count(n_jobs))
        with resources.single_threaded_blas(self.units.size * self.n_clusters):
            resources.run_tasks(lambda: descend, range(self.n_starts), n_threads)
        return leaders[0][2], passes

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
        self.starts[number] = start
        return Descent(self.units, start, self.tol, self.max_iter)


def _rank(descent: Descent) -> float:
    """Of starts that differ only by rounding, the first is kept."""
    return round(descent.cost / len(descent.units), 12)
