"""The fidelity kernel."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from qkernel.checks import check_count
from qkernel.engines.engine import Engine
from qkernel.engines.fidelity import compile_engine, probabilities
from qkernel.engines.job import Job, Memo
from qkernel.engines.resources import require_entries, thread_count
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.diagnostics import warn_if_drowned
from qkernel.kernels.estimate import KernelEstimate
from qkernel.kernels.inputs import Seed, draw_seed
from qkernel.kernels.measured import (
    measure,
    pair_request,
    predict_diagonal,
)
from qkernel.kernels.mitigation.estimates import (
    measure_mitigated,
    sampling_overhead,
    simulate_mitigated,
)
from qkernel.kernels.mitigation.measured import mitigation_requests
from qkernel.kernels.mitigation.readings import Setup
from qkernel.kernels.mitigation.settings import Mitigation, MitigationLike, as_mitigation
from qkernel.kernels.mitigation.simulated import Simulator
from qkernel.kernels.shots import Shots
from qkernel.kernels.simulated import Means, simulate
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qkernel.devices.device import Device
    from qkernel.devices.request import Request


class FidelityKernel(QuantumKernel):
    """k(x, y): the probability of reading all zeros after U(x), then U(y)†.

    Without noise that is |⟨ψ(y)|ψ(x)⟩|².

    Args:
        feature_map: A map or a parameterised circuit; `ZZMap()` if unset.
        bandwidth: The map encodes `bandwidth * x`. Unset is 1, and `"auto"` is found by `fit`.
        noise: Noise to simulate: a `NoiseProfile`, an Aer `NoiseModel`, a Qiskit backend, or a
            name such as `"brisbane"` or `"fake_fez"`. Nothing is submitted anywhere.
        device: A `Device` that measures a circuit for each entry, in place of `noise`.
        shots: Samples per entry. If unset, exact probabilities, or 1024 on a device.
        mitigation: `"readout"`, `"rescale"`, `"zne"`, `"pec"`, readout with one of the others
            as in `"readout+zne"`, or a `Mitigation`.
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
        mitigation: MitigationLike | None = None,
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
        self.mitigation = mitigation
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_memory = max_memory
        self.engine = engine
        self.max_bond = max_bond

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Remember the rows, and find an `"auto"` bandwidth by exact simulation."""
        self._memo = Memo() if self.max_memory is None else None
        return super().fit(X)

    def device_and_shots(self) -> tuple["Device", int]:
        device, shots = super().device_and_shots()
        mitigation = self._mitigation()
        return device, mitigation.shots_per_circuit(shots) if mitigation else shots

    def _evaluate(self, X: np.ndarray, Y: np.ndarray | None, out: Path | None) -> KernelEstimate:
        estimate = self._simulate(X, Y, out) if self.device is None else self._measure(X, Y)
        if Y is None and estimate.shots is not None:
            warn_if_drowned(estimate.raw_values, estimate.shots)
        return estimate

    def _simulate(self, X: np.ndarray, Y: np.ndarray | None, out: Path | None) -> KernelEstimate:
        engine, provenance = self._compile(X.shape[1])
        feature_map = as_feature_map(self.feature_map)
        seed = 0 if self.shots is None else draw_seed(self.random_state)
        means = Means(thread_count(self.n_jobs), self.max_memory, out, getattr(self, "_memo", None))
        if mitigation := self._mitigation():
            require_entries(12 * len(X) * len(X if Y is None else Y), "mitigating this matrix")
            count = self.shots and mitigation.shots_per_circuit(self.shots)
            setup, means = self._setup(X.shape[1]), replace(means, out=None, memo=None)
            simulator = Simulator(
                setup, mitigation, count, seed, self._seed_of_rows(seed), means, self.engine
            )
            return simulate_mitigated(simulator, X, Y, self._pec_seed(), provenance)

        job, shots = Job.of(engine, feature_map, X, Y), None
        if self.shots is not None:
            rows = (
                feature_map.parameter_values(X),
                None if Y is None else feature_map.parameter_values(Y),
            )
            shots = Shots(self.shots, seed, content_hash(engine.key, provenance["noise"], *rows))
        values, discarded = simulate(job, shots, means)
        provenance["seed"] = shots and seed
        if provenance["engine"] == "mps":
            provenance["discarded_weight"] = discarded
        return KernelEstimate(values, values, self.shots, provenance)

    def _measure(self, X: np.ndarray, Y: np.ndarray | None) -> KernelEstimate:
        device, shots = self.device_and_shots()
        feature_map, seed = as_feature_map(self.feature_map), draw_seed(self.random_state)
        if mitigation := self._mitigation():
            seeds = seed, self._pec_seed()
            return measure_mitigated(device, mitigation, feature_map, X, Y, shots, seeds)
        return measure(device, feature_map, X, Y, shots, seed)

    def _requests(self, X: np.ndarray, Y: np.ndarray | None) -> list["Request"]:
        feature_map = as_feature_map(self.feature_map)
        if mitigation := self._mitigation():
            return mitigation_requests(mitigation, feature_map, X, Y, self._pec_seed())
        return [pair_request(feature_map, X, Y)]

    def _forecast(self, X: np.ndarray, device: "Device") -> dict[str, Any]:
        setup, mitigation = self._setup(X.shape[1]), self._mitigation()
        diagonal, is_simulated = predict_diagonal(setup.feature_map, X, setup.source)
        return {
            "predicted_diagonal": diagonal,
            "is_simulated": is_simulated,
            "sampling_overhead": mitigation
            and sampling_overhead(setup, mitigation, self._pec_seed()),
        }

    def _compile(self, n_features: int) -> tuple[Engine, dict[str, Any]]:
        for name in ("shots", "max_memory"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        noise, mitigation = (
            None if self.noise is None else resolve_noise(self.noise),
            self._mitigation(),
        )
        feature_map = as_feature_map(self.feature_map)
        engine = compile_engine(feature_map, n_features, noise, self.engine, self.max_bond)
        if mitigation:
            sampling_overhead(self._setup(n_features), mitigation, self._pec_seed())
        return engine, {**engine.details, "noise": noise and dict(noise.description)}

    def _exact_gram(self, n_features: int) -> Callable[[np.ndarray], np.ndarray]:
        feature_map, n_threads = as_feature_map(self.feature_map), thread_count(self.n_jobs)
        wanted = self.engine if self.noise is None else "auto"
        engine = compile_engine(feature_map, n_features, None, wanted, self.max_bond)
        return lambda X: probabilities(
            engine, feature_map, X, None, n_threads=n_threads, max_memory=self.max_memory
        )

    def _mitigation(self) -> Mitigation | None:
        if self.mitigation is None:
            return None
        if self.noise is None and self.device is None:
            raise InputError("mitigation needs `noise` or `device`")
        if self.engine == "aer" or self.max_bond is not None:
            raise InputError("mitigation works neither with the aer engine nor with max_bond")
        return as_mitigation(self.mitigation)

    def _setup(self, n_features: int) -> Setup:
        source = self.device.noise_source() if self.device else resolve_noise(self.noise)
        return Setup.of(as_feature_map(self.feature_map), n_features, source)

    def _pec_seed(self) -> int:
        """The same for every block and for a resumed run, which must ask for the same circuits."""
        return draw_seed(self.random_state) if isinstance(self.random_state, Integral) else 0
