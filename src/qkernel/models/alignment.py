"""The gradient of centred kernel-target alignment by a map's weights.

Each kernel here has a number for its bandwidth, and `target` is the `target_kernel` of the rows.
"""

import copy

import numpy as np
from sklearn.utils import gen_batches

from qkernel.devices.request import Request
from qkernel.engines.resources import single_threaded_blas, thread_count
from qkernel.engines.vectors import VectorEngine
from qkernel.feature_maps import as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.diagnostics import centred_alignment
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.kernels.inputs import draw_seed
from qkernel.measuring.compiling import state_engine
from qkernel.measuring.templates import Template

# The step of a finite difference, at which its rounding and its truncation are both near 1e-8.
_STEP = 1e-7
_BYTES_PER_BATCH = 2**23


def with_weights(kernel: QuantumKernel, weights: np.ndarray) -> QuantumKernel:
    """A copy of the kernel whose map has these weights."""
    twin = copy.copy(kernel)
    twin.feature_map = as_feature_map(kernel.feature_map).with_weights(weights)
    return twin


def exact_gradient(
    kernel: QuantumKernel,
    weights: np.ndarray,
    rows: np.ndarray,
    target: np.ndarray,
    is_trained: np.ndarray | bool = True,
) -> tuple[float, np.ndarray]:
    """The alignment and its gradient, by finite differences of an exact kernel.

    Args:
        is_trained: The weights that may move. The gradient is 0 for the others.
    """
    shifted = weights + _STEP * is_trained * np.eye(len(weights))
    base = _states(kernel, weights[None], rows)
    if base is None:
        gram = with_weights(kernel, weights)(rows)
        alignment, slopes = centred_alignment(gram, target)
        changes = [np.vdot(slopes, with_weights(kernel, one)(rows) - gram) for one in shifted]
        return alignment, np.divide(changes, _STEP)

    # One Gram matrix gives the derivative by each state, so shifted states need no other.
    with single_threaded_blas(len(rows) * base.size):
        real, imaginary = base.reshape(len(rows), 2, -1).swapaxes(0, 1)
        states = real + 1j * imaginary
        overlaps = states.conj() @ states.T
        alignment, slopes = centred_alignment(overlaps.real**2 + overlaps.imag**2, target)
        by_state = 4 * (slopes * overlaps).T @ states
        direction = np.hstack([by_state.real, by_state.imag]).ravel()
        batches = gen_batches(len(shifted), max(1, _BYTES_PER_BATCH // base.nbytes))
        moved = np.concatenate([_states(kernel, shifted[b], rows) @ direction for b in batches])
        return alignment, (moved - base @ direction) / _STEP


def spsa_gradient(
    kernel: QuantumKernel,
    weights: np.ndarray,
    shift: np.ndarray,
    rows: np.ndarray,
    target: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The same from two matrices, at `weights ± shift`, however many weights there are."""
    if kernel.device is not None:  # both in one job
        device, shots = kernel.device_and_shots()
        requests = spsa_requests(kernel, weights, shift, rows)
        device.measure(requests, shots, draw_seed(kernel.random_state))
    above, _ = centred_alignment(with_weights(kernel, weights + shift)(rows), target)
    below, _ = centred_alignment(with_weights(kernel, weights - shift)(rows), target)
    gradient = np.divide(above - below, 2 * shift, out=np.zeros_like(shift), where=shift != 0)
    return (above + below) / 2, gradient


def spsa_requests(
    kernel: QuantumKernel, weights: np.ndarray, shift: np.ndarray, rows: np.ndarray
) -> list[Request]:
    """What `spsa_gradient` asks of a device."""
    above = with_weights(kernel, weights + shift).requests(rows)
    below = with_weights(kernel, weights - shift).requests(rows)
    return above + below


def _states(kernel: QuantumKernel, weights: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
    """For each row of `weights`, all rows' states in a line, each with its real parts first.

    `None` unless the kernel is the overlap of whole statevectors.
    """
    if not isinstance(kernel, FidelityKernel) or kernel.plain_settings():
        return None
    feature_map = as_feature_map(kernel.feature_map)
    template = Template(feature_map, rows.shape[1], is_paired=True)
    engine = state_engine(template, kernel.engine, kernel.max_bond)
    if not isinstance(engine, VectorEngine):
        return None
    rows = rows * kernel.bandwidth
    values = np.vstack([feature_map.with_weights(one).parameter_values(rows) for one in weights])
    vectors = engine.prepare(values, as_effects=False, n_threads=thread_count(kernel.n_jobs)).rows
    return vectors.reshape(len(weights), -1)
