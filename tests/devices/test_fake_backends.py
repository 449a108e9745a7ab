"""A fake backend's bit strings come from our engines. Aer is the check."""

import numpy as np
import pytest
from oracles import assert_close, random_circuit, random_rows
from qiskit import QuantumCircuit, transpile
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from scipy.stats import chisquare

from qkernel import AngleMap, Device, FidelityKernel, InputError, Request, ZZMap
from qkernel.devices import simulators
from qkernel.devices.packing import moved


@pytest.mark.parametrize("seed", range(3))
def test_every_outcome_of_every_slot_is_as_likely_as_on_aer(seed):
    backend = GenericBackendV2(8, coupling_map=CouplingMap.from_line(8), seed=seed)
    circuit = random_circuit(3, 10, seed=seed)
    circuit.measure_all()
    values = random_rows(1, circuit.num_parameters, seed=seed)
    (measured,) = Device(backend).measure([Request.of(circuit, values)], 40_000, seed=0)
    (origin,) = measured.origins
    table = measured.slot_counts(0)
    aer = AerSimulator.from_backend(backend, seed_simulator=0)
    for number, slot in enumerate(origin.slots):
        native = moved(origin.circuit, slot)
        bound = native.assign_parameters([values[0, p.index] for p in native.parameters])
        scheduled = transpile(bound, backend, optimization_level=0, scheduling_method="alap")
        theirs = aer.run(scheduled, shots=20_000).result().get_counts()
        ours = np.array([table[outcome][number] for outcome in theirs])
        assert_close(ours / ours.sum(), np.array(list(theirs.values())) / 20_000, 0.02)


def test_shots_come_in_random_order():
    circuit = QuantumCircuit(1)
    circuit.h(0)
    circuit.measure_all()
    (measured,) = Device("fake_manila", pack=False).measure([Request.of(circuit)], 4000, seed=0)
    first, second = measured.bits.array.reshape(-1, 2).T
    assert chisquare(np.bincount(2 * first + second, minlength=4)).pvalue > 0.001


def test_qubits_that_no_gate_joins_are_sampled_at_any_width():
    rows = 0.1 * random_rows(2, 27)
    device = Device("fake_fez", pack=False)
    kernel = FidelityKernel(AngleMap(), device=device, shots=4000, random_state=0)
    estimate = kernel.estimate(rows)
    assert {len(outcome) for outcome in estimate.counts(0, 1)} == {27}
    expected = FidelityKernel(AngleMap(), noise=device.noise_source())(rows)
    assert (np.abs(estimate.values - expected) < 4 * estimate.stderr).all()


def test_a_circuit_too_wide_for_a_density_matrix_gets_the_same_noise(monkeypatch):
    def frequencies(seed):
        simulators._samplers.cache_clear()
        kernel = FidelityKernel(ZZMap(1), device=Device("fake_manila"), random_state=seed)
        return (
            kernel.set_params(shots=4000)
            .estimate([[0.1, 0.5], [0.9, 0.3]])
            .measurement.frequencies()
        )

    expected = frequencies(0)
    monkeypatch.setattr(simulators, "_WIDEST_DENSITY_MATRIX", 1)
    found = frequencies(1)
    simulators._samplers.cache_clear()
    assert_close(found, expected, 0.04)


def test_what_cannot_be_sampled_is_refused():
    kernel = FidelityKernel(ZZMap(1, "linear"), device=Device("fake_fez"))
    with pytest.raises(InputError, match=r"27 entangled, noisy qubits.*noise='fake_fez'"):
        kernel(random_rows(2, 27))


def test_a_circuit_that_goes_on_after_a_measurement():
    circuit = QuantumCircuit(1, 2)
    circuit.x(0)
    circuit.measure(0, 0)
    circuit.reset(0)
    circuit.measure(0, 1)
    (measured,) = Device(FakeManilaV2()).measure([Request.of(circuit)], 300, seed=0)
    assert measured.is_packed
    assert not measured.is_twirled
    assert 250 < measured.counts(0)["01"] < 300
    with pytest.raises(InputError, match="cannot twirl"):
        Device("fake_manila", twirling=True).measure([Request.of(circuit)], 300)
