"""Other providers' backends, with the habits of qiskit-ionq and qiskit-braket-provider."""

import pytest
from oracles import assert_close, random_rows
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.providers.basic_provider import BasicProviderJob, BasicSimulator
from qiskit.result import Result

from qkernel import (
    AngleMap,
    BudgetError,
    Device,
    DeviceError,
    FidelityKernel,
    InputError,
    Request,
)

X = random_rows(5, 2)


class Provider(BasicSimulator):
    """Gives counts in binary, and no single shots. `edit` may change the n-th circuit's counts."""

    max_circuits = None

    def __init__(self, edit=lambda number, counts: counts, max_circuits=None):
        super().__init__()
        self.edit, self.max_circuits, self.jobs = edit, max_circuits, []

    def run(self, circuits, shots):
        result = super().run(circuits, shots=shots, seed_simulator=len(self.jobs)).result()
        experiments = []
        for position in range(len(circuits)):
            counts = self.edit(sum(self.jobs) + position, dict(result.get_counts(position)))
            data = {"counts": counts} if counts else {}
            experiments.append({"shots": shots, "success": bool(counts), "data": data})
        self.jobs.append(len(circuits))
        job_id = f"job{len(self.jobs)}"
        return BasicProviderJob(self, job_id, Result.from_dict({"results": experiments}))


def estimate_on(backend, shots=400, **options):
    with Device(backend, **options) as device:
        return FidelityKernel(AngleMap(), device=device, shots=shots).estimate(X)


def assert_right(estimate):
    assert_close(estimate.values, FidelityKernel(AngleMap())(X), 0.1)


def test_counts_are_read_without_single_shots():
    estimate = estimate_on(backend := Provider())
    assert backend.jobs == [15]
    assert not estimate.provenance["hardware"]
    assert_right(estimate)


def test_bit_order_over_registers_and_bytes():
    qubits, low, high = QuantumRegister(10), ClassicalRegister(1), ClassicalRegister(9)
    circuit = QuantumCircuit(qubits, low, high)
    circuit.x([0, 1, 8])
    circuit.measure(qubits, [*low, *high])
    (measured,) = Device(Provider()).measure([Request.of(circuit)], 5)
    assert measured.counts(0) == {"0100000011": 5}


@pytest.mark.parametrize("change", [-1, 1])
def test_counts_that_were_rounded_from_probabilities(change):
    circuit = QuantumCircuit(2)
    circuit.measure_all()
    backend = Provider(lambda *_: {"00": 100, "01": 150, "11": 150 + change})
    (measured,) = Device(backend).measure([Request.of(circuit)], 400)
    assert measured.bits.num_shots == 400
    assert_close(measured.frequencies(), [[0.25, 0.375, 0, 0.375]], 0.003)


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({"00": 100, "11": 100}, "200 shots where 400"),
        ({"00": 1024}, "1024 shots where 400"),
        ({"00": 0.5, "11": 0.5}, "1 shots where 400"),
        ({"100": 400}, "more than the 2 bit"),
    ],
)
def test_counts_that_cannot_be_right_are_refused(counts, cause):
    with pytest.raises(DeviceError, match=cause):
        estimate_on(Provider(lambda *_: counts))


@pytest.mark.parametrize("error", [RuntimeError("quota exceeded"), KeyboardInterrupt()])
def test_a_job_that_fails_does_not_lose_those_before_it(error):
    def fail_third_job(number, counts):
        if number == 8:
            raise error
        return counts

    with pytest.raises((DeviceError, KeyboardInterrupt)):
        estimate_on(Provider(fail_third_job, max_circuits=4))
    assert_right(estimate_on(backend := Provider(max_circuits=4)))
    assert backend.jobs == [4, 3]


def test_a_circuit_that_fails_does_not_lose_the_rest_of_its_job():
    with pytest.raises(DeviceError, match="for 2 circuit"):
        estimate_on(Provider(lambda number, counts: None if number in (3, 7) else counts))
    assert_right(estimate_on(backend := Provider()))
    assert backend.jobs == [2]


def test_no_price_at_ibms_rates():
    cost = FidelityKernel(AngleMap(), device=Device(Provider()), shots=400).dry_run(X).cost
    assert (cost.executions, cost.qpu_seconds, cost.budget_seconds) == (6000, None, None)
    assert cost.repeated(3).qpu_seconds is None
    assert cost.repeated(200).fitting_shots == 1_000_000 // (200 * 15)
    with pytest.raises(InputError, match="`max_executions`"):
        estimate_on(Provider(), max_qpu_seconds=60)


def test_the_budget_is_in_executions():
    backend = Provider()
    with pytest.raises(BudgetError, match=r"budget is 1,000,000; use at most 66666 shots"):
        estimate_on(backend, shots=100_000)
    kernel = FidelityKernel(AngleMap(), device=Device(backend, max_executions=10_000), shots=400)
    kernel(X)
    with pytest.raises(BudgetError, match=r"6,000 are spent.*`max_executions=12000`"):
        kernel(X + 1)
    assert backend.jobs == [15]
