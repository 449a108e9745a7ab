"""Run a job on a simulator: a fake backend with our engines, slot by slot, and Aer as it is."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2
from sklearn.utils import gen_batches

from qkernel.devices.errors import DeviceError
from qkernel.devices.journal import unpack_circuit
from qkernel.devices.machine import Machine
from qkernel.devices.packing import Slot, connected_parts, moved
from qkernel.devices.pubs import Pub, joined_bits
from qkernel.devices.settings import Settings
from qkernel.devices.twirling import is_gates_then_measurements
from qkernel.engines.engine import RowEngine
from qkernel.engines.resources import thread_count
from qkernel.engines.table import native_outcomes
from qkernel.engines.task import Task
from qkernel.engines.trajectories import shot_seconds, trajectory_shots
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import active_qubits
from qkernel.noise.insertion import with_noise
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

_WIDEST_DENSITY_MATRIX = 12  # beyond it, a statevector for each shot takes less
_LONGEST_SAMPLING = 600  # seconds
_NUMBERS_AT_ONCE = 2**20

_Sampler = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]
"""From rows of values and a number of shots to the packed bits, (rows, shots, bytes)."""


def require_samplable(circuit: QuantumCircuit, machine: Machine, n_shots: int) -> None:
    """Refuse to draw so many shots from a fake backend if that would not end."""
    if not machine.is_modelled:
        return
    n_qubits = len(active_qubits(circuit))
    if is_gates_then_measurements(circuit):
        n_qubits = len(connected_parts(circuit)[0])
    if n_qubits <= _WIDEST_DENSITY_MATRIX:
        return
    if n_shots * shot_seconds(len(circuit), n_qubits) > _LONGEST_SAMPLING:
        raise InputError(
            f"{machine.name} cannot draw {n_shots:,} bit strings from {n_qubits} entangled, noisy "
            f"qubits; use at most {_WIDEST_DENSITY_MATRIX}, or simulate the kernel with "
            f"`noise='{machine.name}'`, which needs none"
        )


def run(
    machine: Machine, settings: Settings, pubs: Sequence[Pub], shots: int, seed: int
) -> tuple[str, list[BitArray]]:
    """The job's id, and each pub's shots."""
    results = []
    for pub in pubs:
        # One seed for two circuits would give both the same random numbers.
        rng = np.random.default_rng(int(content_hash(seed, pub.key, pub.values())[:16], 16))
        if machine.is_modelled:
            results.append(_sample_slots(machine, settings.noise_source(machine), pub, shots, rng))
        else:
            options = settings.sampler_options(pub.repeats)
            circuit = pub.submitted(settings.twirling)
            results.append(_sample_on_aer(machine.backend, circuit, pub, shots, options, rng))
    job_hash = content_hash(seed, *(pub.values() for pub in pubs))
    return f"simulated-{job_hash[:12]}", results


def _sample_slots(
    machine: Machine, source: NoiseSource, pub: Pub, shots: int, rng: np.random.Generator
) -> BitArray:
    n_bits = pub.circuit.num_clbits
    samples = np.zeros((len(pub.picks), shots, (n_bits + 7) // 8), np.uint8)
    fits_engines = is_gates_then_measurements(pub.circuit)
    values = pub.values()
    for number, slot in enumerate(pub.slots):
        own = samples[:, number :: len(pub.slots)]
        if fits_engines:
            for sample in _samplers(pub.qpy, slot, source):
                own |= sample(values, own.shape[1], rng)
        else:
            simulator = _aer_for(machine, slot)
            circuit = moved(pub.circuit, slot)
            own[:] = _sample_on_aer(simulator, circuit, pub, own.shape[1], {}, rng).array
    return BitArray(samples, n_bits)


@lru_cache(maxsize=256)
def _samplers(qpy: bytes, slot: Slot, source: NoiseSource) -> list[_Sampler]:
    """One for each part that no gate joins to another. It leaves the others' bits at 0."""
    circuit = moved(unpack_circuit(qpy), slot)
    noisy = with_noise(circuit, source)
    parameters = list(circuit.parameters)
    samplers: list[_Sampler] = []
    for qubits in connected_parts(circuit):
        part = noisy.copy_empty_like()
        wires = {noisy.qubits[qubit] for qubit in qubits}
        written: set[int] = set()
        for item in noisy.data:
            if not item.is_directive() and item.qubits[0] in wires:
                part._append(item)
                written.update(noisy.find_bit(bit).index for bit in item.clbits)
        if not written:
            continue
        as_bytes = partial(_as_bytes, sorted(written), circuit.num_clbits)
        if len(qubits) > _WIDEST_DENSITY_MATRIX:
            samplers.append(partial(_draw_one_by_one, Task(part, parameters), as_bytes))
            continue
        numbers = np.arange(2 ** len(written))
        outcomes = as_bytes(numbers[:, None] >> np.arange(len(written)) & 1)
        samplers.append(partial(_draw, native_outcomes(part, None, parameters), outcomes))
    return samplers


def _as_bytes(places: list[int], n_bits: int, bits: np.ndarray) -> np.ndarray:
    """From some of the bits, (..., places), to all of them packed as in a `BitArray`."""
    whole = np.zeros((*bits.shape[:-1], n_bits), bool)
    whole[..., places] = bits
    return BitArray.from_bool_array(whole, order="little").array


def _draw(
    engine: RowEngine,
    outcomes: np.ndarray,
    values: np.ndarray,
    shots: int,
    rng: np.random.Generator,
) -> np.ndarray:
    samples = np.empty((len(values), shots, outcomes.shape[1]), np.uint8)
    step = max(1, _NUMBERS_AT_ONCE // max(shots, len(outcomes)))
    for batch in gen_batches(len(values), step):
        chances = engine.probabilities(values[batch], thread_count(None))
        counts = rng.multinomial(shots, chances / chances.sum(axis=1, keepdims=True))
        in_order = np.tile(np.arange(len(outcomes)), len(counts)).repeat(counts.ravel())
        samples[batch] = outcomes[rng.permuted(in_order.reshape(-1, shots), axis=1)]
    return samples


def _draw_one_by_one(
    task: Task,
    as_bytes: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    shots: int,
    rng: np.random.Generator,
) -> np.ndarray:
    return as_bytes(trajectory_shots(task, values, shots, rng, thread_count(None)))


def _aer_for(machine: Machine, qubits: Slot) -> BackendV2:
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel

    # Errors for all of a large device's qubits take many seconds to build.
    part = machine.calibration.of_qubits(qubits)
    return AerSimulator(noise_model=NoiseModel.from_backend(part), target=part.target)


def _sample_on_aer(
    simulator: BackendV2,
    circuit: QuantumCircuit,
    pub: Pub,
    shots: int,
    options: dict[str, Any],
    rng: np.random.Generator,
) -> BitArray:
    """Through IBM's sampler, so that twirling and decoupling take effect."""
    from qiskit_ibm_runtime import Sampler

    values = pub.values()
    pieces = []
    # Aer returns each shot as a string.
    for batch in gen_batches(len(values), max(1, _NUMBERS_AT_ONCE // shots)):
        local = {"seed_simulator": int(rng.integers(2**28)), "angle_decimals": 15}
        sampler = Sampler(simulator, options | {"simulator": local})
        try:
            (result,) = sampler.run([(circuit, values[batch])], shots=shots).result()
        except QiskitError as error:
            raise DeviceError(f"a job on {simulator.name} failed: {error.message}") from error
        pieces.append(joined_bits(result))
    return BitArray.concatenate(pieces)
