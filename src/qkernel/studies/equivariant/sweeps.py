"""One tidy row for each channel and noise level, under any of the paper's three estimators."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from qkernel.equivariant import Brickwork, Channel, averages
from qkernel.equivariant.layout import Position
from qkernel.errors import InputError
from qkernel.progress import progress
from qkernel.studies.equivariant.draws import Draws

FOUR_CHANNELS = ("amp_damp", "depol", "dephase", "x_err")
THREE_CHANNELS = ("amp_damp", "dephase", "depol")
MAIN_GRID = (0.01, 0.03, 0.05, 0.1, 0.2, 0.3)
WIDE_GRID = (0.01, 0.03, 0.05, 0.1, 0.25, 0.5)
_CIRCUIT_COLUMNS = ("n_qubits", "depth", "charge", "topology", "input_state")

Estimator = Callable[[np.ndarray, np.ndarray, int], dict[str, float]]
"""From noiseless gradients, noisy ones and `Draws.copies` to columns."""


def second_moment(gradients: np.ndarray, copies: int, name: str = "m2") -> dict[str, float]:
    value, error = averages.mean(gradients**2)
    columns = {name: value, f"{name}_error": error}
    if copies > 1:
        columns[f"{name}_error_as_published"] = averages.mean(gradients.repeat(copies) ** 2).error
    return columns


def _moments(noiseless: np.ndarray, noisy: np.ndarray, copies: int) -> dict[str, float]:
    return second_moment(noiseless, copies, "m2_noiseless") | second_moment(noisy, copies)


def ratio_of_means(noiseless: np.ndarray, noisy: np.ndarray, copies: int) -> dict[str, float]:
    value, error = averages.degradation(noiseless, noisy)
    return _moments(noiseless, noisy, copies) | {"degradation": value, "degradation_error": error}


def mean_of_ratios(noiseless: np.ndarray, noisy: np.ndarray, copies: int) -> dict[str, float]:
    ratio, error = averages.mean(noisy**2 / np.maximum(noiseless**2, 1e-30))
    columns = {"degradation": -math.log(ratio), "degradation_error": error / ratio}
    return _moments(noiseless, noisy, copies) | columns


def ratio_of_medians(noiseless: np.ndarray, noisy: np.ndarray, copies: int) -> dict[str, float]:
    squares = np.array([noiseless, noisy]).repeat(copies, axis=1) ** 2
    before, after = np.median(squares, axis=1)
    count = squares.shape[1]
    picks = np.random.default_rng(12345).integers(0, count, (200, count))
    resampled = np.median(squares[:, picks], axis=2)
    low, high = np.percentile(np.log(resampled[0] / resampled[1]), [2.5, 97.5])
    return {
        "m2_noiseless": before,
        "m2": after,
        "degradation": math.log(before / after),
        "degradation_low_as_published": low,
        "degradation_high_as_published": high,
    }


def labelled(channels: Sequence[str] | Mapping[str, Channel]) -> Mapping[str, Channel]:
    if isinstance(channels, Mapping):
        return channels
    if any(map(callable, channels)):
        raise InputError("a channel of your own needs a label: use channels={'label': function}")
    return {name: name for name in channels}


def sweep(
    model: Brickwork,
    draws: Draws,
    position: Position,
    channels: Sequence[str] | Mapping[str, Channel],
    noise_depths: Sequence[float],
    estimator: Estimator = ratio_of_means,
) -> pd.DataFrame:
    """A noise depth is γL, so that circuits of any depth get the same total noise."""

    def visible_rate(channel: Channel) -> float:
        if estimator is mean_of_ratios:  # every draw counts alike, whatever its gradient
            gradient, slope = model.first_order(draws.theta, position, channel, x=draws.x)
            return float(-np.mean(slope / gradient) / model.depth)
        return model.visible_rate(draws.theta, position, channel, x=draws.x)

    named = labelled(channels)
    noiseless = model.gradient(draws.theta, position, x=draws.x)
    rates = {}
    for name, channel in named.items():
        worst = _blank_if_refused(f"λ_coh of {name}", model.coherence_rate, channel)
        visible = _blank_if_refused(f"λ_vis of {name}", visible_rate, channel)
        omega = visible / worst if worst else math.nan
        rates[name] = {"lambda_coh": worst, "lambda_vis": visible, "omega": omega}
    shared: dict[str, object] = {name: getattr(model, name) for name in _CIRCUIT_COLUMNS}
    shared |= {"layer": position[0], "qubit": position[1], "draws": len(draws.theta)}
    shared["estimator"] = estimator.__name__
    settings = [(name, noise_depth) for name in named for noise_depth in noise_depths]
    rows = []
    for name, noise_depth in progress(settings, f"{model.n_qubits} qubits, depth {model.depth}"):
        gamma = noise_depth / model.depth
        noisy = model.gradient(draws.theta, position, named[name], gamma, x=draws.x)
        measured = estimator(noiseless, noisy, draws.copies)
        row = shared | {"channel": name, "noise_depth": noise_depth, "gamma": gamma, **measured}
        row["relative_loss"] = -math.expm1(-measured["degradation"])
        row |= rates[name]
        row["predicted_degradation"] = 2 * noise_depth * rates[name]["lambda_vis"]
        rows.append(row)
    return pd.DataFrame(rows)


def _blank_if_refused(what: str, rate: Callable[[Channel], float], channel: Channel) -> float:
    """The degradation is exact even where a rate is undefined or out of reach."""
    try:
        return rate(channel)
    except InputError as error:
        warnings.warn(f"{what} is left blank: {error}", stacklevel=2)
        return math.nan


def stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)
