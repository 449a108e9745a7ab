"""The all-zeros probability for all pairs of rows: pick an engine, and keep within memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qkernel.engines.density import compile_states_and_effects
from qkernel.engines.gates import require_only_gates
from qkernel.engines.gram import Pairing, fill_pairs
from qkernel.engines.jit import LANES
from qkernel.engines.program import Program
from qkernel.engines.resources import (
    SURELY_AVAILABLE,
    available_memory,
    require_memory,
    run_tasks,
    single_threaded_blas,
    threads_worth_starting,
)
from qkernel.engines.statevector import compile_states
from qkernel.feature_maps import AmplitudeMap, FeatureMap
from qkernel.feature_maps.amplitude import unit_rows
from qkernel.noise.halves import transpile_halves
from qkernel.noise.source import NoiseSource

_ENGINES_KEPT = 32
_FEWER_QUBITS = "use fewer features (PCA, say), or amplitude encoding, which needs log₂ as many"


@dataclass(frozen=True)
class Engine:
    """A compiled feature map. k(x, y) comes from `states` of x and `effects` of y."""

    key: str
    """A hash of the circuit, equal in every process."""
    states: Program | None
    """Unset where the normalised row is the state."""
    effects: Program | None = None
    """Unset without noise, where a state is its own effect."""
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def pairing(self) -> Pairing:
        if self.effects:
            return Pairing.DOT
        return Pairing.SQUARED_OVERLAP if self.states else Pairing.SQUARED_DOT


_engines: OrderedDict[tuple[str, str | None], Engine] = OrderedDict()
_engines_lock = threading.Lock()


def compile_engine(feature_map: FeatureMap, n_features: int, noise: NoiseSource | None) -> Engine:
    """The engine for a map. The last few are kept, by content."""
    n_qubits = feature_map.n_qubits(n_features)
    if noise is None and type(feature_map) is AmplitudeMap:
        return Engine("amplitude", None, details={"engine": "statevector", "qubits": n_qubits})
    _refuse_too_wide(n_qubits, noise)  # before building a circuit with n² gates
    key = feature_map.circuit_hash(n_features), noise.key if noise else None
    with _engines_lock:
        if key not in _engines:
            _engines[key] = _compile(key[0], feature_map.build(n_features), noise)
            if len(_engines) > _ENGINES_KEPT:
                _engines.popitem(last=False)
        _engines.move_to_end(key)
        return _engines[key]


def _compile(key: str, circuit: QuantumCircuit, noise: NoiseSource | None) -> Engine:
    if noise is None:
        states = compile_states(circuit)
        return Engine(key, states, details={"engine": "statevector", "qubits": states.n_bits - 1})
    require_only_gates(circuit)
    halves = transpile_halves(circuit, noise)
    n_qubits = len(halves.qubits)
    _refuse_too_wide(n_qubits, noise)  # routing may have drawn in more qubits
    details = {
        "engine": "density",
        "qubits": n_qubits,
        "layout": halves.measured,
        "two_qubit_gates": halves.forward.num_nonlocal_gates()
        + halves.backward.num_nonlocal_gates(),
    }
    return Engine(key, *compile_states_and_effects(halves, noise), details=details)


def _refuse_too_wide(n_qubits: int, noise: NoiseSource | None) -> None:
    vector_bytes = 8 * 4**n_qubits if noise else 16 * 2**n_qubits
    needed = 3 * LANES * vector_bytes  # the least: two blocks of rows, and one thread's scratch
    if needed > SURELY_AVAILABLE:
        purpose = f"{'noisy' if noise else 'exact'} simulation of {n_qubits} qubits"
        require_memory(needed, available_memory(), purpose, _FEWER_QUBITS)


def probabilities(
    engine: Engine,
    feature_map: FeatureMap,
    X: np.ndarray,
    Y: np.ndarray | None,
    *,
    n_threads: int,
    max_memory: int | None = None,
) -> np.ndarray:
    """k(X[i], Y[j]). Without `Y`, the upper triangle of k(X[i], X[j]), mirrored."""
    is_gram = Y is None
    Y = X if Y is None else Y
    block_rows, n_threads = _plan(engine, len(X), len(Y), n_threads, max_memory)
    prepare_x = _preparer(engine.states, feature_map, X, n_threads)
    shares_vectors = is_gram and engine.effects is None
    prepare_y = prepare_x
    if not shares_vectors:
        prepare_y = _preparer(engine.effects or engine.states, feature_map, Y, n_threads)

    out = np.empty((len(X), len(Y)))
    length = 2**engine.states.n_bits if engine.states else X.shape[1]
    with single_threaded_blas(out.size * length):
        for top in range(0, len(X), block_rows):
            left = prepare_x(slice(top, top + block_rows))
            for column in range(top if is_gram else 0, len(Y), block_rows):
                if shares_vectors and column == top:
                    right = left
                else:
                    right = prepare_y(slice(column, column + block_rows))
                fill_pairs(
                    left,
                    right,
                    out,
                    (top, column),
                    engine.pairing,
                    mirrored=is_gram,
                    n_threads=n_threads,
                )
                del right  # before its successor is made
            del left
    return out


def _plan(
    engine: Engine, n_rows: int, n_columns: int, n_threads: int, max_memory: int | None
) -> tuple[int, int]:
    """How many rows to prepare at a time, and with how many threads."""
    programs = [program for program in (engine.states, engine.effects) if program]
    row_bytes = max((8 * 2**program.n_bits for program in programs), default=0)
    scratch = max((program.scratch_bytes for program in programs), default=0)
    output = 8 * n_rows * n_columns
    whole = output + row_bytes * (n_rows + n_columns) + scratch * n_threads
    if max_memory is None and whole <= SURELY_AVAILABLE:
        return max(n_rows, n_columns), n_threads

    available = available_memory()
    way_out = "use fewer rows, or compute it in blocks with kernel(X[start:stop], X)"
    require_memory(output, available, f"a {n_rows} × {n_columns} kernel matrix", way_out)
    room = available - output if max_memory is None else min(max_memory, available - output)
    least = scratch + 2 * LANES * row_bytes
    way_out = _FEWER_QUBITS if room != max_memory else "raise max_memory"
    require_memory(least, room, f"simulating {engine.details['qubits']} qubits", way_out)
    if not programs:
        return max(n_rows, n_columns), n_threads
    if max_memory is None:
        room = max(least, room // 2)  # leave the rest of the machine its share
    n_threads = max(1, min(n_threads, room // least))
    return (room - n_threads * scratch) // (2 * LANES * row_bytes) * LANES, n_threads


def _preparer(
    program: Program | None, feature_map: FeatureMap, X: np.ndarray, n_threads: int
) -> Callable[[slice], np.ndarray]:
    """A function from a slice of the rows to their vectors. Bad rows are refused beforehand."""
    if program is None:
        return unit_rows(X).__getitem__
    all_angles = program.angle_table(feature_map.parameter_values(X))

    def prepare(rows: slice) -> np.ndarray:
        angles = np.ascontiguousarray(all_angles[:, rows])
        n_rows = angles.shape[1]
        vectors = np.empty((n_rows, 2**program.n_bits))
        threads = threads_worth_starting(n_rows * program.work_per_row, n_threads)
        # Short tasks balance the threads, and let Ctrl-C through.
        step = LANES * max(1, min(n_rows // (4 * threads), 10**8 // program.work_per_row) // LANES)
        tasks = [range(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
        run_tasks(lambda: program.runner(angles, vectors), tasks, threads)
        return vectors

    return prepare
