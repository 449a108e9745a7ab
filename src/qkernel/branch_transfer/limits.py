"""How weak a collapse an experiment can see, and how strong a one its counts allow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq

from qkernel.branch_transfer.collapse import Collapse
from qkernel.branch_transfer.counts import Counts
from qkernel.branch_transfer.execution import Simulation
from qkernel.branch_transfer.protocol import BASES
from qkernel.branch_transfer.witnesses import ROUNDING, Estimate, witnesses
from qkernel.checks import check_count
from qkernel.errors import InputError

SIGMAS = 2
# In the order of preference for a bound.
_BASIS_OF = {"W_X": "x", "W_Y": "y", "W_XY": "xy", "V": "rp_z"}
_BRACKETS = 16

Curve = Callable[[float], Estimate]


@dataclass(frozen=True)
class Bound:
    gamma: float
    witness: str
    """The one on which it rests."""


def detectable_gamma(
    simulation: Simulation, shots: int, bases: Sequence[str] = BASES
) -> dict[str, float | None]:
    """For each witness, the least γ that moves it by twice its standard error at that γ.

    It is `None` where no γ does. The value without collapse is taken as known.
    """
    if simulation.collapse is None:
        raise InputError("the simulation has no collapse to detect")
    check_count("shots", shots)
    curves = {name: _curve(simulation, name, shots) for name, b in _BASIS_OF.items() if b in bases}
    strongest = simulation.collapse.strongest
    return {name: _first_excluded(c, c(0).value, strongest) for name, c in curves.items()}


def gamma_bound(counts: Counts, collapse: Collapse) -> Bound | None:
    """The γ above which even a perfect device would fall 2σ short of the counts.

    It rests on the first witness that is ideally ±1, so that noise can only shrink it, and that
    the collapse affects. It is `None` if there is none, or if the counts exclude no γ.
    """
    perfect, measured = Simulation.of(counts.protocol, None, collapse), witnesses(counts.tallies)
    for name, basis in _BASIS_OF.items():
        if basis not in counts.tallies or (shots := counts.tallies[basis].shots) is None:
            continue
        curve = _curve(perfect, name, shots)
        start, end = curve(0).value, curve(collapse.strongest).value
        if abs(start) > 1 - ROUNDING and abs(start - end) > ROUNDING:
            gamma = _first_excluded(curve, measured[name].value, collapse.strongest)
            return None if gamma is None else Bound(gamma, name)
    return None


def _curve(simulation: Simulation, name: str, shots: int) -> Curve:
    @cache
    def at(gamma: float) -> Estimate:
        return witnesses(simulation.expected([_BASIS_OF[name]], gamma=gamma, shots=shots))[name]

    return at


def _first_excluded(curve: Curve, reference: float, strongest: float) -> float | None:
    """The least γ at which the curve has passed `reference` by 2σ."""
    direction = np.sign(curve(0).value - curve(strongest).value)

    def excess(gamma: float) -> float:
        at = curve(gamma)
        return direction * (reference - at.value) - SIGMAS * at.stderr - ROUNDING

    low = 0.0
    for high in np.linspace(0, strongest, _BRACKETS + 1)[1:]:
        if excess(high) > 0:
            return float(brentq(excess, low, high, xtol=1e-14, rtol=1e-9))
        low = high
    return None
