"""For each pair, the chance or frequency of each number of ones."""

from dataclasses import replace

import numpy as np

from qkernel.engines.engine import PairEngine, as_effect_angles
from qkernel.engines.job import Job
from qkernel.engines.network.engine import NetworkEngine
from qkernel.engines.resources import require_free, run_tasks, single_threaded_blas
from qkernel.engines.trajectories import TrajectoryEngine
from qkernel.measuring.device import DeviceExecutor, entry_numbers
from qkernel.measuring.experiment import ALL_ROWS, Experiment
from qkernel.measuring.functions import count_ones
from qkernel.measuring.hamming import Nodes, nodes, share_of_zeros
from qkernel.measuring.simulated_pairs import PairMeans
from qkernel.measuring.simulator import Simulator

_BYTES_PER_VALUE = 40


def weight_distributions(
    experiment: Experiment, executor: Simulator | DeviceExecutor
) -> np.ndarray:
    """(rows, columns, bits + 1) or, for a diagonal, (rows, bits + 1)."""
    experiment = replace(experiment, functions=share_of_zeros).checked()  # it needs every node
    n_bits = experiment.first_function.scores.shape[1]
    n_pairs = len(experiment.X) * len(experiment.X if experiment.Y is None else experiment.Y)
    purpose = f"the Hamming weights of {n_pairs:,} pairs"
    require_free(_BYTES_PER_VALUE * n_pairs * (n_bits + 1), purpose, "use fewer rows at a time")
    if isinstance(executor, Simulator):
        return _simulated(experiment, executor, nodes(n_bits, n_bits))
    executor.read([experiment])
    ones = count_ones(executor.measurements[0].bits.array)
    counts = np.array([np.bincount(entry, minlength=n_bits + 1) for entry in ones])
    return counts[entry_numbers(experiment)] / executor.shots


def _simulated(experiment: Experiment, simulator: Simulator, at: Nodes) -> np.ndarray:
    engine = simulator.compile(experiment)
    assert isinstance(engine, PairEngine)
    shots = simulator.shots_for(experiment)
    if shots and isinstance(engine, TrajectoryEngine):  # all nodes score the same real shots
        engine = engine.with_shots(shots.count, shots.key)
        shots = None
    if isinstance(engine, NetworkEngine):
        # The chance whose terms cancel most is the one that any check should look at.
        weights = max(at.to_chances, key=lambda row: np.abs(row).sum())
        means = _all_at_once(engine.scoring(weights, at.scores), experiment, simulator)
    else:
        run = PairMeans(simulator)
        terms = zip(*as_effect_angles(at.scores), strict=True)
        means = np.array([size * run(engine, experiment, ALL_ROWS, one) for size, one in terms])
    chances = np.tensordot(means, at.to_chances, (0, 1)).real.clip(0, 1)
    if shots:
        chances /= chances.sum(axis=-1, keepdims=True)
        chances = np.random.default_rng(shots.key).multinomial(shots.count, chances) / shots.count
    if experiment.is_gram:
        upper = np.triu_indices(len(chances))
        chances[upper[::-1]] = chances[upper]
    return chances


def _all_at_once(engine: NetworkEngine, experiment: Experiment, simulator: Simulator) -> np.ndarray:
    """Each term's means, under one check of belief propagation."""
    job = simulator.suited(
        Job.of(engine, experiment.template.feature_map, experiment.X, experiment.Y)
    )
    assert isinstance(job.engine, NetworkEngine) and job.engine.terms
    suited = job.engine
    columns = job.rows if job.columns is None else job.columns
    states = suited.prepare(job.rows, as_effects=False, n_threads=1).rows
    effects = suited.prepare(columns, as_effects=True, n_threads=1).rows
    # Below a Gram matrix's diagonal the ones stay, until the chances are mirrored.
    means = np.ones((len(job.engine.terms.weights), *job.shape), complex)

    def fill_tile(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        means[:, rows, columns] = suited.by_term(states[rows], effects[columns])

    tiles = suited.tiles(*job.shape, lead=0 if job.columns is None else len(states))
    with single_threaded_blas(states.size * len(effects)):
        run_tasks(lambda: fill_tile, tiles, simulator.n_threads)
    return np.einsum("tii->ti", means) if experiment.is_diagonal else means
