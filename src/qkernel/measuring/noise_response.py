"""How a kernel's entries respond to changes of the noise, from one compiled engine."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from qiskit.circuit import Parameter, ParameterVector

from qkernel.engines.engine import PairEngine
from qkernel.engines.job import Job
from qkernel.engines.table import compile_pairs
from qkernel.engines.task import Task
from qkernel.feature_maps.circuits import placed_instructions
from qkernel.measuring.experiment import Experiment
from qkernel.measuring.templates import Template, native_circuit, row_parameters
from qkernel.noise.insertion import READOUT, Channel, with_noise
from qkernel.noise.source import NoiseSource

LARGEST_CHANGE = 30.0
"""Of a strength. A channel's parameter is a cosine, so it needs a bound."""

Coupler = tuple[int, int]


def couplers_of(template: Template, source: NoiseSource) -> list[Coupler]:
    """The pairs of qubits that have a gate in the native circuit."""
    placed = placed_instructions(native_circuit(template, source))
    return sorted({(min(qubits), max(qubits)) for _, qubits in placed if len(qubits) == 2})


def noise_response(
    experiment: Experiment, source: NoiseSource, couplers: tuple[Coupler, ...]
) -> Callable[[np.ndarray], np.ndarray]:
    """The matrix as a function of the relative change in the strength of the gates' errors and
    of the readout's, and then of each coupler's three `AdjustedNoise.rotations`."""
    job = Job(_engine(experiment.template, source, couplers), *experiment.values)

    def matrix(settings: np.ndarray) -> np.ndarray:
        values = np.r_[np.arccos(settings[:2] / LARGEST_CHANGE), settings[2:]]
        return job.extended_by(values).evaluate(n_threads=1)[0]

    return matrix


@lru_cache(maxsize=4)
def _engine(template: Template, source: NoiseSource, couplers: tuple[Coupler, ...]) -> PairEngine:
    native = native_circuit(template, source)
    gate_change, readout_change = ParameterVector("change", 2)
    angles = ParameterVector("rotation", 3 * len(couplers))
    circuit = native.copy_empty_like()
    for item in with_noise(native, source).data:
        if item.name == "channel":
            change = readout_change if item.label == READOUT else gate_change
            circuit.append(_changeable(item.operation, change), item.qubits)
            continue
        circuit.append(item)
        pair = tuple(sorted(native.find_bit(qubit).index for qubit in item.qubits))
        if pair in couplers and not item.is_directive():
            first = 3 * couplers.index(pair)
            circuit.rzz(angles[first], *pair)
            circuit.rz(angles[first + 1], pair[0])
            circuit.rz(angles[first + 2], pair[1])
    shared = [gate_change, readout_change, *angles]
    first_row, second_row = row_parameters(template, native)
    return compile_pairs(Task(circuit, first_row + shared, second_row + shared))


def _changeable(channel: Channel, change: Parameter) -> Channel:
    """N + δ·(N² − N): the channel N at δ = 0, twice over at δ = 1, and a straight line between."""
    ((ptm,),) = channel.factors
    return Channel([np.array([ptm, LARGEST_CHANGE * (ptm @ ptm - ptm)])], change)
