"""Kernels as measured circuits: on a fake backend, and up to the moment of submission."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from qiskit.primitives import BitArray
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider import FakeFez
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from benchmarks import timing
from benchmarks.timing import compared, timed, warm_time
from qkernel import Device, FidelityKernel, ZZMap
from qkernel.devices import dispatch, simulators

SHOTS = 1024
HEADER = timing.HEADER
TARGETS = {"fake:4x30": 5, "fake-aer:4x30": 2, "prepare:4x447": 0.5}


def measure(case: str) -> tuple[list[str], bool]:
    family, size = case.split(":")
    n_qubits, n_rows = map(int, size.split("x"))
    rng = np.random.default_rng()

    def fresh_rows() -> np.ndarray:
        return rng.uniform(0, 0.4, (n_rows, n_qubits))

    if family == "prepare":
        results = _preparing(fresh_rows)
    else:
        results = _on_fake_backend(fresh_rows(), through_aer=family == "fake-aer")
    return compared(f"{family} {n_qubits} × {n_rows}", *results, TARGETS.get(case, 2))


def _on_fake_backend(X: np.ndarray, through_aer: bool) -> tuple[float, str, float]:
    """One cold call each, with transpiling and the noise model."""
    seconds, ours = timed(FidelityKernel(ZZMap(), device=Device(FakeFez()), shots=SHOTS), X)

    def peer(rows: np.ndarray) -> None:
        backend = FakeFez()
        if through_aer:
            sampler = SamplerV2.from_backend(backend, default_shots=SHOTS)
        else:
            sampler = Sampler(backend, {"default_shots": SHOTS})
        passes = generate_preset_pass_manager(2, backend, seed_transpiler=0)
        theirs = FidelityQuantumKernel(
            feature_map=ZZMap().build(X.shape[1]),
            fidelity=ComputeUncompute(sampler, pass_manager=passes),
            enforce_psd=False,
        ).evaluate(rows)
        # It routes the whole circuit, so its noise differs a little, and it skips the diagonal.
        above = np.triu_indices(len(rows), 1)
        np.testing.assert_allclose(ours[above], theirs[above], rtol=0.2, atol=0.08)

    if through_aer:
        return seconds, "qiskit-machine-learning, Aer's sampler", timed(peer, X)[0]
    one, ten = timed(peer, X[:2])[0], timed(peer, X[:5])[0]
    total = one + (ten - one) / 9 * (len(X) * (len(X) - 1) / 2 - 1)
    return seconds, "qiskit-machine-learning, IBM's sampler; extrapolated from 10 pairs", total


class _Submitted(Exception):
    pass


def _preparing(fresh_rows) -> tuple[float, str, float]:
    """From the call until the last job is in the journal and its array is handed over."""

    def ours(X: np.ndarray) -> None:
        def hand_over(machine, pubs, *_) -> tuple[str, list]:
            (pub,) = pubs
            return "", [BitArray(np.zeros((len(pub.values()), 1, 1), np.uint8), 1)]

        def send_and_stop(*arguments) -> None:
            send(*arguments)
            raise _Submitted

        send = dispatch._send_missing
        device.set_params(journal=Path(folder, f"{rng.integers(2**62)}.sqlite"))
        kernel = FidelityKernel(ZZMap(), device=device, shots=1)
        with (
            patch.object(simulators, "run", hand_over),
            patch.object(dispatch, "_send_missing", send_and_stop),
            suppress(_Submitted),
        ):
            kernel(X)

    def numpy_alone(X: np.ndarray) -> np.ndarray:
        i, j = np.triu_indices(len(X))
        return np.hstack([X[i], X[j]])

    device, rng = Device("fake_fez"), np.random.default_rng()
    with TemporaryDirectory() as folder:
        seconds = warm_time(ours, fresh_rows)
    return seconds, "NumPy, the array alone", warm_time(numpy_alone, fresh_rows)
