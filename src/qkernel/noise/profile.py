"""Uniform device noise, described by a handful of figures."""

from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from qkernel.checks import check_choice, check_flag, check_number, check_positive
from qkernel.errors import InputError
from qkernel.storage import read_json, write_atomically

FORMAT_VERSION = 2
_SINCE_VERSION_2 = {"readout_asymmetry": 0.0, "idle_relaxation": False}


@dataclass(frozen=True, kw_only=True)
class NoiseProfile:
    """The same noise on every qubit of an all-to-all device with `rz`, `sx`, `x` and a 2q gate.

    Gate errors are total average infidelities with relaxation included, as IBM reports them.
    `rz` is free.

    Args:
        t1_us, t2_us: Relaxation and coherence times in microseconds.
        one_qubit_error, one_qubit_time_ns: Error and duration of `sx` and `x`.
        two_qubit_error, two_qubit_time_ns: Error and duration of the two-qubit gate.
        readout_error: The chance that a qubit is misread, as the mean of the two ways.
        two_qubit_gate: `"ecr"`, `"cz"` or `"cx"`.
        name: What reports call it.
        readout_asymmetry: A 1 is misread with this much more than `readout_error`, and a 0 with
            this much less.
        idle_relaxation: Whether qubits relax while they wait for others.

    >>> from dataclasses import replace
    >>> replace(NoiseProfile.brisbane(), two_qubit_error=0.004).two_qubit_gate
    'ecr'
    """

    t1_us: float
    t2_us: float
    one_qubit_error: float
    one_qubit_time_ns: float
    two_qubit_error: float
    two_qubit_time_ns: float
    readout_error: float
    two_qubit_gate: str = "ecr"
    name: str = "custom"
    readout_asymmetry: float = 0.0
    idle_relaxation: bool = False

    def __post_init__(self) -> None:
        for name in ("t1_us", "t2_us"):
            object.__setattr__(self, name, check_positive(name, getattr(self, name)))
        # The error limits are those of a gate or reading that keeps no information at all.
        for name, most in [
            ("one_qubit_error", 1 / 2),
            ("two_qubit_error", 3 / 4),
            ("readout_error", 1 / 2),
            ("one_qubit_time_ns", float("inf")),
            ("two_qubit_time_ns", float("inf")),
        ]:
            object.__setattr__(self, name, check_number(name, getattr(self, name), 0, most))
        widest = self.readout_error
        asymmetry = check_number("readout_asymmetry", self.readout_asymmetry, -widest, widest)
        object.__setattr__(self, "readout_asymmetry", asymmetry)
        object.__setattr__(
            self, "idle_relaxation", check_flag("idle_relaxation", self.idle_relaxation)
        )
        check_choice("two_qubit_gate", self.two_qubit_gate, ("ecr", "cz", "cx"))
        if not isinstance(self.name, str):
            raise InputError(f"name must be text, got {self.name!r}")
        if self.t2_us > 2 * self.t1_us:
            raise InputError(
                f"T2 cannot exceed 2·T1, got t2_us={self.t2_us:g} with t1_us={self.t1_us:g}"
            )

    @classmethod
    def brisbane(cls) -> Self:
        """Round figures typical of IBM's 127-qubit Eagle processors."""
        return cls(
            t1_us=200,
            t2_us=135,
            one_qubit_error=0.0015,
            one_qubit_time_ns=35,
            two_qubit_error=0.008,
            two_qubit_time_ns=600,
            readout_error=0.025,
            name="brisbane",
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain data, in the oldest version of the format that can hold it."""
        values = asdict(self)
        if not values.items() >= _SINCE_VERSION_2.items():
            return {"format_version": FORMAT_VERSION, **values}
        return {"format_version": 1} | {k: values[k] for k in values if k not in _SINCE_VERSION_2}

    def to_json(self, path: str | Path) -> None:
        """Write a file for `from_json` and `--noise`."""
        write_atomically(Path(path), self.to_dict())

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """The reverse of `to_dict`."""
        values = dict(stored)
        version = values.pop("format_version", FORMAT_VERSION)
        if version not in (1, FORMAT_VERSION):
            raise InputError(
                f"it has format_version {version!r}, but this qkernel reads 1 and {FORMAT_VERSION}"
            )
        for key in values:
            check_choice("each key", key, [field.name for field in fields(cls)])
        missing = [f.name for f in fields(cls) if f.default is MISSING and f.name not in values]
        if missing:
            raise InputError(f"missing {', '.join(missing)}")
        return cls(**values)

    @classmethod
    def from_json(cls, path: str | Path) -> Self:
        """Read a file with a key for each argument."""
        stored = read_json(Path(path))
        try:
            return cls.from_dict(stored)
        except InputError as error:
            raise InputError(f"noise profile {path}: {error}") from error
