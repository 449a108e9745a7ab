"""What the `mitigation` argument accepts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from qkernel.checks import check_choice, check_count, check_flag
from qkernel.errors import InputError
from qkernel.kernels.mitigation import pec, readout, rescaling, zne
from qkernel.kernels.mitigation.plan import MitigationPlan
from qkernel.measuring.experiment import Experiment
from qkernel.storage import content_hash

METHODS = {"rescale": rescaling.plan, "zne": zne.plan, "pec": pec.plan}
EXTRAPOLATIONS = ("exponential", "linear", "richardson")


@dataclass(frozen=True)
class Mitigation:
    """One method, readout correction, or both. `"readout+zne"` is short for one of these.

    Args:
        method: `"rescale"` divides out the loss that k(x, x) shows. `"zne"` runs the noisy gates
            several times over, and extrapolates to none. `"pec"` draws circuits from the inverse
            of the gates' Pauli noise.
        readout: Invert each qubit's calibrated confusion matrix.
        folds: For ZNE, the odd numbers of times that each noisy gate is run. If unset, 1
            and 3, and for Richardson 5 too.
        extrapolation: For ZNE: `"exponential"`, `"linear"` or `"richardson"`.
        samples: For PEC, the circuits per entry, which share the kernel's shots.

    >>> from qkernel import FidelityKernel
    >>> mitigation = Mitigation("zne", readout=True)
    >>> estimate = FidelityKernel(noise="brisbane", mitigation=mitigation).estimate([[0.1, 0.2]])
    >>> estimate.raw_values.round(1), estimate.values.round(1)
    (array([[0.9]]), array([[1.]]))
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

    @property
    def circuits_sharing_shots(self) -> int:
        """Among how many circuits an entry's shots are divided."""
        return self.samples if self.method == "pec" else 1

    def plan(self, experiment: Experiment, seed: int) -> MitigationPlan:
        """What to measure in place of the experiment. `seed` is for drawing circuits."""
        experiment = replace(
            experiment,
            correction=readout.corrected if self.readout else None,
            stream=content_hash(1, *experiment.values),  # that of ZNE's first fold
        )
        if self.method is None:
            return MitigationPlan([experiment])
        return METHODS[self.method](experiment, self, seed)


MitigationLike: TypeAlias = Mitigation | str | Sequence[str]


def as_mitigation(mitigation: MitigationLike) -> Mitigation:
    if isinstance(mitigation, Mitigation):
        return mitigation
    names: Any = mitigation
    if isinstance(mitigation, str):
        names = re.split(r"\s*[+,]\s*", mitigation)
    if not isinstance(names, Sequence) or not names:
        names = [mitigation]
    for name in names:
        check_choice("mitigation", name, ("readout", *METHODS))
    methods = set(names) - {"readout"}
    if len(methods) > 1:
        raise InputError(f"only 'readout' combines with another mitigation, got {mitigation!r}")
    return Mitigation(next(iter(methods), None), readout="readout" in names)
