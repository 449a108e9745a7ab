"""Scale → kernel → repair → SVM: the steps that every kernel model takes."""

from abc import ABC, abstractmethod
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigvalsh
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from qkernel.checks import check_choice, check_count, check_number, check_positive
from qkernel.errors import InputError
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.inputs import Seed
from qkernel.kernels.projected import ProjectedKernel
from qkernel.kernels.psd import METHODS, PSDDiagnostics, PSDRepair, repair_psd
from qkernel.models.classical import ClassicalKernel, TrainedRBF
from qkernel.models.nystrom import NystromFeatures, choose_landmarks, landmark_block
from qkernel.models.scaling import Scaling, can_standardise, choose_scaling
from qkernel.models.training import TrainedKernel, checked_kernel, own_kernel

Kernel: TypeAlias = QuantumKernel | TrainedKernel | ClassicalKernel | TrainedRBF | None

_ENTRIES_PER_BATCH = 2**25
_MOST_PRIMAL_ITERATIONS = 10_000


class KernelMachine(BaseEstimator, ABC):
    """What `QuantumSVC` and `QuantumSVR` share.

    `fit` chooses the scaling, and then is `fit_kernel`, `training_inputs` and `fit_solver`. A
    search takes these steps itself, so that one Gram matrix serves many values of C and many
    folds. The solver's "inputs" are the repaired kernel values against all training rows or, with
    landmarks, Nyström features.
    """

    kernel: Kernel
    C: float
    scale: bool | str
    psd: str | bool | None
    psd_epsilon: float
    n_landmarks: int | None
    random_state: Seed
    tol: float
    max_iter: int

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the scaler, the kernel and the support vector machine.

        Args:
            X: The training rows, of shape (n, features).
            y: Their targets, of shape (n,).
            sample_weight: Factors on `C`, of shape (n,). Rows of weight 0 are left out.

        Returns:
            The fitted model.
        """
        self.__dict__.pop("solver_", None)  # a fit that fails must not leave half of each model
        rows, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=is_regressor(self))
        weights = _checked_weights(sample_weight, len(rows))
        # libsvm drops weightless rows and then misnumbers a precomputed kernel's columns.
        used = np.flatnonzero(weights)
        self._check(targets[used])
        scaling = self._choose_scaling(rows[used], targets[used])
        self.fit_kernel(rows[used], targets[used], weights[used], scaling)
        self.fit_solver(self.training_inputs(), targets[used], weights[used])
        self.support_ = used[self._columns]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class or value of each row of `X`, of shape (m,)."""
        return self._apply("predict", X)

    def _choose_scaling(self, rows: np.ndarray, y: np.ndarray) -> Scaling | None:
        """Whether to standardise the rows, and at what bandwidth. It changes nothing."""
        scale = False if self.scale == "target" else self.scale
        kernel = self.kernel
        if isinstance(kernel, TrainedRBF):
            return None
        if isinstance(kernel, TrainedKernel):
            return self._training().choose_scaling(scale, rows, y)
        if not isinstance(kernel, ClassicalKernel):
            kernel = checked_kernel(kernel)
        return choose_scaling(kernel, scale, rows, y, is_continuous=is_regressor(self))

    def fit_kernel(
        self,
        rows: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        scaling: Scaling | None = None,
    ) -> Self:
        """Fit `scaler_` and `kernel_`. No Gram matrix is computed yet."""
        self.n_features_in_ = rows.shape[1]
        if scaling is None:
            kernel = self.kernel.kernel if isinstance(self.kernel, TrainedKernel) else self.kernel
            is_wanted = self.scale not in (False, "target")
            scaling = Scaling(is_wanted and can_standardise(kernel, rows.shape[1]))
        self.scaler_ = None
        if scaling.standardise:
            self.scaler_ = StandardScaler().set_output(transform="default")
            self.scaler_.fit(rows, sample_weight=weights)
        self.kernel_ = self._fitted_kernel(self.scaled(rows), y, scaling.bandwidth)
        self.repair_: PSDRepair | None = None
        self._nystrom: NystromFeatures | None = None
        self.psd_diagnostics_: PSDDiagnostics | None = None
        return self

    def training_inputs(self, gram: np.ndarray | None = None) -> np.ndarray:
        """The solver's inputs for the training rows, from their `gram` if the caller has it."""
        rows = self.kernel_.X_fit_
        if self.n_landmarks is not None:
            landmarks = choose_landmarks(len(rows), self.n_landmarks, self.random_state)
            block = landmark_block(self.kernel_, rows, landmarks)
            block.values[landmarks] = self._with_ridge(block.values[landmarks])
            self._nystrom = NystromFeatures(landmarks, block.shots)
            return self._nystrom.fit_transform(block.values)
        gram = self._with_ridge(self.kernel_(rows) if gram is None else gram)
        method = self._psd_method()
        if method is None:
            return gram
        self.repair_ = repair_psd(gram, self.psd_epsilon, method)
        self.psd_diagnostics_ = self.repair_.diagnostics
        return self.repair_.matrix

    def fit_solver(
        self, inputs: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
    ) -> Self:
        """Fit `solver_` on `training_inputs`, or on those of the first rows only."""
        self.solver_ = self._fitted_solver(inputs, y, weights)
        self.n_iter_ = self.solver_.n_iter_
        if self._nystrom is None:
            self._columns = self.solver_.support_
        else:
            self._columns = self._nystrom.landmarks
        self.support_ = self._columns
        return self

    @property
    def n_support_(self) -> np.ndarray:
        """The number of support vectors in each class. A model on landmarks has none."""
        return self.solver_.n_support_

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        """The rows as `kernel_` takes them."""
        return rows if self.scaler_ is None else self.scaler_.transform(rows)

    def needed_rows(self) -> np.ndarray:
        """The scaled training rows against which a prediction evaluates the kernel."""
        if self.repair_:  # it mixes all columns
            return self.kernel_.X_fit_
        return self.kernel_.X_fit_[self._columns]

    def solver_inputs(self, block: np.ndarray) -> np.ndarray:
        """The solver's inputs for other rows, from their kernel values against `needed_rows`."""
        width = self.solver_.n_features_in_
        if self._nystrom:
            return self._nystrom.transform(block)
        if self.repair_:
            return self.repair_.carry_over(block)[:, :width]
        inputs = np.zeros((len(block), width))
        inputs[:, self._columns] = block
        return inputs

    def apply_solver(self, method: str, inputs: np.ndarray) -> np.ndarray:
        """What `method`, such as "predict", gives for the rows that have these inputs."""
        return getattr(self.solver_, method)(inputs)

    @abstractmethod
    def _fitted_solver(self, inputs: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Any:
        """scikit-learn's machine for a precomputed kernel or, with landmarks, its linear one."""

    def _check(self, y: np.ndarray) -> None:
        """Find mistakes before any kernel is computed, or paid for."""
        check_positive("C", self.C)
        check_positive("tol", self.tol)
        check_count("max_iter", self.max_iter, least=-1)
        method = self._psd_method()
        if self.n_landmarks is not None:
            check_count("n_landmarks", self.n_landmarks)
            if method not in (None, "clip"):
                raise InputError(
                    "with n_landmarks, negative eigenvalues are always clipped; leave out psd"
                )

    def _with_ridge(self, gram: np.ndarray) -> np.ndarray:
        """Raise the diagonal of a sampled projected kernel, and keep the amount as `ridge_`.

        Without its shot bias that kernel is indefinite, and a large C follows the negative
        directions without bound. Lifting them only to 0 would still magnify their noise.
        """
        self.ridge_ = 0.0
        kernel = self.kernel_
        if not isinstance(kernel, ProjectedKernel) or not (kernel.shots or kernel.device):
            return gram
        least = eigvalsh(gram, subset_by_index=[0, 0])[0]
        self.ridge_ = 2 * max(0.0, -float(least))
        return gram + self.ridge_ * np.eye(len(gram))

    def _psd_method(self) -> str | None:
        kernel = self.kernel.kernel if isinstance(self.kernel, TrainedKernel) else self.kernel
        is_indefinite = isinstance(kernel, QuantumKernel) and bool(kernel.plain_settings())
        psd = is_indefinite if self.psd is None else self.psd
        if psd is False:
            return None
        check_number("psd_epsilon", self.psd_epsilon, low=0)
        return "clip" if psd is True else check_choice("psd", psd, METHODS)

    def _fitted_kernel(self, rows: np.ndarray, y: np.ndarray, bandwidth: float | None) -> Any:
        kernel = self.kernel
        if isinstance(kernel, TrainedRBF):
            return kernel.trained_on(rows, y)
        if isinstance(kernel, ClassicalKernel):
            return clone(kernel).fit(rows)
        if not isinstance(kernel, TrainedKernel):
            return own_kernel(kernel, bandwidth).fit(rows)
        training = self._training()
        training.kernel = own_kernel(training.kernel, bandwidth)
        return training.fit(rows, y, with_gram=self.n_landmarks is None).kernel_

    def _training(self) -> TrainedKernel:
        """A copy of the `TrainedKernel`, which leaves the scaling to this model."""
        training = clone(self.kernel).set_params(scale=False)
        if training.task == "auto":
            training.task = "regression" if is_regressor(self) else "classification"
        return training

    def _primal_settings(self) -> dict[str, Any]:
        """For liblinear's primal solver, which draws no random numbers and suits many rows."""
        steps = _MOST_PRIMAL_ITERATIONS if self.max_iter == -1 else self.max_iter
        return {"C": self.C, "tol": self.tol, "max_iter": steps, "dual": False, "random_state": 0}

    def _apply(self, method: str, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "solver_")
        rows = self.scaled(validate_data(self, X, dtype=np.float64, reset=False))
        columns = self.needed_rows()
        batch_size = max(1, _ENTRIES_PER_BATCH // self.solver_.n_features_in_)
        results = []
        for batch in gen_batches(len(rows), batch_size):
            block = np.empty((len(rows[batch]), 0))
            if len(columns):  # a regression within its tolerance has no support vector
                block = self.kernel_(rows[batch], columns)
            results.append(self.apply_solver(method, self.solver_inputs(block)))
        return np.concatenate(results)


def _checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    weights = np.asarray(1 if sample_weight is None else sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight must have shape ({n_rows},), got {weights.shape}")
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise InputError("sample_weight must hold finite numbers, and no negative ones")
    if not weights.any():
        raise InputError("sample_weight must hold at least one non-zero number")
    return weights
