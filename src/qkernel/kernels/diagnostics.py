"""Checks on kernel matrices, and measures of what they can learn."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qkernel.checks import check_count, check_number, check_positive
from qkernel.errors import InputError

_ROUNDING = 1e-14


class ShotNoiseWarning(UserWarning):
    """A sampled Gram matrix shows more of the shots than of the data.

    It is given when the mean of k(1 − k)/shots is at least half the variance of the off-diagonal
    entries k.

    >>> from qkernel import AngleMap, FidelityKernel
    >>> far_apart = 0.9 * np.pi * np.eye(12)
    >>> with warnings.catch_warnings(record=True, action="always") as given:
    ...     _ = FidelityKernel(AngleMap(), shots=100, random_state=0)(far_apart)
    >>> given[0].category.__name__
    'ShotNoiseWarning'
    """


@dataclass(frozen=True)
class KernelCheck:
    """What `verify_kernel` finds: three properties, and the figures behind them."""

    symmetric: bool
    unit_diagonal: bool
    positive_semidefinite: bool
    max_asymmetry: float
    min_diagonal: float
    max_diagonal: float
    min_eigenvalue: float


def verify_kernel(K: ArrayLike, tolerance: float = 1e-10) -> KernelCheck:
    """Report a square matrix's symmetry, diagonal and least eigenvalue (of its symmetric part).

    Args:
        K: A Gram matrix, of shape (n, n).
        tolerance: How far a figure may be off for its property to hold.

    >>> verify_kernel([[1, 2], [2, 1]]).positive_semidefinite
    False
    """
    matrix = as_square_matrix(K)
    asymmetry = float(np.abs(matrix - matrix.T).max())
    diagonal = np.diagonal(matrix)
    least = float(kernel_spectrum(matrix)[-1])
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

    Args:
        A, B: Two matrices of shape (n, n).
        centred: Remove the row and column means first, which leaves what a classifier can use.
            Two matrices with a large mean align well whatever they hold.

    >>> kernel_alignment(np.eye(4), np.ones((4, 4)))
    0.5
    """
    first, second = _matching_matrices(A, B)
    if centred:
        return centred_alignment(first, second)[0]
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.vdot(first, second) / norms) if norms else 0.0


def target_alignment(K: ArrayLike, y: ArrayLike, *, continuous: bool = False) -> float:
    """The centred alignment (Cortes et al. 2012) with the kernel that is 1 within a class, else 0.

    It is 1 if `K` sees the classes and nothing else, and near 0 if it is blind to them.

    Args:
        K: A Gram matrix, of shape (n, n).
        y: The n labels.
        continuous: The labels are quantities, and stand for the kernel y·yᵀ.

    >>> round(target_alignment(np.eye(4), ["a", "a", "b", "b"]), 3)
    0.577
    """
    matrix = as_square_matrix(K)
    labels = np.asarray(y)
    if labels.shape != (len(matrix),):
        raise InputError(f"y must hold {len(matrix)} labels, got shape {labels.shape}")
    return kernel_alignment(matrix, target_kernel(labels, continuous=continuous), centred=True)


def target_kernel(y: np.ndarray, *, continuous: bool) -> np.ndarray:
    """The Gram matrix of a kernel that sees the labels and nothing else."""
    if not continuous:
        return (y[:, None] == y).astype(np.float64)
    values = (y - y.mean()) / (y.std() or 1)
    return np.outer(values, values)


def centred_alignment(gram: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
    """The centred alignment, and its derivative by each entry of `gram`.

    Both are 0 if either matrix is constant.
    """
    direction, size = _centred_direction(gram)
    target_direction, target_size = _centred_direction(target)
    if not size or not target_size:
        return 0.0, np.zeros_like(gram)
    alignment = float(np.vdot(direction, target_direction))
    return alignment, (target_direction - alignment * direction) / size


def _centred_direction(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The matrix without its row and column means, at norm 1, and the norm that it had."""
    centred = matrix - matrix.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    size = float(np.linalg.norm(centred))
    if size <= _ROUNDING * np.linalg.norm(matrix):
        return centred, 0.0
    return centred / size, size


def kernel_spectrum(K: ArrayLike) -> np.ndarray:
    """The eigenvalues of the symmetric part, largest first.

    Args:
        K: A Gram matrix, of shape (n, n).

    >>> kernel_spectrum([[1, 0.5], [0.5, 1]])
    array([1.5, 0.5])
    """
    matrix = as_square_matrix(K)
    return np.linalg.eigvalsh((matrix + matrix.T) / 2)[::-1]


def effective_rank(K: ArrayLike) -> float:
    """exp of the entropy of the positive eigenvalues (Roy and Vetterli 2007).

    It is 1 if all rows look alike, and n if each is like no other. Neither kernel generalises.

    Args:
        K: A Gram matrix, of shape (n, n).

    >>> round(effective_rank(np.eye(3)), 6)
    3.0
    """
    spectrum = kernel_spectrum(K)
    shares = spectrum[spectrum > 0] / spectrum[spectrum > 0].sum()
    return float(np.exp(-shares @ np.log(shares))) if len(shares) else 0.0


@dataclass(frozen=True)
class Spread:
    """The off-diagonal entries of a Gram matrix of probabilities, against shot noise."""

    mean: float
    variance: float

    def shot_variance(self, shots: int) -> float:
        """The mean of k(1 − k)/shots, which sampling adds to the variance."""
        return max(0.0, self.mean * (1 - self.mean) - self.variance) / check_count("shots", shots)

    def shots_needed(self, ratio: float = 3.0) -> int | None:
        """The shots that make the standard deviation `ratio` times that of shot noise.

        `None` if the entries are all equal.
        """
        if self.variance < np.finfo(float).eps ** 2:
            return None
        check_positive("ratio", ratio)
        return max(1, math.ceil(ratio**2 * self.shot_variance(1) / self.variance))


def off_diagonal_spread(K: ArrayLike) -> Spread:
    """The mean and variance of the entries off the diagonal.

    Args:
        K: A Gram matrix, of shape (n, n).

    Returns:
        A `Spread`, which also has `shot_variance(shots)` and `shots_needed()`.

    >>> off_diagonal_spread([[1, 0.4, 0.5], [0.4, 1, 0.6], [0.5, 0.6, 1]]).shots_needed()
    329
    """
    matrix = as_square_matrix(K)
    n = len(matrix)
    if n < 2:
        raise InputError("a Gram matrix needs two rows to have entries off its diagonal")
    entries = matrix.ravel()[1:].reshape(n - 1, n + 1)[:, :-1]  # a view, without the diagonal
    return Spread(float(entries.mean()), float(entries.var()))


def geometric_difference(
    K_classical: ArrayLike, K_quantum: ArrayLike, regularisation: float = 1e-3
) -> float:
    """g = √‖√Q √C (C + λ)⁻² √C √Q‖ of Huang et al. (2021), with both traces scaled to n.

    Where g is far below √n, the classical kernel C learns any labels about as well as the quantum
    kernel Q. A large g only leaves room for an advantage. Negative eigenvalues count as 0.

    Args:
        K_classical, K_quantum: C and Q, the Gram matrices of the same n rows.
        regularisation: λ.

    >>> geometric_difference(np.eye(3), np.eye(3), 0)
    1.0
    """
    classical, quantum = _matching_matrices(K_classical, K_quantum)
    ridge = check_number("regularisation", regularisation, low=0)
    c, c_vectors = _normalised_eigenpairs(classical)
    q, q_vectors = _normalised_eigenpairs(quantum)
    if c[0] + ridge < len(c) ** 2 * np.finfo(float).eps:
        raise InputError("the classical matrix is singular; give a regularisation above 0")
    product = (np.sqrt(c) / (c + ridge))[:, None] * (c_vectors.T @ q_vectors) * np.sqrt(q)
    return float(np.sqrt(np.linalg.eigvalsh(product.T @ product)[-1]))


def _normalised_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    if values[-1] <= 0:
        raise InputError("a Gram matrix must have a positive eigenvalue")
    values = np.maximum(values, 0)
    return values * len(values) / values.sum(), vectors


def _matching_matrices(A: ArrayLike, B: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first = as_square_matrix(A)
    second = as_square_matrix(B)
    if first.shape != second.shape:
        raise InputError(f"the matrices must have one shape, got {first.shape} and {second.shape}")
    return first, second


def as_square_matrix(K: ArrayLike) -> np.ndarray:
    matrix = np.asarray(K)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(f"a Gram matrix must be square and not empty, got shape {matrix.shape}")
    if np.iscomplexobj(matrix):
        raise InputError("a Gram matrix must be real, got complex entries")
    matrix = matrix.astype(np.float64, copy=False)
    if not np.isfinite(matrix).all():
        raise InputError("a Gram matrix must be finite, got NaN or infinity")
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
