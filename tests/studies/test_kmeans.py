import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from qkernel.datasets.clusters import arcs
from qkernel.kmeans.methods import METHODS, Method
from qkernel.studies.kmeans import probes
from qkernel.studies.kmeans.algorithms import Classical, Corrected, Original
from qkernel.studies.kmeans.claims import RIVALS
from qkernel.studies.kmeans.scores import misplaced
from qkernel.studies.kmeans.trials import Case, run_case

ROTATION = Method.choose("negative_rotation", 2)
CLASSES = np.repeat([0, 1], 20)


@pytest.mark.parametrize("name", METHODS)
def test_the_original_misplaces_the_same_four_rows_from_every_start(name):
    for seed in range(10):
        run = Original(shots=None).run(arcs().X, 2, Method.choose(name, 2), seed)
        assert np.flatnonzero(misplaced(run.labels, CLASSES)).tolist() == [18, 19, 38, 39]


@pytest.mark.parametrize(
    ("base", "rotation", "wrong"), [(30, 30, 0), (90, 30, 12), (0, 0, 0), (0, 90, 20)]
)
def test_the_base_picks_the_fold(base, rotation, wrong):
    run = Original(shots=None, base=base).run(arcs(rotation).X, 2, ROTATION, 0)
    assert misplaced(run.labels, CLASSES).sum() == wrong


def test_a_mirrored_start_collapses_only_the_original():
    original = Original(shots=None, start="mirrored").run(arcs().X, 2, ROTATION, 0)
    assert (np.bincount(original.labels).tolist(), original.changes) == ([40], [0])
    corrected = Corrected(shots=None, start=Original(start="mirrored")).run(
        arcs().X, 2, ROTATION, 0
    )
    assert not misplaced(corrected.labels, CLASSES).any()


def test_the_original_takes_the_last_centroid_that_beats_the_first():
    distances = 1 - np.cos(2 - np.array([[0, 2, 1]]))
    assert Original().choose(distances) == 2
    assert Original(true_nearest=True).choose(distances) == 1


@pytest.mark.parametrize("start", RIVALS)
def test_from_equal_starts_classical_k_means_is_level_with_ours(start):
    X = arcs().X
    perfect = [
        [not misplaced(rival.run(X, 2, ROTATION, seed).labels, CLASSES).any() for seed in range(30)]
        for rival in (RIVALS[start], Classical(RIVALS[start]))
    ]
    assert np.sum(np.not_equal(*perfect)) <= 2


def test_the_same_start_is_the_originals():
    X = arcs().X
    for seed in range(10):  # after one pass, the labels are those of the start
        original = Original(shots=None, signed=True, max_iter=1).run(X, 2, ROTATION, seed)
        ours = replace(RIVALS["same start"], max_iter=1).run(X, 2, ROTATION, seed)
        assert original.labels.tolist() == ours.labels.tolist()


def test_a_trial_counts_what_happened():
    forty, fewer = run_case(Case("", Original(shots=8192)), n_states=2, seed=0)
    assert [record["circuits"] for record in forty.records()] == [80, 160, 160]
    assert forty.records()[0]["shots"] == 80 * 8192
    assert (forty.mean("wrong"), forty.mean("collapsed"), forty.partitions()) == (4, 0, 1)
    assert fewer.labels.shape == (3, 2, 25)


@pytest.mark.parametrize(
    ("shots", "margin", "rate"), [(100, 2, 0.31), (100, 5, 0.11), (1, 45, 0.15)]
)
def test_flips_follow_the_binomial_law(shots, margin, rate):
    flips = probes.flips(shots, margin, seed=0)
    assert flips["expected"] == pytest.approx(rate, abs=0.005)
    assert flips["measured"] == pytest.approx(flips["expected"], abs=0.012)


def test_misplaced_rows_with_unequal_numbers_of_clusters():
    three, two = np.array([2, 2, 0, 0, 1]), np.array([0, 0, 1, 1, 1])
    assert misplaced(three, two).tolist() == misplaced(two, three).tolist() == [0, 0, 0, 0, 1]


def test_experiment(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "experiments/kmeans.py"))
    out = capsys.readouterr().out
    assert all(f"{name}: ARI 1.00" in out for name in ("exact", "100 shots", "noisy", "circuits"))
