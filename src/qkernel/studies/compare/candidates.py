"""What is compared: the settings, and the families of candidates that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from qkernel.checks import check_choice, check_count
from qkernel.engines.fidelity import compile_engine
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, ZMap, ZZMap, as_feature_map
from qkernel.feature_maps.named import ENTANGLEMENTS
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.kinds import KINDS, make_kernel
from qkernel.kernels.mitigation.settings import MitigationLike
from qkernel.kernels.projected import ProjectedKernel
from qkernel.models import families
from qkernel.models.families import Family, Variant, with_reps
from qkernel.models.preprocessing import Preprocessing
from qkernel.noise.resolve import Noise, resolve_noise

CANDIDATES = 30
"""Of every family. One with fewer kernels tries more values of C."""
_KERNELS = 10
_MOST_QUBITS, _MOST_NOISY_QUBITS, _MOST_CHAIN_QUBITS = 16, 8, 1000
_LARGEST_BOND = 16
_FEWER_FEATURES = "reduce them with --pca N or choose some with --features"


@dataclass(frozen=True, kw_only=True)
class Settings:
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


def classical_families(settings: Settings, *, with_fingerprints: bool) -> dict[str, Family]:
    scaled = Preprocessing(standardise=True, pca=settings.pca)
    degrees = [{"degree": d, **width} for d in (2, 3) for width in _bandwidths(_KERNELS // 2)]
    # "scale" is a narrower kernel than "auto", so RBF starts lower, to get as smooth.
    gammas = _grid(_bandwidths(_KERNELS, least=2**-2.5), settings)
    if settings.is_regression:
        Cs = _geometric(1e-4, 1e3, CANDIDATES)
        chosen = {
            "mean": families.majority(title="Mean"),
            "ridge": families.logistic(title="Ridge regression", Cs=Cs, preprocessing=scaled),
        }
    else:
        # Unlike the other kernels, x·y grows with the number of features.
        linear: dict[str, Any] = _grid([{}], settings) | {"Cs": _geometric(1e-3, 10, CANDIDATES)}
        Cs = _geometric(1e-3, 1e3, CANDIDATES)
        chosen = {
            "majority": families.majority(),
            "logistic": families.logistic(Cs=Cs, preprocessing=scaled),
            "linear": families.linear(**linear, preprocessing=scaled),
        }
    chosen["polynomial"] = families.polynomial(**_grid(degrees, settings), preprocessing=scaled)
    chosen["rbf"] = families.rbf(**gammas, preprocessing=scaled)
    if settings.train_kernel:
        chosen["rbf_trained"] = families.trained_rbf(**gammas, preprocessing=scaled)
    if with_fingerprints:
        chosen["tanimoto"] = families.tanimoto(**_grid([{}], settings))
    if settings.is_regression:
        chosen = {n: replace(f, title=f.title.replace("SVM", "SVR")) for n, f in chosen.items()}
    return chosen


def quantum_families(settings: Settings, X: np.ndarray) -> tuple[dict[str, Family], dict[str, str]]:
    """Those that can run, and by title why the others cannot. If none can, that is an error."""
    if settings.engine == "aer":
        raise InputError("the aer engine runs pair by pair, too slowly for a search; leave it out")
    for count in settings.reps or ():
        check_count("reps", count)
    chosen, errors = {}, {}
    for name, (title, kind, feature_map) in _contenders(settings, X.shape[1]).items():
        try:
            kernel, variants = _checked_kernel(kind, feature_map, settings, X)
        except (ValueError, MemoryError) as error:
            errors[title] = error
            continue
        is_amplitude = feature_map.normalises_rows
        options: dict[str, Any] = _grid(variants, settings) | {
            "preprocessing": Preprocessing(
                standardise=not is_amplitude, pca=settings.pca, centred=not is_amplitude
            ),
            "psd_epsilon": settings.psd_epsilon if settings.psd_project else None,
        }
        chosen[name] = families.quantum(title, kernel, **options)
        if settings.train_kernel:
            twin = families.quantum(f"{title}, trained", kernel, is_trained=True, **options)
            chosen[f"{name}_trained"] = twin
    if not chosen:
        raise next(iter(errors.values()))
    return chosen, {t: str(error).removesuffix("; leave it out") for t, error in errors.items()}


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
        maps = {"custom": (projected := as_feature_map(settings.feature_map))}
    every = {name: (_title(one), "fidelity", one) for name, one in maps.items()}
    every["projected"] = f"Projected {_title(projected)}", "projected", projected
    return {name: contender for name, contender in every.items() if contender[1] in kinds}


def _title(feature_map: FeatureMap) -> str:
    pattern = getattr(feature_map, "entanglement", None)
    kind = type(feature_map).__name__.removesuffix("Map")
    return f"{kind} map" + (f", {pattern}" if isinstance(pattern, str) else "")


def _checked_kernel(
    kind: str, feature_map: FeatureMap, settings: Settings, X: np.ndarray
) -> tuple[QuantumKernel, list[Variant]]:
    """A family's template and variants. Mistakes in the settings show here, before any work."""
    kernel = make_kernel(
        kind,
        feature_map=feature_map,
        noise=settings.noise,
        shots=settings.shots,
        random_state=settings.seed,
        n_jobs=1,  # the folds have the threads
        engine=settings.engine,
        max_bond=settings.max_bond,
        **{} if settings.mitigation is None else {"mitigation": settings.mitigation},
    )
    if isinstance(pattern := getattr(feature_map, "entanglement", None), str):
        check_choice("entanglement", pattern, ENTANGLEMENTS)  # or the width would get the blame
    reps = settings.reps or ((1, 2) if settings.feature_map is None else ())
    has_depth = hasattr(feature_map, "reps") or hasattr(feature_map, "layers")
    depths: list[dict[str, Any]] = [{"reps": n} for n in reps if has_depth] or [{}]
    width = settings.pca or X.shape[1]
    for depth in depths:
        deep = with_reps(feature_map, depth.get("reps"))
        qubits = _checked_qubits(kind, deep, width, settings)
        try:
            trial = clone(kernel).set_params(feature_map=deep, bandwidth=settings.bandwidth)
            trial.fit(np.ones((1, width)))
        except MemoryError as error:
            raise MemoryError(f"{qubits} qubits do not fit in memory; {_FEWER_FEATURES}") from error
    if feature_map.normalises_rows and not (is_used := X.any(axis=1)).all():
        raise InputError(
            f"data row {is_used.argmin() + 1} is all zeros, which amplitude encoding cannot "
            "normalise; remove it, or add a constant column"
        )
    widths = _widths(kernel, settings, max(3, _KERNELS // len(depths)))
    return kernel, [{**depth, **one} for depth in depths for one in widths]


def _checked_qubits(kind: str, feature_map: FeatureMap, width: int, settings: Settings) -> int:
    most = settings.max_qubits or (_MOST_QUBITS if settings.noise is None else _MOST_NOISY_QUBITS)
    try:
        qubits = feature_map.n_qubits(width)
        # Chains have a limit of their own. Beyond it, even laying one out takes seconds.
        if qubits > _MOST_CHAIN_QUBITS or (
            qubits > most and _is_small_chain(kind, feature_map, width, settings)
        ):
            most = max(most, _MOST_CHAIN_QUBITS)
        if qubits > most:
            raise InputError(
                f"{width} features need {qubits} qubits, and above {most} a search with this "
                "kernel is very slow (--max-qubits raises the limit)"
            )
    except ValueError as error:
        raise InputError(f"{error}; {_FEWER_FEATURES}") from error
    return qubits


def _is_small_chain(kind: str, feature_map: FeatureMap, width: int, settings: Settings) -> bool:
    """Whether it runs as matrix product states whose cost grows only in step with the width."""
    noise = None if settings.noise is None else resolve_noise(settings.noise)
    if settings.engine not in ("auto", "mps") or (noise and kind == "projected"):
        return False
    try:
        engine = compile_engine(feature_map, width, noise, "mps", settings.max_bond)
    except ValueError:  # its bonds would explode
        return False
    return engine.details["bond"] <= (settings.max_bond or _LARGEST_BOND)


def _widths(kernel: QuantumKernel, settings: Settings, count: int) -> list[Variant]:
    """What makes a kernel smoother or sharper: its bandwidth, and a projected one's gamma."""
    fixed: Variant | None = None
    if as_feature_map(kernel.feature_map).normalises_rows:
        fixed = {}
    elif settings.bandwidth == "auto":
        fixed = {"relative_bandwidth": 1.0}
    elif settings.bandwidth is not None:
        fixed = {"bandwidth": settings.bandwidth}
    if not isinstance(kernel, ProjectedKernel):
        return _bandwidths(count) if fixed is None else [fixed]
    if fixed is not None:
        return [{**fixed, "gamma": gamma} for gamma in _geometric(0.03, 30, count)]
    # The two take turns. For near rows, a factor on the bandwidth is its square on gamma.
    return [
        {"relative_bandwidth": 1.0, "gamma": round(kernel.gamma * factor**2, 2)}
        if place % 2
        else {"relative_bandwidth": factor, "gamma": kernel.gamma}
        for place, factor in enumerate(_geometric(1 / 4, 4, count))
    ]


def _bandwidths(count: int, least: float = 1 / 4) -> list[Variant]:
    return [{"relative_bandwidth": factor} for factor in _geometric(least, 4, count)]


def _grid(variants: Sequence[Variant], settings: Settings) -> dict[str, Any]:
    count = max(3, CANDIDATES // len(variants))
    most = 30 if settings.is_regression else 100
    return {
        "variants": variants,
        "Cs": _geometric(most / 100 if count == 3 else 0.01, most, count),
        "landmarks": settings.landmarks,
        "seed": settings.seed,
    }


def _geometric(low: float, high: float, count: int) -> list[float]:
    return [float(f"{value:.3g}") for value in np.geomspace(low, high, count)]
