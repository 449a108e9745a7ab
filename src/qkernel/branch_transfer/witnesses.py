"""From outcomes to the visibility and the coherence witnesses, with standard errors."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import reduce

import numpy as np

from qkernel.branch_transfer.counts import Tallies, Tally
from qkernel.errors import InputError
from qkernel.noise.channels import readout_inverse

NAMES = ("V", "W_X", "W_Y", "C_magnitude", "W_XY", "coherence", "phase")
_PARITIES = {"x": "W_X", "y": "W_Y", "xy": "W_XY"}
ROUNDING = 1e-12

# What a qubit's true 0 and 1 count as.
_ANY = np.array([1.0, 1])
_SIGN = np.array([1.0, -1])
_IS_BIT = np.eye(2)
_ADDED_SHOTS = 4
_NOTABLY_MORE = 1.05  # the added shots do this much to a count below about 20

Statistic = Callable[[Tally, np.ndarray, bool], tuple[float, float]]
"""From a tally, its frequencies and `corrected` to a value, and its variance in one shot."""


@dataclass(frozen=True)
class Witness:
    """One quantity that `witnesses` gives.

    Attributes:
        value: The estimate.
        stderr: Its standard error. It is 0 only for exact probabilities without shots.
    """

    value: float
    stderr: float


def witnesses(tallies: Tallies, *, corrected: bool = False) -> dict[str, Witness]:
    """The visibility and the coherence witnesses, as far as the bases at hand give them.

    V is P(P=1 | R=0) − P(P=1 | R=1). W_X, W_Y and W_XY are the means of X…X, Y…Y and X…XY.
    C_magnitude is √(W_X² + W_Y²). The coherence and phase are W_X + i·W_XY in polar form; the
    phase is left out where the coherence cannot be told from 0.

    Standard errors are first-order. Where a count is small or 0, they are taken after adding four
    shots, spread evenly over the outcomes, as Agresti and Coull do.

    Args:
        tallies: By basis, from `Simulation.sampled`, `Simulation.expected`, `measure` or
            `read_counts(path).tallies`.
        corrected: Undo the calibrated readout error. Values can then exceed 1.

    Returns:
        Each quantity's `value` and `stderr`, by name.

    >>> from qkernel.branch_transfer import Protocol, simulate
    >>> found = witnesses(simulate(Protocol()).sampled(["x"], shots=100, seed=0))
    >>> found["W_X"].value, round(found["W_X"].stderr, 3)
    (1.0, 0.027)
    """
    found = {
        name: _estimate(_parity, tallies[basis], corrected)
        for basis, name in _PARITIES.items()
        if basis in tallies
    }
    if "rp_z" in tallies:
        found["V"] = _estimate(_visibility, tallies["rp_z"], corrected)
    if {"W_X", "W_Y"} <= found.keys():
        found["C_magnitude"], _ = _polar(found["W_X"], found["W_Y"])
    if {"W_X", "W_XY"} <= found.keys():
        found["coherence"], phase = _polar(found["W_X"], found["W_XY"])
        if phase:
            found["phase"] = phase
    return {name: found[name] for name in NAMES if name in found}


def as_data(tallies: Tallies, *, corrected: bool = False) -> dict[str, dict[str, float]]:
    """The `witnesses`, for JSON."""
    return {name: asdict(found) for name, found in witnesses(tallies, corrected=corrected).items()}


def is_correctable(tallies: Tallies) -> bool:
    """Whether there is a calibrated readout error, and it leaves something to recover."""
    return all(
        tally.misread is not None and tally.misread.any() and (tally.misread.sum(1) < 1).all()
        for tally in tallies.values()
    )


def _scores(tally: Tally, values: dict[str, np.ndarray], corrected: bool) -> np.ndarray:
    """By outcome, a score whose mean is that of the product of the qubits' `values`."""
    factors = [values.get(qubit, _ANY) for qubit in tally.qubits]
    if corrected:
        if tally.misread is None:
            raise InputError("these counts come without a readout calibration")
        factors = [f @ readout_inverse(*m) for f, m in zip(factors, tally.misread, strict=True)]
    return reduce(np.kron, factors[::-1])  # the lowest bit changes fastest, so it comes last


def _estimate(statistic: Statistic, tally: Tally, corrected: bool) -> Witness:
    value, variance = statistic(tally, tally.frequencies, corrected)
    value = 0.0 if abs(value) < ROUNDING else float(value)
    if not tally.shots:
        return Witness(value, 0.0)
    stderr = math.sqrt(variance / tally.shots)
    if not tally.is_exact:
        counts = tally.frequencies * tally.shots + _ADDED_SHOTS / len(tally.frequencies)
        _, variance = statistic(tally, counts / counts.sum(), corrected)
        padded = math.sqrt(variance / counts.sum())
        if padded > _NOTABLY_MORE * stderr:
            stderr = padded
    return Witness(value, stderr)


def _parity(tally: Tally, frequencies: np.ndarray, corrected: bool) -> tuple[float, float]:
    scores = _scores(tally, dict.fromkeys(tally.qubits, _SIGN), corrected)
    mean = frequencies @ scores
    return mean, frequencies @ (scores - mean) ** 2


def _visibility(tally: Tally, frequencies: np.ndarray, corrected: bool) -> tuple[float, float]:
    # An outcome's influence is how far one such shot pulls the chance, times the shots.
    chances, influences = [], []
    for branch in (0, 1):
        given = _scores(tally, {"R": _IS_BIT[branch]}, corrected)
        both = _scores(tally, {"R": _IS_BIT[branch], "P": _IS_BIT[1]}, corrected)
        share = frequencies @ given
        if share < ROUNDING:
            raise InputError(f"V is undefined, because no shot has R = {branch}; use more `shots`")
        chances.append(frequencies @ both / share)
        influences.append((both - chances[-1] * given) / share)
    return chances[0] - chances[1], frequencies @ (influences[0] - influences[1]) ** 2


def _polar(x: Witness, y: Witness) -> tuple[Witness, Witness | None]:
    """The length and the angle of x + iy. The two bases have independent shots."""
    length = math.hypot(x.value, y.value)
    scatter = math.hypot(x.stderr, y.stderr)
    if length <= 2 * scatter:  # this may be noise alone, which adds length in every direction
        return Witness(length, scatter), None
    along = math.hypot(x.value * x.stderr, y.value * y.stderr) / length
    across = math.hypot(y.value * x.stderr, x.value * y.stderr) / length
    return Witness(length, along), Witness(math.atan2(y.value, x.value), across / length)
