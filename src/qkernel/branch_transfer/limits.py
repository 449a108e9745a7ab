"""How weak a collapse an experiment can see, and how strong a one its counts allow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq

from qkernel.branch_transfer.collapse import Collapse
from qkernel.branch_transfer.counts import Counts
from qkernel.branch_transfer.execution import Simulation
from qkernel.branch_transfer.protocol import BASES
from qkernel.branch_transfer.witnesses import ROUNDING, Witness, witnesses
from qkernel.checks import check_count
from qkernel.errors import InputError

SIGMAS = 2
# In the order of preference for a bound.
_BASIS_OF = {"W_X": "x", "W_Y": "y", "W_XY": "xy", "V": "rp_z"}
_BRACKETS = 16

Curve = Callable[[float], Witness]


@dataclass(frozen=True)
class Bound:
    """An upper bound `gamma` on the strength of collapse, and the `witness` on which it rests."""

    gamma: float
    witness: str


def detectable_gamma(
    simulation: Simulation, shots: int, bases: Sequence[str] = BASES
) -> dict[str, float | None]:
    """For each witness, the least γ that moves it by twice its standard error at that γ.

    It solves |W(0) − W(γ)| = 2σ(γ), taking the value without collapse as known.

    Args:
        simulation: One with a `collapse`.
        shots: For each basis.
        bases: Those whose witnesses are wanted.

    Returns:
        γ by the witness's name, or `None` where no γ moves it that far.

    >>> from qkernel.branch_transfer import Protocol, simulate
    >>> found = detectable_gamma(simulate(Protocol(), collapse=Collapse()), shots=96)
    >>> round(found["W_X"], 6), found["V"]  # 4 / (shots + 4)
    (0.04, None)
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
    the collapse affects.

    Args:
        counts: From `read_counts`, or `Counts(protocol, tallies)`.
        collapse: The channel to blame for all the loss.

    Returns:
        The bound's `gamma` and `witness`; `None` if no witness serves, or no γ is excluded.

    >>> from qkernel.branch_transfer import Protocol, simulate
    >>> perfect = Counts(Protocol(), simulate(Protocol()).sampled(shots=96, seed=0))
    >>> round(gamma_bound(perfect, Collapse()).gamma, 6)
    0.04
    """
    perfect = Simulation.of(counts.protocol, None, collapse)
    measured = witnesses(counts.tallies)
    for name, basis in _BASIS_OF.items():
        if basis not in counts.tallies or counts.tallies[basis].shots is None:
            continue
        curve = _curve(perfect, name, counts.tallies[basis].shots)
        start = curve(0).value
        end = curve(collapse.strongest).value
        if abs(start) > 1 - ROUNDING and abs(start - end) > ROUNDING:
            gamma = _first_excluded(curve, measured[name].value, collapse.strongest)
            return None if gamma is None else Bound(gamma, name)
    return None


def _curve(simulation: Simulation, name: str, shots: int | None) -> Curve:
    @cache
    def at(gamma: float) -> Witness:
        return witnesses(simulation.expected([_BASIS_OF[name]], gamma=gamma, shots=shots))[name]

    return at


def _first_excluded(curve: Curve, reference: float, strongest: float) -> float | None:
    """The least γ at which the curve has passed `reference` by 2σ."""
    direction = np.sign(curve(0).value - curve(strongest).value)

    def excess(gamma: float) -> float:
        at = curve(gamma)
        return direction * (reference - at.value) - SIGMAS * at.stderr - ROUNDING

    for low, high in pairwise(np.linspace(0, strongest, _BRACKETS + 1)):
        if excess(high) > 0:
            return float(brentq(excess, low, high, xtol=1e-14, rtol=1e-9))
    return None
