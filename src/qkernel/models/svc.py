"""Support vector classification on a quantum kernel."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from qkernel.errors import InputError
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.inputs import Seed
from qkernel.models.machine import KernelMachine
from qkernel.models.nystrom import primal_settings


class QuantumSVC(ClassifierMixin, KernelMachine):
    """A support vector classifier that works on raw features out of the box.

    Args:
        kernel: An exact ZZ `FidelityKernel` if unset. An unset bandwidth is `"auto"`.
        C: The inverse strength of regularisation.
        scale: Standardise the features. Amplitude encoding is never scaled.
        psd: Repair the Gram matrix, and the test rows with it: `"clip"` (or `True`), `"shift"`
            or `"flip"`. See `project_psd`.
        class_weight: Factors on `C` by class, or `"balanced"`.
        psd_epsilon: The least eigenvalue of the repair.
        n_landmarks: Evaluate the kernel against only so many random training rows, and fit a
            linear model on their Nyström features. Time, memory and circuits then grow as the
            rows do, and not as their square.
        random_state: The seed that picks the landmarks.
        tol, max_iter, decision_function_shape, break_ties: As for scikit-learn's `SVC`.

    Attributes:
        kernel_: The fitted copy of the kernel, with its `bandwidth_`.
        scaler_: The fitted `StandardScaler`, or `None`.
        support_: The positions, among the training rows, of the support vectors or landmarks.
        psd_diagnostics_: What the repair did, or `None`.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> QuantumSVC().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    def __init__(
        self,
        kernel: QuantumKernel | None = None,
        C: float = 1.0,
        scale: bool = True,
        psd: str | bool | None = None,
        class_weight: dict[Any, float] | str | None = None,
        *,
        psd_epsilon: float = 1e-10,
        n_landmarks: int | None = None,
        random_state: Seed = 0,
        tol: float = 1e-3,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.scale = scale
        self.psd = psd
        self.class_weight = class_weight
        self.psd_epsilon = psd_epsilon
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.tol = tol
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rows, labels, weights, used = self._weighted_rows(X, y, sample_weight)
        check_classification_targets(labels)
        if len(classes := np.unique(labels)) < 2:
            raise InputError(
                f"y has only one class, {classes.tolist()[0]!r}; a classifier needs at least two"
            )
        self._fit(rows, labels, weights, used)
        self.classes_ = classes
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores in the order of `classes_`; with two classes, that of `classes_[1]`."""
        check_is_fitted(self)
        return self._apply(self.solver_.decision_function, X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._apply(self.solver_.predict, X)

    def _dual_solver(self) -> SVC:
        return SVC(
            kernel="precomputed",
            C=self.C,
            class_weight=self.class_weight,
            tol=self.tol,
            max_iter=self.max_iter,
            decision_function_shape=self.decision_function_shape,
            break_ties=self.break_ties,
        )

    def _linear_solver(self) -> LinearSVC:
        if self.decision_function_shape != "ovr":
            raise InputError(
                "with n_landmarks, classes are scored one against the rest; "
                "leave out decision_function_shape"
            )
        settings = primal_settings(self.C, self.tol, self.max_iter)
        return LinearSVC(class_weight=self.class_weight, **settings)
