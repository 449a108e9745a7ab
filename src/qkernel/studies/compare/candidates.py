"""The quantum families that follow from the settings."""

import numpy as np
from sklearn.base import clone

from qkernel.checks import check_choice, check_count
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, ZMap, ZZMap, as_feature_map
from qkernel.feature_maps.named import ENTANGLEMENTS
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.kinds import KINDS, make_kernel
from qkernel.kernels.projected import ProjectedKernel
from qkernel.models.families import Candidate, Family, pipeline
from qkernel.models.scaling import can_standardise
from qkernel.models.training import TrainedKernel
from qkernel.studies.compare.grids import (
    AS_GIVEN,
    TRAINING_BATCH,
    TRAINING_STEPS,
    bandwidths,
    geometric,
    grid,
    machine,
    preprocessing,
    tries_rows_as_given,
)
from qkernel.studies.compare.settings import Settings

_LEARNING_RATE = 0.15
_MOST_QUBITS = 16
_MOST_NOISY_QUBITS = 8
_MOST_CHAIN_QUBITS = 1000
_LARGEST_BOND = 16
_FEWER_FEATURES = "reduce them with `pca` or choose some with `features`"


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
    model = machine(kernel, settings, settings.landmarks)
    model.set_params(psd=settings.psd_project or None, psd_epsilon=settings.psd_epsilon)
    path = "model__kernel__"
    if is_trained:
        title += ", trained"
        path = "model__kernel__kernel__"
        model.kernel = TrainedKernel(
            kernel,
            max_iter=TRAINING_STEPS,
            batch_size=TRAINING_BATCH,
            learning_rate=_LEARNING_RATE,
            random_state=settings.seed,
        )
    feature_map = as_feature_map(kernel.feature_map)
    depths = [
        {f"{path}feature_map__{name}": value for name, value in depth.items()}
        for depth in _depths(feature_map, settings)
    ]
    widths = _widths(kernel, settings, settings.n_kernels // len(depths))
    variants: list[Candidate] = [depth | width for depth in depths for width in widths]

    n_inputs = settings.pca or n_features
    is_free = can_standardise(kernel, n_inputs)
    standardise = is_free and settings.scale in ("auto", True)
    is_new = standardise or settings.bandwidth is None
    # A weight on each feature could only detune angles, which the untrained twin has as they are.
    would_detune = is_trained and not len(feature_map.weight_values(n_inputs))
    if is_free and is_new and tries_rows_as_given(settings) and not would_detune:
        as_given = {**AS_GIVEN, f"{path}bandwidth": settings.bandwidth or 1.0}
        variants += [depth | as_given for depth in depths]
    steps = preprocessing(settings, standardise=standardise, centre=is_free)
    return Family(title, pipeline(model, **steps), grid(variants, settings))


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
        bandwidth=settings.bandwidth or "auto",
        noise=settings.noise,
        shots=settings.shots,
        random_state=settings.seed,
        n_jobs=1,  # the folds have the threads
        engine=settings.engine,
        max_bond=settings.max_bond,
        bit_flips=settings.bit_flips,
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
        return bandwidths(count) if is_tuned else [{}]
    if not is_tuned:
        return [{"gamma": gamma} for gamma in geometric(0.03, 30, count)]
    # The two take turns. For near rows, a factor on the bandwidth is its square on gamma.
    return [
        {"relative_bandwidth": 1.0, "gamma": round(kernel.gamma * factor**2, 2)}
        if place % 2
        else {"relative_bandwidth": factor, "gamma": kernel.gamma}
        for place, factor in enumerate(geometric(1 / 4, 4, count))
    ]
