"""Functions of the number of ones, as sums of products over the bits.

If each 0 scores a and each 1 scores b, the product's mean is G = Σ_k p_k·aⁿ⁻ᵏ·bᵏ, where p_k is the
chance of k ones. So the means for enough nodes (a, b) give every p_k, by interpolation.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from qkernel.measuring.functions import BitFunction

# Real nodes magnify rounding about 2^(n/2) times, so more bits get complex ones.
_WIDEST_REAL = 24
# Fewer complex nodes, on a smaller circle, suffice for the first few p_k. They magnify rounding,
# and let a share of the later p_k through.
_MAGNIFICATION = 1e5
_LEAKAGE = 5e-9


class Nodes(NamedTuple):
    scores: np.ndarray
    """(nodes, bits, 2)."""
    to_chances: np.ndarray
    """p_k is the real part of row k times the nodes' means."""


def nodes(n_bits: int, most_ones: int) -> Nodes:
    """Those that give the chances of up to so many ones."""
    ones = np.arange(n_bits + 1)
    if n_bits <= _WIDEST_REAL:
        angles = np.pi * ones / (n_bits + 1)
        as_zero = np.cos(angles)
        as_one = np.sin(angles)
        scale = np.sqrt(comb(n_bits, ones))  # it gives every row unit length
        means = scale * as_zero[:, None] ** (n_bits - ones) * as_one[:, None] ** ones
        to_chances = scale[:, None] * np.linalg.inv(means)
    else:
        as_one, count = _on_a_circle(n_bits, most_ones)
        as_zero = np.ones_like(as_one)
        to_chances = 2 / count * as_one ** -ones[: most_ones + 1, None]  # a Fourier transform
    scores = np.stack([as_zero, as_one], axis=-1)[:, None].repeat(n_bits, axis=1)
    return Nodes(scores, to_chances[: most_ones + 1])


def _on_a_circle(n_bits: int, most_ones: int) -> tuple[np.ndarray, int]:
    """The upper half of so many points. The lower half's means are their conjugates."""
    radius = _MAGNIFICATION ** (-1 / max(1, most_ones))
    count = max(most_ones + 1, math.ceil(math.log(_LEAKAGE) / math.log(radius)))
    if count > n_bits:
        radius = 1.0
        count = n_bits + 1
    count += count % 2
    return radius * np.exp(1j * np.pi * np.arange(1, count, 2) / count), count


def of_weight(by_weight: np.ndarray) -> BitFunction:
    """The function that has this value for each number of ones, between 0 and 1."""
    most_ones = int(np.flatnonzero(by_weight)[-1])
    scores, to_chances = nodes(len(by_weight) - 1, most_ones)
    return BitFunction(
        by_weight[: most_ones + 1] @ to_chances,
        scores,
        is_count=True,
        is_indicator=bool(np.isin(by_weight, (0, 1)).all()),
        by_weight=by_weight,
    )


def squared(function: BitFunction) -> BitFunction:
    """`function.times(function)`, in no more terms than it has where that is possible."""
    if function.by_weight is None:
        return function.times(function)
    return of_weight(function.by_weight**2)


@dataclass(frozen=True)
class AtMost:
    """1 if at most so many bits are 1, else 0."""

    ones: int

    def __call__(self, n_bits: int) -> list[BitFunction]:
        return [of_weight((np.arange(n_bits + 1) <= self.ones).astype(float))]


def share_of_zeros(n_bits: int) -> list[BitFunction]:
    return [of_weight(1 - np.arange(n_bits + 1) / n_bits)]
