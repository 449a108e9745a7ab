"""The Nyström method: a linear model on each row's kernel values against a few landmarks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from qkernel.checks import check_count
from qkernel.engines.resources import require_free
from qkernel.errors import InputError
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.inputs import Seed, draw_seed
from qkernel.models.classical import ClassicalKernel

# The features, and liblinear's copy of them, which has an index beside each value.
_BYTES_PER_ENTRY = 8 + 16


@dataclass(frozen=True)
class LandmarkBlock:
    values: np.ndarray
    """The kernel of each training row against each landmark."""
    landmarks: np.ndarray
    """Their positions among the rows, so that `values[landmarks]` is their Gram matrix."""
    shots: int | None = None


def choose_landmarks(n_rows: int, count: int, random_state: Seed) -> np.ndarray:
    """The ascending positions of `count` random rows, or of all if there are no more."""
    count = min(n_rows, check_count("n_landmarks", count))
    generator = np.random.default_rng(draw_seed(random_state))
    return np.sort(generator.choice(n_rows, count, replace=False))


def landmark_block(
    kernel: QuantumKernel | ClassicalKernel, rows: np.ndarray, landmarks: np.ndarray
) -> LandmarkBlock:
    """The landmarks' Gram matrix, and the other rows against them: under n·m entries.

    Args:
        kernel: One with a fixed bandwidth, or a fitted one.
        rows: Of shape (n, features).
        landmarks: The m positions among them that `choose_landmarks` gives.

    >>> from qkernel import FidelityKernel
    >>> landmark_block(FidelityKernel(), np.eye(3), choose_landmarks(3, 2, 0)).values.shape
    (3, 2)
    """
    purpose = f"a model on {len(rows)} rows and {len(landmarks)} landmarks"
    require_free(_BYTES_PER_ENTRY * len(rows) * len(landmarks), purpose, "use fewer landmarks")
    if isinstance(kernel, ClassicalKernel):
        return LandmarkBlock(kernel(rows, rows[landmarks]), landmarks)
    others = np.setdiff1d(np.arange(len(rows)), landmarks)
    if kernel.device is not None and len(others):
        kernel.prefetch(rows[others], rows[landmarks], with_gram=True)
    gram = kernel.estimate(rows[landmarks])
    values = np.empty((len(rows), len(landmarks)))
    values[landmarks] = gram.values
    if len(others):
        values[others] = kernel(rows[others], rows[landmarks])
    return LandmarkBlock(values, landmarks, gram.shots)


class NystromFeatures(TransformerMixin, BaseEstimator):
    """From kernel values against the landmarks to features whose dot products are the kernel.

    The features are k(x, landmarks)·V·Λ^(-1/2), for the landmarks' Gram matrix VΛVᵀ. Dividing
    by an eigenvalue that is only noise would magnify that noise in every row, so the directions
    deep within it are dropped. The features are centred on the training rows, which
    moves no distance and spares the linear model a large intercept.

    Args:
        landmarks: Their positions among the rows that `fit` is given.
        shots: Behind each value, if they are sampled.

    Attributes:
        projection_: V·Λ^(-1/2), of shape (landmarks, features).
        centre_: The mean of the training rows' features, which `transform` subtracts.

    >>> NystromFeatures(np.arange(1)).fit_transform(np.array([[1.0], [0.5]]))
    array([[ 0.25],
           [-0.25]])
    """

    def __init__(self, landmarks: np.ndarray, shots: int | None = None) -> None:
        self.landmarks = landmarks
        self.shots = shots

    def fit(self, block: np.ndarray, y: object = None) -> Self:
        """Find the projection from the training rows' `block`, of shape (n, landmarks)."""
        gram = block[self.landmarks]
        values, vectors = np.linalg.eigh((gram + gram.T) / 2)
        # Noise spreads the eigenvalues to both sides, so the most negative one measures it.
        noise = -values[0]
        if self.shots is not None:  # among few landmarks, none need be negative
            noise = max(noise, np.sqrt(np.abs(gram * (1 - gram)).sum(axis=1).mean() / self.shots))
        # Directions just inside the noise still carry some signal, and magnify little.
        kept = values > max(noise / 2, len(gram) * np.finfo(float).eps * values[-1])
        if not kept.any():
            raise InputError(
                "the landmarks' kernel values are nothing but noise; use more shots, less noise, "
                "or bandwidth='auto'"
            )
        self.projection_ = vectors[:, kept] / np.sqrt(values[kept])
        self.centre_ = block.mean(axis=0) @ self.projection_
        self.n_features_in_ = len(gram)
        return self

    def transform(self, block: np.ndarray) -> np.ndarray:
        """The features of the rows that have these kernel values against the landmarks."""
        features = block @ self.projection_
        features -= self.centre_
        return features
