"""Other tools computing the same kernels, each used the fastest way that we know."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkernel import NoiseProfile, ZZMap
from qkernel.noise.halves import transpile_halves
from qkernel.noise.resolve import resolve_noise

Kernel = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Gate:
    name: str
    qubits: tuple[int, ...]
    angle: Callable | None = None
    """From the features, as numbers, arrays or parameters."""


def zz_gates(n: int) -> list[Gate]:
    """ZZ full with 2 repetitions. Each pair is one native ZZ rotation, not CX, phase, CX."""
    return 2 * [
        *(Gate("h", (i,)) for i in range(n)),
        *(Gate("rz", (i,), lambda x, i=i: 2 * x[i]) for i in range(n)),
        *(
            Gate("rzz", (i, j), lambda x, i=i, j=j: 2 * (np.pi - x[i]) * (np.pi - x[j]))
            for i, j in combinations(range(n), 2)
        ),
    ]


def layered_gates(n: int) -> list[Gate]:
    """Three layers of RY and RZ between CX ladders. No two layers have the same angles."""
    gates = []
    for layer in range(3):
        gates += [Gate("cx", (i, i + 1)) for i in range(n - 1) if layer]
        for i in range(n):
            gates.append(Gate("ry", (i,), lambda x, i=i, k=layer: (1 + 0.3 * k) * x[i]))
            gates.append(Gate("rz", (i,), lambda x, i=i, k=layer: x[(i + k + 1) % n] - 0.2 * k))
    return gates


def qiskit_circuit(gates: list[Gate], n: int) -> QuantumCircuit:
    x, circuit = ParameterVector("x", n), QuantumCircuit(n)
    for gate in gates:
        getattr(circuit, gate.name)(*([gate.angle(x)] if gate.angle else []), *gate.qubits)
    return circuit


def _gram(states: np.ndarray) -> np.ndarray:
    return np.abs(states.conj() @ states.T) ** 2


def qulacs(gates: list[Gate], n: int) -> Kernel:
    from qulacs import ParametricQuantumCircuit, QuantumState

    circuit, state = ParametricQuantumCircuit(n), QuantumState(n)
    add = {
        "h": circuit.add_H_gate,
        "cx": circuit.add_CNOT_gate,
        "ry": lambda qubit: circuit.add_parametric_RY_gate(qubit, 0),
        "rz": lambda qubit: circuit.add_parametric_RZ_gate(qubit, 0),
        "rzz": lambda *pair: circuit.add_parametric_multi_Pauli_rotation_gate(pair, [3, 3], 0),
    }
    for gate in gates:
        add[gate.name](*gate.qubits)

    def kernel(X: np.ndarray) -> np.ndarray:
        states = np.empty((len(X), 2**n), complex)
        angles = -np.transpose([gate.angle(X.T) for gate in gates if gate.angle])
        for row, values in zip(states, angles.tolist(), strict=True):
            for index, value in enumerate(values):
                circuit.set_parameter(index, value)
            state.set_zero_state()
            circuit.update_quantum_state(state)
            row[:] = state.get_vector()
        return _gram(states)

    return kernel


def lightning_core(gates: list[Gate], n: int) -> Kernel:
    """Lightning's C++ state class, called directly. It is no documented interface."""
    from pennylane_lightning.lightning_qubit_ops import StateVectorC128

    state = StateVectorC128(n)
    names = {"h": "Hadamard", "cx": "CNOT", "ry": "RY", "rz": "RZ", "rzz": "IsingZZ"}
    calls = [(getattr(state, names[gate.name]), list(gate.qubits)) for gate in gates]

    def kernel(X: np.ndarray) -> np.ndarray:
        states = np.empty((len(X), 2**n), complex)
        angles = [gate.angle(X.T)[:, None].tolist() if gate.angle else None for gate in gates]
        for i, row in enumerate(states):
            state.resetStateVector()
            for (apply, wires), values in zip(calls, angles, strict=True):
                apply(wires, False, values[i] if values else [])
            state.getState(row)
        return _gram(states)

    return kernel


def pennylane(gates: list[Gate], n: int, device: str) -> Kernel:
    """A QNode, with all rows in one broadcast call."""
    import pennylane as qml

    operations = {"h": qml.H, "cx": qml.CNOT, "ry": qml.RY, "rz": qml.RZ, "rzz": qml.IsingZZ}

    @qml.qnode(qml.device(device, wires=n), diff_method=None)
    def states(X: np.ndarray):
        for gate in gates:
            operations[gate.name](*([gate.angle(X.T)] if gate.angle else []), wires=gate.qubits)
        return qml.state()

    return lambda X: _gram(states(X))


def qiskit_ml(gates: list[Gate], n: int) -> Kernel:
    from qiskit_machine_learning.kernels import FidelityStatevectorKernel

    circuit = qiskit_circuit(gates, n)
    return FidelityStatevectorKernel(feature_map=circuit, enforce_psd=False).evaluate


EXACT_PEERS = {
    "Qulacs": qulacs,
    "Lightning": partial(pennylane, device="lightning.qubit"),
    "PennyLane": partial(pennylane, device="default.qubit"),
    "qiskit-machine-learning": qiskit_ml,
}


def aer_pairs(n: int, shots: int) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Aer's `SamplerV2` under `brisbane`: k(X[i], Y[i]) for each i, from one parameterised PUB."""
    from qiskit_aer.primitives import SamplerV2

    halves = transpile_halves(ZZMap().build(n), resolve_noise("brisbane"))
    x, y = tuple(halves.parameters), tuple(ParameterVector("y", n))
    backward = halves.backward.assign_parameters(dict(zip(x, y, strict=True)))
    circuit = halves.forward.compose(backward)
    circuit.measure_all()
    options = {"method": "density_matrix", "noise_model": _aer_model(NoiseProfile.brisbane())}
    sampler = SamplerV2(default_shots=shots, options={"backend_options": options})

    def pairs(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        bits = sampler.run([(circuit, {x: X, y: Y})]).result()[0].data.meas
        return (bits.bitcount() == 0).mean(axis=-1)

    return pairs


def _aer_model(profile: NoiseProfile):
    from qiskit.quantum_info import average_gate_fidelity
    from qiskit_aer import noise

    def gate_error(error: float, time_ns: float, n_qubits: int):
        one = noise.thermal_relaxation_error(profile.t1_us, profile.t2_us, time_ns / 1e3)
        relaxation = one.tensor(one) if n_qubits == 2 else one
        fidelity, dimension = average_gate_fidelity(relaxation), 2**n_qubits
        strength = dimension * (error - 1 + fidelity) / (dimension * fidelity - 1)
        return noise.depolarizing_error(strength, n_qubits).compose(relaxation)

    model, misread = noise.NoiseModel(), profile.readout_error
    one_qubit = gate_error(profile.one_qubit_error, profile.one_qubit_time_ns, 1)
    model.add_all_qubit_quantum_error(one_qubit, ["sx", "x"])
    two_qubit = gate_error(profile.two_qubit_error, profile.two_qubit_time_ns, 2)
    model.add_all_qubit_quantum_error(two_qubit, profile.two_qubit_gate)
    model.add_all_qubit_readout_error([[1 - misread, misread], [misread, 1 - misread]])
    return model
