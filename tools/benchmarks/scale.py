"""Wide circuits and many rows. Each time is of one warm call, on standardised random rows."""

import logging
import os
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from benchmarks import timing
from benchmarks.timing import compared, duration, timed, timed_with_memory
from qkernel import FidelityKernel, QuantumSVC, ZZMap

LANDMARKS, HELD_OUT, BUDGET = 1000, 5000, 10**9
LINEAR = ZZMap(entanglement="linear")
HEADER = [*timing.HEADER, "Peak memory", "Notes"]
TARGETS = {
    "mps:100x1000": 1000,
    "mps:165x640": 1000,
    "mps:165x6400": 1000,
    "noisy-mps:16x200": 1000,
    "nystrom:8x10000": 1 / 3,
    "nystrom:8x100000": 1 / 3,
    "disk:8x3000": 1 / 2,
    "disk:8x30000": 1 / 2,
}


def measure(case: str) -> tuple[list[str], bool]:
    family, size = case.split(":")
    n_qubits, n_rows = map(int, size.split("x"))
    run = {"mps": _mps, "noisy-mps": _noisy_mps, "nystrom": _nystrom, "disk": _disk}[family]
    seconds, memory, peer, peer_seconds, notes, is_right = run(n_qubits, n_rows)
    target = TARGETS.get(case) or next(t for c, t in TARGETS.items() if c.startswith(family))
    row, met = compared(f"{family} {n_qubits} × {n_rows}", seconds, peer, peer_seconds, target)
    notes += "" if is_right else ", missed"
    return [*row, f"{memory / 1e6:,.0f} MB", notes], met and is_right


def _warm(kernel: FidelityKernel, n_qubits: int, n_rows: int) -> np.ndarray:
    X = np.random.default_rng().normal(size=(n_rows, n_qubits))
    kernel.set_params(bandwidth="auto").fit(X)(X[:2])
    return X


def _mps(n_qubits: int, n_rows: int):
    kernel = FidelityKernel(LINEAR)
    X = _warm(kernel, n_qubits, n_rows)
    seconds, memory, gram = timed_with_memory(kernel, X)
    rows, per_pair = kernel.bandwidth_ * X[:6], {}
    for name, peer in {"quimb": _quimb_pairs, "Aer MPS": _aer_pairs}.items():
        per_pair[name], theirs = peer(LINEAR.build(n_qubits), rows)
        np.testing.assert_allclose(gram[np.triu_indices(len(rows), 1)], theirs, atol=1e-8)
    name, pairs = min(per_pair, key=per_pair.get), n_rows * (n_rows + 1) / 2
    peer = f"{name}, extrapolated from {len(theirs)} pairs at {duration(per_pair[name])}"
    notes = f"{seconds / pairs * 1e6:.2g} µs a pair"
    return seconds, memory, peer, per_pair[name] * pairs, notes, True


def _quimb_pairs(circuit, rows: np.ndarray) -> tuple[float, list[float]]:
    """Only the overlaps are timed, since a state serves a whole row of the matrix."""
    from quimb.tensor import CircuitMPS

    def state(row: np.ndarray):
        theirs, bound = CircuitMPS(circuit.num_qubits, cutoff=1e-24), circuit.assign_parameters(row)
        for item in bound.data:
            qubits = [bound.find_bit(qubit).index for qubit in item.qubits]
            theirs.apply_gate_raw(item.operation.to_matrix(), qubits[::-1])
        return theirs.psi

    def overlaps() -> list[float]:
        pairs = zip(*np.triu_indices(len(rows), 1), strict=True)
        return [abs(states[i].overlap(states[j])) ** 2 for i, j in pairs]

    states = [state(row) for row in rows]
    overlaps()  # finds and keeps the order of contraction
    seconds, values = timed(overlaps)
    return seconds / len(values), values


def _aer_pairs(circuit, rows: np.ndarray) -> tuple[float, list[float]]:
    """Only the simulation is timed, not the binding."""
    from qiskit_aer import AerSimulator

    bound = [circuit.assign_parameters(row) for row in rows]
    places = zip(*np.triu_indices(len(rows), 1), strict=True)
    pairs = [bound[i].compose(bound[j].inverse()) for i, j in places]
    for pair in pairs:
        pair.save_amplitudes_squared([0])
    simulator = AerSimulator(
        method="matrix_product_state",
        matrix_product_state_truncation_threshold=1e-24,
        max_parallel_experiments=0,
    )
    seconds, result = timed(lambda: simulator.run(pairs, shots=1).result())
    return seconds / len(pairs), [
        result.data(i)["amplitudes_squared"][0] for i in range(len(pairs))
    ]


def _noisy_mps(n_qubits: int, n_rows: int):
    kernel, shots = FidelityKernel(LINEAR, noise="brisbane", shots=1024), 128
    logging.disable()  # the time estimates
    X = _warm(kernel, n_qubits, n_rows)
    seconds, memory, _ = timed_with_memory(kernel, X)
    expected = kernel.set_params(shots=None)(X[:1])[0, 0]
    kernel.set_params(engine="aer", shots=1)(X[:1])
    aer_seconds, sampled = timed(kernel.set_params(shots=shots), X[:1])
    np.testing.assert_allclose(sampled, expected, atol=5 * np.sqrt(expected / shots))
    peer = f"Aer through engine='aer', extrapolated from one pair at {shots} shots"
    pairs = n_rows * (n_rows + 1) / 2
    notes = f"{seconds / pairs * 1e6:.2g} µs a pair"
    return seconds, memory, peer, aer_seconds * 1024 / shots * pairs, notes, True


def _nystrom(n_qubits: int, n_rows: int):
    """Fitting, and predicting the held-out rows."""
    X, y = make_classification(
        n_rows + HELD_OUT, n_qubits, n_informative=n_qubits, n_redundant=0, random_state=0
    )

    def accuracy(model, count: int) -> float:
        return model.fit(X[:count], y[:count]).score(X[n_rows:], y[n_rows:])

    ours, few = QuantumSVC(n_landmarks=LANDMARKS), min(n_rows, HELD_OUT)
    accuracy(ours, 20)
    seconds, memory, score = timed_with_memory(accuracy, ours, n_rows)
    linear = LinearSVC(**ours.solver_[-1].get_params())
    rbf = make_pipeline(StandardScaler(), Nystroem(n_components=LANDMARKS, random_state=0), linear)
    peer_seconds, rbf_score = timed(accuracy, rbf, n_rows)
    on_few, full = accuracy(ours, few), accuracy(QuantumSVC(), few)
    notes = (
        f"accuracy {score:.3f} (RBF {rbf_score:.3f}); "
        f"on {few:,} rows {on_few:.3f}, and {full:.3f} with the full kernel"
    )
    return seconds, memory, "RBF Nystroem", peer_seconds, notes, on_few >= full - 0.02


def _disk(n_qubits: int, n_rows: int):
    """The file goes to the temporary folder, which TMPDIR sets."""
    kernel = FidelityKernel(max_memory=BUDGET)
    X, few = _warm(kernel, n_qubits, n_rows), min(n_rows, 10_000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "K.npy")
        seconds, memory, stored = timed_with_memory(lambda: kernel(X, out=path))
        in_memory, gram = timed(kernel, X[-few:])
        np.testing.assert_allclose(stored[-few::97, -few:], gram[::97], rtol=0, atol=1e-14)
        del stored
        path.unlink()
        writing = timed(_write_plainly, path, gram, n_rows**2)[0]
    notes = f"writing as many bytes takes {duration(writing)}; budget {BUDGET / 1e6:,.0f} MB"
    peer = f"in memory, at the rate of {few:,} rows"
    return seconds, memory, peer, in_memory * (n_rows / few) ** 2, notes, memory <= BUDGET


def _write_plainly(path: Path, matrix: np.ndarray, n_entries: int) -> None:
    with path.open("wb") as file:
        for start in range(0, n_entries, matrix.size):
            file.write(matrix.ravel()[: n_entries - start].data)
        file.flush()
        os.fsync(file.fileno())
