"""Kernels as measured circuits: on a fake backend, up to submission, and as IBM would bill them."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from qiskit.primitives import BitArray, SamplerPub
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider import FakeFez
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from benchmarks import timing
from benchmarks.timing import compared, timed, warm_time
from qkernel import Device, FidelityKernel, ZZMap
from qkernel.devices import dispatch, limits, simulators
from qkernel.devices.machine import local_machine
from qkernel.devices.settings import Settings
from qkernel.devices.twirling import Repeats

SHOTS = 1024
HEADER = timing.HEADER
TARGETS = {"fake:4x30": 5, "fake-aer:4x30": 2, "prepare:4x447": 0.5}
# In executions, not in time.
TARGETS |= {"billed:2x100": 25, "billed:4x100": 10, "billed-linear:6x100": 8}


def measure(case: str) -> tuple[list[str], bool]:
    family, size = case.split(":")
    n_qubits, n_rows = map(int, size.split("x"))
    rng = np.random.default_rng()

    def fresh_rows() -> np.ndarray:
        return rng.uniform(0, 0.4, (n_rows, n_qubits))

    if family.startswith("billed"):
        feature_map = ZZMap(2, "linear") if family == "billed-linear" else ZZMap()
        return _billed(case, feature_map, fresh_rows())
    if family == "prepare":
        results = _preparing(fresh_rows)
    else:
        results = _on_fake_backend(fresh_rows(), through_aer=family == "fake-aer")
    return compared(f"{family} {n_qubits} × {n_rows}", *results, TARGETS.get(case, 2))


def _on_fake_backend(X: np.ndarray, through_aer: bool) -> tuple[float, str, float]:
    """One cold call each, with transpiling and the noise model."""
    device = Device(FakeFez(), pack=False, twirling=False)  # as the peer runs it
    seconds, ours = timed(FidelityKernel(ZZMap(), device=device, shots=SHOTS), X)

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


def _billed(case: str, feature_map: ZZMap, X: np.ndarray) -> tuple[list[str], bool]:
    """A Gram matrix on ibm_fez, each with its defaults. Both are priced by one rule."""
    ours = FidelityKernel(feature_map, device=Device("ibm_fez", journal=False), shots=SHOTS)
    cost = ours.dry_run(X).cost
    pubs = []

    class Recording(SamplerV2):
        def run(self, submitted, *, shots=None):
            pubs.extend(SamplerPub.coerce(pub, shots or SHOTS) for pub in submitted)
            raise _Submitted

    machine = local_machine("fake_fez")
    passes = generate_preset_pass_manager(2, machine.backend, seed_transpiler=0)
    fidelity = ComputeUncompute(Recording(), pass_manager=passes)
    peer = FidelityQuantumKernel(feature_map=feature_map.build(X.shape[1]), fidelity=fidelity)
    with suppress(_Submitted):
        peer.evaluate(X)
    executions = sum(pub.size * pub.shots for pub in pubs)
    plain = Settings.of(Device("ibm_fez", pack=False, twirling=False))
    footprint = limits.footprint(pubs[0].circuit, machine, plain)
    seconds = sum(pub.size * footprint.entry_seconds(Repeats(1, pub.shots)) for pub in pubs)
    seconds += limits.SECONDS_PER_JOB
    ratio = executions / cost.executions
    target = TARGETS.get(case, 1)
    row = [
        f"{case}, {len(cost.slots)} slots",
        f"{cost.executions:,} executions, {cost.qpu_seconds:,.0f} QPU s",
        f"{executions:,} executions, {seconds:,.0f} QPU s (qiskit-machine-learning)",
        f"{ratio:.1f}×, {seconds / cost.qpu_seconds:.1f}×",
        f"{target}×",
    ]
    return row, ratio >= target


def _preparing(fresh_rows) -> tuple[float, str, float]:
    """From the call until the last job is in the journal and its array is handed over."""

    def ours(X: np.ndarray) -> None:
        def hand_over(machine, settings, pubs, *_) -> tuple[str, list]:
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

    device, rng = Device("fake_fez", twirling=False), np.random.default_rng()
    with TemporaryDirectory() as folder:
        seconds = warm_time(ours, fresh_rows)
    return seconds, "NumPy, the array alone", warm_time(numpy_alone, fresh_rows)
