"""The fidelity kernel."""

import secrets
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from qkernel.checks import check_count, check_positive
from qkernel.engines.fidelity import Engine, compile_engine, probabilities
from qkernel.engines.resources import thread_count
from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.bandwidth import find_bandwidth
from qkernel.kernels.diagnostics import warn_if_drowned
from qkernel.kernels.shots import sample_in_place
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.storage import content_hash


@dataclass(frozen=True)
class KernelEstimate:
    """A kernel matrix with its uncertainty and origin."""

    values: np.ndarray
    raw_values: np.ndarray
    """The probabilities or frequencies, before any correction."""
    shots: int | None
    provenance: dict[str, Any]

    @property
    def stderr(self) -> np.ndarray:
        """The binomial standard error √(k(1 − k)/shots) of each entry; 0 without shots."""
        if self.shots is None:
            return np.zeros_like(self.values)
        return np.sqrt(self.raw_values * (1 - self.raw_values) / self.shots)


class FidelityKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """k(x, y): the probability of reading all zeros after U(x), then U(y)†.

    Without noise that is |⟨ψ(y)|ψ(x)⟩|². `kernel(X)` gives the Gram matrix, (n, n), and
    `kernel(X_test, X)` a cross block, (m, n). As a transformer it maps rows to their kernel
    values against the rows that it was fitted on.

    Args:
        feature_map: A map or a parameterised circuit; `ZZMap()` if unset.
        bandwidth: The map encodes `bandwidth * x`. Unset is 1, and `"auto"` is found by `fit`.
        noise: Noise to simulate: a `NoiseProfile`, an Aer `NoiseModel`, a Qiskit backend, or a
            name such as `"brisbane"` or `"fake_fez"`. Nothing is submitted anywhere.
        shots: Samples per entry; exact probabilities if unset.
        random_state: The seed of the shots.
        n_jobs: Threads. If unset, every core that `OMP_NUM_THREADS` and its like allow.
        max_memory: Bytes for states, beside the result; half of what is free if unset.

    >>> from qkernel import AngleMap, FidelityKernel
    >>> FidelityKernel(AngleMap())([[0.0], [1.0]]).round(3)
    array([[1.  , 0.77],
           [0.77, 1.  ]])
    """

    def __init__(
        self,
        feature_map: FeatureMap | QuantumCircuit | None = None,
        *,
        bandwidth: float | Literal["auto"] | None = None,
        noise: "Noise | None" = None,
        shots: int | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        max_memory: int | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.bandwidth = bandwidth
        self.noise = noise
        self.shots = shots
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_memory = max_memory

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        return self.estimate(X, Y).values

    def estimate(self, X: ArrayLike, Y: ArrayLike | None = None) -> KernelEstimate:
        """What calling the kernel gives, with standard errors and provenance."""
        _check_same_columns(X, Y)
        return self._estimate(_as_rows(X, "X"), None if Y is None else _as_rows(Y, "Y"))

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Remember the rows, and find an `"auto"` bandwidth by exact simulation."""
        rows = validate_data(self, X, dtype=np.float64, order="C", copy=True)
        feature_map = as_feature_map(self.feature_map)
        self._engine(rows.shape[1])  # a mistake in the settings shows now, not at first use
        if self._wants_auto(feature_map):
            exact = compile_engine(feature_map, rows.shape[1], None)
            self.bandwidth_ = find_bandwidth(lambda X: self._probabilities(exact, X, None), rows)
        else:
            self.bandwidth_ = self._bandwidth()
        self.X_fit_ = rows
        self._n_features_out = len(rows)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The cross block of `X` against the fitted rows."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return self._estimate(rows, self.X_fit_).values

    def fit_transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        """The Gram matrix, `fit(X)(X)`."""
        return self.fit(X)._estimate(self.X_fit_, None).values

    def _estimate(self, X: np.ndarray, Y: np.ndarray | None) -> KernelEstimate:
        if Y is not None and X.shape[1] != Y.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but Y has {Y.shape[1]}")
        bandwidth = self._bandwidth()
        engine, provenance = self._engine(X.shape[1])
        if bandwidth != 1:
            X, Y = bandwidth * X, None if Y is None else bandwidth * Y
        seed = None if self.shots is None else _draw_seed(self.random_state)
        values = self._probabilities(engine, X, Y)
        if self.shots is not None and seed is not None:
            sample_in_place(
                values,
                self.shots,
                seed=seed,
                block=content_hash(engine.key, provenance["noise"], X, Y),
                is_gram=Y is None,
                n_threads=thread_count(self.n_jobs),
            )
            if Y is None:
                warn_if_drowned(values, self.shots)
        provenance |= {"bandwidth": bandwidth, "seed": seed}
        return KernelEstimate(values, values, self.shots, provenance)

    def _engine(self, n_features: int) -> tuple[Engine, dict[str, Any]]:
        for name in ("shots", "max_memory"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        noise = None if self.noise is None else resolve_noise(self.noise)
        engine = compile_engine(as_feature_map(self.feature_map), n_features, noise)
        return engine, {**engine.details, "noise": noise and dict(noise.description)}

    def _probabilities(self, engine: Engine, X: np.ndarray, Y: np.ndarray | None) -> np.ndarray:
        return probabilities(
            engine,
            as_feature_map(self.feature_map),
            X,
            Y,
            n_threads=thread_count(self.n_jobs),
            max_memory=self.max_memory,
        )

    def _wants_auto(self, feature_map: FeatureMap) -> bool:
        return self.bandwidth == "auto" and not feature_map.normalises_rows

    def _bandwidth(self) -> float:
        feature_map = as_feature_map(self.feature_map)
        if self._wants_auto(feature_map):
            if not hasattr(self, "bandwidth_"):
                raise NotFittedError("bandwidth='auto' is found by fit: call kernel.fit(X) first")
            return self.bandwidth_
        if self.bandwidth is None or self.bandwidth == "auto":
            return 1.0
        if isinstance(self.bandwidth, str):
            raise ValueError(f"bandwidth must be a number or 'auto', got {self.bandwidth!r}")
        bandwidth = check_positive("bandwidth", self.bandwidth)
        return 1.0 if feature_map.normalises_rows else bandwidth


def _as_rows(X: Any, name: str) -> np.ndarray:
    is_clean = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size
    if is_clean and np.isfinite(X).all():  # check_array takes as long as a small kernel
        return np.ascontiguousarray(X)
    return check_array(X, dtype=np.float64, order="C", input_name=name)


def _check_same_columns(X: Any, Y: Any) -> None:
    if hasattr(X, "columns") and hasattr(Y, "columns") and list(X.columns) != list(Y.columns):
        raise ValueError(
            "X and Y must have the same columns in the same order, "
            f"got {list(X.columns)} and {list(Y.columns)}"
        )


def _draw_seed(random_state: int | np.random.Generator | np.random.RandomState | None) -> int:
    if random_state is None:
        return secrets.randbits(63)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(7))
    return check_count("random_state", random_state, least=0, most=np.inf)
