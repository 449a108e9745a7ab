"""The study's splits and models, by the published recipe or beyond it."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import MinMaxScaler

from qkernel.checks import check_count
from qkernel.datasets.groups import partition_groups
from qkernel.feature_maps import ZMap, ZZMap
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.models.classical import ClassicalKernel
from qkernel.models.families import Candidate, Family, pipeline, with_Cs
from qkernel.models.folds import Fold
from qkernel.models.machine import Kernel
from qkernel.models.svc import QuantumSVC
from qkernel.studies.compare.baselines import logistic_model
from qkernel.studies.compare.grids import geometric

SVM_CS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_BANDWIDTHS = (1.0, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01)
_RBF_BANDWIDTHS = (4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0625)
_SCALER = MinMaxScaler((0, np.pi))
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
    seeds = [0] if settings.published else range(settings.seed, settings.seed + settings.splits)
    return [
        Fold.holdout(*partition_groups(scaffolds, y, (0.7, 0.15), seed % 2**32, largest_first=True))
        for seed in seeds
    ]


def study_families(published: bool) -> dict[str, Family]:
    """As published, only C is tuned. Otherwise each tuned model has as many candidates."""
    bandwidths = [{"model__kernel__bandwidth": bandwidth} for bandwidth in _BANDWIDTHS]
    untuned = with_Cs(bandwidths[:1], SVM_CS)
    if published:
        quantum = untuned
        rbf = with_Cs([{"relative_bandwidth": 1.0}], SVM_CS)
        logistic = with_Cs([{}], (0.01, 0.1, 1.0, 10.0))
        only_C = with_Cs([{}], SVM_CS)
    else:
        quantum = with_Cs(bandwidths, SVM_CS)
        rbf = with_Cs([{"relative_bandwidth": factor} for factor in _RBF_BANDWIDTHS], SVM_CS)
        logistic = with_Cs([{}], geometric(1e-3, 1e3, len(quantum)))
        only_C = with_Cs([{}], geometric(0.01, max(SVM_CS), len(quantum)))

    def on_descriptors(title: str, kernel: Kernel, grid: list[Candidate]) -> Family:
        return Family(title, pipeline(balanced_svm(kernel), scale=_SCALER), grid)

    regression = pipeline(logistic_model(), scale=_SCALER)
    chosen = {
        "logistic": Family("Logistic regression", regression, logistic),
        "linear": on_descriptors("Linear SVM", ClassicalKernel("linear"), only_C),
        "rbf": on_descriptors("RBF SVM", ClassicalKernel("rbf"), rbf),
    }
    if not published:
        tanimoto = pipeline(balanced_svm(ClassicalKernel("tanimoto")))
        chosen["tanimoto"] = Family("Morgan/Tanimoto SVM", tanimoto, only_C, "fingerprints")
        kernel = FidelityKernel(ZZMap(), n_jobs=1)
        chosen[UNTUNED] = on_descriptors("ZZ map, full, bandwidth 1", kernel, untuned)
    for name, (title, feature_map) in _MAPS.items():
        chosen[name] = on_descriptors(title, FidelityKernel(feature_map, n_jobs=1), quantum)
    return chosen


def balanced_svm(kernel: Kernel) -> QuantumSVC:
    return QuantumSVC(kernel, scale=False, class_weight="balanced")


def scaled_like(training: np.ndarray, X: np.ndarray) -> np.ndarray:
    """`X` as the models see it, where they are fitted on the rows `training`."""
    return clone(_SCALER).fit(training).transform(X)
