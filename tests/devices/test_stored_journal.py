"""A journal that version 0.1.0 left unfinished is resumed without paying again.

The archive holds that journal and the stand-in's jobs, and is never regenerated. Each of the calls
below was cut off in it with one job done and one sent. So these tests also pin the keys by which
the journal knows a circuit.
"""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_close
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel import Device, FidelityKernel, ProjectedKernel, Request, ZZMap

X = np.array([[0.1, 0.9], [0.7, 0.3], [0.4, 0.5]])
SHOTS = 200


@pytest.fixture
def device(ibm):
    with zipfile.ZipFile(Path(__file__).with_name("unfinished_format_1.zip")) as archive:
        archive.extractall(ibm.folder)
    ibm.hooks["submit"] = lambda _: pytest.fail("an entry was paid for again")
    with Device("ibm_manila", journal=ibm.folder / "journal.sqlite") as device:
        yield device


def test_fidelity_kernel(device):
    estimate = FidelityKernel(ZZMap(), device=device, shots=SHOTS).estimate(X)
    assert estimate.provenance["job_ids"] == ["job001", "job000"]
    assert_close(estimate.values, FidelityKernel(ZZMap(), noise="ibm_manila")(X), 0.12)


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
