import pickle

import numpy as np
import pytest
from oracles import assert_close, statevector_kernel
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from qkernel import (
    AmplitudeMap,
    FidelityKernel,
    ProjectedKernel,
    QuantumSVC,
    TrainedKernel,
    ZZMap,
    project_psd,
)
from qkernel.models import machine
from qkernel.models.families import Family, pipeline, with_Cs
from qkernel.models.search import search
from qkernel.models.tasks import PLAIN_ACCURACY

X, y = load_iris(return_X_y=True)
SVC_FAILS_TOO = {
    "check_sample_weight_equivalence_on_dense_data": "libsvm's weights are not repeated rows"
}


@parametrize_with_checks([QuantumSVC()], expected_failed_checks=lambda _: SVC_FAILS_TOO)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def evaluated_shapes(monkeypatch):
    shapes, estimate = [], FidelityKernel._estimate

    def recording(self, *arguments, **options):
        result = estimate(self, *arguments, **options)
        shapes.append(result.values.shape)
        return result

    monkeypatch.setattr(FidelityKernel, "_estimate", recording)
    return shapes


def test_equals_svc_on_qiskit_states_with_weights():
    weights = np.random.default_rng(0).uniform(0.2, 3, 75)
    settings = {"C": 3, "class_weight": {0: 1, 1: 4, 2: 0.5}, "tol": 1e-10}
    model = QuantumSVC(FidelityKernel(bandwidth=0.1), **settings).fit(X[::2], y[::2], weights)
    scaled = 0.1 * StandardScaler().fit(X[::2], sample_weight=weights).transform(X)
    K = statevector_kernel(ZZMap().build(4), scaled, scaled[::2])
    reference = SVC(kernel="precomputed", **settings).fit(K[::2], y[::2], weights)
    assert_close(model.decision_function(X[1::2]), reference.decision_function(K[1::2]), 1e-6)


def digits():
    rows, labels = load_digits(return_X_y=True)
    return PCA(8, random_state=0).fit_transform(rows), labels


@pytest.mark.parametrize("data", [(X, y), load_wine(return_X_y=True), digits()])
def test_default_works_where_bandwidth_one_fails(data):
    assert cross_val_score(QuantumSVC(), *data, cv=3).mean() > 0.85
    assert (
        cross_val_score(QuantumSVC(FidelityKernel(bandwidth=1), scale=True), *data, cv=3).mean()
        < 0.6
    )


def test_amplitude_encoding_is_not_centred():
    model = QuantumSVC(FidelityKernel(AmplitudeMap()), C=100).fit(X, y)
    assert model.scaler_ is None
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("names", [[1, 2, 3], [2, 0, 1], ["z", "b", "m"]])
def test_class_names_change_nothing(names):
    names = np.array(names)
    plain = QuantumSVC(tol=1e-10).fit(X[::2], y[::2])
    renamed = QuantumSVC(tol=1e-10).fit(X[::2], names[y[::2]])
    assert np.array_equal(renamed.predict(X), names[plain.predict(X)])
    assert_close(renamed.decision_function(X), plain.decision_function(X)[:, names.argsort()], 1e-5)


def test_weightless_rows_are_as_good_as_absent():
    weights = (np.arange(150) % 3 > 0).astype(float)
    weighted = QuantumSVC().fit(X, y, weights)
    without = QuantumSVC().fit(X[weights > 0], y[weights > 0])
    assert_close(weighted.decision_function(X), without.decision_function(X))
    assert_close(X[weighted.support_], X[weights > 0][without.support_])


def test_reordered_columns_are_refused():
    frame = load_iris(as_frame=True).data
    with pytest.raises(ValueError, match="same order"):
        QuantumSVC().fit(frame, y).predict(frame[frame.columns[::-1]])


@pytest.mark.parametrize("psd", [None, "clip"])
def test_predict_evaluates_only_the_columns_it_needs(evaluated_shapes, psd):
    model = QuantumSVC(psd=psd, C=10, scale=True).fit(X, y)
    model.predict(X[:5])
    assert len(model.support_) < 100
    assert evaluated_shapes == [(150, 150), (5, 150 if psd else len(model.support_))]


def test_psd_repair_carries_over_to_test_rows():
    kernel = FidelityKernel(bandwidth=0.3, shots=50, random_state=0)
    train, test, labels = X[50::2, :2], X[51::2, :2], y[50::2]
    model = QuantumSVC(kernel, scale=False, psd=True).fit(train, labels)
    raw = kernel(train)
    repaired = project_psd(raw)
    carried = kernel(test, train) @ np.linalg.solve(raw, repaired)
    expected = SVC(kernel="precomputed").fit(repaired, labels).decision_function(carried)
    assert model.psd_diagnostics_.n_clamped > 0
    assert_close(model.decision_function(test), expected, 1e-6)


@pytest.mark.parametrize(
    "kernel",
    [
        FidelityKernel(shots=50),
        FidelityKernel(shots=50, random_state=np.random.default_rng(0)),
        ProjectedKernel(shots=50),
        TrainedKernel(FidelityKernel(shots=50), max_iter=2),
    ],
)
def test_the_gram_matrix_of_unseeded_shots_can_be_had_again(kernel):
    model = QuantumSVC(kernel).fit(X[::3], y[::3])
    again = pickle.loads(pickle.dumps(model.kernel_))
    gram = model.kernel_(model.kernel_.X_fit_)
    assert np.array_equal(again(again.X_fit_), gram)
    reference = SVC(kernel="precomputed").fit(gram + model.ridge_ * np.eye(50), y[::3])
    assert_close(model.solver_.dual_coef_, reference.dual_coef_)


def test_a_model_predicts_as_it_was_fitted_until_it_is_fitted_again():
    model = QuantumSVC(psd="clip", class_weight="balanced").fit(X, y.astype(str))
    before = model.decision_function(X)
    for settings in [{"psd": None, "n_landmarks": 20, "scale": False}, {"n_landmarks": None}]:
        model.set_params(kernel=FidelityKernel(ZZMap(1)), C=7, **settings)
        assert_close(model.decision_function(X), before)
        fresh = clone(model).fit(X[:100:2], y[:100:2])
        before = model.fit(X[:100:2], y[:100:2]).decision_function(X)
        assert_close(before, fresh.decision_function(X))
        assert vars(model).keys() == vars(fresh).keys()
        assert (model.scaler_, model.psd_diagnostics_) == (None, None)
        assert hasattr(model, "n_support_") == (model.n_landmarks is None)
    with pytest.raises(ValueError, match="shots"):
        model.set_params(scale=True, kernel__shots=0).fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_prediction_in_batches(monkeypatch):
    model = QuantumSVC().fit(X, y)
    expected = model.decision_function(X)
    monkeypatch.setattr(machine, "_ENTRIES_PER_BATCH", 1000)
    assert_close(model.decision_function(X), expected)


def test_grid_search_reaches_nested_settings_and_leaves_the_kernel_alone():
    kernel = FidelityKernel(ZZMap())
    grid = {"kernel__bandwidth": [1, 0.05], "kernel__feature_map__reps": [1, 2]}
    search = GridSearchCV(QuantumSVC(kernel), grid, cv=3).fit(X, y)
    assert search.best_estimator_.kernel_.bandwidth_ == 0.05
    assert kernel.bandwidth is None
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_own_search_agrees_with_scikit_learn_on_one_gram_matrix_per_bandwidth(evaluated_shapes):
    bandwidths, Cs = [1, 0.3, 0.02], [0.1, 1, 10]
    model = QuantumSVC(FidelityKernel(), scale=False)
    grid = with_Cs([{"model__kernel__bandwidth": bandwidth} for bandwidth in bandwidths], Cs)
    folds = list(StratifiedKFold().split(X, y))
    ours = search(Family("ZZ", pipeline(model), grid), PLAIN_ACCURACY, X, y, folds)
    assert evaluated_shapes == [(150, 150)] * 3
    grid = [{"kernel__bandwidth": [bandwidth], "C": Cs} for bandwidth in bandwidths]
    theirs = GridSearchCV(model, grid).fit(X, y)
    assert_close(ours.validation, theirs.cv_results_["mean_test_score"])
    assert_close(ours.model.decision_function(X), theirs.decision_function(X))


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({}, np.ones(150), "only one class"),
        ({"psd": "nearest"}, y, "psd must be one of"),
        ({"C": 0}, y, "C must be above 0"),
        ({"kernel": "rbf"}, y, "must be a FidelityKernel"),
        ({"class_weight": "equal"}, y, "class_weight"),
        ({"tol": -1}, y, "tol must be above 0"),
        ({"scale": "no"}, y, "scale must be True or False"),
    ],
)
def test_mistakes_are_named_before_any_kernel(evaluated_shapes, settings, labels, message):
    with pytest.raises(ValueError, match=message):
        QuantumSVC(**settings).fit(X, labels)
    assert not evaluated_shapes
