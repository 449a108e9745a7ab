"""What the kernels share: how they are called and fitted, and who measures for them.

A kernel says what to measure, and how the readings become a matrix. A `Simulator` or a
`DeviceExecutor` runs that, with whatever a mitigation adds.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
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
from qkernel.engines.resources import thread_count
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.bands import fill_in_bands
from qkernel.kernels.bandwidth import find_bandwidth
from qkernel.kernels.estimate import KernelEstimate
from qkernel.kernels.inputs import Seed, as_blocks, as_npy_path, draw_seed, scaled
from qkernel.kernels.mitigation.plan import MitigationPlan
from qkernel.kernels.mitigation.settings import Mitigation, MitigationLike, as_mitigation
from qkernel.measuring.device import DEFAULT_SHOTS, DeviceExecutor, entry_numbers, requests_for
from qkernel.measuring.experiment import Experiment, Reader
from qkernel.measuring.forecast import LIKELY_STRENGTH, DryRun, over_slots, predict_diagonal
from qkernel.measuring.matrix import warn_if_truncated
from qkernel.measuring.simulator import SimulationCost, Simulator
from qkernel.noise.backends import Calibration, is_ibm_backend
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.storage import require_writable

if TYPE_CHECKING:
    from qkernel.devices.device import Device
    from qkernel.devices.request import Request

# How many arrays of a band's size it takes to read one experiment and combine it with the others.
_ARRAYS_PER_EXPERIMENT = 16

Executor = Simulator | DeviceExecutor
Band = Callable[[slice], Sequence[np.ndarray]]
"""Gives a band of the values and, if they are asked for, of the raw values and standard errors."""


class QuantumKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """`kernel(X)` gives the Gram matrix, (n, n), and `kernel(X_test, X)` a cross block, (m, n).

    As a transformer it maps rows to their kernel values against the rows that it was fitted on.
    The private methods are given rows to which the bandwidth has been applied.
    """

    feature_map: FeatureMap | QuantumCircuit | None
    bandwidth: float | Literal["auto"] | None
    noise: "Noise | None"
    device: "Device | None"
    shots: int | None
    mitigation: MitigationLike | None
    random_state: Seed
    n_jobs: int | None
    max_memory: int | None
    engine: str
    max_bond: int | None

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, out: str | PathLike[str] | None = None
    ) -> np.ndarray:
        """The kernel matrix.

        Args:
            X: Rows, (m, features).
            Y: Other rows, (n, features). Without them, the Gram matrix of `X`.
            out: A `.npy` file to fill, for a matrix too large for memory.

        Returns:
            k(X[i], Y[j]), (m, n); with `out`, as a read-only memory map.
        """
        return self._estimate(X, Y, out, in_full=False).values

    def estimate(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, out: str | PathLike[str] | None = None
    ) -> KernelEstimate:
        """What calling the kernel gives, with raw values, standard errors and provenance.

        Where the raw values differ from the values, `out="K.npy"` also writes them to
        `K_unmitigated.npy`, and the standard errors to `K_stderr.npy`.
        """
        return self._estimate(X, Y, out, in_full=True)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Check the settings, remember the rows, and find an `"auto"` bandwidth.

        An unseeded kernel draws its seed here, so a fitted kernel repeats its matrices.

        Args:
            X: Rows, (n, features).
            y: Ignored.
        """
        rows = validate_data(self, X, dtype=np.float64, order="C", copy=True)
        self._check_settings(rows[:1])
        self.X_fit_ = rows
        self._n_features_out = len(rows)
        self._fitted_seed = self.random_state, draw_seed(self.random_state)
        self._auto_bandwidth: tuple[object, float] = None, 1.0
        self.bandwidth_ = self._bandwidth()
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The cross block of `X`, (m, features), against the n fitted rows: (m, n)."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return self(rows, self.X_fit_)

    def fit_transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        """The Gram matrix, `fit(X)(X)`."""
        return self.fit(X)(self.X_fit_)

    def simulation_cost(self, n_features: int) -> SimulationCost:
        """What would simulate rows of this width. What cannot run is refused, as by `fit`."""
        return self._simulator().cost(self._experiment(np.ones((1, n_features)), None))

    def requests(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, with_gram: bool = False
    ) -> list["Request"]:
        """What `kernel(X, Y)` asks of a device, and `with_gram` what `kernel(Y)` does too."""
        rows, columns = scaled(self._bandwidth(), *as_blocks(X, Y))
        blocks = [(rows, columns)]
        if with_gram and columns is not None:
            blocks.insert(0, (columns, None))
        experiments = [self._experiment(*block).checked() for block in blocks]
        return [r for one in experiments for r in requests_for(self._plan(one).experiments)]

    def dry_run(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, with_gram: bool = False
    ) -> DryRun:
        """What the `requests` would cost. Nothing is sent, and no account is needed."""
        device, shots = self.device_and_shots()
        dry_run = DryRun(device.cost(self.requests(X, Y, with_gram=with_gram), shots))
        experiment = self._experiment(*scaled(self._bandwidth(), *as_blocks(X, None)))
        source = device.noise_source()
        if forecast := self._plan(experiment).forecast:
            dry_run = replace(dry_run, **forecast(source))
        if not experiment.template.is_paired:
            return dry_run
        diagonal, is_simulated = predict_diagonal(experiment, source)
        tripled, _ = predict_diagonal(experiment, source.scaled(LIKELY_STRENGTH))
        return replace(
            dry_run,
            predicted_diagonal=over_slots(diagonal, dry_run.cost),
            tripled_diagonal=over_slots(tripled, dry_run.cost),
            is_simulated=is_simulated,
        )

    def prefetch(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, with_gram: bool = False
    ) -> None:
        """Measure the `requests`, with one budget check and one wait in the queue.

        The calls that follow are then free.
        """
        device, shots = self.device_and_shots()
        device.measure(self.requests(X, Y, with_gram=with_gram), shots, self._seed())

    def device_and_shots(self) -> tuple["Device", int]:
        """The device, and the shots that each circuit gets on it."""
        from qkernel.devices.device import Device

        if not isinstance(self.device, Device):
            raise InputError(
                f"device must be a Device, as in Device('fake_fez'); got {self.device!r}"
            )
        if self.noise is not None:
            raise InputError("`noise` simulates and `device` executes; give only one of them")
        if self.engine != "auto":
            raise InputError("`engine` simulates and `device` executes; give only one of them")
        return self.device, self._per_circuit(DEFAULT_SHOTS if self.shots is None else self.shots)

    def plain_settings(self) -> dict[str, Any]:
        """The settings that would make it the plain kernel of its kind, if it is not that."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if is_ibm_backend(self.noise):  # it holds the API key
            state["noise"] = Calibration.of(self.noise)
        return state

    @abstractmethod
    def _experiment(self, X: np.ndarray, Y: np.ndarray | None) -> Experiment:
        """What is measured for this matrix."""

    @abstractmethod
    def _band(
        self, experiment: Experiment, read: Reader, n_rows: int, is_gram: bool, in_full: bool
    ) -> Band:
        """How the readings become a matrix with so many rows."""

    def _estimate(
        self, X: ArrayLike, Y: ArrayLike | None, out: str | PathLike[str] | None, *, in_full: bool
    ) -> KernelEstimate:
        blocks = as_blocks(X, Y)
        path = None if out is None else as_npy_path(out)
        if path:
            require_writable(path.parent)
        bandwidth = self._bandwidth()
        estimate = self._evaluate(*scaled(bandwidth, *blocks), self._executor(), path, in_full)
        estimate.provenance["bandwidth"] = bandwidth
        warn_if_truncated(estimate.provenance)
        return estimate

    def _evaluate(
        self,
        X: np.ndarray,
        Y: np.ndarray | None,
        executor: Executor,
        out: Path | None,
        in_full: bool,
    ) -> KernelEstimate:
        experiment = self._experiment(X, Y)
        mitigation = self._mitigation()
        is_plain = mitigation is None and (
            not executor.shots or experiment.first_function.is_indicator
        )
        paths = [out]
        if in_full and not is_plain:
            paths += [out and companion(out, name) for name in ("unmitigated", "stderr")]
        budget = self._max_memory()
        if budget and experiment.template.is_paired and isinstance(executor, Simulator):
            budget = executor.max_memory = budget // 2  # states and bands exist together
        read, notes = self._read(experiment, executor)
        values, *more = fill_in_bands(
            self._band(experiment, read, len(X), Y is None, len(paths) > 1),
            (len(X), len(X if Y is None else Y)),
            paths,
            is_gram=Y is None,
            working_arrays=_ARRAYS_PER_EXPERIMENT * (len(mitigation.folds) if mitigation else 1),
            max_memory=budget,
        )
        raw, errors = more or (values, None)
        shots = executor.shots
        if shots and mitigation:
            shots *= mitigation.circuits_sharing_shots
        estimate = KernelEstimate(values, raw, shots, executor.provenance() | notes, errors)
        if isinstance(executor, Simulator):
            return estimate
        first, *further = executor.measurements
        entries = entry_numbers(experiment)
        return replace(estimate, measurement=first, entries=entries, further=further)

    def _read(self, experiment: Experiment, executor: Executor) -> tuple[Reader, dict[str, Any]]:
        """The mitigated readings, and what the provenance is to say of the mitigation."""
        plan = self._plan(experiment.checked())
        notes: dict[str, Any] = {}
        mitigation = self._mitigation()
        if mitigation:
            notes["mitigation"] = str(mitigation)
        if plan.forecast and executor.source:
            notes |= plan.forecast(executor.source)
        return plan.combine(executor.read(plan.experiments)), notes

    def _plan(self, experiment: Experiment) -> MitigationPlan:
        mitigation = self._mitigation()
        if mitigation is None:
            return MitigationPlan([experiment])
        # The same for every block and for a resumed run, which must ask for the same circuits.
        seed = draw_seed(self.random_state) if isinstance(self.random_state, Integral) else 0
        return mitigation.plan(experiment, seed)

    def _check_settings(self, rows: np.ndarray) -> None:
        """So that a mistake shows at `fit`, and not at first use."""
        experiment = self._experiment(rows, None)
        executor = self._executor()
        plan = self._plan(experiment)
        if isinstance(executor, DeviceExecutor):
            experiment.template.logical()
            return
        for one in plan.experiments:
            executor.compile(one)
        if plan.forecast and executor.source:
            plan.forecast(executor.source)

    def _executor(self) -> Executor:
        if self.device is None:
            return self._simulator()
        return DeviceExecutor(*self.device_and_shots(), self._seed())

    def _simulator(self) -> Simulator:
        return Simulator(
            source=None if self.noise is None else resolve_noise(self.noise),
            shots=None if self.shots is None else self._per_circuit(self.shots),
            seed=0 if self.shots is None else self._seed(),
            engine=self.engine,
            max_bond=self.max_bond,
            n_threads=thread_count(self.n_jobs),
            max_memory=self._max_memory(),
        )

    def _mitigation(self) -> Mitigation | None:
        if self.mitigation is None:
            return None
        if self.noise is None and self.device is None:
            raise InputError("mitigation needs `noise` or `device`")
        return as_mitigation(self.mitigation)

    def _per_circuit(self, shots: int) -> int:
        mitigation = self._mitigation()
        n_circuits = mitigation.circuits_sharing_shots if mitigation else 1
        return -(-check_count("shots", shots) // n_circuits)

    def _max_memory(self) -> int | None:
        return None if self.max_memory is None else check_count("max_memory", self.max_memory)

    def _seed(self) -> int:
        fitted = getattr(self, "_fitted_seed", None)
        if fitted and fitted[0] is self.random_state:
            return fitted[1]
        return draw_seed(self.random_state)

    def _bandwidth(self) -> float:
        is_ignored = as_feature_map(self.feature_map).normalises_rows
        if self.bandwidth == "auto":
            return 1.0 if is_ignored else self._automatic_bandwidth()
        if isinstance(self.bandwidth, str):
            raise InputError(f"bandwidth must be a number or 'auto', got {self.bandwidth!r}")
        bandwidth = 1.0 if self.bandwidth is None else check_positive("bandwidth", self.bandwidth)
        return 1.0 if is_ignored else bandwidth

    def _automatic_bandwidth(self) -> float:
        """For the fitted rows, by exact simulation. It is found anew if the kernel has changed."""
        if not hasattr(self, "X_fit_"):
            raise NotFittedError("bandwidth='auto' is found by fit: call kernel.fit(X) first")
        feature_map = as_feature_map(self.feature_map)
        n_features = self.X_fit_.shape[1]
        weights = feature_map.weight_values(n_features).tobytes()
        own = [repr(getattr(self, name, None)) for name in ("gamma", "observables")]
        basis = feature_map.circuit_hash(n_features), weights, own
        if self._auto_bandwidth[0] != basis:
            exact = copy.copy(self)
            exact.noise = exact.device = exact.shots = exact.mitigation = None
            exact.set_params(**self.plain_settings())
            if self.noise is not None or self.plain_settings():
                exact.engine = "auto"

            def exact_gram(X: np.ndarray) -> np.ndarray:
                return exact._evaluate(X, None, exact._simulator(), None, False).values

            self.bandwidth_ = find_bandwidth(exact_gram, feature_map, self.X_fit_)
            self._auto_bandwidth = basis, self.bandwidth_
        return self._auto_bandwidth[1]


def companion(matrix: Path, name: str) -> Path:
    """The file that holds a matrix's raw values, say: `K_unmitigated.npy` for `K.npy`."""
    return matrix.with_stem(f"{matrix.stem}_{name}")
