import numpy as np
import pytest
from sklearn.preprocessing import scale

from qkernel.datasets.clusters import arcs, three_arcs


def test_arcs_are_opposite_and_end_where_expected():
    data = arcs()
    np.testing.assert_allclose(data.X[20:], -data.X[:20], atol=1e-15)
    x, y = scale(data.X)[[0, 19]].T
    np.testing.assert_allclose(np.degrees(np.arctan2(y, x)), [-42.999, 99.016], atol=1e-3)


def test_class_sizes():
    assert np.unique_counts(arcs(n_rows=25).labels).counts.tolist() == [13, 12]
    assert np.unique_counts(three_arcs().labels).counts.tolist() == [20, 20, 20]


def test_rotation_must_be_finite():
    with pytest.raises(ValueError, match="rotation must be a finite number"):
        arcs(float("nan"))
