"""Labelling cosets with error (Glick et al. 2024): the problem that suits the covariant map."""

from math import pi

import numpy as np

from qkernel.checks import check_count, check_number
from qkernel.errors import InputError
from qkernel.feature_maps.covariant import CovariantMap


def make_cosets(
    feature_map: CovariantMap,
    n_rows: int,
    *,
    n_classes: int = 2,
    error: float = 0.02,
    random_state: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows that look random, but that the map at θ = π/2 turns into one state for each class.

    A class is a random rotation of every qubit. Each of its rows applies a random stabiliser of
    the map's graph state first, which changes the angles and leaves the state as it is.

    Args:
        feature_map: Its graph defines the stabilisers.
        n_rows: In all. The classes take turns.
        n_classes: The number of cosets.
        error: The standard deviation of the normal error that is added to each feature.
        random_state: The seed.

    Returns:
        The rows, (n_rows, 2 × qubits), and their classes, (n_rows,).

    >>> from qkernel import CovariantMap, FidelityKernel
    >>> line = CovariantMap([(0, 1), (1, 2)])
    >>> X, y = make_cosets(line, 4, error=0, random_state=0)
    >>> FidelityKernel(line)(X[y == 0]).round(6)
    array([[1., 1.],
           [1., 1.]])
    """
    if not isinstance(feature_map, CovariantMap):
        raise InputError(f"feature_map must be a CovariantMap, got {feature_map!r}")
    y = np.arange(check_count("n_rows", n_rows)) % check_count("n_classes", n_classes)
    n_qubits = feature_map.n_features // 2
    rng = np.random.default_rng(random_state)
    about_x, about_z = rng.uniform(-pi, pi, (2, n_classes, n_qubits))

    # A stabiliser has X on any qubits, and Z on those with an odd number of these as neighbours.
    has_x = rng.integers(2, size=(n_rows, n_qubits))
    has_z = np.zeros_like(has_x)
    for first, second in feature_map.edges:
        has_z[:, first] ^= has_x[:, second]
        has_z[:, second] ^= has_x[:, first]

    # RX(a)·RZ(b)·X·Z is RX(a + π)·RZ(π − b), up to a phase.
    angles = np.empty((n_rows, 2 * n_qubits))
    angles[:, 0::2] = about_x[y] + pi * has_x
    angles[:, 1::2] = np.where(has_x, -1, 1) * about_z[y] + pi * has_z
    errors = rng.normal(0, check_number("error", error, low=0), angles.shape)
    return -angles / 2 + errors, y
