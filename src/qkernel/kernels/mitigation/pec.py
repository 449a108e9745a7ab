"""Probabilistic error cancellation: circuits drawn from the inverse of a Pauli noise model.

The model is the diagonal of the calibrated PTM of each gate, and of each wait. A drawn Pauli is
never run as a gate, which would bring noise of its own. It is commuted to the end of the circuit,
where it flips bits of the outcome, and on its way it reverses the rotations with which it does not
commute.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial, reduce
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, ParameterVector
from qiskit.circuit.library import IGate

from qkernel.errors import InputError
from qkernel.feature_maps.circuits import active_qubits, readout_layout
from qkernel.kernels.mitigation.plan import HopelessError, MitigationPlan
from qkernel.measuring.experiment import Draw, Experiment, Reader, Readings, Variant
from qkernel.measuring.templates import Template, native_circuit
from qkernel.noise.channels import unitary_ptm
from qkernel.noise.insertion import idle_times
from qkernel.noise.source import NoiseSource
from qkernel.progress import progress
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qkernel.kernels.mitigation.settings import Mitigation

# Paulis are numbered I, X, Y, Z, so that their product is an XOR. A string of them has two bits
# for each qubit.
_COMMUTES = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
_AXES = {"rx": 1, "ry": 2, "rz": 3, "p": 3}
# One draw in so many has no Pauli in it. Those give the raw value, and steady the estimate.
_PLAIN_SHARE = 4
_WAIT = CircuitInstruction(IGate())

_log = logging.getLogger(__name__)


class _Step(NamedTuple):
    """A gate or a wait, and the weight of each Pauli in the inverse of its noise."""

    item: CircuitInstruction
    qubits: tuple[int, ...]
    inverse: np.ndarray


def plan(experiment: Experiment, settings: "Mitigation", seed: int) -> MitigationPlan:
    count = settings.samples
    draws_on = partial(_draws, experiment.template, count, seed)
    block = content_hash("pec", *experiment.values)

    def draw(number: int, source: NoiseSource) -> Draw:
        return draws_on(source)[0][number]

    experiments = []
    for number in range(count):
        variant = Variant(("pec", count, seed), _with_signs, number, partial(draw, number))
        experiments.append(replace(experiment, variant=variant, stream=f"{block} {number}"))
    return MitigationPlan(
        experiments,
        lambda readers: partial(_read, readers),
        lambda source: {"sampling_overhead": draws_on(source)[1]},
    )


def _read(readers: list[Reader], band: slice) -> Readings:
    n_plain = len(readers) // _PLAIN_SHARE
    coming = (reader(band) for reader in progress(readers, "PEC samples"))
    plain, plain_spread = _summed(coming, n_plain)
    drawn, drawn_spread = _summed(coming, len(readers) - n_plain)
    of_shots = plain.variance + drawn.variance
    # The spread among the draws holds both the shot noise and that of drawing them.
    of_drawing = np.maximum(plain_spread + drawn_spread - of_shots, 0)
    # All the draws' shots make one count, so the doubt about a count of 0 is that of their mean.
    doubt = (plain.further_variance + drawn.further_variance) / len(readers)
    value = plain.value + drawn.value
    return Readings(plain.raw / n_plain, value, of_shots, of_drawing + doubt)


def _summed(coming: Iterator[Readings], count: int) -> tuple[Readings, np.ndarray]:
    """The sum of so many readings, and the variance of their values' sum by their spread."""
    total = Readings(*np.zeros(4))
    squares: Any = 0
    for readings in islice(coming, count):
        total = Readings(*map(np.add, total[:4], readings[:4]))
        squares += readings.value**2
    return total, np.maximum(count * squares - total.value**2, 0) / (count - 1)


@lru_cache(maxsize=8)
def _draws(
    template: Template, count: int, seed: int, source: NoiseSource
) -> tuple[list[Draw], float]:
    """The draws, and the overhead: by about that factor the same precision takes more shots."""
    circuit = native_circuit(template, source)
    steps = list(_steps(circuit, source))
    inverses = [step.inverse for step in steps]
    log_norm = sum(math.log(np.abs(inverse).sum()) for inverse in inverses)
    overhead = math.exp(min(2 * log_norm, 700))
    if overhead > count:
        raise HopelessError(
            f"pec is hopeless: its sampling overhead, {overhead:.3g}, is above its {count} "
            "samples; use a shallower map, another mitigation, or Mitigation('pec', samples=...)"
        )
    _log.info(
        "pec has a sampling overhead of %.3g, and %d samples; a device runs them unpacked",
        overhead,
        count,
    )
    n_plain = count // _PLAIN_SHARE
    paulis = np.zeros((len(steps), count), int)
    paulis[:, n_plain:] = _at_least_one(inverses, count - n_plain, np.random.default_rng(seed))

    plain = math.prod(inverse[0] for inverse in inverses)
    weights = np.full(count, (math.exp(log_norm) - plain) / (count - n_plain))
    for inverse, drawn in zip(inverses, paulis, strict=True):
        weights *= np.sign(inverse[drawn])
    weights[:n_plain] = plain / n_plain
    signs, flips = _commuted_to_the_end(circuit, steps, paulis)
    return list(map(Draw, signs, flips, weights.tolist())), overhead


def _commuted_to_the_end(
    circuit: QuantumCircuit, steps: list[_Step], paulis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each draw of a Pauli after every step: each rotation's sign, and the flipped bits."""
    count = paulis.shape[1]
    carried = {qubit: np.zeros(count, int) for qubit in active_qubits(circuit)}
    signs = []
    for (item, qubits, _), drawn in zip(steps, paulis, strict=True):
        string = sum(carried[qubit] << 2 * i for i, qubit in enumerate(qubits))
        images = _pauli_images(item)
        if images is None:
            signs.append(_COMMUTES[_AXES[item.name], string])
        else:
            string = images[string]
        string ^= drawn
        for i, qubit in enumerate(qubits):
            carried[qubit] = string >> 2 * i & 3
    flips = [_COMMUTES[_AXES["rz"], carried[qubit]] < 0 for qubit in readout_layout(circuit)]
    return np.reshape(signs, (-1, count)).T.astype(float), np.transpose(flips)


def _with_signs(circuit: QuantumCircuit, source: NoiseSource) -> QuantumCircuit:
    """Each rotation's angle times a parameter of its own."""
    n_rotations = sum(map(_is_rotation, circuit.data))
    signs = iter(ParameterVector("sign", n_rotations))
    result = circuit.copy_empty_like()
    for item in circuit.data:
        if _is_rotation(item):
            item = item.replace(operation=type(item.operation)(next(signs) * item.params[0]))
        result._append(item)
    return result


def _is_gate(item: CircuitInstruction) -> bool:
    return not item.is_directive() and item.name != "measure"


def _is_rotation(item: CircuitInstruction) -> bool:
    return _is_gate(item) and _pauli_images(item) is None


def _steps(circuit: QuantumCircuit, source: NoiseSource) -> Iterator[_Step]:
    after_gate = cache(lambda *gate: _inverse(source.gate_noise(*gate)))
    while_idle = cache(lambda *wait: _inverse(source.idle_noise(*wait)))
    for item, waits in zip(circuit.data, idle_times(circuit, source), strict=True):
        if _is_gate(item):
            qubits = tuple(circuit.find_bit(qubit).index for qubit in item.qubits)
            yield _Step(item, qubits, after_gate(item.name, qubits))
        for qubit, seconds in waits.items():
            yield _Step(_WAIT, (qubit,), while_idle(qubit, seconds))


def _inverse(noise: np.ndarray | None) -> np.ndarray:
    """The weight of each Pauli in the inverse of the noise's Pauli part."""
    if noise is None:
        return np.ones(1)
    if (fidelities := noise.diagonal()).min() <= 0:
        raise HopelessError("pec is hopeless: a gate's noise has no inverse")
    return reduce(np.kron, [_COMMUTES / 4] * (len(noise).bit_length() // 2)) @ (1 / fidelities)


def _at_least_one(inverses: list[np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    """A Pauli for each gate and circuit, given that not all of a circuit's are I."""
    chances = [np.abs(inverse) / np.abs(inverse).sum() for inverse in inverses]
    errors = np.array([chance[1:].sum() for chance in chances])
    paulis = np.zeros((len(inverses), count), int)
    if errors.any():
        is_first = errors * np.cumprod([1, *(1 - errors[:-1])])
        first = rng.choice(len(errors), count, p=is_first / is_first.sum())
        for gate in np.flatnonzero(errors):
            occurs = (gate == first) | (gate > first) & (rng.random(count) < errors[gate])
            which = rng.choice(len(chances[gate]) - 1, count, p=chances[gate][1:] / errors[gate])
            paulis[gate] = occurs * (1 + which)
    return paulis


_images: dict[tuple[Any, ...], np.ndarray | None] = {}


def _pauli_images(item: CircuitInstruction) -> np.ndarray | None:
    """What a Clifford gate turns each Pauli into; `None` for any other rotation."""
    images = None
    if not item.is_parameterized():
        if (key := (item.name, *item.params)) not in _images:
            sizes = np.abs(unitary_ptm(item.matrix))
            _images[key] = sizes.argmax(axis=0) if (sizes.sum(axis=0) < 1 + 1e-9).all() else None
        images = _images[key]
    if images is None and item.name not in _AXES:
        raise InputError(f"pec needs Clifford gates and Pauli rotations, but got {item.name!r}")
    return images
