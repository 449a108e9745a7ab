"""What needs none of the published tables."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.regression.linear_model import OLS

from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import read_manifest
from qkernel.studies.equivariant import OwnSweep, Settings, fits, run
from qkernel.studies.equivariant.draws import hashed_seed, published_model, stream
from qkernel.studies.equivariant.main_law import main_rows
from qkernel.studies.equivariant.section import check


def test_a_stream_skips_the_data_rows_between_draws():
    rng, expected = np.random.default_rng(7), []
    for _ in range(3):
        expected.append(rng.uniform(-0.05, 0.05, (4, 8)))
        rng.uniform(-np.pi, np.pi, (5, 8))
    assert np.array_equal(stream(published_model(4), 7, 3, 5, 0.05).theta, expected)
    assert hashed_seed("phase11", "theta", 6, 3, 1, 0) == 842330246


def test_the_generator_predicts_the_main_sweep_better_than_the_fitted_law():
    table = main_rows()
    assert fits.prediction_r2(table) == pytest.approx(0.99966, abs=5e-6)
    assert fits.power_law(table)["r2"] == pytest.approx(0.9789286969, abs=1e-9)


def test_power_laws_match_statsmodels_and_skip_rows_without_a_logarithm():
    values = np.random.default_rng(0).uniform(0.1, 2, (20, 3))
    table = pd.DataFrame(values, columns=["degradation", *fits.MAIN_LAW])
    table.loc[:3, "degradation"] = [-1, 1e-15, np.inf, np.nan]
    table.loc[4, "lambda_coh"] = 0
    logs = np.log(values[5:])
    fit, law = OLS(logs[:, 0], np.c_[np.ones(15), logs[:, 1:]]).fit(), fits.power_law(table)
    found = [law[key] for key in ("intercept", "exponent_noise_depth", "exponent_lambda_coh", "r2")]
    assert found == pytest.approx([*fit.params, fit.rsquared])


def test_a_check_passes_only_at_the_published_digits():
    passed = [check("β", "0.964", value).passed for value in (0.9636, 0.9646, np.nan)]
    assert passed == [True, False, False]


def test_own_sweep_takes_arrays_and_records_what_a_channel_does(tmp_path):
    def stored(strength):
        def flips(gamma):
            chance = strength * gamma
            return [np.sqrt(1 - chance) * np.eye(2), np.sqrt(chance) * np.diag([1, -1])]

        own = OwnSweep(
            depths=range(3, 4), channels={"flips": flips}, noise_depths=np.geomspace(1e-5, 1e-3, 3)
        )
        folders = OutputFolders(tmp_path, f"strength{strength}", "equivariant")
        summary = run(Settings(studies=(), own=own), folders).summary["studies"]["own-sweep"]
        assert summary["power_law"]["exponent_noise_depth"] == pytest.approx(1, abs=1e-3)
        assert "exponent_lambda_coh" not in summary["power_law"]
        return read_manifest(folders.results)

    one, other = stored(1), stored(2)
    assert one.settings == other.settings
    assert one.data_hash != other.data_hash


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (Settings(studies=()), "nothing to run"),
        (Settings(studies=["size"]), "one of activity"),
        (Settings(own=OwnSweep(channels="depol")), "channels must list"),
        (Settings(own=OwnSweep(channels=[abs])), "needs a label"),
    ],
)
def test_mistakes_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        run(settings)


def test_experiment(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "experiments/equivariant.py"))
    pairs = re.findall(r"D_M (\S+), predicted (\S+)", capsys.readouterr().out)
    measured, predicted = np.array(pairs, float).T
    assert len(pairs) == 6
    np.testing.assert_allclose(measured, predicted, rtol=0.02)
