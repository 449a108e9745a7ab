"""Copies of a circuit across the chip: where they go, what they save, and what comes back."""

from itertools import combinations

import numpy as np
import pytest
from oracles import assert_close, random_rows
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeGuadalupeV2

from qkernel import AngleMap, Device, FidelityKernel, Mitigation, ProjectedKernel, Request, ZZMap
from qkernel.branch_transfer import Protocol
from qkernel.branch_transfer.execution import request as transfer_request
from qkernel.chips import fake_backend
from qkernel.devices import limits

X = 0.3 * random_rows(3, 2)


def slot_diagonals(estimate):
    """Each slot's mean k(x, x)."""
    tables = [estimate.measurement.slot_counts(entry) for entry in estimate.entries.diagonal()]
    zeros = sum(np.array(table[min(table)]) for table in tables)
    return zeros / sum(np.sum(list(table.values()), axis=0) for table in tables)


@pytest.mark.parametrize(
    ("feature_map", "n_qubits", "saving"),
    [(ZZMap(), 2, 25), (ZZMap(), 4, 10), (ZZMap(2, "linear"), 6, 8)],
)
def test_savings_on_a_156_qubit_chip(feature_map, n_qubits, saving):
    rows = random_rows(3, n_qubits)
    kernel = FidelityKernel(feature_map, device=Device("fake_fez"), random_state=0)
    dry_run = kernel.dry_run(rows)
    assert dry_run.cost.circuits * 1024 / dry_run.cost.executions >= saving
    couplers = fake_backend("fake_fez").coupling_map
    for one, other in combinations(dry_run.cost.slots, 2):
        assert min(couplers.distance(a, b) for a in one for b in other) >= 2

    estimate = kernel.set_params(shots=200_000).estimate(rows)
    assert estimate.provenance["slots"] == dry_run.cost.slots
    mean = estimate.values.diagonal().mean()
    assert mean > 0.9 * slot_diagonals(estimate).max()
    assert_close(dry_run.predicted_diagonal, mean, 0.01)


def test_each_slot_has_the_noise_of_its_own_qubits():
    kernel = FidelityKernel(
        AngleMap(), device=Device("fake_guadalupe"), shots=10**5, random_state=0
    )
    estimate = kernel.estimate(X)
    alone = [
        FidelityKernel(AngleMap(), noise=Device("fake_guadalupe", layout=slot).noise_source())(X)
        for slot in estimate.provenance["slots"]
    ]
    expected = np.array([matrix.diagonal().mean() for matrix in alone])
    assert np.ptp(expected) > 3 * 0.004
    assert_close(slot_diagonals(estimate), expected, 0.004)
    assert_close(estimate.values, np.mean(alone, axis=0), 0.005)


def test_every_entry_has_its_shots_from_the_same_mix_of_slots():
    estimate = FidelityKernel(device=Device("fake_guadalupe"), shots=101).estimate(X)
    record = estimate.counts_record()
    mixes = {tuple(np.sum(list(e["slot_counts"].values()), axis=0)) for e in record["entries"]}
    (mix,) = mixes
    assert len(mix) == len(record["slots"]) > 2
    assert (sum(mix), np.ptp(mix)) == (101, 1)
    assert estimate.shots == sum(estimate.counts(0, 1).values()) == 101
    assert_close(estimate.counts(0, 1)["00"] / 101, estimate.values[0, 1])


@pytest.mark.parametrize("twirling", [False, True])
def test_readout_is_corrected_slot_by_slot(twirling):
    device = Device("fake_guadalupe", twirling=twirling)
    settings = {"device": device, "mitigation": "readout", "shots": 10**5, "random_state": 0}
    estimate = FidelityKernel(AngleMap(), **settings).estimate(X)
    assert_close(estimate.values, FidelityKernel(AngleMap())(X), 0.005)
    (origin,) = estimate.measurement.origins
    assert np.abs(origin.misread(0) - origin.misread(len(origin.slots) - 1)).max() > 0.008
    expectations = ProjectedKernel(AngleMap(), **settings).expectations(X)
    assert_close(expectations, ProjectedKernel(AngleMap()).expectations(X), 0.015)


def test_folds_share_their_slots_and_extrapolate_to_the_exact_kernel():
    device = Device("fake_guadalupe")
    kernel = FidelityKernel(device=device, mitigation="readout+zne", shots=10**5, random_state=0)
    estimate = kernel.estimate(X)
    (folded,) = estimate.further
    assert folded.origins[0].slots == estimate.measurement.origins[0].slots
    assert np.abs(estimate.raw_values - FidelityKernel()(X)).max() > 0.1
    assert_close(estimate.values, FidelityKernel()(X), 0.015)


def test_through_the_real_client_each_slot_returns_its_own_bits(ibm):
    """Aer runs the whole packed circuit, on 156 qubits, as IBM's client has twirled it."""
    pair = X[:1], X[1:2]
    kernel = FidelityKernel(ZZMap(1), device=Device("ibm_fez"), shots=1000, random_state=0)
    cost = kernel.dry_run(*pair).cost
    estimate = kernel.estimate(*pair)
    (sent,) = ibm.circuits()
    assert sent.count_ops()["measure"] == 2 * len(cost.slots) > 60
    assert ibm.usage <= cost.qpu_seconds
    assert estimate.provenance["slots"] == cost.slots
    assert_close(estimate.values, kernel.set_params(device=Device("fake_fez"))(*pair), 0.07)


def test_slots_and_registers_keep_their_order(ibm):
    qubits, low, high = QuantumRegister(2), ClassicalRegister(1), ClassicalRegister(9)
    circuit = QuantumCircuit(qubits, low, high)
    circuit.x(0)
    circuit.cx(0, 1)
    circuit.measure(qubits, [low[0], high[7]])
    for backend in ("ibm_manila", "fake_manila"):
        (measured,) = Device(backend).measure([Request.of(circuit)], 201)
        assert len(measured.origins[0].slots) == 2
        assert min(measured.slot_counts(0)["0100000001"]) > 75


def test_circuits_with_other_numbers_of_slots_go_in_jobs_of_their_own(ibm):
    circuits = [QuantumCircuit(1), QuantumCircuit(4)]
    for circuit in circuits:
        circuit.x(0)
        circuit.measure_all()
    narrow, wide = Device("ibm_manila").measure(list(map(Request.of, circuits)), 60)
    assert len(narrow.origins[0].slots) > len(wide.origins[0].slots) == 1
    assert (narrow.bits.num_shots, wide.bits.num_shots, len(ibm.jobs)) == (60, 60, 2)


def test_what_is_not_packed():
    def n_slots(requests, backend="fake_guadalupe", shots=100, **options):
        return len(Device(backend, **options).cost(requests, shots).slots)

    def requests(feature_map=None, **settings):
        return FidelityKernel(feature_map, device=Device("aer"), **settings).requests(X)

    assert n_slots(requests()) > 2
    assert n_slots(requests(), shots=2) == 2
    assert n_slots(requests(), pack=False) == 1
    assert n_slots(requests(), layout=[1, 2]) == 1
    assert n_slots(requests(), "aer") == 1
    assert n_slots(requests(mitigation=Mitigation("pec", samples=8))) == 1
    assert n_slots([transfer_request(Protocol())], "fake_fez") == 1
    laid_out = transpile(ZZMap().build(2), FakeGuadalupeV2(), initial_layout=[5, 8])
    assert n_slots(requests(laid_out)) == 1
    assert n_slots(ProjectedKernel(laid_out).requests(X)) == 1


def test_slots_are_given_up_so_that_the_payload_fits(ibm, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    ibm.most_bytes = 600_000
    monkeypatch.setattr(limits, "_MOST_BYTES", ibm.most_bytes)
    ibm.hooks["poll"] = stop
    kernel = FidelityKernel(device=Device("ibm_fez"), mitigation="zne")
    assert 1 < len(kernel.dry_run(X).cost.slots) < 10
    with pytest.raises(KeyboardInterrupt):
        kernel(X)
    assert {job["state"]["status"] for job in ibm.jobs} == {"Completed"}


@pytest.mark.parametrize(("twirling", "billed"), [(False, 80), (True, 84)])
def test_the_price_is_above_what_a_published_run_was_billed(twirling, billed):
    """Sipakov (2026): 300 circuits on four qubits of ibm_fez, at 1024 shots."""
    device = Device("ibm_fez", pack=False, twirling=twirling)
    cost = FidelityKernel(ZZMap(2, "linear"), device=device).dry_run(random_rows(24, 4)).cost
    assert (cost.circuits, cost.parameter_sets) == (300, 4800 if twirling else 300)
    assert billed < cost.qpu_seconds < 1.5 * billed


def test_fewer_shots_that_are_said_to_fit_do():
    device = Device(FakeFez(), max_qpu_seconds=2.05)
    kernel = FidelityKernel(device=device)
    fitting = kernel.dry_run(X).cost.fitting_shots
    assert kernel.set_params(shots=fitting).dry_run(X).cost.within_budget
    assert not kernel.set_params(shots=fitting + 1).dry_run(X).cost.within_budget
