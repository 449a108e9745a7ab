"""Idle relaxation, asymmetric readout, coherent rotations and twirling, each against Aer."""

from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np
import pytest
from oracles import assert_close, random_circuit, random_rows, target_noise_model
from qiskit import QuantumCircuit
from qiskit.circuit import Delay, Parameter
from qiskit.quantum_info import Operator, Pauli, SparsePauliOp
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    RelaxationNoisePass,
    coherent_unitary_error,
    mixed_unitary_error,
)
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeManilaV2
from scipy.linalg import expm

from qkernel import (
    AdjustedNoise,
    AngleMap,
    FidelityKernel,
    InputError,
    NoiseProfile,
    ProjectedKernel,
    ZZMap,
)
from qkernel.feature_maps.circuits import active_qubits, readout_layout
from qkernel.measuring.templates import Template, native_circuit
from qkernel.noise.halves import transpile_halves
from qkernel.noise.resolve import load_noise, resolve_noise

PERFECT = replace(
    NoiseProfile.brisbane(),
    t1_us=1e15,
    t2_us=1e15,
    one_qubit_error=0,
    two_qubit_error=0,
    readout_error=0,
    two_qubit_gate="cz",
)


def scheduled_by_qiskit(native, values, backend):
    """Each measured qubit's chances of reading 0, and the chances of the true outcomes."""
    target, measured = backend.target, readout_layout(native)
    bound = native.assign_parameters([values[p.index] for p in native.parameters])
    scheduling = [ALAPScheduleAnalysis(target=target), PadDelay(False, target=target)]
    timed, used = PassManager(scheduling).run(bound), set(active_qubits(native))
    gates = timed.copy_empty_like()
    for item in timed.data:
        if item.name not in ("measure", "barrier") and timed.find_bit(item.qubits[0]).index in used:
            gates.append(item)
    t1s = [qubit.t1 for qubit in target.qubit_properties]
    t2s = [min(qubit.t2, 2 * qubit.t1) for qubit in target.qubit_properties]
    relaxed = RelaxationNoisePass(t1s, t2s, target.dt, Delay)(gates)
    relaxed.save_probabilities(measured)
    simulator = AerSimulator(method="density_matrix", noise_model=target_noise_model(target, used))
    figures = backend.properties().qubit_property
    reads_zero = [
        [1 - figures(q, "prob_meas1_prep0")[0], figures(q, "prob_meas0_prep1")[0]] for q in measured
    ]
    return np.array(reads_zero), simulator.run(relaxed).result().data()["probabilities"]


@pytest.mark.parametrize(
    ("backend_class", "circuit"),
    [(FakeFez, ZZMap().build(4)), (FakeManilaV2, random_circuit(4, 10, seed=5))],
    ids=["fez", "manila"],
)
@pytest.mark.parametrize("engine", ["density", "mps"])
def test_a_backend_has_idle_relaxation_and_two_readout_rates(backend_class, circuit, engine):
    backend = backend_class()
    x, y = 0.5 + 0.05 * random_rows(2, circuit.num_parameters)
    native = transpile_halves(circuit, resolve_noise(backend)).joined()
    reads_zero, chances = scheduled_by_qiskit(native, np.r_[x, y], backend)
    expected = reduce(np.kron, reads_zero[::-1]) @ chances
    assert_close(FidelityKernel(circuit, noise=backend, engine=engine)([x], [y]), expected, 1e-6)
    without = AdjustedNoise(backend, idle_relaxation=False)
    assert FidelityKernel(circuit, noise=without)([x], [y]) > expected + 0.005


def test_expectations_relax_until_all_qubits_are_read():
    backend, x = FakeManilaV2(), [0.3, 0.5, 0.1]
    native = native_circuit(Template(ZZMap(), 3, is_paired=False), resolve_noise(backend))
    reads_zero, chances = scheduled_by_qiskit(native, [*x, np.pi / 2, 0], backend)
    bits = np.arange(8)[:, None] >> np.arange(3) & 1
    expected = 2 * chances @ reads_zero[np.arange(3), bits] - 1
    assert_close(ProjectedKernel(noise=backend).expectations([x])[0, :, 0], expected, 1e-6)


def test_a_profile_has_both_only_if_asked():
    circuit = QuantumCircuit(3)
    circuit.rx(Parameter("x"), 0)
    circuit.barrier()
    circuit.cz(1, 2)
    slow = replace(PERFECT, t1_us=2, t2_us=4, one_qubit_time_ns=0, two_qubit_time_ns=1000)
    assert_close(FidelityKernel(circuit, noise=slow)([[np.pi]], [[0]]), 0)
    waiting = replace(slow, idle_relaxation=True)  # for one CZ in each half
    assert_close(FidelityKernel(circuit, noise=waiting)([[np.pi]], [[0]]), 1 - np.exp(-1))
    lopsided = replace(PERFECT, readout_error=0.1, readout_asymmetry=0.06)
    assert_close(
        FidelityKernel(AngleMap(), noise=lopsided)([[0], [np.pi]], [[0]]), [[0.96], [0.16]]
    )


@pytest.mark.parametrize("twirled", [False, True])
def test_rotations_are_aers_coherent_error_and_twirling_averages_them(twirled):
    X, angles = random_rows(3, 3), {(0, 1): (0.2, -0.1, 0.3), (1, 2): (0, 0.25, 0)}
    model = NoiseModel(["rz", "sx", "x", "cz"])
    for pair, (zz, zi, iz) in angles.items():
        generator = SparsePauliOp(["ZZ", "IZ", "ZI"], [zz, zi, iz])  # Qiskit's qubit 0 is last
        rotation = Operator(expm(-0.5j * generator.to_matrix()))
        for qubits, unitary in [(pair, rotation), (pair[::-1], rotation.reverse_qargs())]:
            error = coherent_unitary_error(unitary.data)
            if twirled:
                paulis = [Pauli(a + b).to_matrix() for a, b in product("IXYZ", repeat=2)]
                error = mixed_unitary_error([(p @ unitary.data @ p, 1 / 16) for p in paulis])
            model.add_quantum_error(error, "cz", qubits)
    circuit = ZZMap(2, "linear").build(3)
    noise = AdjustedNoise(PERFECT, rotations=angles, twirled=twirled)
    native = transpile_halves(circuit, resolve_noise(noise)).joined()
    bound = native.assign_parameters(X[:2].ravel()).remove_final_measurements(inplace=False)
    bound.save_probabilities()
    result = AerSimulator(method="density_matrix", noise_model=model).run(bound).result()
    assert_close(FidelityKernel(circuit, noise=noise)(X)[0, 1], result.data()["probabilities"][0])


def test_twirling_evens_out_the_readout():
    source = resolve_noise("fake_manila")
    assert_close(source.twirled().misread([0]), np.full((1, 2), source.misread([0]).mean()))


@pytest.mark.parametrize(
    "noise",
    [
        replace(PERFECT, readout_error=0.1, readout_asymmetry=-0.05, idle_relaxation=True),
        AdjustedNoise("fake_manila", 2.5, 0.5, {(1, 0): (0.1, 0.2, 0.3)}, held_out_error=0.02),
        AdjustedNoise(NoiseProfile.brisbane(), rotations=(0.1, 0, 0), twirled=True),
    ],
)
def test_noise_survives_json(noise, tmp_path):
    noise.to_json(tmp_path / "noise.json")
    assert vars(load_noise(tmp_path / "noise.json")) == vars(noise)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"gate_strength": -1}, "gate_strength must be at least 0"),
        ({"rotations": 0.1}, "three angles"),
        ({"rotations": {3: (0, 0, 0)}}, "pairs of qubits"),
    ],
)
def test_mistakes(settings, cause):
    with pytest.raises(InputError, match=cause):
        AdjustedNoise("brisbane", **settings)
