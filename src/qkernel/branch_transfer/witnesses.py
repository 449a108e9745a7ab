"""From outcomes to the visibility and the coherence witnesses, with standard errors."""

import math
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
_ANY, _SIGN = np.array([1.0, 1]), np.array([1.0, -1])
_IS_ZERO, _IS_ONE = np.array([1.0, 0]), np.array([0.0, 1])


@dataclass(frozen=True)
class Estimate:
    value: float
    stderr: float


def witnesses(tallies: Tallies, *, corrected: bool = False) -> dict[str, Estimate]:
    """Those of `NAMES` that the bases at hand give.

    V is P(P=1 | R=0) − P(P=1 | R=1). W_X, W_Y and W_XY are the means of X…X, Y…Y and X…XY.
    C_magnitude is √(W_X² + W_Y²). The coherence and phase are W_X + i·W_XY in polar form.

    Args:
        corrected: Undo the calibrated readout error. Values can then exceed 1.
    """
    found = {
        name: _parity(tallies[basis], corrected)
        for basis, name in _PARITIES.items()
        if basis in tallies
    }
    if "rp_z" in tallies:
        found["V"] = _visibility(tallies["rp_z"], corrected)
    if {"W_X", "W_Y"} <= found.keys():
        found["C_magnitude"], _ = _polar(found["W_X"], found["W_Y"])
    if {"W_X", "W_XY"} <= found.keys():
        found["coherence"], phase = _polar(found["W_X"], found["W_XY"])
        found |= {"phase": phase} if phase else {}
    return {name: found[name] for name in NAMES if name in found}


def as_data(estimates: dict[str, Estimate]) -> dict[str, dict[str, float]]:
    return {name: asdict(estimate) for name, estimate in estimates.items()}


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
    return reduce(np.kron, factors[::-1])


def _estimate(value: float, influence: np.ndarray, tally: Tally) -> Estimate:
    """`influence` is how far one shot of each outcome pulls the value, times the shots."""
    variance = tally.frequencies @ influence**2 / tally.shots if tally.shots else 0
    return Estimate(0.0 if abs(value) < ROUNDING else float(value), math.sqrt(variance))


def _parity(tally: Tally, corrected: bool) -> Estimate:
    scores = _scores(tally, dict.fromkeys(tally.qubits, _SIGN), corrected)
    mean = tally.frequencies @ scores
    return _estimate(mean, scores - mean, tally)


def _visibility(tally: Tally, corrected: bool) -> Estimate:
    chances, influences = [], []
    for branch, is_branch in enumerate([_IS_ZERO, _IS_ONE]):
        given = _scores(tally, {"R": is_branch}, corrected)
        both = _scores(tally, {"R": is_branch, "P": _IS_ONE}, corrected)
        if (share := tally.frequencies @ given) < ROUNDING:
            raise InputError(f"V is undefined, because no shot has R = {branch}; use more shots")
        chances.append(tally.frequencies @ both / share)
        influences.append((both - chances[-1] * given) / share)
    return _estimate(chances[0] - chances[1], influences[0] - influences[1], tally)


def _polar(x: Estimate, y: Estimate) -> tuple[Estimate, Estimate | None]:
    """The length and the angle, which zero has not. The two bases have independent shots."""
    length = math.hypot(x.value, y.value)
    if not length:
        return Estimate(0.0, math.hypot(x.stderr, y.stderr) / math.sqrt(2)), None
    along = math.hypot(x.value * x.stderr, y.value * y.stderr) / length
    across = math.hypot(y.value * x.stderr, x.value * y.stderr) / length
    return Estimate(length, along), Estimate(math.atan2(y.value, x.value), across / length)
