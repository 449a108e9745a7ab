"""How weak a collapse an experiment can see, and how strong a one its counts allow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq

from qkernel.branch_transfer.collapse import Collapse
from qkernel.branch_transfer.counts import Counts
from qkernel.branch_transfer.execution import Simulation
from qkernel.branch_transfer.protocol import BASES
from qkernel.branch_transfer.witnesses import BASIS_OF, ROUNDING, Witness, witnesses
from qkernel.checks import check_count
from qkernel.errors import InputError

SIGMAS = 2
_BRACKETS = 16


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
    names = [name for name, basis in BASIS_OF.items() if basis in bases]
    return {name: _first_excluded(simulation, name, check_count("shots", shots)) for name in names}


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
    for name, basis in BASIS_OF.items():
        if basis not in counts.tallies or counts.tallies[basis].shots is None:
            continue
        start = _expected(perfect, name, None, 0).value
        end = _expected(perfect, name, None, collapse.strongest).value
        if abs(start) > 1 - ROUNDING and abs(start - end) > ROUNDING:
            gamma = _first_excluded(
                perfect, name, counts.tallies[basis].shots, measured[name].value
            )
            return None if gamma is None else Bound(gamma, name)
    return None


def _expected(simulation: Simulation, name: str, shots: int | None, gamma: float) -> Witness:
    return witnesses(simulation.expected([BASIS_OF[name]], gamma=gamma, shots=shots))[name]


def _first_excluded(
    simulation: Simulation, name: str, shots: int | None, measured: float | None = None
) -> float | None:
    """The least γ at which a witness has passed `measured`, or its own value at γ = 0, by 2σ."""
    if simulation.collapse is None:
        raise InputError("the simulation has no collapse to detect")
    curve = partial(_expected, simulation, name, shots)
    gammas = np.linspace(0, simulation.collapse.strongest, _BRACKETS + 1)
    reference = curve(0).value if measured is None else measured
    direction = np.sign(curve(0).value - curve(gammas[-1]).value)

    def excess(gamma: float) -> float:
        at = curve(gamma)
        return direction * (reference - at.value) - SIGMAS * at.stderr - ROUNDING

    for low, high in pairwise(gammas):
        if excess(high) > 0:
            return float(brentq(excess, low, high, xtol=1e-14, rtol=1e-9))
    return None
