"""The fidelity kernel."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from scipy.special import bdtr
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from qkernel.checks import check_count, check_flag
from qkernel.engines.job import Memo
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap, as_feature_map
from qkernel.kernels.base import Band, Executor, QuantumKernel
from qkernel.kernels.diagnostics import warn_if_drowned
from qkernel.kernels.estimate import KernelEstimate
from qkernel.kernels.inputs import Seed, as_blocks, scaled
from qkernel.kernels.mitigation.settings import MitigationLike
from qkernel.measuring.distributions import weight_distributions
from qkernel.measuring.experiment import Experiment, Reader
from qkernel.measuring.functions import Functions, all_zeros
from qkernel.measuring.hamming import AtMost, share_of_zeros
from qkernel.measuring.simulator import Simulator
from qkernel.measuring.templates import Template
from qkernel.noise.resolve import Noise

if TYPE_CHECKING:
    from qkernel.devices.device import Device

_ROWS_PROBED = 4
_SUFFICIENT = 0.9


class FidelityKernel(QuantumKernel):
    """k(x, y): the probability of reading all zeros after U(x), then U(y)†.

    Without noise that is |⟨ψ(y)|ψ(x)⟩|². With `bit_flips` or `local` the matrix need not be
    positive semidefinite, and k(x, y) may differ from k(y, x); a Gram matrix mirrors i ≤ j.

    Args:
        feature_map: A map or a parameterised circuit; `ZZMap()` if unset.
        bandwidth: The map encodes `bandwidth * x`. Unset is 1, and `"auto"` is found by `fit`.
        bit_flips: Count every outcome with at most so many ones (Agliardi et al. 2024). `"auto"`
            is chosen from the k(x, x) of the fitted rows.
        local: Take the mean over the qubits of reading 0, in place of the chance that all do.
        noise: Noise to simulate: a `NoiseProfile`, an Aer `NoiseModel`, a Qiskit backend, or a
            name such as `"brisbane"` or `"fake_fez"`. Nothing is submitted anywhere.
        device: A `Device` that measures a circuit for each entry, in place of `noise`.
        shots: Samples per entry. If unset, exact probabilities, or 1024 on a device.
        mitigation: `"readout"`, `"rescale"`, `"zne"`, `"pec"`, readout with one of the others
            as in `"readout+zne"`, or a `Mitigation`.
        random_state: The seed of simulated shots.
        n_jobs: Threads. If unset, every core that `OMP_NUM_THREADS` and its like allow.
        max_memory: Bytes for states and tiles, beside the result; half of what is free if unset.
        engine: `"statevector"`, `"density"`, `"mps"`, `"network"` or `"aer"`. `"auto"` takes the
            cheapest that is exact, or belief propagation once that has been checked on the rows.
        max_bond: Simulate matrix product states, truncated to this bond dimension. The weight
            that this discards is in `estimate(X).provenance`.

    Attributes:
        bandwidth_: After `fit`, the bandwidth as a number.
        bit_flips_: After `fit`, `bit_flips` as a number.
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
        bit_flips: int | Literal["auto"] = 0,
        local: bool = False,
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
        self.bit_flips = bit_flips
        self.local = local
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
        self._auto_bit_flips: int | None = None
        super().fit(X)
        if self.device is None:  # a device is asked at first use, so that a dry run sends nothing
            self._most_ones()
        return self

    @property
    def bit_flips_(self) -> int:
        """`bit_flips` as a number."""
        check_is_fitted(self)
        return self._most_ones()

    def hamming_weights(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """The chance of each number of ones or, with shots, its frequency. It is not mitigated.

        On a device these are the kernel's own circuits, which a run measures only once.

        Args:
            X: Rows, (m, features).
            Y: Other rows, (n, features). Without them, `X` again.

        Returns:
            (m, n, qubits + 1). The sum of the first d + 1 is the kernel with `bit_flips=d`.

        >>> from qkernel import AngleMap, FidelityKernel
        >>> FidelityKernel(AngleMap()).hamming_weights([[0, 0]], [[np.pi, np.pi / 2]]).round(3)
        array([[[0. , 0.5, 0.5]]])
        """
        experiment = self._experiment(*scaled(self._bandwidth(), *as_blocks(X, Y)))
        return weight_distributions(experiment, self._executor())

    def plain_settings(self) -> dict[str, Any]:
        """As for every kernel: those without bit flips, and not local."""
        return {"bit_flips": 0, "local": False} if self.bit_flips or self.local else {}

    def _most_ones(self) -> int:
        if self.bit_flips != "auto":
            return int(self.bit_flips)
        if not hasattr(self, "X_fit_"):
            raise NotFittedError("bit_flips='auto' is found by fit: call kernel.fit(X) first")
        if self.noise is None and self.device is None:
            return 0
        if self._auto_bit_flips is None:
            rows = self._bandwidth() * self.X_fit_[:: math.ceil(len(self.X_fit_) / _ROWS_PROBED)]
            diagonal = replace(self._experiment(rows, None), is_diagonal=True)
            chances = weight_distributions(diagonal, self._executor()).mean(axis=0)
            self._auto_bit_flips = _fewest_that_suffice(chances)
        return self._auto_bit_flips

    def _functions(self, n_qubits: int) -> Functions:
        if check_flag("local", self.local):
            if self.bit_flips:
                raise InputError("`local` and `bit_flips` are two kernels; give only one of them")
            return share_of_zeros
        if self.bit_flips == "auto":  # until it is known, any number gives the same circuits
            ones = getattr(self, "_auto_bit_flips", None) or 0
        elif isinstance(self.bit_flips, str):
            raise InputError(f"bit_flips must be a count or 'auto', got {self.bit_flips!r}")
        else:
            ones = check_count("bit_flips", self.bit_flips, least=0)
        if ones and ones >= n_qubits:
            raise InputError(
                f"with {ones} `bit_flips` on {n_qubits} qubit(s) every entry is 1; allow fewer"
            )
        return AtMost(ones) if ones else all_zeros

    def _experiment(self, X: np.ndarray, Y: np.ndarray | None) -> Experiment:
        template = Template(as_feature_map(self.feature_map), X.shape[1], is_paired=True)
        if self.bit_flips == 0 and self.local is False:
            return Experiment(template, all_zeros, X, Y)
        functions = self._functions(template.feature_map.n_qubits(X.shape[1]))
        return Experiment(template, functions, X, Y)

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
        if self.bit_flips == "auto":
            self._most_ones()
        experiment = self._experiment(X, Y)
        is_all_zeros = experiment.functions is all_zeros
        if isinstance(executor, Simulator) and self.mitigation is None and is_all_zeros:
            memo = getattr(self, "_memo", None) if self.max_memory is None else None
            values = executor.all_zeros(experiment, out, memo)
            estimate = KernelEstimate(values, values, executor.shots, executor.provenance())
        else:
            estimate = super()._evaluate(X, Y, executor, out, in_full)
        if isinstance(experiment.functions, AtMost):
            estimate.provenance["bit_flips"] = experiment.functions.ones
        if Y is None and estimate.shots is not None and not self.local:
            warn_if_drowned(estimate.raw_values, estimate.shots)
        return estimate


def _fewest_that_suffice(chances: np.ndarray) -> int:
    """The bit flips at which k(x, x) stands out nearly as far as it can from random bits' value."""
    n_bits = len(chances) - 1
    contrast = chances.cumsum() - bdtr(np.arange(n_bits + 1), n_bits, 0.5)
    return int(np.argmax(contrast[:-1] >= _SUFFICIENT * contrast.max()))
