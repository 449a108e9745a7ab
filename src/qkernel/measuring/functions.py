"""Functions of the measured bits, whose means over the shots are what kernels are made of."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np


@dataclass(frozen=True)
class BitFunction:
    """f(b) = Re Σ_t weights[t] · Π_q scores[t, q, b_q], a sum of products over the bits.

    Devices apply it to their shots. Simulators send each product backward as an effect.
    """

    weights: np.ndarray
    """(terms,)."""
    scores: np.ndarray
    """(terms, bits, 2): what a bit gives as 0, and as 1."""
    is_count: bool
    """Whether its mean is a probability. If not, it lies between −1 and 1."""
    is_indicator: bool = False
    """Whether it is 0 or 1 before any correction, so that its count is binomial."""
    by_weight: np.ndarray | None = None
    """Its value for each number of ones, if nothing else matters."""

    @property
    def of_random_bits(self) -> float:
        """Its mean once noise has left nothing of the state."""
        return float(self.of_marginals(np.full(self.scores.shape[1], 0.5)))

    @property
    def peak(self) -> float:
        """About the most that one shot can give."""
        if len(self.weights) == 1:
            return float(abs(self.weights[0]) * np.abs(self.scores[0]).max(axis=1).prod())
        n_bits = self.scores.shape[1]
        one_of_each_weight = np.tri(n_bits + 1, n_bits, -1)
        return max(1.0, float(np.abs(self.of_marginals(one_of_each_weight)).max()))

    def with_scores(self, scores: np.ndarray) -> "BitFunction":
        return replace(self, scores=scores, by_weight=None)

    def flipped(self, flips: np.ndarray) -> "BitFunction":
        """The same function of bits that read the other way round where `flips` is set."""
        return self.with_scores(np.where(flips[:, None], self.scores[..., ::-1], self.scores))

    def times(self, other: "BitFunction") -> "BitFunction":
        other_weights = other.weights
        other_scores = other.scores
        if np.iscomplexobj(other_scores):  # Re a · Re b = Re a·(b + b̄)/2
            other_weights = np.concatenate([other_weights, other_weights.conj()]) / 2
            other_scores = np.concatenate([other_scores, other_scores.conj()])
        weights = np.outer(self.weights, other_weights).ravel()
        scores = (self.scores[:, None] * other_scores).reshape(len(weights), -1, 2)
        return replace(self.with_scores(scores), weights=weights)

    def of_shots(self, shots: np.ndarray) -> np.ndarray:
        """From (..., bytes) as in Qiskit's `BitArray`, with the lowest bits last, to (...)."""
        if self.by_weight is not None:
            return self.by_weight[count_ones(shots)]
        total = np.zeros(shots.shape[:-1])
        for weight, scores in zip(self.weights, self.scores, strict=True):
            product = np.full(shots.shape[:-1], weight)
            for byte, low in enumerate(range(0, len(scores), 8)):
                if (scores[low : low + 8] != 1).any():
                    table = reduce(np.kron, scores[low : low + 8][::-1])
                    product *= table[shots[..., -1 - byte]]
            total += product.real
        return total

    def of_marginals(self, chances_of_one: np.ndarray) -> np.ndarray:
        """Its mean, from (..., bits). That needs terms of one bit each, or independent bits."""
        total = np.zeros(chances_of_one.shape[:-1])
        for weight, scores in zip(self.weights, self.scores, strict=True):
            bits = np.flatnonzero((scores != 1).any(axis=1))
            as_zero, as_one = scores[bits].T
            means = as_zero + chances_of_one[..., bits] * (as_one - as_zero)
            total += (weight * means.prod(-1)).real
        return total


def count_ones(shots: np.ndarray) -> np.ndarray:
    """The Hamming weights, from (..., bytes) to (...)."""
    return np.bitwise_count(shots).sum(axis=-1, dtype=np.intp)


Functions = Callable[[int], list[BitFunction]]
"""What is read from a circuit with so many bits."""


@cache
def all_zeros(n_bits: int) -> list[BitFunction]:
    """1 if every bit is 0, else 0."""
    scores = np.tile([1.0, 0.0], (1, n_bits, 1))
    return [BitFunction(np.ones(1), scores, is_count=True, is_indicator=True)]


@cache
def signs(n_bits: int) -> list[BitFunction]:
    """For each bit, +1 if it is 0 and −1 if it is 1."""
    scores = np.ones((n_bits, 1, n_bits, 2))
    for bit in range(n_bits):
        scores[bit, 0, bit, 1] = -1
    return [BitFunction(np.ones(1), one, is_count=False) for one in scores]
