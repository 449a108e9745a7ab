"""A device's arguments, checked and with their defaults filled in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from qkernel.checks import check_choice, check_count, check_flag, check_number
from qkernel.devices.machine import Kind, Machine, is_aer, is_like_ibm, kind_of
from qkernel.devices.request import Request
from qkernel.devices.twirling import Repeats
from qkernel.errors import InputError
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qkernel.devices.device import Device

_DEFAULT_QPU_SECONDS = 300.0
_DEFAULT_EXECUTIONS = 1_000_000
_DECOUPLING_SEQUENCES = ("XX", "XpXm", "XY4")


@dataclass(frozen=True, kw_only=True)
class Settings:
    optimization_level: int
    layout: tuple[int, ...] | None
    pack: bool
    twirling: bool
    dynamical_decoupling: str | None
    budget_seconds: float | None
    budget_executions: int | None
    reuse: bool
    has_first_defaults: bool
    """Those of version 0.1.0, for a run that it began: no packing, and twirling only if asked."""

    @classmethod
    def of(
        cls, device: "Device", requests: Sequence[Request] = (), *, has_first_defaults: bool = False
    ) -> Self:
        kind = kind_of(device.backend)
        level = check_count("optimization_level", device.optimization_level, least=0, most=3)
        pack = check_flag("pack", device.pack)
        if has_first_defaults or device.layout is not None:
            pack = False
        if kind == "other" or is_aer(device.backend):  # nothing says that a wider circuit is free
            pack = False
        if device.twirling is None:
            twirling = is_like_ibm(device.backend) and not has_first_defaults
            twirling &= all(request.suits_twirling for request in requests)
        else:
            twirling = check_flag("twirling", device.twirling)
        sequence = _decoupling_sequence(device.dynamical_decoupling)
        if kind == "other" and (twirling or sequence):
            raise InputError("twirling and dynamical decoupling need an IBM or fake backend")
        return cls(
            optimization_level=level,
            layout=_layout(device.layout),
            pack=pack,
            twirling=twirling,
            dynamical_decoupling=sequence,
            budget_seconds=_budget_seconds(device, kind),
            budget_executions=_budget_executions(device, kind),
            reuse=check_flag("reuse", device.reuse),
            has_first_defaults=has_first_defaults,
        )

    @property
    def alters_circuits(self) -> bool:
        """Whether IBM's sampler adds gates before it submits."""
        return self.twirling or self.dynamical_decoupling is not None

    def noise_source(self, machine: Machine) -> NoiseSource:
        """The machine's noise, with the transpiler and twirling set as here."""
        size = machine.target.num_qubits
        if self.layout and size and max(self.layout) >= size:
            raise InputError(f"layout must list qubits below {size}, got {list(self.layout)}")
        if self.dynamical_decoupling and machine.target.dt is None:
            raise InputError(
                f"dynamical decoupling needs gate durations, which {machine.name} lacks"
            )
        source = machine.source.twirled() if self.twirling else machine.source
        return source.with_transpiler(self.optimization_level, self.layout)

    def journal_key(self, request: Request, machine_identity: str) -> str:
        """Counts are interchangeable only under one key. Stored journals depend on this hash."""
        key = content_hash(
            request.key,
            machine_identity,
            self.optimization_level,
            self.layout,
            self.twirling,
            self.dynamical_decoupling,
        )
        if self.pack and request.logical is not None:
            return content_hash(key, "packed", request.max_qubits)
        return key

    def sampler_options(self, repeats: Repeats) -> dict[str, Any]:
        sequence = self.dynamical_decoupling
        return {
            "twirling": {
                "enable_gates": self.twirling,
                "enable_measure": self.twirling,
                "num_randomizations": repeats.parameter_sets,
                "shots_per_randomization": repeats.shots_each,
            },
            "dynamical_decoupling": {"enable": bool(sequence), "sequence_type": sequence or "XX"},
        }


def _layout(layout: Any) -> tuple[int, ...] | None:
    if layout is None:
        return None
    if not hasattr(layout, "__len__"):
        raise InputError(f"layout must be a list of qubits, got {layout!r}")
    return tuple(check_count("each qubit of layout", qubit, least=0) for qubit in layout)


def _decoupling_sequence(wanted: str | bool) -> str | None:
    if not wanted:
        return None
    if wanted is True:
        return "XX"
    check_choice("dynamical_decoupling", wanted, _DECOUPLING_SEQUENCES)
    return wanted


def _budget_seconds(device: "Device", kind: Kind) -> float | None:
    if device.max_qpu_seconds is None:
        return _DEFAULT_QPU_SECONDS if kind == "ibm" else None
    if device.max_qpu_seconds == math.inf:
        return None
    if kind == "other":
        raise InputError(
            "`max_qpu_seconds` rests on IBM's rates, which say nothing about another provider; "
            "limit the run with `max_executions`"
        )
    return check_number("max_qpu_seconds", device.max_qpu_seconds, low=0)


def _budget_executions(device: "Device", kind: Kind) -> int | None:
    if device.max_executions is not None:
        return check_count("max_executions", device.max_executions, least=0)
    if kind == "other" and device.max_qpu_seconds != math.inf:
        return _DEFAULT_EXECUTIONS
    return None
