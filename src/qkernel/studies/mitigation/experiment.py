"""Kernel error and test accuracy for each mitigation and noise strength, at equal shots."""

import warnings
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qkernel.checks import check_count, check_number
from qkernel.datasets.splits import Split
from qkernel.engines.resources import require_matrices
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, ZZMap
from qkernel.feature_maps.base import describe_map
from qkernel.kernels.diagnostics import ShotNoiseWarning
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.kernels.mitigation.plan import HopelessError
from qkernel.kernels.mitigation.settings import Mitigation, as_mitigation
from qkernel.kernels.psd import repair_psd
from qkernel.models.scaling import can_standardise
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.noise.source import describe_noise
from qkernel.progress import progress
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.spreadsheet import csv_text
from qkernel.reporting.study import Findings, reserved, store_findings
from qkernel.studies.mitigation.report import draw_plots, write_report

STUDY = "mitigation"
UNMITIGATED = "none"


@dataclass(frozen=True, kw_only=True)
class Settings:
    feature_map: FeatureMap = field(default_factory=ZZMap)
    bandwidth: float | Literal["auto"] = "auto"
    noise: "Noise" = "brisbane"
    strengths: tuple[float, ...] = (0.25, 0.5, 1.0, 2.0)
    """Multiples of every error of the noise."""
    methods: tuple[str, ...] = ("readout", "rescale", "zne", "readout+zne", "readout+pec")
    shots: int | None = 4096
    """For each entry, shared among all the circuits that a method needs."""
    repeats: int = 3
    """Draws of the shots and of PEC's circuits, over which the figures are averaged."""
    psd_epsilon: float = 1e-10
    seed: int = 42


def run(dataset: str, split: Split, settings: Settings, folders: OutputFolders) -> dict[str, Any]:
    train, test = split.X_train, split.X_test
    if can_standardise(FidelityKernel(settings.feature_map), train.shape[1]):
        scaler = StandardScaler().fit(train)
        train, test = scaler.transform(train), scaler.transform(test)
    require_matrices(16, len(train), "this study")
    check_number("psd_epsilon", settings.psd_epsilon, low=0)
    source, methods = resolve_noise(settings.noise), [None, *map(as_mitigation, settings.methods)]
    noises = {strength: source.scaled(strength) for strength in sorted(settings.strengths)}
    shots = {method: _shots(method, settings.shots, len(train), len(test)) for method in methods}
    seeds = range(settings.seed, settings.seed + check_count("repeats", settings.repeats))
    exact = FidelityKernel(settings.feature_map, bandwidth=settings.bandwidth).fit(train)
    noisy = FidelityKernel(settings.feature_map, bandwidth=exact.bandwidth_, noise=source).fit(
        train
    )

    with reserved(folders), warnings.catch_warnings():
        warnings.simplefilter("ignore", ShotNoiseWarning)  # strong noise is the point here
        ideal, rows = exact(train), []
        for strength, method in progress(list(product(noises, shots)), "mitigating"):
            noisy.set_params(noise=noises[strength], mitigation=method, shots=shots[method])
            row = {
                "strength": strength,
                "method": str(method or UNMITIGATED),
                "shots": shots[method],
            }
            try:
                scores = [
                    _scores(
                        noisy.set_params(random_state=seed), train, test, split, ideal, settings
                    )
                    for seed in seeds
                ]
            except HopelessError as error:
                rows.append(row | {"refused": str(error)})
            else:
                rows.append(row | pd.DataFrame(scores).mean().to_dict())
        shared = {
            "dataset": dataset,
            "feature_map": describe_map(settings.feature_map, train.shape[1]),
            "bandwidth": exact.bandwidth_,
            "noise": describe_noise(source.description),
            "shots": settings.shots,
            "repeats": settings.repeats,
        }
        summary = shared | {
            "n_train": len(train),
            "n_test": len(test),
            "median_entry": float(np.median(ideal[np.triu_indices(len(ideal), 1)])),
            "ideal_accuracy": _accuracy(ideal, exact(test, train), split),
            "results": rows,
        }
        findings = Findings(
            summary=summary,
            report=write_report(summary),
            files={"mitigation.csv": csv_text(pd.DataFrame(rows))},
            plots=draw_plots(summary),
        )
        store_findings(folders, Manifest(STUDY, shared, settings.seed, split.hash()), findings)
    return summary


def _shots(method: Mitigation | None, budget: int | None, n_train: int, n_test: int) -> int | None:
    """The kernel's `shots` at which the method spends no more than the unmitigated run."""
    if budget is None or method is None:
        return budget
    entries, name = n_train * (n_train + 1) // 2 + n_test * n_train, method.method
    shots = {
        "rescale": budget * entries // (entries + n_test),
        "zne": budget // len(method.folds),
        "pec": budget - budget % method.samples,
    }.get(name or "", budget)
    if not shots:
        raise InputError(f"{budget} shots are too few to share among the circuits of {name}")
    return shots


def _scores(
    kernel: FidelityKernel,
    train: np.ndarray,
    test: np.ndarray,
    split: Split,
    ideal: np.ndarray,
    settings: Settings,
) -> dict[str, float]:
    estimate, block = kernel.estimate(train), kernel(test, train)
    repair = repair_psd(estimate.values, settings.psd_epsilon)
    return {
        "rms_error": _rms(estimate.values - ideal),
        "rms_stderr": _rms(estimate.stderr),
        "accuracy": _accuracy(estimate.values, block, split),
        "rms_error_psd": _rms(repair.matrix - ideal),
        "accuracy_psd": _accuracy(repair.matrix, repair.carry_over(block), split),
    }


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _accuracy(gram: np.ndarray, block: np.ndarray, split: Split) -> float:
    return float(SVC(kernel="precomputed").fit(gram, split.y_train).score(block, split.y_test))
