"""The projected quantum kernel of Huang et al. (2021)."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.metrics.pairwise import rbf_kernel

from qkernel.checks import check_choice, check_count, check_positive
from qkernel.engines.gram import mirror
from qkernel.engines.resources import require_entries, thread_count
from qkernel.errors import DomainError
from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.estimate import KernelEstimate
from qkernel.kernels.expectations import (
    Expectations,
    Projection,
    basis_request,
    measured_expectations,
)
from qkernel.kernels.inputs import Seed, as_rows, draw_seed
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.noise.source import NoiseSource

if TYPE_CHECKING:
    from qkernel.devices.device import Device
    from qkernel.devices.request import Request


class ProjectedKernel(QuantumKernel):
    """k(x, y) = exp(−γ‖f(x) − f(y)‖²), where f lists each qubit's X, Y and Z expectations.

    It is positive semidefinite under any noise, and a device needs three circuits a row.

    Args:
        gamma: γ. Much below the default, an `"auto"` bandwidth grows until an entangling map
            scrambles the expectations. Huang et al. sum over density matrices, with twice this γ.
        shots: Samples per row and axis. If unset, exact expectations, or 1024 on a device.
        feature_map, bandwidth, noise, device, random_state, n_jobs, engine, max_bond: As for
            `FidelityKernel`, but without the `"aer"` engine.

    >>> from qkernel import AngleMap, ProjectedKernel
    >>> ProjectedKernel(AngleMap()).expectations([[1.0]]).round(2) + 0
    array([[[ 0.  , -0.84,  0.54]]])
    """

    def __init__(
        self,
        feature_map: FeatureMap | QuantumCircuit | None = None,
        *,
        gamma: float = 3.0,
        bandwidth: float | Literal["auto"] | None = None,
        noise: "Noise | None" = None,
        device: "Device | None" = None,
        shots: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        engine: str = "auto",
        max_bond: int | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.gamma = gamma
        self.bandwidth = bandwidth
        self.noise = noise
        self.device = device
        self.shots = shots
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.engine = engine
        self.max_bond = max_bond

    def expectations(self, X: ArrayLike) -> np.ndarray:
        """f(x), of shape (rows, qubits, 3): features for any classical model."""
        return self._expectations(self._bandwidth() * as_rows(X, "X")).values

    def _compile(self, n_features: int) -> None:
        check_positive("gamma", self.gamma)
        with suppress(DomainError):
            self._expectations(np.full((1, n_features), 0.5))

    def _evaluate(self, X: np.ndarray, Y: np.ndarray | None, out: Path | None) -> KernelEstimate:
        gamma = check_positive("gamma", self.gamma)
        require_entries(len(X) * len(X if Y is None else Y), "this kernel matrix")
        found = self._expectations(X if Y is None else np.vstack([X, Y]))
        features = found.values.reshape(len(found.values), -1)
        rows, columns = features[: len(X)], None if Y is None else features[len(X) :]
        values = _gaussian(rows, columns, gamma)
        return KernelEstimate(
            values,
            values,
            found.shots,
            {"noise": None, **found.provenance},
            found.measurement,
            entries=np.arange(3 * len(features)).reshape(-1, 3),
            errors=partial(_errors, values, rows, columns, gamma, found.shots)
            if found.shots
            else None,
        )

    def _expectations(self, X: np.ndarray) -> Expectations:
        seed = self._seed_of_rows(draw_seed(self.random_state))
        if self.device is not None:
            device, count = self.device_and_shots()
            return measured_expectations(*device.measure(self._requests(X, None), count, seed))
        noise = None if self.noise is None else resolve_noise(self.noise)
        shots = None if self.shots is None else check_count("shots", self.shots)
        check_choice("engine", self.engine, ["auto", "density" if noise else "statevector", "mps"])
        projection = self._projection(X.shape[1], noise)
        found = projection.simulate(X, shots, seed, thread_count(self.n_jobs))
        found.provenance.update(noise=noise and dict(noise.description), seed=shots and seed)
        return found

    def _projection(self, n_features: int, noise: NoiseSource | None) -> Projection:
        feature_map = as_feature_map(self.feature_map)
        key = feature_map.circuit_hash(n_features), noise.key if noise else None
        engine = "auto" if self.engine == "density" and noise is None else self.engine
        return Projection(key, engine, self.max_bond, feature_map, n_features, noise)

    def _exact_gram(self, n_features: int) -> Callable[[np.ndarray], np.ndarray]:
        projection, n_threads = self._projection(n_features, None), thread_count(self.n_jobs)
        return lambda X: _gaussian(
            projection.simulate(X, None, 0, n_threads).values.reshape(len(X), -1), None, self.gamma
        )

    def _requests(self, X: np.ndarray, Y: np.ndarray | None) -> list["Request"]:
        rows = X if Y is None else np.vstack([X, Y])
        return [basis_request(as_feature_map(self.feature_map), rows)]

    def _forecast(self, X: np.ndarray, device: "Device") -> dict[str, Any]:
        return {}


def _gaussian(rows: np.ndarray, columns: np.ndarray | None, gamma: float) -> np.ndarray:
    values = rbf_kernel(rows, columns, gamma)
    if columns is None:  # rounding leaves the triangles a little apart
        mirror(values, 0, len(values), 0, len(values))
    return values


def _errors(
    values: np.ndarray, rows: np.ndarray, columns: np.ndarray | None, gamma: float, shots: int
) -> np.ndarray:
    """To first order, with the expectations taken as independent."""
    columns = rows if columns is None else columns
    variance = np.zeros_like(values)
    for a, b in zip(rows.T, columns.T, strict=True):
        variance += np.subtract.outer(a, b) ** 2 * np.add.outer(1 - a**2, 1 - b**2)
    return 2 * gamma * values * np.sqrt(np.maximum(variance, 0) / shots)
