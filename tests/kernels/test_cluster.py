"""Tiles through joblib, on a real Dask cluster of two processes that listens on loopback only."""

import os

import numpy as np
import psutil
import pytest
from joblib import Parallel, delayed, parallel_config
from oracles import assert_close, random_rows
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

from qkernel import FidelityKernel, QuantumSVC, ZZMap
from qkernel.engines import tiles
from qkernel.measuring import matrix

distributed = pytest.importorskip("distributed")

X = 0.2 * random_rows(240, 4)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path_factory.mktemp("workers")),
    )
    with cluster, distributed.Client(cluster) as connected:
        yield connected


@pytest.fixture
def sent(monkeypatch):
    """Sends away even small jobs, and lists the tasks."""
    tasks, make_task = [], tiles._task

    def recording(*arguments):
        tasks.append(make_task(*arguments))
        return tasks[-1]

    monkeypatch.setattr(matrix, "_WORTH_SENDING", 0)
    monkeypatch.setattr(tiles, "_task", recording)
    return tasks


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"noise": "fake_manila"},
        {"max_bond": 2},
        {"noise": "brisbane", "engine": "mps"},
        {"engine": "network"},
    ],
    ids=["exact", "noisy", "truncated", "noisy mps", "network"],
)
def test_the_cluster_gives_the_local_result(client, sent, settings):
    kernel = FidelityKernel(ZZMap(entanglement="linear"), **settings)
    local, before = kernel.estimate(X[:50], X), tasks_run(client)
    assert not sent
    with parallel_config(backend="dask"):
        remote = kernel.estimate(X[:50], X)
    assert_close(remote.values, local.values, 1e-14)
    assert_close(*(e.provenance.get("discarded_weight", 0) for e in (remote, local)))
    assert tasks_run(client) - before == len(sent) >= 8


def test_folds_run_on_the_cluster(client):
    model = QuantumSVC(FidelityKernel(shots=200, random_state=0), n_landmarks=30)
    local, before = cross_val_score(model, *load_iris(return_X_y=True)), tasks_run(client)
    with parallel_config(backend="dask"):
        remote = cross_val_score(model, *load_iris(return_X_y=True), n_jobs=-1)
    assert np.array_equal(remote, local)
    assert tasks_run(client) > before


def test_a_task_on_a_worker_keeps_its_tiles(client):
    with parallel_config(backend="dask"):
        assert tiles.joblib_workers() == 2
        assert Parallel()([delayed(tiles.joblib_workers)()]) == [1]


def test_the_scheduler_flag(client, sent, qke):
    np.savetxt("rows.txt", X)
    line, before = "kernel rows.txt --no-header --shots 100 -o", tasks_run(client)
    assert qke(f"{line} remote.npy --scheduler {client.scheduler.address}").status == 0
    assert tasks_run(client) - before == len(sent) >= 8
    qke(f"{line} local.npy")
    assert np.array_equal(np.load("remote.npy"), np.load("local.npy"))


def test_other_backends_work_and_small_jobs_stay_here(sent, monkeypatch):
    kernel = FidelityKernel(shots=100, random_state=0)
    with parallel_config(backend="threading", n_jobs=3):
        spread, count = kernel(X), len(sent)
        monkeypatch.undo()
        assert np.array_equal(spread, kernel(X))
    assert len(sent) == count >= 12


def test_a_worker_killed_midway_changes_nothing(client, sent, monkeypatch, tmp_path):
    kernel = FidelityKernel(noise="brisbane", shots=500, random_state=0)
    local, sample, killed = kernel(X), matrix.sample_in_place, []
    workers = client.run(os.getpid)

    def kill_a_busy_worker(*arguments, **options):
        busy = [address for address, tasks in client.processing().items() if tasks]
        if busy and not killed:
            killed.append(workers[busy[0]])
            psutil.Process(killed[0]).kill()
        sample(*arguments, **options)

    monkeypatch.setattr(tiles, "_LONGEST_SIDE", 30)
    monkeypatch.setattr(matrix, "sample_in_place", kill_a_busy_worker)
    with parallel_config(backend="dask"):
        remote = kernel(X, out=tmp_path / "K.npy")
    assert len(killed) == 1
    assert np.array_equal(remote, local)
