"""What a device's calibration predicts, before anything is sent."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from qiskit import QuantumCircuit

from qkernel.devices.cost import Cost
from qkernel.feature_maps.circuits import active_qubits, placed_instructions
from qkernel.measuring.experiment import Experiment
from qkernel.measuring.functions import all_zeros
from qkernel.measuring.simulator import Simulator
from qkernel.measuring.templates import native_circuit
from qkernel.noise.source import NoiseSource

LIKELY_STRENGTH = 3
"""A calibration gives the best case. Real runs had errors of about this many times its own."""

_MOST_QUBITS_SIMULATED = 8
_ROWS_SIMULATED = 16


@dataclass(frozen=True)
class DryRun:
    """What a kernel's call would cost on its device, and what to expect of it.

    Attributes:
        cost: The circuits, executions and QPU seconds.
        predicted_diagonal: For a fidelity kernel, the mean chance of all zeros for x = y at best,
            by the calibration. It is 1 on a perfect device.
        is_simulated: If not, the circuit is too wide, and the prediction is the chance that no
            error occurs.
        sampling_overhead: Of PEC.
        tripled_diagonal: The prediction with errors three times as large, as on real runs.
    """

    cost: Cost
    predicted_diagonal: float | None = None
    is_simulated: bool = False
    sampling_overhead: float | None = None
    tripled_diagonal: float | None = None


def predict_diagonal(experiment: Experiment, source: NoiseSource) -> tuple[float, bool]:
    """The mean k(x, x) under the noise, and whether it was simulated."""
    circuit = native_circuit(experiment.template, source)
    no_error = _chance_of_no_error(circuit, source)
    if no_error == 1 or len(active_qubits(circuit)) > _MOST_QUBITS_SIMULATED:
        return no_error, no_error == 1
    sample = experiment.X[:: math.ceil(len(experiment.X) / _ROWS_SIMULATED)]
    gram = Simulator(source).all_zeros(replace(experiment, X=sample, Y=None, functions=all_zeros))
    return float(gram.diagonal().mean()), True


def over_slots(diagonal: float, cost: Cost) -> float:
    """From the first slot's k(x, x) to that of all: a slot's signal decays with its errors."""
    floor = 0.5 ** len(cost.layout)
    if len(cost.slots) == 1 or diagonal <= floor:
        return diagonal
    signal = (diagonal - floor) / (1 - floor)
    return floor + (1 - floor) * float(np.mean(signal ** np.array(cost.relative_errors)))


def _chance_of_no_error(circuit: QuantumCircuit, source: NoiseSource) -> float:
    """The product of the gates' process fidelities and the chances of reading 0 as 0."""
    chance = 1.0
    for (name, qubits), count in Counter(placed_instructions(circuit)).items():
        if name == "measure":
            chance *= 1 - source.misread(qubits)[0, 0]
        elif (noise := source.gate_noise(name, qubits)) is not None:
            chance *= (np.trace(noise) / len(noise)) ** count
    return float(chance)
