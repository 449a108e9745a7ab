"""The whole density matrix, for any channel. It is the plain twin of the other engines."""

from collections.abc import Callable

import numpy as np

from qkernel.equivariant.channels import NoiseLayer
from qkernel.equivariant.layout import Layout, Position
from qkernel.equivariant.superoperators import apply_each, charges, hopping_maps, side_by_side

# A Z rotation by θ multiplies |a⟩⟨b| by exp(iθ(a − b)).
_WINDING = np.array([0, -1j, 1j, 0])


def simulator(
    layout: Layout, hopping: np.ndarray, noise: NoiseLayer, position: Position | None
) -> Callable[[np.ndarray], np.ndarray]:
    start, readout = _input(layout), _readout(layout)
    hops = [hopping_maps(angles) for angles in hopping]

    def run(theta: np.ndarray) -> np.ndarray:
        phases = np.exp(theta[..., None] * _WINDING)
        if position:
            phases[:, *position] *= _WINDING
        rotations = phases[..., None] * np.eye(4)
        rho = np.tile(start, (len(theta), 1))
        for layer in range(layout.depth):
            gates = [
                hops[layer][group[0]] @ side_by_side(*rotations[:, layer, group].swapaxes(0, 1))
                if len(group) == 2
                else rotations[:, layer, group[0]]
                for group in layout.groups(layer)
            ]
            # An odd layer of a ring starts at qubit 1, and ends with qubit 0.
            shift = layout.groups(layer)[0][0]
            rho = _cycled(apply_each(_cycled(rho, shift), gates), -shift % layout.n_qubits)
            rho = apply_each(rho, noise.each)
        return rho.real @ readout

    return run


def _cycled(rho: np.ndarray, count: int) -> np.ndarray:
    """With the first `count` qubits moved to the back."""
    return rho.reshape(len(rho), 4**count, -1).mT.reshape(len(rho), -1)


def _input(layout: Layout) -> np.ndarray:
    n, charge = layout.n_qubits, layout.charge
    if layout.localised:
        # The first `charge` digits are 3, for |1⟩⟨1|, and the others are 0.
        entries = np.arange(4**n) == 4**n - 4 ** (n - charge)
    else:
        left, right = charges(n)
        entries = (left == charge) & (right == charge)
    return entries / np.sqrt(entries.sum(), dtype=complex)


def _readout(layout: Layout) -> np.ndarray:
    z_0 = np.array([1, 0, 0, -1], np.int8)
    for _ in range(layout.n_qubits - 1):
        z_0 = np.outer(z_0, np.array([1, 0, 0, 1], np.int8)).ravel()
    return z_0 * (charges(layout.n_qubits)[0] == layout.charge)
