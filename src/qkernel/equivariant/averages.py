"""Averages over draws, with their standard errors."""

import math
from typing import NamedTuple

import numpy as np

from qkernel.errors import InputError

INACTIVE = 1e-26
"""A mean squared gradient below this is rounding."""
_UNDERFLOW = 1e-290


class Average(NamedTuple):
    """A figure from averaging over draws, which unpacks as `value, error`.

    Attributes:
        value: The figure.
        error: Its standard error, if the draws are independent. It is NaN for a single draw.

    >>> from qkernel.equivariant import Brickwork
    >>> theta = np.random.default_rng(0).uniform(-1, 1, (400, 3, 4))
    >>> value, error = Brickwork(np.full((3, 4), 0.3)).second_moment(theta, (1, 0))
    >>> error < value / 10
    True
    """

    value: float
    error: float


def mean(values: np.ndarray) -> Average:
    spread = float(values.std(ddof=1)) if len(values) > 1 else math.nan
    return Average(float(values.mean()), spread / math.sqrt(len(values)))


def require_active(noiseless: np.ndarray) -> None:
    if np.mean(noiseless**2) < INACTIVE:
        raise InputError(
            "the noiseless gradient at this position is zero, so noise has nothing to degrade; "
            "take a position from active_position() or light_cone()"
        )


def degradation(noiseless: np.ndarray, noisy: np.ndarray) -> Average:
    """ln(M2(0) / M2(γ)) from gradients on shared draws, with its error by the delta method."""
    require_active(noiseless)
    # On a wide circuit the noisy gradient can be so small that its square underflows.
    scale = np.abs(noisy).max()
    if scale < _UNDERFLOW:
        return Average(math.inf, math.nan)
    before = noiseless**2
    after = (noisy / scale) ** 2
    influence = before / before.mean() - after / after.mean()
    value = math.log(before.mean() / after.mean()) - 2 * math.log(scale)
    return Average(value, mean(influence).error)
