import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from qkernel import InputError, QuantumKMeans
from qkernel.datasets.clusters import arcs, three_arcs
from qkernel.kmeans.methods import METHODS
from qkernel.kmeans.starts import _weighted_rows

ARCS = arcs()


def is_perfect(labels, data):
    return len(set(zip(labels, data.labels, strict=True))) == len(set(labels)) > 1


def failing_with_shots(model):
    reason = "each call draws its own shots"
    checks = ["check_methods_sample_order_invariance", "check_methods_subset_invariance"]
    return dict.fromkeys(checks, reason) if model.shots else {}


@parametrize_with_checks(
    [QuantumKMeans(n_init=2), QuantumKMeans(n_init=2, shots=1000)],
    expected_failed_checks=failing_with_shots,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shots", [None, 100])
@pytest.mark.parametrize("rotation", [0, 7, 30, 45, 90, 161, 300])
def test_no_wrong_row_on_the_arcs_from_any_seed(rotation, shots):
    data = arcs(rotation)
    for seed in range(100):
        assert is_perfect(QuantumKMeans(shots=shots, random_state=seed).fit_predict(data.X), data)


@pytest.mark.parametrize("shots", [None, 100])
@pytest.mark.parametrize("method", METHODS)
def test_three_arcs(method, shots):
    data = three_arcs()
    labels = QuantumKMeans(3, method, shots=shots, random_state=0).fit_predict(data.X)
    assert adjusted_rand_score(data.labels, labels) == 1


def test_known_solution():
    model = QuantumKMeans(random_state=0).fit(ARCS.X)
    x, y = model.directions_.T
    assert sorted(np.degrees(np.arctan2(y, x)) % 360) == pytest.approx([31.023, 211.023], abs=1e-3)
    assert model.inertia_ == pytest.approx(10.6303, abs=1e-4)
    assert model.transform(ARCS.X).min(axis=1).sum() == pytest.approx(model.inertia_)
    assert model.score(ARCS.X) == pytest.approx(-model.inertia_)
    assert model.converged_ and model.changes_[-1] == 0


def plain_lloyd(units, centroids, passes):
    labels = np.full(len(units), -1)
    for count in range(1, passes + 1):
        before, labels = labels, (units @ centroids.T).argmax(axis=1)
        if (labels == before).all() or count == passes:
            return labels, centroids, count
        centroids = normalize([units[labels == j].sum(axis=0) for j in range(len(centroids))])


@pytest.mark.parametrize("seed", range(12))
def test_skipping_rows_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    k, passes = rng.integers(2, 9), rng.choice([4, 300])
    X = rng.normal(size=(rng.integers(300, 5000), rng.integers(2, 7))) * 5 + 3
    model = QuantumKMeans(k, init=X[:k], max_iter=passes).fit(X)
    units = normalize(scale(X))
    labels, centroids, count = plain_lloyd(units, units[:k], passes)
    assert (model.n_iter_, model.converged_) == (count, passes == 300)
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(X), labels)
    np.testing.assert_allclose(model.directions_, centroids, atol=1e-10)


def test_candidates_are_drawn_by_distance():
    lots = (np.arange(400) + 0.5) / 400
    rows = _weighted_rows(np.array([1, 0.5, -1, 1, -0.5]), lots)
    assert np.bincount(rows).tolist() == [0, 50, 200, 0, 150]


def test_centres_are_in_the_units_of_the_data():
    centres = [[1000, 0, 7], [1040, 3, 7], [1000, 3, 9]]
    X, y = make_blobs(300, centers=centres, cluster_std=0.01, random_state=0)
    model = QuantumKMeans(3, init=centres).fit(X)
    np.testing.assert_array_equal(model.labels_, y)
    np.testing.assert_allclose(model.cluster_centers_, centres, atol=0.02)


def test_opposite_rows_of_many_features_stay_apart():
    X, y = make_blobs(60, centers=[[2] * 5, [-2] * 5], random_state=0)
    model = QuantumKMeans(shots=200, noise="brisbane", n_init=2, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert (model.provenance_["method"], model.provenance_["qubits"]) == (METHODS[1], 4)


@pytest.mark.parametrize("shots", [None, 50])
def test_threads_do_not_change_the_result(shots):
    X = np.random.default_rng(0).normal(size=(15_000, 3))
    options = {"n_init": 4, "max_iter": 5, "shots": shots, "random_state": 1}
    one, two = (QuantumKMeans(4, n_jobs=n, **options).fit(X) for n in (1, 2))
    np.testing.assert_array_equal(one.labels_, two.labels_)
    assert one.n_circuits_ == two.n_circuits_


def test_sampled_distances_are_binomial_and_independent():
    model = QuantumKMeans(random_state=0).fit(ARCS.X)
    chance = model.transform(ARCS.X[:1])[0] / 2
    counts = model.set_params(shots=50).transform(ARCS.X[[0] * 20_000]) * 25
    np.testing.assert_allclose(counts, counts.round(), atol=1e-9)
    np.testing.assert_allclose(counts.mean(axis=0), 50 * chance, atol=0.1)
    np.testing.assert_allclose(np.cov(counts.T), np.diag(50 * chance * (1 - chance)), atol=0.5)


def test_tied_counts_favour_no_cluster():
    model = QuantumKMeans(shots=1, random_state=0).fit([[1, 0], [-1, 0], [2, 1], [-2, -1]])
    x, y = model.directions_[0]
    between = model._frame.cartesian(np.array([[-y, x]]), np.ones(1))
    assert model.predict(between.repeat(10_000, axis=0)).mean() == pytest.approx(0.5, abs=0.02)


def test_the_first_pass_never_stops_a_start():
    assert QuantumKMeans(tol=1, init=[[1, 1], [1, -1]]).fit(ARCS.X).n_iter_ == 2


@pytest.mark.parametrize("shots", [None, 100])
def test_empty_clusters_move_to_the_worst_fitted_rows(shots):
    data = three_arcs()
    model = QuantumKMeans(3, init=[[1, 0]] * 3, shots=shots, random_state=0).fit(data.X)
    assert adjusted_rand_score(data.labels, model.labels_) == 1


def test_one_cluster_whose_rows_cancel():
    model = QuantumKMeans(1, random_state=0).fit(ARCS.X)
    assert np.linalg.norm(model.directions_) == pytest.approx(1)
    assert model.inertia_ == pytest.approx(40)


@pytest.mark.parametrize("column", [np.full(40, 0.1), np.where(np.arange(40) % 2, 0.3, 0.1 + 0.2)])
def test_a_constant_column_is_ignored_in_new_rows_too(column):
    model = QuantumKMeans(random_state=0).fit(np.column_stack([ARCS.X, column]))
    assert is_perfect(model.labels_, ARCS)
    moved = model.transform(np.column_stack([ARCS.X, column + 50]))
    np.testing.assert_allclose(moved.min(axis=1).sum(), 10.6303, atol=1e-4)


@pytest.mark.parametrize("shots", [None, 100])
def test_a_row_at_the_mean_has_label_0_and_moves_nothing(shots):
    X = np.vstack([ARCS.X, [0, 0]]) + 1234.567
    model = QuantumKMeans(shots=shots, random_state=0).fit(X)
    assert is_perfect(model.labels_[:40], ARCS)
    assert model.labels_[40] == 0 and not model.predict(X[[40] * 20]).any()
    assert model.transform(X)[40].tolist() == [1, 1]
    assert model.inertia_ == pytest.approx(11.6303, abs=0.05)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_duplicates_fill_every_cluster(init):
    X = np.repeat([[0, 0], [1, 0], [0, 1]], [200, 3, 1], axis=0)
    labels = QuantumKMeans(3, init=init, n_init=1, random_state=0).fit_predict(X)
    assert sorted(np.bincount(labels)) == [1, 3, 200]


@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_units_do_not_matter(factor):
    model = QuantumKMeans(random_state=0).fit(ARCS.X * [factor, 1])
    assert model.inertia_ == pytest.approx(10.6303, abs=1e-4)


def test_one_feature_splits_at_its_mean():
    labels = QuantumKMeans(init=[[0], [9]], noise="brisbane").fit_predict([[0], [1], [5], [9]])
    assert labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_clusters": 41}, ARCS.X, "41 clusters need at least as many rows"),
        ({"n_clusters": 3}, [[0, 0], [1, 1], [3, 3], [4, 4]], "only 2 direction"),
        ({}, [[0.1, 2]] * 7, "all rows are equal"),
        ({}, [[1e308, 0], [-1e308, 1]], "more than a float can hold"),
        ({"method": METHODS[0]}, np.eye(3), "at most 2 features, got 3; destructive_interference"),
        ({"method": METHODS[2]}, np.eye(3), "at most 2 features"),
        ({"method": "swap"}, ARCS.X, "method must be one of"),
        ({"method": METHODS[1], "max_qubits": 1}, ARCS.X, "max_qubits must be at least 2"),
        ({"max_qubits": 3}, np.eye(5), "max_qubits must be at least 4"),
        ({"init": "first"}, ARCS.X, "init must be one of"),
        ({"init": [[1, 0]]}, ARCS.X, r"init must have shape \(2, 2\)"),
        ({"init": [[1, 0], [0, 0]]}, ARCS.X, r"init\[1\] is the mean"),
        ({}, [[1, 2]], "1 sample"),
        ({}, [[1, 2], [np.nan, 3]], "NaN"),
        ({}, [["a", "b"], ["c", "d"]], "could not convert"),
        ({"init": [[1, 0], [np.inf, 0]]}, ARCS.X, "init contains infinity"),
        ({"tol": 2}, ARCS.X, "tol must be from 0 to 1"),
        ({"shots": 0}, ARCS.X, "shots must be a whole number"),
        ({"n_init": 0}, ARCS.X, "n_init must be a whole number"),
        ({"max_iter": 0}, ARCS.X, "max_iter must be a whole number"),
        ({"device": "aer"}, ARCS.X, "device must be a Device"),
        ({"device": "aer", "noise": "brisbane"}, ARCS.X, "give only one"),
    ],
)
def test_mistakes(options, X, message):
    with pytest.raises(InputError, match=message):
        QuantumKMeans(**options).fit(X)


def test_a_failed_fit_leaves_no_half_fitted_model():
    model = QuantumKMeans().fit(ARCS.X)
    with pytest.raises(InputError, match="all rows are equal"):
        model.fit(np.ones((4, 3)))
    with pytest.raises(NotFittedError):
        model.predict(np.ones((4, 3)))
    assert not {"labels_", "inertia_", "cluster_centers_", "provenance_"} & set(vars(model))


@pytest.mark.parametrize("change", [{"method": METHODS[2]}, {"random_state": 5}, {"shots": 7}])
def test_measuring_follows_set_params(change):
    options = {"init": ARCS.X[[9, 29]], "noise": "brisbane", "shots": 10**5, "random_state": 0}
    model = QuantumKMeans(**options).fit(ARCS.X)
    before = model.transform(ARCS.X)
    fresh = QuantumKMeans(**options | change).fit(ARCS.X)
    fresh.directions_ = model.directions_
    after = model.set_params(**change).transform(ARCS.X)
    assert not np.array_equal(before, after)
    np.testing.assert_array_equal(after, fresh.transform(ARCS.X))


def test_the_recorded_starts_lead_to_the_result():
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = QuantumKMeans(5, n_init=4, random_state=0).fit(X)
    units = normalize(scale(X))
    ends = [plain_lloyd(units, start, 100)[1] for start in model.starts_]
    costs = [np.sum(1 - (units @ end.T).max(axis=1)) for end in ends]
    assert len(set(costs)) == 4
    assert model.inertia_ == pytest.approx(min(costs))


def test_an_exact_fit_does_not_load_qiskit():
    code = (
        "import sys; from qkernel import QuantumKMeans; QuantumKMeans().fit([[0, 1], [1, 0]]); "
        "sys.exit('qiskit' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_sampled_pairs_beyond_the_free_memory_are_refused(monkeypatch):
    monkeypatch.setattr("qkernel.engines.resources.available_memory", lambda: 2**25)
    X = np.random.default_rng(0).normal(size=(30_000, 2))
    with pytest.raises(MemoryError, match="30,000 rows with 100 centroids needs 48"):
        QuantumKMeans(100, init="random", n_init=1, max_iter=1, shots=1).fit(X)
