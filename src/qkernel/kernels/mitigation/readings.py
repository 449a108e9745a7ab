"""What one circuit per entry gives, and the circuits that a mitigation needs."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qkernel.engines.fidelity import native_halves
from qkernel.feature_maps import FeatureMap
from qkernel.kernels.mitigation.cancellation import Samples, draw_samples
from qkernel.noise.channels import readout_inverse
from qkernel.noise.halves import Halves
from qkernel.noise.source import NoiseSource

_log = logging.getLogger(__name__)


class Readings(NamedTuple):
    raw: np.ndarray
    """The share of all-zeros outcomes."""
    value: np.ndarray
    """The same after any readout correction, and times the weight of a PEC sample."""
    variance: np.ndarray


@dataclass(frozen=True)
class Taken:
    """The readings that a mitigation needs."""

    n_qubits: int
    blocks: Iterator[Readings]
    """The matrix under each fold or PEC sample, or else once."""
    diagonals: Sequence[Readings] = ()
    """For rescaling, k(x, x) of the rows and of the columns."""


@dataclass(frozen=True)
class Setup:
    """A map on a noisy machine. Equal ones share what is transpiled and compiled for them."""

    key: tuple[str, str]
    feature_map: FeatureMap = field(compare=False)
    n_features: int = field(compare=False)
    source: NoiseSource = field(compare=False)

    @classmethod
    def of(cls, feature_map: FeatureMap, n_features: int, source: NoiseSource) -> "Setup":
        key = feature_map.circuit_hash(n_features), source.key
        return cls(key, feature_map, n_features, source)


@lru_cache(maxsize=8)
def halves_of(setup: Setup) -> Halves:
    return native_halves(setup.feature_map, setup.n_features, setup.source)


@lru_cache(maxsize=8)
def samples_of(setup: Setup, count: int, seed: int) -> Samples:
    samples = draw_samples(halves_of(setup), setup.source, count, seed)
    _log.info("pec has a sampling overhead of %.3g, and %d samples", samples.overhead, count)
    return samples


def bit_scores(misread: np.ndarray, *, corrected: bool) -> np.ndarray:
    """[qubit, true bit, read bit]. A shot's product of these estimates an outcome's chance."""
    return np.array([readout_inverse(*pair) if corrected else np.eye(2) for pair in misread])
