"""Checks on kernel matrices."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


class ShotNoiseWarning(UserWarning):
    """A sampled Gram matrix shows more of the shots than of the data."""


@dataclass(frozen=True)
class KernelCheck:
    symmetric: bool
    unit_diagonal: bool
    positive_semidefinite: bool
    max_asymmetry: float
    min_diagonal: float
    max_diagonal: float
    min_eigenvalue: float


def verify_kernel(K: ArrayLike, tolerance: float = 1e-10) -> KernelCheck:
    """Report a square matrix's symmetry, diagonal and least eigenvalue (of its symmetric part)."""
    matrix = as_square_matrix(K)
    asymmetry = float(np.abs(matrix - matrix.T).max())
    diagonal = np.diagonal(matrix)
    least = float(np.linalg.eigvalsh((matrix + matrix.T) / 2)[0])
    return KernelCheck(
        symmetric=asymmetry <= tolerance,
        unit_diagonal=bool(np.abs(diagonal - 1).max() <= tolerance),
        positive_semidefinite=least >= -tolerance,
        max_asymmetry=asymmetry,
        min_diagonal=float(diagonal.min()),
        max_diagonal=float(diagonal.max()),
        min_eigenvalue=least,
    )


def kernel_alignment(A: ArrayLike, B: ArrayLike, *, centred: bool = False) -> float:
    """⟨A, B⟩ / (‖A‖ ‖B‖) in the Frobenius sense; 0 if either matrix vanishes.

    Two matrices with a large mean align well whatever they hold. `centred` removes the row and
    column means first, which leaves what a classifier can use.
    """
    a, b = as_square_matrix(A), as_square_matrix(B)
    if a.shape != b.shape:
        raise ValueError(f"the matrices must have one shape, got {a.shape} and {b.shape}")
    if centred:
        a, b = (m - m.mean(axis=0) - m.mean(axis=1, keepdims=True) + m.mean() for m in (a, b))
    norms = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.vdot(a, b) / norms) if norms else 0.0


def as_square_matrix(K: ArrayLike) -> np.ndarray:
    matrix = np.asarray(K)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"a Gram matrix must be square and not empty, got shape {matrix.shape}")
    if np.iscomplexobj(matrix):
        raise ValueError("a Gram matrix must be real, got complex entries")
    matrix = matrix.astype(np.float64, copy=False)
    if not np.isfinite(matrix).all():
        raise ValueError("a Gram matrix must be finite, got NaN or infinity")
    return matrix


def warn_if_drowned(gram: np.ndarray, shots: int) -> None:
    """Warn if shot noise makes up most of the variance among the off-diagonal entries."""
    stride = -(-len(gram) // 128)
    sample = gram[::stride, ::stride]
    entries = sample[np.triu_indices(len(sample), 1)]
    if len(entries) < 10 or entries.min() == 1:
        return
    noise = np.mean(entries * (1 - entries)) / shots
    if entries.var() <= 2 * noise:
        warnings.warn(
            # No figures, so that Python shows it once in a search and not for every fold.
            f"the off-diagonal entries vary more from {shots} shots than from the data; scale the "
            "features and use bandwidth='auto', a shallower map, or more shots",
            ShotNoiseWarning,
            stacklevel=2,
        )
