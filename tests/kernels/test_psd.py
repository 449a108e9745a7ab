import numpy as np
import pytest
from oracles import assert_close, random_rows

from qkernel import FidelityKernel, kernel_alignment, project_psd, verify_kernel
from qkernel.kernels.psd import METHODS, repair_psd

SAMPLED = FidelityKernel(shots=100, random_state=0)(random_rows(40, 2))
SAMPLED.flags.writeable = False


@pytest.mark.parametrize(
    ("method", "expected"),
    [("clip", [[1, 1], [1, 1]]), ("shift", [[1, 1], [1, 1]]), ("flip", [[1, 0.5], [0.5, 1]])],
)
def test_closed_form(method, expected):
    # The symmetric part has eigenvalues 3 and −1.
    assert_close(project_psd([[1, 3], [1, 1]], 0, method), expected)


@pytest.mark.parametrize(
    ("method", "spectrum"),
    [("clip", [4, 1, 0.5, 0.5]), ("shift", [6.5, 3.5, 2.6, 0.5]), ("flip", [4, 1, 0.5, 2])],
)
def test_each_method_treats_the_spectrum_its_own_way(method, spectrum):
    expected = np.diag(spectrum) * 3.1 / sum(spectrum)
    assert_close(project_psd(np.diag([4, 1, 0.1, -2]), 0.5, method), expected)


@pytest.mark.parametrize("method", METHODS)
def test_sampled_matrix_becomes_real_symmetric_and_psd(method):
    repaired, diagnostics = project_psd(SAMPLED, method=method, return_diagnostics=True)
    before, after = np.linalg.eigvalsh(SAMPLED), np.linalg.eigvalsh(repaired)
    assert before[0] < -0.1
    assert after[0] > 0
    assert repaired.dtype == np.float64
    assert np.array_equal(repaired, repaired.T)
    assert_close(np.trace(repaired), np.trace(SAMPLED))
    assert_close(diagnostics.min_eigenvalue_before, before[0])
    assert_close(diagnostics.min_eigenvalue_after, after[0], 1e-13)
    assert_close(diagnostics.distance, np.linalg.norm(repaired - SAMPLED))
    assert diagnostics.n_clamped == (before < 1e-10).sum()


@pytest.mark.parametrize("method", METHODS)
def test_exact_kernel_is_left_as_it_is(method):
    rows = random_rows(50, 2)
    gram, test = FidelityKernel()(rows[:40]), FidelityKernel()(rows[40:], rows[:40])
    repair = repair_psd(gram, method=method)
    assert_close(repair.matrix, gram, 1e-9)
    assert_close(repair.carry_over(test), test, 1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_training_rows_carried_over_are_the_repaired_rows(method):
    repair = repair_psd(SAMPLED, method=method)
    difference = repair.carry_over(SAMPLED) - repair.matrix
    if method == "shift":
        np.fill_diagonal(difference, 0)
    assert_close(difference, 0, 1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 3)),), "square"),
        (([[np.nan]],), "finite"),
        (([[1j]],), "real"),
        ((np.eye(2), -1), "epsilon must be at least 0"),
        ((np.eye(2), 0, "clamp"), "one of clip, shift, flip"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        project_psd(*arguments)


def test_verify_kernel():
    good, bad = verify_kernel(np.eye(3)), verify_kernel([[0.5, 3], [1, 0.5]])
    assert (good.symmetric, good.unit_diagonal, good.positive_semidefinite) == (True,) * 3
    assert (bad.symmetric, bad.unit_diagonal, bad.positive_semidefinite) == (False,) * 3
    assert_close([bad.max_asymmetry, bad.min_diagonal, bad.min_eigenvalue], [2, 0.5, -1.5])


def test_alignment():
    assert_close(kernel_alignment(np.eye(4), np.ones((4, 4))), 0.5)
    assert_close(kernel_alignment(SAMPLED, 0.1 * SAMPLED + 5, centred=True), 1)
