"""Centred kernel-target alignment as a function of a map's weights, and its gradient."""

import copy
from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from qkernel.devices.cost import Cost
from qkernel.devices.request import Request
from qkernel.engines.fidelity import compile_engine
from qkernel.engines.resources import single_threaded_blas, thread_count
from qkernel.engines.vectors import VectorEngine
from qkernel.feature_maps import as_feature_map
from qkernel.kernels.base import QuantumKernel
from qkernel.kernels.fidelity import FidelityKernel
from qkernel.kernels.inputs import draw_seed

# The step of a finite difference, at which its rounding and its truncation are both near 1e-8.
_STEP = 1e-7
_BYTES_PER_BATCH = 2**23


@dataclass(frozen=True)
class Objective:
    """The alignment of `kernel(rows)` with `targets @ targets.T`. The bandwidth is a number."""

    kernel: QuantumKernel
    rows: np.ndarray
    targets: np.ndarray
    """One-hot classes, or a column of values."""

    def kernel_at(self, weights: np.ndarray) -> QuantumKernel:
        kernel = copy.copy(self.kernel)
        kernel.feature_map = as_feature_map(kernel.feature_map).with_weights(weights)
        return kernel

    def alignment(self, gram: np.ndarray) -> tuple[float, np.ndarray]:
        """The alignment, and its derivative by each entry. Both are 0 if a side is constant."""
        centred = gram - gram.mean(axis=0)
        centred -= centred.mean(axis=1, keepdims=True)
        targets = self.targets - self.targets.mean(axis=0)
        ideal = targets @ targets.T
        size, ideal_size = np.linalg.norm(centred), np.linalg.norm(ideal)
        if min(size, ideal_size) < 1e-12:
            return 0.0, np.zeros_like(gram)
        alignment = float(np.vdot(centred, ideal) / (size * ideal_size))
        return alignment, (ideal / ideal_size - alignment * centred / size) / size

    def exact_gradient(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The alignment and its gradient, by finite differences of an exact kernel."""
        shifted = weights + _STEP * np.eye(len(weights))
        if engine := self._statevector_engine():
            return self._through_states(engine, weights, shifted)
        gram = self.kernel_at(weights)(self.rows)
        alignment, slopes = self.alignment(gram)
        changes = [np.vdot(slopes, self.kernel_at(w)(self.rows) - gram) for w in shifted]
        return alignment, np.divide(changes, _STEP)

    def spsa_gradient(self, weights: np.ndarray, shift: np.ndarray) -> tuple[float, np.ndarray]:
        """The same from two matrices, at `weights ± shift`, however many weights there are."""
        if self.kernel.device is not None:  # in one job
            device, shots = self.kernel.device_and_shots()
            device.measure(
                self._requests(weights, shift), shots, draw_seed(self.kernel.random_state)
            )
        above, below = (
            self.alignment(self.kernel_at(weights + s)(self.rows))[0] for s in (shift, -shift)
        )
        return (above + below) / 2, (above - below) / (2 * shift)

    def spsa_cost(self, weights: np.ndarray, shift: np.ndarray) -> Cost:
        device, shots = self.kernel.device_and_shots()
        return device.cost(self._requests(weights, shift), shots)

    def _requests(self, weights: np.ndarray, shift: np.ndarray) -> list[Request]:
        kernels = (self.kernel_at(weights + s) for s in (shift, -shift))
        return [request for kernel in kernels for request in kernel.requests(self.rows)]

    def _statevector_engine(self) -> VectorEngine | None:
        if not isinstance(kernel := self.kernel, FidelityKernel):
            return None
        feature_map, n_features = as_feature_map(kernel.feature_map), self.rows.shape[1]
        engine = compile_engine(feature_map, n_features, None, kernel.engine, kernel.max_bond)
        return engine if isinstance(engine, VectorEngine) else None

    def _through_states(
        self, engine: VectorEngine, weights: np.ndarray, shifted: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """One Gram matrix gives the derivative by each state, so shifted states need no other."""
        feature_map = as_feature_map(self.kernel.feature_map)
        n_threads = thread_count(self.kernel.n_jobs)
        rows = self.rows * self.kernel.bandwidth

        def states(settings: np.ndarray) -> np.ndarray:
            values = np.vstack(
                [feature_map.with_weights(w).parameter_values(rows) for w in settings]
            )
            vectors = engine.prepare(values, as_effects=False, n_threads=n_threads).rows
            return vectors.reshape(len(settings), -1)

        (base,) = states(weights[None])
        with single_threaded_blas(len(rows) * base.size):
            real, imaginary = base.reshape(len(rows), 2, -1).swapaxes(0, 1)
            psi = real + 1j * imaginary
            overlaps = psi.conj() @ psi.T
            alignment, slopes = self.alignment(overlaps.real**2 + overlaps.imag**2)
            pull = 4 * (slopes * overlaps).T @ psi
            direction = np.hstack([pull.real, pull.imag]).ravel()
            batches = gen_batches(len(shifted), max(1, _BYTES_PER_BATCH // base.nbytes))
            moved = np.concatenate([states(shifted[batch]) @ direction for batch in batches])
            return alignment, (moved - base @ direction) / _STEP
