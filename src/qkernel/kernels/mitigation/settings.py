"""What the `mitigation` argument accepts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from qkernel.checks import check_choice, check_count, check_flag
from qkernel.errors import InputError

METHODS = ("rescale", "zne", "pec")
EXTRAPOLATIONS = ("exponential", "linear", "richardson")


class HopelessError(InputError):
    """The noise is too strong for this mitigation."""


@dataclass(frozen=True)
class Mitigation:
    """One method, readout correction, or both. `"readout+zne"` is short for one of these.

    Args:
        method: `"rescale"`, `"zne"` or `"pec"`.
        readout: Invert each qubit's calibrated confusion matrix.
        folds: For ZNE, the odd numbers of times that each noisy gate is run. If unset, 1
            and 3, and for Richardson 5 too.
        extrapolation: For ZNE: `"exponential"`, `"linear"` or `"richardson"`.
        samples: For PEC, the circuits per entry, which share the kernel's shots.
    """

    method: str | None = None
    readout: bool = False
    folds: tuple[int, ...] = ()
    extrapolation: str = "exponential"
    samples: int = 256

    def __post_init__(self) -> None:
        if not check_flag("readout", self.readout) or self.method is not None:
            check_choice("the mitigation method", self.method, METHODS)
        check_choice("extrapolation", self.extrapolation, EXTRAPOLATIONS)
        check_count("samples", self.samples, least=8, most=2**16)
        wanted = self.folds or ((1, 3, 5) if self.extrapolation == "richardson" else (1, 3))
        folds = sorted({check_count("each fold", fold, most=99) for fold in wanted})
        if len(folds) < 2 or folds[0] != 1 or not all(fold % 2 for fold in folds):
            raise InputError(f"folds must be 1 and further odd numbers, got {self.folds!r}")
        object.__setattr__(self, "folds", tuple(folds))

    def __str__(self) -> str:
        return "+".join(filter(None, ["readout" if self.readout else None, self.method]))

    def shots_per_circuit(self, shots: int) -> int:
        return -(-shots // self.samples) if self.method == "pec" else shots


MitigationLike: TypeAlias = Mitigation | str | Sequence[str]


def as_mitigation(mitigation: MitigationLike) -> Mitigation:
    if isinstance(mitigation, Mitigation):
        return mitigation
    names = re.split(r"\s*[+,]\s*", mitigation) if isinstance(mitigation, str) else mitigation
    for name in names if isinstance(names, Sequence) and names else [mitigation]:
        check_choice("mitigation", name, ("readout", *METHODS))
    if len(methods := set(names) - {"readout"}) > 1:
        raise InputError(f"only 'readout' combines with another mitigation, got {mitigation!r}")
    return Mitigation(next(iter(methods), None), readout="readout" in names)
