"""Measures of a channel alone, without any gates: the rival predictors of degradation."""

from dataclasses import replace

import numpy as np

from qkernel.equivariant.channels import NoiseLayer
from qkernel.equivariant.sector import Sector
from qkernel.equivariant.superoperators import apply_each, charges, side_by_side


def probes(count: int, dimension: int) -> np.ndarray:
    """Random pure states, the same on every call, as (count, dimension, dimension)."""
    parts = np.random.default_rng(0).standard_normal((count, 2, dimension))
    states = parts[:, 0] + 1j * parts[:, 1]
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    return states[:, :, None] * states[:, None, :].conj()


def repeated(noise: NoiseLayer, times: int) -> NoiseLayer:
    return replace(noise, maps=np.linalg.matrix_power(noise.maps, times))


def purity_loss(noise: NoiseLayer, sector: Sector, states: np.ndarray) -> np.ndarray:
    return 1 - _squared_norms(noise, sector, states)


def coherence_loss(noise: NoiseLayer, sector: Sector, states: np.ndarray) -> np.ndarray:
    """The share of each state's off-diagonal Frobenius norm that the noise takes away."""
    on_diagonal = np.array([1, 0, 0, 1])
    rows = on_diagonal if noise.width == 1 else np.kron(on_diagonal, on_diagonal)
    populations = replace(noise, maps=rows[:, None] * noise.maps)
    after = _squared_norms(noise, sector, states) - _squared_norms(populations, sector, states)
    before = 1 - np.sum(states.diagonal(axis1=1, axis2=2).real ** 2, axis=1)
    return 1 - np.sqrt(np.maximum(after, 0) / before)


def _squared_norms(noise: NoiseLayer, sector: Sector, states: np.ndarray) -> np.ndarray:
    """‖E(σ)‖² = ⟨σ, E†E(σ)⟩. E(σ) fills all 4ⁿ entries, but this needs only the sector's."""
    twice = sector.transfer(replace(noise, maps=noise.maps.conj().mT @ noise.maps))
    flat = states.reshape(len(states), -1)
    return np.vecdot(flat, flat @ twice.T).real


def sector_loss(noise: NoiseLayer, sector: Sector) -> float:
    """The chance that the localised input leaves its sector."""
    return float(1 - sector.transfer(noise)[:: len(sector) + 1, 0].sum().real)


def covariance_defect(noise: NoiseLayer) -> float:
    """The largest ‖E(UρU†) − U E(ρ) U†‖ over two probes, where U turns all qubits by φ = kπ/2."""
    n = noise.n_qubits
    # Interleave the bits of rows and columns, qubit 0 first, into base-4 digits.
    digits = [axis for qubit in range(n, 0, -1) for axis in (qubit, qubit + n)]
    states = probes(2, 2**n).reshape(2, *[2] * 2 * n).transpose(0, *digits).reshape(2, -1)
    maps = list(noise.each)
    if noise.width == 1:  # two qubits at a time halves the passes over the matrix
        maps = [*side_by_side(noise.each[: n - 1 : 2], noise.each[1::2]), *maps[n - n % 2 :]]
    left, right = charges(n)
    quarter_turn = np.array([1, -1j, -1, 1j])[(left - right) % 4]
    after = apply_each(states, maps)
    defects = []
    for turn in (quarter_turn, quarter_turn**2, quarter_turn.conj()):
        difference = apply_each(turn * states, maps) - turn * after
        defects.append(np.sqrt(np.vecdot(difference, difference).real.max()))
    return float(max(defects))


def infidelity(one_qubit_map: np.ndarray) -> float:
    """One minus the average gate fidelity."""
    return float(2 / 3 * (1 - np.trace(one_qubit_map).real / 4))


def unitarity_loss(one_qubit_map: np.ndarray) -> float:
    paulis = np.array([[0, 1, 1, 0], [0, -1j, 1j, 0], [1, 0, 0, -1]])
    bloch = (paulis.conj() @ one_qubit_map @ paulis.T).real / 2
    return float(1 - np.sum(bloch**2) / 3)
