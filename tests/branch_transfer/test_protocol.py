from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from oracles import as_aer_reads, assert_close, target_noise_model
from qiskit import QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import DensityMatrix, Kraus, Pauli
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error, pauli_error
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from scipy.stats import norm
from statsmodels.stats.proportion import proportion_confint

from qkernel import Device, InputError, NoiseProfile
from qkernel.branch_transfer import (
    Collapse,
    Counts,
    Protocol,
    Simulation,
    detectable_gamma,
    gamma_bound,
    measure,
    read_counts,
    simulate,
    witnesses,
)
from qkernel.branch_transfer.protocol import STAGES, basis_angles
from qkernel.feature_maps.circuits import active_qubits, readout_layout
from qkernel.noise.resolve import resolve_noise

PUBLISHED = Path(__file__).parents[2] / "data/ibm_fez_counts.json"
CHANNELS = {
    "dephase": lambda gamma: pauli_error([("Z", gamma), ("I", 1 - gamma)]),
    "amplitude-damping": amplitude_damping_error,
    "depolarize": lambda gamma: depolarizing_error(gamma, 1),
}


def values(simulation, names="V W_X W_Y", gamma=0.0, **options):
    found = witnesses(simulation.expected(gamma=gamma), **options)
    return [found[name].value for name in names.split()]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [1, 1, -1, 2**0.5]), ({"erase": False}, [1, 0, 0, 0]), ({"mu": 0}, [0, 0, 0, 0])],
)
def test_ideal_values(options, expected):
    assert_close(values(simulate(Protocol(**options)), "V W_X W_Y C_magnitude"), expected)


@pytest.mark.parametrize("phase", [0.4, np.pi / 2, -2.5])
def test_a_phase_lowers_the_magnitude_but_not_the_coherence(phase):
    found = values(simulate(Protocol(phase=phase)), "W_X W_Y W_XY C_magnitude coherence phase")
    cos, sin = np.cos(phase), np.sin(phase)
    assert_close(found, [cos, -cos, sin, 2**0.5 * abs(cos), 1, phase])


@pytest.mark.parametrize("distance", range(1, 7))
def test_ideal_signs_at_each_distance(distance):
    protocol = Protocol(friend_qubits=6, distance=distance)
    assert len(protocol.witness_qubits) == distance + 3
    assert_close(values(simulate(protocol)), [1, 1, -np.sin(np.pi * distance / 2)])


def qiskit_values(model, qubits, stage, gamma):
    """The five-qubit protocol written out, on Qiskit's density matrices."""
    Q, R, F, M, P = range(5)
    gates = [("h", Q), ("cx", Q, F), ("cx", F, R), ("cx", F, M), ("cx", M, P), ("cx", P, M)]
    state = DensityMatrix.from_label("00000")
    for name, (gate, *operands) in zip(STAGES, [*gates, ("x", [Q, R, F])], strict=True):
        getattr(step := QuantumCircuit(5), gate)(*operands)
        state = state.evolve(step)
        for qubit in qubits * (name == stage):
            state = state.evolve(Kraus(CHANNELS[model](gamma)), ["QRFMP".index(qubit)])
    p = state.probabilities([P, R])
    parities = [state.expectation_value(Pauli(axis * 4), [Q, R, F, P]).real for axis in "XY"]
    return [p[1] / p[:2].sum() - p[3] / p[2:].sum(), *parities]


@pytest.mark.parametrize("model", CHANNELS)
@pytest.mark.parametrize("stage", STAGES)
def test_collapse_equals_qiskit_even_after_routing(model, stage):
    rng = np.random.default_rng([len(model), STAGES.index(stage)])
    qubits, gamma = tuple(rng.permutation(list("QRFMP"))[:3]), rng.uniform(0.05, 0.4)
    expected, collapse = qiskit_values(model, qubits, stage, gamma), Collapse(model, qubits, stage)
    line = GenericBackendV2(5, coupling_map=CouplingMap.from_line(5), noise_info=False)
    routed = Simulation.of(Protocol(), resolve_noise(line), collapse)
    assert routed.circuit.num_nonlocal_gates() > 5
    for simulation in (routed, simulate(Protocol(), collapse=collapse)):
        assert_close(values(simulation, gamma=gamma), expected)


@pytest.mark.parametrize("k", range(1, 5))
def test_phase_flips_shrink_the_witnesses_and_leave_the_visibility(k):
    simulation = simulate(Protocol(), collapse=Collapse(qubits=tuple("QRFP"[:k])))
    assert_close(values(simulation, gamma=0.1), [1, 0.8**k, -(0.8**k)])


def test_noisy_simulation_equals_aer():
    backend = FakeManilaV2()
    simulation = simulate(Protocol(phase=0.3), as_aer_reads(backend))
    layout = readout_layout(simulation.circuit)
    aer = AerSimulator(
        method="density_matrix", noise_model=target_noise_model(backend.target, range(5))
    )
    signs = (-1.0) ** np.bitwise_count(np.arange(16))
    contrast = np.prod([1 - 2 * backend.target["measure"][(qubit,)].error for qubit in layout])
    expected = []
    for angles in basis_angles(["x", "y", "xy"]):
        bound = simulation.circuit.assign_parameters(angles)
        bound.remove_final_measurements()
        bound.save_probabilities(layout)
        expected.append(aer.run(bound).result().data()["probabilities"] @ signs)
    assert_close(values(simulation, "W_X W_Y W_XY", corrected=True), expected, 1e-6)
    assert_close(values(simulation, "W_X W_Y W_XY"), contrast * np.array(expected), 1e-6)


def test_fake_fez_gives_the_known_values_and_routing_adds_no_qubits():
    assert_close(values(simulate(Protocol(), as_aer_reads("fake_fez"))), [0.96, 0.93, -0.93], 0.005)
    assert len(active_qubits(simulate(Protocol(friend_qubits=6), "fake_fez").circuit)) == 10


def test_a_device_agrees_with_the_simulation():
    measured = measure(Protocol(), Device("fake_manila", twirling=False), shots=5000, seed=1)
    expected = simulate(Protocol(), "fake_manila").expected()
    for corrected in (False, True):
        for name, estimate in witnesses(measured, corrected=corrected).items():
            forecast = witnesses(expected, corrected=corrected)[name].value
            assert abs(estimate.value - forecast) < 4 * estimate.stderr


@pytest.mark.parametrize("corrected", [False, True])
def test_standard_errors_are_the_spread_of_repeated_runs(corrected):
    simulation = simulate(Protocol(phase=0.7), replace(NoiseProfile.brisbane(), readout_error=0.1))
    runs = [
        witnesses(simulation.sampled(shots=4000, seed=s), corrected=corrected) for s in range(400)
    ]
    for name in runs[0]:
        spread = np.std([run[name].value for run in runs])
        assert spread == pytest.approx(np.mean([run[name].stderr for run in runs]), rel=0.12)


@pytest.mark.parametrize("shots", [100, 2000])
@pytest.mark.parametrize(
    ("options", "misread"),
    [({}, 0.0003), ({}, 0.003), ({"phase": 0.7}, 0.03), ({"erase": False}, 0)],
)
def test_intervals_cover_where_counts_are_few_or_none(options, misread, shots):
    gates = {"one_qubit_error": 0, "two_qubit_error": 0, "t1_us": 1e9, "t2_us": 1e9}
    noise = replace(NoiseProfile.brisbane(), readout_error=misread, **gates)
    simulation = simulate(Protocol(**options), noise)
    runs = [witnesses(simulation.sampled(shots=shots, seed=seed)) for seed in range(400)]
    for name, true in witnesses(simulation.expected()).items():
        assert min(run[name].stderr for run in runs) > 0
        covered = [abs(run[name].value - true.value) < 1.96 * run[name].stderr for run in runs]
        assert np.mean(covered) > 0.91, name


def test_shots_that_all_agree_have_the_error_of_agresti_and_coull():
    found = witnesses(simulate(Protocol()).sampled(shots=50, seed=0))["W_X"]
    _, high = proportion_confint(0, 50, method="agresti_coull", alpha=2 * norm.sf(2))
    assert (found.value, found.stderr) == (1, pytest.approx(high - 2 / 54))


def test_noise_alone_is_given_no_phase():
    control = simulate(Protocol(erase=False))
    assert sum("phase" in witnesses(control.sampled(seed=seed)) for seed in range(100)) < 6


def test_published_counts():
    found = witnesses(read_counts(PUBLISHED).tallies)
    assert {name: (round(e.value, 4), round(e.stderr, 4)) for name, e in found.items()} == {
        "V": (0.8771, 0.0034),
        "W_X": (0.8398, 0.0038),
        "W_Y": (-0.8107, 0.0041),
        "C_magnitude": (1.1673, 0.0040),
    }


@pytest.mark.parametrize("shots", [100, 20_000, 10**8])
def test_detectable_gamma_has_its_closed_form(shots):
    # 2γ = 2·√(4γ(1 − γ)/shots)
    found = detectable_gamma(simulate(Protocol(), collapse=Collapse()), shots)
    assert found["W_X"] == pytest.approx(4 / (shots + 4), rel=1e-4)
    assert found["V"] is None


def test_the_bound_is_wilsons_and_covers_the_truth():
    counts = read_counts(PUBLISHED)
    odd, n = (1 - 0.8398) / 2, 20_000
    wilson = (odd + 2 / n + 2 * np.sqrt(odd * (1 - odd) / n + 1 / n**2)) / (1 + 4 / n)
    assert gamma_bound(counts, Collapse()).gamma == pytest.approx(wilson)
    assert gamma_bound(counts, Collapse(qubits=("M",))) is None

    collapse = Collapse("amplitude-damping", ("F", "P"), "copy")
    noisy = simulate(Protocol(), "brisbane", collapse).expected(gamma=0.2, shots=1000)
    assert 0.2 < gamma_bound(Counts(Protocol(), noisy, ""), collapse).gamma < 0.6


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Protocol(mu=2), "mu must be"),
        (lambda: Protocol(friend_qubits=2, distance=3), "distance must be at most 2"),
        (lambda: Protocol(friend_qubits=99), "at most 8"),
        (lambda: Collapse(stage="end"), "prep, corr"),
        (lambda: Collapse(qubits=("F", "F")), "once"),
        (lambda: simulate(Protocol(), collapse=Collapse(qubits=("F2",))), "Q, R, F, M, P"),
        (lambda: simulate(Protocol()).expected(gamma=0.1), "collapse"),
        (lambda: simulate(Protocol()).expected(shots=-5), "shots must be"),
        (lambda: simulate(Protocol()).sampled(seed=-1), "seed must be"),
        (lambda: simulate(Protocol()).expected(["z"]), "rp_z"),
        (lambda: witnesses(read_counts(PUBLISHED).tallies, corrected=True), "calibration"),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
