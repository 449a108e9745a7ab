"""From the outcomes on each fold to means, intervals and a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor

from qkernel.models.families import Family
from qkernel.models.folds import (
    CONFIDENCE,
    Fold,
    corrected_estimate,
    fold_correlation,
)
from qkernel.models.nested import Outcome
from qkernel.models.tasks import Task, class_scores

BEST_QUANTUM = "quantum"
NO_DIFFERENCE = "no detectable difference"


@dataclass(frozen=True)
class Contest:
    families: Mapping[str, Family]
    task: Task
    folds: Sequence[Fold]
    by_family: Mapping[str, Sequence[Outcome]]
    groups: np.ndarray | None = None
    """Each row's group, from 0. Folds of groups can be uneven, so they count by their rows."""

    @property
    def fold_sizes(self) -> list[int] | None:
        """The folds' weights in every mean; unset where they are equal."""
        return None if self.groups is None else [len(fold.test) for fold in self.folds]

    def names(self, *, quantum: bool) -> list[str]:
        return [name for name, family in self.families.items() if family.is_quantum == quantum]

    def title(self, name: str) -> str:
        return "Best quantum" if name == BEST_QUANTUM else self.families[name].title

    def outcomes(self, name: str) -> Sequence[Outcome]:
        """For `BEST_QUANTUM`, in each fold those of the family that validated best there."""
        if name != BEST_QUANTUM:
            return self.by_family[name]
        by_fold = zip(*(self.by_family[n] for n in self.names(quantum=True)), strict=True)
        return [max(fold, key=lambda outcome: outcome.validation.max()) for fold in by_fold]

    def scores(self, name: str, metric: str | None = None) -> np.ndarray:
        return np.array([one.metrics[metric or self.task.criterion] for one in self.outcomes(name)])

    def mean(self, name: str, metric: str | None = None) -> float:
        return float(np.average(self.scores(name, metric), weights=self.fold_sizes))

    def gain(self, name: str) -> float:
        """The mean test score by the criterion, turned so that more is better."""
        return self.task.deciding.sign * round(self.mean(name), 12)

    def predictions(self, name: str) -> np.ndarray:
        """The value, or the class's number, for the test rows of one fold after another."""
        responses = [outcome.response for outcome in self.outcomes(name)]
        if self.task.is_regression:
            return np.concatenate(responses)
        return np.concatenate([class_scores(response).argmax(axis=1) for response in responses])

    def tested_rows(self) -> np.ndarray:
        """The rows that `predictions` are for."""
        return np.concatenate([fold.test for fold in self.folds])

    def validation(self, name: str) -> np.ndarray:
        """Each candidate's mean over all folds."""
        return np.mean([one.validation for one in self.by_family[name]], axis=0).round(12)

    def best_candidate(self, name: str) -> Family:
        """The family with only the candidate that validated best. No test score has a say."""
        family = self.families[name]
        return replace(family, grid=[family.winner(self.validation(name))])

    def best_quantum(self) -> str:
        return max(self.names(quantum=True), key=lambda name: self.validation(name).max())

    def best_classical(self, reads: str | None = None) -> str:
        """By test score: among all, or among those that read this description of the rows."""
        names = self.names(quantum=False)
        return max((n for n in names if reads in (None, self.families[n].reads)), key=self.gain)

    def differences(self, champion: str) -> dict[str, Any]:
        """Against the best classical model, and against the best on the same features."""
        found = {"difference": self._judged(champion, self.best_classical())}
        if any(family.reads != "features" for family in self.families.values()):
            rival = self.best_classical("features")
            found["difference_on_same_features"] = self._judged(champion, rival)
        return found

    def summary(self, name: str) -> dict[str, Any]:
        members = self.names(quantum=True) if name == BEST_QUANTUM else [name]
        is_constant = isinstance(self.families[members[0]].estimator["model"], DummyClassifier)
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
            "candidates": sum(len(self.families[member].grid) for member in members),
            **figures,
        }

    def difference(self, first: str, second: str) -> dict[str, Any]:
        """The paired difference in the criterion, and what it says of `first`."""
        low, high = self.task.deciding.bounds
        estimate = self._estimate(
            self.scores(first) - self.scores(second), (low - high, high - low)
        )
        verdict = NO_DIFFERENCE
        if estimate["p_value"] < 1 - CONFIDENCE:
            verdict = "better" if estimate["mean"] * self.task.deciding.sign > 0 else "worse"
        names = {"first": first, "second": second, "metric": self.task.criterion}
        return names | estimate | {"verdict": verdict}

    def fold_table(self) -> pd.DataFrame:
        """Each family's chosen candidate and test scores, fold by fold."""
        return pd.DataFrame(
            {
                "model": name,
                "fold": number,
                "test_rows": len(outcome.response),
                **outcome.metrics,
                "validation": self.task.deciding.sign * outcome.validation.max(),
                **family.plain_settings(family.winner(outcome.validation)),
            }
            for name, family in self.families.items()
            for number, outcome in enumerate(self.by_family[name], 1)
        )

    def _judged(self, champion: str, rival: str) -> dict[str, Any]:
        """The `difference`, with no verdict for a side that has not been shown to learn anything.

        The rival is the luckiest of many. On noise, that luck alone would win it too many verdicts.
        """
        difference = self.difference(champion, rival)
        ahead = max(champion, rival, key=self.gain)
        is_learnt = all(
            self.difference(ahead, name)["verdict"] == "better"
            for name, family in self.families.items()
            if isinstance(family.estimator["model"], DummyClassifier | DummyRegressor)
        )
        verdict = difference["verdict"] if is_learnt else NO_DIFFERENCE
        return difference | {"verdict": verdict, "beats_a_constant": is_learnt}

    def _estimate(
        self, values: np.ndarray, bounds: tuple[float, float], *, is_exact: bool = False
    ) -> dict[str, Any]:
        floor = 0.0
        if not is_exact and not self.task.is_regression:
            floor = float(np.mean([0.5 / len(fold.test) for fold in self.folds]))  # half a row
        return corrected_estimate(
            values,
            fold_correlation(self.folds),
            bounds,
            floor,
            fold_sizes=self.fold_sizes,
            group_sizes=None if self.groups is None else np.bincount(self.groups),
        )
