"""Compute the kernels, fit the classifiers and store the results."""

import io
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qkernel.checks import check_choice, check_number
from qkernel.datasets.repeats import repeat_groups
from qkernel.datasets.splits import Split
from qkernel.devices.device import Device
from qkernel.engines.resources import require_matrices
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, ZZMap
from qkernel.feature_maps.base import describe_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.diagnostics import verify_kernel
from qkernel.kernels.kinds import make_kernel
from qkernel.kernels.mitigation.settings import MitigationLike
from qkernel.measuring.forecast import DryRun
from qkernel.models.classical import ClassicalKernel, scale_gamma
from qkernel.models.families import Family, pipeline, with_Cs
from qkernel.models.folds import InnerFolds, group_splits
from qkernel.models.nystrom import choose_landmarks
from qkernel.models.scaling import can_standardise, check_scale, choose_scaling
from qkernel.models.search import search, validate
from qkernel.models.svc import QuantumSVC
from qkernel.models.tasks import PLAIN_ACCURACY
from qkernel.noise.resolve import Noise
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.store import Part, store_parts
from qkernel.reporting.study import reserved
from qkernel.storage import Content
from qkernel.studies.noise_impact.analysis import write_analysis
from qkernel.studies.noise_impact.forecast import forecast
from qkernel.studies.noise_impact.matrices import evaluate, evaluated_rows
from qkernel.studies.noise_impact.results import SIMULATED_MODES, STUDY, boundary_grid

_log = logging.getLogger(__name__)

_BANDWIDTHS = (1.0, 0.75, 0.5, 0.3, 0.2, 0.1)
_CS = (1.0, 10.0, 100.0)
_TUNING_FOLDS = 5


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
    scale: bool | Literal["auto"] = "auto"
    """Standardise on the training rows, and read an unset bandwidth as "auto" instead of 1.

    At "auto" that is done unless the rows as given do clearly better, by exact simulation on the
    training rows. The baseline chooses for itself.
    """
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
    _check(split, settings)
    classical = _with_scale_chosen(ClassicalKernel("rbf"), split, settings)
    settings = _with_scale_chosen(_ideal_kernel(split, settings), split, settings)
    bandwidth = _bandwidth(split, settings)
    modes = list(settings.modes)
    if settings.device is not None:
        modes.append("hardware" if settings.device.is_hardware else "device")
        _dry_run(split, settings, bandwidth).cost.require_within_budget()
    with reserved(folders):
        parts = {"baseline": _baseline(split, classical)}
        for mode in modes:
            _log.info("computing the %s kernel on %d training rows", mode, len(split.X_train))
            parts[mode] = _quantum(mode, split, settings, bandwidth)
        landmarks = _landmarks(split, settings)
        shared = {
            "dataset": dataset,
            "features": split.feature_names,
            "classes": split.class_names,
            "feature_map": describe_map(settings.feature_map, len(split.feature_names)),
            "kernel": settings.kernel,
            "landmarks": None if landmarks is None else landmarks.tolist(),
            "scaled": _model("ideal", split, settings, bandwidth).scaler_ is not None,
            "bandwidth": bandwidth,
            "tuned": settings.tune,
        }
        store_parts(folders, Manifest(STUDY, shared, settings.seed, split.hash()), parts)
        del parts  # the analysis reads what was stored
        return write_analysis(folders)


def dry_run(split: Split, settings: Settings) -> DryRun:
    """What `run` would cost on the device. Nothing is sent or written."""
    settings = _with_scale_chosen(_ideal_kernel(split, settings), split, settings)
    return _dry_run(split, settings, _bandwidth(split, settings))


def _ideal_kernel(split: Split, settings: Settings) -> QuantumKernel:
    return _model("ideal", split, settings, 1.0).kernel_.set_params(bandwidth=settings.bandwidth)


def _with_scale_chosen(kernel: Any, split: Split, settings: Settings) -> Settings:
    """Chosen once, so that the modes differ by their noise alone and a device is paid once."""
    n_features = split.X_train.shape[1]
    if check_scale(settings.scale) != "auto":
        return settings
    if not can_standardise(kernel, n_features):  # then `scale` only makes the bandwidth "auto"
        return replace(settings, scale=True)
    scaling = choose_scaling(kernel, "auto", split.X_train, split.y_train, is_continuous=False)
    return replace(settings, scale=scaling.standardise)


def _dry_run(split: Split, settings: Settings, bandwidth: float) -> DryRun:
    model = _model("device", split, settings, bandwidth)
    rows = evaluated_rows(model.kernel_, model.scaled(split.X_test), _landmarks(split, settings))
    return model.kernel_.dry_run(*rows, with_gram=True)


def _check(split: Split, settings: Settings) -> None:
    """Find every mistake that can be found before the work starts."""
    check_number("psd_epsilon", settings.psd_epsilon, low=0)
    require_matrices(12 if settings.psd_project else 7, len(split.X_train), "this study")
    if settings.mitigation and "noisy" not in settings.modes and settings.device is None:
        raise InputError("the ideal kernel has nothing to mitigate; use `mode='all'` or `device`")
    _landmarks(split, settings)
    for mode in settings.modes:
        _model(check_choice("mode", mode, SIMULATED_MODES), split, settings, bandwidth=1.0)


def _model(mode: str, split: Split, settings: Settings, bandwidth: float | str) -> QuantumSVC:
    """A mode's classifier, of which only the scaler and the kernel are fitted."""
    options = dict(settings.simulator) if mode in SIMULATED_MODES else {}
    if mode not in settings.modes[-1:]:
        options.pop("engine", None)
    if mode != "ideal":
        options |= {"noise": settings.noise} if mode == "noisy" else {"device": settings.device}
        options["shots"] = settings.shots
        if settings.mitigation:
            options["mitigation"] = settings.mitigation
    kernel = make_kernel(settings.kernel, feature_map=settings.feature_map, **options)
    kernel.set_params(bandwidth=bandwidth, random_state=settings.seed)
    model = QuantumSVC(
        kernel, scale=settings.scale, psd=settings.psd_project, psd_epsilon=settings.psd_epsilon
    )
    return model.fit_kernel(split.X_train, split.y_train)


def _landmarks(split: Split, settings: Settings) -> np.ndarray | None:
    if settings.landmarks is None:
        return None
    return choose_landmarks(len(split.X_train), settings.landmarks, settings.seed)


def _tuning_folds(split: Split) -> InnerFolds:
    """Unshuffled unless rows repeat, and fewer if a class is small."""
    y = split.y_train
    counts = np.bincount(y)
    if counts.min() < 2:
        raise InputError("tuning needs two training rows of every class")
    groups = repeat_groups(split.X_train)
    if groups is not None:
        return group_splits(y, groups, _TUNING_FOLDS, np.random.default_rng(0))
    return list(StratifiedKFold(min(_TUNING_FOLDS, counts.min())).split(y, y))


def _bandwidth(split: Split, settings: Settings) -> float:
    wanted = settings.bandwidth
    if wanted is None:
        wanted = "auto" if settings.scale else 1.0
    model = _model("ideal", split, settings, wanted)
    is_open = settings.bandwidth in (None, "auto") and not settings.feature_map.normalises_rows
    if not settings.tune or not is_open:
        return model.kernel_.bandwidth_
    _log.info("tuning the bandwidth")
    largest = 2 if wanted == "auto" else 1
    grid = with_Cs([{"relative_bandwidth": largest * factor} for factor in _BANDWIDTHS], _CS)
    family = Family("Ideal", pipeline(model.set_params(psd=None)), grid)
    folds = _tuning_folds(split)
    best = search(family, PLAIN_ACCURACY, split.X_train, split.y_train, folds).model
    return best["model"].kernel_.bandwidth_


def _baseline(split: Split, settings: Settings) -> Part:
    """An RBF classifier, tuned over as many candidates as the quantum one, and the data."""
    scaler = StandardScaler(with_mean=settings.scale, with_std=settings.scale)
    gamma = scale_gamma(scaler.fit_transform(split.X_train))
    family = Family("RBF", pipeline(SVC(gamma=gamma), scale=scaler))
    folds: InnerFolds = ()
    if settings.tune:
        gammas = [{"model__gamma": gamma * (2 * factor) ** 2} for factor in _BANDWIDTHS]
        family = replace(family, grid=with_Cs(gammas, _CS))
        folds = _tuning_folds(split)
    model = search(family, PLAIN_ACCURACY, split.X_train, split.y_train, folds).model
    chosen = {"gamma": model["model"].gamma, "C": model["model"].C}
    metrics = _metrics(split, model.predict(split.X_train), model.predict(split.X_test)) | chosen
    metrics["scaled"] = bool(settings.scale)
    archive = io.BytesIO()
    np.savez(
        archive,
        X_train=split.X_train,
        X_test=split.X_test,
        y_train=split.y_train,
        y_test=split.y_test,
    )
    files: dict[str, Content] = {"split.npz": archive.getvalue(), "metrics_rbf.json": metrics}
    points = boundary_grid(split.X_train, split.X_test)
    if points is not None:
        files["boundary_rbf.npy"] = model.predict(points)
    return Part(chosen, files)


def _quantum(mode: str, split: Split, settings: Settings, bandwidth: float) -> Part:
    """Take the steps of `QuantumSVC.fit` one by one, and keep the matrices between them."""
    model = _model(mode, split, settings, bandwidth)
    found = evaluate(model.kernel_, model.scaled(split.X_test), _landmarks(split, settings))
    train = model.training_inputs(found.train)
    if settings.tune:
        folds = _tuning_folds(split)
        scores = validate(model, with_Cs([{}], _CS), PLAIN_ACCURACY, train, split.y_train, folds)
        model.set_params(C=_CS[scores.argmax()])
    solver = model.fit_solver(train, split.y_train).solver_
    repair = model.repair_
    test = repair.carry_over(found.test) if repair else found.test

    own_settings = {
        "noise": found.gram.provenance["noise"],
        "shots": found.gram.shots,
        "C": model.C,
        "mitigation": found.gram.provenance.get("mitigation"),
    }
    metrics = {
        **_metrics(split, solver.predict(train), solver.predict(test)),
        **found.gram.provenance,
        **own_settings,
        "forecast": forecast(model.kernel_),
        "raw_kernel": asdict(verify_kernel(found.train)),
        "psd": asdict(repair.diagnostics) if repair else None,
    }
    files: dict[str, Content] = {f"metrics_{mode}.json": metrics}
    for block, used, raw, estimate in [
        ("train", train, found.train, found.gram),
        ("test", test, found.test, found.block),
    ]:
        stem = f"{block}_kernel_{mode}"
        files[f"{stem}.npy"] = used
        if repair or model.ridge_:
            files[f"{stem}_raw.npy"] = raw
        if settings.landmarks:
            files[f"{stem}_evaluated.npy"] = estimate.values
        if "mitigation" in estimate.provenance:
            files[f"{stem}_unmitigated.npy"] = estimate.raw_values
            files[f"{stem}_stderr.npy"] = estimate.stderr
        if estimate.measurement is not None:
            files[f"{block}_counts_{mode}.json"] = estimate.counts_record()
    job_ids = []
    points = boundary_grid(split.X_train, split.X_test)
    if found.block.measurement is not None:  # a boundary would take 10,000 circuits a training row
        metrics["test_block"] = found.block.measurement.describe(*found.block.further)
        own_settings["backend"] = metrics["backend"]
        job_ids = metrics["job_ids"] + metrics["test_block"]["job_ids"]
    elif points is not None and settings.feature_map.accepts(bandwidth * model.scaled(points)):
        on_grid = found.against_training(model.scaled(points))
        on_grid = repair.carry_over(on_grid) if repair else on_grid
        files[f"boundary_{mode}.npy"] = solver.predict(on_grid)
    own_settings["psd_epsilon"] = settings.psd_epsilon if repair else None
    return Part(own_settings, files, job_ids)


def _metrics(split: Split, on_train: np.ndarray, on_test: np.ndarray) -> dict[str, Any]:
    n_train = len(on_train)
    n_test = len(on_test)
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
