import numpy as np
import pytest
from scipy.linalg import sqrtm
from sklearn.metrics.pairwise import rbf_kernel

from qkernel import FidelityKernel
from qkernel.kernels.diagnostics import (
    effective_rank,
    geometric_difference,
    kernel_spectrum,
    off_diagonal_spread,
    target_alignment,
)

X = np.random.default_rng(0).normal(size=(30, 3))
QUANTUM, RBF = FidelityKernel(bandwidth=0.2)(X), rbf_kernel(X)


def test_alignment_with_a_continuous_target_is_a_squared_correlation():
    x, y = np.random.default_rng(0).normal(5, 1, (2, 30))
    found = target_alignment(np.outer(x, x), x + y, continuous=True)
    assert found == pytest.approx(np.corrcoef(x, x + y)[0, 1] ** 2)


def test_alignment_follows_the_definition_whatever_the_labels_are_called():
    signs = np.where(X[:, 0] > 0.5, 1.0, -1.0)
    centring = np.eye(30) - 1 / 30
    K, T = centring @ QUANTUM @ centring, centring @ np.outer(signs, signs) @ centring
    expected = np.trace(K @ T) / np.sqrt(np.trace(K @ K) * np.trace(T @ T))
    for labels in (signs, 2 - signs, np.where(signs > 0, "a", "b")):
        assert target_alignment(QUANTUM, labels) == pytest.approx(expected)
    three = np.arange(30) % 3
    assert target_alignment(0.5 + (three[:, None] == three), three) == pytest.approx(1)


def test_spectrum_and_rank_of_equal_blocks():
    blocks = np.kron(np.eye(3), np.ones((4, 4)))
    np.testing.assert_allclose(kernel_spectrum(blocks), [4] * 3 + [0] * 9, atol=1e-12)
    ranks = [effective_rank(K) for K in (np.ones((5, 5)), blocks, np.eye(7))]
    assert ranks == pytest.approx([1, 3, 7])


def test_spread_predicts_what_sampling_does():
    rows = np.random.default_rng(1).normal(size=(200, 3))
    exact = FidelityKernel(bandwidth=0.02)(rows)
    spread, upper = off_diagonal_spread(exact), np.triu_indices(200, 1)
    assert (spread.mean, spread.variance) == pytest.approx(
        (exact[upper].mean(), exact[upper].var())
    )
    shots = spread.shots_needed()
    noise = (FidelityKernel(bandwidth=0.02, shots=shots, random_state=0)(rows) - exact)[upper]
    assert noise.var() == pytest.approx(spread.shot_variance(shots), rel=0.05)
    assert exact[upper].std() / noise.std() == pytest.approx(3, rel=0.05)
    assert off_diagonal_spread(np.full((9, 9), 0.1)).shots_needed() is None


def test_geometric_difference_follows_the_definition():
    q, c = sqrtm(QUANTUM).real, sqrtm(RBF).real
    inverse = np.linalg.inv(RBF + 0.01 * np.eye(30))
    regularised = np.linalg.norm(q @ c @ inverse @ inverse @ c @ q, 2) ** 0.5
    plain = np.linalg.norm(q @ np.linalg.inv(RBF) @ q, 2) ** 0.5
    assert geometric_difference(7 * RBF, QUANTUM, 0.01) == pytest.approx(regularised)
    assert geometric_difference(RBF, QUANTUM, 0) == pytest.approx(plain)
    assert geometric_difference(RBF, RBF, 0) == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: target_alignment(RBF, [0, 1]), "30 labels"),
        (lambda: off_diagonal_spread([[1]]), "two rows"),
        (lambda: geometric_difference(RBF, np.eye(2)), "one shape"),
        (lambda: geometric_difference(np.ones((3, 3)), np.eye(3), 0), "singular"),
        (lambda: geometric_difference(np.eye(3), np.zeros((3, 3))), "positive eigenvalue"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()
