"""Probabilistic error cancellation: circuits drawn from the inverse of a Pauli noise model.

The model is the diagonal of each gate's calibrated PTM. A drawn Pauli is never run as a gate,
which would bring noise of its own. It is commuted to the end of the circuit, where it flips bits
of the outcome, and on its way it reverses the rotations with which it does not commute.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction

from qkernel.errors import InputError
from qkernel.kernels.mitigation.settings import HopelessError
from qkernel.noise.channels import unitary_ptm
from qkernel.noise.halves import Halves
from qkernel.noise.source import NoiseSource

# Paulis are numbered I, X, Y, Z, so that their product is an XOR.
_COMMUTES = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
_AXES = {"rx": 1, "ry": 2, "rz": 3, "p": 3}
_PLAIN_SHARE = 4


@dataclass(frozen=True)
class Samples:
    """The circuits' all-zeros frequencies, times `weights`, add up to the noiseless value."""

    weights: np.ndarray
    signs: np.ndarray
    """For each circuit, the factor on each rotation's angle."""
    flips: np.ndarray
    """For each circuit, the measured bits in which it reads 1 for 0."""
    overhead: float
    """By about this factor more samples are needed for the same precision."""


def plain_samples(count: int) -> int:
    """The first so many have no Pauli in them. They give the raw value, and steady the estimate."""
    return count // _PLAIN_SHARE


def draw_samples(halves: Halves, source: NoiseSource, count: int, seed: int) -> Samples:
    gates = [*_gates(halves.forward), *_gates(halves.backward)]
    inverse_of = cache(lambda *gate: _inverse(source.gate_noise(*gate)))
    inverses = [inverse_of(item.name, qubits) for item, qubits in gates]
    log_norm = sum(math.log(np.abs(inverse).sum()) for inverse in inverses)
    if 2 * log_norm > math.log(count):
        overhead = math.exp(min(2 * log_norm, 700))
        raise HopelessError(
            f"pec is hopeless: its sampling overhead, {overhead:.3g}, is above its {count} "
            "samples; use a shallower map, another mitigation, or Mitigation('pec', samples=...)"
        )
    norm, n_plain = math.exp(log_norm), plain_samples(count)
    paulis = np.zeros((len(gates), count), int)
    paulis[:, n_plain:] = _at_least_one(inverses, count - n_plain, np.random.default_rng(seed))

    weights, signs = np.ones(count), []
    frame = {qubit: np.zeros(count, int) for qubit in halves.qubits}
    for (item, qubits), inverse, drawn in zip(gates, inverses, paulis, strict=True):
        before = sum(frame[qubit] << 2 * i for i, qubit in enumerate(qubits))
        if (images := _pauli_images(item)) is None:
            signs.append(_COMMUTES[_AXES[item.name], before])
        after = (before if images is None else images[before]) ^ drawn
        frame.update({qubit: after >> 2 * i & 3 for i, qubit in enumerate(qubits)})
        weights *= np.sign(inverse[drawn])
    plain = math.prod(inverse[0] for inverse in inverses)
    weights[:n_plain] = plain / n_plain
    weights[n_plain:] *= (norm - plain) / (count - n_plain)
    flips = np.transpose([_COMMUTES[3, frame[qubit]] < 0 for qubit in halves.measured])
    return Samples(weights, np.reshape(signs, (-1, count)).T, flips, norm**2)


def count_rotations(halves: Halves) -> int:
    gates = [*_gates(halves.forward), *_gates(halves.backward)]
    return sum(_pauli_images(item) is None for item, _ in gates)


def with_signs(halves: Halves, signs: Sequence[Any]) -> Halves:
    """Each rotation's angle times its sign, which may be a parameter."""
    coming = iter(signs)

    def signed(half: QuantumCircuit) -> QuantumCircuit:
        result = half.copy_empty_like()
        for item in half.data:
            if not item.is_directive() and _pauli_images(item) is None:
                item = item.replace(operation=type(item.operation)(next(coming) * item.params[0]))
            result._append(item)
        return result

    return replace(halves, forward=signed(halves.forward), backward=signed(halves.backward))


def _gates(half: QuantumCircuit) -> Iterator[tuple[CircuitInstruction, tuple[int, ...]]]:
    for item in half.data:
        if not item.is_directive():
            yield item, tuple(half.find_bit(qubit).index for qubit in item.qubits)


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
