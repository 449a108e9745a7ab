import pickle
import re

import numpy as np
import pytest
from oracles import assert_close, random_rows
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from qkernel import BudgetError, Device, FidelityKernel, QuantumSVC
from qkernel.models import machine
from qkernel.models.nystrom import NystromFeatures, choose_landmarks, landmark_block

X, y = make_classification(2400, 6, n_informative=5, n_redundant=0, random_state=0)
TRAIN, TEST = (X[:1200], y[:1200]), (X[1200:], y[1200:])
IRIS = load_iris(return_X_y=True)


@parametrize_with_checks(
    [QuantumSVC(n_landmarks=20)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows change the landmarks"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_features_have_the_geometry_of_scikit_learns():
    theirs = Nystroem(gamma=0.1, n_components=40, random_state=0).fit(X[:200])
    block = rbf_kernel(X[:300], theirs.components_, gamma=0.1)
    ours = NystromFeatures(theirs.component_indices_).fit(block[:200]).transform(block)
    expected = euclidean_distances(theirs.transform(X[:300]), squared=True)
    assert_close(euclidean_distances(ours, squared=True), expected, 1e-9)


@pytest.mark.parametrize("count", [12, 30, 150])
def test_sampled_features_stay_near_the_exact_kernel_where_an_inverse_does_not(count):
    rows, landmarks = 0.04 * X[:300, :3], np.arange(count)
    exact = FidelityKernel()(rows, rows[landmarks])
    distances = euclidean_distances(NystromFeatures(landmarks).fit_transform(exact), squared=True)
    ours, naive = [], []
    for seed in range(8):
        block = landmark_block(FidelityKernel(shots=200, random_state=seed), rows, landmarks)
        features = NystromFeatures(landmarks, block.shots).fit_transform(block.values)
        ours.append(np.abs(euclidean_distances(features, squared=True) - distances).mean())
        values, vectors = np.linalg.eigh(block.values[landmarks])
        features = block.values @ vectors / np.sqrt(np.abs(values))
        naive.append(np.abs(euclidean_distances(features, squared=True) - distances).mean())
    assert max(ours) < distances.mean() / 2
    assert max(ours) < max(naive) / 2


@pytest.mark.parametrize("settings", [{}, {"shots": 1000, "noise": "brisbane"}])
def test_accuracy_is_near_the_full_kernels(settings):
    kernel = FidelityKernel(random_state=0, **settings)
    full = QuantumSVC(kernel, psd=True).fit(*TRAIN).score(*TEST)
    assert QuantumSVC(kernel, n_landmarks=200).fit(*TRAIN).score(*TEST) > full - 0.02 > 0.75


def test_no_block_is_wider_than_the_landmarks_and_prediction_is_batched(monkeypatch):
    shapes, estimate = [], FidelityKernel._estimate

    def recording(*arguments, **options):
        result = estimate(*arguments, **options)
        shapes.append(result.values.shape)
        return result

    monkeypatch.setattr(FidelityKernel, "_estimate", recording)
    model = QuantumSVC(scale=True, n_landmarks=50).fit(*TRAIN)
    expected = model.decision_function(TEST[0])
    monkeypatch.setattr(machine, "_ENTRIES_PER_BATCH", 50 * 700)
    assert_close(model.decision_function(TEST[0]), expected)
    assert shapes == [(50, 50), (1150, 50), (1200, 50), (700, 50), (500, 50)]


def test_seed_weights_names_and_pickles():
    rows, labels = IRIS
    names, weights = np.array(["z", "b", "m"]), (np.arange(150) % 3 > 0).astype(float)
    model = QuantumSVC(n_landmarks=30).fit(rows, names[labels], weights)
    without = clone(model).fit(rows[weights > 0], labels[weights > 0])
    assert weights[model.support_].sum() == 30
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).predict(rows), names[without.predict(rows)]
    )
    assert without.score(rows, labels) > 0.9
    assert not np.array_equal(choose_landmarks(150, 30, 0), choose_landmarks(150, 30, 1))
    assert len(QuantumSVC(n_landmarks=1000).fit(*IRIS).support_) == 150
    favoured = QuantumSVC(n_landmarks=30, class_weight={0: 1, 1: 100, 2: 0.01}).fit(*IRIS)
    assert (favoured.predict(rows) == 1).sum() > 60


def test_a_class_weight_weighs_its_rows_against_every_other_class():
    factors = np.array([1, 20, 0.1])
    by_class = QuantumSVC(n_landmarks=30, scale=False, class_weight=dict(enumerate(factors)))
    by_row = QuantumSVC(n_landmarks=30, scale=False).fit(*IRIS, factors[IRIS[1]])
    assert_close(by_class.fit(*IRIS).decision_function(IRIS[0]), by_row.decision_function(IRIS[0]))


def test_the_suggested_landmarks_fit_the_budget_and_cost_n_times_m(ibm):
    rows = random_rows(40, 2)
    labels, device = rows[:, 0] > 0, Device("ibm_manila", max_qpu_seconds=12)
    model = QuantumSVC(FidelityKernel(device=device, shots=100))
    with pytest.raises(BudgetError, match="820 circuits") as error:
        model.fit(rows, labels)
    m = int(re.search(r"n_landmarks=(\d+)", str(error.value))[1])
    with pytest.raises(BudgetError):
        clone(model).set_params(n_landmarks=2 * m).fit(rows, labels)
    assert not ibm.jobs
    model.set_params(n_landmarks=m).fit(rows, labels)
    assert len(ibm.jobs) == 1
    ibm.assert_paid_once(m * (m + 1) // 2 + (40 - m) * m)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_landmarks": 0}, "n_landmarks must be a whole number"),
        ({"n_landmarks": 0.5}, "n_landmarks must be a whole number"),
        ({"n_landmarks": 5, "psd": "flip"}, "always clipped"),
        ({"n_landmarks": 5, "decision_function_shape": "ovo"}, "one against the rest"),
        ({"n_landmarks": 5, "random_state": "a"}, "random_state"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(ValueError, match=message):
        QuantumSVC(**settings).fit(*IRIS)


def test_too_many_landmarks_and_pure_noise_are_refused():
    rows = np.zeros((1_000_000, 1))
    with pytest.raises(MemoryError, match="fewer landmarks"):
        landmark_block(FidelityKernel(), rows, np.arange(500_000))
    with pytest.raises(ValueError, match="nothing but noise"):
        NystromFeatures(np.arange(3), shots=10).fit(np.zeros((5, 3)))
