"""Simulated Gram matrices. Times are medians of warm calls, each on fresh random rows."""

import warnings

import numpy as np

from benchmarks import peers, timing
from benchmarks.timing import compared, duration, timed, timed_with_memory, times, warm_time
from qkernel import FidelityKernel, ShotNoiseWarning, ZZMap

SHOTS = 1024
TARGETS = {
    "zz:6x1400": 5,
    "zz:10x1000": 7,
    "zz:14x300": 10,
    "zz:18x40": 8,
    "zz:6x10000": 3,
    "layers:4x1000": 2,
    "layers:8x1000": 2,
    "layers:12x500": 2,
    "layers:16x100": 2,
    "noisy:4x300": 2_000,
    "noisy:6x1400": 10_000,
    "noisy:8x200": 1_000,
}
HEADER = [*timing.HEADER, "Lightning core", "First call", "Peak memory"]


def fastest(candidates: dict, ours, gates, fresh_rows) -> tuple[str, float]:
    X, totals = fresh_rows(), {}
    for name, make in candidates.items():
        peer = make(gates, X.shape[1])
        peer(X[:1])
        # A peer that on a fraction of the rows is slower than another on all is left at that.
        for count in (len(X) // 16 + 1, len(X) // 4 + 1, len(X)):
            seconds, theirs = timed(peer, X[:count])
            np.testing.assert_allclose(ours(X[:count]), theirs, rtol=0, atol=1e-10, err_msg=name)
            if seconds > 2 * min(totals.values(), default=np.inf):
                break
        else:
            totals[name] = warm_time(peer, fresh_rows)
    return min(totals.items(), key=lambda item: item[1])


def aer_extrapolated(n_qubits: int, n_rows: int, rng: np.random.Generator) -> tuple[str, float]:
    aer, exact = peers.aer_pairs(n_qubits, SHOTS), FidelityKernel(ZZMap(), noise="brisbane")
    count, seconds = 4, 0.0
    while seconds < 4:  # enough pairs that a job's fixed cost does not count
        count *= 2
        X = rng.uniform(0, 1, (count, n_qubits))
        Y = X + rng.normal(0, 0.03, X.shape)  # near rows, whose entries tell models apart
        seconds, theirs = timed(aer, X, Y)
    ours = np.diagonal(exact(X, Y))
    deviations = (theirs - ours) / np.sqrt(ours * (1 - ours) / SHOTS)
    if abs(deviations.sum()) > 5 * np.sqrt(count) or np.abs(deviations).max() > 6:
        raise AssertionError(f"Aer disagrees beyond shot noise: {deviations}")
    name = f"Aer, extrapolated from {count} pairs at {duration(seconds / count)}"
    return name, seconds / count * n_rows * (n_rows + 1) / 2


def measure(case: str) -> tuple[list[str], bool]:
    warnings.simplefilter("ignore", ShotNoiseWarning)
    family, size = case.split(":")
    n_qubits, n_rows = map(int, size.split("x"))
    rng = np.random.default_rng()

    def fresh_rows() -> np.ndarray:
        return rng.uniform(0, 1, (n_rows, n_qubits))

    gates = (peers.layered_gates if family == "layers" else peers.zz_gates)(n_qubits)
    ours = {
        "zz": FidelityKernel(ZZMap()),
        "layers": FidelityKernel(peers.qiskit_circuit(gates, n_qubits)),
        "noisy": FidelityKernel(ZZMap(), noise="brisbane", shots=SHOTS),
    }[family]

    first_call, added = timed_with_memory(ours, fresh_rows())[:2]
    seconds = warm_time(ours, fresh_rows)
    core_ratio = None
    if family == "noisy":
        peer, peer_seconds = aer_extrapolated(n_qubits, n_rows, rng)
    else:
        peer, peer_seconds = fastest(peers.EXACT_PEERS, ours, gates, fresh_rows)
        core_ratio = fastest({"core": peers.lightning_core}, ours, gates, fresh_rows)[1] / seconds

    title = f"{family} {n_qubits} × {n_rows}"
    row, met = compared(title, seconds, peer, peer_seconds, TARGETS.get(case, 2))
    extras = [
        times(core_ratio) if core_ratio else "",
        duration(first_call),
        f"{added / 1e6:.0f} MB",
    ]
    return row + extras, met
