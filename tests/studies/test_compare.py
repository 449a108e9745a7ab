import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_aer.noise import NoiseModel, depolarizing_error

from qkernel import AmplitudeMap, AngleMap, InputError, NoiseProfile, PauliMap, ZZMap
from qkernel.datasets.builtin import load_dataset
from qkernel.datasets.tables import Table
from qkernel.feature_maps import CircuitMap, ReuploadingMap, WeightedMap, ZMap
from qkernel.models.tasks import class_scores
from qkernel.reporting.folders import OutputFolders
from qkernel.storage import write_atomically
from qkernel.studies import compare
from qkernel.studies.compare.baselines import classical_families
from qkernel.studies.compare.candidates import quantum_families
from qkernel.studies.compare.saved import load_models

MOONS = load_dataset("moons")
pytestmark = pytest.mark.usefixtures("few_baselines")


def found(table, **settings):
    return compare.compare(table, compare.Settings(**{"folds": 3} | settings))


def assert_scores_as(stored, estimator, X):
    if stored.classes:
        expected = class_scores(estimator.decision_function(X))
    else:
        expected = estimator.predict(X)[:, None]
    np.testing.assert_allclose(stored.scores(X), expected, atol=1e-9)
    np.testing.assert_allclose(stored.scores(X[7:8]), expected[7:8], atol=1e-9)


def test_better_where_the_labels_come_from_the_kernel():
    X = np.random.default_rng(0).normal(size=(200, 2))
    labels = np.cos(12 * (X[:, 0] - X[:, 0].mean()) / X[:, 0].std()) > 0
    table = Table(X, ["a", "b"], labels)
    difference = found(table, feature_map=AngleMap(), bandwidth=12, folds=5).summary["difference"]
    assert (difference["verdict"], difference["low"] > 0) == ("better", True)


def test_worse_where_the_kernel_has_concentrated():
    difference = found(MOONS, bandwidth=40, kernel="fidelity", folds=5).summary["difference"]
    assert (difference["verdict"], difference["high"] < 0) == ("worse", True)


def test_groups_expose_what_leaks_between_near_copies():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 3)
    X = random.normal(size=(60, 3))[groups] + random.normal(0, 0.01, (180, 3))
    leaky, grouped = (
        found(Table(X, list("abc"), groups % 2, g), feature_map=ZZMap()).summary
        for g in (None, groups)
    )
    assert leaky["models"]["rbf"]["balanced_accuracy"]["mean"] > 0.9
    assert grouped["models"]["rbf"]["balanced_accuracy"]["mean"] < 0.7
    assert grouped["difference"]["verdict"] == "no detectable difference"


def test_models_are_tuned_equally_hard_whatever_the_classes_are_called():
    first = found(MOONS).summary
    renamed = found(Table(MOONS.X, ["a", "b"], np.where(MOONS.labels == "0", "z", "a"))).summary
    assert all(first[key] == renamed[key] for key in ("models", "difference", "diagnostics"))
    tuned = [m for name, m in first["models"].items() if name not in ("majority", "quantum")]
    assert [model["candidates"] for model in tuned] == [36] * 4
    scores = [
        np.array(first["models"][first["difference"][side]]["balanced_accuracy"]["folds"])
        for side in ("first", "second")
    ]
    assert first["difference"]["mean"] == pytest.approx(np.mean(scores[0] - scores[1]))


def circuit():
    a, b = ParameterVector("x", 2)
    built = QuantumCircuit(2)
    built.ry(a, 0)
    built.cx(0, 1)
    built.rx(a * b, 1)
    return built


@pytest.mark.parametrize(
    "settings",
    [
        {
            "feature_map": ZZMap(),
            "noise": NoiseProfile.brisbane(),
            "shots": 99,
            "psd_project": True,
        },
        {"feature_map": PauliMap(["Z", "XY"]), "bandwidth": "auto", "noise": "brisbane"},
        {"feature_map": AmplitudeMap(), "pca": 2},
        {"feature_map": circuit(), "bandwidth": 0.5},
        {"kernel": "projected", "noise": "brisbane", "shots": 500, "reps": [1]},
        {"kernel": "projected", "feature_map": AmplitudeMap(), "landmarks": 20},
        {"feature_map": ZZMap(), "noise": "brisbane", "mitigation": "readout+zne", "bandwidth": 1},
        {"feature_map": ZMap(), "noise": "brisbane", "mitigation": "rescale", "shots": 500},
        {"feature_map": ZMap(1), "noise": "brisbane", "mitigation": "pec", "bandwidth": 0.5},
        {"feature_map": ZZMap(), "max_bond": 1, "bandwidth": 0.3, "kernel": "fidelity"},
        {"feature_map": WeightedMap(PauliMap(["Z", "XY"]), [0.3, 2]), "bandwidth": 0.5},
        {"feature_map": ReuploadingMap(1, [1, 2, 3, 4]), "task": "regression"},
        {"feature_map": CircuitMap(circuit(), {"x[0]": 0.7}), "pca": 1},
    ],
)
def test_a_stored_model_scores_as_before_and_row_by_row(settings, tmp_path):
    result = found(MOONS, folds=2, **settings)
    write_atomically(tmp_path / "model.json", result.saved.to_dict())
    result.model.pipeline["model"].kernel_.set_params(shots=None)
    assert_scores_as(load_models(tmp_path).quantum, result.model.pipeline, MOONS.X)


@pytest.mark.parametrize(
    "settings", [{"pca": 2}, {"pca": 2, "scale": False}, {"landmarks": 20}, {"psd_project": True}]
)
def test_a_stored_model_of_three_classes_scores_as_the_estimator(settings):
    iris = load_dataset("iris")
    result = found(iris, folds=2, feature_map=ZMap(1), kernel="fidelity", **settings)
    assert_scores_as(result.stored, result.model.pipeline, iris.X)


def test_a_map_with_code_of_its_own_is_not_stored_without_it():
    class Cubed(ZMap):
        def parameter_values(self, X):
            return X**3

    with pytest.raises(ValueError, match="code of its own"):
        found(MOONS, feature_map=Cubed(), folds=2, bandwidth=0.5).stored.to_dict()


def test_kinds_of_kernel():
    def families(**settings):
        chosen, left_out = quantum_families(compare.Settings(**settings), np.eye(3))
        assert {len(family.grid) for family in chosen.values()} <= {33, 36}
        return list(chosen), left_out

    assert families(kernel="fidelity") == (["z", "zz_linear", "zz_full"], {})
    assert families(kernel="projected", bandwidth=0.5) == (["projected"], {})
    assert families(feature_map=ReuploadingMap()) == (["custom", "projected"], {})
    names, left_out = families(noise="brisbane", mitigation="rescale")
    assert "projected" not in names
    assert "the projected kernel runs none" in left_out["Projected ZZ map, linear"]


def test_a_noisy_projected_kernel_on_a_chain_is_not_too_wide():
    chosen, left_out = quantum_families(compare.Settings(noise="brisbane"), np.eye(12))
    assert (list(chosen), list(left_out)) == (["z", "zz_linear", "projected"], ["ZZ map, full"])


def test_a_bug_in_a_kernel_is_not_taken_for_a_reason_to_leave_it_out():
    class Broken(ZMap):
        def build(self, n_features):
            return np.ones(2) + np.ones(3) if self.reps == 2 else super().build(n_features)

    with pytest.raises(ValueError, match="broadcast") as error:
        quantum_families(compare.Settings(feature_map=Broken()), np.eye(3))
    assert not isinstance(error.value, InputError)


def test_classical_models_get_as_many_candidates_where_many_depths_are_tried():
    settings = compare.Settings(reps=[1, 2, 3, 4, 5])
    quantum = quantum_families(settings, np.eye(3))[0]
    classical = classical_families(settings, 100, with_fingerprints=False)
    assert {len(family.grid) for family in quantum.values()} == {45 + 15}  # and rows as given
    assert min(len(classical[name].grid) for name in ("rbf", "polynomial")) == 45 + 6


def test_training_helps_where_most_features_are_noise(tmp_path):
    X = np.random.default_rng(1).normal(size=(180, 7))
    table = Table(X, list("abcdefg"), np.sin(2.5 * X[:, 0]) + 0.5 * X[:, 1] > 0)
    result = found(table, feature_map=ZMap(1), kernel="fidelity", train_kernel=True)
    means = {k: m["balanced_accuracy"]["mean"] for k, m in result.summary["models"].items()}
    assert means["custom_trained"] > means["custom"] + 0.1
    assert means["rbf_trained"] > means["rbf"] + 0.1
    assert np.abs(result.summary["chosen"]["weights"]).argmax() == 0
    write_atomically(tmp_path / "model.json", result.saved.to_dict())
    saved = load_models(tmp_path)
    assert_scores_as(saved.quantum, result.model.pipeline, X)
    refitted = saved.predictor("classical").model.decision_function(X)
    np.testing.assert_allclose(refitted, result.classical_model.pipeline.decision_function(X))


def test_a_regression_does_not_depend_on_the_targets_units():
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1]
    small, large = (
        found(Table(X, ["a", "b"], target), task="regression", feature_map=ZMap(1)).summary
        for target in (y, 1024 * y + 4096)
    )
    for name, model in small["models"].items():
        assert large["models"][name]["r2"]["mean"] == pytest.approx(model["r2"]["mean"], abs=1e-3)
        assert large["models"][name]["mae"]["mean"] == pytest.approx(
            1024 * model["mae"]["mean"], rel=0.02
        )


def test_noise_without_a_plain_form_stores_no_model(tmp_path):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), "cx")
    settings = compare.Settings(feature_map=ZZMap(), bandwidth=0.3, noise=noise, folds=2)
    folders = OutputFolders(tmp_path, None, "compare")
    with pytest.warns(UserWarning, match="no model is stored"):
        compare.run("moons", MOONS, settings, folders)
    assert folders.report.exists()
    assert not (folders.results / "model.json").exists()


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (Table(MOONS.X, ["a", "b"], None), {}, "one label per row"),
        (Table(MOONS.X * [1, np.inf], ["a", "b"], MOONS.labels), {}, "'b' must hold finite"),
        (Table(MOONS.X, ["a", "b"], np.ones(100)), {"task": "regression"}, "1 in every row"),
        (
            Table(MOONS.X, ["a", "b"], MOONS.X[:, 0], MOONS.labels),
            {"task": "regression"},
            "2 group",
        ),
        (Table(0 * MOONS.X, ["a", "b"], MOONS.labels), {}, "nothing to learn"),
        (Table(MOONS.X, ["a", "b"], MOONS.labels, MOONS.labels), {}, "only 1 group"),
        (
            Table(np.eye(8, 2), ["a", "b"], np.arange(8) % 2),
            {"feature_map": AmplitudeMap()},
            "row 3",
        ),
        (load_dataset("iris"), {"feature_map": circuit()}, "2 parameter.*`pca`"),
    ],
)
def test_mistakes(table, settings, message):
    with pytest.raises(ValueError, match=message):
        found(table, **settings)
