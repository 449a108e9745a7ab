"""With nothing set, both angles and measurements come out right."""

import known_answers
import numpy as np
import pytest
from qiskit_machine_learning.datasets import ad_hoc_data
from qiskit_machine_learning.utils import algorithm_globals
from sklearn.datasets import load_wine
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from qkernel import (
    AngleMap,
    Device,
    FidelityKernel,
    InputError,
    QuantumSVC,
    QuantumSVR,
    TrainedKernel,
    ZZMap,
)
from qkernel.models import scaling

ANGLES, SIGNS = known_answers.angles()


@pytest.mark.parametrize("n_qubits", [2, 3])
def test_havliceks_data_are_taken_as_given(n_qubits):
    algorithm_globals.random_seed = 1
    X, y, X_test, y_test = ad_hoc_data(20, 20, n_qubits, gap=0.3, one_hot=False)
    for model in [QuantumSVC(), QuantumSVC(FidelityKernel(bandwidth=1)), QuantumSVC(scale=False)]:
        assert model.fit(X, y).score(X_test, y_test) > 0.95
        assert (model.scaler_, model.kernel_.bandwidth_) == (None, 1)
    assert QuantumSVC(scale=True).fit(X, y).score(X_test, y_test) < 0.75
    trained = make_pipeline(TrainedKernel(), SVC(kernel="precomputed"))
    assert trained.fit(X, y).score(X_test, y_test) > 0.9


def test_a_quantity_of_angles():
    y = FidelityKernel(ZZMap())(ANGLES, ANGLES[:2]) @ [300, -200]
    assert QuantumSVR().fit(ANGLES[:80], y[:80]).score(ANGLES[80:], y[80:]) > 0.9


def test_measurements_are_standardised_as_if_asked():
    X, y = load_wine(return_X_y=True)
    X = X[:, [0, 6, 9, 12]]
    chosen, forced = (QuantumSVC(scale=scale).fit(X[::2], y[::2]) for scale in ("auto", True))
    np.testing.assert_allclose(chosen.decision_function(X), forced.decision_function(X))
    trained = make_pipeline(TrainedKernel(max_iter=10), SVC(kernel="precomputed"))
    assert trained.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    assert trained[0].scaler_ is not None


def test_copies_do_not_flatter_the_narrow_kernel():
    X, y = known_answers.noise()
    assert QuantumSVC().fit(np.tile(9 * X, (2, 1)), np.tile(y, 2)).scaler_ is not None


@pytest.mark.parametrize("start", [0.1, 1.0])
def test_the_covariant_kernel_trains_to_the_graph_state(start):
    X, y = known_answers.cosets()
    step = TrainedKernel(FidelityKernel(known_answers.covariant_map(start=start)))
    assert step.fit(X, y).weights_ == pytest.approx([np.pi / 2], abs=0.1)
    model = QuantumSVC(step).fit(X[:20], y[:20])
    assert (model.scaler_, model.score(X[20:], y[20:])) == (None, 1)


def test_a_device_is_paid_for_one_matrix(monkeypatch):
    sent, measure = [], Device.measure
    monkeypatch.setattr(Device, "measure", lambda *given: sent.append(1) or measure(*given))
    kernel = FidelityKernel(device=Device("fake_manila"), shots=32)
    rows = np.r_[np.flatnonzero(SIGNS == 0)[:12], np.flatnonzero(SIGNS == 1)[:12]]
    assert QuantumSVC(kernel).fit(ANGLES[rows], SIGNS[rows]).kernel_.bandwidth_ == 1
    assert len(sent) == 1


def test_leave_one_out_equals_refitting(monkeypatch):
    X, _ = known_answers.noise(15)
    y = X[:, 0] - X[:, 0].mean()
    monkeypatch.setattr(scaling, "_RIDGES", [0.1])
    predicted = cross_val_predict(KernelRidge(0.1, kernel="rbf"), X, y, cv=LeaveOneOut())
    np.testing.assert_allclose(scaling._leave_one_out(rbf_kernel(X), y, True), (predicted - y) ** 2)


@pytest.mark.parametrize("model", [QuantumSVC, QuantumSVR, TrainedKernel])
def test_a_misspelt_scale(model):
    with pytest.raises(InputError, match="'auto'; got 'atuo'"):
        model(FidelityKernel(AngleMap()), scale="atuo").fit(ANGLES, SIGNS)
