"""Uniform device noise, described by a handful of figures."""

from dataclasses import MISSING, asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from qkernel.checks import check_choice, check_number, check_positive
from qkernel.errors import InputError
from qkernel.storage import read_json, write_atomically

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class NoiseProfile:
    """The same noise on every qubit of an all-to-all device with `rz`, `sx`, `x` and a 2q gate.

    Gate errors are total average infidelities with relaxation included, as IBM reports them.
    `rz` is free.

    Args:
        t1_us, t2_us: Relaxation and coherence times in microseconds.
        one_qubit_error, one_qubit_time_ns: Error and duration of `sx` and `x`.
        two_qubit_error, two_qubit_time_ns: Error and duration of the two-qubit gate.
        readout_error: The chance that a qubit is misread, either way.
        two_qubit_gate: `"ecr"`, `"cz"` or `"cx"`.
        name: What reports call it.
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
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def to_json(self, path: str | Path) -> None:
        write_atomically(Path(path), self.to_dict())

    @classmethod
    def from_json(cls, path: str | Path) -> Self:
        values = read_json(Path(path))
        version = values.pop("format_version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise InputError(
                f"{path} has format_version {version!r}, but this qkernel reads {FORMAT_VERSION}"
            )
        try:
            for key in values:
                check_choice("each key", key, [field.name for field in fields(cls)])
            missing = [f.name for f in fields(cls) if f.default is MISSING and f.name not in values]
            if missing:
                raise InputError(f"missing {', '.join(missing)}")
            return cls(**values)
        except ValueError as error:
            raise InputError(f"noise profile {path}: {error}") from error
