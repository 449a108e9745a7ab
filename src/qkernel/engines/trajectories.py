"""Noisy kernels by Aer, pair by pair and shot by shot: slow, but it needs only a statevector."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction
from qiskit.quantum_info import PTM, Kraus

from qkernel.engines.engine import Engine, Footprint, Prepared
from qkernel.engines.gram import even_spans
from qkernel.errors import InputError
from qkernel.feature_maps import FeatureMap
from qkernel.feature_maps.circuits import placed_instructions
from qkernel.noise.channels import PAULIS
from qkernel.noise.halves import Halves
from qkernel.noise.source import NoiseSource

# Rough rates of one core, for each instruction of each shot.
_SECONDS_PER_AMPLITUDE, _SECONDS_PER_INSTRUCTION = 1e-9, 1e-6
# Fusing gates with their noise pays at fewer qubits than Aer's default of 14.
_FUSED_FROM = 9
# Ctrl-C has to wait for the run that Aer is in.
_SECONDS_PER_RUN = 2.0


def trajectory_bytes(n_qubits: int) -> int:
    return 2 * 16 * 2**n_qubits


@dataclass(frozen=True)
class TrajectoryEngine(Engine):
    """It gives frequencies, not probabilities, so it needs `with_shots` first."""

    circuit: QuantumCircuit
    reads_zero: np.ndarray
    """For each measured bit, the chance that 0 is read when it is 0 and when it is 1."""
    shots: int = 0
    seed: int = 0

    @classmethod
    def of(
        cls, key: str, details: dict[str, Any], halves: Halves, source: NoiseSource
    ) -> "TrajectoryEngine":
        circuit, reads_zero = _noisy_circuit(halves, source)
        per_instruction = _SECONDS_PER_INSTRUCTION + _SECONDS_PER_AMPLITUDE * 2**circuit.num_qubits
        scratch = trajectory_bytes(circuit.num_qubits)
        footprint = Footprint(0, scratch, 1, 0.0, len(circuit) * per_instruction)
        return cls(key, details | {"engine": "aer"}, footprint, True, circuit, reads_zero)

    def with_shots(self, shots: int, seed: int) -> "TrajectoryEngine":
        seconds = self.footprint.pair_seconds * shots / (self.shots or 1)
        footprint = self.footprint._replace(pair_seconds=seconds)
        return replace(self, footprint=footprint, shots=shots, seed=seed)

    def encode(self, feature_map: FeatureMap, X: np.ndarray) -> np.ndarray:
        """Each row carries its position, so that an entry's seed is the same in any tile."""
        return np.column_stack([np.arange(len(X)), feature_map.parameter_values(X)])

    def check(self, values: np.ndarray) -> None:
        if not self.shots:
            raise InputError("the aer engine can only sample; give `shots` a number")

    def prepare(self, values: np.ndarray, *, as_effects: bool, n_threads: int) -> Prepared:
        self.check(values)
        return Prepared(values)

    def pair(
        self,
        states: np.ndarray,
        effects: np.ndarray,
        out: np.ndarray,
        corner: tuple[int, int],
        *,
        mirrored: bool,
        n_threads: int,
    ) -> None:
        for i, x in enumerate(states, corner[0]):
            for j, y in enumerate(effects, corner[1]):
                if not mirrored:
                    out[i, j] = self._frequency(x, y, n_threads)
                elif i <= j:
                    out[i, j] = out[j, i] = self._frequency(x, y, n_threads)

    def _frequency(self, x: np.ndarray, y: np.ndarray, n_threads: int) -> float:
        from qiskit_aer import AerSimulator

        generator = np.random.default_rng([self.seed, int(x[0]), int(y[0])])
        values = np.r_[x[1:], y[1:]]
        bound = self.circuit.assign_parameters([values[p.index] for p in self.circuit.parameters])
        simulator = AerSimulator(
            method="statevector", max_parallel_threads=n_threads, fusion_threshold=_FUSED_FROM
        )
        tally: Counter[str] = Counter()
        per_run = math.ceil(self.shots * _SECONDS_PER_RUN / self.footprint.pair_seconds)
        for run in even_spans(self.shots, per_run):
            seed = generator.integers(2**62)
            job = simulator.run(bound, shots=run.stop - run.start, seed_simulator=seed)
            tally.update(job.result().get_counts())
        outcomes, counts = zip(*sorted(tally.items()), strict=True)
        bits = np.array([list(outcome[::-1]) for outcome in outcomes], dtype=int)
        chances = self.reads_zero[np.arange(bits.shape[1]), bits].prod(axis=1)
        return float(generator.binomial(counts, chances).sum() / self.shots)


def _noisy_circuit(halves: Halves, source: NoiseSource) -> tuple[QuantumCircuit, np.ndarray]:
    """Both halves on the qubits in use, with each gate's noise written out."""

    @cache
    def channel(name: str, qubits: tuple[int, ...]) -> Instruction | None:
        if (noise := source.gate_noise(name, qubits)) is None:
            return None
        # Aer tries the operators in turn, so the likeliest goes first.
        operators = sorted(Kraus(PTM(noise)).data, key=np.linalg.norm, reverse=True)
        return Kraus(operators).to_instruction()

    joined, place = halves.joined(), {qubit: i for i, qubit in enumerate(halves.qubits)}
    circuit = QuantumCircuit(len(place), len(halves.measured))
    items = (item for item in joined.data if not item.is_directive())
    for item, (name, qubits) in zip(items, placed_instructions(joined), strict=True):
        if name != "measure":
            for operation in filter(None, [item.operation, channel(name, qubits)]):
                circuit.append(operation, [place[qubit] for qubit in qubits])
    reads_zero = []
    for bit, qubit in enumerate(halves.measured):
        # Measuring in the effect's own basis leaves only a classical chance of reading 0.
        chances, basis = np.linalg.eigh(np.tensordot(source.zero_effect(qubit), PAULIS, 1))
        circuit.unitary(basis.conj().T, place[qubit])
        circuit.measure(place[qubit], bit)
        reads_zero.append(chances.clip(0, 1))
    return circuit, np.array(reads_zero)
