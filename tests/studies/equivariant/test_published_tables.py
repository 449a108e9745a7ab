"""Row by row against Ugail and Howard's result tables, arXiv:2606.30688."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qkernel.equivariant import Brickwork
from qkernel.studies.equivariant import STUDIES
from qkernel.studies.equivariant.draws import stream
from qkernel.studies.equivariant.sweeps import second_moment

FOLDER = Path(os.environ.get("QKERNEL_DATA_DIR", "")) / "equivariant"
pytestmark = pytest.mark.skipif(
    not (FOLDER / "summary.csv").is_file(),
    reason="the published tables are not in $QKERNEL_DATA_DIR/equivariant",
)


@cache
def tables(study):
    return STUDIES[study](42).tables


def published(name):
    return pd.read_csv(FOLDER / f"{name}.csv")


def assert_rows(theirs, ours, columns, rounding=0.0):
    """`columns` maps their names to ours. `rounding` is for entries that should be zero."""
    assert len(theirs) == len(ours) > 0
    for their_name, our_name in columns.items():
        expected, found = theirs[their_name].to_numpy(), ours[our_name].to_numpy()
        if expected.dtype == object:
            assert list(found) == list(expected)
        else:
            floor = np.where(np.abs(expected) < rounding, rounding, 0)
            close = np.isclose(found, expected, rtol=1e-8, atol=floor, equal_nan=True)
            assert close.all(), (their_name, expected[~close], found[~close])


SETTING = {"channel": "channel", "gamma_L": "noise_depth", "gamma": "gamma"}
M2 = {"m2_mean": "m2", "m2_sem": "m2_error_as_published"}
DEFECTS = {
    "active_ell": "layer",
    "active_j": "qubit",
    "delta_coh_single_layer": "coherence_loss_one_layer",
    "delta_coh_layered": "coherence_loss_all_layers",
    "delta_sec_layered": "sector_loss",
    "delta_cov": "covariance_defect",
}
LOSS = {"D_M": "degradation", "delta_tilde": "relative_loss"}
LAW = {"alpha": "exponent_noise_depth", "beta": "exponent_lambda_coh"}
QUALITY = {"R2": "r2", "RMSE": "rmse", "AIC": "aic"}


def test_activity_maps():
    theirs, ours = published("phase0_activity_maps"), tables("activity")["activity"]
    assert_rows(theirs, ours, {"L": "depth", "ell": "layer", "j": "qubit"} | M2, rounding=1e-30)
    assert list(theirs.m2_mean > 1e-30) == list(ours.in_light_cone)


def test_main_sweep():
    ours = tables("main-sweep")["main_sweep"]
    assert_rows(published("phase1_depth_sweep"), ours, {"L": "depth"} | SETTING | M2)
    assert_rows(published("phase1_depth_sweep"), ours, DEFECTS, rounding=1e-14)


def test_baselines():
    theirs = published("phase_baselines")
    columns = {"m2_noiseless_mean": "m2_noiseless"}
    columns["m2_noiseless_sem"] = "m2_noiseless_error_as_published"
    main = theirs.teacher_seed == 42
    assert_rows(theirs[main], tables("main-sweep")["main_sweep"].drop_duplicates("depth"), columns)

    def other_hopping(row):
        model = Brickwork(np.random.default_rng(row.teacher_seed).uniform(-0.5, 0.5, (4, 8)))
        theta = stream(model, row.teacher_seed, 40, 4, 0.05).theta
        gradients = model.gradient(theta, (row.active_ell, row.active_j))
        return second_moment(gradients, 4, "m2_noiseless")

    assert_rows(
        theirs[~main], pd.DataFrame(map(other_hopping, theirs[~main].itertuples())), columns
    )


def test_extended_channels():
    theirs, ours = published("phase4_extended_channels"), tables("extended-channels")
    assert_rows(theirs, ours["extended_channels"], SETTING | M2)
    assert_rows(theirs, ours["extended_channels"], DEFECTS, rounding=1e-14)


def test_coherence_contraction():
    columns = {
        "delta_coh_finite_single_layer": "coherence_loss_one_layer",
        "delta_coh_finite_layered": "coherence_loss_all_layers",
        "lambda_coh_worst": "lambda_coh",
        "lambda_coh_typical": "lambda_coh_slowest",
        "ratio_layered_vs_lambda": "found_over_expected",
    }
    ours = tables("extended-channels")["coherence_contraction"]
    assert_rows(published("phase5_lambda_coh"), ours, SETTING | columns, rounding=1e-14)


def test_held_out_channels():
    columns = {
        "held_out": "held_out",
        "n_train": "rows",
        "n_test": "held_out_rows",
        "intercept": "intercept",
        "slope_gL": "exponent_noise_depth",
        "slope_lambda": "exponent_lambda_coh",
        "slope_L": "exponent_depth",
        "R2_train": "r2",
        "R2_test": "held_out_r2",
        "rmse_test": "held_out_rmse",
    }
    ours = tables("extended-channels")["held_out_channels"].sort_values("held_out")
    assert_rows(published("phase6_loco"), ours, columns)


def test_perturbative_regime():
    columns = {
        "m2_baseline": "m2_noiseless",
        "m2_baseline_sem": "m2_noiseless_error_as_published",
        "lambda_coh": "lambda_coh",
        "omega_eff_linear": "omega_from_loss",
        "omega_eff": "omega_from_degradation",
        "ratio_paired": "ratio",
    }
    ours = tables("perturbative")["perturbative"]
    ours = ours.assign(ratio=1 - ours.relative_loss)
    assert_rows(published("phase10_perturbative_micro"), ours, SETTING | M2 | LOSS | columns)
    columns = {"max_gL_lambda": "cutoff", "n": "rows", "intercept": "intercept", "R2": "r2"}
    laws = tables("perturbative")["perturbative_laws"]
    assert_rows(published("phase10_perturbative_fits"), laws, LAW | columns)


def test_predictors():
    columns = {name: name for name in ("infidelity", "unitarity_loss", "purity_loss", "lambda_coh")}
    columns |= {
        "D_M": "degradation",
        "diamond_norm_ub": "diamond_proxy",
        "offdiag_state_loss": "mean_coherence_loss",
        "lambda_coh_typical": "lambda_coh_slowest",
    }
    ours = tables("predictors")["predictors"]
    assert_rows(published("pooled_with_extended_metrics"), ours, SETTING | columns)


def test_predictor_rankings():
    ours = tables("predictors")["predictor_ranking"].set_index("predictors")
    names = ["γL", "γL × λ_coh", "λ_coh", "channel", "γL, λ_coh", "γL, λ_coh, depth"]
    assert_rows(published("phase9_predictor_comparison"), ours.loc[names], QUALITY)

    names = ["λ_coh", "λ_coh", "slowest λ_coh", "purity loss", "coherence loss", "unitarity loss"]
    names = [f"γL, {name}" for name in [*names, "infidelity", "diamond proxy"]] + ["γL"]
    columns = {"beta_0": "intercept", "beta_1": "exponent_1", "beta_2": "exponent_2"}
    assert_rows(published("phase16_predictor_extended"), ours.loc[names], QUALITY | columns)

    columns = {"R2": "r2", "RMSE": "rmse", "alpha_gL": "exponent_1", "beta_pred": "exponent_2"}
    names = ["γL, λ_coh", "γL, λ_coh × measured ω"]
    assert_rows(published("phase15_alignment_summary"), ours.loc[names], columns)


def test_sizes():
    columns = {
        "n": "n_qubits",
        "ell_act": "layer",
        "j_act": "qubit",
        "lambda_coh": "lambda_coh",
        "m2_zero": "m2_noiseless",
        "m2_noise": "m2",
        "D_M_low": "degradation_low_as_published",
        "D_M_high": "degradation_high_as_published",
    }
    ours = tables("sizes")["sizes"].query("n_qubits <= 10")
    assert_rows(published("phase11_n_scaling"), ours, SETTING | LOSS | columns)
    columns = {"intercept": "intercept", "gamma_n": "exponent_n_qubits", "R2": "r2", "RMSE": "rmse"}
    laws = tables("sizes")["size_laws"][:2]
    assert_rows(published("phase11_n_scaling_summary"), laws, LAW | columns)


def test_sectors_where_the_lost_seeds_do_not_matter():
    theirs, ours = (
        published("phase12_r2_sector"),
        tables("sectors")["sectors"].query("draw_set == 0"),
    )
    columns = {"r": "charge", "n": "n_qubits", "L": "depth", "lambda_coh": "lambda_coh"}
    assert_rows(theirs, ours, SETTING | columns | {"ell_act": "layer", "j_act": "qubit"})
    assert_rows(*(table.query("channel == 'amp_damp'") for table in (theirs, ours)), LOSS)


def test_open_chain():
    ours = tables("open-chain")["open_chain"]
    assert_rows(
        published("phase13_open_chain"), ours, SETTING | LOSS | {"lambda_coh": "lambda_coh"}
    )


def test_structured_noise():
    theirs = published("phase14_aniso_noise").drop_duplicates(["channel", "gamma_L"])
    ours = tables("structured-noise")["structured_noise"]
    biased = (ours.channel == "biased_pauli").to_numpy()
    assert_rows(theirs, ours, SETTING)
    assert_rows(theirs[~biased], ours[~biased], LOSS, rounding=1e-12)
    # These depend on the lost draws at second order in γ, so relatively at first order.
    misses = ours.degradation[biased].to_numpy() / theirs.D_M[biased].to_numpy() - 1
    assert (np.abs(misses) < 0.01 * ours.noise_depth[biased]).all()


def test_summary_of_laws():
    theirs = published("summary").query("not phase.str.startswith('P12')")
    laws = [tables("main-sweep")["main_sweep_law"], tables("open-chain")["open_chain_law"]]
    ours = pd.concat([*laws, tables("sizes")["size_laws"][:2]])
    assert_rows(theirs, ours, LAW | {"R2": "r2", "n": "rows"})


def test_robust_intervals():
    theirs, ours = published("phase17_robust_ci"), tables("robustness")["exponent_intervals"]
    ours = ours[ours.method.isin(["HC0", "cluster bootstrap"])]
    for name, symbol in [("alpha", "α"), ("beta", "β")]:
        columns = {f"{name}_point": "estimate", f"{name}_se": "error"}
        columns |= {f"{name}_lo95_robust_normal": "low", f"{name}_hi95_robust_normal": "high"}
        assert_rows(theirs, ours[ours.exponent == symbol], columns)


def test_mixed_effects():
    theirs, ours = published("phase17_mixed_effects"), tables("robustness")
    columns = {"R2_marginal": "marginal_r2", "R2_conditional": "conditional_r2"}
    columns |= {"intercept": "intercept", "log_likelihood": "log_likelihood"}
    assert_rows(theirs, ours["mixed_effects"], columns)
    exponents = ours["exponent_intervals"].query("method == 'mixed effects'").estimate
    assert list(exponents) == pytest.approx([*theirs.alpha_gL, *theirs.beta_lam], rel=1e-8)


def test_permutation():
    columns = {
        "R2_obs": "r2",
        "R2_null_mean": "null_mean",
        "R2_null_std": "null_deviation",
        "R2_null_p95": "null_95th_percentile",
        "R2_null_p99": "null_99th_percentile",
        "p_value_one_sided": "p_value",
    }
    assert_rows(published("phase17_permutation"), tables("robustness")["permutation"], columns)


def test_held_out_factors():
    columns = {"n_train": "rows", "n_test": "held_out_rows"}
    columns |= {"R2_test": "held_out_r2", "RMSE_test": "held_out_rmse"}
    assert_rows(published("phase17_loo"), tables("robustness")["held_out_factors"], LAW | columns)


def test_term_tests():
    theirs, ours = published("phase9_relative_degradation"), tables("robustness")["term_tests"]
    columns = {"estimate": "estimate", "std_error": "error", "p_value": "p_value"}
    assert_rows(theirs[:4], ours, columns, rounding=1e-15)
    assert_rows(theirs[4:6], ours[2:], {"estimate": "f_to_drop"})
