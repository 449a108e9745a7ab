"""Amplitude encoding as one RY/CX template (Möttönen et al. 2004)."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkernel.errors import InputError
from qkernel.feature_maps.base import FeatureMap, require_buildable


class AmplitudeMap(FeatureMap):
    """The row, zero-padded to a power of two and normalised, as the state's amplitudes.

    Without noise, k(x, y) = (x·y)² / (‖x‖² ‖y‖²). It takes no options, and d features
    take ⌈log₂ d⌉ qubits.

    >>> AmplitudeMap().build(5).num_qubits
    3
    """

    @property
    def normalises_rows(self) -> bool:
        return True

    def n_qubits(self, n_features: int) -> int:
        return max(1, (n_features - 1).bit_length())

    def build(self, n_features: int) -> QuantumCircuit:
        n_qubits = self.n_qubits(n_features)
        require_buildable(2**n_qubits - 1, n_qubits, "use fewer features")
        angles = iter(ParameterVector("θ", 2**n_qubits - 1))
        circuit = QuantumCircuit(n_qubits)
        for target in reversed(range(n_qubits)):
            # One RY per value of the qubits above, visited in Gray-code order.
            codes = _gray_codes(2 ** (n_qubits - 1 - target))
            for flipped in codes ^ np.roll(codes, -1):
                circuit.ry(next(angles), target)
                if flipped:
                    circuit.cx(target + int(flipped).bit_length(), target)
        return circuit

    def parameter_values(self, X: np.ndarray) -> np.ndarray:
        weights = np.pad(unit_rows(X), [(0, 0), (0, 2 ** self.n_qubits(X.shape[1]) - X.shape[1])])
        levels = []
        while weights.shape[1] > 1:
            # The first level splits signed amplitudes; the later ones split lengths.
            zero, one = weights[:, 0::2], weights[:, 1::2]
            splits = 2 * np.arctan2(one, zero)
            levels.append(_walsh_coefficients(splits)[:, _gray_codes(splits.shape[1])])
            weights = np.hypot(zero, one)
        return np.hstack(levels[::-1])


def unit_rows(X: np.ndarray) -> np.ndarray:
    """Each row divided by its length."""
    largest = np.abs(X).max(axis=1, keepdims=True)
    if not largest.all():
        raise InputError(
            f"the row at index {largest.argmin()} is all zeros, which amplitude encoding "
            "cannot normalise; remove it, or add a constant column"
        )
    scaled = X / largest  # so that squaring neither overflows nor underflows
    scaled /= np.sqrt(np.einsum("ij,ij->i", scaled, scaled))[:, None]
    return scaled


def _gray_codes(count: int) -> np.ndarray:
    numbers = np.arange(count)
    return numbers ^ (numbers >> 1)  # each differs from the one before in a single bit


def _walsh_coefficients(values: np.ndarray) -> np.ndarray:
    n_rows, width = values.shape
    for bit in range(width.bit_length() - 1):
        low, high = np.moveaxis(values.reshape(n_rows, -1, 2, 2**bit), 2, 0)
        values = np.stack([low + high, low - high], axis=2) / 2
    return values.reshape(n_rows, width)
