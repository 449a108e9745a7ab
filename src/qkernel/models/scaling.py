"""Whether features are measurements, to be standardised, or angles, to be encoded as they are.

Standardising, or any bandwidth but 1, destroys the periodic structure of angles. Nothing but the
targets tells the two kinds of data apart, so both treatments are tried on the training rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from qkernel.checks import check_flag
from qkernel.errors import InputError
from qkernel.feature_maps import as_feature_map
from qkernel.kernels.base import QuantumKernel

_MOST_ROWS = 200
_FEWEST_ROWS = 8
_MOST_SECONDS = 2.0  # of simulation, which sets the size of the sample
_RIDGES = (0.001, 0.01, 0.1, 1.0, 10.0)
_STANDARD_ERRORS = 2.0

Trainer = Callable[[Any, np.ndarray, np.ndarray], Any]
"""From a kernel, rows and their targets to a trained kernel."""


class Scaling(NamedTuple):
    """How rows reach a kernel."""

    standardise: bool
    bandwidth: float | None = None
    """Unset where the kernel's own setting holds."""


def check_scale(scale: object) -> bool | str:
    """`"auto"`, `True` or `False`."""
    if isinstance(scale, str) and scale != "auto":
        raise InputError(f"scale must be True or False, or 'auto'; got {scale!r}")
    return "auto" if scale == "auto" else check_flag("scale", scale)


def can_standardise(kernel: object, n_features: int) -> bool:
    """Not if its map encodes only a row's direction, or has no circuit for some rows."""
    if not isinstance(kernel, QuantumKernel):
        return True
    feature_map = as_feature_map(kernel.feature_map)
    return not feature_map.normalises_rows and not feature_map.has_limited_domain(n_features)


def exact_twin(kernel: QuantumKernel) -> QuantumKernel:
    """An unfitted copy without noise, shots or device, which costs nothing to ask."""
    exact = clone(kernel).set_params(noise=None, device=None, shots=None, mitigation=None)
    exact.set_params(**kernel.plain_settings())
    if exact.engine in ("density", "aer") or kernel.noise is not None:
        exact.set_params(engine="auto")
    return exact


def choose_scaling(
    kernel: Any,
    scale: bool | str,
    X: np.ndarray,
    y: np.ndarray,
    *,
    is_continuous: bool,
    train: Trainer | None = None,
) -> Scaling:
    """The usual treatment, unless the rows as given predict their targets clearly better.

    The usual one is to standardise, and to read an unset bandwidth as "auto". For the rows as
    given, an unset bandwidth is 1. The judge is the leave-one-out error of kernel ridge regression
    with the exact kernel, on a sample. Nothing is sent to a device.

    Args:
        kernel: A `ClassicalKernel`, or a quantum one. If that is given any bandwidth but 1, its
            rows are not meant as angles, and there is no choice.
        scale: `True` leaves no choice, and `False` only that of an unset bandwidth.
        train: Applied to the kernel under each treatment, before it is judged.
    """
    usual = Scaling(bool(scale) and can_standardise(kernel, X.shape[1]))
    is_open = kernel.bandwidth is None or (usual.standardise and kernel.bandwidth == 1)
    if not isinstance(kernel, QuantumKernel):
        is_open = usual.standardise
    if scale not in ("auto", False) or not is_open:
        return usual
    # A repeated row would be predicted from its copy, which flatters the narrower kernel.
    _, distinct = np.unique(X, axis=0, return_index=True)
    sample = np.random.default_rng(0).permutation(distinct)[:_MOST_ROWS]
    rows = StandardScaler().set_output(transform="default").fit_transform(X)
    if not usual.standardise:
        rows = X

    def errors(trial: Any, inputs: np.ndarray) -> np.ndarray:
        if train:
            trial = train(trial, inputs[sample], y[sample])
        return _leave_one_out(trial(inputs[sample]), y[sample], is_continuous)

    try:
        exact = kernel
        if isinstance(kernel, QuantumKernel):
            exact = exact_twin(kernel)
            sample = sample[: _affordable_rows(exact, X)]
        if len(sample) < _FEWEST_ROWS or len(np.unique(y[sample])) < 2:
            return usual
        first = clone(exact).set_params(bandwidth=kernel.bandwidth or "auto").fit(rows)
        second = clone(exact).set_params(bandwidth=kernel.bandwidth or 1.0).fit(X)
        gains = errors(first, rows) - errors(second, X)
    except (InputError, MemoryError):  # as where only a device can run it; a mistake shows later
        return usual
    if gains.mean() > _STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)):
        return Scaling(False, second.bandwidth_)
    return Scaling(usual.standardise, first.bandwidth_)


def _affordable_rows(kernel: QuantumKernel, X: np.ndarray) -> int:
    """The most rows to judge on; 0 if the bandwidth has no effect, or would cost too much."""
    if as_feature_map(kernel.feature_map).normalises_rows:
        return 0
    cost = kernel.simulation_cost(X.shape[1])
    for count, patience in [(_MOST_ROWS, 1), (64, 30)]:
        if count * cost.row_seconds + count**2 / 2 * cost.pair_seconds < patience * _MOST_SECONDS:
            return count
    return 0


def _leave_one_out(gram: np.ndarray, y: np.ndarray, is_continuous: bool) -> np.ndarray:
    """Each row's squared error when the others predict it, at the best of some ridges."""
    targets = y[:, None] if is_continuous else y[:, None] == np.unique(y)
    targets = targets.astype(np.float64)
    targets -= targets.mean(axis=0)
    values, vectors = np.linalg.eigh(gram)
    by_ridge = []
    for ridge in _RIDGES:
        # With G = (K + ridge)⁻¹, leaving row i out gives it the residual (G y)ᵢ / Gᵢᵢ.
        weighted = vectors / (values.clip(min=0) + ridge)
        diagonal = (weighted * vectors).sum(axis=1, keepdims=True)
        residuals = weighted @ (vectors.T @ targets) / diagonal
        by_ridge.append((residuals**2).sum(axis=1))
    return min(by_ridge, key=np.sum)
