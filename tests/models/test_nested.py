import tracemalloc

import joblib
import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qkernel import FidelityKernel, QuantumSVC, QuantumSVR, TrainedKernel, ZMap, ZZMap
from qkernel.models.classical import ClassicalKernel
from qkernel.models.families import Family, pipeline, with_Cs
from qkernel.models.folds import (
    Fold,
    corrected_estimate,
    fold_correlation,
    group_folds,
    nested_folds,
)
from qkernel.models.nested import cross_validate, evaluate
from qkernel.models.search import search
from qkernel.models.tasks import CLASSIFICATION, regression


def data(n_classes=2):
    shares = np.arange(1, n_classes + 1)
    return make_classification(
        90,
        4,
        n_informative=4,
        n_redundant=0,
        n_classes=n_classes,
        weights=shares / shares.sum(),
        shift=3,
        random_state=n_classes,
    )


def svm_family(kernel, grid=({},), landmarks=None, **steps):
    model = QuantumSVC(
        kernel, scale=False, class_weight="balanced", break_ties=True, n_landmarks=landmarks
    )
    return Family("SVM", pipeline(model, scale=StandardScaler(), **steps), grid)


def quantum_family(shots=None, **options):
    variants = [
        {"model__kernel__feature_map__reps": reps, "relative_bandwidth": factor}
        for reps in (1, 2)
        for factor in (0.5, 1)
    ]
    kernel = FidelityKernel(ZZMap(), shots=shots, random_state=0)
    return svm_family(kernel, with_Cs(variants, (1, 10)), **options)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_metrics_equal_scikit_learns_scorers(n_classes):
    X, y = data(n_classes)
    model = LogisticRegression().fit(X, y)
    found = [one.measure(y, model.predict_proba(X)) for one in CLASSIFICATION.metrics.values()]
    names = "balanced_accuracy", "roc_auc_ovr", "f1_macro"
    assert found == pytest.approx([metrics.get_scorer(name)(model, X, y) for name in names])
    r_squared = regression(X[:, 0].std()).metrics["r2"].measure(X[:, 0], X[:, 1])
    assert r_squared == pytest.approx(metrics.r2_score(X[:, 0], X[:, 1]))


def test_a_polynomial_is_near_one_for_a_typical_row_at_any_bandwidth():
    rows = StandardScaler().fit_transform(data()[0])
    for factor in (0.5, 4):
        kernel = ClassicalKernel("polynomial", bandwidth=factor / 2, degree=2).fit(rows)
        expected = ((factor**2 * rows @ rows[:5].T / 4 + 1) / (factor**2 + 1)) ** 2
        np.testing.assert_allclose(kernel(rows, rows[:5]), expected, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fold_equals_a_grid_search(n_classes):
    X, y = data(n_classes)
    fold, widths, Cs = nested_folds(y, 3, 1, 0)[0], (0.5, 1, 2), (1, 10)
    grid = with_Cs([{"relative_bandwidth": width} for width in widths], Cs)
    outcome = evaluate(svm_family(ClassicalKernel("rbf"), grid), CLASSIFICATION, X, y, fold)

    rows = StandardScaler().fit(X[fold.train]).transform(X)
    theirs = GridSearchCV(
        SVC(class_weight="balanced", break_ties=True),
        [{"gamma": [width**2 / 4], "C": Cs} for width in widths],
        scoring="balanced_accuracy",
        cv=fold.inner,
    ).fit(rows[fold.train], y[fold.train])
    np.testing.assert_allclose(outcome.validation, theirs.cv_results_["mean_test_score"])
    expected = theirs.decision_function(rows[fold.test])
    np.testing.assert_allclose(outcome.response, expected, atol=1e-6)


def test_a_family_of_forests_equals_a_grid_search():
    X, y = data(3)
    inner = nested_folds(y, 3, 1, 0)[0].inner
    estimator = pipeline(RandomForestClassifier(5, random_state=0))
    grid = {"model__max_depth": [1, 4], "model__max_features": [1, 3]}
    family = Family("Forest", estimator, list(ParameterGrid(grid)))
    ours = search(family, CLASSIFICATION, X, y, inner)
    theirs = GridSearchCV(estimator, grid, scoring="balanced_accuracy", cv=inner).fit(X, y)
    np.testing.assert_allclose(ours.validation, theirs.cv_results_["mean_test_score"])
    assert np.array_equal(ours.model.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize("options", [{"psd": "clip", "psd_epsilon": 1e-3}, {"n_landmarks": 20}])
def test_the_winner_is_what_fitting_its_settings_gives(options):
    X = data()[0]
    y, kernel = np.sin(X[:, 0]), FidelityKernel(ZZMap(), noise="brisbane")
    model = QuantumSVR(kernel, scale="target", **options)
    grid = with_Cs([{"relative_bandwidth": 0.5}, {"relative_bandwidth": 20}], (0.01, 3))
    family = Family("ZZ", pipeline(model, scale=StandardScaler()), grid)
    inner = [(np.arange(40), np.arange(40, 60))]
    winner = search(family, regression(), X[:60], y[:60], inner).model
    auto = QuantumSVR(kernel).fit(X[:60], y[:60]).kernel_.bandwidth_
    assert (winner["model"].C, winner["model"].kernel.bandwidth) == pytest.approx((3, auto / 2))
    refitted = clone(winner).fit(X[:60], y[:60])
    np.testing.assert_allclose(winner.predict(X[60:]), refitted.predict(X[60:]), atol=1e-9)


def test_rows_that_only_validate_are_not_fitted_on():
    X, y = data()
    fold = Fold.holdout(np.arange(50), np.arange(50, 70), np.arange(70, 90))
    winner = search(quantum_family(), CLASSIFICATION, X[:70], y[:70], fold.inner, 50).model
    expected = clone(winner).fit(X[:50], y[:50]).decision_function(X[70:])
    np.testing.assert_allclose(winner.decision_function(X[70:]), expected, atol=1e-9)


def test_landmarks_are_shared_and_need_no_square_matrix():
    X, y = make_classification(6000, 4, random_state=0)
    inner = nested_folds(y, 3, 1, 0)[0].inner[:1]
    contenders = quantum_family(landmarks=30), svm_family(ClassicalKernel("rbf"), landmarks=30)
    search(contenders[0], CLASSIFICATION, X[:99], y[:99])  # loads code
    tracemalloc.start()
    models = [search(family, CLASSIFICATION, X, y, inner).model for family in contenders]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(y) ** 2  # an eighth of the matrix
    assert np.array_equal(models[0]["model"].support_, models[1]["model"].support_)
    assert all(model.score(X, y) > 0.85 for model in models)


def test_training_sees_no_label_that_validates_it(monkeypatch):
    """On random labels, weights that had seen them would validate well above chance."""
    X, y = np.random.default_rng(0).normal(size=(60, 8)), np.arange(60) % 2
    step = TrainedKernel(FidelityKernel(ZMap(1)), max_iter=40, batch_size=48, learning_rate=0.15)
    family = Family("Z", pipeline(QuantumSVC(step, scale=False)))
    folds = nested_folds(y, 4, 1, 0)
    seen, fit = [], TrainedKernel.fit

    def spy(step, rows, labels, **options):
        seen.append(rows)
        return fit(step, rows, labels, **options)

    def validation():
        return np.mean([evaluate(family, CLASSIFICATION, X, y, fold).validation for fold in folds])

    monkeypatch.setattr(TrainedKernel, "fit", spy)
    sound = validation()
    training = X[folds[0].train]
    expected = [*(training[fit] for fit, _ in folds[0].inner), training]
    assert len(seen) == 4 * len(expected)
    assert all(map(np.array_equal, seen, expected))
    monkeypatch.setattr(Family, "is_trained", False)
    assert sound < 0.6 < validation()


def test_held_out_rows_shape_nothing():
    X, y = data()
    family = quantum_family(pca=PCA(2))
    fold = nested_folds(y, 3, 1, 0)[0]
    moved = X.copy()
    moved[fold.test[1:]] *= 50
    before, after = (evaluate(family, CLASSIFICATION, rows, y, fold) for rows in (X, moved))
    assert np.array_equal(before.validation, after.validation)
    np.testing.assert_allclose(before.response[0], after.response[0])


def test_no_gram_matrix_is_computed_twice(monkeypatch):
    grams, call = [], FidelityKernel.__call__

    def spy(kernel, X, Y=None):
        grams.extend([(kernel.feature_map.reps, kernel.bandwidth)] if Y is None else [])
        return call(kernel, X, Y)

    monkeypatch.setattr(FidelityKernel, "__call__", spy)
    X, y = data()
    cross_validate(
        {"zz": quantum_family()}, CLASSIFICATION, {"features": X}, y, nested_folds(y, 3, 1, 0)
    )
    assert len(grams) == len(set(grams)) == 3 * 4


def test_results_do_not_depend_on_the_workers(monkeypatch):
    distributed = pytest.importorskip("distributed")
    X, y = data()
    contenders = {"zz": quantum_family(shots=500), "svm": Family("SVM", pipeline(SVC()))}

    def scores():
        found = cross_validate(
            contenders, CLASSIFICATION, {"features": X}, y, nested_folds(y, 3, 1, 0)
        )
        return np.hstack([outcome.response for name in found for outcome in found[name]])

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = scores()
    with joblib.parallel_config("threading", n_jobs=3):
        assert np.array_equal(scores(), alone)
    cluster = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1"}
    with (
        distributed.Client(**cluster, processes=True, dashboard_address=None) as client,
        joblib.parallel_config("dask"),
    ):
        assert np.array_equal(scores(), alone)
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 0


def test_groups_stay_apart_in_outer_and_inner_folds():
    groups = np.repeat(np.arange(8), 5)
    y = groups // 4
    for fold in group_folds(y, groups, 4, 2, 0):
        inner = [(fold.train[fit], fold.train[held_out]) for fit, held_out in fold.inner]
        for first, second in [(fold.train, fold.test), *inner]:
            assert not set(groups[first]) & set(groups[second])
            assert set(y[first]) == set(y[second]) == {0, 1}


def test_the_interval_is_nadeau_and_bengios():
    values = np.random.default_rng(0).normal(0.05, 0.03, 10)
    correlation = fold_correlation(nested_folds(np.arange(100) % 2, 5, 2, 0))
    estimate = corrected_estimate(values, correlation, (-1, 1))
    law = stats.t(9, values.mean(), np.sqrt((1 / 10 + 20 / 80) * values.var(ddof=1)))
    assert (estimate["low"], estimate["high"]) == pytest.approx(law.interval(0.95))
    assert estimate["p_value"] == pytest.approx(2 * law.cdf(0))


def test_folds_that_test_the_same_rows_count_for_less():
    rows = np.arange(20)
    half_shared = [Fold(np.delete(rows, test), np.array(test)) for test in ([0, 1], [0, 2], [0, 3])]
    assert fold_correlation(half_shared) == 0.5
    same = fold_correlation(half_shared[:1] * 3)
    assert corrected_estimate([0.2] * 3, same, (-1, 1))["p_value"] == 1
