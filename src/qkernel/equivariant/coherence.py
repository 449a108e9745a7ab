"""λ_coh: how fast one layer of noise contracts the coherences within a charge sector."""

import math
from itertools import product

import numpy as np

from qkernel.equivariant.channels import Channel, NoiseLayer, noise_layer
from qkernel.equivariant.sector import MOST_STATES, whole_sector
from qkernel.errors import InputError

PROBE_GAMMA = 1e-3
_MOST_SYMMETRIC_CHARGE = 4
_ANY_CHARGE_QUBITS = 10
_MOST_MIXED_STATES = 50


def coherence_rates(channel: Channel, n_qubits: int, charge: int) -> tuple[float, float]:
    """The fastest rate and the slowest.

    They are (1 − σ) / γ at γ = 10⁻³, for the extreme singular values σ of the map between
    coherences.
    """
    values = _singular_values(noise_layer(channel, PROBE_GAMMA, n_qubits), charge)
    if values is None:
        raise InputError(
            f"λ_coh of this channel is out of reach for charge {charge} on {n_qubits} qubits: "
            f"noise that is the same on every qubit allows charge {_MOST_SYMMETRIC_CHARGE} or "
            f"{_ANY_CHARGE_QUBITS} qubits, and other noise {_MOST_MIXED_STATES} states "
            f"({MOST_STATES:,} if charge cannot return)"
        )
    rates = (1 - np.array(values)) / PROBE_GAMMA
    return zero_if_rounding(rates.max()), zero_if_rounding(rates.min())


def zero_if_rounding(rate: float) -> float:
    return float(rate) if abs(rate) >= 1e-9 else 0.0


def _singular_values(noise: NoiseLayer, charge: int) -> list[float] | None:
    """Some that include the least and the greatest; None if the sector is too large."""
    n = noise.n_qubits
    # Moving k excitations turns one state into another; `apart` lists the possible k.
    apart = range(1, min(charge, n - charge) + 1)
    if noise.width == 1 and (noise.maps == noise.maps[0]).all():
        one = noise.maps[0]
        counts = [(n - charge - k, k, k, charge - k) for k in apart]  # of 00, 01, 10 and 11
        if noise.only_scales_sector:
            return list(np.prod(np.abs(one.diagonal()) ** np.array(counts), axis=1))
        if 2 * charge > n:  # count the empty qubits instead
            one = one[::-1, ::-1]
            charge = n - charge
            counts = [sizes[::-1] for sizes in counts]
        if charge > _MOST_SYMMETRIC_CHARGE and n > _ANY_CHARGE_QUBITS:
            return None
        parts = (_symmetric_part(one, sizes, charge) for sizes in counts)
        return [value for part in parts for value in np.linalg.svdvals(part)]

    sector = whole_sector(n, charge)
    if sector is None:
        return None
    coherences = ~np.eye(len(sector), dtype=bool)
    if noise.only_scales_sector:
        factors = np.abs(sector.diagonal(noise)[coherences])
        return [factors.min(), factors.max()]
    if len(sector) > _MOST_MIXED_STATES:
        return None
    kept = coherences.ravel()
    return list(np.linalg.svdvals(sector.transfer(noise)[np.ix_(kept, kept)]))


def _symmetric_part(one: np.ndarray, sizes: tuple[int, ...], charge: int) -> np.ndarray:
    """The map between coherences, on those that are symmetric within four blocks of qubits.

    The same channel on every qubit commutes with all permutations. So each of its singular values
    has a vector that is left alone by every permutation that fixes some coherence |a⟩⟨b|. These
    shuffle the qubits within four blocks: where a and b read 00, 01, 10 and 11.
    """
    tallies = [_tallies(size, charge) for size in sizes]
    choices = np.indices([len(block) for block in tallies]).reshape(4, -1)
    chosen = [block[row] for block, row in zip(tallies, choices, strict=True)]
    _, right, left, both = np.sum(chosen, axis=0).T
    choices = choices[:, (left + both == charge) & (right == left) & (left > 0)]
    reduced = np.ones((choices.shape[1],) * 2, complex)
    for block, row in zip(tallies, choices, strict=True):
        reduced *= _symmetric_power(one, block)[np.ix_(row, row)]
    return reduced if reduced.imag.any() else reduced.real


def _tallies(size: int, charge: int) -> np.ndarray:
    """The ways for `size` qubits to count 00, 01, 10 and 11, with at most `charge` on each side."""
    counts = product(range(charge + 1), repeat=3)
    rows = [(size - a - b - c, a, b, c) for a, b, c in counts if max(a, b) + c <= charge]
    return np.array([row for row in rows if row[0] >= 0])


def _symmetric_power(one: np.ndarray, tallies: np.ndarray) -> np.ndarray:
    """The map `one` on every qubit of a block, between the normalised sums over each tally."""
    size, side = tallies[0].sum(), tallies[:, 1:].max() + 1
    # For each tally, a polynomial in three variables that counts the outputs 01, 10 and 11.
    outputs = np.zeros((len(tallies), side, side, side), complex)
    outputs[:, 0, 0, 0] = 1
    for qubit in range(size):
        inputs = (qubit >= tallies.cumsum(axis=1)).sum(axis=1)
        weights = one[:, inputs, None, None, None]
        before = outputs
        outputs = weights[0] * before
        outputs[:, 1:] += weights[1] * before[:, :-1]
        outputs[:, :, 1:] += weights[2] * before[:, :, :-1]
        outputs[..., 1:] += weights[3] * before[..., :-1]
    arrangements = [
        math.perm(size, sum(rest)) / math.prod(map(math.factorial, rest))
        for _, *rest in tallies.tolist()
    ]
    norms = np.sqrt(arrangements)
    return outputs[:, *tallies[:, 1:].T].T * norms / norms[:, None]
