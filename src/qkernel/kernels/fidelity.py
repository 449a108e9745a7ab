"""The fidelity kernel."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from qkernel.engines.job import Memo
from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.base import Band, Executor, QuantumKernel
from qkernel.kernels.diagnostics import warn_if_drowned
from qkernel.kernels.estimate import KernelEstimate
from qkernel.kernels.inputs import Seed
from qkernel.kernels.mitigation.settings import MitigationLike
from qkernel.measuring.experiment import Experiment, Reader
from qkernel.measuring.functions import all_zeros
from qkernel.measuring.simulator import Simulator
from qkernel.measuring.templates import Template
from qkernel.noise.resolve import Noise

if TYPE_CHECKING:
    from qkernel.devices.device import Device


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

    Attributes:
        bandwidth_: After `fit`, the bandwidth as a number.
        X_fit_: The fitted rows, (n, features).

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
        """As for every kernel. It also starts to remember the states of its last columns."""
        self._memo = Memo()
        return super().fit(X)

    def _experiment(self, X: np.ndarray, Y: np.ndarray | None) -> Experiment:
        template = Template(as_feature_map(self.feature_map), X.shape[1], is_paired=True)
        return Experiment(template, all_zeros, X, Y)

    def _band(
        self, experiment: Experiment, read: Reader, n_rows: int, is_gram: bool, in_full: bool
    ) -> Band:
        def band(rows: slice) -> list[np.ndarray]:
            readings = read(rows)
            if not in_full:
                return [readings.value]
            return [readings.value, readings.raw, np.sqrt(readings.total_variance)]

        return band

    def _evaluate(
        self,
        X: np.ndarray,
        Y: np.ndarray | None,
        executor: Executor,
        out: Path | None,
        in_full: bool,
    ) -> KernelEstimate:
        if isinstance(executor, Simulator) and self.mitigation is None:
            memo = getattr(self, "_memo", None) if self.max_memory is None else None
            values = executor.all_zeros(self._experiment(X, Y), out, memo)
            estimate = KernelEstimate(values, values, executor.shots, executor.provenance())
        else:
            estimate = super()._evaluate(X, Y, executor, out, in_full)
        if Y is None and estimate.shots is not None:
            warn_if_drowned(estimate.raw_values, estimate.shots)
        return estimate
