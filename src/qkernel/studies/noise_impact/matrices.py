"""A fitted kernel's training and test matrices: whole, or rebuilt from landmarks."""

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


def evaluated_rows(
    kernel: QuantumKernel, test: np.ndarray, landmarks: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are not columns, with the test rows last, and the columns."""
    if landmarks is None:
        return test, kernel.X_fit_
    others = np.delete(kernel.X_fit_, landmarks, axis=0)
    return np.vstack([others, test]), kernel.X_fit_[landmarks]


def evaluate(kernel: QuantumKernel, test: np.ndarray, landmarks: np.ndarray | None) -> Matrices:
    rest, columns = evaluated_rows(kernel, test, landmarks)
    if kernel.device is not None:
        kernel.prefetch(rest, columns, with_gram=True)
    gram = kernel.estimate(columns)
    block = kernel.estimate(rest, columns)
    if landmarks is None:
        return Matrices(gram, block, gram.values, block.values, lambda X: kernel(X, columns))
    projection = NystromFeatures(np.arange(len(columns)), gram.shots).fit(gram.values).projection_
    values = np.empty((len(columns) + len(rest), len(columns)))
    is_landmark = np.isin(np.arange(len(values)), landmarks)
    values[is_landmark] = gram.values
    values[~is_landmark] = block.values
    training, tested = np.split(values @ projection, [len(kernel.X_fit_)])

    def against_training(X: np.ndarray) -> np.ndarray:
        return kernel(X, columns) @ projection @ training.T

    return Matrices(gram, block, training @ training.T, tested @ training.T, against_training)
