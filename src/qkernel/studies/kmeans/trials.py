"""One setting, run for each method and size over many random states."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from qkernel.datasets.clusters import ARCS_ROTATION, arcs, three_arcs
from qkernel.datasets.tables import Table
from qkernel.kmeans.methods import METHODS, Method
from qkernel.studies.kmeans.algorithms import Classical, Clustering, Corrected, Original
from qkernel.studies.kmeans.scores import misplaced

SIZES = (40, 25)


@dataclass(frozen=True)
class Case:
    label: str = field(compare=False)
    algorithm: Original | Corrected | Classical
    rotation: float = ARCS_ROTATION
    n_arcs: int = 2


@dataclass(frozen=True)
class Trial:
    """The runs of one case on one table."""

    table: Table
    runs: list[list[Clustering]]
    """By method, then random state."""
    shots_each: int | None

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array([[run.labels for run in runs] for runs in self.runs], np.uint8)

    @cached_property
    def measures(self) -> dict[str, np.ndarray]:
        """Each as (methods, states)."""
        classes = tuple(np.array(self.table.labels, int).tolist())
        scores = [
            [_score(tuple(labels), classes) for labels in own] for own in self.labels.tolist()
        ]
        wrong, ari = np.moveaxis(np.array(scores), 2, 0)
        circuits = np.array([[run.circuits for run in runs] for runs in self.runs])
        return {
            "wrong": wrong,
            "ari": ari,
            "passes": np.array([[len(run.changes) for run in runs] for runs in self.runs]),
            "collapsed": np.ptp(self.labels, axis=2) == 0,
            "circuits": circuits,
            "shots": circuits * (self.shots_each or 0),
        }

    def mean(self, measure: str, methods: slice = slice(None)) -> float:
        return float(self.measures[measure][methods].mean())

    def changes_in_passes(self, count: int) -> np.ndarray:
        """The mean number of labels that each of the first `count` passes changed."""
        padded = [(run.changes + [0] * count)[:count] for runs in self.runs for run in runs]
        return np.mean(padded, axis=0)

    def partitions(self, methods: slice = slice(None)) -> int:
        """How many different ones came up, whatever the clusters were called."""
        labels = self.labels[methods].reshape(-1, len(self.table.X))
        together = labels[:, :, None] == labels[:, None, :]
        return len({pairs.tobytes() for pairs in together})

    def agreement(self, other: "Trial") -> float:
        """The share of rows that runs with the same random state place alike."""
        ours, theirs = (trial.labels.reshape(-1, len(self.table.X)) for trial in (self, other))
        return 1 - float(np.mean([misplaced(*pair) for pair in zip(ours, theirs, strict=True)]))

    def records(self) -> list[dict[str, Any]]:
        return [
            {
                "rows": len(self.table.X),
                "method": method,
                **{name: self.mean(name, slice(i, i + 1)) for name in self.measures},
                "wrong_sd": float(self.measures["wrong"][i].std()),
                "partitions": self.partitions(slice(i, i + 1)),
            }
            for i, method in enumerate(METHODS)
        ]


def run_case(case: Case, n_states: int, seed: int) -> list[Trial]:
    """Each method has random states of its own, which are the same in every case."""
    states = np.random.default_rng(seed).integers(2**32, size=(len(METHODS), n_states)).tolist()
    if case.n_arcs == 3:
        tables = [three_arcs(case.rotation)]
    else:
        tables = [arcs(case.rotation, size) for size in SIZES]
    trials = []
    for table in tables:
        runs = [
            [case.algorithm.run(table.X, case.n_arcs, Method.choose(name, 2), s) for s in own]
            for name, own in zip(METHODS, states, strict=True)
        ]
        trials.append(Trial(table, runs, case.algorithm.shots))
    return trials


@lru_cache(maxsize=4096)  # few partitions come up, and scoring one takes longer than finding it
def _score(labels: tuple[int, ...], classes: tuple[int, ...]) -> tuple[int, float]:
    """The wrong rows, and the adjusted Rand index."""
    wrong = misplaced(np.array(labels), np.array(classes))
    return int(wrong.sum()), adjusted_rand_score(classes, labels)
