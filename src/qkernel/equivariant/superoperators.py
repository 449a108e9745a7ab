"""Linear maps on the density matrix of a few qubits.

Entry |a⟩⟨b| has one base-4 digit 2a + b per qubit, with the first qubit's digit leading. A map is
a matrix from these indices (columns) to these indices (rows).
"""

import numpy as np


def from_kraus(kraus: np.ndarray) -> np.ndarray:
    """(..., operators, 2, 2) to (..., 4, 4); or 4 × 4 operators, in Qiskit's order, to 16 × 16."""
    *batch, count, _, side = kraus.shape
    flat = kraus.reshape(-1, count, side**2)
    products = flat.mT @ flat.conj()
    if side == 2:
        return products.reshape(-1, 2, 2, 2, 2).transpose(0, 1, 3, 2, 4).reshape(*batch, 4, 4)
    # From each of (a, c, b, d) in Qiskit's bit order, to a digit 2a + b or 2c + d for each qubit.
    digits = products.reshape(-1, *[2] * 8).transpose(0, 2, 6, 1, 5, 4, 8, 3, 7)
    return digits.reshape(*batch, 16, 16)


def hopping_maps(angles: np.ndarray) -> np.ndarray:
    """exp(−iβ(XX + YY)) for each β, as (angles, 16, 16)."""
    gates = np.zeros((len(angles), 1, 4, 4), complex)
    gates[:, 0, 0, 0] = gates[:, 0, 3, 3] = 1
    gates[:, 0, 1, 1] = gates[:, 0, 2, 2] = np.cos(2 * angles)
    gates[:, 0, 1, 2] = gates[:, 0, 2, 1] = -1j * np.sin(2 * angles)
    return from_kraus(gates)


def side_by_side(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The Kronecker products of two stacks of one-qubit maps."""
    product = first[..., :, None, :, None] * second[..., None, :, None, :]
    return product.reshape(*product.shape[:-4], 16, 16)


def charges(n_qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """The charges of a and of b, for every entry |a⟩⟨b|."""
    entries = np.arange(4**n_qubits)
    low_bits = 4**n_qubits // 3  # 0101…01: b is the low bit of each digit, and a the high one
    return np.bitwise_count(entries & 2 * low_bits), np.bitwise_count(entries & low_bits)


def apply_each(matrices: np.ndarray, maps: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """Apply maps to successive qubits of (draws, 4ⁿ) matrices.

    Each map moves its qubits from the front to the back, so that nothing is copied to transpose
    it. Maps that cover every qubit restore the order.
    """
    for one in maps:
        matrices = matrices.reshape(len(matrices), one.shape[-1], -1).mT @ one.mT
    return matrices.reshape(len(matrices), -1)
