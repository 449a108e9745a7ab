"""What the kernels share: how they are called and fitted, their bandwidth, and their device."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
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
from qkernel.engines.engine import SimulationCost
from qkernel.engines.fidelity import compile_engine
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.bandwidth import find_bandwidth
from qkernel.kernels.estimate import KernelEstimate
from qkernel.kernels.inputs import Seed, as_blocks, as_npy_path, as_rows, draw_seed, scaled
from qkernel.kernels.measured import DEFAULT_SHOTS, DryRun
from qkernel.noise.backends import Calibration, is_ibm_backend
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.storage import require_writable, write_keeping_earlier

if TYPE_CHECKING:
    from qkernel.devices.device import Device
    from qkernel.devices.request import Request


class QuantumKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """`kernel(X)` gives the Gram matrix, (n, n), and `kernel(X_test, X)` a cross block, (m, n).

    As a transformer it maps rows to their kernel values against the rows that it was fitted on.
    The abstract methods are given rows to which the bandwidth has been applied.
    """

    feature_map: FeatureMap | QuantumCircuit | None
    bandwidth: float | Literal["auto"] | None
    noise: "Noise | None"
    device: "Device | None"
    shots: int | None
    random_state: Seed
    n_jobs: int | None
    engine: str
    max_bond: int | None

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, out: str | PathLike[str] | None = None
    ) -> np.ndarray:
        """The matrix. `out` names a `.npy` file to fill and return memory-mapped."""
        return self.estimate(X, Y, out=out).values

    def estimate(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, out: str | PathLike[str] | None = None
    ) -> KernelEstimate:
        """What calling the kernel gives, with standard errors and provenance."""
        return self._estimate(*as_blocks(X, Y), None if out is None else as_npy_path(out))

    def requests(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, with_gram: bool = False
    ) -> list["Request"]:
        """What `kernel(X, Y)` asks of a device, and `with_gram` `kernel(Y)` too."""
        rows, columns = scaled(self._bandwidth(), *as_blocks(X, Y))
        gram = self._requests(columns, None) if with_gram and columns is not None else []
        return gram + self._requests(rows, columns)

    def dry_run(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, with_gram: bool = False
    ) -> DryRun:
        """What the `requests` would cost. Nothing is sent, and no account is needed."""
        device, shots = self.device_and_shots()
        cost = device.cost(self.requests(X, Y, with_gram=with_gram), shots)
        return DryRun(cost, **self._forecast(self._bandwidth() * as_rows(X, "X"), device))

    def prefetch(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, with_gram: bool = False
    ) -> None:
        """Measure the `requests`, with one budget check and one wait in the queue.

        The calls that follow are then free.
        """
        device, shots = self.device_and_shots()
        device.measure(
            self.requests(X, Y, with_gram=with_gram), shots, draw_seed(self.random_state)
        )

    def simulation_cost(self, n_features: int) -> SimulationCost:
        """What would simulate rows of this width. It raises the error that `fit` would."""
        source = None if self.noise is None else resolve_noise(self.noise)
        feature_map = as_feature_map(self.feature_map)
        engine = compile_engine(feature_map, n_features, source, self.engine, self.max_bond)
        details, footprint = engine.details, engine.footprint
        seconds = footprint.row_seconds, footprint.pair_seconds
        return SimulationCost(details["engine"], details["qubits"], details.get("bond"), *seconds)

    def device_and_shots(self) -> tuple["Device", int]:
        """The device, and the shots that each circuit gets on it."""
        from qkernel.devices.device import Device

        if not isinstance(self.device, Device):
            raise InputError(
                f"device must be a Device, as in Device('fake_fez'); got {self.device!r}"
            )
        if self.noise is not None:
            raise InputError("noise= simulates and device= executes; give only one of them")
        if self.engine != "auto":
            raise InputError("engine= simulates and device= executes; give only one of them")
        shots = DEFAULT_SHOTS if self.shots is None else check_count("shots", self.shots)
        return self.device, shots

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Remember the rows, and find an `"auto"` bandwidth by exact simulation."""
        rows = validate_data(self, X, dtype=np.float64, order="C", copy=True)
        feature_map = as_feature_map(self.feature_map)
        # A mistake in the settings shows now, not at first use.
        if self.device is None:
            self._compile(rows.shape[1])
        else:
            self.device_and_shots()
            feature_map.circuit_hash(rows.shape[1])
        if self._wants_auto(feature_map):
            self.bandwidth_ = find_bandwidth(self._exact_gram(rows.shape[1]), feature_map, rows)
        else:
            self.bandwidth_ = self._bandwidth()
        self.X_fit_, self._fitted_seed = rows, draw_seed(self.random_state)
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

    @abstractmethod
    def _compile(self, n_features: int) -> object:
        """Check the settings, and prepare to simulate."""

    @abstractmethod
    def _evaluate(self, X: np.ndarray, Y: np.ndarray | None, out: Path | None) -> KernelEstimate:
        """It may fill `out` itself, and then returns that as a memory map."""

    @abstractmethod
    def _exact_gram(self, n_features: int) -> Callable[[np.ndarray], np.ndarray]:
        """The Gram matrix without noise or shots."""

    @abstractmethod
    def _requests(self, X: np.ndarray, Y: np.ndarray | None) -> list["Request"]: ...

    @abstractmethod
    def _forecast(self, X: np.ndarray, device: "Device") -> dict[str, Any]:
        """The fields of a `DryRun` beside its cost."""

    def _estimate(
        self, X: np.ndarray, Y: np.ndarray | None, out: Path | None = None
    ) -> KernelEstimate:
        if out:
            require_writable(out.parent)
        bandwidth = self._bandwidth()
        estimate = self._evaluate(*scaled(bandwidth, X, Y), out)
        estimate.provenance["bandwidth"] = bandwidth
        if out and not isinstance(estimate.values, np.memmap):
            write_keeping_earlier(out, estimate.values)
            return replace(estimate, values=np.load(out, mmap_mode="r"))
        return estimate

    def _seed_of_rows(self, seed: int) -> int:
        """For what is measured once a row. Once fitted, it holds for every block."""
        if isinstance(self.random_state, Integral):
            return seed
        return getattr(self, "_fitted_seed", seed)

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
            raise InputError(f"bandwidth must be a number or 'auto', got {self.bandwidth!r}")
        bandwidth = check_positive("bandwidth", self.bandwidth)
        return 1.0 if feature_map.normalises_rows else bandwidth
