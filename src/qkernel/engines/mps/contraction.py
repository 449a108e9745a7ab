"""Inner products of matrix product states, by carrying an environment from site to site.

At each site, with A from the state and B from its partner:

    half[b, s, a'] = Σ_a environment[b, a] · A[a, s, a']
    environment[b', a'] = Σ_{b, s} conj(B[b, s, b']) · half[b, s, a']

Small bonds take one state against eight partners at once, a partner to each SIMD lane. Large
bonds are matrix products in their own right.
"""

import numpy as np

from qkernel.engines.jit import aligned, compiled, inlined, number_at, simd
from qkernel.engines.mps.chain import Chain

PARTNERS = 8
LARGEST_BOND_IN_LANES = 16

load, store, splat = simd(PARTNERS)


def by_blas(left: Chain, states: np.ndarray, right: Chain, partners: np.ndarray) -> np.ndarray:
    shape = len(states), len(partners)
    environment = np.ones((*shape, 1, 1), states.dtype)
    for a, b in zip(left.sites(states), right.sites(partners), strict=True):
        half = environment.reshape(len(a), -1, a.shape[1]) @ a.reshape(*a.shape[:2], -1)
        closing = b.reshape(len(b), -1, b.shape[3]).conj().mT
        environment = closing @ half.reshape(*shape, -1, a.shape[3])
    products = environment.reshape(shape)
    return np.abs(products) ** 2 if left.levels == 2 else products


def by_lanes(
    left: Chain, states: np.ndarray, right: Chain, partners: np.ndarray, diagonal: int
) -> np.ndarray:
    """As `by_blas`, but entry (i, j) may be left at 0 where i > j + `diagonal`."""
    out = np.zeros((len(states), len(partners)))
    states, partners = states.view(np.float64), partners.view(np.float64)
    square = left.largest_bond * right.largest_bond
    scratch = aligned([partners.shape[1], 2 * square, 4 * square], PARTNERS)
    scratch[0].fill(0)  # lanes without a partner are computed too
    _contract(states, left.bonds, partners, right.bonds, left.levels == 2, diagonal, out, *scratch)
    return out


@compiled
def _contract(
    states: np.ndarray,
    state_bonds: np.ndarray,
    partners: np.ndarray,
    partner_bonds: np.ndarray,
    is_pure: bool,
    diagonal: int,
    out: np.ndarray,
    packed: np.ndarray,
    environment: np.ndarray,
    half: np.ndarray,
) -> None:
    for first in range(0, len(partners), PARTNERS):
        count = min(PARTNERS, len(partners) - first)
        for entry in range(len(packed)):
            for lane in range(count):
                packed[entry, lane] = partners[first + lane, entry]
        for row in range(min(len(states), first + count + diagonal)):
            store(environment, 0, splat(1.0))
            store(environment, 1, splat(0.0))
            x, y = row * states.shape[1], 0
            for site in range(len(state_bonds) - 1):
                a, next_a = state_bonds[site], state_bonds[site + 1]
                b, next_b = partner_bonds[site], partner_bonds[site + 1]
                arrays = states, x, packed, y, environment, half
                # With constant bonds the loops unroll, which the shortest gain most from.
                if not is_pure:
                    _mixed_site(arrays, a, next_a, b, next_b)
                elif a == next_a == 1:
                    _pure_site(arrays, 1, 1)
                elif a == next_a == 2:
                    _pure_site(arrays, 2, 2)
                elif a == next_a == 4:
                    _pure_site(arrays, 4, 4)
                else:
                    _pure_site(arrays, a, next_a)
                x, y = x + 4 * a * next_a, y + 4 * b * next_b
            for lane in range(count):
                real, imaginary = environment[0, lane], environment[1, lane]
                out[row, first + lane] = real**2 + imaginary**2 if is_pure else real


@inlined
def _pure_site(arrays: tuple, left: int, right: int) -> None:
    """Two complex levels. Each number is its real part, then its imaginary part."""
    states, x, packed, y, environment, half = arrays
    level = 2 * right
    for b in range(left):
        for new in range(right):
            re0 = im0 = re1 = im1 = splat(0.0)
            for a in range(left):
                at = 2 * (b * left + a)
                re, im = load(environment, at), load(environment, at + 1)
                at = x + 2 * (a * level + new)
                p, q = splat(number_at(states, at)), splat(number_at(states, at + 1))
                re0, im0 = re0 + re * p - im * q, im0 + re * q + im * p
                at += level
                p, q = splat(number_at(states, at)), splat(number_at(states, at + 1))
                re1, im1 = re1 + re * p - im * q, im1 + re * q + im * p
            at = 2 * (b * level + new)
            store(half, at, re0)
            store(half, at + 1, im0)
            store(half, at + level, re1)
            store(half, at + level + 1, im1)
    for new_b in range(right):
        for new in range(right):
            re0 = im0 = re1 = im1 = splat(0.0)
            for b in range(left):
                at, other = 2 * (b * level + new), y + 2 * (b * level + new_b)
                re, im = load(half, at), load(half, at + 1)
                p, q = load(packed, other), load(packed, other + 1)
                re0, im0 = re0 + re * p + im * q, im0 - re * q + im * p
                re, im = load(half, at + level), load(half, at + level + 1)
                p, q = load(packed, other + level), load(packed, other + level + 1)
                re1, im1 = re1 + re * p + im * q, im1 - re * q + im * p
            store(environment, 2 * (new_b * right + new), re0 + re1)
            store(environment, 2 * (new_b * right + new) + 1, im0 + im1)


@inlined
def _mixed_site(arrays: tuple, n_a: int, next_a: int, n_b: int, next_b: int) -> None:
    """Four real levels, with a running sum for each."""
    states, x, packed, y, environment, half = arrays
    for b in range(n_b):
        for new in range(next_a):
            s0 = s1 = s2 = s3 = splat(0.0)
            for a in range(n_a):
                carried, at = load(environment, b * n_a + a), x + 4 * a * next_a + new
                s0 = s0 + carried * splat(number_at(states, at))
                s1 = s1 + carried * splat(number_at(states, at + next_a))
                s2 = s2 + carried * splat(number_at(states, at + 2 * next_a))
                s3 = s3 + carried * splat(number_at(states, at + 3 * next_a))
            at = 4 * (new * n_b + b)
            store(half, at, s0)
            store(half, at + 1, s1)
            store(half, at + 2, s2)
            store(half, at + 3, s3)
    for new_b in range(next_b):
        for new in range(next_a):
            s0 = s1 = s2 = s3 = splat(0.0)
            for b in range(n_b):
                at, other = 4 * (new * n_b + b), y + 4 * b * next_b + new_b
                s0 = s0 + load(half, at) * load(packed, other)
                s1 = s1 + load(half, at + 1) * load(packed, other + next_b)
                s2 = s2 + load(half, at + 2) * load(packed, other + 2 * next_b)
                s3 = s3 + load(half, at + 3) * load(packed, other + 3 * next_b)
            store(environment, new_b * next_a + new, (s0 + s1) + (s2 + s3))
