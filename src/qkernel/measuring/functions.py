"""Functions of the measured bits, whose means over the shots are what kernels are made of."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np


@dataclass(frozen=True)
class BitFunction:
    """f(b) = Σ_t weights[t] · Π_q scores[t, q, b_q], a sum of products over the bits.

    Devices apply it to their shots. Simulators send each product backward as an effect.
    """

    weights: np.ndarray
    """(terms,)."""
    scores: np.ndarray
    """(terms, bits, 2): what a bit gives as 0, and as 1."""
    is_count: bool
    """Whether its mean is a probability. If not, it lies between −1 and 1."""

    @property
    def of_random_bits(self) -> float:
        """Its mean once noise has left nothing of the state."""
        return float(self.weights @ self.scores.mean(axis=2).prod(axis=1))

    @property
    def peak(self) -> float:
        """About the most that one shot can give."""
        return float(np.max(np.abs(self.weights) * np.abs(self.scores).max(axis=2).prod(axis=1)))

    def flipped(self, flips: np.ndarray) -> "BitFunction":
        """The same function of bits that read the other way round where `flips` is set."""
        return replace(self, scores=np.where(flips[:, None], self.scores[..., ::-1], self.scores))

    def times(self, other: "BitFunction") -> "BitFunction":
        weights = np.outer(self.weights, other.weights).ravel()
        scores = self.scores[:, None] * other.scores
        return replace(self, weights=weights, scores=scores.reshape(len(weights), -1, 2))

    def of_shots(self, shots: np.ndarray) -> np.ndarray:
        """From (..., bytes) as in Qiskit's `BitArray`, with the lowest bits last, to (...)."""
        total = np.zeros(shots.shape[:-1])
        for weight, scores in zip(self.weights, self.scores, strict=True):
            product = np.full(shots.shape[:-1], weight)
            for byte, low in enumerate(range(0, len(scores), 8)):
                if (scores[low : low + 8] != 1).any():
                    table = reduce(np.kron, scores[low : low + 8][::-1])
                    product *= table[shots[..., -1 - byte]]
            total += product
        return total

    def of_marginals(self, chances_of_one: np.ndarray) -> np.ndarray:
        """Its mean, from (..., bits). That needs terms of one bit each, or independent bits."""
        total = np.zeros(chances_of_one.shape[:-1])
        for weight, scores in zip(self.weights, self.scores, strict=True):
            bits = np.flatnonzero((scores != 1).any(axis=1))
            as_zero, as_one = scores[bits].T
            total += weight * (as_zero + chances_of_one[..., bits] * (as_one - as_zero)).prod(-1)
        return total


Functions = Callable[[int], list[BitFunction]]
"""What is read from a circuit with so many bits."""


@cache
def all_zeros(n_bits: int) -> list[BitFunction]:
    """1 if every bit is 0, else 0."""
    return [BitFunction(np.ones(1), np.tile([1.0, 0.0], (1, n_bits, 1)), is_count=True)]


@cache
def signs(n_bits: int) -> list[BitFunction]:
    """For each bit, +1 if it is 0 and −1 if it is 1."""
    scores = np.ones((n_bits, 1, n_bits, 2))
    for bit in range(n_bits):
        scores[bit, 0, bit, 1] = -1
    return [BitFunction(np.ones(1), one, is_count=False) for one in scores]
