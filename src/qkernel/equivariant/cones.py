"""Two light cones with a charge counter, at a cost that does not depend on the width.

The readout P_r Z_0 is the coefficient of z^r in diag(1, −z) ⊗ diag(1, z) ⊗ ... ⊗ diag(1, z). A
gate does nothing to two equal diagonal factors, and the noise keeps them equal and diagonal. So
the readout, run backward, is a matrix on its light cone times one such factor on each other
qubit, and so is a localised input, run forward. The two meet in the middle.

Matrices are Hermitian, so each qubit's four entries are kept as real numbers: ρ₀₀, ρ₁₁,
√2 Re ρ₁₀ and √2 Im ρ₁₀. In this orthonormal basis a map's adjoint is its transpose.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from qkernel.equivariant.channels import NoiseLayer
from qkernel.equivariant.cone_plan import Step, cone_plan
from qkernel.equivariant.layout import Layout, Position
from qkernel.equivariant.superoperators import apply_each, charges, hopping_maps, side_by_side

_HALF = math.sqrt(0.5)
_TO_REAL = np.array(
    [[1, 0, 0, 0], [0, 0, 0, 1], [0, _HALF, _HALF, 0], [0, 1j * _HALF, -1j * _HALF, 0]]
)
_PAIR_TO_REAL = np.kron(_TO_REAL, _TO_REAL)
_READOUT = np.array([[[1.0, 0, 0, 0], [0, -1, 0, 0]]])
_ROTATION_GENERATOR = np.array([[0.0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, -1], [0, 0, 1, 0]])


@dataclass
class _Cone:
    values: np.ndarray
    """(draws, powers of z, 4 ** qubits)."""
    qubits: tuple[int, ...]
    top_power: int

    def ordered(self, first: tuple[int, ...]) -> np.ndarray:
        """As (draws, powers, entries of the `first` qubits, entries of the others)."""
        shape = self.values.shape[:2]
        places = [self.qubits.index(qubit) + 2 for qubit in first]
        others = [axis for axis in range(2, len(self.qubits) + 2) if axis not in places]
        tensor = self.values.reshape(shape + (4,) * len(self.qubits))
        return tensor.transpose(0, 1, *places, *others).reshape(*shape, 4 ** len(first), -1)

    def apply(
        self, terms: Sequence[np.ndarray], taken: tuple[int, ...], given: tuple[int, ...]
    ) -> None:
        """Apply terms[0] + z terms[1], a map from the `taken` qubits to the `given` ones."""
        before = self.ordered(taken)
        shape = (-1, 1, 4 ** len(given), 4 ** len(taken))
        after = terms[0].reshape(shape) @ before
        if len(terms) == 2:
            raised = terms[1].reshape(shape) @ before[:, : self.top_power]
            if after.shape[1] <= self.top_power:
                after = np.concatenate([after, np.zeros_like(after[:, :1])], axis=1)
            after[:, 1:] += raised
        self.values = after.reshape(*after.shape[:2], -1)
        self.qubits = given + tuple(qubit for qubit in self.qubits if qubit not in taken)

    def advance(self, step: Step, matrix: np.ndarray, factors: Sequence[np.ndarray]) -> None:
        """`factors` hold, for each joining qubit, the terms of the factor that it had outside."""
        terms = [matrix]
        for factor in reversed(factors):
            terms = [term.reshape(-1, 4) @ part for term in terms for part in factor]
        self.apply(terms, step.held, step.qubits)


def simulator(
    layout: Layout, hopping: np.ndarray, noise: NoiseLayer, position: Position | None
) -> Callable[[np.ndarray], np.ndarray]:
    plan = cone_plan(layout)
    steps = plan.forward + plan.backward
    charge, depth = layout.charge, layout.depth
    if position and not any(s.layer == position[0] and position[1] in s.qubits for s in steps):
        return lambda theta: np.zeros(len(theta))

    step_matrices = _step_matrices(steps, hopping, noise, position)
    one_layer = _real(noise.maps[0])
    after = [np.eye(4)]  # what each number of layers does to a qubit outside the cones
    for _ in range(depth):
        after.append(one_layer @ after[-1])

    def input_factor(layers: int, qubit: int) -> np.ndarray:
        return after[layers][None, :, int(qubit < charge)]

    def readout_factor(layers: int) -> np.ndarray:
        return after[layers][:2]

    early = {qubit for step in plan.forward for qubit in step.joining}
    late = {0}.union(*(step.joining for step in plan.backward))
    if layout.localised:
        start = _Cone(np.ones((1, 1, 1)), (), charge)
        outside = _outside_both(layout, early | late, after[depth])
    else:
        start = _Cone(_delocalised(layout, len(late), after[depth]), tuple(late), charge)
        early = late
        outside = np.eye(charge + 1)[0]

    def run(theta: np.ndarray) -> np.ndarray:
        matrices = step_matrices(theta)
        state = _Cone(start.values, start.qubits, charge)
        readout = _Cone(_READOUT, (0,), charge)
        for step, matrix in zip(plan.forward, matrices, strict=False):
            state.advance(step, matrix, [input_factor(step.layer, q) for q in step.joining])
        for step, matrix in zip(plan.backward, matrices[len(plan.forward) :], strict=True):
            factors = [readout_factor(depth - 1 - step.layer)] * len(step.joining)
            readout.advance(step, matrix.mT, factors)
        for qubit in early - late:
            state.apply(list(readout_factor(depth - plan.split)), (qubit,), ())
        for qubit in late - early:
            readout.apply(list(input_factor(plan.split, qubit)), (qubit,), ())

        overlaps = state.ordered(readout.qubits)[..., 0] @ readout.values.mT
        # The qubits outside both cones must hold the charge that the two powers of z leave.
        missing = charge - np.add.outer(*map(np.arange, overlaps.shape[1:]))
        weights = outside[np.maximum(missing, 0)] * (missing >= 0)
        return np.zeros(len(theta)) + overlaps.reshape(len(overlaps), -1) @ weights.ravel()

    return run


def _real(maps: np.ndarray) -> np.ndarray:
    basis = _TO_REAL if maps.shape[-1] == 4 else _PAIR_TO_REAL
    return (basis @ maps @ basis.conj().T).real.copy()


def _step_matrices(
    steps: Sequence[Step], hopping: np.ndarray, noise: NoiseLayer, position: Position | None
) -> Callable[[np.ndarray], list[np.ndarray]]:
    """A function from angles to each step's map, (draws, 16, 16) or for a lone qubit 4 × 4."""
    table = [(step.layer, step.edge, step.qubits[0], step.qubits[-1]) for step in steps]
    layers, edges, *ends = np.array(table, int).reshape(-1, 4).T
    qubits = np.array(ends)
    noises = _real(noise.maps[qubits % len(noise.maps)])
    fixed = side_by_side(*noises) @ _real(hopping_maps(hopping[layers, edges]))
    shifted = position and (layers == position[0]) & (qubits == position[1])

    def matrices(theta: np.ndarray) -> list[np.ndarray]:
        angles = theta.transpose(1, 2, 0)[layers, qubits]
        rotations = np.zeros((*angles.shape, 4, 4))
        rotations[..., 0, 0] = rotations[..., 1, 1] = 1
        rotations[..., 2, 2] = rotations[..., 3, 3] = np.cos(angles)
        rotations[..., 3, 2] = np.sin(angles)
        rotations[..., 2, 3] = -rotations[..., 3, 2]
        if position:
            rotations[shifted] = _ROTATION_GENERATOR @ rotations[shifted]
        pairs = fixed[:, None] @ side_by_side(*rotations)
        return [
            pairs[index] if len(step.qubits) == 2 else noises[0, index] @ rotations[0, index]
            for index, step in enumerate(steps)
        ]

    return matrices


def _counted(transfer: np.ndarray, empty: int, filled: int, top_power: int) -> np.ndarray:
    """The chances of each final charge, up to `top_power`, on qubits that feel only the noise."""
    chances = np.eye(1, top_power + 1)[0]
    for factor, count in [(transfer[:2, 0], empty), (transfer[:2, 1], filled)]:
        while count:  # raise the polynomial `factor` to this power, by repeated squaring
            count, odd = divmod(count, 2)
            if odd:
                chances = np.convolve(chances, factor)[: top_power + 1]
            factor = np.convolve(factor, factor)[: top_power + 1]
    return chances


def _outside_both(layout: Layout, inside: set[int], transfer: np.ndarray) -> np.ndarray:
    filled = layout.charge - sum(qubit < layout.charge for qubit in inside)
    return _counted(transfer, layout.n_qubits - len(inside) - filled, filled, layout.charge)


def _delocalised(layout: Layout, n_inside: int, transfer: np.ndarray) -> np.ndarray:
    """The input on the cone, once the other qubits have been counted and traced out."""
    charge, n_outside = layout.charge, layout.n_qubits - n_inside
    weights = np.zeros((charge + 1, n_inside + 1))
    for held in range(max(0, charge - n_outside), min(charge, n_inside) + 1):
        filled = charge - held
        share = math.comb(n_outside, filled) / math.comb(layout.n_qubits, charge)
        weights[:, held] = share * _counted(transfer, n_outside - filled, filled, charge)
    left, right = charges(n_inside)
    by_power = [
        apply_each(row[None, left] * (left == right), [_TO_REAL] * n_inside).real for row in weights
    ]
    return np.stack(by_power, axis=1)
