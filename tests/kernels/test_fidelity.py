import pickle
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, random_circuit, random_rows
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from qkernel import (
    AmplitudeMap,
    AngleMap,
    FidelityKernel,
    NoiseProfile,
    ShotNoiseWarning,
    ZMap,
    ZZMap,
)
from qkernel.engines.resources import thread_count
from qkernel.engines.vectors import VectorEngine

X = random_rows(12, 3)
KERNELS = {
    "exact": FidelityKernel(ZZMap()),
    "amplitude": FidelityKernel(AmplitudeMap()),
    "circuit": FidelityKernel(random_circuit(3, 10, seed=0)),
    "noisy": FidelityKernel(ZZMap(), noise="brisbane"),
    "backend": FidelityKernel(ZZMap(), noise="fake_manila"),
}
each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


@each_kernel
@pytest.mark.parametrize("n_rows", [1, 7, 700])
def test_gram_is_the_mirrored_upper_triangle_of_the_cross_block(kernel, n_rows):
    rows = random_rows(n_rows, 3)
    gram, cross = kernel(rows), kernel(rows, rows)
    assert gram.dtype == np.float64
    assert np.array_equal(gram, gram.T)
    assert_close(np.triu(gram), np.triu(cross), 1e-14)
    assert_close(kernel(rows[-1:], rows), cross[-1:], 1e-14)
    assert 0 <= cross.min() <= cross.max() <= 1


@each_kernel
def test_clones_and_pickles_agree_shots_included(kernel):
    sampled = clone(kernel).set_params(shots=500, random_state=3)
    for copy in (clone(sampled), pickle.loads(pickle.dumps(sampled))):
        assert np.array_equal(copy(X), sampled(X))


@each_kernel
def test_blocks_and_threads_change_nothing(kernel):
    rows, others = random_rows(900, 3), random_rows(1100, 3, seed=1)
    whole = clone(kernel).set_params(shots=200, random_state=1, n_jobs=1)
    for settings in ({"n_jobs": 3}, {"max_memory": 900_000}):
        split = clone(whole).set_params(**settings)
        assert np.array_equal(split(rows), whole(rows))
        assert np.array_equal(split(rows, others), whole(rows, others))


def test_states_stay_within_max_memory():
    rows, kernel = 0.1 * random_rows(150, 12), FidelityKernel(engine="statevector")
    expected = kernel(rows)  # its states take 10 MB
    tracemalloc.start()
    tiled = kernel.set_params(max_memory=4_000_000)(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_close(tiled, expected, 1e-13)
    assert peak < 4_000_000 + 2 * tiled.nbytes


@pytest.mark.parametrize(
    ("kernel", "shape", "message"),
    [
        (FidelityKernel(), (3, 40), r"exact simulation of 40 qubits needs 211 TB.*fewer features"),
        (FidelityKernel(), (3, 5000), "5000 qubits needs over 2"),
        (FidelityKernel(noise="brisbane"), (3, 20), "noisy simulation of 20 qubits needs"),
        (FidelityKernel(), (3_000_000, 1), "3000000 × 3000000 kernel matrix needs 72 TB.*out="),
        (FidelityKernel(max_memory=1000), (3, 2), "raise `max_memory`"),
    ],
)
def test_too_large_a_job_is_refused_with_its_size(kernel, shape, message):
    with pytest.raises(MemoryError, match=message):
        kernel(np.ones(shape))


def test_square_cross_block_is_not_mirrored():
    kernel, A, B = FidelityKernel(noise="brisbane"), X[:6], X[6:]
    assert_close(kernel(A, B), [[kernel([a], [b])[0, 0] for b in B] for a in A], 1e-14)
    assert np.abs(kernel(A, A) - kernel(A, A).T).max() > 1e-3
    sampled = FidelityKernel(shots=100, random_state=0).fit(A)
    assert not np.array_equal(sampled.transform(A), sampled.transform(A).T)
    assert np.array_equal(sampled.fit_transform(A), sampled(A))


def test_diagonal_is_evaluated_like_a_duplicate():
    figures = NoiseProfile.brisbane().to_dict() | {"readout_error": 0.1}
    del figures["format_version"]
    kernel = FidelityKernel(noise=NoiseProfile(**figures), shots=10_000, random_state=0)
    gram = kernel(X[[0, 0, 1], :2])
    assert gram[0, 0] < 0.85
    assert 0 < abs(gram[0, 0] - gram[0, 1]) < 4 * np.sqrt(2 * 0.25 / 10_000)


def test_shot_noise_is_binomial_and_independent():
    kernel = FidelityKernel(AngleMap(), shots=50, random_state=0)
    counts = np.rint(50 * kernel(np.zeros((300, 1)), np.ones((300, 1)))).astype(int)
    p = np.cos(0.5) ** 2
    cumulative = np.bincount(counts.ravel(), minlength=51).cumsum() / counts.size
    assert_close(cumulative, stats.binom.cdf(np.arange(51), 50, p), 2 / 300)
    other_block = kernel(np.zeros((300, 1)), -np.ones((300, 1)))
    for a, b in [(counts[1:], counts[:-1]), (counts.T[1:], counts.T[:-1]), (counts, other_block)]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 4 / 300


def test_seeds():
    def draw(seed):
        return FidelityKernel(shots=1000, random_state=seed)(X)

    assert not np.array_equal(draw(0), draw(1))
    assert not np.array_equal(draw(None), draw(None))
    assert np.array_equal(draw(np.random.default_rng(1)), draw(np.random.default_rng(1)))
    unseeded = FidelityKernel(shots=1000).estimate(X)
    assert np.array_equal(draw(unseeded.provenance["seed"]), unseeded.values)


def test_standard_errors_match_the_scatter():
    rows = 0.2 * random_rows(60, 2)
    estimate = FidelityKernel(shots=4000, random_state=0).estimate(rows[:30], rows[30:])
    exact = FidelityKernel().estimate(rows[:30], rows[30:])
    inside = (exact.values > 0.02) & (exact.values < 0.98)
    assert 0.9 < np.std((estimate.values - exact.values)[inside] / estimate.stderr[inside]) < 1.1
    assert not exact.stderr.any()


def test_warning_when_entries_drown_in_shot_noise():
    wine = load_wine().data[:30, :10]
    with pytest.warns(ShotNoiseWarning, match="bandwidth='auto'"):
        FidelityKernel(shots=200, random_state=0)(wine)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        kernel = FidelityKernel(shots=200, random_state=0, bandwidth="auto")
        make_pipeline(StandardScaler(), kernel).fit_transform(wine)


def test_bandwidth_scales_the_rows():
    assert_close(FidelityKernel(bandwidth=0.3)(X), FidelityKernel()(0.3 * X), 0)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("feature_map", [ZZMap(), ZMap(), AngleMap()])
def test_auto_bandwidth_is_the_first_with_a_median_of_0_4(feature_map, scale):
    rows = scale * np.random.default_rng(0).normal(size=(40, 4))

    def median(bandwidth):
        return np.median(
            FidelityKernel(feature_map, bandwidth=bandwidth)(rows)[np.triu_indices(40, 1)]
        )

    found = FidelityKernel(feature_map, bandwidth="auto").fit(rows).bandwidth_
    assert_close(median(found), 0.4, 0.01)
    assert min(median(b) for b in found * np.linspace(0.01, 0.95, 20)) > 0.4


def test_auto_bandwidth_ignores_noise_shots_and_row_order():
    rows = random_rows(200, 3)
    plain = FidelityKernel(bandwidth="auto").fit(rows)
    noisy = FidelityKernel(bandwidth="auto", noise="brisbane", shots=10).fit(rows[::-1])
    assert noisy.bandwidth_ == plain.bandwidth_


def test_auto_bandwidth_on_degenerate_data():
    assert FidelityKernel(bandwidth="auto").fit(np.ones((5, 2))).bandwidth_ == 1
    mostly_equal = np.r_[np.zeros((50, 2)), [[1.0, 1.0]]]
    assert_close(FidelityKernel(bandwidth="auto").fit_transform(mostly_equal)[0, -1], 0.4, 0.01)


def test_pipeline_with_a_precomputed_model():
    rows, labels = load_iris(return_X_y=True)
    kernel = FidelityKernel(ZZMap(), bandwidth="auto")
    model = make_pipeline(StandardScaler(), kernel, SVC(kernel="precomputed"))
    model.set_params(fidelitykernel__feature_map__reps=1)
    assert model.fit(rows[::2], labels[::2]).score(rows[1::2], labels[1::2]) > 0.85


def test_reordered_columns_are_refused():
    frame = pd.DataFrame(X, columns=list("abc"))
    reordered, fitted = frame[list("cab")], FidelityKernel().fit(frame)
    for call in (lambda: fitted.transform(reordered), lambda: fitted(reordered, frame)):
        with pytest.raises(ValueError, match="same order"):
            call()


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, ([[np.nan, 1]],), "NaN"),
        ({}, (X, [[np.inf, 1, 1]]), "Y contains infinity"),
        ({}, (X[0],), "Expected 2D array"),
        ({}, (X[:0],), "0 sample"),
        ({}, (X, X[:, :2]), "X has 3 features, but Y has 2"),
        ({"shots": 0}, (X,), "shots must be a whole number"),
        ({"shots": 10.5}, (X,), "shots must be a whole number"),
        ({"shots": 10**30}, (X,), "shots must be"),
        ({"bandwidth": "automatic"}, (X,), "a number or 'auto'"),
        ({"bandwidth": -1}, (X,), "above 0"),
        ({"shots": 5, "random_state": "a"}, (X,), "random_state"),
        ({"n_jobs": 0}, (X,), "n_jobs"),
    ],
)
def test_mistakes_are_named(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        FidelityKernel(**settings)(*arguments)


def test_misspelt_option_and_unfitted_auto():
    with pytest.raises(TypeError, match="shot"):
        FidelityKernel(shot=100)
    with pytest.raises(NotFittedError, match="fit"):
        FidelityKernel(bandwidth="auto")(X)


def test_thread_variables_are_respected(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)


def test_calls_from_several_threads_agree_and_restore_blas():
    rows = random_rows(300, 6)
    expected, pools = FidelityKernel()(rows), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for gram in pool.map(FidelityKernel(), [rows] * 16):
            assert_close(gram, expected, 1e-14)
    assert threadpool_info() == pools


def test_new_process_gives_the_same_shots_and_loads_nothing_heavy():
    script = (
        "import sys; from qkernel import FidelityKernel\n"
        f"print(FidelityKernel(shots=999, random_state=5)({X.tolist()}).tolist())\n"
        "assert not {'qiskit_ibm_runtime', 'qiskit_aer', 'matplotlib'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.strip() == str(FidelityKernel(shots=999, random_state=5)(X).tolist())


@parametrize_with_checks([FidelityKernel()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("noise", [None, "brisbane"])
def test_a_fitted_kernel_prepares_its_rows_once_and_is_never_stale(noise, monkeypatch):
    rows, new = np.random.default_rng(0).random((30, 3)), [[0.1, 0.2, 0.3]]
    kernel, fresh = FidelityKernel(noise=noise).fit(rows), FidelityKernel(noise=noise)
    size, prepared, prepare = len(pickle.dumps(kernel)), [], VectorEngine.prepare

    def counting(self, values, **options):
        prepared.append(len(values))
        return prepare(self, values, **options)

    monkeypatch.setattr(VectorEngine, "prepare", counting)
    assert_close(kernel.transform(new), kernel.transform(new))
    assert prepared == [1, 30, 1]
    assert len(pickle.dumps(kernel)) == size
    rows[3] = 0
    assert_close(kernel(new, rows), fresh(new, rows))
    for each in (kernel, fresh):
        each.set_params(feature_map=ZZMap(1))
    assert_close(kernel(new, rows), fresh(new, rows))
