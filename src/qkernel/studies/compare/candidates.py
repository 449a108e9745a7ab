"""What is compared: the settings, and the families of candidates that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from qkernel.checks import check_choice, check_count
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, ZMap, ZZMap, as_feature_map
from qkernel.feature_maps.named import ENTANGLEMENTS
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.kinds import KINDS, make_kernel
from qkernel.kernels.mitigation.settings import MitigationLike
from qkernel.kernels.projected import ProjectedKernel
from qkernel.models.classical import ClassicalKernel, TrainedRBF
from qkernel.models.families import Candidate, Family, pipeline, with_Cs
from qkernel.models.machine import Kernel, KernelMachine
from qkernel.models.scaling import can_standardise
from qkernel.models.svc import QuantumSVC
from qkernel.models.svr import QuantumSVR
from qkernel.models.training import TrainedKernel
from qkernel.noise.resolve import Noise

TRAINING_STEPS = 40
TRAINING_BATCH = 48
_LEARNING_RATE = 0.15
_KERNELS = 10
_CS_PER_KERNEL = 3
_FEWEST_BANDWIDTHS = 3
_MOST_QUBITS = 16
_MOST_NOISY_QUBITS = 8
_MOST_CHAIN_QUBITS = 1000
_LARGEST_BOND = 16
_FEWER_FEATURES = "reduce them with `pca` or choose some with `features`"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How `compare` runs. The fields are the flags of `qke compare`.

    >>> Settings(task="regression", pca=4).is_regression
    True
    """

    task: Literal["classification", "regression"] | None = None
    """If unset, classification, and a target that looks continuous is refused."""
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
    psd_project: bool = False
    psd_epsilon: float = 1e-10
    folds: int = 5
    repeats: int = 1
    max_qubits: int | None = None
    """Wider maps run only as small matrix product states. If unset, 16, or 8 with noise."""
    engine: str = "auto"
    max_bond: int | None = None
    landmarks: int | None = None
    """If set, every kernel is evaluated against only this many training rows, the same for all."""
    seed: int = 42

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def n_kernels(self) -> int:
        """Of every family. One with fewer kernels tries more values of C."""
        return max(_KERNELS, _FEWEST_BANDWIDTHS * len(self.reps or ()))


def classical_families(settings: Settings, *, with_fingerprints: bool) -> dict[str, Family]:
    steps = _preprocessing(settings, standardise=True)
    count = _CS_PER_KERNEL * settings.n_kernels
    svm = "SVR" if settings.is_regression else "SVM"

    def on_kernel(title: str, kernel: Kernel, grid: list[Candidate]) -> Family:
        return Family(title, pipeline(_machine(kernel, settings), **steps), grid)

    if settings.is_regression:
        penalties = [{"model__alpha": 1 / C} for C in geometric(1e-4, 1e3, count)]
        chosen = {
            "mean": Family("Mean", pipeline(DummyRegressor())),
            "ridge": Family("Ridge regression", pipeline(Ridge(), **steps), penalties),
        }
    else:
        logistic = with_Cs([{}], geometric(1e-3, 1e3, count))
        # Unlike the other kernels, x·y grows with the number of features.
        linear = with_Cs([{}], geometric(1e-3, 10, count))
        chosen = {
            "majority": Family("Majority class", pipeline(DummyClassifier())),
            "logistic": Family(
                "Logistic regression", pipeline(logistic_model(), **steps), logistic
            ),
            "linear": on_kernel("Linear SVM", ClassicalKernel("linear"), linear),
        }
    widths = _bandwidths(-(-settings.n_kernels // 2))
    degrees = [{"model__kernel__degree": degree, **one} for degree in (2, 3) for one in widths]
    polynomial = ClassicalKernel("polynomial")
    chosen["polynomial"] = on_kernel(f"Polynomial {svm}", polynomial, _grid(degrees, settings))
    # "scale" is a narrower kernel than "auto", so RBF starts lower, to get as smooth.
    gammas = _grid(_bandwidths(settings.n_kernels, least=2**-2.5), settings)
    chosen["rbf"] = on_kernel(f"RBF {svm}", ClassicalKernel("rbf"), gammas)
    if settings.train_kernel:
        chosen["rbf_trained"] = on_kernel(f"RBF {svm}, trained", TrainedRBF(TRAINING_STEPS), gammas)
    if with_fingerprints:
        model = pipeline(_machine(ClassicalKernel("tanimoto"), settings))
        grid = _grid([{}], settings)
        chosen["tanimoto"] = Family(f"Morgan/Tanimoto {svm}", model, grid, "fingerprints")
    return chosen


def logistic_model() -> LogisticRegression:
    """With balanced classes. In a search, each C starts from the answer for the one before."""
    return LogisticRegression(class_weight="balanced", max_iter=10_000, warm_start=True)


def quantum_families(settings: Settings, X: np.ndarray) -> tuple[dict[str, Family], dict[str, str]]:
    """Those that can run, and by title why the others cannot. If none can, that is an error."""
    if settings.engine == "aer":
        raise InputError("the aer engine runs pair by pair, too slowly for a search; leave it out")
    for count in settings.reps or ():
        check_count("reps", count)
    chosen = {}
    errors: dict[str, Exception] = {}
    for name, (title, kind, feature_map) in _contenders(settings, X.shape[1]).items():
        try:
            kernel = _checked_kernel(kind, feature_map, settings, X)
        except (InputError, MemoryError) as error:
            errors[title] = error
            continue
        chosen[name] = _quantum_family(title, kernel, settings, X.shape[1], is_trained=False)
        if settings.train_kernel:
            twin = _quantum_family(title, kernel, settings, X.shape[1], is_trained=True)
            chosen[f"{name}_trained"] = twin
    if not chosen:
        raise next(iter(errors.values()))
    return chosen, {t: str(error).removesuffix("; leave it out") for t, error in errors.items()}


def _quantum_family(
    title: str, kernel: QuantumKernel, settings: Settings, n_features: int, *, is_trained: bool
) -> Family:
    model = _machine(kernel, settings)
    model.set_params(psd=settings.psd_project, psd_epsilon=settings.psd_epsilon)
    path = "model__kernel__feature_map__"
    if is_trained:
        title += ", trained"
        path = "model__kernel__kernel__feature_map__"
        model.kernel = TrainedKernel(
            kernel,
            max_iter=TRAINING_STEPS,
            batch_size=TRAINING_BATCH,
            learning_rate=_LEARNING_RATE,
            random_state=settings.seed,
        )
    depths = _depths(as_feature_map(kernel.feature_map), settings)
    widths = _widths(kernel, settings, settings.n_kernels // len(depths))
    variants = [
        {path + name: value for name, value in depth.items()} | width
        for depth in depths
        for width in widths
    ]
    standardise = can_standardise(kernel, settings.pca or n_features)
    steps = _preprocessing(settings, standardise=standardise)
    return Family(title, pipeline(model, **steps), _grid(variants, settings))


def _machine(kernel: Kernel, settings: Settings) -> KernelMachine:
    """It leaves the features to `_preprocessing`, as principal components must keep their sizes."""
    shared: dict[str, Any] = {"n_landmarks": settings.landmarks, "random_state": settings.seed}
    if settings.is_regression:
        return QuantumSVR(kernel, scale="target", **shared)
    return QuantumSVC(kernel, scale=False, class_weight="balanced", break_ties=True, **shared)


def _preprocessing(settings: Settings, *, standardise: bool) -> dict[str, Any]:
    steps = {"scale": StandardScaler() if standardise else None}
    if settings.pca is not None:
        # Amplitude encoding needs the origin to stay where it is.
        solver = PCA if standardise else TruncatedSVD
        steps["pca"] = solver(settings.pca, random_state=0)
    return steps


def _contenders(settings: Settings, n_features: int) -> dict[str, tuple[str, str, FeatureMap]]:
    """Each one's title, kind of kernel and map."""
    kinds = KINDS if settings.kernel is None else [check_choice("kernel", settings.kernel, KINDS)]
    maps: dict[str, FeatureMap]
    if settings.feature_map is None:
        maps = {"z": ZMap(), "zz_linear": ZZMap(entanglement="linear"), "zz_full": ZZMap()}
        # On one or two qubits, the later ones are the same.
        maps = dict(list(maps.items())[: settings.pca or n_features])
        projected = maps.get("zz_linear", maps["z"])
    else:
        projected = as_feature_map(settings.feature_map)
        maps = {"custom": projected}
    every = {name: (_title(one), "fidelity", one) for name, one in maps.items()}
    every["projected"] = f"Projected {_title(projected)}", "projected", projected
    return {name: contender for name, contender in every.items() if contender[1] in kinds}


def _title(feature_map: FeatureMap) -> str:
    pattern = getattr(feature_map, "entanglement", None)
    kind = type(feature_map).__name__.removesuffix("Map")
    return f"{kind} map" + (f", {pattern}" if isinstance(pattern, str) else "")


def _checked_kernel(
    kind: str, feature_map: FeatureMap, settings: Settings, X: np.ndarray
) -> QuantumKernel:
    """The kernel that a family's candidates vary. Mistakes show here, before any work."""
    options = {} if settings.mitigation is None else {"mitigation": settings.mitigation}
    kernel = make_kernel(
        kind,
        feature_map=feature_map,
        bandwidth=settings.bandwidth,
        noise=settings.noise,
        shots=settings.shots,
        random_state=settings.seed,
        n_jobs=1,  # the folds have the threads
        engine=settings.engine,
        max_bond=settings.max_bond,
        **options,
    )
    pattern = getattr(feature_map, "entanglement", None)
    if isinstance(pattern, str):
        check_choice("entanglement", pattern, ENTANGLEMENTS)  # or the width would get the blame
    width = settings.pca or X.shape[1]
    for depth in _depths(feature_map, settings):
        deep = clone(kernel).set_params(feature_map=clone(feature_map).set_params(**depth))
        qubits = _checked_qubits(deep, width, settings)
        try:
            deep.fit(np.ones((1, width)))
        except MemoryError as error:
            raise MemoryError(f"{qubits} qubits do not fit in memory; {_FEWER_FEATURES}") from error
    if settings.pca is not None and feature_map.has_limited_domain(width):
        raise InputError(
            "principal components would leave the domain of this map's arccos, arcsin, root or "
            "logarithm; choose columns with `features` in place of `pca`"
        )
    is_zero = ~X.any(axis=1)
    if feature_map.normalises_rows and is_zero.any():
        raise InputError(
            f"data row {is_zero.argmax() + 1} is all zeros, which amplitude encoding cannot "
            "normalise; remove it, or add a constant column"
        )
    return kernel


def _checked_qubits(kernel: QuantumKernel, width: int, settings: Settings) -> int:
    most = settings.max_qubits or (_MOST_QUBITS if settings.noise is None else _MOST_NOISY_QUBITS)
    try:
        qubits = as_feature_map(kernel.feature_map).n_qubits(width)
    except InputError as error:
        raise InputError(f"{error}; {_FEWER_FEATURES}") from error
    # Chains have a limit of their own. Beyond it, even laying one out takes seconds.
    if qubits > _MOST_CHAIN_QUBITS or (qubits > most and _is_small_chain(kernel, width)):
        most = max(most, _MOST_CHAIN_QUBITS)
    if qubits > most:
        raise InputError(
            f"{width} features need {qubits} qubits, and above {most} a search with this kernel "
            f"is very slow (`max_qubits` raises the limit); {_FEWER_FEATURES}"
        )
    return qubits


def _is_small_chain(kernel: QuantumKernel, width: int) -> bool:
    """Whether it runs as matrix product states whose cost grows only in step with the width."""
    chain = clone(kernel).set_params(engine="mps") if kernel.engine == "auto" else kernel
    try:
        bond = chain.simulation_cost(width).bond
    except (InputError, MemoryError):  # its bonds would explode
        return False
    return bond is not None and bond <= (chain.get_params()["max_bond"] or _LARGEST_BOND)


def _depths(feature_map: FeatureMap, settings: Settings) -> list[dict[str, int]]:
    """The map's arguments for each number of repetitions or layers, if it has either."""
    reps = settings.reps or ((1, 2) if settings.feature_map is None else ())
    names = {"reps", "layers"} & feature_map.get_params(deep=False).keys()
    return [dict.fromkeys(names, count) for count in reps if names] or [{}]


def _widths(kernel: QuantumKernel, settings: Settings, count: int) -> list[dict[str, float]]:
    """What makes a kernel smoother or sharper: its bandwidth, and a projected one's gamma."""
    has_bandwidth = not as_feature_map(kernel.feature_map).normalises_rows
    is_tuned = has_bandwidth and settings.bandwidth is None
    if not isinstance(kernel, ProjectedKernel):
        return _bandwidths(count) if is_tuned else [{}]
    if not is_tuned:
        return [{"gamma": gamma} for gamma in geometric(0.03, 30, count)]
    # The two take turns. For near rows, a factor on the bandwidth is its square on gamma.
    return [
        {"relative_bandwidth": 1.0, "gamma": round(kernel.gamma * factor**2, 2)}
        if place % 2
        else {"relative_bandwidth": factor, "gamma": kernel.gamma}
        for place, factor in enumerate(geometric(1 / 4, 4, count))
    ]


def _bandwidths(count: int, least: float = 1 / 4) -> list[dict[str, float]]:
    return [{"relative_bandwidth": factor} for factor in geometric(least, 4, count)]


def _grid(variants: Sequence[Candidate], settings: Settings) -> list[Candidate]:
    count = max(_CS_PER_KERNEL, _CS_PER_KERNEL * settings.n_kernels // len(variants))
    most = 30 if settings.is_regression else 100
    least = most / 100 if count == _CS_PER_KERNEL else 0.01
    return with_Cs(variants, geometric(least, most, count))


def geometric(low: float, high: float, count: int) -> list[float]:
    """Evenly spaced on a logarithmic scale, to three digits."""
    return [float(f"{value:.3g}") for value in np.geomspace(low, high, count)]
