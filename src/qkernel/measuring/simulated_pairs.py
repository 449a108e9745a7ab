"""Simulated readings of pairs of rows."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import gen_batches

from qkernel.engines.engine import PairEngine, as_effect_angles
from qkernel.engines.job import Job
from qkernel.engines.trajectories import TrajectoryEngine
from qkernel.measuring.compiling import has_weighted_effect
from qkernel.measuring.experiment import Experiment, Reader, Readings, least_variance, shot_variance
from qkernel.measuring.functions import BitFunction
from qkernel.measuring.hamming import squared
from qkernel.measuring.shots import Shots, Streams, sample_in_place
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qkernel.measuring.simulator import Simulator

# A diagonal is cut out of small Gram matrices, of at most so many rows and seconds a row.
_DIAGONAL_ROWS = 64
_DIAGONAL_SECONDS = 1e-3
_MATRICES_KEPT = 3

Mean = Callable[[BitFunction], np.ndarray]


class PairMeans:
    """Runs an engine on a band of rows. The last few results are kept, since a function's moments
    share products, and so do draws that follow each other."""

    def __init__(self, simulator: "Simulator") -> None:
        self._simulator = simulator
        self._kept: dict[tuple[object, ...], tuple[PairEngine, np.ndarray]] = {}

    def __call__(
        self, engine: PairEngine, experiment: Experiment, band: slice, further: np.ndarray
    ) -> np.ndarray:
        """With the `further` values at the end of every row. The result must not be changed."""
        key = id(engine), id(experiment.X), experiment.is_diagonal, band.start, further.tobytes()
        if key not in self._kept:
            if len(self._kept) == _MATRICES_KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = engine, self._run(engine, experiment, band, further)
        return self._kept[key][1]

    def _run(
        self, engine: PairEngine, experiment: Experiment, band: slice, further: np.ndarray
    ) -> np.ndarray:
        job = Job.of(engine, experiment.template.feature_map, experiment.X, experiment.Y)
        job = job.extended_by(further)
        run = partial(self._simulator.run, shots=None)
        if experiment.is_diagonal:
            size = np.clip(_DIAGONAL_SECONDS // engine.footprint.pair_seconds, 1, _DIAGONAL_ROWS)
            batches = gen_batches(len(job.rows), int(size))
            return np.concatenate([run(job.part(rows, rows)).diagonal() for rows in batches])[band]
        if not experiment.is_gram:
            return run(job.part(band, slice(None)))
        square = run(job.part(band, band))
        if band.start + len(square) == len(job.rows):
            return square
        return np.hstack([square, run(job.part(band, slice(band.stop, None)))])


def pairs_reader(
    simulator: "Simulator", experiment: Experiment, engine: PairEngine, means: PairMeans
) -> Reader:
    source = simulator.source
    further, flips, weight = experiment.draw_on(source)
    layout = engine.details["layout"]
    misread = source.misread(layout) if source else np.zeros((len(layout), 2))
    ((plain, scored),) = experiment.scored(misread, flips)
    is_gram = experiment.is_gram
    shots = simulator.shots_for(experiment)
    if shots and isinstance(engine, TrajectoryEngine):  # its means are those of real shots
        engine = engine.with_shots(shots.count, shots.key)
        shots = None
    normals = np.random.default_rng(shots.key) if shots else None

    def mean_of(band: slice, function: BitFunction) -> np.ndarray:
        if not has_weighted_effect(experiment):
            return means(engine, experiment, band, further).copy()
        if whole := engine.scoring(function.weights, function.scores):
            return means(whole, experiment, band, further).copy()
        sizes, all_angles = as_effect_angles(function.scores)
        terms = (
            size * means(engine, experiment, band, np.r_[further, angles])
            for size, angles in zip(function.weights * sizes, all_angles, strict=True)
        )
        return sum(terms, next(terms))

    def read(band: slice) -> Readings:
        mean = partial(mean_of, band)
        raw = chances = mean(plain).clip(0, 1)
        if shots and normals:
            if experiment.is_diagonal:
                raw, normal = _draws_by_row(simulator, experiment, band, chances)
            else:
                raw = _counted(chances, shots, band, is_gram, simulator.n_threads)
                is_needed = scored is not plain or not plain.is_indicator
                normal = _normal(normals, experiment, raw.shape) if is_needed else raw
            if not plain.is_indicator:
                raw, square = _by_moments(chances, mean(squared(plain)), normal, shots.count)

        if scored is plain:
            value = raw
            if plain.is_indicator or not simulator.shots:
                square = raw
            elif not shots:
                square = mean(squared(plain))
        elif shots and len(plain.weights) == 1:
            value, square = _scored_shots(mean, plain, scored, raw, normal, shots.count)
        elif shots:
            value, square = _by_moments(mean(scored), mean(squared(scored)), normal, shots.count)
        else:
            value = mean(scored)
            square = mean(squared(scored)) if simulator.shots else raw
        variance = shot_variance(scored, value, square, simulator.shots)
        doubt = least_variance(scored, simulator.shots)
        return Readings(raw, weight * value, weight**2 * variance, weight**2 * doubt)

    return read


def _counted(
    chances: np.ndarray, shots: Shots, band: slice, is_gram: bool, n_threads: int
) -> np.ndarray:
    shares = chances.copy()
    streams = Streams(band.start) if band.start else None
    sample_in_place(shares, shots, is_gram=is_gram, n_threads=n_threads, streams=streams)
    return shares


def _by_moments(
    mean: np.ndarray, mean_square: np.ndarray, normal: np.ndarray, shots: int
) -> tuple[np.ndarray, np.ndarray]:
    """The shots' mean score as a normal draw with its true mean and variance, and their square."""
    spread = np.maximum(mean_square - mean**2, 0).round(12)  # a root would magnify rounding
    value = mean + np.sqrt(spread / shots) * normal
    return value, spread + value**2


def _scored_shots(
    mean: Mean,
    plain: BitFunction,
    scored: BitFunction,
    hits: np.ndarray,
    normal: np.ndarray,
    shots: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean score and mean square of shots of which the share `hits` was counted.

    The sum of the other shots' small scores is a normal draw, which gives the estimator its true
    mean and variance.
    """
    chance = mean(plain)
    on_hits = mean(scored.times(plain))
    hit_score = np.divide(on_hits, chance, out=np.ones_like(chance), where=chance > 0)
    miss = np.maximum(1 - chance, 1e-9)
    miss_mean = (mean(scored) - on_hits) / miss
    miss_square = (mean(scored.times(scored)) - hit_score * on_hits) / miss
    spread = np.sqrt((1 - hits) * np.maximum(miss_square - miss_mean**2, 0) / shots)
    value = hit_score * hits + (1 - hits) * miss_mean + spread * normal
    return value, hit_score**2 * hits + (1 - hits) * miss_square


def _normal(
    generator: np.random.Generator, experiment: Experiment, shape: tuple[int, ...]
) -> np.ndarray:
    """Whole rows are drawn, so that the numbers do not depend on the bands."""
    if not experiment.is_gram:
        return generator.standard_normal(shape)
    height, width = shape
    normal = generator.standard_normal((height, len(experiment.X)))[:, -width:]
    square = normal[:, :height]
    square[:] = np.triu(square) + np.triu(square, 1).T
    return normal


def _draws_by_row(
    simulator: "Simulator", experiment: Experiment, band: slice, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A row's draws depend on that row alone, so they are the same in every block."""
    draws = np.empty((2, len(chances)))
    for i, row in enumerate(experiment.values[0][band]):
        shots = simulator.shots_for(experiment, content_hash(row))
        assert shots is not None
        generator = np.random.default_rng(shots.key)
        draws[0, i] = generator.binomial(shots.count, chances[i].round(12)) / shots.count
        draws[1, i] = generator.standard_normal()
    return draws[0], draws[1]
