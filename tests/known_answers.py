"""Small tables whose verdict is known beforehand."""

import numpy as np
import pandas as pd
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector, random_hermitian

from qkernel import CircuitMap


def angles(n_rows=120, seed=0):
    """Havlíček's recipe: the sign of an observable in the ZZ map's states, with a gap."""
    rows = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2 * n_rows, 2))
    circuit = zz_feature_map(2)
    observable = random_hermitian(4, seed=seed)
    states = [Statevector(circuit.assign_parameters(row)) for row in rows]
    values = np.array([state.expectation_value(observable).real for state in states])
    values -= np.median(values)
    kept = np.sort(np.argsort(-abs(values))[:n_rows])
    return rows[kept], (values[kept] > 0).astype(int)


def cosets(n_qubits=5, n_rows=60, seed=0):
    """Glick's recipe on a line: each class is a rotation times stabilisers of the graph state."""
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % 2
    centres = random.uniform(-np.pi / 4, np.pi / 4, (2, n_qubits, 2))
    xs = random.integers(2, size=(n_rows, n_qubits))
    padded = np.pad(xs, [(0, 0), (1, 1)])
    zs = (padded[:, :-2] + padded[:, 2:]) % 2
    # RX(a) RZ(b) Z^z X^x is RX(a + πx) RZ(±b + πz), as X turns RZ round.
    around_x = centres[y, :, 0] + xs * np.pi / 2
    around_z = centres[y, :, 1] * (1 - 2 * xs) + zs * np.pi / 2
    X = np.stack([around_x, around_z], axis=2).reshape(n_rows, -1)
    return X + random.normal(0, 0.03, X.shape), y


def covariant_map(n_qubits=5, start=1.0):
    x = ParameterVector("x", 2 * n_qubits)
    circuit = QuantumCircuit(n_qubits)
    circuit.ry(Parameter("theta"), range(n_qubits))
    circuit.cz(range(n_qubits - 1), range(1, n_qubits))
    for qubit in range(n_qubits):
        circuit.rz(-2 * x[2 * qubit + 1], qubit)
        circuit.rx(-2 * x[2 * qubit], qubit)
    return CircuitMap(circuit, {"theta": start})


def frame(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def steps(n_rows=150, seed=0):
    """Thresholds on three of five features, which is what trees are made of."""
    X = np.random.default_rng(seed).uniform(size=(n_rows, 5))
    return X, 10.0 * (X[:, 0] > 0.5) + 6 * (X[:, 1] > 0.3) * (X[:, 2] > 0.4)


def line(n_rows=80, seed=0):
    """Two blurred classes that every model separates as well as can be."""
    y = np.arange(n_rows) % 2
    return np.random.default_rng(seed).normal(size=(n_rows, 2)) + 2 * y[:, None], y


def noise(n_rows=60, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, 3)), np.arange(n_rows) % 2
