"""The random angles of the published study, draw for draw."""

import hashlib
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


def hashed(model: Brickwork, spread: float, key: str, count: int = 40) -> Draws:
    """`count` draws of angles, each with all of four data rows.

    Each has a generator of its own, seeded by `key`, with "theta" or "x" as its `{kind}`, and by
    its number.
    """

    def uniform(kind: str, count: int, limit: float, *shape: int) -> np.ndarray:
        seeds = [hashed_seed(key.format(kind=kind), number) for number in range(count)]
        return np.array([np.random.default_rng(s).uniform(-limit, limit, shape) for s in seeds])

    theta = uniform("theta", count, spread, model.depth, model.n_qubits)
    x = uniform("x", 4, np.pi, model.n_qubits)
    if model.input_state == "localised":
        return Draws(theta, copies=len(x))
    return Draws(theta.repeat(len(x), axis=0), np.tile(x, (count, 1)))


def hashed_seed(*parts: object) -> int:
    """The paper's recipe: the first 64 bits of a SHA-256, brought into the range of an int32."""
    digest = hashlib.sha256("|".join(map(str, parts)).encode()).hexdigest()
    return int(digest[:16], 16) % (2**31 - 1)
