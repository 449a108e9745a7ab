import pickle

import numpy as np
import pytest
from oracles import assert_close, random_rows
from sklearn.base import clone

from qkernel import FidelityKernel, ProjectedKernel, WeightedMap, ZMap, ZZMap

X = random_rows(12, 3)
KERNELS = [FidelityKernel, ProjectedKernel]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("before", "change"),
    [
        (0.7, {"bandwidth": "auto"}),
        ("auto", {"feature_map": ZMap()}),
        ("auto", {"feature_map__reps": 1}),
        ("auto", {"feature_map": WeightedMap(ZZMap(), [2, 2, 2])}),
    ],
)
def test_a_changed_kernel_equals_a_fresh_one(kernel, before, change):
    changed = kernel(ZZMap(), bandwidth=before).fit(X).set_params(**change)
    fresh = clone(changed).fit(X)
    assert_close(changed(X), fresh(X))
    assert changed.bandwidth_ == fresh.bandwidth_


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("random_state", [None, np.random.default_rng(0)])
def test_a_fitted_kernel_repeats_its_gram_matrix(kernel, random_state):
    fitted = kernel(bandwidth=0.1, shots=500, random_state=random_state)
    gram = fitted.fit_transform(X)
    assert np.array_equal(fitted(X), gram)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted))(X), gram)
    seeded = clone(fitted).set_params(random_state=fitted.estimate(X).provenance["seed"])
    assert np.array_equal(seeded(X), gram)
    assert not np.array_equal(fitted.fit_transform(X), gram)
    assert np.array_equal(fitted.set_params(random_state=3)(X), clone(fitted)(X))
