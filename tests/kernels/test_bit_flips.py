import numpy as np
import pytest
from oracles import assert_close, random_rows
from qiskit.quantum_info import Statevector
from qiskit_aer.noise import NoiseModel, ReadoutError
from scipy.stats import binom, poisson_binom
from sklearn.exceptions import NotFittedError

from qkernel import (
    AngleMap,
    CovariantMap,
    Device,
    FidelityKernel,
    InputError,
    Mitigation,
    QuantumSVC,
    ZZMap,
)
from qkernel.measuring.hamming import AtMost, share_of_zeros

pytestmark = pytest.mark.filterwarnings("ignore::qkernel.ShotNoiseWarning")

MAP = ZZMap(1, "circular")
X, Y = 0.2 * random_rows(5, 4), 0.2 * random_rows(3, 4, seed=1)
KINDS = [{"bit_flips": 1}, {"bit_flips": 2}, {"local": True}]


def qiskit_weights(X, Y):
    circuit = MAP.build(4)
    ones = np.bitwise_count(np.arange(16))

    def weights(x, y):
        pair = circuit.assign_parameters(x).compose(circuit.assign_parameters(y).inverse())
        return np.bincount(ones, Statevector(pair).probabilities())

    return np.array([[weights(x, y) for y in Y] for x in X])


def by_weight(kind, n_bits=4):
    ones = np.arange(n_bits + 1)
    return 1 - ones / n_bits if "local" in kind else ones <= kind["bit_flips"]


def misreading(rate):
    model = NoiseModel(["rz", "sx", "cz"])
    model.add_all_qubit_readout_error(ReadoutError([[1 - rate, rate], [rate, 1 - rate]]))
    return model


@pytest.mark.parametrize("n_bits", [1, 2, 9, 24, 25, 156])
@pytest.mark.parametrize("functions", [AtMost(0), AtMost(1), AtMost(8), AtMost(30), share_of_zeros])
def test_the_products_add_up_to_the_function_of_the_weight(n_bits, functions):
    (function,) = functions(n_bits)
    rng = np.random.default_rng(0)
    bits = rng.permuted(np.tri(n_bits + 1, n_bits, -1), axis=1)
    assert_close(function.of_marginals(bits), function.by_weight, 1e-8)


@pytest.mark.parametrize("engine", ["auto", "density", "mps", "network"])
def test_exact_weights_agree_with_qiskit(engine):
    expected = qiskit_weights(Y, X)
    assert_close(FidelityKernel(MAP, engine=engine).hamming_weights(Y, X), expected)
    for kind in KINDS:
        assert_close(FidelityKernel(MAP, engine=engine, **kind)(Y, X), expected @ by_weight(kind))


@pytest.mark.parametrize("engine", ["density", "network"])
def test_a_gram_matrix_mirrors_its_upper_triangle(engine):
    upper = np.triu_indices(5)
    weights = FidelityKernel(MAP, engine=engine).hamming_weights(X)
    assert_close(weights[upper], qiskit_weights(X, X)[upper])
    assert np.array_equal(weights, weights.swapaxes(0, 1))
    assert_close(FidelityKernel(MAP, engine=engine, bit_flips=1)(X), weights[..., :2].sum(axis=2))


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_noisy_engines_agree_with_aers_shots(kind):
    noisy = FidelityKernel(MAP, noise="brisbane", **kind)
    expected = noisy(Y[:1], X[:2])
    for engine in ("mps", "network"):
        assert_close(noisy.set_params(engine=engine)(Y[:1], X[:2]), expected)
    estimate = noisy.set_params(engine="aer", shots=1000, random_state=0).estimate(Y[:1], X[:2])
    assert (np.abs(estimate.values - expected) < 4 * estimate.stderr).all()


@pytest.mark.parametrize("bit_flips", [1, 5])
def test_readout_error_alone_gives_the_binomial_on_a_whole_chip(bit_flips):
    kernel = FidelityKernel(CovariantMap("fake_fez"), noise=misreading(0.02), bit_flips=bit_flips)
    assert_close(kernel(random_rows(1, 308)), binom.cdf(bit_flips, 154, 0.02), 1e-8)


def test_belief_propagation_counts_ones_on_a_whole_chip():
    """Between graph states, rotations about Z flip each qubit independently."""
    rows = np.zeros((7, 308))
    rows[:, 1::2] = 0.15 * random_rows(7, 154)
    flips = 0.02 + 0.96 * np.sin(rows[:, None, 1::2] - rows[:, 1::2]) ** 2
    kernel = FidelityKernel(CovariantMap("fake_fez"), noise=misreading(0.02), bit_flips=8)
    estimate = kernel.estimate(rows)
    assert estimate.provenance["belief_propagation"]["used"]
    assert_close(estimate.values, poisson_binom.cdf(8, flips), 1e-6)


def test_wide_weights_are_those_of_independent_qubits():
    rows = random_rows(3, 40)
    flips = np.sin((rows[:, None] - rows) / 2) ** 2
    expected = np.stack([poisson_binom.pmf(k, flips) for k in range(41)], axis=-1)
    assert_close(FidelityKernel(AngleMap()).hamming_weights(rows), expected)
    assert_close(FidelityKernel(AngleMap(), local=True)(rows), 1 - flips.mean(axis=2))


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[2]], ids=str)
@pytest.mark.parametrize("mitigation", [None, "readout"])
def test_shots_are_unbiased_with_true_error_bars(kind, mitigation):
    settings = {"noise": misreading(0.05), "mitigation": mitigation, **kind}
    expected = FidelityKernel(MAP, **settings)(Y, X)
    if mitigation:
        assert_close(expected, qiskit_weights(Y, X) @ by_weight(kind))
    sampled = FidelityKernel(MAP, shots=400, **settings)
    runs = [sampled.set_params(random_state=seed).estimate(Y, X) for seed in range(40)]
    scores = np.array([(run.values - expected) / run.stderr for run in runs])
    assert abs(scores.mean()) < 0.2 and scores.std() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("mitigation", ["readout+zne", Mitigation("pec", True)], ids=str)
def test_mitigation_brings_it_closer(mitigation):
    def error(**settings):
        return np.abs(FidelityKernel(MAP, bit_flips=1, **settings)(Y, X) - ideal).mean()

    ideal = FidelityKernel(MAP, bit_flips=1)(Y, X)
    assert error(noise="brisbane", mitigation=mitigation) < error(noise="brisbane") / 2


def test_shots_leave_a_certain_entry_as_it_is():
    assert_close(FidelityKernel(MAP, local=True, shots=100)(X).diagonal(), 1)


def test_rescaling_takes_the_value_of_random_bits_as_its_floor():
    noisy = FidelityKernel(MAP, bit_flips=1, noise="brisbane")
    floor = binom.cdf(1, 4, 0.5)
    signal = noisy(X) - floor
    own = np.sqrt(signal.diagonal())
    expected = floor + (1 - floor) * signal / np.outer(own, own)
    assert_close(noisy.set_params(mitigation="rescale")(X), expected)


def test_on_a_device_every_number_of_flips_shares_the_circuits(tmp_path):
    device = Device("fake_manila", journal=tmp_path / "journal.sqlite")
    kernel = FidelityKernel(MAP, device=device, shots=2000, random_state=0)
    weights = kernel.hamming_weights(Y, X)
    assert_close(
        weights, FidelityKernel(MAP, noise=device.noise_source()).hamming_weights(Y, X), 0.05
    )
    for kind in KINDS:
        tolerant = FidelityKernel(MAP, device=device, shots=2000, random_state=0, **kind)
        assert tolerant.dry_run(Y, X).cost.circuits == 0
        assert_close(tolerant(Y, X), weights @ by_weight(kind))
    corrected = tolerant.set_params(mitigation="readout")
    simulated = FidelityKernel(MAP, local=True, noise=device.noise_source(), mitigation="readout")
    assert_close(corrected(Y, X), simulated(Y, X), 0.03)


def test_auto_takes_the_flips_that_the_diagonal_needs():
    rows = random_rows(6, 60)
    kernel = FidelityKernel(AngleMap(), noise=misreading(0.05), bit_flips="auto")
    with pytest.raises(NotFittedError):
        kernel(rows)
    assert kernel.fit(rows).bit_flips_ == binom.ppf(0.9, 60, 0.05) == 5
    assert kernel.estimate(rows).provenance["bit_flips"] == 5
    assert kernel.set_params(noise=None).fit(rows).bit_flips_ == 0
    assert FidelityKernel(noise="brisbane", bit_flips="auto").fit(X).bit_flips_ == 0


def test_auto_sends_nothing_for_a_dry_run(ibm):
    kernel = FidelityKernel(MAP, device=Device("ibm_fez"), bit_flips="auto").fit(X)
    assert kernel.dry_run(X).cost.circuits == 15
    assert not ibm.jobs


def test_an_estimator_repairs_the_indefinite_matrix():
    rows = random_rows(40, 4)
    kernel = FidelityKernel(MAP, bandwidth=1.0, bit_flips=1)
    assert np.linalg.eigvalsh(kernel(rows))[0] < -0.1
    model = QuantumSVC(kernel, scale=False).fit(rows, rows[:, 0] > 0)
    assert np.linalg.eigvalsh(model.repair_.matrix)[0] > -1e-9
    assert QuantumSVC(kernel, psd=False).fit(rows, rows[:, 0] > 0).repair_ is None


@pytest.mark.parametrize(
    ("settings", "width", "cause"),
    [
        ({"bit_flips": -1}, 4, "bit_flips"),
        ({"bit_flips": 1.5}, 4, "bit_flips"),
        ({"bit_flips": "all"}, 4, "a count or 'auto'"),
        ({"bit_flips": 4}, 4, "every entry is 1"),
        ({"bit_flips": 1, "local": True}, 4, "only one of them"),
        ({"bit_flips": 1, "engine": "statevector"}, 4, "only the chance of all zeros"),
        ({"bit_flips": 1, "engine": "mps"}, 40, "use engine auto or network"),
    ],
)
def test_mistakes_are_refused_at_fit(settings, width, cause):
    with pytest.raises(InputError, match=cause):
        FidelityKernel(AngleMap(), **settings).fit(np.ones((2, width)))
