"""Simulated readings of single rows along X, Y and Z."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import gen_batches

from qkernel.engines.engine import RowEngine, extended
from qkernel.engines.resources import require_memory
from qkernel.measuring.experiment import (
    Experiment,
    Reader,
    Readings,
    bit_correlations,
    shot_variance,
)
from qkernel.measuring.templates import AXES, along_axes
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qkernel.measuring.simulator import Simulator

_OUTCOMES_PER_BATCH = 2**20


def axes_reader(simulator: "Simulator", experiment: Experiment, engine: RowEngine) -> Reader:
    source = simulator.source
    further, flips, weight = experiment.draw_on(source)

    def read(band: slice) -> Readings:
        values = experiment.values[0][band]
        batches = gen_batches(len(values), rows_at_once(engine, simulator.max_memory))
        shares = np.concatenate(
            [_shares_of_one(simulator, experiment, engine, values[b], further) for b in batches]
        )
        correlations = None
        if shares.ndim == 4:
            correlations = bit_correlations(shares)
            shares = np.einsum("raii->rai", shares)
        misread = np.zeros((shares.shape[2], 2))
        if source:
            misread = source.misread(engine.details["layout"])
        functions = experiment.scored(misread, flips)
        readings = np.zeros((3, len(values), len(functions), 3))
        for place, (plain, scored) in enumerate(functions):
            mean = scored.of_marginals(shares)
            readings[0, :, place] = mean if scored is plain else plain.of_marginals(shares)
            readings[1, :, place] = weight * mean
            if simulator.shots:
                square = scored.times(scored).of_marginals(shares)
                variance = shot_variance(scored, mean, square, simulator.shots)
                readings[2, :, place] = weight**2 * variance
        return Readings(*readings)._replace(correlations=correlations)

    return read


def rows_at_once(engine: RowEngine, max_memory: int | None) -> int:
    footprint = engine.footprint
    n_qubits = engine.details["qubits"]
    count = _OUTCOMES_PER_BATCH // (2**n_qubits if engine.gives == "outcomes" else n_qubits or 1)
    if max_memory is not None:
        purpose = f"simulating {n_qubits} qubits"
        require_memory(footprint.least_bytes, max_memory, purpose, "raise `max_memory`")
        count = min(count, (max_memory - footprint.scratch_bytes) // (6 * footprint.row_bytes + 1))
    return max(1, count)


def _shares_of_one(
    simulator: "Simulator",
    experiment: Experiment,
    engine: RowEngine,
    values: np.ndarray,
    further: np.ndarray,
) -> np.ndarray:
    """How often each bit reads 1, (rows, 3, bits), or where whole shots are drawn, how often
    each two bits do, (rows, 3, bits, bits).

    A row's shots depend on the seed and that row alone, as they would in a journal.
    """
    shots = simulator.shots
    generators = [row_generator(simulator, experiment, row) for row in values] if shots else []
    is_noiseless_state = engine.gives == "bloch" and simulator.source is None
    if not is_noiseless_state:
        values = along_axes(values, AXES)
        values = extended(values, further)
    if engine.gives == "shots":
        seeds = np.concatenate([generator.integers(2**52, size=3) for generator in generators])
        values = np.column_stack([values, np.full(len(values), shots), seeds])
    results, discarded = engine.run(values, simulator.n_threads)
    simulator.discarded_weight = max(simulator.discarded_weight, discarded)

    if engine.gives == "shots":
        return results.reshape(-1, 3, *results.shape[1:])
    if engine.gives == "outcomes":
        chances = results / results.sum(axis=1, keepdims=True)
        return _from_outcomes(chances.reshape(-1, 3, chances.shape[1]), shots, generators)
    if not is_noiseless_state:  # each axis has been turned to Z
        places = [engine.details["used_qubits"].index(q) for q in engine.details["layout"]]
        results = results[:, places, 2].reshape(-1, 3, len(places)).swapaxes(1, 2)
    return _from_bloch_vectors(results, shots, generators)


def _from_outcomes(
    chances: np.ndarray, shots: int | None, generators: list[np.random.Generator]
) -> np.ndarray:
    outcomes = np.arange(chances.shape[2])
    n_bits = len(outcomes).bit_length() - 1
    ones = (outcomes[:, None] >> np.arange(n_bits) & 1).astype(float)
    if not shots:
        return chances @ ones
    for row, generator in zip(chances, generators, strict=True):
        row[:] = generator.multinomial(shots, row) / shots
    both = np.einsum("oi,oj->oij", ones, ones).reshape(len(outcomes), -1)
    return (chances.reshape(-1, len(outcomes)) @ both).reshape(-1, 3, n_bits, n_bits)


def _from_bloch_vectors(
    vectors: np.ndarray, shots: int | None, generators: list[np.random.Generator]
) -> np.ndarray:
    """Each qubit's count is right, but not its correlation with the others."""
    shares_of_zero = (1 + vectors) / 2
    if shots:
        for row, generator in zip(shares_of_zero, generators, strict=True):
            row[:] = generator.binomial(shots, row.round(12).clip(0, 1)) / shots
    return 1 - shares_of_zero.swapaxes(1, 2)


def row_generator(
    simulator: "Simulator", experiment: Experiment, row: np.ndarray
) -> np.random.Generator:
    variant = experiment.variant
    name = [*variant.name, variant.number] if variant else []
    digest = content_hash(simulator.seed, experiment.template.key, row, *name)
    return np.random.default_rng(int(digest[:32], 16))
