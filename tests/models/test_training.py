import numpy as np
import pytest
from oracles import assert_close, random_rows, statevector_kernel
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from qkernel import (
    AmplitudeMap,
    AngleMap,
    BudgetError,
    CircuitMap,
    Device,
    DeviceError,
    FidelityKernel,
    ProjectedKernel,
    QuantumSVC,
    QuantumSVR,
    ReuploadingMap,
    TrainedKernel,
    WeightedMap,
    ZZMap,
)
from qkernel.models.alignment import exact_gradient, with_weights

X = random_rows(24, 3)
CLASSES = np.digitize(X[:, 0], [-0.5, 0.5])


def circuit_with_weights():
    x, a, z = ParameterVector("x", 3), Parameter("a"), Parameter("z")
    circuit = QuantumCircuit(2)
    circuit.ry(a * x[0], 0)
    circuit.rx(x[1], 1)
    circuit.crx(z, 0, 1)
    circuit.ry(x[2], 1)
    return circuit


def test_weights_take_their_places_among_the_parameters():
    circuit = circuit_with_weights()
    expected = statevector_kernel(circuit.assign_parameters({"a": 0.3, "z": 2.0}), X)
    assert_close(FidelityKernel(CircuitMap(circuit, weights={"z": 2, "a": 0.3}))(X), expected)
    assert_close(FidelityKernel(WeightedMap(weights=[1, 2, 0]))(X), FidelityKernel()(X * [1, 2, 0]))
    weights = np.linspace(0.1, 2, 12)
    bound = ReuploadingMap().build(3)
    bound = bound.assign_parameters(dict(zip(bound.parameters[:12], weights, strict=True)))
    assert_close(FidelityKernel(ReuploadingMap(2, weights))(X), statevector_kernel(bound, X))


@pytest.mark.parametrize(
    "kernel",
    [
        FidelityKernel(ReuploadingMap(), bandwidth=0.7),
        FidelityKernel(ReuploadingMap(), bandwidth=0.7, engine="mps"),
        FidelityKernel(WeightedMap(ZZMap()), bandwidth=0.1),
        FidelityKernel(WeightedMap(AmplitudeMap()), bandwidth=1),
        FidelityKernel(CircuitMap(circuit_with_weights(), ["a", "z"]), bandwidth=1),
        ProjectedKernel(ReuploadingMap(), bandwidth=0.7),
    ],
)
def test_the_gradient_is_that_of_the_centred_alignment(kernel):
    same = (CLASSES[:, None] == CLASSES).astype(float)
    centring = np.eye(len(X)) - 1 / len(X)
    ideal = centring @ same @ centring
    weights = kernel.feature_map.weight_values(3)
    weights = weights + np.random.default_rng(0).normal(0, 0.2, len(weights))

    def alignment(w):
        gram = centring @ with_weights(kernel, w)(X) @ centring
        return np.vdot(gram, ideal) / (np.linalg.norm(gram) * np.linalg.norm(ideal))

    shifts = 1e-5 * np.eye(len(weights))
    expected = [(alignment(weights + h) - alignment(weights - h)) / 2e-5 for h in shifts]
    value, gradient = exact_gradient(kernel, weights, X, same)
    assert_close(value, alignment(weights))
    assert_close(gradient, expected, 1e-6)


@pytest.mark.parametrize("noise", [{}, {"shots": 2000, "noise": "brisbane", "random_state": 0}])
def test_training_improves_held_out_accuracy_where_features_are_irrelevant(noise):
    rows = np.random.default_rng(1).normal(size=(400, 5))
    labels = np.sin(3 * rows[:, 0]) > 0
    kernel = FidelityKernel(AngleMap(), bandwidth="auto", **noise)

    def accuracy(step):
        model = make_pipeline(step, SVC(kernel="precomputed")).fit(rows[:150], labels[:150])
        return model.score(rows[150:], labels[150:])

    trained = TrainedKernel(kernel)
    after = accuracy(trained)
    assert vars(kernel.feature_map) == {"axis": "x"} and not hasattr(kernel, "X_fit_")
    assert after > max(0.85, accuracy(kernel) + 0.15)
    history = trained.history_["alignment"]
    assert history[-10:].mean() > 2 * history[:5].mean()


def test_the_estimators_train_a_trained_kernel_on_their_scaled_rows():
    step = TrainedKernel(max_iter=5)
    pipeline = make_pipeline(StandardScaler(), step, SVC(kernel="precomputed", tol=1e-9))
    expected = pipeline.fit(X, CLASSES).decision_function(X + 0.1)
    model = QuantumSVC(TrainedKernel(max_iter=5), tol=1e-9).fit(X, CLASSES)
    assert_close(model.decision_function(X + 0.1), expected, 1e-5)
    assert_close(model.kernel_.feature_map.weights, step.weights_, 1e-6)
    assert not hasattr(model.kernel, "kernel_")

    whole = np.round(100 * X[:, 0])  # which TrainedKernel alone could not tell from classes
    standard = (whole - whole.mean()) / whole.std()
    pipeline.steps[-1] = "svr", SVR(kernel="precomputed", tol=1e-9)
    expected = whole.mean() + whole.std() * pipeline.fit(X, standard).predict(X + 0.1)
    model = QuantumSVR(TrainedKernel(max_iter=5), tol=1e-9).fit(X, whole)
    assert_close(model.predict(X + 0.1), expected, 1e-3)
    assert (
        QuantumSVC(TrainedKernel(max_iter=5), n_landmarks=12).fit(X, CLASSES).score(X, CLASSES)
        > 0.6
    )


def test_the_names_of_classes_and_the_units_of_values_do_not_matter():
    def weights(y):
        return TrainedKernel(max_iter=10, batch_size=16).fit(X, y).weights_

    assert_close(weights(np.array(["z", "a", "m"])[CLASSES]), weights(CLASSES), 1e-6)
    assert_close(weights(2 - CLASSES), weights(CLASSES), 1e-6)
    assert_close(weights(5 - 1000 * X[:, 1]), weights(X[:, 1]), 1e-6)
    with pytest.raises(ValueError, match="values or classes; say task="):
        weights(np.round(1000 * X[:, 1]))


def test_weights_without_effect_are_named():
    circuit = circuit_with_weights()
    circuit.rx(Parameter("last"), 0)
    with pytest.warns(UserWarning, match="^last cannot change the kernel"):
        step = TrainedKernel(FidelityKernel(CircuitMap(circuit, ["a", "last", "z"])), max_iter=3)
        assert (step.fit(X, CLASSES).weights_ == 1).tolist() == [False, True, False]
    circuit.assign_parameters({"a": 1, "z": 1}, inplace=True)
    with pytest.raises(ValueError, match="nothing to train: last"):
        TrainedKernel(FidelityKernel(CircuitMap(circuit, ["last"]))).fit(X, CLASSES)


def test_a_device_is_priced_at_its_worst_case_before_anything_is_sent(ibm):
    def step(budget):
        kernel = FidelityKernel(
            AngleMap(), device=Device("ibm_manila", max_qpu_seconds=budget), shots=50
        )
        return TrainedKernel(kernel, max_iter=3, batch_size=4)

    cost = step(None).cost(X[:8])
    assert (cost.circuits, cost.jobs) == (3 * 2 * 10 + 36, 3 + 1)
    with pytest.raises(BudgetError):
        step(cost.qpu_seconds - 0.1).fit_transform(X[:8], CLASSES[:8])
    with pytest.raises(BudgetError):
        QuantumSVC(step(cost.qpu_seconds - 0.1)).fit(X[:8], CLASSES[:8])
    assert not ibm.jobs

    def drop(number):
        if number == 2:
            raise RequestsApiError("Connection aborted")

    ibm.hooks["poll"], affordable = drop, step(cost.qpu_seconds + 1e-6)
    with pytest.raises(DeviceError):
        affordable.fit_transform(X[:8], CLASSES[:8])
    ibm.hooks.clear()
    affordable.fit_transform(X[:8], CLASSES[:8])
    assert len(ibm.jobs) == 4


@pytest.mark.parametrize(
    ("feature_map", "cause"),
    [
        (WeightedMap(weights=[1, 2]), "weights must be 3 finite numbers"),
        (CircuitMap(circuit_with_weights(), ["a", "b"]), "parameters of the circuit, got 'b'"),
        (CircuitMap(circuit_with_weights(), ["a"]), "4 parameter.s. beside its weights"),
    ],
)
def test_mistakes_are_named(feature_map, cause):
    with pytest.raises(ValueError, match=cause):
        FidelityKernel(feature_map)(X)


@parametrize_with_checks([TrainedKernel(FidelityKernel(AngleMap()), max_iter=2)])
def test_estimator_checks(estimator, check):
    check(estimator)
