"""Learn a device's noise from kernel entries that it has measured."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from scipy.optimize import least_squares

from qkernel.checks import check_count, check_positive
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.inputs import Seed, as_blocks, draw_seed, scaled
from qkernel.measuring.experiment import Experiment
from qkernel.measuring.functions import all_zeros
from qkernel.measuring.noise_response import LARGEST_CHANGE, couplers_of, noise_response
from qkernel.measuring.simulator import Simulator
from qkernel.measuring.templates import Template
from qkernel.noise.adjusted import AdjustedNoise
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.progress import progress

_FOLDS = 5
_FEWEST_ENTRIES = 8
_MOST_ROWS = 40
# The priors' standard deviations: of a strength's relative change, and of an angle in radians.
_USUAL_CHANGE = 5.0
_USUAL_ANGLE = 0.2
_STARTS = 5
_MOST_ROUNDS = 4
_SETTLED = 0.05


@dataclass(frozen=True)
class _Entries:
    """Measured entries of an experiment's matrix."""

    experiment: Experiment
    places: np.ndarray
    """Row and column, (2, entries)."""
    values: np.ndarray
    shots: int | None

    def subset(self, chosen: np.ndarray) -> "_Entries":
        return replace(self, places=self.places[:, chosen], values=self.values[chosen])

    def error_of(self, noise: Noise) -> float:
        """The RMS of the forecast's error."""
        matrix = Simulator(resolve_noise(noise)).all_zeros(self.experiment)
        return float(np.sqrt(np.mean((matrix[*self.places] - self.values) ** 2)))

    @property
    def shot_error(self) -> float:
        if self.shots is None:
            return 0.0
        return float(np.sqrt(np.mean(self.values * (1 - self.values)) / self.shots))


def fit_noise(
    feature_map: FeatureMap | QuantumCircuit,
    X: ArrayLike,
    measured: ArrayLike,
    shots: int | None = 1024,
    start: Noise = "fake_fez",
    *,
    Y: ArrayLike | None = None,
    bandwidth: float = 1.0,
    random_state: Seed = 0,
) -> AdjustedNoise:
    """Fit a small noise model to measured entries of a fidelity kernel, to forecast the others.

    The model is `start` with one factor on its gates' errors, one on its readout errors, and a
    ZZ, ZI and IZ rotation after the two-qubit gates of each coupler. The factors and rotations are
    kept only as far as the entries show them, by the Bayesian information criterion.

    Args:
        feature_map: The map or circuit that was measured.
        X: Its rows, (m, features).
        measured: The unmitigated share of all-zeros shots, (m, m), or (m, n) with `Y`. It is NaN
            where nothing was measured. Entry (i, j), i ≤ j, of a Gram matrix is U(xᵢ), then U(xⱼ)†.
        shots: Behind each entry; `None` if they are exact.
        start: What `noise=` takes; usually the device's snapshot.
        Y: The columns' rows, (n, features), if this is a cross block.
        bandwidth: The map encoded `bandwidth * x`.
        random_state: The seed that picks the held-out entries and the fit's starting points.

    Returns:
        Noise for `noise=` and `to_json`, fitted on all entries. Its `held_out_error` is from
        five-fold cross-validation of the chosen model's parameters.

    >>> from qkernel import AdjustedNoise, FidelityKernel, ZZMap
    >>> X = np.random.default_rng(0).uniform(0, 0.5, (8, 2))
    >>> measured = FidelityKernel(noise=AdjustedNoise("brisbane", gate_strength=3))(X)
    >>> round(fit_noise(ZZMap(), X, measured, shots=None, start="brisbane").gate_strength, 1)
    3.0
    """
    rng = np.random.default_rng(draw_seed(random_state))
    rows, columns = scaled(check_positive("bandwidth", bandwidth), *as_blocks(X, Y))
    template = Template(as_feature_map(feature_map), rows.shape[1], is_paired=True)
    matrix = _checked_matrix(measured, len(rows), None if columns is None else len(columns))
    shots = None if shots is None else check_count("shots", shots)
    entries = _usable_entries(Experiment(template, all_zeros, rows, columns), matrix, shots, rng)

    start_error = entries.error_of(start)
    noise = _best_fit(entries, start, rng)
    is_changed = noise != AdjustedNoise(start)
    return replace(
        noise,
        held_out_error=_held_out_error(entries, noise, rng) if is_changed else start_error,
        start_error=start_error,
        shot_error=entries.shot_error,
    )


def _checked_matrix(measured: ArrayLike, n_rows: int, n_columns: int | None) -> np.ndarray:
    """Of a Gram matrix, the upper triangle, with the mean where both sides have an entry."""
    try:
        matrix = np.array(measured, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"measured must be a matrix of numbers: {error}") from error
    shape = n_rows, n_columns or n_rows
    if matrix.shape != shape:
        raise InputError(f"measured must have shape {shape} for these rows, got {matrix.shape}")
    outside = matrix[(matrix < 0) | (matrix > 1)]
    if len(outside):
        raise InputError(
            f"measured must hold unmitigated shares between 0 and 1, got {outside[0]:g}; "
            "divide counts by the shots, and put NaN where nothing was measured"
        )
    if n_columns is not None:
        return matrix
    merged = (np.fmin(matrix, matrix.T) + np.fmax(matrix, matrix.T)) / 2
    merged[np.tril_indices(n_rows, -1)] = np.nan
    return merged


def _usable_entries(
    experiment: Experiment, matrix: np.ndarray, shots: int | None, rng: np.random.Generator
) -> _Entries:
    """The entries among a few dozen rows. More would cost time, and add little to the model."""
    places = rng.permutation(np.argwhere(~np.isnan(matrix)))
    if len(places) < _FEWEST_ENTRIES:
        raise InputError(
            f"fitting noise takes at least {_FEWEST_ENTRIES} measured entries, got {len(places)}"
        )
    if experiment.Y is None:
        rows = columns = _first_distinct(places.ravel())
        experiment = replace(experiment, X=experiment.X[rows])
    else:
        rows = _first_distinct(places[:, 0])
        columns = _first_distinct(places[np.isin(places[:, 0], rows), 1])
        experiment = replace(experiment, X=experiment.X[rows], Y=experiment.Y[columns])
    matrix = matrix[np.ix_(rows, columns)]
    is_measured = ~np.isnan(matrix)
    return _Entries(experiment, np.array(np.nonzero(is_measured)), matrix[is_measured], shots)


def _first_distinct(positions: np.ndarray) -> list[int]:
    return sorted(list(dict.fromkeys(positions.tolist()))[:_MOST_ROWS])


def _best_fit(entries: _Entries, start: Noise, rng: np.random.Generator) -> AdjustedNoise:
    """Of `start` as it is, with fitted strengths, and with fitted rotations too."""
    unchanged = AdjustedNoise(start)
    candidates = [(unchanged, 0), (_refined(entries, unchanged), 2)]
    couplers = couplers_of(entries.experiment.template, resolve_noise(start))
    n_parameters = 2 + 3 * len(couplers)
    if couplers and n_parameters < len(entries.values):
        # There are local minima, and no rotation at all is often a saddle.
        trials = []
        for _ in progress(range(_STARTS), "fitting rotations"):
            angles = rng.normal(0, _USUAL_ANGLE / 2, (len(couplers), 3))
            rotated = replace(unchanged, rotations=dict(zip(couplers, angles, strict=True)))
            trials.append(_improved(entries, rotated, entries.shot_error))
        best, _ = min(trials, key=lambda trial: trial[1])
        candidates.append((_refined(entries, best), n_parameters))

    def criterion(candidate: tuple[AdjustedNoise, int]) -> float:
        noise, size = candidate
        count = len(entries.values)
        error = max(entries.error_of(noise), 1e-6)
        return 2 * count * math.log(error) + size * math.log(count)

    return min(candidates, key=criterion)[0]


def _held_out_error(entries: _Entries, noise: AdjustedNoise, rng: np.random.Generator) -> float:
    """By cross-validation. Each fold fits the parameters of `noise` anew, starting from there."""
    order = rng.permutation(len(entries.values))
    misfit = max(entries.error_of(noise), entries.shot_error)
    squares = 0.0
    for held_out in np.array_split(order, _FOLDS):
        refitted, _ = _improved(entries.subset(np.setdiff1d(order, held_out)), noise, misfit)
        squares += len(held_out) * entries.subset(held_out).error_of(refitted) ** 2
    return math.sqrt(squares / len(order))


def _refined(entries: _Entries, noise: AdjustedNoise) -> AdjustedNoise:
    """The nearest least-squares fit. The response is a straight line in the strengths, so it is
    compiled anew around each round's result."""
    misfit = entries.shot_error
    for _ in range(_MOST_ROUNDS):
        before = _strengths(noise)
        noise, misfit = _improved(entries, noise, max(misfit, entries.shot_error))
        if np.allclose(_strengths(noise), before, rtol=_SETTLED, atol=_SETTLED):
            break
    return noise


def _improved(
    entries: _Entries, noise: AdjustedNoise, misfit: float
) -> tuple[AdjustedNoise, float]:
    """One round's result, and its RMS error.

    A parameter that is off by its usual size costs as much as an entry that is off by `misfit`.
    """
    rotations = noise.rotations if isinstance(noise.rotations, dict) else {}
    angles = np.ravel(list(rotations.values()))
    source = resolve_noise(replace(noise, rotations=None))
    response = noise_response(entries.experiment, source, tuple(rotations))
    usual = np.r_[[_USUAL_CHANGE] * 2, [_USUAL_ANGLE] * len(angles)]
    lowest = np.r_[[-1.0] * 2, [-np.pi] * len(angles)]
    highest = np.r_[[LARGEST_CHANGE - 1] * 2, [np.pi] * len(angles)]

    def residuals(settings: np.ndarray) -> np.ndarray:
        errors = response(settings)[*entries.places] - entries.values
        departures = np.r_[_strengths(noise) * (1 + settings[:2]) - 1, settings[2:]]
        return np.r_[errors, misfit * departures / usual]

    found = least_squares(
        residuals, np.r_[0, 0, angles], bounds=(lowest, highest), x_scale=usual, ftol=1e-3
    )
    gate_strength, readout_strength = _strengths(noise) * (1 + found.x[:2])
    rotations = dict(zip(rotations, found.x[2:].reshape(-1, 3), strict=True))
    improved = AdjustedNoise(noise.start, gate_strength, readout_strength, rotations or None)
    return improved, float(np.sqrt(np.mean(found.fun[: len(entries.values)] ** 2)))


def _strengths(noise: AdjustedNoise) -> np.ndarray:
    return np.array([noise.gate_strength, noise.readout_strength])
