"""The dense engine against Qiskit, and the fast engines against the dense one."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Kraus, random_quantum_channel

from qkernel import InputError
from qkernel.equivariant import CHANNELS, Brickwork, engines

I, X, Y, Z = np.eye(2), np.eye(2)[::-1], np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])  # noqa: E741


def pauli(x, y, z):
    return [np.sqrt(1 - x - y - z) * I, np.sqrt(x) * X, np.sqrt(y) * Y, np.sqrt(z) * Z]


def damping(rate):
    return [np.diag([1, np.sqrt(1 - rate)]), np.array([[0, np.sqrt(rate)], [0, 0]])]


def turn(axis, angle):
    return np.cos(angle / 2) * np.eye(len(axis)) - 1j * np.sin(angle / 2) * axis


def written_out(name, gamma, n):
    """Each qubit's or pair's Kraus operators, without the library's catalogue."""
    rates = [gamma * (0.5 + q / (n - 1)) for q in range(n)]
    return {
        "amp_damp": [damping(gamma)] * n,
        "depol": [pauli(gamma / 3, gamma / 3, gamma / 3)] * n,
        "dephase": [pauli(0, 0, gamma)] * n,
        "x_err": [pauli(gamma, 0, 0)] * n,
        "gen_amp_damp": [[m for k in damping(gamma) for m in (0.7**0.5 * k, 0.3**0.5 * X @ k @ X)]]
        * n,
        "coh_overrot": [[turn(Z, gamma)]] * n,
        "inhom_dephase": [pauli(0, 0, rate) for rate in rates],
        "site_amp_damp": [damping(rate) for rate in rates],
        "biased_pauli": [pauli(0.6 * gamma, 0.2 * gamma, 0.2 * gamma)] * n,
        "corr_dephase": [[(1 - gamma) ** 0.5 * np.eye(4), gamma**0.5 * np.kron(Z, Z)]] * (n // 2),
        "coh_diss_mix": [[k @ turn(Z, gamma / 2) for k in damping(gamma)]] * n,
    }[name]


def qiskit_readout(model, theta, x, places):
    n = model.n_qubits
    in_sector = np.bitwise_count(np.arange(2**n)) == model.charge
    localised = np.arange(2**n) == 2**model.charge - 1
    start = localised if model.input_state == "localised" else in_sector
    circuit = QuantumCircuit(n)
    for q in range(n):
        circuit.rz(x[q], q)
    for layer, angles in enumerate(theta):
        for q in range(n):
            circuit.rz(angles[q], q)
        for j in range(layer % 2, n - (model.topology == "open"), 2):
            circuit.rxx(2 * model.hopping[layer, j], j, (j + 1) % n)
            circuit.ryy(2 * model.hopping[layer, j], j, (j + 1) % n)
        for qubits, operators in zip(np.split(np.arange(n), len(places)), places, strict=True):
            circuit.append(Kraus(list(operators)), qubits.tolist())
    chances = DensityMatrix(start / np.sqrt(start.sum())).evolve(circuit).data.diagonal().real
    return chances @ (in_sector * (-1) ** np.arange(2**n))


def random_case(rng, n, depth=None, charge=None):
    depth = depth or rng.integers(1, 7)
    model = Brickwork(
        rng.uniform(-1, 1, (depth, n)),
        charge or rng.integers(1, n),
        "open" if n % 2 else str(rng.choice(["ring", "open"])),
        str(rng.choice(["localised", "delocalised"])),
    )
    return model, rng.uniform(-3, 3, (2, depth, n)), rng.uniform(-3, 3, (2, n))


def some_position(rng, model):
    """Mostly where the gradient is not zero."""
    cone = model.light_cone()
    return tuple(rng.choice(np.argwhere(cone | (not cone.any() or rng.random() < 0.2))))


def assert_dense_matches_qiskit(rng, n, channel, places):
    model, theta, x = random_case(rng, n, depth=rng.integers(3, 5))
    position, shift = some_position(rng, model), np.zeros(model.hopping.shape)
    shift[position] = np.pi / 2
    at, up, down = (qiskit_readout(model, theta[1] + k * shift, x[1], places) for k in (0, 1, -1))
    options = {"x": x, "engine": "dense"}
    assert model.readout(theta, channel, 0.1, **options)[1] == pytest.approx(at, abs=1e-12)
    gradient = model.gradient(theta, position, channel, 0.1, **options)[1]
    assert gradient == pytest.approx((up - down) / 2, abs=1e-12)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(CHANNELS)))
def test_dense_engine_matches_qiskit_on_named_channels(seed, name):
    assert_dense_matches_qiskit(np.random.default_rng(seed), 4, name, written_out(name, 0.1, 4))


@pytest.mark.parametrize(("n", "width"), [(2, 1), (2, 2), (3, 1), (4, 1), (4, 2), (5, 1), (6, 2)])
def test_dense_engine_matches_qiskit_on_arbitrary_channels(n, width):
    places = [
        Kraus(random_quantum_channel(2**width, rank=1 + place % 2, seed=place)).data
        for place in range(n // width)
    ]
    assert_dense_matches_qiskit(np.random.default_rng(n + width), n, lambda _: places, places)


def measure_x_prepare_z(gamma):
    """It keeps diagonal states diagonal, but its adjoint does not."""
    rows = np.array([[[1, 1], [0, 0]], [[0, 0], [1, -1]]])
    return [np.sqrt(1 - gamma) * I, *(np.sqrt(gamma / 2) * rows)]


def mixture(*unitaries):
    share = 1 / len(unitaries)
    identity = np.eye(len(unitaries[0]))
    return lambda g: [np.sqrt(1 - g) * identity, *(np.sqrt(share * g) * u for u in unitaries)]


# Each channel, for n qubits, with the fast engines that are exact for it.
OWN = {
    "pumping": (lambda n: lambda g: [X @ k @ X for k in damping(g)], {"block", "cones"}),
    "tilted flips": (lambda n: mixture(0.6 * X + 0.8 * Y), {"cones"}),
    "graded turns": (
        lambda n: lambda g: [[k @ turn(Z, q * g) for k in pauli(g, 0, 0)] for q in range(n)],
        {"cones"},
    ),
    "reset to a tilted state": (
        lambda n: (
            lambda g: [np.sqrt(1 - g) * I, *(np.sqrt(g) * np.outer([0.6, 0.8], row) for row in I)]
        ),
        set(),
    ),
    "measure x, prepare z": (lambda n: measure_x_prepare_z, set()),
    "x rotation": (lambda n: lambda g: [turn(X, g)], set()),
    "graded flips": (lambda n: lambda g: [pauli(g / (q + 1), 0, 0) for q in range(n)], set()),
    "damped here, pumped there": (
        lambda n: lambda g: [[X @ k @ X if q % 2 else k for k in damping(g)] for q in range(n)],
        set(),
    ),
    "pair phases": (lambda n: mixture(np.diag(np.exp([0, 1j, 2.5j, 0.3j]))), {"block"}),
    "damping of a pair's first": (
        lambda n: lambda g: [np.kron(I, k) for k in damping(g)],
        {"block"},
    ),
    "pair swaps": (lambda n: mixture(np.eye(4)[[0, 2, 1, 3]]), set()),
}
NAMED = {name: {"block", "cones"} for name in CHANNELS}
NAMED |= {name: {"cones"} for name in ("depol", "x_err", "gen_amp_damp", "biased_pauli")}
NAMED |= {name: {"block"} for name in ("site_amp_damp", "corr_dephase")}


@pytest.mark.parametrize(("seed", "name"), list(enumerate([*NAMED, *OWN])))
def test_each_engine_is_exact_or_refuses(seed, name):
    rng, largest = np.random.default_rng(seed), 0
    make, exact = OWN.get(name) or (lambda n: name, NAMED[name])
    sizes = [2, 4, 4, 6, 6, 6] + ([] if "pair" in name or "corr" in name else [3, 5, 7])
    for n in sizes + [8] * bool(exact):
        model, theta, x = random_case(rng, n)
        channel, gamma, position = make(n), rng.uniform(0.01, 0.3), some_position(rng, model)

        def results(engine, model=model, theta=theta, x=x, noise=(channel, gamma), at=position):
            options = {"x": x, "engine": engine}
            return model.readout(theta, *noise, **options), model.gradient(
                theta, at, *noise, **options
            )

        expected = results("dense")
        largest = max(largest, np.abs(expected[1]).max())
        assert model.engine_for(channel, gamma) in (exact or {"dense"})
        for engine in ("block", "cones"):
            if engine in exact:
                np.testing.assert_allclose(results(engine), expected, rtol=0, atol=1e-12)
            else:
                with pytest.raises(InputError, match=f"the {engine} engine is not exact"):
                    results(engine)
    assert largest > 1e-3


@pytest.mark.parametrize(("topology", "charge", "depth"), [("ring", 1, 6), ("open", 5, 5)])
def test_cones_are_exact_with_qubits_outside_both(topology, charge, depth):
    rng = np.random.default_rng(depth)
    model = Brickwork(rng.uniform(-1, 1, (depth, 10)), charge, topology)
    theta = rng.uniform(-3, 3, (1, depth, 10))
    cones, dense = (model.readout(theta, "x_err", 0.1, engine=e) for e in ("cones", "dense"))
    assert abs(dense) > 1e-3
    np.testing.assert_allclose(cones, dense, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("n", "charge", "input_state"),
    [
        (100, 1, "localised"),
        (100, 50, "localised"),
        (100, 1, "delocalised"),
        (20, 2, "delocalised"),
    ],
)
def test_fast_engines_agree_beyond_the_dense_one(n, charge, input_state):
    rng = np.random.default_rng(n + charge)
    model = Brickwork(rng.uniform(-1, 1, (4, n)), charge, input_state=input_state)
    theta = rng.uniform(-3, 3, (2, 4, n))
    arguments = theta, model.active_position(theta), "coh_diss_mix", 0.002
    block, cones = (model.gradient(*arguments, engine=e) for e in ("block", "cones"))
    assert np.abs(block).max() > 1e-4
    np.testing.assert_allclose(cones, block, rtol=0, atol=1e-12)


@pytest.mark.parametrize("engine", ["block", "cones", "dense"])
def test_batches_do_not_change_the_result(engine, monkeypatch):
    rng = np.random.default_rng(0)
    model, theta = Brickwork(rng.uniform(-1, 1, (3, 4))), rng.uniform(-3, 3, (7, 3, 4))
    together = model.gradient(theta, (1, 0), "dephase", 0.1, engine=engine)
    monkeypatch.setattr(engines, "_BATCH_ENTRIES", 50)
    apart = model.gradient(theta, (1, 0), "dephase", 0.1, engine=engine)
    np.testing.assert_allclose(apart, together, rtol=0, atol=1e-15)


@pytest.mark.parametrize(
    ("shape", "charge", "channel", "engine", "cause"),
    [
        ((3, 14), 1, "depol", "dense", "dense engine holds at most 12 qubits"),
        ((3, 100), 1, measure_x_prepare_z, "auto", "no other engine is exact"),
        ((30, 100), 1, "depol", "auto", "light cones of at most 12 qubits"),
        ((30, 100), 50, "site_amp_damp", "block", "at most 4,096 states"),
    ],
)
def test_sizes_beyond_an_engine_are_refused(shape, charge, channel, engine, cause):
    model = Brickwork(np.ones(shape), charge)
    with pytest.raises(InputError, match=cause):
        model.gradient(np.ones((1, *shape)), (1, 0), channel, 0.1, engine=engine)


def test_lack_of_memory_is_reported_before_the_work(monkeypatch):
    monkeypatch.setattr("qkernel.engines.resources.available_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match="the dense engine needs 1.07 GB"):  # noqa: RUF043
        Brickwork(np.ones((3, 12))).readout(np.ones((1, 3, 12)), engine="dense")
