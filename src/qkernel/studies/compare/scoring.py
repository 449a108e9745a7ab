"""From the outcomes on each fold to means, intervals and a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from qkernel.models.families import Family
from qkernel.models.folds import CONFIDENCE, Fold, corrected_estimate, fold_correlation
from qkernel.models.nested import Outcome
from qkernel.models.tasks import Task

BEST_QUANTUM = "quantum"


@dataclass(frozen=True)
class Contest:
    families: Mapping[str, Family]
    task: Task
    folds: Sequence[Fold]
    by_family: Mapping[str, Sequence[Outcome]]

    def names(self, *, quantum: bool) -> list[str]:
        return [name for name, family in self.families.items() if family.is_quantum == quantum]

    def title(self, name: str) -> str:
        return "Best quantum" if name == BEST_QUANTUM else self.families[name].title

    def outcomes(self, name: str) -> Sequence[Outcome]:
        """For `BEST_QUANTUM`, in each fold those of the family that validated best there."""
        if name != BEST_QUANTUM:
            return self.by_family[name]
        by_fold = zip(*(self.by_family[n] for n in self.names(quantum=True)), strict=True)
        return [max(fold, key=lambda outcome: outcome.search.validation.max()) for fold in by_fold]

    def scores(self, name: str, metric: str | None = None) -> np.ndarray:
        return np.array([one.metrics[metric or self.task.criterion] for one in self.outcomes(name)])

    def validation(self, name: str) -> np.ndarray:
        """By variant and C, the mean over all folds."""
        return np.mean([one.search.validation for one in self.by_family[name]], axis=0).round(12)

    def best_candidate(self, names: Sequence[str]) -> tuple[str, int, float]:
        """The family, variant and C that validated best. No test score has a say."""
        name = max(names, key=lambda name: self.validation(name).max())
        variant, C = divmod(int(self.validation(name).argmax()), len(self.families[name].Cs))
        return name, variant, self.families[name].Cs[C]

    def best_classical(self) -> str:
        return max(self.names(quantum=False), key=lambda name: self.scores(name).mean().round(12))

    def summary(self, name: str) -> dict[str, Any]:
        members = self.names(quantum=True) if name == BEST_QUANTUM else [name]
        is_constant = self.families[members[0]].solver == "nothing"
        figures = {}
        for key, metric in self.task.metrics.items():
            values = self.scores(name, key)
            estimate = self._estimate(values, metric.bounds, is_exact=is_constant)
            del estimate["p_value"]
            deviation = float(values.std(ddof=1)) if len(values) > 1 else None
            figures[key] = estimate | {"deviation": deviation, "folds": values.tolist()}
        return {
            "title": self.title(name),
            "quantum": self.families[members[0]].is_quantum,
            "candidates": sum(self.families[member].n_candidates for member in members),
            **figures,
        }

    def difference(self, first: str, second: str) -> dict[str, Any]:
        """The paired difference in the criterion, and what it says of `first`."""
        low, high = self.task.metrics[self.task.criterion].bounds
        estimate = self._estimate(
            self.scores(first) - self.scores(second), (low - high, high - low)
        )
        verdict = "no detectable difference"
        if estimate["p_value"] < 1 - CONFIDENCE:
            verdict = "better" if estimate["mean"] > 0 else "worse"
        names = {"first": first, "second": second, "metric": self.task.criterion}
        return names | estimate | {"verdict": verdict}

    def fold_table(self) -> pd.DataFrame:
        """Each family's chosen candidate and test scores, fold by fold."""
        return pd.DataFrame(
            {
                "model": name,
                "fold": number,
                "test_rows": len(outcome.scores),
                **outcome.metrics,
                "validation": outcome.search.validation.max() if self.folds[0].inner else None,
                "C": outcome.search.C,
                **family.variants[outcome.search.variant],
            }
            for name, family in self.families.items()
            for number, outcome in enumerate(self.by_family[name], 1)
        )

    def _estimate(
        self, values: np.ndarray, bounds: tuple[float, float], *, is_exact: bool = False
    ) -> dict[str, Any]:
        is_coarse = not (is_exact or self.task.is_regression)
        half_a_row = is_coarse * 0.5 / np.mean([len(fold.test) for fold in self.folds])
        correlation = fold_correlation(self.folds)
        return asdict(corrected_estimate(values, correlation, bounds, float(half_a_row)))
