"""What is compared: the settings, and the families of candidates that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from qkernel.feature_maps import FeatureMap, ZMap, ZZMap, as_feature_map
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.models import families
from qkernel.models.families import Family, Variant
from qkernel.models.preprocessing import Preprocessing
from qkernel.noise.resolve import Noise

CANDIDATES = 30
"""Of every family. One with fewer kernels tries more values of C."""
_KERNELS = 10
_MOST_QUBITS, _MOST_NOISY_QUBITS = 16, 8


@dataclass(frozen=True, kw_only=True)
class Settings:
    feature_map: FeatureMap | None = None
    """If unset, the ZZ map with full and with linear entanglement, and the Z map."""
    reps: Sequence[int] | None = None
    """The repetitions to try. If unset, 1 and 2, or those of the given map."""
    bandwidth: float | Literal["auto"] | None = None
    """Tuned if unset."""
    pca: int | None = None
    noise: "Noise | None" = None
    shots: int | None = None
    psd_project: bool = False
    psd_epsilon: float = 1e-10
    folds: int = 5
    repeats: int = 1
    max_qubits: int | None = None
    """Wider maps are refused. If unset, 16, or 8 with noise."""
    seed: int = 42


def classical_families(settings: Settings, *, with_fingerprints: bool) -> dict[str, Family]:
    scaled = Preprocessing(standardise=True, pca=settings.pca)
    degrees = [{"degree": d, **width} for d in (2, 3) for width in _bandwidths(_KERNELS // 2)]
    # Unlike the other kernels, x·y grows with the number of features.
    linear_Cs = _geometric(1e-3, 10, CANDIDATES)
    # "scale" is a narrower kernel than "auto", so RBF starts lower, to get as smooth.
    gammas = _bandwidths(_KERNELS, least=2**-2.5)
    chosen = {
        "majority": families.majority(),
        "logistic": families.logistic(Cs=_geometric(1e-3, 1e3, CANDIDATES), preprocessing=scaled),
        "linear": families.linear(Cs=linear_Cs, preprocessing=scaled),
        "polynomial": families.polynomial(**_grid(degrees), preprocessing=scaled),
        "rbf": families.rbf(**_grid(gammas), preprocessing=scaled),
    }
    return chosen | ({"tanimoto": families.tanimoto(**_grid([{}]))} if with_fingerprints else {})


def quantum_families(settings: Settings, X: np.ndarray) -> dict[str, Family]:
    """Mistakes in the settings show here, before any work."""
    width = settings.pca or X.shape[1]
    if settings.feature_map is None:
        maps, reps = _default_maps(width), settings.reps or (1, 2)
    else:
        feature_map = as_feature_map(settings.feature_map)
        maps, reps = {"custom": (_title(feature_map), feature_map)}, settings.reps or ()
    return {
        name: _quantum_family(title, feature_map, reps, settings, X)
        for name, (title, feature_map) in maps.items()
    }


def _default_maps(width: int) -> dict[str, tuple[str, FeatureMap]]:
    maps = {
        "z": ("Z map", ZMap()),
        "zz_linear": ("ZZ map, linear", ZZMap(entanglement="linear")),
        "zz_full": ("ZZ map, full", ZZMap()),
    }
    return dict(list(maps.items())[:width])  # on one or two qubits, the later ones are the same


def _title(feature_map: FeatureMap) -> str:
    pattern = getattr(feature_map, "entanglement", None)
    kind = type(feature_map).__name__.removesuffix("Map")
    return f"{kind} map" + (f", {pattern}" if isinstance(pattern, str) else "")


def _quantum_family(
    title: str, feature_map: FeatureMap, reps: Sequence[int], settings: Settings, X: np.ndarray
) -> Family:
    is_amplitude = feature_map.normalises_rows
    depths: list[dict[str, Any]] = [{"reps": n} for n in reps if hasattr(feature_map, "reps")]
    depths = depths or [{}]
    widths: list[Variant]
    if is_amplitude:
        widths = [{}]
    elif settings.bandwidth is None:
        widths = _bandwidths(max(3, _KERNELS // len(depths)))
    elif settings.bandwidth == "auto":
        widths = [{"relative_bandwidth": 1.0}]
    else:
        widths = [{"bandwidth": settings.bandwidth}]
    kernel = FidelityKernel(
        feature_map,
        noise=settings.noise,
        shots=settings.shots,
        random_state=settings.seed,
        n_jobs=1,  # the folds have the threads
    )
    _check_kernel(kernel, depths, settings, X)
    return families.quantum(
        title,
        kernel,
        **_grid([{**depth, **width} for depth in depths for width in widths]),
        preprocessing=Preprocessing(
            standardise=not is_amplitude, pca=settings.pca, centred=not is_amplitude
        ),
        psd_epsilon=settings.psd_epsilon if settings.psd_project else None,
    )


def _check_kernel(
    kernel: FidelityKernel, depths: list[dict[str, Any]], settings: Settings, X: np.ndarray
) -> None:
    feature_map, width = as_feature_map(kernel.feature_map), settings.pca or X.shape[1]
    most = settings.max_qubits or (_MOST_QUBITS if settings.noise is None else _MOST_NOISY_QUBITS)
    way_out = "reduce them with --pca N or choose some with --features"
    try:
        if (qubits := feature_map.n_qubits(width)) > most:
            raise ValueError(
                f"{width} features need {qubits} qubits, and above {most} a search is very slow "
                "(--max-qubits raises the limit)"
            )
    except ValueError as error:
        raise ValueError(f"{error}; {way_out}") from error
    try:
        for depth in depths:
            trial = clone(kernel).set_params(feature_map=clone(feature_map).set_params(**depth))
            trial.set_params(bandwidth=settings.bandwidth).fit(np.ones((1, width)))
    except MemoryError as error:
        raise MemoryError(f"{qubits} qubits do not fit in memory; {way_out}") from error
    if feature_map.normalises_rows and not (is_used := X.any(axis=1)).all():
        raise ValueError(
            f"data row {is_used.argmin() + 1} is all zeros, which amplitude encoding cannot "
            "normalise; remove it, or add a constant column"
        )


def _bandwidths(count: int, least: float = 1 / 4) -> list[Variant]:
    return [{"relative_bandwidth": factor} for factor in _geometric(least, 4, count)]


def _grid(variants: Sequence[Variant]) -> dict[str, Any]:
    count = max(3, CANDIDATES // len(variants))
    return {"variants": variants, "Cs": _geometric(1 if count == 3 else 0.01, 100, count)}


def _geometric(low: float, high: float, count: int) -> list[float]:
    return [float(f"{value:.3g}") for value in np.geomspace(low, high, count)]
