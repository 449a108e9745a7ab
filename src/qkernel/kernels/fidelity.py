"""The fidelity kernel."""

import secrets
from typing import TYPE_CHECKING, Any, Literal, Self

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
from qkernel.kernels.estimate import KernelEstimate
from qkernel.kernels.measured import (
    DEFAULT_SHOTS,
    DryRun,
    entry_numbers,
    pair_request,
    predict_diagonal,
)
from qkernel.kernels.shots import sample_in_place
from qkernel.noise.backends import Calibration, is_ibm_backend
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qkernel.devices.device import Device
    from qkernel.devices.request import Request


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
        device: A `Device` that measures a circuit for each entry, in place of `noise`.
        shots: Samples per entry. If unset, exact probabilities, or 1024 on a device.
        random_state: The seed of simulated shots.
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
        device: "Device | None" = None,
        shots: int | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        max_memory: int | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.bandwidth = bandwidth
        self.noise = noise
        self.device = device
        self.shots = shots
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_memory = max_memory

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        return self.estimate(X, Y).values

    def estimate(self, X: ArrayLike, Y: ArrayLike | None = None) -> KernelEstimate:
        """What calling the kernel gives, with standard errors and provenance."""
        return self._estimate(*_as_blocks(X, Y))

    def dry_run(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, with_gram: bool = False
    ) -> DryRun:
        """What `kernel(X, Y)` would cost on the device, and `with_gram` `kernel(Y)` too.

        Nothing is sent, and no account is needed.
        """
        device, shots, requests = self._device_order(X, Y, with_gram)
        rows = self._bandwidth() * _as_rows(X, "X")
        diagonal = predict_diagonal(as_feature_map(self.feature_map), rows, device.noise_source())
        return DryRun(device.cost(requests, shots), *diagonal)

    def prefetch(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, with_gram: bool = False
    ) -> None:
        """Measure what `dry_run` prices, with one budget check and one wait in the queue.

        The calls that follow are then free.
        """
        device, shots, requests = self._device_order(X, Y, with_gram)
        device.measure(requests, shots, _draw_seed(self.random_state))

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Remember the rows, and find an `"auto"` bandwidth by exact simulation."""
        rows = validate_data(self, X, dtype=np.float64, order="C", copy=True)
        feature_map = as_feature_map(self.feature_map)
        # A mistake in the settings shows now, not at first use.
        if self.device is None:
            self._engine(rows.shape[1])
        else:
            self._device_and_shots()
            feature_map.circuit_hash(rows.shape[1])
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

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if is_ibm_backend(self.noise):  # it holds the API key
            state["noise"] = Calibration.of(self.noise)
        return state

    def _estimate(self, X: np.ndarray, Y: np.ndarray | None) -> KernelEstimate:
        bandwidth = self._bandwidth()
        X, Y = _scaled(bandwidth, X, Y)
        estimate = self._simulate(X, Y) if self.device is None else self._measure(X, Y)
        estimate.provenance["bandwidth"] = bandwidth
        if Y is None and estimate.shots is not None:
            warn_if_drowned(estimate.values, estimate.shots)
        return estimate

    def _simulate(self, X: np.ndarray, Y: np.ndarray | None) -> KernelEstimate:
        engine, provenance = self._engine(X.shape[1])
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
        return KernelEstimate(values, values, self.shots, provenance | {"seed": seed})

    def _measure(self, X: np.ndarray, Y: np.ndarray | None) -> KernelEstimate:
        device, shots = self._device_and_shots()
        request = pair_request(as_feature_map(self.feature_map), X, Y)
        (measurement,) = device.measure([request], shots, _draw_seed(self.random_state))
        entries = entry_numbers(len(X), None if Y is None else len(Y))
        values, shots = measurement.all_zeros()[entries], measurement.bits.num_shots
        provenance = {"engine": "device", "noise": None, **measurement.describe()}
        return KernelEstimate(values, values, shots, provenance, measurement, entries)

    def _device_and_shots(self) -> tuple["Device", int]:
        from qkernel.devices.device import Device

        if not isinstance(self.device, Device):
            raise ValueError(
                f"device must be a Device, as in Device('fake_fez'); got {self.device!r}"
            )
        if self.noise is not None:
            raise ValueError("noise= simulates and device= executes; give only one of them")
        return self.device, DEFAULT_SHOTS if self.shots is None else check_count(
            "shots", self.shots
        )

    def _device_order(
        self, X: ArrayLike, Y: ArrayLike | None, with_gram: bool
    ) -> tuple["Device", int, list["Request"]]:
        device, shots = self._device_and_shots()
        feature_map, bandwidth = as_feature_map(self.feature_map), self._bandwidth()
        rows, columns = _scaled(bandwidth, *_as_blocks(X, Y))
        requests = [pair_request(feature_map, rows, columns)]
        if with_gram and columns is not None:
            requests.insert(0, pair_request(feature_map, columns, None))
        return device, shots, requests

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


def _as_blocks(X: Any, Y: Any) -> tuple[np.ndarray, np.ndarray | None]:
    if Y is None:
        return _as_rows(X, "X"), None
    if hasattr(X, "columns") and hasattr(Y, "columns") and list(X.columns) != list(Y.columns):
        raise ValueError(
            "X and Y must have the same columns in the same order, "
            f"got {list(X.columns)} and {list(Y.columns)}"
        )
    X, Y = _as_rows(X, "X"), _as_rows(Y, "Y")
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but Y has {Y.shape[1]}")
    return X, Y


def _scaled(
    bandwidth: float, X: np.ndarray, Y: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    return (X, Y) if bandwidth == 1 else (bandwidth * X, None if Y is None else bandwidth * Y)


def _draw_seed(random_state: int | np.random.Generator | np.random.RandomState | None) -> int:
    if random_state is None:
        return secrets.randbits(63)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(7))
    return check_count("random_state", random_state, least=0, most=np.inf)
