"""The density matrix's block within the input's charge sector.

It is exact without noise, to first order in any noise that moves no charge between qubits, and
to every order if charge that leaves the sector cannot return.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qkernel.equivariant.channels import NoiseLayer
from qkernel.equivariant.layout import Layout, Position
from qkernel.equivariant.sector import Sector


@dataclass(frozen=True, eq=False)
class SectorBlock:
    sector: Sector
    start: np.ndarray
    unitaries: np.ndarray

    @classmethod
    def of(cls, layout: Layout, hopping: np.ndarray, sector: Sector) -> "SectorBlock":
        # Of all the states of one charge, the localised one has the lowest index.
        start = np.arange(len(sector)) < (1 if layout.localised else len(sector))
        return cls(sector, start / np.sqrt(start.sum()), sector.hopping_layers(layout, hopping))

    def simulator(
        self, noise: NoiseLayer, position: Position | None
    ) -> Callable[[np.ndarray], np.ndarray]:
        damping = self.sector.diagonal(noise)

        def run(theta: np.ndarray) -> np.ndarray:
            phases = self.sector.phases(theta)
            rho = np.outer(self.start, self.start)
            for layer in range(len(self.unitaries)):
                rho = self._through_gates(rho, phases, layer, position)
                rho *= damping
            return self._read(rho)

        return run

    def first_order(
        self, generator: NoiseLayer, position: Position
    ) -> Callable[[np.ndarray], np.ndarray]:
        """A function from angles to (draws, 2): the noiseless gradient, and its slope in γ.

        The slope is the sum over layers of Tr[B 𝓛A], where A is the state at the layer's noise
        and B the readout carried back to it. Carrying the sum of all 𝓛A forward gives the same.
        """
        rates = self.sector.diagonal(generator, np.add)

        def run(theta: np.ndarray) -> np.ndarray:
            phases = self.sector.phases(theta)
            both = np.multiply.outer([[1], [0]], np.outer(self.start, self.start))
            for layer in range(len(self.unitaries)):
                both = self._through_gates(both, phases, layer, position)
                both[1] += rates * both[0]
            return self._read(both).T

        return run

    def all_gradients(self, theta: np.ndarray) -> np.ndarray:
        """Every noiseless derivative, (draws, depth, qubits), from one pass each way."""
        phases = self.sector.phases(theta)
        state = self.start
        rotated = []
        for layer, unitary in enumerate(self.unitaries):
            rotated.append(state * phases[:, layer])
            state = rotated[-1] @ unitary.T
        gradients = np.empty(theta.shape)
        bra = state.conj() * self.sector.z_0
        for layer in reversed(range(len(self.unitaries))):
            bra = bra @ self.unitaries[layer]
            gradients[:, layer] = -2 * (bra * rotated[layer]).imag @ self.sector.bits
            bra *= phases[:, layer]
        return gradients

    def _through_gates(
        self, rho: np.ndarray, phases: np.ndarray, layer: int, position: Position | None
    ) -> np.ndarray:
        rho = rho * (phases[:, layer, :, None] * phases[:, layer, None, :].conj())
        if position and position[0] == layer:
            filled = 1j * self.sector.bits[:, position[1]]
            rho *= filled[:, None] - filled
        # ρ is Hermitian, so UρU† = (ρU†)†U†: two products, each over all draws at once.
        adjoint = self.unitaries[layer].conj().T
        size = len(self.sector)
        half = (rho.reshape(-1, size) @ adjoint).reshape(rho.shape)
        return (np.conjugate(half.mT, order="C").reshape(-1, size) @ adjoint).reshape(rho.shape)

    def _read(self, rho: np.ndarray) -> np.ndarray:
        return rho.diagonal(axis1=-2, axis2=-1).real @ self.sector.z_0
