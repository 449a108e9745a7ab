"""Run a job on Aer, through IBM's sampler, so that twirling and decoupling take effect."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from qiskit.exceptions import QiskitError
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2

from qkernel.devices.errors import DeviceError
from qkernel.devices.machine import Machine
from qkernel.devices.pubs import Pub, joined_bits
from qkernel.engines.resources import available_memory, require_memory
from qkernel.feature_maps.circuits import active_qubits, circuit_hash
from qkernel.storage import content_hash

_SHOTS_PER_SIMULATION = 2**20  # Aer returns each as a string


def run(
    machine: Machine, pubs: Sequence[Pub], shots: int, options: dict[str, Any], seed: int
) -> tuple[str, list[BitArray]]:
    """The job's id, and each pub's shots."""
    job_hash = content_hash(seed, *(pub.values() for pub in pubs))
    simulator_for = cache(partial(_simulator, machine))
    results = []
    try:
        for number, pub in enumerate(pubs):
            simulator = simulator_for(*active_qubits(pub.circuit))
            results.append(_sample(simulator, pub, shots, options, (seed, number)))
    except QiskitError as error:
        raise DeviceError(f"a job on {machine.name} failed: {error.message}") from error
    return f"simulated-{job_hash[:12]}", results


def _simulator(machine: Machine, *qubits: int) -> BackendV2:
    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel

    if isinstance(machine.backend, AerSimulator):
        return machine.backend
    purpose = f"simulating {len(qubits)} qubits of {machine.name}"
    require_memory(16 * 2 ** len(qubits), available_memory(), purpose, "use fewer features")
    # Errors for all of a large device's qubits take many seconds to build.
    part = machine.calibration.of_qubits(qubits)
    return AerSimulator(noise_model=NoiseModel.from_backend(part), target=part.target)


def _sample(
    simulator: BackendV2, pub: Pub, shots: int, options: dict[str, Any], seed: tuple[int, int]
) -> BitArray:
    from qiskit_ibm_runtime import Sampler

    values = pub.values()
    step = max(1, _SHOTS_PER_SIMULATION // shots)
    pieces = []
    for start in range(0, len(values), step):
        piece = values[start : start + step]
        # One seed for two circuits would give both the same random numbers.
        own_seed = int(content_hash(seed, circuit_hash(pub.circuit), piece)[:7], 16)
        local = {"seed_simulator": own_seed, "angle_decimals": 15}
        sampler = Sampler(simulator, options | {"simulator": local})
        (result,) = sampler.run([(pub.circuit, piece)], shots=shots).result()
        pieces.append(joined_bits(result))
    return BitArray.concatenate(pieces)
