"""Repair of Gram matrices that noise has made indefinite."""

from dataclasses import dataclass
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from qkernel.checks import check_choice, check_number
from qkernel.engines.resources import require_matrices
from qkernel.kernels.diagnostics import as_square_matrix

METHODS = ("clip", "shift", "flip")


@dataclass(frozen=True)
class PSDDiagnostics:
    """What a repair did to a Gram matrix."""

    method: str
    epsilon: float
    min_eigenvalue_before: float
    min_eigenvalue_after: float
    n_clamped: int
    """How many eigenvalues were below epsilon."""
    distance: float
    """The Frobenius norm of the change."""


@dataclass(frozen=True)
class PSDRepair:
    """A repaired Gram matrix, and the same repair for other rows."""

    matrix: np.ndarray
    diagnostics: PSDDiagnostics
    vectors: np.ndarray
    gains: np.ndarray

    def carry_over(self, rows: np.ndarray) -> np.ndarray:
        """A block of test rows against the training rows, under the repaired kernel."""
        return (rows @ self.vectors * self.gains) @ self.vectors.T


def repair_psd(K: ArrayLike, epsilon: float = 1e-10, method: str = "clip") -> PSDRepair:
    """`project_psd`, with the means to carry the repair over to other rows."""
    original = as_square_matrix(K)
    check_choice("method", method, METHODS)
    epsilon = check_number("epsilon", epsilon, low=0)
    require_matrices(6, len(original), "PSD repair")
    before, vectors = np.linalg.eigh((original + original.T) / 2)
    low = before < epsilon
    # Test rows lose, or flip, the same directions as the training rows (Chen et al. 2009).
    # A shift changes only each row's similarity to itself, which no test row has a share in.
    if method == "clip":
        after = np.maximum(before, epsilon)
        gains = np.where(low, 0.0, 1.0)
    elif method == "flip":
        after = np.maximum(np.abs(before), epsilon)
        gains = np.sign(before)
    else:
        after = before + max(0, epsilon - before[0])
        gains = np.ones_like(before)
    trace = np.trace(original)
    scale = trace / after.sum() if trace > 0 else 1.0
    matrix = (vectors * (scale * after)) @ vectors.T
    matrix = (matrix + matrix.T) / 2
    diagnostics = PSDDiagnostics(
        method=method,
        epsilon=epsilon,
        min_eigenvalue_before=float(before[0]),
        min_eigenvalue_after=float(scale * after.min()),
        n_clamped=int(low.sum()),
        distance=float(np.linalg.norm(matrix - original)),
    )
    return PSDRepair(matrix, diagnostics, vectors, scale * gains)


@overload
def project_psd(
    K: ArrayLike,
    epsilon: float = ...,
    method: str = ...,
    *,
    return_diagnostics: Literal[False] = ...,
) -> np.ndarray: ...
@overload
def project_psd(
    K: ArrayLike, epsilon: float = ..., method: str = ..., *, return_diagnostics: Literal[True]
) -> tuple[np.ndarray, PSDDiagnostics]: ...
def project_psd(
    K: ArrayLike, epsilon: float = 1e-10, method: str = "clip", *, return_diagnostics: bool = False
) -> np.ndarray | tuple[np.ndarray, PSDDiagnostics]:
    """Symmetrise `K`, make its eigenvalues positive, and rescale it to its old trace.

    Args:
        K: A square Gram matrix; never a block of test rows. It is not changed.
        epsilon: The least eigenvalue, before rescaling.
        method: `"clip"` raises the eigenvalues below epsilon to it, `"shift"` raises all of them
            alike, and `"flip"` takes their absolute values.
        return_diagnostics: Also return what the repair did.

    Returns:
        The repaired matrix, of the shape of `K`, and if asked for its `PSDDiagnostics`.

    >>> project_psd([[1, 2], [2, 1]]).round(6)
    array([[1., 1.],
           [1., 1.]])
    """
    repair = repair_psd(K, epsilon, method)
    return (repair.matrix, repair.diagnostics) if return_diagnostics else repair.matrix
