"""Quantum channels as Pauli transfer matrices (PTMs).

An operator on n qubits is the real vector of its 4ⁿ Pauli coefficients, in the order I, X, Y, Z
with the first qubit varying fastest. A channel is the real matrix that acts on that vector.
"""

import math
from collections.abc import Sequence
from functools import cache, reduce

import numpy as np

from qkernel.errors import InputError

PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
IDENTITY = np.array([1.0, 0, 0, 0])
"""As an effect: a qubit that is not read."""
PAULI_Z = np.array([0.0, 0, 0, 1])


@cache
def _pauli_basis(n_qubits: int) -> np.ndarray:
    """The normalised Pauli strings as columns, each stacked by column as Qiskit does."""
    strings = reduce(np.kron, [PAULIS] * n_qubits)
    return strings.transpose(2, 1, 0).reshape(4**n_qubits, -1) / np.sqrt(2**n_qubits)


def superoperator_ptm(superoperator: np.ndarray) -> np.ndarray:
    """The PTM of a channel given as the matrix of Qiskit's `SuperOp`."""
    basis = _pauli_basis(len(superoperator).bit_length() // 2)
    return (basis.conj().T @ superoperator @ basis).real


def unitary_ptm(unitary: np.ndarray) -> np.ndarray:
    return superoperator_ptm(np.kron(unitary.conj(), unitary))


def average_infidelity(ptm: np.ndarray) -> float:
    dimension = math.isqrt(len(ptm))
    return float(1 - (np.trace(ptm) / dimension + 1) / (dimension + 1))


def calibrated_gate_noise(
    error: float, duration: float, lifetimes: Sequence[tuple[float, float]]
) -> np.ndarray:
    """The noise after a gate: depolarising, then relaxation of each qubit for `duration`.

    `error` is the total average infidelity, as IBM reports it, so depolarising makes up only
    what relaxation leaves of it. `lifetimes` holds each qubit's T1 and T2.
    """
    relaxation = reduce(
        np.kron, [relaxation_ptm(duration, *times) for times in reversed(lifetimes)]
    )
    dimension = 2 ** len(lifetimes)
    fidelity = 1 - average_infidelity(relaxation)
    excess = min(error, dimension / (dimension + 1)) - (1 - fidelity)
    if excess > 0:
        strength = dimension * excess / (dimension * fidelity - 1)
        relaxation[:, 1:] *= 1 - min(strength, dimension**2 / (dimension**2 - 1))
    return relaxation


def relaxation_ptm(duration: float, t1: float, t2: float) -> np.ndarray:
    """A qubit's decay towards |0⟩."""
    population = np.exp(-duration / t1)
    coherence = np.exp(-duration / t2)
    ptm = np.diag([1, coherence, coherence, population])
    ptm[3, 0] = 1 - population
    return ptm


def zero_effect(zero_given_zero: float, zero_given_one: float) -> np.ndarray:
    """The Pauli coefficients of one qubit's "0 was read" operator."""
    return np.array([zero_given_zero + zero_given_one, 0, 0, zero_given_zero - zero_given_one]) / 2


def readout_ptm(reads_zero: np.ndarray) -> np.ndarray:
    """The channel after which a perfect measurement reads 0 as this effect does."""
    return np.vstack([IDENTITY, np.zeros((2, 4)), 2 * reads_zero - IDENTITY])


def readout_inverse(zero_as_one: float, one_as_zero: float) -> np.ndarray:
    """From the chances of reading 0 and 1 to those of the qubit being 0 and 1."""
    if zero_as_one + one_as_zero >= 1:
        raise InputError("a qubit's readout is no better than chance, so it cannot be corrected")
    return np.linalg.inv([[1 - zero_as_one, one_as_zero], [zero_as_one, 1 - one_as_zero]])
