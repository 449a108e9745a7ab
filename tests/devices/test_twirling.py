"""Twirling as IBM's real client does it, with Aer behind it."""

from collections import Counter

import numpy as np
import pytest
from oracles import assert_close, random_circuit, random_rows
from qiskit.circuit.library import RZZGate
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, coherent_unitary_error, depolarizing_error
from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qkernel import AngleMap, Device, FidelityKernel, ProjectedKernel, ZZMap
from qkernel.devices.twirling import Repeats

X = np.array([[0.1, 0.2], [0.3, 0.1]])


@pytest.mark.parametrize(
    ("backend", "is_twirled"),
    [
        *(("ibm_manila", True), ("fake_manila", True), (FakeManilaV2(), True)),
        *(("aer", False), (BasicSimulator(), False), (GenericBackendV2(2, seed=0), False)),
    ],
)
def test_the_default(backend, is_twirled):
    kernel = FidelityKernel(device=Device(backend, journal=False))
    assert kernel.dry_run(X).cost.twirling == is_twirled


@pytest.mark.parametrize("shots", [1, 64, 65, 1000, 1024, 5000])
@pytest.mark.parametrize("n_slots", [1, 3, 39])
def test_an_entry_gets_as_many_variants_as_by_the_clients_own_rule(shots, n_slots):
    variants, _ = calculate_twirling_shots(shots, "auto", "auto")
    repeats = Repeats.of(shots, n_slots, twirling=True)
    assert variants <= n_slots * repeats.parameter_sets < variants + n_slots
    assert shots <= n_slots * repeats.executions < shots + n_slots * repeats.parameter_sets


def twirled_aer(one_qubit_error, two_qubit_noise=None):
    model = NoiseModel(["rz", "sx", "cz"])
    model.add_all_qubit_quantum_error(depolarizing_error(one_qubit_error, 1), "sx")
    if two_qubit_noise is not None:
        model.add_all_qubit_quantum_error(two_qubit_noise, "cz")
    return Device(AerSimulator(noise_model=model), twirling=True)


def test_zne_of_one_qubit_gates_that_twirling_merges():
    """Two pulses are left of each fold's gates, and k(x, x) = (1 + 0.9^pulses) / 2."""
    device = twirled_aer(0.1)
    kernel = FidelityKernel(
        AngleMap(), device=device, mitigation="zne", shots=20_000, random_state=0
    )
    estimate = kernel.estimate([[0.4]])
    assert_close(estimate.raw_values, (1 + 0.9**2) / 2, 0.008)
    assert_close(estimate.further[0].all_zeros(), (1 + 0.9**6) / 2, 0.01)
    assert_close(estimate.values, 1, 0.015)


def test_zne_of_an_entangling_map_with_coherent_errors():
    rotation = coherent_unitary_error(RZZGate(0.1).to_matrix())
    device = twirled_aer(0.005, rotation.compose(depolarizing_error(0.01, 2)))
    kernel = FidelityKernel(ZZMap(1), device=device, mitigation="zne", shots=20_000, random_state=0)
    estimate = kernel.estimate(X)
    exact = FidelityKernel(ZZMap(1))(X)
    assert np.abs(estimate.raw_values - exact).max() > 0.08
    assert_close(estimate.values, exact, 0.025)


@pytest.mark.parametrize(
    "kernel",
    [
        FidelityKernel(ZZMap(1, "linear")),
        FidelityKernel(random_circuit(3, 10, seed=1)),
        ProjectedKernel(ZZMap(1, "linear")),
    ],
)
def test_what_the_client_sends_for_fold_3_has_three_times_the_pulses(ibm, kernel):
    def stop(_):
        raise KeyboardInterrupt

    def pulses(circuit):
        gates = (gate for gate in circuit.data if gate.name in ("sx", "x", "cx"))
        return Counter((gate.name, *map(circuit.qubits.index, gate.qubits)) for gate in gates)

    ibm.hooks["poll"] = stop
    with pytest.raises(KeyboardInterrupt):
        kernel.set_params(device=Device("ibm_manila"), mitigation="zne")(random_rows(1, 3))
    assert ibm.jobs[0]["state"] == {"status": "Completed"}
    plain, folded = map(pulses, ibm.circuits())
    assert folded == {gate: 3 * count for gate, count in plain.items()}
