import numpy as np
import pytest
from oracles import assert_close, random_rows, statevector_kernel
from sklearn.datasets import make_friedman1, make_friedman2
from sklearn.preprocessing import scale
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from qkernel import AngleMap, FidelityKernel, ProjectedKernel, QuantumSVR, ZZMap

X = random_rows(40, 3)
y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
SVR_FAILS_TOO = {
    "check_sample_weight_equivalence_on_dense_data": "libsvm's result depends on repeated rows",
}


@parametrize_with_checks([QuantumSVR()], expected_failed_checks=lambda _: SVR_FAILS_TOO)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_equals_svr_on_qiskit_states():
    gram = statevector_kernel(ZZMap().build(3), 0.1 * X)
    expected = SVR(kernel="precomputed", C=3, epsilon=0.05, tol=1e-9).fit(gram[:30, :30], y[:30])
    model = QuantumSVR(FidelityKernel(bandwidth=0.1), C=3, scale=False, epsilon=0.05, tol=1e-9)
    assert_close(model.fit(X[:30], y[:30]).predict(X[30:]), expected.predict(gram[30:, :30]), 1e-6)


@pytest.mark.parametrize("options", [{}, {"psd": True}, {"n_landmarks": 100}])
def test_a_sampled_projected_kernel_does_as_well_as_its_plain_estimate(options):
    rows, targets = (scale(part) for part in make_friedman1(400, 5, random_state=0))
    kernel = ProjectedKernel(ZZMap(1, "linear"), shots=256, random_state=0)
    model = QuantumSVR(kernel, C=100, scale=False, **options).fit(rows[:250], targets[:250])
    plain = model.kernel_.estimate(rows).raw_values[:, :250]
    reference = SVR(kernel="precomputed", C=100).fit(plain[:250], targets[:250])
    least = max(0.5, reference.score(plain[250:], targets[250:]) - 0.02)
    assert model.score(rows[250:], targets[250:]) > least


def test_the_units_of_the_target_do_not_matter():
    def predictions(targets):
        return QuantumSVR(tol=1e-9).fit(X[:30], targets[:30]).predict(X[30:])

    assert_close((predictions(1e4 * y + 7) - 7) / 1e4, predictions(y), 1e-6)
    assert_close(predictions(np.full(40, 2.5)), 2.5)


@pytest.mark.parametrize(
    "model",
    [
        QuantumSVR(
            FidelityKernel(AngleMap(), noise="brisbane", shots=4096, random_state=0), psd=True
        ),
        QuantumSVR(ProjectedKernel(AngleMap("y"))),
        QuantumSVR(FidelityKernel(AngleMap()), n_landmarks=60),
    ],
)
def test_it_learns_raw_data(model):
    rows, targets = make_friedman2(300, random_state=1)
    assert model.fit(rows[:200], targets[:200]).score(rows[200:], targets[200:]) > 0.85
