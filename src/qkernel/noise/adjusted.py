"""A device's or a profile's noise with changes to it, as `fit_noise` finds them or a user does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qkernel.checks import check_count, check_flag, check_number
from qkernel.errors import InputError
from qkernel.noise.channels import unitary_ptm
from qkernel.noise.profile import NoiseProfile
from qkernel.noise.source import NoiseSource
from qkernel.storage import read_json, write_atomically

if TYPE_CHECKING:
    from qkernel.noise.resolve import Noise

FORMAT_VERSION = 1
KIND = "adjusted"
# The eigenvalues of ZZ, of Z on the first qubit and of Z on the second; the first varies fastest.
_GENERATORS = np.array([[1, -1, -1, 1], [1, -1, 1, -1], [1, 1, -1, -1]])

Angles = tuple[float, float, float]


@dataclass(frozen=True)
class AdjustedNoise:
    """Other noise with stronger or weaker errors, and with coherent ones. `noise=` takes it.

    Args:
        start: What `noise=` takes. Only a name or a `NoiseProfile` can be written to JSON.
        gate_strength: How many times over each gate's error and each idle qubit's relaxation act.
        readout_strength: The same for the readout errors.
        rotations: Angles (a, b, c) in radians for exp(−i(a·ZZ + b·ZI + c·IZ)/2) after each
            two-qubit gate, where ZI is on the qubit with the lower number. Give one triple for all
            couplers, or a dict from pairs of physical qubits to triples.
        twirled: Twirl the two-qubit gates and the measurements, which turns the rotations into
            Pauli noise.
        idle_relaxation: If false, idle qubits do not relax, even where `start` says so.
        asymmetric_readout: If false, a qubit misreads 0 and 1 alike, at the mean of its rates.

    Attributes:
        held_out_error: From `fit_noise`, the RMS error on entries that the fit had not seen.
        start_error: That of `start` on the same entries.
        shot_error: What shot noise alone would give there.

    >>> from qkernel import FidelityKernel
    >>> noises = ["brisbane", AdjustedNoise("brisbane", gate_strength=3, rotations=(0.1, 0, 0))]
    >>> [FidelityKernel(noise=noise)([[0.1, 0.2]]).round(1).item() for noise in noises]
    [0.9, 0.7]
    """

    start: "Noise"
    gate_strength: float = 1.0
    readout_strength: float = 1.0
    rotations: Angles | Mapping[tuple[int, int], Angles] | None = None
    twirled: bool = False
    idle_relaxation: bool = True
    asymmetric_readout: bool = True
    held_out_error: float | None = field(default=None, compare=False)
    start_error: float | None = field(default=None, compare=False)
    shot_error: float | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for name in ("gate_strength", "readout_strength"):
            object.__setattr__(self, name, check_number(name, getattr(self, name), low=0))
        for name in ("twirled", "idle_relaxation", "asymmetric_readout"):
            object.__setattr__(self, name, check_flag(name, getattr(self, name)))
        if isinstance(self.rotations, Mapping):
            by_pair = {_coupler(pair): _angles(angles) for pair, angles in self.rotations.items()}
            object.__setattr__(self, "rotations", by_pair)
        elif self.rotations is not None:
            object.__setattr__(self, "rotations", _angles(self.rotations))

    def applied_to(self, start: NoiseSource) -> NoiseSource:
        """The changes, made to the resolved `start`."""
        source = start.scaled(self.gate_strength, self.readout_strength)
        if self.rotations:
            source = _with_rotations(source, self.rotations)
        if not self.idle_relaxation:
            source = source.with_errors("no idle relaxation", duration=None)
        if not self.asymmetric_readout:
            source = source.with_symmetric_readout()
        if self.twirled:
            source = source.twirled()
        changes = self._changes()
        name = f"{start.description['name']}, adjusted"
        description = start.description | {"name": name, "adjustments": changes}
        return source.with_errors("adjusted", description=description)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as in the JSON file."""
        if not isinstance(self.start, str | NoiseProfile | AdjustedNoise):
            raise InputError("only noise that starts from a name or a NoiseProfile can be stored")
        start = self.start if isinstance(self.start, str) else self.start.to_dict()
        errors = {one.name: getattr(self, one.name) for one in fields(self) if not one.compare}
        header = {"format_version": FORMAT_VERSION, "kind": KIND, "start": start}
        return header | self._changes() | errors

    def to_json(self, path: str | Path) -> None:
        """Write a file for `from_json` and `--noise`."""
        write_atomically(Path(path), self.to_dict())

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        values = dict(stored)
        header = values.pop("kind", None), values.pop("format_version", None)
        if header != (KIND, FORMAT_VERSION):
            raise InputError(f"it must have kind {KIND!r} and format_version {FORMAT_VERSION}")
        try:
            if isinstance(values["start"], dict):
                values["start"] = noise_from_dict(values["start"])
            if isinstance(values.get("rotations"), dict):
                by_name = values["rotations"].items()
                values["rotations"] = {tuple(map(int, k.split("-"))): v for k, v in by_name}
            return cls(**values)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"a key is missing, unknown or wrong: {error}") from error

    @classmethod
    def from_json(cls, path: str | Path) -> Self:
        """Read what `to_json` or `qke fit-noise` wrote."""
        stored = read_json(Path(path))
        try:
            return cls.from_dict(stored)
        except InputError as error:
            raise InputError(f"noise file {path}: {error}") from error

    def _changes(self) -> dict[str, Any]:
        changes = {one.name: getattr(self, one.name) for one in fields(self)[1:] if one.compare}
        if isinstance(self.rotations, Mapping):
            changes["rotations"] = {f"{a}-{b}": list(v) for (a, b), v in self.rotations.items()}
        elif self.rotations:
            changes["rotations"] = list(self.rotations)
        return changes


def noise_from_dict(stored: Mapping[str, Any]) -> NoiseProfile | AdjustedNoise:
    """From the `to_dict` of either."""
    if stored.get("kind") == KIND:
        return AdjustedNoise.from_dict(stored)
    return NoiseProfile.from_dict(stored)


def _with_rotations(
    source: NoiseSource, rotations: Angles | Mapping[tuple[int, int], Angles]
) -> NoiseSource:
    @cache
    def gate_noise(name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
        noise = source.gate_noise(name, qubits)
        angles: Any = rotations
        if isinstance(rotations, Mapping):
            angles = rotations.get((min(qubits), max(qubits)))
        if len(qubits) != 2 or angles is None:
            return noise
        generators = _GENERATORS if qubits[0] < qubits[1] else _GENERATORS[[0, 2, 1]]
        rotation = unitary_ptm(np.diag(np.exp(-0.5j * (np.array(angles) @ generators))))
        return rotation if noise is None else noise @ rotation

    return source.with_errors(rotations, gate_noise=gate_noise)


def _angles(angles: Any) -> Angles:
    if not isinstance(angles, Sequence | np.ndarray) or len(angles) != 3:
        raise InputError(f"a rotation must be three angles, for ZZ, ZI and IZ; got {angles!r}")
    zz, zi, iz = (check_number("each angle of rotations", angle) for angle in angles)
    return zz, zi, iz


def _coupler(pair: Any) -> tuple[int, int]:
    if not isinstance(pair, tuple) or len(pair) != 2:
        raise InputError(f"rotations must be keyed by pairs of qubits, got {pair!r}")
    low, high = sorted(check_count("each qubit of rotations", q, least=0) for q in pair)
    return low, high
