"""A kernel's training and test matrices: whole, or rebuilt from landmarks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.estimate import KernelEstimate
from qkernel.models.nystrom import NystromFeatures


@dataclass(frozen=True)
class Matrices:
    gram: KernelEstimate
    """Of the columns."""
    block: KernelEstimate
    """Of all other rows against them."""
    train: np.ndarray
    test: np.ndarray
    against_training: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Rows:
    train: np.ndarray
    test: np.ndarray
    landmarks: np.ndarray | None

    @property
    def evaluated(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are not columns, with the test rows last, and the columns."""
        if self.landmarks is None:
            return self.test, self.train
        others = np.delete(self.train, self.landmarks, axis=0)
        return np.vstack([others, self.test]), self.train[self.landmarks]

    def matrices(self, kernel: QuantumKernel) -> Matrices:
        rest, columns = self.evaluated
        if kernel.device is not None:
            kernel.prefetch(rest, columns, with_gram=True)
        gram, block = kernel.estimate(columns), kernel.estimate(rest, columns)
        if self.landmarks is None:
            return Matrices(gram, block, gram.values, block.values, lambda X: kernel(X, columns))
        projection = (
            NystromFeatures(np.arange(len(columns)), gram.shots).fit(gram.values).projection_
        )
        values = np.empty((len(self.train) + len(self.test), len(columns)))
        is_landmark = np.isin(np.arange(len(values)), self.landmarks)
        values[is_landmark], values[~is_landmark] = gram.values, block.values
        train, test = np.split(values @ projection, [len(self.train)])
        return Matrices(
            gram,
            block,
            train @ train.T,
            test @ train.T,
            lambda X: kernel(X, columns) @ projection @ train.T,
        )
