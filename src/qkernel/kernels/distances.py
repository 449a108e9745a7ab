"""What shot noise does to the squared distances between rows of expectations."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class NoisyFeatures:
    """Expectations in blocks whose errors are independent of each other's, and taken as normal."""

    means: np.ndarray
    """(rows, blocks, size)."""
    covariances: np.ndarray
    """(rows, blocks, size, size)."""

    @classmethod
    def of(cls, means: np.ndarray, variances: np.ndarray, correlations: np.ndarray | None) -> Self:
        """From (rows, qubits, 3). Qubits that share their shots make one block for each axis."""
        if correlations is None:
            return cls(means.reshape(len(means), -1, 1), variances.reshape(len(means), -1, 1, 1))
        deviations = np.sqrt(variances).swapaxes(1, 2)
        return cls(means.swapaxes(1, 2), correlations * _outer(deviations))

    def excess(self, rows: slice, columns: slice) -> np.ndarray:
        """What the noise adds to each squared distance, on average."""
        totals = np.einsum("rbii->r", self.covariances)
        return np.add.outer(totals[rows], totals[columns])

    def distance_variance(self, rows: slice, columns: slice) -> np.ndarray:
        """The variance of each squared distance.

        A difference z with mean δ and covariance C gives ‖z‖² the variance 4·δᵀCδ + 2·Tr C², of
        which 4·zᵀCz − 2·Tr C² is an unbiased estimate. With z = a − b and C = U + V, every term
        that involves both rows is a dot product, so all pairs come from matrix products.
        """
        a, aa, U, Ua = self._terms(rows)
        b, bb, V, Vb = self._terms(columns)
        quadratic = np.add.outer(_dots(a, Ua), _dots(b, Vb))
        quadratic += np.hstack([aa, U, Ua, a]) @ np.hstack([V, bb, -2 * b, -2 * Vb]).T
        trace = np.add.outer(_dots(U, U), _dots(V, V))
        trace += 2 * U @ V.T
        return np.maximum(4 * quadratic - 2 * trace, 2 * trace)  # no less than at δ = 0

    def _terms(self, rows: slice) -> list[np.ndarray]:
        means = self.means[rows]
        covariances = self.covariances[rows]
        terms = means, _outer(means), covariances, covariances @ means[..., None]
        return [term.reshape(len(means), -1) for term in terms]


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., :, None] * vectors[..., None, :]


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ri,ri->r", left, right)
