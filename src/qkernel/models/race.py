"""Stop validating the candidates that are clearly losing, which is most of them."""

from collections.abc import Sequence

import numpy as np

from qkernel.models.families import Candidate
from qkernel.models.folds import InnerFolds
from qkernel.models.tasks import Task


class Race:
    """The best candidate of a family so far, against which the others are held fold by fold."""

    def __init__(self, task: Task, inner: InnerFolds) -> None:
        self.task = task
        self.rows_seen = np.cumsum([len(held_out) for _, held_out in inner])
        self.leader = np.full(len(inner), -np.inf)

    def still_running(self, running: list[int], gains: np.ndarray) -> list[int]:
        """Those that could yet lead, given `gains` of shape (candidates, folds so far)."""
        n_folds = gains.shape[1]
        means = gains[running].mean(axis=1)
        least = self._least(max(self.leader[:n_folds].mean(), means.max()), n_folds)
        may_win = means >= least
        if not self.task.is_regression and np.isfinite(self.leader).all():
            n_left = len(self.leader) - n_folds
            # Not even perfect scores would do more than tie, and the first of equals wins.
            may_win &= n_folds * means + n_left > self.leader.sum()
        return [place for place, is_kept in zip(running, may_win, strict=True) if is_kept]

    def is_past_its_peak(self, tried: Sequence[Candidate], gains: np.ndarray) -> bool:
        """Whether raising C further, which is what takes longest, is pointless.

        Below C = 1 the score may still be on the plateau of a model that has learnt nothing.
        """
        if len(tried) < 2 or tried[-1].get("model__C", 0) < 1:
            return False
        is_losing = gains[-1] < self._least(max(self.leader[0], gains.max()), 1)
        return bool(is_losing and gains[-1] < gains[:-1].max())

    def completed(self, gains: np.ndarray) -> np.ndarray:
        """Take note of a new leader, and let those that were stopped trail it as they did."""
        for row in gains:
            if row.mean() > self.leader.mean():  # never for NaN
                self.leader = row
        gaps = np.nanmean(gains - self.leader, axis=1, keepdims=True)
        is_stopped = np.isnan(gains).any(axis=1, keepdims=True)
        # One that was stopped for another's sake may be ahead of the leader on its few folds.
        return np.where(is_stopped, self.leader + gaps.clip(max=-1e-9), gains)

    def _least(self, best: float, n_folds: int) -> float:
        return best - self.task.chance_margin(best, self.rows_seen[n_folds - 1])
