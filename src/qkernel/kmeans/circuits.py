"""The circuits that compare rows with centroids, and how pairs are packed side by side."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkernel.feature_maps import AmplitudeMap
from qkernel.kmeans.directions import angles_of
from qkernel.kmeans.methods import Method


def pair_block(method: Method) -> QuantumCircuit:
    """The unmeasured circuit of one pair."""
    angles = ParameterVector("θ", 2)  # of the row and the centroid, or just the gap between them
    block = QuantumCircuit(method.width)
    if method.width > 2:  # more than two features
        # The two vectors end to end are the state |0⟩|u⟩ + |1⟩|v⟩ of a Hadamard test.
        block.compose(AmplitudeMap().build(2**method.width).reverse_bits(), inplace=True)
        block.h(0)
    elif method.name == "negative_rotation":
        block.ry(angles[0], 0)
        block.ry(-angles[1], 0)
    elif method.name == "destructive_interference":
        block.h(0)
        block.cx(0, 1)
        block.ry(-angles[0], 1)
        block.cx(0, 1)
        block.ry(angles[0], 1)
        block.h(0)
    else:
        block.h(0)
        block.cx(0, 1)
        block.ry(angles[0], 0)
        block.ry(angles[1], 1)
        block.cx(0, 1)
        block.h(0)
    return block


def pair_values(method: Method, units: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """The block's parameters for every pair, row by row with the centroid changing fastest."""
    if method.width > 2:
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


def pack(values: np.ndarray, most_blocks: int) -> np.ndarray:
    """From (pairs, parameters) to (circuits, blocks, parameters). Spare places get zeros.

    Pairs are dealt to blocks in unbroken runs. So a row meets its centroids on the same qubits,
    unless a run ends among them. Were each centroid to keep a block of its own, the qubits that
    read best would win rows for theirs.
    """
    n_blocks = min(most_blocks, len(values))
    padded = np.pad(values, [(0, -len(values) % n_blocks), (0, 0)])
    return padded.reshape(n_blocks, -1, values.shape[1]).swapaxes(0, 1)


def unpack(results: np.ndarray, n_pairs: int) -> np.ndarray:
    """From (circuits, blocks) to one result for each pair."""
    return results.T.ravel()[:n_pairs]
