"""Circuits on the graph of `fake_fez`, whose live couplers join 154 qubits.

Each time is of one warm call. The peers' totals are extrapolated from a few pairs or qubits.
"""

import logging

import numpy as np

from benchmarks import timing
from benchmarks.timing import compared, duration, timed, timed_with_memory
from qkernel import CovariantMap, FidelityKernel, ProjectedKernel, ZZMap, make_cosets
from qkernel.measuring.compiling import engine_for
from qkernel.noise.resolve import resolve_noise

CHIP = "fake_fez"
HEADER = [*timing.HEADER, "Peak memory", "Notes"]
TARGETS = {
    "covariant:154x500": 50,
    "noisy-covariant:154x200": 100,
    "bit-flips:154x200": 1 / 20,
    "light-cones:154x500": 100,
}


def measure(case: str) -> tuple[list[str], bool]:
    logging.disable()  # the time estimates
    family, size = case.split(":")
    n_rows = int(size.split("x")[1])
    run = {
        "covariant": lambda n_rows: _beside_cotengra(n_rows, None),
        "noisy-covariant": lambda n_rows: _beside_cotengra(n_rows, CHIP),
        "bit-flips": _bit_flips,
        "light-cones": _light_cones,
    }[family]
    seconds, memory, peer, peer_seconds, notes = run(n_rows)
    target = next(target for name, target in TARGETS.items() if name.startswith(family))
    row, met = compared(f"{family} 154 × {n_rows}", seconds, peer, peer_seconds, target)
    return [*row, f"{memory / 1e6:,.0f} MB", notes], met


def _timed_on_cosets(n_rows: int, **settings):
    kernel = FidelityKernel(CovariantMap(CHIP), **settings)
    X, _ = make_cosets(kernel.feature_map, n_rows)
    kernel(X[:1])
    seconds, memory, estimate = timed_with_memory(kernel.estimate, X)
    notes = f"{duration(seconds / (n_rows * (n_rows + 1) / 2))} a pair"
    if check := estimate.provenance.get("belief_propagation"):
        notes += (
            f"; belief propagation {'off' if check['used'] else 'refused'} by {check['error']:.1g}"
        )
    return kernel, X, estimate.values, seconds, memory, notes


def _beside_cotengra(n_rows: int, noise: str | None):
    """The peer contracts our own tensors, and neither making them nor its search is timed."""
    import cotengra

    kernel, X, gram, seconds, memory, notes = _timed_on_cosets(n_rows, noise=noise)
    source = noise and resolve_noise(noise)
    graph = engine_for(kernel._experiment(X, None), source, "network", None, False).graph
    values = kernel.feature_map.parameter_values(X[:12:2])
    states, effects = (side.prepare(values, side.start) for side in (graph.state, graph.effect))

    def tensors(state: np.ndarray, effect: np.ndarray) -> list[np.ndarray]:
        flat = np.split(state, graph.state.offsets[1:-1])
        flat += np.split(effect.conj(), graph.effect.offsets[1:-1])
        pairs = zip(flat, graph.indices, strict=True)
        return [entries.reshape(*sizes.values()) for entries, sizes in pairs]

    sizes = {name: size for tensor in graph.indices for name, size in tensor.items()}
    inputs = [tuple(tensor) for tensor in graph.indices]
    search = cotengra.HyperOptimizer(["greedy"], max_repeats=32, reconf_opts={}, optlib="random")
    contract = cotengra.array_contract_expression(inputs, (), sizes, optimize=search)
    pairs = [tensors(states[0], effect) for effect in effects]
    contract(*pairs[0])
    peer_seconds, theirs = timed(lambda: np.array([contract(*pair) for pair in pairs]))
    np.testing.assert_allclose(gram[0, :12:2], theirs if noise else abs(theirs) ** 2, rtol=1e-3)
    per_pair = peer_seconds / len(pairs)
    peer = f"cotengra, extrapolated from {len(pairs)} pairs at {duration(per_pair)}"
    return seconds, memory, peer, per_pair * n_rows * (n_rows + 1) / 2, notes


def _bit_flips(n_rows: int):
    *_, seconds, memory, notes = _timed_on_cosets(n_rows, noise=CHIP, bit_flips=8)
    all_zeros = _timed_on_cosets(n_rows, noise=CHIP)[3]
    return seconds, memory, "our all-zeros kernel", all_zeros, notes


def _light_cones(n_rows: int):
    from quimb import pauli
    from quimb.tensor import Circuit

    feature_map = ZZMap(2, CovariantMap(CHIP).edges)
    X = np.random.default_rng().normal(size=(n_rows, 154))
    kernel = ProjectedKernel(feature_map, noise=CHIP)
    kernel(X[:1])
    seconds, memory, _ = timed_with_memory(kernel, X)

    def theirs(row: np.ndarray) -> Circuit:
        circuit = Circuit(154)
        for _ in range(2):
            for qubit, x in enumerate(row):
                circuit.h(qubit)
                circuit.rz(2 * x, qubit)
            for a, b in feature_map.entanglement:
                circuit.rzz(2 * (np.pi - row[a]) * (np.pi - row[b]), a, b)
        return circuit

    def expectations(circuit: Circuit) -> list:
        axes = [pauli(axis) for axis in "XYZ"]
        return [
            circuit.local_expectation(axes, qubit, dtype="complex128", optimize="greedy")
            for qubit in qubits
        ]

    qubits = range(5, 154, 48)
    expectations(theirs(X[1]))  # finds and keeps the orders of contraction
    peer_seconds, found = timed(expectations, theirs(X[0]))
    exact = ProjectedKernel(feature_map).expectations(X[:1])[0, qubits]
    np.testing.assert_allclose(exact, np.real(found), atol=1e-8)
    per_qubit = peer_seconds / len(qubits)
    peer = f"quimb without noise, extrapolated from {len(qubits)} qubits at {duration(per_qubit)}"
    return seconds, memory, peer, per_qubit * 154 * n_rows, f"{duration(seconds / n_rows)} a row"
