import tracemalloc
from dataclasses import replace

import joblib
import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import pairwise
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC

from qkernel import FidelityKernel, QuantumSVC, QuantumSVR, ZMap, ZZMap
from qkernel.models import classical, families, solvers
from qkernel.models.folds import (
    Fold,
    corrected_estimate,
    fold_correlation,
    group_folds,
    nested_folds,
)
from qkernel.models.nested import cross_validate, evaluate, fit_best
from qkernel.models.preprocessing import Preprocessing
from qkernel.models.tasks import CLASSIFICATION, regression

STANDARD = Preprocessing(standardise=True)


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


def quantum_family(**options):
    variants = [{"reps": r, "relative_bandwidth": b} for r in (1, 2) for b in (0.5, 1)]
    kernel = FidelityKernel(ZZMap(), **options)
    return families.quantum("ZZ", kernel, variants=variants, Cs=(1, 10), preprocessing=STANDARD)


@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_solvers_and_metrics_equal_scikit_learn(n_classes):
    X, y = data(n_classes)
    K = pairwise.rbf_kernel(X)
    for C, rule in zip((0.1, 10), solvers.svm(K[:60, :60].copy(), y[:60], (0.1, 10)), strict=True):
        svc = SVC(C=C, kernel="precomputed", class_weight="balanced").fit(K[:60, :60], y[:60])
        scores = rule(K[60:, :60])
        ours = scores[:, 1] if n_classes == 2 else scores
        np.testing.assert_allclose(ours, svc.decision_function(K[60:, :60]), atol=1e-10)
    *_, rule = solvers.logistic(X - 3, y, (0.01, 1))
    theirs = LogisticRegression(class_weight="balanced", tol=1e-9).fit(X - 3, y)
    np.testing.assert_allclose(np.exp(rule(X - 3)), theirs.predict_proba(X - 3), atol=2e-3)

    truth, tied = y[60:], scores.round(1)
    assert [metric.measure(truth, tied) for metric in CLASSIFICATION.metrics.values()] == (
        pytest.approx(
            [
                metrics.balanced_accuracy_score(truth, tied.argmax(axis=1)),
                metrics.roc_auc_score(np.eye(n_classes)[truth], tied),
                metrics.f1_score(truth, tied.argmax(axis=1), average="macro"),
            ]
        )
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (classical.rbf, pairwise.rbf_kernel, {}),
        (classical.sigmoid, pairwise.sigmoid_kernel, {"coef0": 0}),
        *((classical.polynomial, pairwise.polynomial_kernel, {"degree": d}) for d in (1, 2, 3)),
    ],
)
def test_classical_kernels(ours, theirs, options):
    X, own = data()[0], options | {"constant": 1} if "degree" in options else {}
    for Y in (None, X[:5]):
        np.testing.assert_allclose(ours(X, Y, gamma=0.1, **own), theirs(X, Y, gamma=0.1, **options))


@pytest.mark.parametrize(
    ("ours", "steps"),
    [
        (Preprocessing(standardise=True, pca=2), [StandardScaler(), PCA(2)]),
        (Preprocessing(pca=3, span=2), [PCA(3), MinMaxScaler((0, 2))]),
        (Preprocessing(span=3), [MinMaxScaler((0, 3))]),
        (Preprocessing(pca=2, centred=False), [TruncatedSVD(2)]),
    ],
)
def test_preprocessing(ours, steps):
    X, _ = data()
    expected = make_pipeline(*steps).fit(X[:50]).transform(X[50:])
    np.testing.assert_allclose(ours.fit(X[:50])(X[50:]), expected, atol=1e-10)


def test_a_fold_equals_a_grid_search():
    X, y = data(3)
    fold, widths, Cs = nested_folds(y, 3, 1, 0)[0], (0.5, 1, 2), (1, 10)
    variants = [{"relative_bandwidth": width} for width in widths]
    family = families.rbf(variants=variants, Cs=Cs, preprocessing=STANDARD)
    outcome = evaluate(family, CLASSIFICATION, X, y, fold)

    rows = StandardScaler().fit(X[fold.train]).transform(X)
    search = GridSearchCV(
        SVC(class_weight="balanced", break_ties=True),
        [{"gamma": [width**2 / 4], "C": Cs} for width in widths],
        scoring="balanced_accuracy",
        cv=fold.inner,
    ).fit(rows[fold.train], y[fold.train])
    validation = outcome.search.validation.ravel()
    np.testing.assert_allclose(validation, search.cv_results_["mean_test_score"])
    np.testing.assert_allclose(outcome.scores, search.decision_function(rows[fold.test]), atol=1e-6)


def test_a_repaired_noisy_model_equals_quantum_svc():
    X, y = data()
    kernel = FidelityKernel(ZZMap(), bandwidth=0.1, noise="brisbane")
    family = families.quantum(
        "ZZ", kernel, variants=[{"bandwidth": 0.1}], preprocessing=STANDARD, psd_epsilon=1e-3
    )
    model, _ = fit_best(family, CLASSIFICATION, X[:60], y[:60])
    svc = QuantumSVC(kernel, psd="clip", psd_epsilon=1e-3, class_weight="balanced")
    expected = svc.fit(X[:60], y[:60]).decision_function(X[60:])
    assert svc.psd_diagnostics_.n_clamped > 0
    np.testing.assert_allclose(model(X[60:])[:, 1], expected, atol=1e-6)


def test_regression_solvers_and_metrics_equal_scikit_learn():
    X = data()[0]
    y = 100 + 7 * np.sin(X[:, 0]) + X[:, 1]
    K, task, standard = pairwise.rbf_kernel(X), regression(y.std()), (y - y.mean()) / y.std()
    for solver, inputs, theirs in [
        ("kernel", K, SVR(kernel="precomputed", C=3)),
        ("features", X, Ridge(1 / 3)),
    ]:
        *_, rule = task.solvers[solver](inputs, y, (0.1, 3))
        expected = y.mean() + y.std() * theirs.fit(inputs, standard).predict(inputs)
        np.testing.assert_allclose(rule(inputs)[:, 0], expected)
    references = metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error
    assert [metric.measure(y, rule(X)) for metric in task.metrics.values()] == pytest.approx(
        [reference(y, expected) for reference in references]
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_primal_svm_equals_liblinear(n_classes):
    X, y = data(n_classes)
    weights, Cs = (len(y) / (n_classes * np.bincount(y)))[y], (0.01, 1, 100)
    for C, rule in zip(Cs, solvers.primal_svm(X, y, Cs), strict=True):
        expected = LinearSVC(C=C, tol=1e-12, dual=False).fit(X, y, weights).decision_function(X)
        np.testing.assert_allclose(
            rule(X)[:, 1] if n_classes == 2 else rule(X), expected, atol=1e-4
        )


def test_a_model_on_landmarks_equals_quantum_svr():
    X = data()[0]
    y, kernel = np.sin(X[:, 0]), FidelityKernel(ZZMap(), bandwidth=0.05)
    family = families.quantum(
        "ZZ", kernel, variants=[{"bandwidth": 0.05}], preprocessing=STANDARD, landmarks=20, seed=3
    )
    model, _ = fit_best(family, regression(), X[:60], y[:60])
    theirs = QuantumSVR(kernel, n_landmarks=20, random_state=3, tol=1e-12).fit(X[:60], y[:60])
    np.testing.assert_allclose(model(X[60:])[:, 0], theirs.predict(X[60:]), atol=1e-5)


def test_landmarks_are_shared_and_need_no_square_matrix():
    X, y = make_classification(6000, 4, random_state=0)
    inner = nested_folds(y, 3, 1, 0)[0].inner[:1]
    contenders = quantum_family(), families.rbf(preprocessing=STANDARD)
    fit_best(replace(contenders[0], landmarks=30), CLASSIFICATION, X[:99], y[:99])  # loads code
    tracemalloc.start()
    models = [
        fit_best(replace(f, landmarks=30), CLASSIFICATION, X, y, inner)[0] for f in contenders
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(y) ** 2  # an eighth of the matrix
    assert np.array_equal(models[0].support, models[1].support)
    assert all((model(X).argmax(axis=1) == y).mean() > 0.85 for model in models)


def test_training_sees_no_label_that_validates_it():
    """On random labels, weights that had seen them would validate well above chance."""
    X, y = np.random.default_rng(0).normal(size=(60, 8)), np.arange(60) % 2
    variants = [{"relative_bandwidth": 1}]
    honest = families.quantum("Z", FidelityKernel(ZMap(1)), variants=variants, is_trained=True)
    folds = nested_folds(y, 4, 1, 0)
    seen = []

    def spy(rows, labels, variants):
        seen.append(rows)
        return honest.kernels(rows, labels, variants)

    evaluate(replace(honest, kernels=spy), CLASSIFICATION, X, y, folds[0])
    training = X[folds[0].train]
    expected = [*(training[fit] for fit, _ in folds[0].inner), training]
    assert all(np.array_equal(*pair) for pair in zip(seen, expected, strict=True))

    sound, leaky = (
        np.mean([evaluate(family, CLASSIFICATION, X, y, fold).search.validation for fold in folds])
        for family in (honest, replace(honest, is_trained=False))
    )
    assert sound < 0.6 < leaky


def test_held_out_rows_shape_nothing():
    X, y = data()
    family = replace(quantum_family(), preprocessing=Preprocessing(standardise=True, pca=2))
    fold = nested_folds(y, 3, 1, 0)[0]
    moved = X.copy()
    moved[fold.test[1:]] *= 50
    before, after = (evaluate(family, CLASSIFICATION, rows, y, fold) for rows in (X, moved))
    assert np.array_equal(before.search.validation, after.search.validation)
    np.testing.assert_allclose(before.scores[0], after.scores[0])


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
    contenders = {"zz": quantum_family(shots=500, random_state=0), "l": families.logistic()}

    def scores():
        found = cross_validate(
            contenders, CLASSIFICATION, {"features": X}, y, nested_folds(y, 3, 1, 0)
        )
        return np.vstack([outcome.scores for name in found for outcome in found[name]])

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
    assert (estimate.low, estimate.high) == pytest.approx(law.interval(0.95))
    assert estimate.p_value == pytest.approx(2 * law.cdf(0))


def test_folds_that_test_the_same_rows_count_for_less():
    rows = np.arange(20)
    half_shared = [Fold(np.delete(rows, test), np.array(test)) for test in ([0, 1], [0, 2], [0, 3])]
    assert fold_correlation(half_shared) == 0.5
    same = fold_correlation(half_shared[:1] * 3)
    assert corrected_estimate([0.2] * 3, same, (-1, 1)).p_value == 1
