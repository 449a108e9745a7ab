"""The random angles of the published study, draw for draw."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qkernel.equivariant import Brickwork

PUBLISHED_SEED = 42


@dataclass(frozen=True, eq=False)
class Draws:
    theta: np.ndarray
    x: np.ndarray | None = None
    copies: int = 1
    """How often the paper counts each draw: once for each data row, though data have no effect."""


def published_model(depth: int, n_qubits: int = 8, charge: int = 1, **options: str) -> Brickwork:
    hopping = np.random.default_rng(PUBLISHED_SEED).uniform(-0.5, 0.5, (depth, n_qubits))
    return Brickwork(hopping, charge, **options)


def stream(model: Brickwork, seed: int, count: int, copies: int, spread: float) -> Draws:
    """Angles from one generator, in which each draw is followed by its unused data rows."""
    rows = np.random.default_rng(seed).uniform(
        -spread, spread, (count, model.depth + copies, model.n_qubits)
    )
    return Draws(rows[:, : model.depth], copies=copies)


def crossed(
    model: Brickwork, theta_seeds: Sequence[int], x_seeds: Sequence[int], spread: float
) -> Draws:
    """Every draw of angles with every data row, each from a generator of its own."""
    rng = np.random.default_rng
    theta = np.array([rng(s).uniform(-spread, spread, model.hopping.shape) for s in theta_seeds])
    if model.input_state == "localised":
        return Draws(theta, copies=len(x_seeds))
    x = np.array([rng(s).uniform(-np.pi, np.pi, model.n_qubits) for s in x_seeds])
    return Draws(theta.repeat(len(x), axis=0), np.tile(x, (len(theta), 1)))


def hashed_seed(*parts: object) -> int:
    digest = hashlib.sha256("|".join(map(str, parts)).encode()).hexdigest()
    return int(digest[:16], 16) % (2**31 - 1)


def replacement(model: Brickwork, spread: float, *key: object) -> Draws:
    """40 draws by 4 data rows, for the studies whose own seeds are lost."""
    theta_seeds = [hashed_seed(*key, "theta", k) for k in range(40)]
    return crossed(model, theta_seeds, [hashed_seed(*key, "x", k) for k in range(4)], spread)
