"""The projected quantum kernel of Huang et al. (2021)."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from qkernel.checks import check_positive
from qkernel.engines.gram import mirror
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.base import Band, Executor, QuantumKernel
from qkernel.kernels.distances import NoisyFeatures
from qkernel.kernels.inputs import Seed, as_rows
from qkernel.kernels.mitigation.settings import MitigationLike
from qkernel.measuring.experiment import ALL_ROWS, Experiment, Reader, Readings
from qkernel.measuring.functions import signs
from qkernel.measuring.matrix import warn_if_truncated
from qkernel.measuring.observables import Parities
from qkernel.measuring.templates import Template
from qkernel.noise.resolve import Noise

if TYPE_CHECKING:
    from qkernel.devices.device import Device

_LARGEST_EXPONENT = 300


class ProjectedKernel(QuantumKernel):
    """k(x, y) = exp(−γ‖f(x) − f(y)‖²), where f lists each qubit's X, Y and Z expectations.

    A device needs three circuits a row. Without shots the kernel is positive semidefinite under
    any noise. Shots lengthen every distance, and that bias is removed, which can leave small
    negative eigenvalues. The plain estimate, which has none, is `estimate(X).raw_values`.

    Args:
        gamma: γ. Much below the default, an `"auto"` bandwidth grows until an entangling map
            scrambles the expectations. Huang et al. sum over density matrices, with twice this γ.
        observables: What f lists. `"two-body"` adds the nine products of each two qubits that a
            gate joins. Or give Pauli strings, with qubit 0 on the right.
        shots: Samples per row and axis, at least 2. If unset, exact expectations, or 1024 on a
            device.
        mitigation: Applied to the expectations: `"readout"`, `"zne"`, `"pec"`, readout with one
            of the others, or a `Mitigation`.
        feature_map, bandwidth, noise, device, random_state, n_jobs, max_memory, engine, max_bond:
            As for `FidelityKernel`.

    Attributes:
        bandwidth_: After `fit`, the bandwidth as a number.
        X_fit_: The fitted rows, (n, features).

    >>> from qkernel import AngleMap, ProjectedKernel
    >>> ProjectedKernel(AngleMap()).expectations([[1.0]]).round(2) + 0
    array([[[ 0.  , -0.84,  0.54]]])
    """

    def __init__(
        self,
        feature_map: FeatureMap | QuantumCircuit | None = None,
        *,
        gamma: float = 3.0,
        observables: str | Sequence[str] = "one-body",
        bandwidth: float | Literal["auto"] | None = None,
        noise: "Noise | None" = None,
        device: "Device | None" = None,
        shots: int | None = None,
        mitigation: MitigationLike | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        max_memory: int | None = None,
        engine: str = "auto",
        max_bond: int | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.gamma = gamma
        self.observables = observables
        self.bandwidth = bandwidth
        self.noise = noise
        self.device = device
        self.shots = shots
        self.mitigation = mitigation
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_memory = max_memory
        self.engine = engine
        self.max_bond = max_bond

    def expectations(self, X: ArrayLike) -> np.ndarray:
        """f(x) for rows of (n, features), as (n, qubits, 3): features for any classical model.

        With other `observables` it is (n, strings), in the order of `paulis`.
        """
        executor = self._executor()
        experiment = self._experiment(self._bandwidth() * as_rows(X, "X"), None)
        read, _ = self._read(experiment, executor)
        expectations = read(ALL_ROWS).value
        warn_if_truncated(executor.provenance())
        return expectations[..., 0] if experiment.template.has_own_axes else expectations

    def paulis(self, n_features: int) -> list[str]:
        """The strings that `"two-body"` or given `observables` stand for, on rows of this width."""
        functions = self._experiment(np.ones((1, n_features)), None).functions
        if not isinstance(functions, Parities):
            raise InputError("one-body expectations are listed by qubit and axis, not by string")
        return list(functions.paulis)

    def _read(self, experiment: Experiment, executor: Executor) -> tuple[Reader, dict[str, Any]]:
        """Every support is read in every circuit. Of those, the strings' own are kept."""
        read, notes = super()._read(experiment, executor)
        if not isinstance(experiment.functions, Parities):
            return read, notes
        supports, circuits = experiment.functions.places

        def read_strings(band: slice) -> Readings:
            parts = np.broadcast_arrays(*read(band)[:4])
            return Readings(*(part[:, supports, circuits, None] for part in parts))

        return read_strings, notes

    def _experiment(self, X: np.ndarray, Y: np.ndarray | None) -> Experiment:
        check_positive("gamma", self.gamma)
        if self.shots is not None and self._per_circuit(self.shots) < 2:
            raise InputError(
                "one shot shows no variance, so the projected kernel needs two for each circuit; "
                f"raise `shots` above {self.shots}"
            )
        is_one_body = isinstance(self.observables, str) and self.observables == "one-body"
        feature_map = as_feature_map(self.feature_map)
        template = Template(feature_map, X.shape[1], is_paired=False, has_own_axes=not is_one_body)
        functions = signs if is_one_body else Parities.of(self.observables, template)
        return Experiment(template, functions, X if Y is None else np.vstack([X, Y]))

    def _band(
        self, experiment: Experiment, read: Reader, n_rows: int, is_gram: bool, in_full: bool
    ) -> Band:
        readings = read(ALL_ROWS)
        is_sampled = readings.variance.any()
        if is_sampled or in_full:
            noisy = partial(NoisyFeatures.of, readings.value, correlations=readings.correlations)
            from_shots = noisy(readings.variance)
            from_all = noisy(readings.total_variance)
            # A row and its copy have the same shots, so their distance is exactly 0.
            together = np.hstack([experiment.X.round(9), _flat(readings.value)])
            _, copies = np.unique(together, axis=0, return_inverse=True)

        def band(rows: slice) -> list[np.ndarray]:
            columns = slice(rows.start if is_gram else n_rows, None)
            distances = _squared_distances(readings.value, rows, columns)
            if is_sampled:
                distances -= from_shots.excess(rows, columns)
                # exp is convex, so the distances' own spread would raise its mean.
                distances += self.gamma * from_shots.distance_variance(rows, columns) / 2
                distances[copies[rows, None] == copies[columns]] = 0
            values = self._gaussian(distances, is_gram)
            if not in_full:
                return [values]
            raw = self._gaussian(_squared_distances(readings.raw, rows, columns), is_gram)
            variances = from_all.distance_variance(rows, columns)
            variances[copies[rows, None] == copies[columns]] = 0
            # The standard deviation of a log-normal value that has this one as its median.
            growth = np.exp(np.minimum(self.gamma**2 * variances, _LARGEST_EXPONENT))
            errors = values * np.sqrt(growth * (growth - 1))
            return [values, raw, _mirrored(errors) if is_gram else errors]

        return band

    def _gaussian(self, squared_distances: np.ndarray, is_gram: bool) -> np.ndarray:
        squared_distances *= -self.gamma
        values = np.exp(squared_distances, out=squared_distances)
        if not is_gram:
            return values
        np.fill_diagonal(values, 1)
        return _mirrored(values)


def _squared_distances(expectations: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    """‖a‖² + ‖b‖² − 2a·b. scikit-learn's checks of its input would double a small call's time."""
    features = _flat(expectations)
    norms = np.einsum("ri,ri->r", features, features)
    distances = -2 * features[rows] @ features[columns].T
    distances += norms[rows, None]
    distances += norms[columns]
    return np.maximum(distances, 0, out=distances)


def _flat(expectations: np.ndarray) -> np.ndarray:
    return expectations.reshape(len(expectations), -1)


def _mirrored(band: np.ndarray) -> np.ndarray:
    """Rounding leaves the triangles of a band's leading square a little apart."""
    mirror(band, 0, len(band), 0, len(band))
    return band
