"""Kernels as measured circuits: on a fake backend, and up to the moment of submission."""

from contextlib import suppress
from unittest.mock import patch

import numpy as np
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider import FakeFez
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from benchmarks import timing
from benchmarks.timing import compared, timed, warm_time
from qkernel import Device, FidelityKernel, ZZMap
from qkernel.devices import dispatch

SHOTS = 1024
HEADER = timing.HEADER
TARGETS = {"fake:4x30": 5, "prepare:4x447": 0.5}


def measure(case: str) -> tuple[list[str], bool]:
    family, size = case.split(":")
    n_qubits, n_rows = map(int, size.split("x"))
    rng = np.random.default_rng()
    how = _on_fake_backend if family == "fake" else _preparing
    results = how(n_qubits, lambda: rng.uniform(0, 0.1, (n_rows, n_qubits)))
    return compared(f"{family} {n_qubits} × {n_rows}", *results, TARGETS.get(case, 2))


def _on_fake_backend(n_qubits: int, fresh_rows) -> tuple[float, str, float]:
    """One cold call each, transpiling included."""
    X, backend = fresh_rows(), FakeFez()
    seconds, ours = timed(FidelityKernel(ZZMap(), device=Device(FakeFez()), shots=SHOTS), X)
    fidelity = ComputeUncompute(
        Sampler(backend, {"default_shots": SHOTS}),
        pass_manager=generate_preset_pass_manager(2, backend, seed_transpiler=0),
    )
    peer = FidelityQuantumKernel(
        feature_map=ZZMap().build(n_qubits), fidelity=fidelity, enforce_psd=False
    )
    peer_seconds, theirs = timed(peer.evaluate, X)
    # The peer routes the whole circuit and skips the diagonal, so its noise differs a little.
    above = np.triu_indices(len(X), 1)
    if np.corrcoef(ours[above], theirs[above])[0, 1] < 0.98:
        raise AssertionError("qiskit-machine-learning disagrees")
    return seconds, "qiskit-machine-learning", peer_seconds


class _Submitted(Exception):
    pass


def _preparing(n_qubits: int, fresh_rows) -> tuple[float, str, float]:
    """From the call to the first job's array, with one shot so that all pairs are one job."""
    sent = []

    def stop(machine, pubs, *_):
        sent[:] = pubs
        raise _Submitted

    def ours(X: np.ndarray) -> None:
        with patch.object(dispatch, "run_now", stop), suppress(_Submitted):
            kernel(X)

    def numpy_alone(X: np.ndarray) -> np.ndarray:
        i, j = np.triu_indices(len(X))
        return np.hstack([X[i], X[j]])

    kernel, X = FidelityKernel(ZZMap(), device=Device("fake_fez"), shots=1), fresh_rows()
    ours(X)
    print(len(sent[0][1]))
    return warm_time(ours, fresh_rows), "NumPy, the array alone", warm_time(numpy_alone, fresh_rows)
