"""Bias and coverage, by repeating a sampled kernel against its exact value."""

import numpy as np
import pytest
from oracles import assert_close, random_rows

from qkernel import AngleMap, FidelityKernel, Mitigation, ProjectedKernel, ZZMap

pytestmark = pytest.mark.filterwarnings("ignore::qkernel.ShotNoiseWarning")


def repeat(kernel, rows, shots, n_runs):
    """The true entries above the diagonal, and each run's values and standard errors."""
    above = np.triu_indices(len(rows), 1)
    truth = kernel.set_params(shots=None)(rows)[above]
    runs = [kernel.set_params(shots=shots, random_state=s).estimate(rows) for s in range(n_runs)]
    values = np.array([run.values[above] for run in runs])
    return truth, values, np.array([run.stderr[above] for run in runs])


def coverage(truth, values, errors, axis=None):
    return np.mean(np.abs(values - truth) <= 1.96 * errors, axis=axis)


@pytest.mark.parametrize("mitigation", [None, "readout", "rescale"])
def test_fidelity_intervals_cover_at_any_count(mitigation):
    chances = np.array([0, 0.002, 0.01, 0.02, 0.03, 0.045, 0.1, 0.5, 0.97, 0.999])
    rows = 2 * np.arccos(np.sqrt(chances))[:, None]
    noise = "brisbane" if mitigation else None
    kernel = FidelityKernel(AngleMap(), noise=noise, mitigation=mitigation, random_state=0)
    truth = kernel(rows, [[0.0]])
    found = kernel.set_params(shots=100).estimate(rows, 1e-9 * random_rows(4000, 1))
    assert found.stderr.min() > 0
    assert coverage(truth, found.values, found.stderr, axis=1).min() > 0.92


@pytest.mark.parametrize("mitigation", ["zne", Mitigation("pec", samples=16)], ids=str)
def test_no_count_in_any_circuit_is_not_certainty(mitigation):
    kernel = FidelityKernel(AngleMap(), noise="brisbane", mitigation=mitigation, shots=64)
    estimate = kernel.estimate(np.zeros((1, 5)), np.full((1, 5), np.pi))
    assert estimate.values == 0
    assert 0.5 / 64 < estimate.stderr < 3 / 64


@pytest.mark.parametrize(
    ("feature_map", "width", "shots", "settings"),
    [
        (ZZMap(2, "linear"), 100, 1024, {}),
        (AngleMap(), 30, 256, {}),
        (ZZMap(), 4, 1024, {}),
        (ZZMap(), 2, 1024, {}),
        (ZZMap(), 3, 500, {"noise": "brisbane", "mitigation": "readout"}),
        (ZZMap(1), 3, 2000, {"noise": "brisbane", "mitigation": "readout+zne"}),
    ],
)
def test_the_projected_kernel_is_unbiased_and_covers(feature_map, width, shots, settings):
    rows = random_rows(8, width)
    bandwidth = ProjectedKernel(feature_map, bandwidth="auto").fit(rows).bandwidth_
    kernel = ProjectedKernel(feature_map, bandwidth=bandwidth, **settings)
    truth, values, errors = repeat(kernel, rows, shots, n_runs=200 if width < 100 else 80)
    error_of_mean = values.mean(axis=1).std() / np.sqrt(len(values))
    assert abs(values.mean() - truth.mean()) < 3 * error_of_mean < 0.015
    assert 0.9 < coverage(truth, values, errors) < 0.98


def test_raw_values_keep_the_plain_estimate_and_copies_are_at_no_distance():
    rows = random_rows(4, 20)[[0, 1, 2, 3, 0]]
    kernel = ProjectedKernel(AngleMap(), bandwidth=0.1, shots=200, random_state=0)
    features = kernel.expectations(rows).reshape(5, -1)
    estimate = kernel.estimate(rows)
    assert_close(estimate.raw_values, np.exp(-3 * ((features[:, None] - features) ** 2).sum(2)))
    assert estimate.values[0, 4] == estimate.values[2, 2] == 1
    assert_close(kernel(rows[:2], rows), estimate.values[:2])
