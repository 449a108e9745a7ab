import shutil
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_close, random_rows
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel import AmplitudeMap, Device, FidelityKernel, Mitigation, ProjectedKernel, ZZMap
from qkernel.engines import tiles
from qkernel.measuring import matrix

X, Y = 0.3 * random_rows(150, 3), 0.3 * random_rows(70, 3, seed=1)
SETTINGS = {
    "exact": {},
    "amplitude": {"feature_map": AmplitudeMap()},
    "noisy": {"noise": "brisbane"},
    "mps": {"engine": "mps"},
    "truncated": {"max_bond": 1},
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_LONGEST_SIDE", 41)


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("rows", [(X,), (X, Y), (Y, Y)], ids=["gram", "cross", "square"])
@pytest.mark.parametrize("shots", [None, 300])
def test_tiles_give_the_matrix_shots_included(settings, rows, shots, small_tiles, monkeypatch):
    kernel = FidelityKernel(**settings, shots=shots, random_state=0)
    whole, stored = kernel.estimate(*rows), kernel.estimate(*rows, out="new/K.npy")
    monkeypatch.setattr(matrix, "_LONG", 0)
    for tiled in (stored.values, np.load("new/K.npy"), kernel(*rows)):
        assert_close(tiled, whole.values, 0 if shots else 1e-14)
    assert_close(*(e.provenance.get("discarded_weight", 0) for e in (stored, whole)))
    assert isinstance(stored.values, np.memmap)
    assert list(Path("new").iterdir()) == [Path("new/K.npy")]


def test_probabilities_of_0_and_a_half_do_not_shift_the_shots(small_tiles):
    rows = np.random.default_rng(0).integers(0, 3, (100, 4)) * np.pi / 2
    kernel = FidelityKernel(ZZMap(1, "linear"), shots=500, random_state=0)
    expected = kernel(rows)
    assert np.array_equal(kernel.set_params(engine="mps")(rows, out="K.npy"), expected)


@pytest.mark.parametrize("shots", [None, 100])
def test_memory_stays_within_the_budget(shots):
    rows, budget = 0.2 * random_rows(1500, 7), 4_000_000  # the matrix takes 18 MB
    kernel = FidelityKernel(shots=shots, random_state=0)
    expected = kernel(rows)
    tracemalloc.start()
    stored = kernel.set_params(max_memory=budget)(rows, out="K.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget
    assert_close(stored, expected, 1e-14)


def test_an_earlier_file_is_kept_unless_it_is_equal():
    np.save("K.npy", FidelityKernel()(X))
    FidelityKernel()(X, out="K.npy")
    assert not Path("earlier").exists()
    with pytest.warns(UserWarning, match="moved the earlier K.npy"):
        FidelityKernel()(Y, out="K.npy")
    assert [np.load(path).shape for path in Path("earlier").glob("*/*")] == [(150, 150)]


def test_an_interruption_leaves_only_what_was_there(small_tiles, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    np.save("K.npy", X)
    monkeypatch.setattr(matrix, "write_transposed", interrupt)
    with pytest.raises(KeyboardInterrupt):
        FidelityKernel()(X, out="K.npy")
    assert list(Path().iterdir()) == [Path("K.npy")]
    assert np.array_equal(np.load("K.npy"), X)


def test_a_killed_writer_leaves_nothing_that_numpy_loads():
    script = (
        "import os, numpy as np; from pathlib import Path\n"
        "from qkernel.storage import matrix_file\n"
        "with matrix_file(Path('K.npy'), (500, 500)) as write:\n"
        f"    write(0, 0, np.ones((500, 500))); os.kill(os.getpid(), {int(signal.SIGTERM)})"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode
    (left,) = Path().iterdir()
    assert left.match("K.npy.*.partial")
    with pytest.raises(ValueError, match="pickled"):
        np.load(left, mmap_mode="r")


def test_too_small_a_disk_is_refused_at_once():
    n_rows = int(np.sqrt(shutil.disk_usage(".").total))
    with pytest.raises(ValueError, match=r"K.npy needs .*B, but its disk has"):
        FidelityKernel()(np.ones((n_rows, 1)), out="K.npy")
    assert not list(Path().iterdir())


def test_a_bad_row_is_named_before_any_tile():
    circuit, rows = QuantumCircuit(1), np.ones((5000, 1))
    circuit.ry(Parameter("a").log(), 0)
    rows[4500] = -1
    with pytest.raises(ValueError, match="row at index 4500"):
        FidelityKernel(circuit)(rows, out="K.npy")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("out", ["K.csv", ".", np.empty((150, 150))])
def test_out_must_name_a_npy_file(out):
    with pytest.raises(ValueError, match=r"out must name a \.npy file"):
        FidelityKernel()(X, out=out)


def test_a_device_writes_its_matrix_too():
    kernel = FidelityKernel(device=Device("aer"), shots=50)
    assert np.array_equal(kernel(X[:3], out="K.npy"), kernel(X[:3]))
    assert np.array_equal(np.load("K.npy"), kernel(X[:3]))


@pytest.mark.parametrize(
    ("kernel", "mitigation"),
    [
        (FidelityKernel, "readout+rescale"),
        (FidelityKernel, Mitigation("zne", readout=True, folds=(1, 3, 5))),
        (FidelityKernel, Mitigation("pec", readout=True, samples=8)),
        (ProjectedKernel, "readout"),
    ],
    ids=str,
)
def test_mitigation_stays_within_the_memory_budget(kernel, mitigation, tmp_path):
    rows, budget = 0.3 * random_rows(700, 2), 6_000_000
    settings = {"noise": "brisbane", "shots": 4000, "mitigation": mitigation}
    limited = kernel(ZZMap(1), max_memory=budget, **settings)
    limited(rows[:3])
    tracemalloc.start()
    limited.estimate(rows, out=tmp_path / "K.npy")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < budget
    assert np.load(tmp_path / "K_stderr.npy").shape == (700, 700)
