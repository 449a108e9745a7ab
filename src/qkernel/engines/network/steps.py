"""Write contractions of named indices as the steps that `loops` runs."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qkernel.engines.jit import LANES, aligned
from qkernel.engines.network.loops import TILE, Steps

PART = "real or imaginary"
"""The index that makes a tensor complex."""

_OTHER_PART = "the other factor's part"
_RESULT_PART = "the product's part"
# (a + ib)(c + id) = (ac − bd) + i(ad + bc), by the parts of both factors and then the product's.
_COMPLEX_PRODUCT = np.array([[[1.0, 0], [0, 1]], [[0, 1], [-1, 0]]])
_CONSTANTS_START = 1
_ZERO = _CONSTANTS_START + 1

Sizes = Mapping[Hashable, int]


class Tensor(NamedTuple):
    """An entry lies at `start`, plus an offset for the value of each index."""

    start: int
    offsets: dict[Hashable, np.ndarray]

    @classmethod
    def packed(cls, start: int, sizes: Sizes) -> "Tensor":
        """With the last index varying fastest."""
        offsets = {}
        stride = math.prod(sizes.values())
        for name, size in sizes.items():
            stride //= size
            offsets[name] = stride * np.arange(size)
        return cls(start, offsets)

    @property
    def sizes(self) -> dict[Hashable, int]:
        return {name: len(offsets) for name, offsets in self.offsets.items()}

    @property
    def size(self) -> int:
        return math.prod(self.sizes.values())

    @property
    def positions(self) -> np.ndarray:
        return self.start + self.offsets_over(self.offsets)

    @property
    def parts(self) -> tuple[int, int]:
        """Of a single number, the positions of its real and imaginary part."""
        return self.start, self.start + 1 if PART in self.offsets else _ZERO

    def offsets_over(self, names: Iterable[Hashable]) -> np.ndarray:
        """For all values of these indices, with the last varying fastest."""
        total = np.zeros(1, int)
        for name in names:
            total = np.add.outer(total, self.offsets[name]).ravel()
        return total

    def renamed(self, names: Mapping[Hashable, Hashable]) -> "Tensor":
        return Tensor(self.start, {names.get(old, old): o for old, o in self.offsets.items()})


@dataclass
class Writer:
    """Collects steps, and lays out the memory in which they work."""

    size: int = _CONSTANTS_START + _COMPLEX_PRODUCT.size
    products: int = 0
    """The multiplications of the steps so far."""
    _shapes: list[tuple[int, ...]] = field(default_factory=list)
    _positions: list[np.ndarray] = field(default_factory=list)
    _n_positions: int = 0
    _free: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))

    def reserve(self, size: int) -> int:
        """The start of so many entries. Those released last come first, being still in cache."""
        if self._free[size]:
            return self._free[size].pop()
        self.size += size
        return self.size - size

    def release(self, tensor: Tensor) -> None:
        """Let later steps overwrite the result of a `contract`."""
        self._free[tensor.size].append(tensor.start)

    def contract(self, left: Tensor, right: Tensor, into: Tensor | None = None) -> Tensor:
        """Their product, summed over the indices that they share."""
        if PART not in left.offsets or PART not in right.offsets:
            return self._multiply(left, right, into)
        smaller, larger = sorted([left, right], key=lambda tensor: tensor.size)
        rule = Tensor.packed(_CONSTANTS_START, {PART: 2, _OTHER_PART: 2, _RESULT_PART: 2})
        as_matrices = self._multiply(smaller, rule).renamed({_RESULT_PART: PART})
        product = self._multiply(larger.renamed({PART: _OTHER_PART}), as_matrices, into)
        self.release(as_matrices)
        return product

    def contract_all(self, tensors: list[Tensor], order: Iterable[tuple[int, int]]) -> Tensor:
        """Pair by pair. Each result gets the next number after those of `tensors`."""
        numbered = list(tensors)
        for pair in order:
            numbered.append(self.contract(*(numbered[number] for number in pair)))
            for number in pair:
                if number >= len(tensors):
                    self.release(numbered[number])
        return numbered[-1]

    def normalise(self, tensor: Tensor) -> None:
        self._add((0, 0, tensor.size), [tensor.positions])

    def take_steps(self) -> Steps:
        """Those written since the last call."""
        shapes = np.array(self._shapes, np.int64).reshape(-1, 4)
        positions = np.concatenate([[0], *self._positions]).astype(np.int32)[1:]
        self._shapes = []
        self._positions = []
        self._n_positions = 0
        return Steps(shapes, positions)

    def _multiply(self, left: Tensor, right: Tensor, into: Tensor | None = None) -> Tensor:
        summed = [name for name in left.offsets if name in right.offsets]
        depth = math.prod(left.sizes[name] for name in summed)
        if _padded_size(right.size // depth, left.size // depth) < _padded_size(
            left.size // depth, right.size // depth
        ):
            left, right = right, left
        rows = {name: size for name, size in left.sizes.items() if name not in summed}
        columns = {name: size for name, size in right.sizes.items() if name not in summed}
        if into is None:
            sizes = rows | columns
            into = Tensor.packed(self.reserve(math.prod(sizes.values())), sizes)
        positions = [
            _padded(left.start + left.offsets_over(rows), TILE[0]),
            _padded(into.start + into.offsets_over(rows), TILE[0]),
            _padded(right.start + right.offsets_over(columns), TILE[1]),
            _padded(into.offsets_over(columns), TILE[1]),
            left.offsets_over(summed),
            right.offsets_over(summed),
        ]
        shape = len(positions[0]), len(positions[2]), depth
        self.products += math.prod(shape)
        self._add(shape, positions)
        return into

    def _add(self, shape: tuple[int, ...], positions: list[np.ndarray]) -> None:
        self._shapes.append((self._n_positions, *shape))
        self._positions += positions
        self._n_positions += sum(map(len, positions))


def workspace(size: int) -> np.ndarray:
    """The memory of a `Writer` of this size, for one thread."""
    (work,) = aligned([size], LANES)
    constants = _COMPLEX_PRODUCT.reshape(-1, 1)
    work[_CONSTANTS_START : _CONSTANTS_START + len(constants)] = constants
    return work


def _padded(positions: np.ndarray, multiple: int) -> np.ndarray:
    """Whole tiles. Repeating the last row or column only computes it again."""
    return np.concatenate([positions, positions[-1:].repeat(-len(positions) % multiple)])


def _padded_size(height: int, width: int) -> int:
    return (height + -height % TILE[0]) * (width + -width % TILE[1])
