"""Nothing that qkernel does to valid rows takes them out of a map's domain."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import Parameter, ParameterVector

from qkernel import (
    CircuitMap,
    Device,
    FidelityKernel,
    InputError,
    ProjectedKernel,
    QuantumSVC,
    QuantumSVR,
    TrainedKernel,
    WeightedMap,
)
from qkernel.models.domain import stretched, weight_bounds

x, w = ParameterVector("x", 2), Parameter("w")
SHARES = np.random.default_rng(0).uniform(0.3, 0.7, (40, 2))
LABELS = SHARES[:, 0] > 0.5
CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
# Each function, and the ends of the range in which it is defined.
FUNCTIONS = {
    "arccos": (lambda v: v.arccos(), -1, 1),
    "arcsin": (lambda v: (2 * v - 1).arcsin(), 0, 1),
    "root": (lambda v: v**0.5, 0, 4),
    "log": (lambda v: v.log(), 1e-9, 4),
}


def circuit(first, second):
    built = QuantumCircuit(2)
    built.ry(first, 0)
    built.ry(second, 1)
    built.cx(0, 1)
    return built


def case(name):
    """A map, training rows well inside its domain, and new rows at the edges."""
    function, low, high = FUNCTIONS[name]
    return circuit(*map(function, x)), low + (high - low) * SHARES, low + (high - low) * CORNERS


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("shots", [None, 500])
def test_the_estimators_keep_valid_rows_valid(name, shots):
    feature_map, rows, edges = case(name)
    kernel = FidelityKernel(feature_map, shots=shots, random_state=0)
    trained = TrainedKernel(kernel, max_iter=8, learning_rate=0.5)
    for model in [QuantumSVC(kernel, C=100), QuantumSVC(trained, C=100)]:
        assert model.fit(rows, LABELS).score(rows, LABELS) > 0.8
        assert np.isfinite(model.decision_function(edges)).all()
    at_the_edges = TrainedKernel(kernel, max_iter=3).fit(edges, [0, 0, 1, 1])
    assert np.isfinite(at_the_edges.transform(rows)).all()
    regressor = QuantumSVR(ProjectedKernel(feature_map, shots=shots, random_state=0))
    assert np.isfinite(regressor.fit(rows, rows[:, 0]).predict(edges)).all()


@pytest.mark.parametrize(
    ("angle", "bounds"),
    [
        (w * x[0].arccos(), (-np.inf, np.inf)),
        ((w * x[0]).arccos(), (0.0005, 0.495)),
        ((1 - (w * x[0]) ** 2) ** 0.5, (0.0005, 0.495)),
        ((w + x[0]).arccos(), (0.5, 0.5)),
        ((w * x[0] - 1).log(), (0.5, 0.5)),
        ((x[0] / w).arcsin(), (0.5, 0.5)),
    ],
)
def test_a_circuits_own_weight_moves_only_where_that_is_safe(angle, bounds):
    low, high = weight_bounds(CircuitMap(circuit(angle, x[1]), {"w": 0.5}), 2)
    assert (low[0], high[0]) == pytest.approx(bounds)


def test_weights_that_may_not_move_are_named():
    both = WeightedMap(circuit((x[0] - x[1]).arccos(), x[1]))
    with pytest.raises(InputError, match=r"nothing to train.*out of the map's domain"):
        TrainedKernel(FidelityKernel(both)).fit(SHARES, LABELS)
    one = FidelityKernel(circuit(3 * x[0], (x[1] - 0.3).log()))
    with pytest.warns(UserWarning, match=r"^weights\[1\] cannot move"):
        weights = TrainedKernel(one, max_iter=3).fit(SHARES, LABELS).weights_
    assert (weights == 1).tolist() == [False, True]


def test_factors_on_the_bandwidth_stop_at_the_domain():
    arccos = CircuitMap(case("arccos")[0])
    assert [stretched(arccos, SHARES, 0.5, factor) for factor in (0.5, 1.5, 4)] == [0.25, 0.75, 1]
    assert stretched(arccos, 2 * SHARES, 0.5, 4) == 0.5
    assert stretched(CircuitMap(circuit((x[0] - 0.3).log(), x[1])), SHARES, 1, 0.25) == 1


def test_training_on_a_device_is_priced_inside_the_domain():
    narrow = circuit((2 * x[0]).arccos(), x[1])
    kernel = FidelityKernel(narrow, device=Device("fake_manila"), shots=10)
    cost = TrainedKernel(kernel, max_iter=2, batch_size=4).cost(SHARES[:6] - 0.5)
    assert cost.circuits == 2 * 2 * 10 + 21


def test_the_commands_keep_valid_rows_valid(qke):
    feature_map, rows, edges = case("arccos")
    with Path("map.qpy").open("wb") as file:
        qpy.dump(feature_map, file)
    rows[:2] = edges[::3]
    pd.DataFrame(rows, columns=["a", "b"]).assign(y=rows[:, 0] > 0).to_csv("t.csv", index=False)
    pd.DataFrame(edges, columns=["a", "b"]).to_csv("edges.csv", index=False)
    flags = "t.csv --target y --circuit map.qpy --json"
    summary = qke(f"compare {flags} --folds 2 --kernel fidelity --train-kernel").json
    assert summary["models"]["quantum"]["balanced_accuracy"]["mean"] > 0.8
    assert qke("predict results edges.csv --json").json["scored"] == 4
    qke(f"compare {flags} --pca 2").assert_mistake("--features in place of --pca")
    analysis = qke(f"run --data {flags} --tune --mode ideal").json
    assert not analysis["settings"]["scaled"]
    assert analysis["models"]["ideal"]["test_accuracy"] > 0.8
