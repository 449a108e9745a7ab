"""What the support vector machines share: scaling, the kernel, its repair, and landmarks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches
from sklearn.utils.validation import _check_sample_weight, validate_data

from qkernel.checks import check_choice, check_count, check_flag, check_number, check_positive
from qkernel.errors import InputError
from qkernel.feature_maps import as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.kernels.inputs import Seed
from qkernel.kernels.psd import METHODS, PSDDiagnostics, PSDRepair, repair_psd
from qkernel.models.nystrom import choose_landmarks, fit_on_landmarks

_ENTRIES_PER_BATCH = 2**25


def own_kernel(kernel: QuantumKernel | None) -> QuantumKernel:
    """An estimator's copy of its `kernel` argument, in which an unset bandwidth is "auto"."""
    if not isinstance(kernel, QuantumKernel | None):
        raise InputError(
            "kernel must be a FidelityKernel or a ProjectedKernel, as in FidelityKernel(ZZMap()); "
            f"got {kernel!r}"
        )
    own = FidelityKernel() if kernel is None else clone(kernel)
    return own.set_params(bandwidth="auto") if own.bandwidth is None else own


class KernelMachine(BaseEstimator, ABC):
    kernel: QuantumKernel | None
    C: float
    scale: bool
    psd: str | bool | None
    psd_epsilon: float
    n_landmarks: int | None
    random_state: Seed

    @abstractmethod
    def _dual_solver(self) -> Any:
        """scikit-learn's machine for a precomputed kernel."""

    @abstractmethod
    def _linear_solver(self) -> Any:
        """Its counterpart for Nyström features."""

    def _fit(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, used: np.ndarray
    ) -> None:
        kernel, psd_method = own_kernel(self.kernel), self._checked_psd_method()
        solver = self._dual_solver() if self.n_landmarks is None else self._linear_solver()
        solver._validate_params()  # before any kernel is computed
        self.scaler_ = None
        if self.scale and not as_feature_map(kernel.feature_map).normalises_rows:
            self.scaler_ = StandardScaler().set_output(transform="default")
            rows = self.scaler_.fit_transform(rows, sample_weight=weights)
        self.kernel_ = kernel.fit(rows)
        self._repair: PSDRepair | None = None
        self.psd_diagnostics_: PSDDiagnostics | None = None
        if self.n_landmarks is None:
            gram = self.kernel_(rows)
            if psd_method:
                self._repair = repair_psd(gram, self.psd_epsilon, psd_method)
                gram, self.psd_diagnostics_ = self._repair.matrix, self._repair.diagnostics
            self.solver_ = solver.fit(gram, targets, weights)
            self._columns, self.n_support_ = solver.support_, solver.n_support_
        else:
            self._columns = choose_landmarks(len(rows), self.n_landmarks, self.random_state)
            self.solver_ = fit_on_landmarks(solver, kernel, rows, self._columns, targets, weights)
        self.n_iter_, self.support_ = solver.n_iter_, used[self._columns]

    def _weighted_rows(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, **checks: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The arguments of `_fit`: the rows that have a weight, and their positions."""
        rows, targets = validate_data(self, X, y, dtype=np.float64, **checks)
        weights = _check_sample_weight(sample_weight, rows, ensure_non_negative=True)
        # libsvm drops weightless rows and then misnumbers a precomputed kernel's columns.
        used = np.flatnonzero(weights)
        return rows[used], targets[used], weights[used], used

    def _checked_psd_method(self) -> str | None:
        check_flag("scale", self.scale)
        check_positive("C", self.C)
        method = None
        if self.psd is not None and self.psd is not False:
            method = check_choice("psd", "clip" if self.psd is True else self.psd, METHODS)
            check_number("psd_epsilon", self.psd_epsilon, low=0)
        if self.n_landmarks is not None:
            check_count("n_landmarks", self.n_landmarks)
            if method not in (None, "clip"):
                raise InputError(
                    "with n_landmarks, negative eigenvalues are always clipped; leave out psd"
                )
        return method

    def _apply(self, method: Callable[[np.ndarray], np.ndarray], X: ArrayLike) -> np.ndarray:
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        if self.scaler_ is not None:
            rows = self.scaler_.transform(rows)
        batches = gen_batches(len(rows), max(1, _ENTRIES_PER_BATCH // self.solver_.n_features_in_))
        return np.concatenate([method(self._against_training(rows[batch])) for batch in batches])

    def _against_training(self, rows: np.ndarray) -> np.ndarray:
        training = self.kernel_.X_fit_
        if self._repair:  # mixes all columns
            return self._repair.carry_over(self.kernel_(rows, training))
        if isinstance(self.solver_, Pipeline):
            return self.kernel_(rows, training[self._columns])
        block = np.zeros((len(rows), len(training)))
        if len(self._columns):  # a regression within its tolerance has no support vector
            block[:, self._columns] = self.kernel_(rows, training[self._columns])
        return block
