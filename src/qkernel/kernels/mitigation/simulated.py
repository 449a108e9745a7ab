"""A mitigation's readings from the noisy engines, with the shot noise that a device would add."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import pi

import numpy as np
from qiskit.circuit import ParameterVector
from sklearn.utils import gen_batches

from qkernel.engines.density import Channel
from qkernel.engines.engine import Engine
from qkernel.engines.fidelity import noisy_engine
from qkernel.engines.job import Job
from qkernel.kernels.mitigation.cancellation import count_rotations, with_signs
from qkernel.kernels.mitigation.folding import folded
from qkernel.kernels.mitigation.readings import (
    Readings,
    Setup,
    Taken,
    bit_scores,
    halves_of,
    samples_of,
)
from qkernel.kernels.mitigation.settings import Mitigation
from qkernel.kernels.shots import Shots, sample_in_place
from qkernel.kernels.simulated import Means, simulate
from qkernel.progress import progress
from qkernel.storage import content_hash

_IDENTITY = np.array([1.0, 0, 0, 0])
_DIAGONAL_ROWS = 64

Moments = list[np.ndarray]
"""The chance of the outcome and, under readout correction, the mean score and its mean square."""


@dataclass(frozen=True)
class Simulator:
    setup: Setup
    mitigation: Mitigation
    shots: int | None
    """Per circuit."""
    seed: int
    seed_of_rows: int
    means: Means
    engine: str

    def take(self, X: np.ndarray, Y: np.ndarray | None, pec_seed: int) -> Taken:
        encode, mitigation = self.setup.feature_map.parameter_values, self.mitigation
        rows, columns = encode(X), None if Y is None else encode(Y)
        n_qubits = len(halves_of(self.setup).measured)
        if mitigation.method == "pec":
            return Taken(n_qubits, self._pec_blocks(rows, columns, pec_seed))
        folds = mitigation.folds if mitigation.method == "zne" else (1,)
        blocks = [self._fold_block(rows, columns, fold) for fold in folds]
        if mitigation.method != "rescale":
            return Taken(n_qubits, iter(blocks))
        of_rows = self._diagonal(rows)
        if columns is not None:
            return Taken(n_qubits, iter(blocks), [of_rows, self._diagonal(columns)])
        for matrix, diagonal in zip(blocks[0], of_rows, strict=True):
            np.fill_diagonal(matrix, diagonal)
        return Taken(n_qubits, iter(blocks), [of_rows, of_rows])

    def _moments(self, fold: int | None, evaluate: Callable[[Engine], np.ndarray]) -> Moments:
        powers = range(1 + self.mitigation.readout * (2 if self.shots else 1))
        largest = np.abs(_scores(self.setup)).max(axis=(1, 2)).prod() if len(powers) > 1 else 1
        engines = [_engine(self.setup, fold, power, self.engine) for power in powers]
        return [evaluate(engine) * largest**power for power, engine in enumerate(engines)]

    def _matrix(self, engine: Engine, rows: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
        return simulate(Job(engine, rows, columns), None, self.means)[0]

    def _fold_block(self, rows: np.ndarray, columns: np.ndarray | None, fold: int) -> Readings:
        moments = self._moments(fold, lambda engine: self._matrix(engine, rows, columns))
        return self._sampled(moments, content_hash(fold, rows, columns), columns is None)

    def _pec_blocks(
        self, rows: np.ndarray, columns: np.ndarray | None, seed: int
    ) -> Iterator[Readings]:
        samples = samples_of(self.setup, self.mitigation.samples, seed)
        settings = np.hstack([samples.signs, pi * samples.flips])
        block, moments = content_hash("pec", rows, columns), []
        for number, setting in enumerate(progress(settings, "PEC samples")):
            if not number or (setting != settings[number - 1]).any():
                x, y = (
                    _beside(rows, setting),
                    None if columns is None else _beside(columns, setting),
                )
                moments = self._moments(None, lambda engine: self._matrix(engine, x, y))  # noqa: B023
            raw, value, variance = self._sampled(
                moments, f"{block} {number}", columns is None, samples.flips[number]
            )
            yield Readings(raw, samples.weights[number] * value, variance)

    def _diagonal(self, rows: np.ndarray) -> Readings:
        """A row's draw depends on that row alone, so every block corrects it alike."""

        def evaluate(engine: Engine) -> np.ndarray:
            batches = gen_batches(len(rows), _DIAGONAL_ROWS)
            return np.concatenate([self._matrix(engine, rows[b], None).diagonal() for b in batches])

        moments = self._moments(1, evaluate)
        if self.shots is None:
            return _exact(moments)
        draws = np.empty((2, len(rows)))
        for i, (row, chance) in enumerate(zip(rows, moments[0].round(12), strict=True)):
            rng = np.random.default_rng(
                replace(self._stream(content_hash(row)), seed=self.seed_of_rows).key
            )
            draws[:, i] = rng.binomial(self.shots, chance) / self.shots, rng.standard_normal()
        return _from_draws(moments, draws[0], draws[1], self._hit_score(0), self.shots)

    def _sampled(
        self, moments: Moments, block: str, is_gram: bool, flips: np.ndarray | int = 0
    ) -> Readings:
        if self.shots is None:
            return _exact(moments)
        stream, hits, normal = self._stream(block), moments[0].copy(), np.zeros(())
        sample_in_place(hits, stream, is_gram=is_gram, n_threads=self.means.n_threads)
        if self.mitigation.readout:
            normal = np.random.default_rng(stream.key).standard_normal(hits.shape)
            normal = np.triu(normal) + np.triu(normal, 1).T if is_gram else normal
        return _from_draws(moments, hits, normal, self._hit_score(flips), self.shots)

    def _stream(self, block: str) -> Shots:
        noise = self.setup.source.description
        return Shots(self.shots or 0, self.seed, content_hash(self.setup.key[0], noise, block))

    def _hit_score(self, flips: np.ndarray | int) -> float:
        if not self.mitigation.readout:
            return 1.0
        scores = _scores(self.setup)
        return float(np.where(flips, scores[:, 1, 1], scores[:, 0, 0]).prod())


def _beside(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.hstack([rows, np.broadcast_to(values, (len(rows), len(values)))])


def _exact(moments: Moments) -> Readings:
    return Readings(moments[0], moments[-1].copy(), np.zeros_like(moments[0]))


def _from_draws(
    moments: Moments, hits: np.ndarray, normal: np.ndarray, hit_score: float, shots: int
) -> Readings:
    """The shots that hit the outcome are a binomial draw. The sum of the others' small scores
    is a normal one, which gives the estimator its true mean and variance."""
    if len(moments) == 1:
        return Readings(hits, hits.copy(), hits * (1 - hits) / shots)
    chance, mean, square = moments
    miss = np.maximum(1 - chance, 1e-9)
    mean, square = (mean - hit_score * chance) / miss, (square - hit_score**2 * chance) / miss
    spread = np.sqrt((1 - hits) * np.maximum(square - mean**2, 0) / shots)
    value = hit_score * hits + (1 - hits) * mean + spread * normal
    variance = np.maximum(hit_score**2 * hits + (1 - hits) * square - value**2, 0) / shots
    return Readings(hits, value, variance)


@lru_cache(maxsize=8)
def _scores(setup: Setup) -> np.ndarray:
    return bit_scores(setup.source.misread(halves_of(setup).measured), corrected=True)


@lru_cache(maxsize=32)
def _engine(setup: Setup, fold: int | None, power: int, engine: str) -> Engine:
    """For the chance of the outcome or, from 1 on, for a power of its corrected score.

    Without `fold` it is for PEC, and a row ends in a sample's signs and flips.
    """
    halves, source = halves_of(setup), setup.source
    effects = {}
    for i, qubit in enumerate(halves.measured):
        scores = np.eye(2)
        if power:  # scaled, because engines keep their results between 0 and 1
            scores = (_scores(setup)[i] / np.abs(_scores(setup)[i]).max()) ** power
        zero = source.zero_effect(qubit)
        effects[qubit] = scores @ [zero, _IDENTITY - zero]
    if fold is not None:
        reading = replace(source, zero_effect=lambda qubit: effects[qubit][0])
        forward, backward = (folded(h, source, fold) for h in (halves.forward, halves.backward))
        halves = replace(halves, forward=forward, backward=backward)
        return noisy_engine(setup.key[0], halves, reading, engine)

    signs = ParameterVector("pec sign", count_rotations(halves))
    flips = ParameterVector("pec flip", len(effects))
    halves = replace(with_signs(halves, signs), parameters=[*halves.parameters, *signs, *flips])
    for (qubit, (plain, flipped)), flip in zip(effects.items(), flips, strict=True):
        parts = [np.outer(_IDENTITY, plain + flipped), np.outer(_IDENTITY, plain - flipped)]
        halves.backward.append(Channel([np.divide(parts, 2)], flip), [qubit])
    reading = replace(source, zero_effect=lambda qubit: _IDENTITY)
    return noisy_engine(setup.key[0], halves, reading, "density")
