"""Checks of routing that use none of our own transpiling."""

import numpy as np
import pytest
from oracles import assert_close, random_circuit, random_rows, statevector_kernel
from qiskit import QuantumCircuit
from qiskit.circuit import Measure, Parameter
from qiskit.circuit.library import CXGate, RZGate, SXGate, XGate
from qiskit.quantum_info import Pauli, Statevector
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError

from qkernel import FidelityKernel, ProjectedKernel
from qkernel.noise.backends import Calibration
from qkernel.noise.resolve import resolve_noise

MISREAD = np.array([0.01, 0.2, 0.05, 0.12, 0.03, 0.08])
COUPLERS = [(0, 1), (1, 2), (1, 3), (3, 4), (4, 5)]


def tree_of_perfect_gates():
    """Its only noise is each qubit's own readout error, so a qubit in the wrong place shows."""
    target = Target(num_qubits=len(MISREAD))
    for gate in (RZGate(Parameter("angle")), SXGate(), XGate()):
        target.add_instruction(gate, {(q,): None for q in range(len(MISREAD))})
    target.add_instruction(CXGate(), dict.fromkeys(COUPLERS))
    readout = {(q,): InstructionProperties(error=e) for q, e in enumerate(MISREAD)}
    target.add_instruction(Measure(), readout)
    return Calibration("tree", target, None)


def tangled_circuit(seed):
    circuit = random_circuit(4, 14, seed, ["cx", "rzz", "swap", "ry", "cry"])
    for first, second in [(0, 1), (1, 2), (2, 0), (2, 3)]:  # a triangle fits no tree
        circuit.cry(circuit.parameters[first], first, second)
    return circuit


@pytest.mark.parametrize("seed", range(4))
def test_a_routed_kernel_equals_aer_on_the_unrouted_circuit(seed):
    circuit, X = tangled_circuit(seed), 0.5 * random_rows(3, 3)
    estimate = FidelityKernel(circuit, noise=tree_of_perfect_gates()).estimate(X[:1], X)
    model = NoiseModel()
    for qubit, place in enumerate(estimate.provenance["layout"]):
        error = MISREAD[place]
        model.add_readout_error(ReadoutError([[1 - error, error], [error, 1 - error]]), [qubit])
    for value, y in zip(estimate.values[0], X, strict=True):
        pair = circuit.assign_parameters(X[0]).compose(circuit.assign_parameters(y).inverse())
        pair = pair.decompose("cry")
        pair.measure_all()
        job = AerSimulator(noise_model=model).run(pair, shots=100_000, seed_simulator=seed)
        assert value == pytest.approx(job.result().get_counts()["0000"] / 100_000, abs=0.005)
    corrected = FidelityKernel(circuit, noise=tree_of_perfect_gates(), mitigation="readout")
    assert_close(corrected(X), statevector_kernel(circuit, X), 1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_routed_expectations_belong_to_the_circuits_own_qubits(seed):
    circuit, X = tangled_circuit(seed), random_rows(2, 3)
    kernel = ProjectedKernel(circuit, noise=tree_of_perfect_gates())
    contrast = 1 - 2 * MISREAD[kernel.estimate(X).provenance["layout"]]
    states = [Statevector(circuit.assign_parameters(row)) for row in X]
    exact = [
        [[state.expectation_value(Pauli(p), [q]).real for p in "XYZ"] for q in range(4)]
        for state in states
    ]
    assert_close(kernel.expectations(X), contrast[:, None] * exact, 1e-7)


def test_qubits_that_only_routing_uses_are_reported():
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("x"), 0)
    circuit.cx(0, 1)
    source = resolve_noise(tree_of_perfect_gates()).with_transpiler(1, (0, 4))
    provenance = FidelityKernel(circuit, noise=source).estimate([[0.3]]).provenance
    assert (provenance["layout"], provenance["used_qubits"]) == ([0, 4], [0, 1, 3, 4])
