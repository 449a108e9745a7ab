"""Compute the kernels, fit the classifiers and store the results."""

import io
import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qkernel.checks import check_choice, check_number
from qkernel.datasets.splits import Split
from qkernel.devices.device import Device
from qkernel.engines.resources import require_matrices
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, ZZMap
from qkernel.feature_maps.base import describe_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.diagnostics import verify_kernel
from qkernel.kernels.kinds import make_kernel
from qkernel.kernels.measured import DryRun
from qkernel.kernels.mitigation.settings import MitigationLike
from qkernel.kernels.psd import repair_psd
from qkernel.models.nystrom import choose_landmarks
from qkernel.models.tuning import best_C, search, stratified_folds
from qkernel.noise.resolve import Noise
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.store import Part, existing_manifest, store_parts
from qkernel.storage import Content
from qkernel.studies.noise_impact.analysis import write_analysis
from qkernel.studies.noise_impact.matrices import Matrices, Rows
from qkernel.studies.noise_impact.results import SIMULATED_MODES, STUDY, boundary_grid

_log = logging.getLogger(__name__)

_BANDWIDTHS = (1.0, 0.75, 0.5, 0.3, 0.2, 0.1)
_CS = (1.0, 10.0, 100.0)

Encoder = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run the study. The bandwidth is the same with and without noise."""

    feature_map: FeatureMap = field(default_factory=ZZMap)
    kernel: str = "fidelity"
    """Or "projected"."""
    landmarks: int | None = None
    """Evaluate against only so many training rows, and use the Nyström matrices."""
    simulator: Mapping[str, Any] = field(default_factory=dict)
    """The kernel's `engine`, `max_bond` and `max_memory`. The engine is that of the last mode."""
    scale: bool = True
    """Standardise on the training rows, and read an unset bandwidth as "auto" instead of 1."""
    bandwidth: float | Literal["auto"] | None = None
    tune: bool = False
    """Cross-validate the bandwidth, unless it is a number, on the exact kernel, and C on each."""
    modes: tuple[str, ...] = SIMULATED_MODES
    noise: "Noise" = "brisbane"
    device: Device | None = None
    """Adds the mode "hardware" or, if it is not known to be a QPU, "device"."""
    shots: int | None = 1024
    mitigation: MitigationLike | None = None
    psd_project: bool = False
    psd_epsilon: float = 1e-10
    seed: int = 42


def run(dataset: str, split: Split, settings: Settings, folders: OutputFolders) -> dict[str, Any]:
    """Add the results to `folders`, and return the analysis of all that they then hold."""
    kernels = _checked_kernels(split, settings)
    existing_manifest(folders)  # an unreadable one stops the run before the work
    scaler, encode = _scaling(split, settings)
    rows = _rows(split, encode, settings)
    bandwidth = _bandwidth(rows.train, split.y_train, settings)
    if settings.device is not None:
        mode = "hardware" if settings.device.is_hardware else "device"
        kernels[mode] = measured = _kernel(mode, settings).set_params(bandwidth=bandwidth)
        measured.dry_run(*rows.evaluated, with_gram=True).cost.require_within_budget()
    with folders.locked():
        parts = {"baseline": _baseline(split, scaler, settings.tune)}
        for mode, kernel in kernels.items():
            _log.info("computing the %s kernel on %d training rows", mode, len(rows.train))
            matrices = rows.matrices(kernel.set_params(bandwidth=bandwidth))
            parts[mode] = _quantum(mode, matrices, split, encode, settings)
            del matrices  # before the next ones are made
        shared = {
            "dataset": dataset,
            "features": split.feature_names,
            "classes": split.class_names,
            "feature_map": describe_map(settings.feature_map, len(split.feature_names)),
            "kernel": settings.kernel,
            "landmarks": None if rows.landmarks is None else rows.landmarks.tolist(),
            "scaled": encode is not np.asarray,
            "bandwidth": bandwidth,
            "tuned": settings.tune,
        }
        store_parts(folders, Manifest(STUDY, shared, settings.seed, split.hash()), parts)
        del parts  # the analysis reads what was stored
        return write_analysis(folders)


def dry_run(split: Split, settings: Settings) -> DryRun:
    """What `run` would cost on the device. Nothing is sent or written."""
    rows = _rows(split, _scaling(split, settings)[1], settings)
    bandwidth = _bandwidth(rows.train, split.y_train, settings)
    kernel = _kernel("device", settings).set_params(bandwidth=bandwidth)
    return kernel.dry_run(*rows.evaluated, with_gram=True)


def _rows(split: Split, encode: Encoder, settings: Settings) -> Rows:
    count, n_train = settings.landmarks, len(split.X_train)
    landmarks = None if count is None else choose_landmarks(n_train, count, settings.seed)
    return Rows(encode(split.X_train), encode(split.X_test), landmarks)


def _scaling(split: Split, settings: Settings) -> tuple[StandardScaler, Encoder]:
    """The baseline's scaler, and what the quantum kernels are given."""
    scaler = StandardScaler(with_mean=settings.scale, with_std=settings.scale).fit(split.X_train)
    is_scaled = settings.scale and not settings.feature_map.normalises_rows
    return scaler, scaler.transform if is_scaled else np.asarray


def _kernel(mode: str, settings: Settings) -> QuantumKernel:
    options = dict(settings.simulator) if mode in SIMULATED_MODES else {}
    if mode not in settings.modes[-1:]:
        options.pop("engine", None)
    if mode != "ideal":
        options |= {"noise": settings.noise} if mode == "noisy" else {"device": settings.device}
        options |= {"shots": settings.shots}
        options |= {"mitigation": settings.mitigation} if settings.mitigation else {}
    kernel = make_kernel(settings.kernel, **options)
    return kernel.set_params(feature_map=settings.feature_map, random_state=settings.seed)


def _checked_kernels(split: Split, settings: Settings) -> dict[str, QuantumKernel]:
    """Find every mistake that can be found before the work starts."""
    check_number("psd_epsilon", settings.psd_epsilon, low=0)
    require_matrices(12 if settings.psd_project else 7, len(split.X_train), "this study")
    if settings.mitigation and "noisy" not in settings.modes and settings.device is None:
        raise InputError("the ideal kernel has nothing to mitigate; use --mode all or --backend")
    modes = [check_choice("mode", mode, SIMULATED_MODES) for mode in settings.modes]
    return {mode: _kernel(mode, settings).fit(split.X_train) for mode in modes}


def _bandwidth(X: np.ndarray, y: np.ndarray, settings: Settings) -> float:
    wanted = settings.bandwidth
    if wanted is None and settings.scale:
        wanted = "auto"
    kernel = _kernel("ideal", settings).set_params(bandwidth=wanted).fit(X)
    if not settings.tune or wanted not in (None, "auto") or settings.feature_map.normalises_rows:
        return kernel.bandwidth_
    _log.info("tuning the bandwidth")
    largest = 2 * kernel.bandwidth_ if wanted == "auto" else 1.0
    return search(kernel, X, y, [largest * factor for factor in _BANDWIDTHS], _CS).bandwidth


def _baseline(split: Split, scaler: StandardScaler, tune: bool) -> Part:
    """An RBF classifier, tuned over as many candidates as the quantum one, and the data."""
    X_train, X_test = scaler.transform(split.X_train), scaler.transform(split.X_test)
    gamma = 1 / (X_train.shape[1] * X_train.var() or 1)  # scikit-learn's default
    model = SVC(gamma=gamma)
    if tune:
        grid = [{"gamma": [gamma * (2 * factor) ** 2], "C": _CS} for factor in _BANDWIDTHS]
        folds = stratified_folds(split.y_train)
        model = GridSearchCV(model, grid, cv=folds).fit(X_train, split.y_train).best_estimator_
    else:
        model.fit(X_train, split.y_train)
    settings = {"gamma": float(model.gamma), "C": model.C}
    metrics = _metrics(split, model.predict(X_train), model.predict(X_test)) | settings
    archive = io.BytesIO()
    np.savez(
        archive,
        X_train=split.X_train,
        X_test=split.X_test,
        y_train=split.y_train,
        y_test=split.y_test,
    )
    files: dict[str, Content] = {"split.npz": archive.getvalue(), "metrics_rbf.json": metrics}
    if (points := boundary_grid(split.X_train, split.X_test)) is not None:
        files["boundary_rbf.npy"] = model.predict(scaler.transform(points))
    return Part(settings, files)


def _quantum(
    mode: str, matrices: Matrices, split: Split, encode: Encoder, settings: Settings
) -> Part:
    estimate, on_test, train, test = matrices.gram, matrices.block, matrices.train, matrices.test
    files: dict[str, Content] = {}
    for name, evaluated in [("train", estimate), ("test", on_test)]:
        if settings.landmarks:
            files[f"{name}_kernel_{mode}_evaluated.npy"] = evaluated.values
        if "mitigation" in evaluated.provenance:
            files[f"{name}_kernel_{mode}_unmitigated.npy"] = evaluated.raw_values
            files[f"{name}_kernel_{mode}_stderr.npy"] = evaluated.stderr
    check = verify_kernel(train)
    repair = repair_psd(train, settings.psd_epsilon) if settings.psd_project else None
    if repair:
        files |= {f"train_kernel_{mode}_raw.npy": train, f"test_kernel_{mode}_raw.npy": test}
        train, test = repair.matrix, repair.carry_over(test)
    C = best_C(train, split.y_train, _CS)[0] if settings.tune else 1.0
    model = SVC(kernel="precomputed", C=C).fit(train, split.y_train)
    own_settings = {"noise": estimate.provenance["noise"], "shots": estimate.shots, "C": C}
    own_settings["mitigation"] = estimate.provenance.get("mitigation")
    metrics = {
        **_metrics(split, model.predict(train), model.predict(test)),
        **estimate.provenance,
        **own_settings,
        "raw_kernel": asdict(check),
        "psd": asdict(repair.diagnostics) if repair else None,
    }
    files |= {
        f"train_kernel_{mode}.npy": train,
        f"test_kernel_{mode}.npy": test,
        f"metrics_{mode}.json": metrics,
    }
    job_ids = []
    if on_test.measurement is not None:  # a boundary would take 10,000 circuits a training row
        metrics["test_block"] = on_test.measurement.describe(*on_test.further)
        own_settings["backend"] = metrics["backend"]
        job_ids = metrics["job_ids"] + metrics["test_block"]["job_ids"]
        files[f"train_counts_{mode}.json"] = estimate.counts_record()
        files[f"test_counts_{mode}.json"] = on_test.counts_record()
    elif (points := boundary_grid(split.X_train, split.X_test)) is not None:
        block = matrices.against_training(encode(points))
        files[f"boundary_{mode}.npy"] = model.predict(repair.carry_over(block) if repair else block)
    own_settings["psd_epsilon"] = settings.psd_epsilon if repair else None
    return Part(own_settings, files, job_ids)


def _metrics(split: Split, on_train: np.ndarray, on_test: np.ndarray) -> dict[str, Any]:
    n_train, n_test = len(on_train), len(on_test)
    train_correct = int(np.sum(on_train == split.y_train))
    test_correct = int(np.sum(on_test == split.y_test))
    interval = binomtest(test_correct, n_test).proportion_ci(method="wilson")
    return {
        "train_accuracy": train_correct / n_train,
        "test_accuracy": test_correct / n_test,
        "test_accuracy_interval": [float(interval.low), float(interval.high)],
        "f1": float(f1_score(split.y_test, on_test, average="macro")),
        "train_correct": train_correct,
        "test_correct": test_correct,
        "n_train": n_train,
        "n_test": n_test,
        "test_predictions": on_test.tolist(),
    }
