"""Cases whose answer is known, and what a colleague is handed."""

import json
import pickle
import re
from dataclasses import replace
from html.parser import HTMLParser

import known_answers
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

import qkernel
from qkernel import InputError
from qkernel.models.calibration import Calibration
from qkernel.models.folds import group_folds, nested_folds
from qkernel.models.nested import Outcome
from qkernel.models.recipes import from_recipe, to_recipe
from qkernel.models.search import search
from qkernel.models.tasks import CLASSIFICATION, regression
from qkernel.studies.compare import Settings
from qkernel.studies.compare.baselines import classical_families, classical_landmarks
from qkernel.studies.compare.scoring import Contest

pytestmark = pytest.mark.filterwarnings("ignore:.*(leaving out|dropping)")
ONE_MAP = {"feature_map": "zz", "kernel": "fidelity", "reps": 2}
QUICK = {"feature_map": "z", "kernel": "fidelity", "reps": 1, "folds": 3}
TIE = "no detectable difference"
SCRIPT = "<script>alert(1)</script>"
LINK = "![a](http://127.0.0.1/a) | `b`"


@pytest.mark.parametrize(
    ("make", "settings", "verdict"),
    [
        (known_answers.angles, ONE_MAP, "better"),
        (known_answers.steps, ONE_MAP | {"task": "regression", "metric": "rmse"}, "worse"),
        (known_answers.line, QUICK, TIE),
        (known_answers.noise, QUICK, TIE),
    ],
)
def test_known_answers(make, settings, verdict):
    summary = qkernel.compare(known_answers.frame(*make()), "y", **settings).summary
    assert summary["difference"]["verdict"] == verdict
    if verdict == "better":
        assert (summary["chosen"]["scaled"], summary["chosen"]["bandwidth"]) == (False, 1)
    if verdict == "worse":
        assert summary["difference"]["second"] in ("forest", "boosting")


def test_scaling_can_be_forced(few_baselines):
    frame = known_answers.frame(*known_answers.angles())
    for scale in (True, False):
        summary = qkernel.compare(frame, "y", scale=scale, folds=2, **ONE_MAP).summary
        assert summary["chosen"]["scaled"] == scale
        assert (summary["models"]["custom"]["balanced_accuracy"]["mean"] > 0.9) != scale


def test_noise_is_seldom_given_a_verdict(few_baselines):
    """At a true rate of 5%, three of twelve would happen once in fifty times."""
    frames = [known_answers.frame(*known_answers.noise(30, seed)) for seed in range(12)]
    results = [qkernel.compare(frame, "y", **QUICK | {"bandwidth": 0.5}) for frame in frames]
    assert sum(one.summary["difference"]["verdict"] != TIE for one in results) < 3


@pytest.mark.parametrize(("constant", "verdict"), [(0.5, "worse"), (0.7, TIE)])
def test_only_a_side_that_has_learnt_can_win(constant, verdict):
    families = classical_families(Settings(), 80, with_fingerprints=False)
    means = {"majority": constant, "rbf": 0.71, "linear": 0.55}
    outcomes = {
        name: [Outcome(np.zeros(1), None, np.zeros(20), {"balanced_accuracy": mean})] * 5
        for name, mean in means.items()
    }
    folds = nested_folds(np.arange(100) % 2, 5, 1, 0)
    contest = Contest({name: families[name] for name in means}, CLASSIFICATION, folds, outcomes)
    assert contest.differences("linear")["difference"]["verdict"] == verdict


def test_copies_and_counters_teach_nothing(few_baselines):
    X, y = known_answers.noise(80)
    twice = known_answers.frame(np.tile(X, (2, 1)), np.tile(y, 2)).sort_values("y")
    found = qkernel.compare(twice.assign(n=np.delete(np.arange(161), 30)), "y", **QUICK)
    folds = found.out_of_fold["fold"].groupby(twice["x0"].to_numpy())
    assert (folds.size() == 2).all() and (folds.nunique() == 1).all()
    assert found.summary["columns_left_out"] == {"n": "only counts the rows"}


def test_natural_repeats_are_learnt_from(few_baselines):
    X = np.random.default_rng(0).integers(2, size=(60, 2))
    found = qkernel.compare(known_answers.frame(X, X[:, 0] ^ X[:, 1]), "y", **QUICK)
    assert found.summary["models"]["custom"]["balanced_accuracy"]["mean"] == 1


def test_every_row_is_tested_and_a_large_group_is_no_new_evidence():
    groups = np.r_[np.zeros(100, int), np.repeat([1, 2, 3], 10)]
    y = np.arange(130) % 2
    widths = []
    for repeats in (1, 10):
        folds = group_folds(y, groups, 5, repeats, 0)
        assert set(np.bincount(np.concatenate([fold.test for fold in folds]))) == {repeats}
        scores = [0.6 + 0.05 * groups[fold.test[0]] for fold in folds]
        outcomes = {
            name: [Outcome(np.zeros(1), None, y, {"balanced_accuracy": one}) for one in values]
            for name, values in [("a", scores), ("b", [0.6] * len(folds))]
        }
        difference = Contest({}, CLASSIFICATION, folds, outcomes, groups).difference("a", "b")
        assert difference["mean"] == pytest.approx(0.05 * groups.mean())
        widths.append(difference["high"] - difference["low"])
    assert widths[1] > 0.85 * widths[0]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_every_baseline_is_restored_from_its_settings(task):
    X, y = known_answers.line(40)
    judge = regression() if task == "regression" else CLASSIFICATION
    settings = Settings(task=task, pca=2, train_kernel=True)
    for family in classical_families(settings, 40, with_fingerprints=False).values():
        model = search(replace(family, grid=family.grid[-1:]), judge, X, y).model
        restored = from_recipe(json.loads(json.dumps(to_recipe(model)))).fit(X, y)
        method = judge.method_of(model)
        np.testing.assert_allclose(
            getattr(restored, method)(X), getattr(model, method)(X), atol=1e-9
        )


def test_landmarks_leave_the_baselines_whole():
    X, y = known_answers.angles()
    inner = nested_folds(y, 3, 1, 0)[0].inner
    without, with_few = (
        classical_families(Settings(landmarks=count), 80, with_fingerprints=False)["rbf"]
        for count in (None, 3)
    )
    models = [
        search(one, CLASSIFICATION, X[:80], y[:80], inner).model for one in (without, with_few)
    ]
    np.testing.assert_array_equal(*(model.decision_function(X) for model in models))
    assert classical_landmarks(Settings(landmarks=3), 25_000) == 1000
    long = classical_families(Settings(landmarks=3), 500_000, with_fingerprints=False)["rbf"]
    sampled = search(replace(long, most_tuned=60), CLASSIFICATION, X[:80], y[:80], inner).model
    assert (len(sampled["model"].kernel_.X_fit_), len(sampled["model"].support_)) == (80, 50)


def test_a_race_finds_a_winner_as_good_with_fewer_fits(monkeypatch):
    X, y = known_answers.angles()
    inner = nested_folds(y, 5, 1, 0)[0].inner
    family = classical_families(Settings(), 96, with_fingerprints=False)["rbf"]
    full = search(family, CLASSIFICATION, X[:96], y[:96], inner).validation
    fits, fit = [], qkernel.QuantumSVC.fit_solver
    monkeypatch.setattr(qkernel.QuantumSVC, "fit_solver", lambda *a: fits.append(1) or fit(*a))
    raced = search(replace(family, races=True), CLASSIFICATION, X[:96], y[:96], inner).validation
    assert raced.max() == full[raced.argmax()] > full.max() - 0.03
    assert len(fits) < 0.75 * len(inner) * len(family.grid)


def test_calibration_recovers_known_probabilities():
    random = np.random.default_rng(0)
    truth = random.dirichlet([1, 2, 4], 5000)
    y = (random.random((5000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    scores = 1e-3 * np.log(truth) + [1, 0, 0]
    found = Calibration.of(scores, y, takes_logarithm=False).probabilities(scores)
    assert np.abs(found - truth).mean() < 0.015


def clinic(n_rows, seed):
    random = np.random.default_rng(seed)
    town = random.integers(12, size=n_rows)
    dose = random.uniform(0, 10, n_rows)
    frame = pd.DataFrame({"dose": dose, SCRIPT: [f"town {i}" for i in town], "smoker": town > 8})
    frame[LINK] = [f"note {seed} {i}" for i in range(n_rows)]
    frame["y"] = np.where(dose + 5 * (town % 2) + random.normal(size=n_rows) > 7.5, SCRIPT, "=no")
    frame.loc[:3, "dose"] = np.nan
    frame.loc[5, "y"] = None
    return frame


@pytest.fixture(scope="module")
def handed_over(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    return qkernel.compare(
        clinic(120, 0), "y", output_dir=folder, **QUICK
    ), folder / "results/compare"


def test_both_models_predict_from_the_raw_frame_as_the_stored_ones_do(handed_over, qke):
    found, results = handed_over
    new = clinic(200, 1).drop(index=5)
    new.iloc[:, ::-1].to_csv("new.csv", index=False)
    assert found.summary["chosen"]["qubits"] == 3
    for side, model in [("quantum", found.model), ("classical", found.classical_model)]:
        assert pickle.loads(pickle.dumps(model)).score(new, new["y"]) > 0.8
        told = qke(f"predict {results} new.csv --model {side} --target y --json").json
        rows = pd.DataFrame(told["rows"])
        chances = rows[[f"probability_{name}" for name in model.classes_]]
        np.testing.assert_allclose(chances, model.predict_proba(new), atol=1e-6)
        stated = chances[f"probability_{SCRIPT}"].to_numpy()
        assert np.mean((stated - (new["y"] == SCRIPT)) ** 2) < 0.2  # a coin's Brier score is 0.25
        expected = balanced_accuracy_score(new["y"], model.predict(new))
        assert told["assessment"]["scores"]["balanced_accuracy"] == pytest.approx(expected)
    assert clone(found.model).fit(new, new["y"]).score(new, new["y"]) > 0.8


def test_strange_rows_are_marked_and_known_ones_counted(handed_over, qke):
    found, results = handed_over
    new = pd.concat([clinic(120, 0)[10:17], clinic(20, 2)[10:]], ignore_index=True)
    new.loc[8, "dose"] = 60
    new.loc[9, SCRIPT] = "a new town"
    new.to_csv("new.csv", index=False)
    told = qke(f"predict {results} new.csv --model best --target y --json").json
    assert [i for i, row in enumerate(told["rows"]) if row["warning"]] == [8, 9]
    assert told["rows"][8]["warning"] == "'dose' is far outside the training range"
    assert told["assessment"]["in_training"] == 7
    with pytest.warns(UserWarning, match="far outside the training data: 8, 9"):
        found.model.predict(new)
    with pytest.raises(InputError, match="row 0: column 'dose'"):
        found.model.predict(new.assign(dose="much"))


def test_out_of_fold_predictions_give_the_scores(handed_over):
    found, results = handed_over
    table = found.out_of_fold
    assert table["true"].tolist() == clinic(120, 0)["y"].dropna().tolist()
    assert (
        pd.read_csv(results / "out_of_fold.csv")["row"].tolist()
        == np.delete(range(120), 5).tolist()
    )
    scores = [
        balanced_accuracy_score(f["true"], f.quantum_prediction) for _, f in table.groupby("fold")
    ]
    assert scores == pytest.approx(found.summary["models"]["custom"]["balanced_accuracy"]["folds"])
    labels = list(found.summary["classes"])
    matrix = confusion_matrix(table["true"], table["classical_prediction"], labels=labels)
    assert found.summary["confusion"]["classical"] == matrix.tolist()


def test_users_text_stays_text_in_html(handed_over):
    found, results = handed_over
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((results / "report.html").read_text())
    assert {SCRIPT, LINK} <= set(texts)
    assert not {"script", "a", "link"} & {tag for tag, _ in tags}
    sources = [attributes["src"][:22] for tag, attributes in tags if tag == "img"]
    assert sources == ["data:image/png;base64,"] * 5
    assert re.findall(r"(\w+)\.png", (results / "report.md").read_text())[:2] == [
        "difference",
        "scores",
    ]
    assert "<table>" in found._repr_html_()
    assert max(map(len, [repr(found), found._repr_html_(), repr(found.model)])) < 3000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fold": 3}, "got 'fold'"),
        ({"feature_map": "zzz"}, "must be one of"),
        ({"axis": "y"}, "axis"),
    ],
)
def test_mistaken_keywords(settings, message):
    with pytest.raises(InputError, match=message):
        qkernel.compare(clinic(20, 0), "y", **settings)
