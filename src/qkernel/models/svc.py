"""Support vector classification on a quantum kernel."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from qkernel.checks import check_choice, check_count, check_flag, check_number, check_positive
from qkernel.feature_maps import as_feature_map
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.kernels.inputs import Seed
from qkernel.kernels.psd import METHODS, PSDDiagnostics, PSDRepair, repair_psd
from qkernel.models.nystrom import choose_landmarks, fit_classifier, landmark_block

_ENTRIES_PER_BATCH = 2**25


class QuantumSVC(ClassifierMixin, BaseEstimator):
    """A support vector classifier that works on raw features out of the box.

    Args:
        kernel: A `FidelityKernel`; an exact ZZ kernel if unset. An unset bandwidth is `"auto"`.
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
        kernel: FidelityKernel | None = None,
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
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        weights = _check_sample_weight(sample_weight, rows, ensure_non_negative=True)
        # libsvm drops weightless rows and then misnumbers a precomputed kernel's columns.
        used = np.flatnonzero(weights)
        rows, labels, weights = rows[used], labels[used], weights[used]
        if len(classes := np.unique(labels)) < 2:
            raise ValueError(
                f"y has only one class, {classes.tolist()[0]!r}; a classifier needs at least two"
            )
        kernel, svc, psd_method = self._unfitted_parts()

        self.scaler_ = None
        if self.scale and not as_feature_map(kernel.feature_map).normalises_rows:
            self.scaler_ = StandardScaler().set_output(transform="default")
            rows = self.scaler_.fit_transform(rows, sample_weight=weights)
        self.kernel_ = kernel.fit(rows)
        self._repair: PSDRepair | None = None
        self.psd_diagnostics_: PSDDiagnostics | None = None
        if self.n_landmarks is None:
            self._columns = self._fit_on_gram(svc, rows, labels, weights, psd_method)
        else:
            self._columns = self._fit_on_landmarks(self.n_landmarks, rows, labels, weights)
        self.classes_ = self.svc_.classes_
        self.support_ = used[self._columns]
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores in the order of `classes_`; with two classes, that of `classes_[1]`."""
        check_is_fitted(self)
        return self._apply(self.svc_.decision_function, X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._apply(self.svc_.predict, X)

    def _fit_on_gram(
        self,
        svc: SVC,
        rows: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        psd_method: str | None,
    ) -> np.ndarray:
        gram = self.kernel_(rows)
        if psd_method:
            self._repair = repair_psd(gram, self.psd_epsilon, psd_method)
            gram, self.psd_diagnostics_ = self._repair.matrix, self._repair.diagnostics
        self.svc_ = svc.fit(gram, labels, weights)
        self.n_support_, self.n_iter_ = svc.n_support_, svc.n_iter_
        return svc.support_

    def _fit_on_landmarks(
        self, count: int, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        landmarks = choose_landmarks(len(rows), count, self.random_state)
        self.svc_ = fit_classifier(
            landmark_block(self.kernel_, rows, landmarks),
            labels,
            weights,
            C=self.C,
            class_weight=self.class_weight,
            tol=self.tol,
            max_iter=self.max_iter,
        )
        self.n_iter_ = self.svc_[-1].n_iter_
        return landmarks

    def _unfitted_parts(self) -> tuple[FidelityKernel, SVC, str | None]:
        """Check the settings before any kernel is computed."""
        if not isinstance(self.kernel, FidelityKernel | None):
            raise ValueError(
                f"kernel must be a FidelityKernel, as in FidelityKernel(ZZMap()); "
                f"got {self.kernel!r}"
            )
        kernel = FidelityKernel() if self.kernel is None else clone(self.kernel)
        if kernel.bandwidth is None:
            kernel.set_params(bandwidth="auto")
        check_flag("scale", self.scale)
        psd_method = None
        if self.psd is not None and self.psd is not False:
            psd_method = check_choice("psd", "clip" if self.psd is True else self.psd, METHODS)
            check_number("psd_epsilon", self.psd_epsilon, low=0)
        if self.n_landmarks is not None:
            check_count("n_landmarks", self.n_landmarks)
            if psd_method not in (None, "clip") or self.decision_function_shape == "ovo":
                raise ValueError(
                    "with n_landmarks, negative eigenvalues are always clipped and classes are "
                    "scored one against the rest; leave out psd and decision_function_shape"
                )
        svc = SVC(
            kernel="precomputed",
            C=check_positive("C", self.C),
            class_weight=self.class_weight,
            tol=self.tol,
            max_iter=self.max_iter,
            decision_function_shape=self.decision_function_shape,
            break_ties=self.break_ties,
        )
        svc._validate_params()
        return kernel, svc, psd_method

    def _apply(self, method: Callable[[np.ndarray], np.ndarray], X: ArrayLike) -> np.ndarray:
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        if self.scaler_ is not None:
            rows = self.scaler_.transform(rows)
        batches = gen_batches(len(rows), max(1, _ENTRIES_PER_BATCH // self.svc_.n_features_in_))
        return np.concatenate([method(self._against_training(rows[batch])) for batch in batches])

    def _against_training(self, rows: np.ndarray) -> np.ndarray:
        training = self.kernel_.X_fit_
        if self._repair:  # mixes all columns
            return self._repair.carry_over(self.kernel_(rows, training))
        needed = self.kernel_(rows, training[self._columns])
        if not isinstance(self.svc_, SVC):
            return needed
        block = np.zeros((len(rows), len(training)))
        block[:, self._columns] = needed
        return block
