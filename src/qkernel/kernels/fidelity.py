"""The fidelity kernel."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, validate_data

from qkernel.checks import check_count, check_positive
from qkernel.engines.engine import Engine
from qkernel.engines.fidelity import compile_engine, probabilities
from qkernel.engines.job import Job
from qkernel.engines.resources import thread_count
from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.bandwidth import find_bandwidth
from qkernel.kernels.diagnostics import warn_if_drowned
from qkernel.kernels.estimate import KernelEstimate
from qkernel.kernels.inputs import Seed, as_blocks, as_npy_path, as_rows, draw_seed, scaled
from qkernel.kernels.measured import (
    DEFAULT_SHOTS,
    DryRun,
    measure,
    pair_request,
    predict_diagonal,
)
from qkernel.kernels.shots import Shots
from qkernel.kernels.simulated import Means, simulate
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
        max_memory: Bytes for states and tiles, beside the result; half of what is free if unset.
        engine: `"statevector"`, `"density"`, `"mps"` or `"aer"`. `"auto"` takes the cheapest
            that is exact.
        max_bond: Simulate matrix product states, truncated to this bond dimension. The weight
            that this discards is in `estimate(X).provenance`.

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
        random_state: Seed = None,
        n_jobs: int | None = None,
        max_memory: int | None = None,
        engine: str = "auto",
        max_bond: int | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.bandwidth = bandwidth
        self.noise = noise
        self.device = device
        self.shots = shots
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_memory = max_memory
        self.engine = engine
        self.max_bond = max_bond

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, out: str | PathLike[str] | None = None
    ) -> np.ndarray:
        """The matrix. `out` names a `.npy` file to fill tile by tile and return memory-mapped."""
        return self.estimate(X, Y, out=out).values

    def estimate(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, out: str | PathLike[str] | None = None
    ) -> KernelEstimate:
        """What calling the kernel gives, with standard errors and provenance."""
        return self._estimate(*as_blocks(X, Y), None if out is None else as_npy_path(out))

    def dry_run(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, with_gram: bool = False
    ) -> DryRun:
        """What `kernel(X, Y)` would cost on the device, and `with_gram` `kernel(Y)` too.

        Nothing is sent, and no account is needed.
        """
        device, shots, requests = self._device_order(X, Y, with_gram)
        rows = self._bandwidth() * as_rows(X, "X")
        diagonal = predict_diagonal(as_feature_map(self.feature_map), rows, device.noise_source())
        return DryRun(device.cost(requests, shots), *diagonal)

    def prefetch(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, with_gram: bool = False
    ) -> None:
        """Measure what `dry_run` prices, with one budget check and one wait in the queue.

        The calls that follow are then free.
        """
        device, shots, requests = self._device_order(X, Y, with_gram)
        device.measure(requests, shots, draw_seed(self.random_state))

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
            self.bandwidth_ = find_bandwidth(self._exact_gram(rows.shape[1]), rows)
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

    def _estimate(
        self, X: np.ndarray, Y: np.ndarray | None, out: Path | None = None
    ) -> KernelEstimate:
        bandwidth = self._bandwidth()
        X, Y = scaled(bandwidth, X, Y)
        estimate = self._simulate(X, Y, out) if self.device is None else self._measure(X, Y, out)
        estimate.provenance["bandwidth"] = bandwidth
        if Y is None and estimate.shots is not None:
            warn_if_drowned(estimate.values, estimate.shots)
        return estimate

    def _simulate(self, X: np.ndarray, Y: np.ndarray | None, out: Path | None) -> KernelEstimate:
        engine, provenance = self._engine(X.shape[1])
        shots = None
        if self.shots is not None:
            block = content_hash(engine.key, provenance["noise"], X, Y)
            shots = Shots(self.shots, draw_seed(self.random_state), block)
        job = Job.of(engine, as_feature_map(self.feature_map), X, Y)
        means = Means(thread_count(self.n_jobs), self.max_memory, out)
        values, discarded = simulate(job, shots, means)
        provenance["seed"] = shots and shots.seed
        if provenance["engine"] == "mps":
            provenance["discarded_weight"] = discarded
        return KernelEstimate(values, values, self.shots, provenance)

    def _measure(self, X: np.ndarray, Y: np.ndarray | None, out: Path | None) -> KernelEstimate:
        device, shots = self._device_and_shots()
        seed = draw_seed(self.random_state)
        return measure(device, as_feature_map(self.feature_map), X, Y, shots, seed, out)

    def _device_and_shots(self) -> tuple["Device", int]:
        from qkernel.devices.device import Device

        if not isinstance(self.device, Device):
            raise ValueError(
                f"device must be a Device, as in Device('fake_fez'); got {self.device!r}"
            )
        if self.noise is not None:
            raise ValueError("noise= simulates and device= executes; give only one of them")
        if self.engine != "auto":
            raise ValueError("engine= simulates and device= executes; give only one of them")
        shots = DEFAULT_SHOTS if self.shots is None else check_count("shots", self.shots)
        return self.device, shots

    def _device_order(
        self, X: ArrayLike, Y: ArrayLike | None, with_gram: bool
    ) -> tuple["Device", int, list["Request"]]:
        device, shots = self._device_and_shots()
        feature_map, bandwidth = as_feature_map(self.feature_map), self._bandwidth()
        rows, columns = scaled(bandwidth, *as_blocks(X, Y))
        requests = [pair_request(feature_map, rows, columns)]
        if with_gram and columns is not None:
            requests.insert(0, pair_request(feature_map, columns, None))
        return device, shots, requests

    def _engine(self, n_features: int) -> tuple[Engine, dict[str, Any]]:
        for name in ("shots", "max_memory"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        noise = None if self.noise is None else resolve_noise(self.noise)
        feature_map = as_feature_map(self.feature_map)
        engine = compile_engine(feature_map, n_features, noise, self.engine, self.max_bond)
        return engine, {**engine.details, "noise": noise and dict(noise.description)}

    def _exact_gram(self, n_features: int) -> Callable[[np.ndarray], np.ndarray]:
        """The Gram matrix without noise, shots or bandwidth."""
        feature_map, n_threads = as_feature_map(self.feature_map), thread_count(self.n_jobs)
        wanted = self.engine if self.noise is None else "auto"
        engine = compile_engine(feature_map, n_features, None, wanted, self.max_bond)
        return lambda X: probabilities(
            engine, feature_map, X, None, n_threads=n_threads, max_memory=self.max_memory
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
