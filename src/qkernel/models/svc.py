"""Support vector classification on a quantum kernel."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from qkernel.checks import check_choice, check_flag
from qkernel.errors import InputError
from qkernel.kernels.inputs import Seed
from qkernel.models.machine import Kernel, KernelMachine
from qkernel.models.scaling import check_scale


class QuantumSVC(ClassifierMixin, KernelMachine):
    """A support vector classifier that works on raw features out of the box.

    Two classes are told apart by the sign of f(x) = Σᵢ αᵢ k(x, xᵢ) + b, over the training rows
    xᵢ. With more classes, each pair has a vote.

    Args:
        kernel: A `FidelityKernel`, a `ProjectedKernel`, or a `TrainedKernel`, which `fit` trains.
            If unset, the exact ZZ fidelity kernel.
        C: The inverse strength of regularisation.
        scale: `"auto"` standardises the features and reads an unset bandwidth as `"auto"`, unless
            the rows as given, at bandwidth 1, predict the training targets clearly better, as
            angles do. With any other bandwidth it standardises. `True` always does, and `False`
            never. Amplitude encoding is never standardised, nor is a map whose angles hold
            arccos, arcsin, a root or a logarithm.
        psd: Repair the Gram matrix, and the test rows with it: `"clip"` (or `True`), `"shift"`
            or `"flip"`. See `project_psd`. If unset, only a kernel with `bit_flips` or `local` is
            clipped.
        class_weight: Factors on `C` by class, or `"balanced"`.
        psd_epsilon: The least eigenvalue of the repair.
        n_landmarks: Evaluate the kernel against only so many random training rows, and fit a
            linear model on their Nyström features. Time, memory and circuits then grow as the
            rows do, and not as their square.
        random_state: The seed that picks the landmarks.
        tol, max_iter, decision_function_shape, break_ties: As for scikit-learn's `SVC`.

    Attributes:
        classes_: The classes, sorted.
        kernel_: The fitted copy of the kernel, with its `bandwidth_` and any trained weights.
            `kernel_(kernel_.X_fit_)` is the Gram matrix that the model was fitted on, before
            any ridge or repair.
        solver_: The fitted `SVC` or, with landmarks, `LinearSVC`.
        scaler_: The fitted `StandardScaler`, or `None` if the rows are taken as given.
        support_: The positions, among the training rows, of the support vectors or landmarks.
        ridge_: What was added to the Gram matrix's diagonal. It is 0 but for a sampled
            `ProjectedKernel`, where it is twice the size of the most negative eigenvalue.
        psd_diagnostics_: What the repair did, or `None`.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> QuantumSVC().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    def __init__(
        self,
        kernel: Kernel = None,
        C: float = 1.0,
        scale: bool | str = "auto",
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

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores of shape (m, classes); with two classes, that of `classes_[1]`, of shape (m,)."""
        return self._apply("decision_function", X)

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted."""
        return self.solver_.classes_

    def _check(self, y: np.ndarray) -> None:
        super()._check(y)
        check_scale(self.scale)
        check_flag("break_ties", self.break_ties)
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        if self.n_landmarks is not None and self.decision_function_shape != "ovr":
            raise InputError(
                "with n_landmarks, classes are scored one against the rest; "
                "leave out decision_function_shape"
            )
        if not isinstance(self.class_weight, dict | None):
            check_choice("class_weight", self.class_weight, ["balanced"])
        check_classification_targets(y)
        classes = np.unique(y).tolist()
        if len(classes) < 2:
            raise InputError(
                f"y has only one class, {classes[0]!r}; a classifier needs at least two"
            )

    def _fitted_solver(
        self, inputs: np.ndarray, y: np.ndarray, weights: np.ndarray | None
    ) -> SVC | LinearSVC:
        class_weight = self.class_weight
        # SVC takes as long over "balanced" as over a small fit, and LinearSVC would not weigh the
        # rows that make up "the rest".
        if class_weight == "balanced" or self.n_landmarks is not None:
            factors = self._class_factors(y)
            weights = factors if weights is None else factors * weights
            class_weight = None
        if self.n_landmarks is not None:
            return LinearSVC(**self._primal_settings()).fit(inputs, y, weights)
        solver = SVC(
            kernel="precomputed",
            C=self.C,
            class_weight=class_weight,
            tol=self.tol,
            max_iter=self.max_iter,
            decision_function_shape=self.decision_function_shape,
            break_ties=self.break_ties,
        )
        return solver.fit(inputs, y, weights)

    def _class_factors(self, y: np.ndarray) -> np.ndarray:
        """Each row's class weight."""
        classes, numbers, counts = np.unique(y, return_inverse=True, return_counts=True)
        if self.class_weight == "balanced":
            return len(y) / (len(classes) * counts[numbers])
        return compute_class_weight(self.class_weight, classes=classes, y=y)[numbers]
