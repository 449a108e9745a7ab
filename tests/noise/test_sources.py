from dataclasses import replace

import numpy as np
import pytest
from oracles import as_aer_reads, assert_close, random_rows
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeKyoto, FakeManilaV2
from qiskit_ibm_runtime.utils import validate_isa_circuits

from qkernel import AngleMap, FidelityKernel, NoiseProfile, PauliMap, ZMap, ZZMap
from qkernel.noise.halves import transpile_halves
from qkernel.noise.resolve import resolve_noise

X = random_rows(4, 3)


def depolarizing(**strengths):
    model = NoiseModel()
    for name, strength in strengths.items():
        width = 2 if name in ("cx", "cz", "ecr") else 1
        model.add_all_qubit_quantum_error(depolarizing_error(strength, width), name)
    return model


@pytest.mark.parametrize(
    ("gate", "qubits", "error"), [("sx", (0,), 0.0015), ("ecr", (0, 1), 0.008)]
)
def test_profile_errors_are_total_average_infidelities(gate, qubits, error):
    ptm, dimension = resolve_noise("brisbane").gate_noise(gate, qubits), 2 ** len(qubits)
    assert_close(1 - (np.trace(ptm) / dimension + 1) / (dimension + 1), error, 1e-14)


def test_two_qubit_gate_relaxes_both_qubits():
    ptm = resolve_noise("brisbane").gate_noise("ecr", (0, 1))
    assert_close(ptm[[3, 12], 0], 1 - np.exp(-0.6 / 200), 1e-14)


@pytest.mark.parametrize("gate", ["cz", "ecr", "sx", "h"])
def test_map_is_transpiled_onto_the_noisy_gates(gate):
    assert FidelityKernel(noise=depolarizing(**{gate: 0.1}))(X).diagonal().max() < 0.7


@pytest.mark.parametrize("noise", [NoiseModel(), depolarizing(cz=0.1), AerSimulator()])
def test_noise_that_touches_nothing_is_an_error(noise):
    with pytest.raises(ValueError, match="puts no error on this circuit"):
        FidelityKernel(ZMap(), noise=noise)(X)


def test_errors_on_labels_are_refused():
    with pytest.raises(ValueError, match="my_gate"):
        FidelityKernel(noise=depolarizing(cx=0.1, my_gate=0.1))(X)


def test_correlated_readout_is_refused():
    model = NoiseModel()
    model.add_readout_error(ReadoutError(np.full((4, 4), 0.25)), [0, 1])
    with pytest.raises(ValueError, match="several qubits"):
        FidelityKernel(noise=model)(X)


def test_delay_is_refused_under_noise():
    circuit = AngleMap().build(3)
    circuit.delay(100, 0)
    with pytest.raises(ValueError, match="delay"):
        FidelityKernel(circuit, noise="brisbane")(X)


def test_halves_do_not_cancel_on_the_diagonal():
    no_readout = replace(NoiseProfile.brisbane(), readout_error=0)
    assert FidelityKernel(noise=no_readout)(X).diagonal().max() < 0.9


def test_model_of_a_device_keeps_to_its_couplers():
    backend = FakeManilaV2()
    halves = transpile_halves(ZZMap().build(4), resolve_noise(NoiseModel.from_backend(backend)))
    validate_isa_circuits([halves.forward, halves.backward], backend.target)
    assert halves.measured == [0, 1, 2, 3]


def test_simulator_brings_its_model_and_its_layout():
    model = depolarizing(cx=0.05)
    assert_close(
        FidelityKernel(noise=AerSimulator(noise_model=model))(X), FidelityKernel(noise=model)(X)
    )
    backend = FakeManilaV2()
    assert_close(
        FidelityKernel(noise=AerSimulator.from_backend(backend))(X),
        FidelityKernel(noise=as_aer_reads(backend))(X),
    )


@pytest.mark.parametrize("feature_map", [PauliMap(["Y", "YZ"]), ZZMap()])
def test_inverted_half_has_only_native_instructions(feature_map):
    backend = FakeFez()
    halves = transpile_halves(feature_map.build(7), resolve_noise(backend))
    for half in (halves.forward, halves.backward):
        validate_isa_circuits([half], backend.target)
        pairs = {
            tuple(half.find_bit(qubit).index for qubit in item.qubits)
            for item in half.get_instructions("cz")
        }
        assert max(backend.target["cz"][pair].error for pair in pairs) < 1


def test_dead_coupler_is_avoided():
    backend = FakeManilaV2()
    for pair in [(1, 2), (2, 1)]:
        backend.target["cx"][pair].error = 1.0
    assert sorted(FidelityKernel(noise=backend).estimate(X).provenance["layout"]) == [2, 3, 4]


def test_device_with_no_working_coupler():
    with pytest.raises(ValueError, match="fake_kyoto"):
        FidelityKernel(noise=FakeKyoto())(X)


def test_only_active_qubits_of_a_large_device_are_simulated():
    estimate = FidelityKernel(noise="fake_brisbane").estimate(X[:, :2])
    assert estimate.provenance["qubits"] == 2
    assert 0.8 < estimate.values[0, 0] < 1


def test_name_equals_backend():
    assert_close(FidelityKernel(noise="fake_fez")(X), FidelityKernel(noise=FakeFez())(X), 0)


def test_map_wider_than_the_device():
    with pytest.raises(ValueError, match="needs 6 qubits, but fake_manila has 5"):
        FidelityKernel(noise="fake_manila")(random_rows(2, 6))


def test_edited_noise_is_not_served_from_the_cache():
    model, backend = depolarizing(cx=0.01), FakeManilaV2()
    before = [FidelityKernel(noise=noise)(X)[0, 0] for noise in (model, backend)]
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cx", warnings=False)
    for properties in backend.target["cx"].values():
        properties.error = 0.1
    after = [FidelityKernel(noise=noise)(X)[0, 0] for noise in (model, backend)]
    assert np.all(np.array(after) < np.array(before) - 0.2)


def test_idle_qubit_of_the_map_is_not_read():
    circuit = QuantumCircuit(2)
    circuit.rz(Parameter("a"), 0)
    assert_close(FidelityKernel(circuit, noise="brisbane")([[0.3]]), 0.975)


@pytest.mark.parametrize(
    ("noise", "message"),
    [("ibm_fezz", "did you mean 'fake_fez'"), (0.01, "must be a NoiseProfile")],
)
def test_unknown_noise(noise, message):
    with pytest.raises(ValueError, match=message):
        FidelityKernel(noise=noise)(X)
