"""What every mitigation gives: more things to measure, and how to combine their readings."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

from qkernel.errors import InputError
from qkernel.measuring.experiment import Experiment, Reader
from qkernel.noise.source import NoiseSource


class HopelessError(InputError):
    """The noise is too strong for this mitigation."""


class MitigationPlan(NamedTuple):
    """By default, one experiment that is read as it is."""

    experiments: list[Experiment]
    combine: Callable[[list[Reader]], Reader] = itemgetter(0)
    """Values are not clipped to their range, which would bias them."""
    forecast: Callable[[NoiseSource], dict[str, Any]] | None = None
    """What there is to say about it on a machine. It refuses one on which it is hopeless."""
