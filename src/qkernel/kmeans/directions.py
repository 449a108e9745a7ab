"""From rows to unit vectors: their directions from the mean, in standard deviations."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from qkernel.engines.jit import compiled
from qkernel.errors import InputError

_ROUNDING = 4 * np.finfo(float).eps
_AT_THE_MEAN = 1e-12  # standard deviations


@dataclass(frozen=True)
class Frame:
    """The origin and the units in which directions are taken."""

    mean: np.ndarray
    scale: np.ndarray
    """Each column's population standard deviation; 0 for a constant one, which is ignored."""

    @classmethod
    def of(cls, X: np.ndarray) -> Self:
        mean, scale = _moments(X)
        if not np.isfinite([mean, scale]).all():
            raise InputError("X spans more than a float can hold; divide it by a constant")
        return cls(mean, np.where(scale > _ROUNDING * np.abs(mean), scale, 0))

    def polar(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unit vectors and radii. Both are zero for a row at the mean.

        One feature gets a second coordinate of 0, so that its two directions have angles.
        """
        # A difference that is only rounding must not become a direction.
        negligible = _ROUNDING * np.abs(self.mean) + _AT_THE_MEAN * self.scale
        negligible[self.scale == 0] = np.inf
        units, radii = _polar(X, self.mean, self.scale, negligible)
        if not np.isfinite(radii).all():
            raise InputError("a row is more standard deviations out than a float can hold")
        return units, radii

    def cartesian(self, units: np.ndarray, radii: np.ndarray) -> np.ndarray:
        return self.mean + self.scale * radii[:, None] * units[:, : len(self.mean)]


def angles_of(vectors: np.ndarray) -> np.ndarray:
    """Signed, in radians. The arccosine of x would fold the lower half circle onto the upper."""
    return np.arctan2(vectors[:, 1], vectors[:, 0])


# NumPy reduces along a short axis so slowly that these two would take longer than a whole start.
@compiled
def _moments(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and standard deviations, also where the squares of `StandardScaler` overflow."""
    n_rows, width = X.shape
    shift = np.zeros(width)
    reach = np.full(width, 5e-324)  # the least float above 0, since it becomes a divisor
    squares = np.zeros(width)
    for i in range(n_rows):
        for j in range(width):
            offset = X[i, j] - X[0, j]  # exactly 0 in a constant column
            shift[j] += offset
            reach[j] = max(reach[j], abs(offset))
    mean = X[0] + shift / n_rows
    for i in range(n_rows):
        for j in range(width):
            squares[j] += ((X[i, j] - mean[j]) / reach[j]) ** 2  # neither overflows nor underflows
    return mean, reach * np.sqrt(squares / n_rows)


@compiled
def _polar(
    X: np.ndarray, mean: np.ndarray, scale: np.ndarray, negligible: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_rows, width = X.shape
    units, radii = np.zeros((n_rows, max(2, width))), np.zeros(n_rows)
    for i in range(n_rows):
        squares = 0.0
        for j in range(width):
            offset = X[i, j] - mean[j]
            units[i, j] = offset / scale[j] if abs(offset) > negligible[j] else 0.0
            squares += units[i, j] ** 2
        if squares:
            radii[i] = np.sqrt(squares)
            for j in range(width):
                units[i, j] /= radii[i]
    return units, radii
