"""Zero-noise extrapolation: amplify the gates' noise, and follow its effect back to none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from math import pi
from typing import TYPE_CHECKING

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Instruction
from qiskit.circuit.library import RZGate

from qkernel.errors import InputError
from qkernel.kernels.mitigation.plan import MitigationPlan
from qkernel.measuring.experiment import Experiment, Reader, Readings, Variant
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qkernel.kernels.mitigation.settings import Mitigation

_SIGNIFICANT = 2  # standard errors
_ROUNDING = 1e-12
_FURTHEST_OUTSIDE = 0.25


def plan(experiment: Experiment, settings: "Mitigation", seed: int) -> MitigationPlan:
    experiments = [experiment]
    for fold in settings.folds[1:]:
        variant = Variant(("fold", fold), partial(folded, fold=fold))
        stream = content_hash(fold, *experiment.values)
        experiments.append(replace(experiment, variant=variant, stream=stream))
    function = experiment.first_function
    lowest = 0.0 if function.is_count else -1.0

    def read(readers: list[Reader], band: slice) -> Readings:
        by_fold = [reader(band) for reader in readers]
        values = np.array([readings.value for readings in by_fold])
        variances = np.array([readings.total_variance for readings in by_fold])
        curve = settings.extrapolation, function.of_random_bits, lowest
        value, variance = extrapolate(settings.folds, values, variances, *curve)
        return Readings(by_fold[0].raw, value, variance, correlations=by_fold[0].correlations)

    return MitigationPlan(experiments, lambda readers: partial(read, readers))


def folded(circuit: QuantumCircuit, source: NoiseSource, fold: int) -> QuantumCircuit:
    """Each noisy gate G becomes G·G†·G…, `fold` gates in all. Nothing is optimised afterwards."""
    is_noisy = cache(lambda *gate: source.gate_noise(*gate) is not None)
    result = circuit.copy_empty_like()
    result.metadata = {"fold": fold}  # twirling merges one-qubit gates, and must make up for that
    for item in circuit.data:
        result.append(item)
        qubits = tuple(circuit.find_bit(qubit).index for qubit in item.qubits)
        if fold > 1 and isinstance(item.operation, Gate) and is_noisy(item.name, qubits):
            for gate in [*_native_inverse(item.operation), item.operation] * (fold // 2):
                result.append(gate, item.qubits)
    return result


def _native_inverse(gate: Instruction) -> Iterator[Instruction]:
    if gate.name == "sx":
        yield from (RZGate(pi), gate, RZGate(pi))
    elif (inverse := gate.inverse()).name == gate.name:
        yield inverse
    else:
        raise InputError(f"zne cannot fold the noisy gate {gate.name!r}; use 'rescale' instead")


def extrapolate(
    folds: Sequence[int],
    values: np.ndarray,
    variances: np.ndarray,
    kind: str,
    floor: float,
    lowest: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The value at fold 0 and its variance, from arrays whose first axis is the fold.

    Args:
        floor: What noise alone reads, towards which an exponential decays.
        lowest: The least that a true value can be. The most is 1.
    """
    degree = len(folds) - 1 if kind == "richardson" else 1
    weights = np.linalg.pinv(np.vander(folds, degree + 1))[-1]
    value = np.tensordot(weights, values, 1)
    variance = np.tensordot(weights**2, variances, 1)
    if kind != "exponential":
        return value, variance
    signal, spread, is_valid = _exponential(folds, values - floor, variances)
    is_valid &= floor + signal > lowest - _FURTHEST_OUTSIDE
    is_valid &= floor + signal < 1 + _FURTHEST_OUTSIDE
    return np.where(is_valid, floor + signal, value), np.where(is_valid, spread, variance)


def _exponential(
    folds: Sequence[int], signals: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A straight line through the logarithms, each weighted by its signal squared.

    A fold counts while the signal keeps its sign and stands clear of the shot noise. The fit is
    valid if two do, and it decays.
    """
    sign = np.sign(signals[0])
    sizes = sign * signals
    counts = np.logical_and.accumulate(sizes > _SIGNIFICANT * np.sqrt(variances) + _ROUNDING)
    sizes = np.where(counts, sizes, 1)
    x = np.reshape(folds, (-1, *[1] * sign.ndim))
    with np.errstate(all="ignore"):  # where it is not valid
        weights = counts * sizes**2 / (counts * sizes**2).sum(axis=0)
        centre = (weights * x).sum(axis=0)
        to_slope = weights * (x - centre) / (weights * (x - centre) ** 2).sum(axis=0)
        to_start = weights - centre * to_slope
        logarithms = np.log(sizes)
        start = np.exp((to_start * logarithms).sum(axis=0))
        variance = start**2 * ((to_start / sizes) ** 2 * variances).sum(axis=0)
        return sign * start, variance, counts[1] & ((to_slope * logarithms).sum(axis=0) < 0)
