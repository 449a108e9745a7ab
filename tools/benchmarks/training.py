"""One loss-and-gradient step of kernel-target alignment, on the re-uploading map."""

import numpy as np
import pennylane as qml
from pennylane import numpy as autograd

from benchmarks import timing
from benchmarks.timing import compared, warm_time
from qkernel import FidelityKernel, ReuploadingMap
from qkernel.models.alignment import exact_gradient

LAYERS = 2
HEADER = timing.HEADER
TARGETS = {"train:6x100": 5, "train:3x40": 2, "train:10x64": 2}


def measure(case: str) -> tuple[list[str], bool]:
    n_qubits, n_rows = map(int, case.split(":")[1].split("x"))
    rng = np.random.default_rng()
    X, targets = rng.normal(size=(n_rows, n_qubits)), np.eye(2)[np.arange(n_rows) % 2]
    kernel = FidelityKernel(ReuploadingMap(LAYERS), bandwidth=1)
    centring = np.eye(n_rows) - 1 / n_rows
    ideal = centring @ targets @ targets.T @ centring

    @qml.qnode(qml.device("default.qubit", wires=n_qubits), diff_method="backprop")
    def states(weights):
        angles, scales = autograd.reshape(weights, (2, LAYERS, n_qubits))
        for layer in range(LAYERS):
            for qubit in range(n_qubits - 1 if layer else 0):
                qml.CNOT([qubit, qubit + 1])
            for qubit in range(n_qubits):
                qml.RY(angles[layer, qubit], qubit)
                qml.RZ(scales[layer, qubit] * X[:, qubit], qubit)
        return qml.state()

    def alignment(weights):
        psi = states(weights)
        overlaps = autograd.conj(psi) @ psi.T
        gram = centring @ autograd.real(overlaps * autograd.conj(overlaps)) @ centring
        return autograd.sum(gram * ideal) / autograd.sqrt(autograd.sum(gram**2) * np.sum(ideal**2))

    def ours(weights: np.ndarray) -> np.ndarray:
        return exact_gradient(kernel, weights, X, targets @ targets.T)[1]

    def peer(weights: np.ndarray) -> np.ndarray:
        return qml.grad(alignment)(autograd.array(weights, requires_grad=True))

    def fresh() -> np.ndarray:
        return rng.uniform(0.2, 1, 2 * LAYERS * n_qubits)

    weights = fresh()
    np.testing.assert_allclose(ours(weights), peer(weights), atol=1e-6)
    return compared(
        f"train {n_qubits} × {n_rows}, {len(weights)} weights",
        warm_time(ours, fresh),
        "PennyLane, backpropagation",
        warm_time(peer, fresh),
        TARGETS.get(case, 2),
    )
