"""Noise channels, by name or as Kraus operators, and the properties that the engines rely on."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from qkernel.checks import check_choice, check_number
from qkernel.equivariant.superoperators import charges, from_kraus
from qkernel.errors import InputError

Channel = str | Callable[[float], Any]
"""A name in `CHANNELS`, or a function from γ to Kraus operators.

2 × 2 operators act on every qubit, and 4 × 4 ones on the pairs (0, 1), (2, 3), ... in Qiskit's
order. A list of such lists gives each qubit or pair its own.
"""

_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_PAIR_PARITY = np.array([np.eye(4), np.diag([1, -1, -1, 1])])
_ROUNDING = 1e-15
_TRACE_TOLERANCE = 1e-10


def _pauli(rate: Any, x: float, y: float, z: float) -> np.ndarray:
    weights = np.multiply.outer(rate, [-1, x, y, z]) + np.array([1, 0, 0, 0])
    return np.sqrt(weights)[..., None, None] * _PAULIS


def _damping(rate: Any) -> np.ndarray:
    kraus = np.zeros((*np.shape(rate), 2, 2, 2))
    kraus[..., 0, 0, 0] = 1
    kraus[..., 0, 1, 1] = np.sqrt(1 - rate)
    kraus[..., 1, 0, 1] = np.sqrt(rate)
    return kraus


def _thermal_damping(rate: float) -> np.ndarray:
    down = _damping(rate)
    return np.concatenate([math.sqrt(0.7) * down, math.sqrt(0.3) * down[:, ::-1, ::-1]])


def _rotation(angle: float) -> np.ndarray:
    return np.diag(np.exp([-0.5j * angle, 0.5j * angle]))[None]


_UNIFORM: dict[str, Callable[[float], np.ndarray]] = {
    "amp_damp": _damping,
    "depol": lambda rate: _pauli(rate, 1 / 3, 1 / 3, 1 / 3),
    "dephase": lambda rate: _pauli(rate, 0, 0, 1),
    "x_err": lambda rate: _pauli(rate, 1, 0, 0),
    "gen_amp_damp": _thermal_damping,
    "coh_overrot": _rotation,
    "biased_pauli": lambda rate: _pauli(rate, 0.6, 0.2, 0.2),
    "corr_dephase": lambda rate: np.sqrt([1 - rate, rate])[:, None, None] * _PAIR_PARITY,
    "coh_diss_mix": lambda rate: _damping(rate) @ _rotation(rate / 2),
}
# Their rate climbs from γ/2 on the first qubit to 3γ/2 on the last.
_GRADED: dict[str, Callable[[Any], np.ndarray]] = {
    "inhom_dephase": _UNIFORM["dephase"],
    "site_amp_damp": _damping,
}
CHANNELS = (*_UNIFORM, *_GRADED)


@cache
def _charge_masks(width: int) -> np.ndarray:
    """The entries of a map that raise charge, that lower it, and that move it between qubits."""
    sides = np.array(charges(width), int)
    change = sides[:, :, None] - sides[:, None, :]
    moves = (change == 0).all(axis=0) & ~np.eye(4**width, dtype=bool)
    return np.array([(change > 0).any(axis=0), (change < 0).any(axis=0), moves])


_POPULATION = np.array([True, False, False, True])
_POPULATION_WITH_COHERENCE = _POPULATION[:, None] != _POPULATION


@dataclass(frozen=True, eq=False)
class NoiseLayer:
    maps: np.ndarray
    """One superoperator for each qubit or pair, or a single one that all of them share."""
    n_qubits: int

    @property
    def width(self) -> int:
        return 1 if self.maps.shape[-1] == 4 else 2

    @property
    def each(self) -> np.ndarray:
        return np.broadcast_to(self.maps, (self.n_qubits // self.width, *self.maps.shape[1:]))

    @cached_property
    def _present(self) -> np.ndarray:
        return (np.abs(self.maps) > _ROUNDING).any(axis=0)

    @property
    def moves_charge(self) -> bool:
        return bool(self._present[_charge_masks(self.width)[2]].any())

    @property
    def only_scales_sector(self) -> bool:
        """Charge stays put or leaves for good, so each entry of a sector's block is just scaled."""
        raises, lowers, moves = (_charge_masks(self.width) & self._present).any(axis=(1, 2))
        return not (moves or (raises and lowers))

    @property
    def treats_populations_alike(self) -> bool:
        """Populations change in the same way on every qubit, and never mix with coherences."""
        if self.width == 2 or self._present[_POPULATION_WITH_COHERENCE].any():
            return False
        transfers = self.maps[:, ::3, ::3]  # entries 0 and 3 are the populations
        return len(transfers) == 1 or np.abs(transfers - transfers[0]).max() <= _ROUNDING


def noise_layer(channel: Channel | None, gamma: float, n_qubits: int) -> NoiseLayer:
    gamma = check_number("gamma", gamma, low=0)
    if channel is None:
        if gamma:
            raise InputError(f"gamma={gamma:g} needs a channel, such as channel='depol'")
        return NoiseLayer(np.eye(4, dtype=complex)[None], n_qubits)
    if callable(channel):
        kraus = _checked_kraus(channel(gamma), gamma)
    elif isinstance(channel, str):
        kraus = _named_kraus(check_choice("channel", channel, CHANNELS), gamma, n_qubits)
    else:
        raise InputError(
            "channel must be a name, or a function from gamma to Kraus operators; "
            f"got a {type(channel).__name__}"
        )
    layer = NoiseLayer(from_kraus(kraus), n_qubits)
    if n_qubits % layer.width:
        raise InputError(f"a channel on pairs needs an even number of qubits, got {n_qubits}")
    places = n_qubits // layer.width
    if len(kraus) not in (1, places):
        raise InputError(
            f"the channel gave {len(kraus)} lists of Kraus operators for {places} "
            f"{'qubits' if layer.width == 1 else 'pairs'}; give one list, or one for each"
        )
    return layer


def _named_kraus(name: str, gamma: float, n_qubits: int) -> np.ndarray:
    check_number(f"gamma of {name}", gamma, 0, 2 / 3 if name in _GRADED else 1)
    if name in _GRADED:
        return _GRADED[name](gamma * (0.5 + np.arange(n_qubits) / (n_qubits - 1)))
    return _UNIFORM[name](gamma)[None]


def _checked_kraus(operators: Any, gamma: float) -> np.ndarray:
    """As (places, operators, side, side). Zero operators fill up the shorter lists."""
    rule = "a channel must return a list of 2 × 2 or 4 × 4 matrices, or a list of such lists"
    try:
        places = operators if np.ndim(operators[0]) == 3 else [operators]
        padded = zip_longest(*places, fillvalue=np.zeros(np.shape(places[0][0])))
        kraus = np.array(list(padded), complex).swapaxes(0, 1)
    except (TypeError, ValueError, LookupError, OverflowError):
        raise InputError(f"{rule}; got a {type(operators).__name__} that is neither") from None
    if kraus.shape[2:] not in [(2, 2), (4, 4)]:
        raise InputError(f"{rule}; got items of shape {kraus.shape[2:]}")
    if not np.isfinite(kraus).all():
        raise InputError(f"the Kraus operators are not finite at gamma={gamma:g}")
    defect = np.abs((kraus.conj().mT @ kraus).sum(axis=1) - np.eye(kraus.shape[-1])).max()
    if defect > _TRACE_TOLERANCE:
        raise InputError(
            f"the Kraus operators do not preserve trace at gamma={gamma:g}: the sum of K†K must "
            f"be the identity, but is off by {defect:.2g}"
        )
    return kraus


def slope_at_zero(function: Callable[[float], np.ndarray], step: float = 1e-4) -> np.ndarray:
    """A one-sided derivative of fourth order, since a rate cannot be negative."""
    start, *later = (function(k * step) for k in range(5))
    return np.tensordot([4, -3, 4 / 3, -1 / 4], [value - start for value in later], 1) / step


def generator(channel: Channel, n_qubits: int) -> NoiseLayer:
    """The terms of 𝓛, one for each qubit or pair, where a layer of noise is 1 + γ𝓛 + O(γ²)."""

    at_zero = noise_layer(channel, 0.0, n_qubits).each

    @cache
    def maps(gamma: float) -> np.ndarray:
        each = noise_layer(channel, gamma, n_qubits).each if gamma else at_zero
        if each.shape != at_zero.shape:
            raise InputError("the channel's operators must have one size at every gamma, 0 too")
        return each

    if np.abs(at_zero - np.eye(at_zero.shape[-1])).max() > _TRACE_TOLERANCE:
        raise InputError("a channel has a generator only if it does nothing at gamma=0")
    slope = slope_at_zero(maps)
    if np.abs(slope - slope_at_zero(maps, 2e-4)).max() > 1e-5 * max(1, np.abs(slope).max()):
        raise InputError(
            "the channel has no generator, since it is not smooth at gamma=0; make its error "
            "probabilities and rotation angles proportional to gamma"
        )
    return NoiseLayer(slope, n_qubits)
