"""Blocks as tensors with two indices a qubit, and their splitting into a piece for each qubit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import starmap

import numpy as np

from qkernel.engines.fusion import Block
from qkernel.engines.jit import compiled
from qkernel.feature_maps.angles import Angle

# Singular values below this share of the largest are rounding.
_NEGLIGIBLE = 1e-14
_TRIAL_ROWS = 3


@dataclass(frozen=True)
class Gate:
    """A `Block` whose angles are rows of the angle table."""

    qubits: tuple[int, ...]
    factors: list[tuple[np.ndarray, int | None]]

    def tensors(self, waves: np.ndarray, order: Sequence[int], levels: int) -> np.ndarray:
        """(rows, out, in, out, in, ...) for the qubits at these positions of `qubits`.

        `waves` is (angles, rows, 3): 1, cosine and sine. A fixed gate has a single row.
        """

        def matrices(parts: np.ndarray, angle: int | None) -> np.ndarray:
            if angle is None:
                return parts
            flat = waves[angle, :, : len(parts)] @ parts.reshape(len(parts), -1)
            return flat.reshape(-1, *parts.shape[1:])

        product = reduce(lambda before, after: after @ before, starmap(matrices, self.factors))
        n = len(self.qubits)
        axes = [axis for position in order for axis in (n - position, 2 * n - position)]
        return product.reshape(-1, *[levels] * (2 * n)).transpose(0, *axes)


def numbered(blocks: Sequence[Block]) -> tuple[list[Gate], list[Angle]]:
    """The blocks as gates, and the distinct angles to which those refer."""
    angles: dict[str, tuple[int, Angle]] = {}

    def number(angle: "Angle | None") -> int | None:
        return None if angle is None else angles.setdefault(str(angle), (len(angles), angle))[0]

    gates = []
    for block in blocks:
        factors = [(factor.parts, number(factor.angle)) for factor in block.factors]
        gates.append(Gate(block.qubits, factors))
    return gates, [angle for _, angle in angles.values()]


def as_waves(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.ones_like(angles), np.cos(angles), np.sin(angles)], axis=-1)


def trial_waves(n_angles: int) -> np.ndarray:
    """A rank is at its largest for almost all angles, so a few arbitrary ones reveal it."""
    return as_waves(np.random.default_rng(0).uniform(0, 2 * np.pi, (n_angles, _TRIAL_ROWS)))


def schmidt_ranks(tensors: np.ndarray) -> list[int]:
    """Between each qubit of `Gate.tensors` and the next, the largest rank of any row."""
    ranks = []
    for cut in range(1, tensors.ndim // 2):
        matrices = tensors.reshape(len(tensors), tensors.shape[1] ** (2 * cut), -1)
        values = np.linalg.svd(matrices, compute_uv=False)
        ranks.append(max(1, int((values > _NEGLIGIBLE * values[:, :1]).sum(axis=1).max())))
    return ranks


def split(tensors: np.ndarray, ranks: Sequence[int]) -> list[np.ndarray]:
    """`Gate.tensors` as a piece for each qubit: (rows, left rank, out, in, right rank)."""
    n_rows, levels = tensors.shape[:2]
    pieces = []
    rest = tensors
    left = 1
    for rank in ranks:
        piece, rest = _factorise(rest.reshape(n_rows, left * levels**2, -1).copy(), rank)
        pieces.append(piece.reshape(n_rows, left, levels, levels, rank))
        left = rank
    return [*pieces, rest.reshape(n_rows, left, levels, levels, 1)]


@compiled
def _factorise(matrices: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Two factors of each matrix, of at most this rank, by elimination with full pivoting.

    It is as exact as an SVD here, and far quicker on small matrices. The input is used up.
    """
    n_rows, height, width = matrices.shape
    columns = np.zeros((n_rows, height, rank), matrices.dtype)
    rows = np.zeros((n_rows, rank, width), matrices.dtype)
    for n in range(n_rows):
        for k in range(rank):
            largest, p, q = 0.0, 0, 0
            for i in range(height):
                for j in range(width):
                    size = abs(matrices[n, i, j].real) + abs(matrices[n, i, j].imag)
                    if size > largest:
                        largest, p, q = size, i, j
            if largest < 1e-100:
                break
            inverse = 1 / matrices[n, p, q]
            for j in range(width):
                rows[n, k, j] = matrices[n, p, j]
            for i in range(height):
                columns[n, i, k] = factor = matrices[n, i, q] * inverse
                for j in range(width):
                    matrices[n, i, j] -= factor * rows[n, k, j]
    return columns, rows
