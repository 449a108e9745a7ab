"""What version 0.1.0 stored opens whole, and gives the results that it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qkernel import NoiseProfile

RELEASED = Path(__file__).parent / "0.1.0"
MODELS = sorted(folder.name for folder in (RELEASED / "models").iterdir())
TRANSFER = Path("results_transfer/branch-transfer")


@pytest.fixture(autouse=True)
def copy_of_the_files(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)


def released_json(name):
    return json.loads((RELEASED / name).read_bytes())


def assert_holds(found, expected, where="the result"):
    """Every released value is still there. Newer keys may stand beside them."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{where} lacks {key!r}"
            assert_holds(found[key], value, f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, value in enumerate(expected):
            assert_holds(found[index], value, f"{where}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-12), where
    else:
        assert found == expected, where


def assert_same_predictions(model):
    expected = pd.read_csv(RELEASED / "models" / model / "predictions.csv")
    assert expected["prediction"].notna().all()
    found = pd.read_csv("predictions.csv")[expected.columns]
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("tag", ["raw", "psd", "device", "transfer", "two_classes"])
def test_a_folder_matches_its_manifest(qke, tag):
    stored = [path for path in Path(f"results_{tag}").rglob("*.*") if path.stem != "MANIFEST"]
    reports = list(Path("docs").glob(f"analysis_report_{tag}.md"))
    verdict = qke(f"verify results_{tag} --json").json
    assert verdict["ok"]
    assert verdict["n_files"] == len(stored) + len(reports)


@pytest.mark.parametrize("tag", ["raw", "psd", "device"])
def test_a_run_is_analysed_again(qke, tag):
    analysis = qke(f"analyze --output-tag {tag} --json").json
    assert_holds(analysis, released_json(f"results_{tag}/comprehensive_analysis.json"))
    assert qke(f"verify results_{tag}").status == 0
    # Matrices and the device's counts stay in place, byte for byte.
    for part in released_json(f"results_{tag}/MANIFEST.json")["parts"].values():
        for name in part["files"]:
            path = Path(f"results_{tag}", name)
            assert path.read_bytes() == (RELEASED / path).read_bytes()


def test_two_runs_are_compared(qke):
    comparison = qke("diff raw psd --json").json
    assert_holds(comparison, released_json("docs/raw_vs_psd_comparison.json"))


def test_a_new_run_on_the_tag_loses_no_counts(qke):
    run = "run --data few_rows.csv --target two --features a,b,c --mode ideal --output-tag device"
    assert qke(run).status == 0
    assert qke("verify results_device").status == 0
    for name in ["train_counts_device.json", "test_counts_device.json"]:
        (kept,) = Path("results_device").rglob(name)
        assert kept.read_bytes() == (RELEASED / "results_device" / name).read_bytes()


@pytest.mark.parametrize("model", MODELS)
def test_a_model_predicts_as_it_did(qke, model):
    assert qke(f"predict models/{model} new_rows.csv --json").json["scored"] == 6
    assert_same_predictions(model)


def test_a_whole_comparison_predicts_as_it_did(qke):
    assert qke("predict results_two_classes/compare new_rows.csv").status == 0
    assert_same_predictions("two_classes")


def test_branch_transfer_counts_give_the_same_witnesses(qke):
    summary = qke(f"branch-transfer --from-counts {TRANSFER}/counts.json --json").json
    expected = released_json(TRANSFER / "summary.json")
    for key in ["kind", "noisy", "noise", "circuit"]:  # these describe the run, not its counts
        del expected[key]
    assert_holds(summary, expected)


def test_a_noise_profile_gives_the_same_kernel(qke):
    stored = released_json("noise.json")
    del stored["format_version"]
    assert NoiseProfile.from_json("noise.json") == NoiseProfile(**stored)
    assert qke("kernel new_rows.csv --features a,b --noise noise.json -o K.npy").status == 0
    np.testing.assert_allclose(np.load("K.npy"), np.load("noisy_kernel.npy"), rtol=0, atol=1e-9)
