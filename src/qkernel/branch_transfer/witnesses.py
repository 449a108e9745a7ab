"""From outcomes to the visibility and the coherence witnesses, with standard errors."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from qkernel.branch_transfer.counts import Tallies, Tally
from qkernel.errors import InputError
from qkernel.noise.channels import readout_inverse

NAMES = ("V", "W_X", "W_Y", "C_magnitude", "W_XY", "coherence", "phase")
BASIS_OF = {"W_X": "x", "W_Y": "y", "W_XY": "xy", "V": "rp_z"}
"""Those that one basis gives, in the order of preference for a bound."""
ROUNDING = 1e-12

# What a qubit's true 0 and 1 count as.
_ANY = np.array([1.0, 1])
_SIGN = np.array([1.0, -1])
_IS_BIT = np.eye(2)
_ADDED_SHOTS = 4
_NOTABLY_MORE = 1.05  # the added shots do this much to a count below about 20


@dataclass(frozen=True)
class Witness:
    """One quantity that `witnesses` gives.

    Attributes:
        value: The estimate.
        stderr: Its standard error. It is 0 only for exact probabilities without shots.

    >>> from qkernel.branch_transfer import Protocol, simulate
    >>> witness = witnesses(simulate(Protocol()).expected())["W_Y"]
    >>> round(witness.value, 6), witness.stderr
    (-1.0, 0.0)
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
    found = {}
    for name, basis in BASIS_OF.items():
        if basis in tallies:
            found[name] = _estimate(name, tallies[basis], corrected)
    if {"W_X", "W_Y"} <= found.keys():
        found["C_magnitude"], _ = _polar(found["W_X"], found["W_Y"])
    if {"W_X", "W_XY"} <= found.keys():
        found["coherence"], phase = _polar(found["W_X"], found["W_XY"])
        if phase:
            found["phase"] = phase
    return {name: found[name] for name in NAMES if name in found}


def _scores(tally: Tally, values: dict[str, np.ndarray], corrected: bool) -> np.ndarray:
    """By outcome, a score whose mean is that of the product of the qubits' `values`."""
    factors = [values.get(qubit, _ANY) for qubit in tally.qubits]
    if corrected:
        if tally.misread is None:
            raise InputError("these counts come without a readout calibration")
        factors = [f @ readout_inverse(*m) for f, m in zip(factors, tally.misread, strict=True)]
    return reduce(np.kron, factors[::-1])  # the lowest bit changes fastest, so it comes last


def _estimate(name: str, tally: Tally, corrected: bool) -> Witness:
    statistic = _visibility if name == "V" else _parity
    value, variance = statistic(tally, corrected)
    value = 0.0 if abs(value) < ROUNDING else float(value)
    if not tally.shots:
        return Witness(value, 0.0)
    stderr = math.sqrt(variance / tally.shots)
    if not tally.is_exact:
        counts = tally.frequencies * tally.shots + _ADDED_SHOTS / len(tally.frequencies)
        _, variance = statistic(replace(tally, frequencies=counts / counts.sum()), corrected)
        padded = math.sqrt(variance / counts.sum())
        if padded > _NOTABLY_MORE * stderr:
            stderr = padded
    return Witness(value, stderr)


def _parity(tally: Tally, corrected: bool) -> tuple[float, float]:
    """The value, and its variance in one shot."""
    scores = _scores(tally, dict.fromkeys(tally.qubits, _SIGN), corrected)
    mean = tally.frequencies @ scores
    return mean, tally.frequencies @ (scores - mean) ** 2


def _visibility(tally: Tally, corrected: bool) -> tuple[float, float]:
    """The value, and its variance in one shot."""
    # An outcome's influence is how far one such shot pulls the chance, times the shots.
    chances, influences = [], []
    for branch in (0, 1):
        given = _scores(tally, {"R": _IS_BIT[branch]}, corrected)
        both = _scores(tally, {"R": _IS_BIT[branch], "P": _IS_BIT[1]}, corrected)
        share = tally.frequencies @ given
        if share < ROUNDING:
            raise InputError(f"V is undefined, because no shot has R = {branch}; use more `shots`")
        chances.append(tally.frequencies @ both / share)
        influences.append((both - chances[-1] * given) / share)
    return chances[0] - chances[1], tally.frequencies @ (influences[0] - influences[1]) ** 2


def _polar(x: Witness, y: Witness) -> tuple[Witness, Witness | None]:
    """The length and the angle of x + iy. The two bases have independent shots."""
    length = math.hypot(x.value, y.value)
    scatter = math.hypot(x.stderr, y.stderr)
    if length <= 2 * scatter:  # this may be noise alone, which adds length in every direction
        return Witness(length, scatter), None
    along = math.hypot(x.value * x.stderr, y.value * y.stderr) / length
    across = math.hypot(y.value * x.stderr, x.value * y.stderr) / length
    return Witness(length, along), Witness(math.atan2(y.value, x.value), across / length)
