"""The study's splits and models, by the published recipe or beyond it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qkernel.checks import check_count
from qkernel.datasets.groups import partition_groups
from qkernel.feature_maps import ZMap, ZZMap
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.models import families
from qkernel.models.families import Family
from qkernel.models.folds import Fold
from qkernel.models.preprocessing import Preprocessing

SVM_CS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_BANDWIDTHS = (1.0, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01)
_RBF_BANDWIDTHS = (4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0625)
_SCALED = Preprocessing(span=np.pi)
_MAPS = {
    "zz_full": ("ZZ map, full", ZZMap()),
    "zz_linear": ("ZZ map, linear", ZZMap(entanglement="linear")),
    "z": ("Z map, no entanglement", ZMap()),
}
ABLATION = tuple(_MAPS)
UNTUNED = "zz_full_untuned"


@dataclass(frozen=True, kw_only=True)
class Settings:
    published: bool = False
    """Follow the published recipe, with its own one split and seeds."""
    splits: int = 10
    shots: int = 300
    """Of the noise sweep."""
    seed: int = 42

    def __post_init__(self) -> None:
        check_count("splits", self.splits, least=2)
        check_count("shots", self.shots)


def scaffold_folds(scaffolds: np.ndarray, y: np.ndarray, settings: Settings) -> list[Fold]:
    """70% to train on, 15% to validate on and 15% to test on, with the rarest scaffolds last."""
    first, count = (0, 1) if settings.published else (settings.seed, settings.splits)
    return [
        Fold.holdout(*partition_groups(scaffolds, y, (0.7, 0.15), seed % 2**32, largest_first=True))
        for seed in range(first, first + count)
    ]


def study_families(published: bool) -> dict[str, Family]:
    svm: dict[str, Any] = {"Cs": SVM_CS, "preprocessing": _SCALED}
    gammas = [{"relative_bandwidth": b} for b in ((1.0,) if published else _RBF_BANDWIDTHS)]
    bandwidths = [{"bandwidth": b} for b in _BANDWIDTHS[: 1 if published else None]]
    chosen = {
        "logistic": families.logistic(Cs=(0.01, 0.1, 1.0, 10.0), preprocessing=_SCALED),
        "linear": families.linear(**svm),
        "rbf": families.rbf(variants=gammas, **svm),
    }
    if not published:
        chosen["tanimoto"] = families.tanimoto(Cs=SVM_CS)
        untuned = FidelityKernel(ZZMap(), n_jobs=1)
        chosen[UNTUNED] = families.quantum(
            "ZZ map, full, bandwidth 1", untuned, variants=bandwidths[:1], **svm
        )
    for name, (title, feature_map) in _MAPS.items():
        kernel = FidelityKernel(feature_map, n_jobs=1)
        chosen[name] = families.quantum(title, kernel, variants=bandwidths, **svm)
    return chosen
