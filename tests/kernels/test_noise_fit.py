import json
import os
from pathlib import Path

import numpy as np
import pytest
from oracles import random_rows

from qkernel import AdjustedNoise, Device, FidelityKernel, InputError, ZZMap, fit_noise

MAP = ZZMap(2, "linear")
X = 0.3 * random_rows(16, 3)
HARDWARE = Path(os.environ.get("QKERNEL_DATA_DIR", "nowhere"), "hardware")


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def measure(noise, *blocks, shots=4096):
    return FidelityKernel(MAP, noise=noise, shots=shots, random_state=0)(*blocks)


def test_a_planted_model_is_recovered():
    layout = FidelityKernel(MAP, noise="fake_manila").estimate(X).provenance["layout"]
    rotations = {tuple(layout[:2]): (0.1, -0.15, 0.05), tuple(layout[1:]): (0, 0.2, -0.1)}
    planted = AdjustedNoise("fake_manila", 2.5, 1.5, rotations)
    rows = random_rows(24, 3)
    found = fit_noise(MAP, rows, measure(planted, rows, shots=10**5), 10**5, "fake_manila")
    assert found.gate_strength == pytest.approx(2.5, abs=0.1)
    assert found.readout_strength == pytest.approx(1.5, abs=0.2)
    for coupler, (zz, zi, iz) in planted.rotations.items():
        # Between this map's two CX gates, a difference of ZZ and IZ nearly cancels.
        found_zz, found_zi, found_iz = found.rotations[coupler]
        np.testing.assert_allclose([found_zz + found_iz, found_zi], [zz + iz, zi], atol=0.02)
    assert rms(measure(found, X, shots=None) - measure(planted, X, shots=None)) < 0.002
    assert found.held_out_error == pytest.approx(found.shot_error, rel=0.3)
    assert found.start_error > 10 * found.held_out_error


@pytest.mark.parametrize("blocks", [(X,), (X[:5], X[5:])], ids=["gram", "cross"])
def test_the_snapshots_own_data_leave_it_as_it_is(blocks):
    measured = measure("fake_manila", *blocks)
    found = fit_noise(MAP, blocks[0], measured, 4096, "fake_manila", Y=[*blocks, None][1])
    assert found == AdjustedNoise("fake_manila")
    assert found.held_out_error == found.start_error


def test_scattered_entries_of_a_large_matrix_are_enough():
    rows = 0.3 * random_rows(200, 2)
    measured = measure(AdjustedNoise("brisbane", 3), 0.5 * rows)
    measured[np.triu(np.ones((200, 200), bool)) | (random_rows(200, 200) < 1.4)] = np.nan
    found = fit_noise(MAP, rows, measured, 4096, "brisbane", bandwidth=0.5)
    truth = measure(AdjustedNoise("brisbane", 3), X[:, :2], shots=None)
    assert rms(measure(found, X[:, :2], shots=None) - truth) < 0.005


@pytest.mark.skipif(not HARDWARE.is_dir(), reason="QKERNEL_DATA_DIR has no hardware/ counts")
@pytest.mark.parametrize(("run", "target"), [("plain", 0.03), ("twirled", 0.02)])
def test_a_quarter_of_a_real_matrix_forecasts_the_rest(run, target):
    rows = np.loadtxt(HARDWARE / "fez_rows.csv", delimiter=",", skiprows=1)
    real = np.loadtxt(HARDWARE / f"fez_counts_{run}.csv", delimiter=",") / 1024
    places = np.random.default_rng(0).permutation(np.transpose(np.triu_indices(24, 1)))
    seen, unseen = places[:69].T, places[69:].T
    measured = np.full_like(real, np.nan)
    measured[*seen] = real[*seen]
    found = fit_noise(MAP, rows, measured, shots=1024, start="fake_fez")
    error = rms((FidelityKernel(MAP, noise=found)(rows) - real)[*unseen])
    assert error < target
    assert found.held_out_error == pytest.approx(error, rel=0.4)


@pytest.mark.parametrize(
    ("measured", "cause"),
    [
        (np.full((16, 16), 300), "divide counts by the shots"),
        (np.full((16, 16), np.nan), "at least 8 measured entries"),
        (np.zeros((3, 3)), r"shape \(16, 16\)"),
    ],
)
def test_mistakes(measured, cause):
    with pytest.raises(InputError, match=cause):
        fit_noise(MAP, X, measured)


def test_the_command_takes_a_matrix_of_counts_and_its_file_forecasts(qke):
    rows = X[:, :2]
    np.savetxt("rows.csv", rows, delimiter=",", header="a,b", comments="")
    counts = 4096 * measure(AdjustedNoise("brisbane", 3), rows)
    np.fill_diagonal(counts, 4096)
    np.savetxt("counts.csv", counts, delimiter=",", fmt="%d")
    line = "fit-noise counts.csv --rows rows.csv --start brisbane --no-diagonal"
    qke(line).assert_mistake("say of how many with --shots")
    assert "held-out" in qke(f"{line} --shots 4096").out
    assert json.loads(Path("noise.json").read_text())["gate_strength"] == pytest.approx(3, abs=0.4)
    assert qke("kernel rows.csv -o K.npy --noise noise.json").status == 0
    assert rms((np.load("K.npy") - counts / 4096)[np.triu_indices(16, 1)]) < 0.01


def test_the_command_takes_a_stored_run(qke):
    table = np.column_stack([10 * X[:, :2] + 3, np.arange(16) % 2])
    np.savetxt("t.csv", table, delimiter=",", header="a,b,y", comments="")
    run = "run --data t.csv --target y --mode ideal --reps 1"
    assert qke(f"{run} --output-tag exact").status == 0
    qke("fit-noise results_exact").assert_mistake("measured on a backend")
    finished = qke(f"{run} --backend fake_manila --mitigation rescale")
    assert "at best, the calibration forecasts" in finished.out
    assert "three times as large" in Path("docs/analysis_report.md").read_text()
    found = qke("fit-noise results --json").json
    assert found["start"] == "fake_manila"
    assert found["held_out_error"] < 2 * found["shot_error"]
    qke("fit-noise results --reps 3").assert_mistake("that this run measured")


def test_a_dry_run_gives_the_best_case_beside_tripled_errors():
    device = Device("fake_manila", layout=[0, 1, 2])
    dry_run = FidelityKernel(MAP, device=device).dry_run(X)
    tripled = FidelityKernel(MAP, noise=AdjustedNoise(device.noise_source(), 3, 3))(X)
    assert dry_run.tripled_diagonal == pytest.approx(tripled.diagonal().mean())
    assert dry_run.tripled_diagonal < dry_run.predicted_diagonal - 0.2
