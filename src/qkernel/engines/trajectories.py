"""Noisy circuits by Aer, one by one and shot by shot: slow, but it needs only a statevector."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, Parameter
from qiskit.quantum_info import PTM, Kraus

from qkernel.engines.engine import Footprint, PairEngine, Prepared, RowEngine, Window
from qkernel.engines.gram import even_spans
from qkernel.engines.task import Task
from qkernel.feature_maps import FeatureMap

# Rough rates of one core, for each instruction of each shot.
_SECONDS_PER_AMPLITUDE = 1e-9
_SECONDS_PER_INSTRUCTION = 1e-6
# Fusing gates with their noise pays at fewer qubits than Aer's default of 14.
_FUSED_FROM = 9
# Ctrl-C has to wait for the run that Aer is in.
_SECONDS_PER_RUN = 2.0


def trajectory_bytes(n_qubits: int) -> int:
    return 2 * 16 * 2**n_qubits


@dataclass(frozen=True)
class TrajectoryEngine(PairEngine):
    """It gives means over shots, not probabilities, so it needs `with_shots` first."""

    circuit: QuantumCircuit
    parameters: Sequence[Parameter]
    """Those of a pair's first row, and then of its second."""
    is_weighted: bool
    """Whether a row ends in the task's `effect_angles`."""
    shots: int = 1
    seed: int = 0

    def with_shots(self, shots: int, seed: int) -> "TrajectoryEngine":
        seconds = self.footprint.pair_seconds * shots / self.shots
        footprint = self.footprint._replace(pair_seconds=seconds)
        return replace(self, footprint=footprint, shots=shots, seed=seed)

    def encode(self, feature_map: FeatureMap, X: np.ndarray) -> np.ndarray:
        """Each row carries its position, so that an entry's seed is the same in any tile."""
        return np.column_stack([np.arange(len(X)), feature_map.parameter_values(X)])

    def check(self, values: np.ndarray) -> None:
        """Aer takes any row."""

    def prepare(self, values: np.ndarray, *, as_effects: bool, n_threads: int) -> Prepared:
        return Prepared(values)

    def pair(self, states: np.ndarray, effects: np.ndarray, into: Window, n_threads: int) -> None:
        for i, x in enumerate(states, into.top):
            for j, y in enumerate(effects, into.left):
                if not into.is_gram:
                    into.matrix[i, j] = self._mean(x, y, n_threads)
                elif i <= j:
                    into.matrix[i, j] = into.matrix[j, i] = self._mean(x, y, n_threads)

    def _mean(self, x: np.ndarray, y: np.ndarray, n_threads: int) -> float:
        generator = np.random.default_rng([self.seed, int(x[0]), int(y[0])])
        values = dict(zip(self.parameters, [*x[1:], *y[1:]], strict=True))
        bits, shares = _sample(self.circuit, values, self.shots, generator, n_threads)
        if not self.is_weighted:
            return float(shares @ ~bits.any(axis=1))
        angles = y[-bits.shape[1] :]
        scores = np.cos(angles) + np.where(bits, -1, 1) * np.sin(angles)
        return float(shares @ scores.prod(axis=1))


def trajectory_pairs(task: Task) -> TrajectoryEngine:
    circuit = _aer_circuit(task)
    parameters = [*task.parameters, *task.partner_parameters]
    is_weighted = bool(task.effect_angles)
    footprint = _footprint(circuit)
    return TrajectoryEngine(task.details("aer"), footprint, True, circuit, parameters, is_weighted)


def trajectory_rows(task: Task) -> RowEngine:
    """A row of values ends in its number of shots and their seed."""
    circuit = _aer_circuit(task)

    def run(values: np.ndarray, n_threads: int) -> Prepared:
        coincidences = []
        for *row, shots, seed in values:
            bound = dict(zip(task.parameters, row, strict=True))
            generator = np.random.default_rng(int(seed))
            bits, shares = _sample(circuit, bound, int(shots), generator, n_threads)
            coincidences.append((shares * bits.T) @ bits)
        return Prepared(np.array(coincidences))

    return RowEngine(task.details("aer"), _footprint(circuit), "shots", run)


def trajectory_shots(
    task: Task, values: np.ndarray, shots: int, generator: np.random.Generator, n_threads: int
) -> np.ndarray:
    """Every shot of each row of values, in random order, (rows, shots, bits)."""
    circuit = _aer_circuit(task)
    by_row = []
    for row in values:
        bound = dict(zip(task.parameters, row, strict=True))
        bits, shares = _sample(circuit, bound, shots, generator, n_threads)
        counts = np.rint(shares * shots).astype(int)
        by_row.append(generator.permutation(bits.repeat(counts, axis=0)))
    return np.array(by_row)


def shot_seconds(n_instructions: int, n_qubits: int) -> float:
    return n_instructions * (_SECONDS_PER_INSTRUCTION + _SECONDS_PER_AMPLITUDE * 2**n_qubits)


def _footprint(circuit: QuantumCircuit) -> Footprint:
    """For one shot."""
    return Footprint(
        row_bytes=0,
        scratch_bytes=trajectory_bytes(circuit.num_qubits),
        rows_at_once=1,
        row_seconds=0.0,
        pair_seconds=shot_seconds(len(circuit), circuit.num_qubits),
    )


def _sample(
    circuit: QuantumCircuit,
    values: dict[Parameter, float],
    shots: int,
    generator: np.random.Generator,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The outcomes that occurred, (outcomes, bits), and the share of the shots that each took."""
    from qiskit_aer import AerSimulator

    bound = circuit.assign_parameters(values, strict=False)
    simulator = AerSimulator(
        method="statevector", max_parallel_threads=n_threads, fusion_threshold=_FUSED_FROM
    )
    tally: Counter[str] = Counter()
    for run in even_spans(shots, math.ceil(_SECONDS_PER_RUN / _footprint(circuit).pair_seconds)):
        seed = generator.integers(2**62)
        job = simulator.run(bound, shots=run.stop - run.start, seed_simulator=seed)
        tally.update(job.result().get_counts())
    outcomes, counts = zip(*sorted(tally.items()), strict=True)
    bits = np.array([list(outcome[::-1]) for outcome in outcomes]) == "1"
    return bits, np.divide(counts, shots)


def _aer_circuit(task: Task) -> QuantumCircuit:
    """On the qubits in use, with Kraus operators for the channels."""

    @cache
    def kraus(ptm_bytes: bytes, size: int) -> Instruction:
        operators = Kraus(PTM(np.frombuffer(ptm_bytes).reshape(size, size))).data
        # Aer tries the operators in turn, so the likeliest goes first.
        return Kraus(sorted(operators, key=np.linalg.norm, reverse=True)).to_instruction()

    place_of = {task.circuit.qubits[qubit]: i for i, qubit in enumerate(task.qubits)}
    circuit = QuantumCircuit(len(task.qubits), len(task.measured))
    for half in task.halves:
        for item in half.data:
            operation = item.operation
            if item.name == "channel":
                ((ptm,),) = operation.factors
                operation = kraus(ptm.tobytes(), len(ptm))
            circuit.append(operation, [place_of[qubit] for qubit in item.qubits])
    circuit.measure([task.qubits.index(qubit) for qubit in task.measured], circuit.clbits)
    return circuit
