"""Gradients of noisy equivariant circuits, as CHANNEL:QUBITSxDEPTHxDRAWS, and the whole study."""

import subprocess
import sys
import tempfile

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import XXPlusYYGate
from qiskit_aer import AerSimulator
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error

from benchmarks import timing
from benchmarks.timing import compared, timed, warm_time
from qkernel.equivariant import Brickwork

HEADER = timing.HEADER
TARGETS = {
    "depol:10x3x25": 500,
    "amp_damp:10x3x25": 500,
    "depol:10x3x1": 500,
    "depol:10x6x25": 500,
    "width-depol:100x3x25": 0.67,
    "width-amp_damp:100x3x25": 0.67,
    "width-depol:100x6x25": 0.67,
    "equivariant-command:all": 1,
}
_AER_ERRORS = {
    "depol": lambda gamma: depolarizing_error(4 * gamma / 3, 1),
    "amp_damp": amplitude_damping_error,
}
_RNG = np.random.default_rng()


def measure(case: str) -> tuple[list[str], bool]:
    family, size = case.split(":")
    if family == "equivariant-command":
        return compared("qke equivariant, cold", _whole_command(), "the time allowed", 120, 1)

    channel = family.removeprefix("width-")
    n_qubits, depth, draws = map(int, size.split("x"))
    title = f"{channel}, {n_qubits} qubits, depth {depth}: per gradient, {draws} at a time"
    model = Brickwork(_RNG.uniform(-0.5, 0.5, (depth, n_qubits)))
    seconds = _ours(model, channel, draws)
    if family == channel:
        peer = "Aer, density matrix", _aer(model, channel)
    else:
        peer = "qkernel on 10 qubits", _ours(Brickwork(model.hopping[:, :10]), channel, draws)
    return compared(title, seconds, *peer, TARGETS.get(case, 1))


def _fresh(model: Brickwork, draws: int) -> tuple[np.ndarray, float]:
    return _RNG.uniform(-0.5, 0.5, (draws, *model.hopping.shape)), _RNG.uniform(0.001, 0.03)


def _ours(model: Brickwork, channel: str, draws: int) -> float:
    """Every call has new angles and a new rate, so it builds and checks its channel."""

    def gradient(given: tuple[np.ndarray, float]) -> np.ndarray:
        return model.gradient(given[0], (1, 0), channel, given[1])

    return warm_time(gradient, lambda: _fresh(model, draws)) / draws


def _aer(model: Brickwork, channel: str, draws: int = 2) -> float:
    """Two shifted runs a gradient, in one job. The circuit is built beforehand, and not timed."""
    theta, gamma = _fresh(model, draws)
    n, error = model.n_qubits, _AER_ERRORS[channel](gamma).to_quantumchannel().to_instruction()
    parameters, circuit = ParameterVector("θ", theta[0].size), QuantumCircuit(n)
    circuit.x(0)
    for layer, hopping in enumerate(model.hopping):
        for q in range(n):
            circuit.rz(parameters[layer * n + q], q)
        for j in range(layer % 2, n, 2):
            circuit.unitary(XXPlusYYGate(4 * hopping[j]), [j, (j + 1) % n])
        for q in range(n):
            circuit.append(error, [q])
    circuit.save_probabilities()

    shift = np.zeros(theta[0].shape)
    shift[1, 0] = np.pi / 2
    values = np.concatenate([theta + shift, theta - shift]).reshape(2 * draws, -1)
    binds = [dict(zip(parameters, values.T.tolist(), strict=True))]
    simulator = AerSimulator(method="density_matrix")
    runs = [
        timed(lambda: simulator.run(circuit, parameter_binds=binds, shots=1).result())
        for _ in range(3)
    ]
    states = np.arange(2**n)
    readout = (np.bitwise_count(states) == 1) * (-1) ** states
    up, down = np.split(
        np.array([runs[0][1].data(k)["probabilities"] for k in range(2 * draws)]) @ readout, 2
    )
    ours = model.gradient(theta, (1, 0), channel, gamma)
    np.testing.assert_allclose(ours, (up - down) / 2, rtol=0, atol=1e-10)
    return min(seconds for seconds, _ in runs) / draws


def _whole_command() -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "qkernel", "equivariant", "--output-dir", folder]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]
