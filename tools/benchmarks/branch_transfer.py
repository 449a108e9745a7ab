"""The branch-transfer protocol under FakeFez's noise, from a cold start."""

import numpy as np
from qiskit import transpile
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.fake_provider import FakeFez

from benchmarks import timing
from benchmarks.timing import compared, timed
from qkernel import Device, branch_transfer
from qkernel.branch_transfer import Protocol, simulate
from qkernel.branch_transfer.protocol import BASES, basis_angles

SHOTS = 20_000
HEADER = timing.HEADER
TARGETS = {"transfer-noise:1": 5, "transfer-device:1": 5}


def measure(case: str) -> tuple[list[str], bool]:
    family, size = case.split(":")
    protocol = Protocol(friend_qubits=int(size))

    def ours() -> np.ndarray:
        if family == "transfer-noise":
            tallies = simulate(protocol, FakeFez()).sampled(shots=SHOTS)
        else:
            tallies = branch_transfer.measure(protocol, Device(FakeFez()), shots=SHOTS)
        return np.array([tally.frequencies for tally in tallies.values()])

    def peer() -> np.ndarray:
        circuit = transpile(protocol.circuit(), backend := FakeFez(), seed_transpiler=0)
        job = Sampler(backend).run([(circuit, basis_angles(BASES))], shots=SHOTS)
        bits = job.result()[0].data.meas
        counts = [bits.get_int_counts(basis) for basis in range(len(BASES))]
        return np.array([[c.get(i, 0) / SHOTS for i in range(2**bits.num_bits)] for c in counts])

    (seconds, found), (peer_seconds, expected) = timed(ours), timed(peer)
    np.testing.assert_allclose(found, expected, atol=0.03)
    title = f"{family}, {len(protocol.qubits)} qubits"
    return compared(title, seconds, "IBM's sampler", peer_seconds, TARGETS.get(case, 5))
