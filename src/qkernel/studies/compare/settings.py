"""How a comparison runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from qkernel.feature_maps import FeatureMap
from qkernel.kernels.mitigation.settings import MitigationLike
from qkernel.noise.resolve import Noise

_KERNELS = 10
_FEWEST_BANDWIDTHS = 3


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How `compare` runs. The fields are the flags of `qke compare`.

    >>> Settings(task="regression", pca=4).is_regression
    True
    """

    task: Literal["classification", "regression"] | None = None
    """If unset, classification, and a target that looks continuous is refused."""
    metric: str | None = None
    """It chooses candidates and decides the verdict. If unset, "balanced_accuracy" or "r2"."""
    scale: bool | Literal["auto"] = "auto"
    """Whether kernels get standardised rows. At "auto" they try the rows as given too."""
    kernel: Literal["fidelity", "projected"] | None = None
    """If unset, both. The projected kernel is on the given map, or else the linear ZZ map."""
    train_kernel: bool = False
    """Add a twin of each quantum family, and of RBF, whose weights are trained."""
    feature_map: FeatureMap | None = None
    """If unset, the ZZ map with full and with linear entanglement, and the Z map."""
    reps: Sequence[int] | None = None
    """The repetitions to try. If unset, 1 and 2, or those of the given map."""
    bandwidth: float | Literal["auto"] | None = None
    """Tuned if unset."""
    pca: int | None = None
    noise: "Noise | None" = None
    shots: int | None = None
    mitigation: MitigationLike | None = None
    bit_flips: int | Literal["auto"] = 0
    psd_project: bool = False
    psd_epsilon: float = 1e-10
    folds: int = 5
    repeats: int = 1
    max_qubits: int | None = None
    """Wider maps run only as small matrix product states. If unset, 16, or 8 with noise."""
    engine: str = "auto"
    max_bond: int | None = None
    landmarks: int | None = None
    """If set, every quantum kernel is evaluated against only this many training rows."""
    seed: int = 42

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def n_kernels(self) -> int:
        """Of every family, beside those on the rows as given. One with fewer tries more Cs."""
        return max(_KERNELS, _FEWEST_BANDWIDTHS * len(self.reps or ()))
