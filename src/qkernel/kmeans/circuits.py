"""The circuits that compare rows with centroids, and how pairs are packed side by side."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkernel.feature_maps import AmplitudeMap
from qkernel.kmeans.directions import angles_of
from qkernel.kmeans.methods import Method


def pair_block(method: Method) -> QuantumCircuit:
    """The unmeasured circuit of one pair."""
    block = QuantumCircuit(method.width)
    if method.encodes_amplitudes:
        # The two vectors end to end are the state |0⟩|u⟩ + |1⟩|v⟩ of a Hadamard test.
        block.compose(AmplitudeMap().build(2**method.width).reverse_bits(), inplace=True)
        block.h(0)
    elif method.name == "negative_rotation":
        row, centroid = ParameterVector("θ", 2)
        block.ry(row, 0)
        block.ry(-centroid, 0)
    else:
        block.h(0)
        block.cx(0, 1)
        if method.name == "destructive_interference":
            (gap,) = ParameterVector("θ", 1)
            block.ry(-gap, 1)
            block.cx(0, 1)
            block.ry(gap, 1)
        else:
            row, centroid = ParameterVector("θ", 2)
            block.ry(row, 0)
            block.ry(centroid, 1)
            block.cx(0, 1)
        block.h(0)
    return block


def pair_values(method: Method, units: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """The block's parameters for every pair, row by row with the centroid changing fastest."""
    if method.encodes_amplitudes:
        padding = [(0, 0), (0, 2 ** (method.width - 1) - units.shape[1])]
        vectors = _pairs(np.pad(units, padding), np.pad(centroids, padding))
        return AmplitudeMap().parameter_values(vectors)
    angles = _pairs(angles_of(units)[:, None], angles_of(centroids)[:, None])
    return np.abs(np.diff(angles)) if method.name == "destructive_interference" else angles


def _pairs(rows: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    return np.hstack([rows.repeat(len(centroids), axis=0), np.tile(centroids, (len(rows), 1))])


def packed_circuit(method: Method, n_blocks: int) -> QuantumCircuit:
    """Block j starts at qubit j × width, which is read into bit j."""
    block = pair_block(method)
    count = block.num_parameters
    parameters = ParameterVector("p", n_blocks * count)
    circuit = QuantumCircuit(n_blocks * method.width, n_blocks)
    for j in range(n_blocks):
        own = block.assign_parameters(parameters[j * count : (j + 1) * count])
        circuit.compose(own, range(j * method.width, (j + 1) * method.width), inplace=True)
    circuit.measure(circuit.qubits[:: method.width], range(n_blocks))
    return circuit


@dataclass(frozen=True)
class Packing:
    """Pairs dealt to blocks in unbroken runs.

    So a row meets its centroids on the same qubits, unless a run ends among them. Were each
    centroid to keep a block of its own, the qubits that read best would win rows for theirs.
    """

    n_pairs: int
    most_blocks: int

    @cached_property
    def n_blocks(self) -> int:
        return min(self.most_blocks, self.n_pairs)

    @cached_property
    def n_circuits(self) -> int:
        return math.ceil(self.n_pairs / self.n_blocks)

    def pack(self, values: np.ndarray) -> np.ndarray:
        """From (pairs, parameters) to a row for each circuit. Spare places get zeros."""
        padded = np.zeros((self.n_blocks * self.n_circuits, values.shape[1]))
        padded[: self.n_pairs] = values
        runs = padded.reshape(self.n_blocks, self.n_circuits, -1)
        return runs.swapaxes(0, 1).reshape(self.n_circuits, -1)

    def unpack(self, results: np.ndarray) -> np.ndarray:
        """From (circuits, blocks) to one result for each pair."""
        return results.T.ravel()[: self.n_pairs]
