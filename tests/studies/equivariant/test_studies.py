"""What needs none of the published tables."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Kraus
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error, pauli_error
from statsmodels.regression.linear_model import OLS

from qkernel import InputError
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import read_manifest
from qkernel.studies.equivariant import OwnSweep, Settings, fits, run
from qkernel.studies.equivariant.draws import hashed_seed, published_model, stream
from qkernel.studies.equivariant.main_law import main_rows
from qkernel.studies.equivariant.section import check
from qkernel.studies.equivariant.sweeps import sweep


def test_a_stream_skips_the_data_rows_between_draws():
    rng, expected = np.random.default_rng(7), []
    for _ in range(3):
        expected.append(rng.uniform(-0.05, 0.05, (4, 8)))
        rng.uniform(-np.pi, np.pi, (5, 8))
    assert np.array_equal(stream(published_model(4), 7, 3, 5, 0.05).theta, expected)
    assert hashed_seed("phase11", "theta", 6, 3, 1, 0) == 842330246


AER_CHANNELS = {
    "amp_damp": amplitude_damping_error,
    "depol": lambda gamma: depolarizing_error(4 * gamma / 3, 1),
    "dephase": lambda gamma: pauli_error([("Z", gamma), ("I", 1 - gamma)]),
    "x_err": lambda gamma: pauli_error([("X", gamma), ("I", 1 - gamma)]),
}


def qiskit_readout(hopping, theta, kraus):
    n = hopping.shape[1]
    circuit = QuantumCircuit(n)
    for layer, angles in enumerate(theta):
        for q in range(n):
            circuit.rz(angles[q], q)
        for j in range(layer % 2, n, 2):
            circuit.rxx(2 * hopping[layer, j], j, (j + 1) % n)
            circuit.ryy(2 * hopping[layer, j], j, (j + 1) % n)
        for q in range(n):
            circuit.append(kraus, [q])
    chances = DensityMatrix.from_int(1, 2**n).evolve(circuit).probabilities()[2 ** np.arange(n)]
    return chances[1:].sum() - chances[0]


@pytest.mark.parametrize("channel", AER_CHANNELS)
def test_a_sweep_and_its_prediction_match_qiskit(channel):
    model = published_model(4, n_qubits=4)
    draws = stream(model, 0, 2, 1, 0.5)
    shift = np.zeros((4, 4))
    shift[2, 0] = np.pi / 2

    def log_m2(noise_depth):
        kraus = Kraus(AER_CHANNELS[channel](noise_depth / 4)).to_instruction()
        up = [qiskit_readout(model.hopping, theta + shift, kraus) for theta in draws.theta]
        down = [qiskit_readout(model.hopping, theta - shift, kraus) for theta in draws.theta]
        return np.log(np.mean(np.subtract(up, down) ** 2))

    (row,) = sweep(model, draws, (2, 0), [channel], [0.3]).itertuples()
    noiseless = log_m2(0)
    assert row.degradation == pytest.approx(noiseless - log_m2(0.3), rel=1e-9)
    slope = (noiseless - log_m2(1e-5)) / 1e-5
    assert row.predicted_degradation == pytest.approx(0.3 * slope, rel=1e-4)


def test_the_generator_predicts_the_main_sweep_better_than_the_published_law():
    table = main_rows()
    measured = np.log(table.degradation)
    unexplained = np.mean((measured - np.log(table.predicted_degradation)) ** 2) / np.var(measured)
    assert fits.prediction_r2(table) == pytest.approx(1 - unexplained)
    published = 0.9789286969  # from the paper's result tables
    assert fits.power_law(table)["r2"] == pytest.approx(published, abs=1e-9)
    assert unexplained < (1 - published) / 10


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
    passed = [check("β", "0.964", value)["passed"] for value in (0.9636, 0.9646, np.nan)]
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
    with pytest.raises(InputError, match=cause):
        run(settings)


def test_experiment(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "experiments/equivariant.py"))
    pairs = re.findall(r"D_M (\S+), predicted (\S+)", capsys.readouterr().out)
    measured, predicted = np.array(pairs, float).T
    assert len(pairs) == 6
    np.testing.assert_allclose(measured, predicted, rtol=0.02)
