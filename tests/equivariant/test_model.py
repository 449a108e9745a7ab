import pickle

import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix, Kraus, SuperOp, random_quantum_channel

from qkernel import InputError
from qkernel.equivariant import CHANNELS, Brickwork
from qkernel.equivariant.channels import noise_layer
from qkernel.equivariant.coherence import coherence_rates
from qkernel.equivariant.sector import whole_sector
from qkernel.studies.equivariant import diagnostics


def case(depth=3, n=8, draws=20, seed=0, **options):
    rng = np.random.default_rng(seed)
    model = Brickwork(rng.uniform(-0.5, 0.5, (depth, n)), **options)
    return model, rng.uniform(-0.5, 0.5, (draws, depth, n))


def sometimes(kraus):
    """These operators with probability γ."""
    return lambda g: [np.sqrt(1 - g) * np.eye(len(kraus[0])), *(np.sqrt(g) * k for k in kraus)]


def random_kraus(side, seed):
    return Kraus(random_quantum_channel(side, seed=seed)).data


@pytest.mark.parametrize("n", [8, 100])
def test_degradation_has_its_closed_forms(n):
    model, theta = case(n=n)
    first, second = 0.02 * 0.5, 0.02 * (0.5 + 1 / (n - 1))
    for channel, expected in {
        "amp_damp": -6 * np.log(0.98),
        "dephase": -8 * np.log(0.96),
        "inhom_dephase": -4 * np.log((1 - 2 * first) * (1 - 2 * second)),
        "coh_overrot": 0,
        "corr_dephase": 0,
    }.items():
        found = model.degradation(theta, (1, 0), channel, 0.02)
        assert found == pytest.approx((expected, 0), abs=1e-12)
    model, theta = case(depth=2, n=n, charge=3, input_state="delocalised", draws=2)
    found = model.degradation(theta, (0, 0), "amp_damp", 0.02, x=theta[:, 0])
    assert found.value == pytest.approx(-12 * np.log(0.98), abs=1e-12)


def test_errors_match_the_scatter_between_sets_of_draws():
    model, theta = case(depth=5, draws=40_000)
    sets = np.split(theta, 200)
    for estimate in (model.second_moment, model.degradation):
        values, errors = np.transpose([estimate(one, (3, 1), "dephase", 0.05) for one in sets])
        assert errors.mean() == pytest.approx(values.std(), rel=0.15)


def test_one_draw_has_no_error_and_a_dead_gradient_is_infinitely_degraded():
    model, theta = case()
    assert np.isnan(model.second_moment(theta[:1], (1, 0)).error)
    assert model.degradation(theta, (1, 0), "amp_damp", 1).value == np.inf


def test_data_angles_matter_only_for_the_delocalised_input():
    for input_state, matters in [("localised", False), ("delocalised", True)]:
        model, theta = case(charge=2, input_state=input_state)
        before = theta.copy()
        assert np.allclose(model.readout(theta, x=np.arange(8)), model.readout(theta)) != matters
        assert np.array_equal(theta, before)


@pytest.mark.parametrize("seed", range(30))
def test_activity_fills_the_light_cone_and_nothing_else(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([6, 8, 10, 12])
    model, theta = case(
        rng.integers(1, 7),
        n,
        seed=seed,
        charge=rng.integers(1, 4),
        topology=str(rng.choice(["ring", "open"])),
        input_state=str(rng.choice(["localised", "localised", "delocalised"])),
    )
    activity = model.activity_map(theta)
    assert np.array_equal(activity > 1e-26, model.light_cone())
    position = np.unravel_index(activity.argmax(), activity.shape)
    expected = model.gradient(theta[:2], position, engine="cones" if model.depth < 5 else "block")
    np.testing.assert_allclose(model.gradients(theta[:2])[:, *position], expected, atol=1e-12)


def test_a_sector_beyond_the_block_still_has_an_activity_map_and_a_visible_rate():
    model, theta = case(depth=2, n=1000, draws=3, charge=3, input_state="delocalised")
    assert np.array_equal(model.activity_map(theta) > 1e-26, model.light_cone())
    position = model.active_position(theta)
    assert model.visible_rate(theta, position, "amp_damp") == pytest.approx(3, rel=1e-8)
    assert model.visible_rate(theta, position, "x_err") == pytest.approx(1000, rel=1e-8)


def test_degradation_survives_squares_that_underflow():
    model, theta = case(depth=200, n=4, draws=2)
    found = model.degradation(theta, (100, 0), "amp_damp", 0.9)
    assert found.value == pytest.approx(-400 * np.log(0.1))


def test_ties_go_to_the_first_position():
    model, theta = case()
    activity = model.activity_map(theta)
    assert activity[model.light_cone()] == pytest.approx([activity.max()] * 4, rel=1e-10)
    assert model.active_position(theta) == (1, 0)


OWN = [sometimes(random_kraus(2, 0)), sometimes(random_kraus(4, 1))]


@pytest.mark.parametrize("channel", [*CHANNELS, *OWN])
@pytest.mark.parametrize(("depth", "charge"), [(4, 1), (5, 1), (3, 2)])
def test_visible_rate_is_the_slope_of_the_degradation(channel, depth, charge):
    input_state = "localised" if charge == 1 else "delocalised"
    model, theta = case(depth, 6, draws=5, charge=charge, input_state=input_state)
    position = model.active_position(theta)
    slope = model.degradation(theta, position, channel, 1e-7).value / (2e-7 * depth)
    assert model.visible_rate(theta, position, channel) == pytest.approx(slope, rel=1e-5, abs=1e-6)


def test_visible_rate_feels_coherent_errors_that_differ_between_qubits():
    model, theta = case(depth=4)

    def detuning(gamma):
        return [[np.diag([1, np.exp(1j * gamma * q**2)])] for q in range(8)]

    slope = model.degradation(theta, (2, 0), detuning, 1e-9).value / 8e-9
    assert abs(slope) > 0.1
    assert model.visible_rate(theta, (2, 0), detuning) == pytest.approx(slope, rel=1e-4)
    assert model.coherence_rate(detuning) == 0


def test_rates_at_depth_three():
    model, theta = case(n=100)
    for channel, rate in [("x_err", 100), ("dephase", 8 / 3), ("depol", 200 / 3 + 8 / 9)]:
        assert model.visible_rate(theta, (1, 0), channel) == pytest.approx(rate, rel=1e-9)
    assert model.alignment(theta, (1, 0), "dephase") == pytest.approx(8 / 3 / 3.996)
    assert model.alignment(theta, (1, 0), "corr_dephase") == 0


def whole_layer(places):
    total = SuperOp(Kraus(list(places[0])))
    for operators in places[1:]:
        total = total.expand(Kraus(list(operators)))
    return total


@pytest.mark.parametrize(
    ("n", "charge", "side", "alike"),
    [(4, 1, 2, True), (5, 2, 2, True), (5, 4, 2, True), (4, 2, 2, False), (4, 2, 4, True)],
)
def test_coherence_rates_match_qiskits_superoperator(n, charge, side, alike):
    def channel(gamma):
        seeds = range(n // (side // 2))
        return [sometimes(random_kraus(side, 0 if alike else seed))(gamma) for seed in seeds]

    states = whole_sector(n, charge).states
    entries = [a + b * 2**n for a in states for b in states if a != b]
    values = np.linalg.svdvals(whole_layer(channel(1e-3)).data[np.ix_(entries, entries)])
    expected = (1 - values[[-1, 0]]) / 1e-3
    assert coherence_rates(channel, n, charge) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("n", "charge"), [(12, 1), (7, 2), (6, 3)])
def test_symmetry_loses_no_extreme_coherence_rate(n, charge):
    channel, sector = sometimes(random_kraus(2, n)), whole_sector(n, charge)
    kept = ~np.eye(len(sector), dtype=bool).ravel()
    values = np.linalg.svdvals(sector.transfer(noise_layer(channel, 1e-3, n))[kept][:, kept])
    expected = (1 - values[[-1, 0]]) / 1e-3
    assert coherence_rates(channel, n, charge) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("channel", "expected"),
    [
        ("dephase", (3.996, 3.996)),
        ("inhom_dephase", (5.7061, 2.2844)),
        ("site_amp_damp", (1.4286, 0.5714)),
        ("biased_pauli", (7.1776, 7.1773)),
        ("corr_dephase", (3.996, 0)),
        ("coh_diss_mix", (1, 1)),
    ],
)
def test_coherence_rates_of_structured_noise(channel, expected):
    assert coherence_rates(channel, 8, 1) == pytest.approx(expected, abs=5e-5)


def test_probe_diagnostics_match_whole_matrices():
    kraus, sector = random_kraus(2, 3), whole_sector(4, 2)
    noise, (probe,) = noise_layer(lambda _: kraus, 0, 4), diagnostics.probes(1, 6)
    before = np.zeros((16, 16), complex)
    before[np.ix_(sector.states, sector.states)] = probe
    after = DensityMatrix(before).evolve(whole_layer([kraus] * 4))
    off = [np.linalg.norm(m - np.diag(m.diagonal())) for m in (before, after.data)]
    assert diagnostics.purity_loss(noise, sector, probe[None]) == pytest.approx(1 - after.purity())
    loss = diagnostics.coherence_loss(noise, sector, probe[None])
    assert loss == pytest.approx(1 - off[1] / off[0])


def test_a_model_keeps_its_own_angles_and_pickles():
    hopping, theta = np.full((3, 4), 0.3), case(n=4)[1]
    model = Brickwork(hopping)
    expected = Brickwork(hopping).readout(theta)
    hopping[:] = 0
    assert np.array_equal(model.readout(theta), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).readout(theta), expected)


MODEL, THETA = case()


def with_channel(channel, gamma=0.1):
    return lambda: MODEL.gradient(THETA, (1, 0), channel, gamma)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: Brickwork(np.ones((3, 7))), "a ring needs an even number of qubits, got 7"),
        (lambda: Brickwork(np.ones(8)), r"shape \(depth, qubits\)"),
        (lambda: Brickwork([[1, np.nan]]), "hopping must be finite"),
        (lambda: Brickwork([[1, 1j]]), "real numbers"),
        (lambda: Brickwork(np.ones((3, 8)), 8), "charge on 8 qubits must be at most 7"),
        (lambda: Brickwork(np.ones((3, 8)), topology="line"), "ring, open"),
        (lambda: MODEL.readout(THETA[0]), r"shape \(draws, 3, 8\)"),
        (lambda: MODEL.readout(THETA[:0]), "at least one draw"),
        (lambda: MODEL.readout(THETA, x=np.ones(3)), "x must have shape"),
        (lambda: MODEL.readout(THETA, engine="fast"), "auto, block, cones, dense"),
        (lambda: MODEL.gradient(THETA, (3, 0)), "layer must be at most 2"),
        (lambda: MODEL.gradient(THETA, (0, -1)), "qubit must be a whole number"),
        (lambda: MODEL.gradient(THETA, 1), r"position must be \(layer, qubit\)"),
        (with_channel("damping"), "one of amp_damp"),
        (with_channel(None), "needs a channel"),
        (with_channel("depol", -0.1), "at least 0"),
        (with_channel("site_amp_damp", 0.7), "from 0 to 0.666667"),
        (with_channel([np.eye(2)]), "a function from gamma"),
        (with_channel(lambda g: [np.eye(2), g * np.eye(2)]), "do not preserve trace.*0.01"),
        (with_channel(lambda g: [np.eye(2) * np.nan]), "not finite"),
        (with_channel(lambda g: [np.eye(3)]), r"shape \(3, 3\)"),
        (with_channel(lambda g: np.eye(2)), "list of 2 × 2"),
        (with_channel(lambda g: [np.eye(2), np.eye(4)]), "list of 2 × 2"),
        (with_channel(lambda g: None), "NoneType"),
        (with_channel(lambda g: [[np.eye(2)]] * 3), "3 lists of Kraus operators for 8 qubits"),
        (lambda: case(n=5, topology="open")[0].engine_for("corr_dephase"), "on pairs"),
        (lambda: MODEL.degradation(THETA, (2, 5), "depol", 0.1), "nothing to degrade"),
        (lambda: MODEL.visible_rate(THETA, (0, 0), "depol"), "nothing to degrade"),
        (lambda: case(depth=2)[0].active_position(THETA[:, :2]), "use a deeper circuit"),
        (lambda: MODEL.alignment(THETA, (1, 0), "coh_overrot"), "λ_coh is 0"),
        (lambda: case(n=100, charge=9)[0].coherence_rate("depol"), "out of reach"),
        (
            lambda: MODEL.visible_rate(THETA, (1, 0), lambda g: [np.diag([1, -1])]),
            "does nothing at gamma=0",
        ),
        (
            lambda: MODEL.visible_rate(THETA, (1, 0), lambda g: [np.diag([1, 1j ** (g**0.5)])]),
            "not smooth",
        ),
        (
            lambda: MODEL.visible_rate(THETA, (1, 0), lambda g: [np.eye(4 if g else 2)]),
            "one size at every gamma",
        ),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(InputError, match=cause):
        mistake()
