"""The Nyström method: a linear model on each row's kernel values against a few landmarks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline

from qkernel.checks import check_count
from qkernel.engines.resources import (
    require_free,
)
from qkernel.errors import InputError
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.inputs import Seed, draw_seed

# The features, and liblinear's copy of them, which has an index beside each value.
_BYTES_PER_ENTRY = 8 + 16
_MOST_ITERATIONS = 10_000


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


def landmark_block(kernel: QuantumKernel, rows: np.ndarray, landmarks: np.ndarray) -> LandmarkBlock:
    """The landmarks' Gram matrix, and the other rows against them: under n·m entries."""
    purpose = f"a model on {len(rows)} rows and {len(landmarks)} landmarks"
    require_free(_BYTES_PER_ENTRY * len(rows) * len(landmarks), purpose, "use fewer landmarks")
    others = np.setdiff1d(np.arange(len(rows)), landmarks)
    if kernel.device is not None and len(others):
        kernel.prefetch(rows[others], rows[landmarks], with_gram=True)
    gram, values = kernel.estimate(rows[landmarks]), np.empty((len(rows), len(landmarks)))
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
    """

    def __init__(self, landmarks: np.ndarray, shots: int | None = None) -> None:
        self.landmarks = landmarks
        self.shots = shots

    def fit(self, block: np.ndarray, y: object = None) -> Self:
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
        features = block @ self.projection_
        features -= self.centre_
        return features


def primal_settings(C: float, tol: float, max_iter: int) -> dict[str, Any]:
    """For liblinear's primal solver, which draws no random numbers and suits many rows."""
    iterations = _MOST_ITERATIONS if max_iter == -1 else max_iter
    return {"C": C, "tol": tol, "max_iter": iterations, "dual": False, "random_state": 0}


def fit_on_landmarks(
    linear: Any,
    kernel: QuantumKernel,
    rows: np.ndarray,
    landmarks: np.ndarray,
    targets: np.ndarray,
    sample_weight: np.ndarray | None = None,
) -> Pipeline:
    """Fit `linear` in place, and return a model of kernel values against the landmarks."""
    block = landmark_block(kernel, rows, landmarks)
    model = make_pipeline(NystromFeatures(landmarks, block.shots), linear)
    features = model[0].fit(block.values).transform(block.values)
    del block  # before liblinear copies the features
    linear.fit(features, targets, sample_weight)
    return model
