"""A journal that version 0.1.0 left unfinished is resumed without paying again.

Each archive holds such a journal and the stand-in's jobs, and is never regenerated. The calls below
were cut off in them with a job sent, and all but k-means with another done. So these tests also pin
the keys by which the journal knows a circuit.
"""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_close
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel import Device, FidelityKernel, ProjectedKernel, QuantumKMeans, Request, ZZMap

X = np.array([[0.1, 0.9], [0.7, 0.3], [0.4, 0.5]])
SHOTS = 200


def unpack(name, ibm):
    with zipfile.ZipFile(Path(__file__).with_name(name)) as archive:
        archive.extractall(ibm.folder)
    return ibm.folder / "journal.sqlite"


@pytest.fixture
def device(ibm):
    journal = unpack("unfinished_format_1.zip", ibm)
    ibm.hooks["submit"] = lambda _: pytest.fail("an entry was paid for again")
    with Device("ibm_manila", journal=journal) as device:
        yield device


def test_fidelity_kernel(device):
    estimate = FidelityKernel(ZZMap(), device=device, shots=SHOTS).estimate(X)
    assert estimate.provenance["job_ids"] == ["job001", "job000"]
    assert_close(estimate.values, FidelityKernel(ZZMap(), noise="ibm_manila")(X), 0.12)


def how(kernel, rows):
    """The slots, and whether they are twirled."""
    provenance = kernel.estimate(rows).provenance
    return len(provenance["slots"]), provenance["twirling"]


def test_later_calls_and_later_resumptions_keep_to_how_it_was_begun(ibm):
    def kernel(device, reps=2):
        return FidelityKernel(ZZMap(reps), device=device, shots=SHOTS)

    journal = unpack("unfinished_format_1.zip", ibm)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt), Device("ibm_manila", journal=journal) as device:
            assert kernel(device).dry_run(X).cost.circuits == 0
            assert how(kernel(device), X) == how(kernel(device, 3), X[:1]) == (1, False)
            raise KeyboardInterrupt
        assert len([job for job in ibm.jobs if job["number"] > 7]) == 1
    with Device("ibm_manila", journal=journal) as device:
        assert how(kernel(device), X) == (1, False)
    with Device("ibm_manila", journal=journal) as device:  # that run is finished
        assert how(kernel(device), X[:1]) == (2, True)


def test_a_run_on_other_rows_has_todays_defaults(ibm):
    device = Device("ibm_manila", journal=unpack("unfinished_format_1.zip", ibm))
    assert how(FidelityKernel(ZZMap(), device=device, shots=SHOTS), X[:1] + 1) == (2, True)


def test_kmeans_on_the_device_that_was_least_busy(ibm):
    journal = unpack("unfinished_kmeans_format_1.zip", ibm)
    ibm.queue_lengths["ibm_manila"] = 99
    with Device("least_busy", journal=journal) as device:
        model = QuantumKMeans(device=device, n_init=2, max_iter=2, shots=SHOTS, random_state=0)
        first, second = model.fit(X).provenance_["passes"]
    assert (first["job_ids"], first["backend"]) == (["job000"], "ibm_manila")
    assert (second["slots"], second["twirling"]) == ([first["layout"]], False)
    assert len(ibm.jobs) == 2


def test_zero_noise_extrapolation(device):
    kernel = FidelityKernel(ZZMap(1), device=device, shots=SHOTS, mitigation="zne")
    estimate = kernel.estimate(X)
    assert sorted(estimate.provenance["job_ids"]) == ["job002", "job003"]
    assert_close(estimate.values, FidelityKernel(ZZMap(1))(X), 0.25)


def test_projected_kernel(device):
    measured = ProjectedKernel(ZZMap(), device=device, shots=SHOTS)(X)
    assert_close(measured, ProjectedKernel(ZZMap(), noise="ibm_manila")(X), 0.2)


def test_own_circuit(device):
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("a"), 0)
    circuit.cx(0, 1)
    circuit.measure_all()
    angles = np.array([0.0, 1.0, 2.0])
    (measured,) = device.measure([Request.of(circuit, angles[:, None])], SHOTS)
    assert_close(measured.all_zeros(), np.cos(angles / 2) ** 2, 0.15)
