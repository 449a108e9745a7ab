"""Simulated readings of Pauli strings. Each support's shots are drawn apart from the others'."""

from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import hadamard
from sklearn.utils import gen_batches

from qkernel.engines.engine import RowEngine, extended
from qkernel.measuring.experiment import Experiment, Reader, Readings, shot_variance
from qkernel.measuring.functions import BitFunction
from qkernel.measuring.observables import Parities
from qkernel.measuring.simulated_axes import row_generator, rows_at_once
from qkernel.measuring.templates import along_axes

if TYPE_CHECKING:
    from qkernel.measuring.simulator import Simulator


def parities_reader(simulator: "Simulator", experiment: Experiment, engine: RowEngine) -> Reader:
    assert isinstance(experiment.functions, Parities)
    supports = experiment.functions.supports
    turns = experiment.turns
    n_bits = turns.shape[1] // 2
    source = simulator.source
    further, flips, weight = experiment.draw_on(source)
    misread = source.misread(engine.details["layout"]) if source else np.zeros((n_bits, 2))
    functions = experiment.scored(misread, flips)
    shots = simulator.shots

    def read_batch(values: np.ndarray) -> np.ndarray:
        results = engine.run(extended(along_axes(values, turns), further), simulator.n_threads).rows
        generators = [row_generator(simulator, experiment, row) for row in values] if shots else []
        readings = np.empty((3, len(values), len(supports), len(turns)))
        for place, chances in enumerate(_marginals(results, engine.gives, supports, n_bits)):
            shares = chances.clip(0, None).reshape(len(values), len(turns), -1)
            shares /= shares.sum(axis=2, keepdims=True)
            if shots:
                for row, generator in zip(shares, generators, strict=True):
                    row[:] = generator.multinomial(shots, row) / shots
            plain, scored = functions[place]
            scores = _by_outcome(scored, supports[place])
            mean = shares @ scores
            variance = shot_variance(scored, mean, shares @ scores**2, shots)
            readings[0, :, place] = shares @ _by_outcome(plain, supports[place])
            readings[1, :, place] = weight * mean
            readings[2, :, place] = weight**2 * variance
        return readings

    def read(band: slice) -> Readings:
        values = experiment.values[0][band]
        at_once = max(1, rows_at_once(engine, simulator.max_memory) // len(turns))
        batches = [read_batch(values[batch]) for batch in gen_batches(len(values), at_once)]
        return Readings(*np.concatenate(batches, axis=1))

    return read


def _marginals(
    results: np.ndarray, gives: str, supports: tuple[tuple[int, ...], ...], n_bits: int
) -> list[np.ndarray]:
    """For each support, the chances of its outcomes, with its first bit as the lowest."""
    if gives == "parities":
        ends = np.cumsum([2 ** len(support) for support in supports])
        parities = np.split(results, ends[:-1], axis=1)
        return [one @ hadamard(one.shape[1]) / one.shape[1] for one in parities]
    by_bit = results.reshape(len(results), *[2] * n_bits)
    marginals = []
    for support in supports:
        other_axes = tuple(n_bits - bit for bit in range(n_bits) if bit not in support)
        marginals.append(by_bit.sum(axis=other_axes).reshape(len(results), -1))
    return marginals


def _by_outcome(function: BitFunction, support: tuple[int, ...]) -> np.ndarray:
    return reduce(np.kron, function.scores[0, support[::-1]])
