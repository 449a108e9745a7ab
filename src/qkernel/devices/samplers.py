"""Hand circuits to a backend: IBM's queue, Aer, or any other provider."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.primitives import BackendSamplerV2, BitArray
from qiskit.providers import BackendV2

from qkernel.devices.account import ask, without_key
from qkernel.devices.errors import DeviceError
from qkernel.devices.machine import Kind, Machine
from qkernel.engines.resources import available_memory, require_memory
from qkernel.feature_maps.circuits import active_qubits, circuit_hash
from qkernel.storage import content_hash

_log = logging.getLogger(__name__)

_WAITS_WHEN_LIMITED = (15, 30, 60, 120)
_SHOTS_PER_SIMULATION = 2**20  # Aer returns each as a string

Pub = tuple[QuantumCircuit, np.ndarray]
"""A native circuit, and a row of values for each entry in the order of its `parameters`."""


@dataclass(frozen=True)
class Failure:
    reason: str


@dataclass(frozen=True)
class IBMQueue:
    """Jobs that outlive this process."""

    backend: BackendV2

    @property
    def instance(self) -> str | None:
        return self.backend._instance

    def submit(self, pubs: Sequence[Pub], shots: int, options: dict[str, Any], tag: str) -> str:
        from qiskit_ibm_runtime import Sampler

        sampler = Sampler(self.backend, options | {"environment": {"job_tags": [tag]}})
        waits = list(_WAITS_WHEN_LIMITED)
        while True:
            try:
                return self._ask(
                    "submitting a job", lambda: sampler.run(pubs, shots=shots)
                ).job_id()
            except DeviceError as error:
                if not error.is_rate_limit or not waits:
                    raise
            _log.info("IBM asks for fewer requests; trying again in %d s", waits[0])
            time.sleep(waits.pop(0))
            if job_id := self.find(tag):  # the client may have got an earlier attempt through
                return job_id

    def find(self, tag: str, known_id: str | None = None) -> str | None:
        """The job with this tag. The client repeats a submit after a server error, which can
        leave twins; they are cancelled."""
        service = self.backend.service
        where = {"instance": self.instance} if self.instance else {}
        jobs = self._ask("finding a job", lambda: service.jobs(job_tags=[tag], limit=None, **where))
        kept = known_id or (jobs[-1].job_id() if jobs else None)  # the oldest
        for job in jobs:
            if job.job_id() != kept:
                with suppress(QiskitError):  # it has ended already
                    job.cancel()
        return kept

    def poll(self, job_id: str) -> list[BitArray] | Failure | None:
        """The job's results or failure, or nothing while it waits or runs."""
        from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

        def look() -> list[BitArray] | Failure | None:
            try:
                job = self.backend.service.job(job_id)
            except RuntimeJobNotFound:
                return Failure("no longer exists")
            status = job.status()
            if status == "CANCELLED":
                return Failure("was cancelled")
            if status == "ERROR":
                message = without_key(job.error_message(), self.backend.service)
                return Failure(" ".join(message.removeprefix(f"Job {job_id} ").split()).rstrip(":"))
            if status != "DONE":
                return None
            results = job.result()
            return [_bits(result) for result in results] if results else Failure("has no results")

        return self._ask(f"reading job {job_id}", look)

    def _ask(self, doing: str, question: Callable[[], Any]) -> Any:
        return ask(self.backend.service, f"{doing} on {self.backend.name}", question)


def run_now(
    machine: Machine, pubs: Sequence[Pub], shots: int, options: dict[str, Any], seed: int
) -> tuple[str, list[BitArray]]:
    """Run on a backend whose jobs cannot be found again. Returns the job's id and results."""
    try:
        if machine.kind == Kind.SIMULATOR:
            job_id = f"simulated-{content_hash(seed, *(values for _, values in pubs))[:12]}"
            simulator = cache(partial(_simulator, machine))
            return job_id, [
                _simulate(simulator(*active_qubits(pub[0])), *pub, shots, options, (seed, number))
                for number, pub in enumerate(pubs)
            ]
        # IBM's sampler would quietly put Aer in such a backend's place.
        job = BackendSamplerV2(backend=machine.backend).run(pubs, shots=shots)
        return job.job_id(), [_bits(result) for result in job.result()]
    except QiskitError as error:
        raise DeviceError(f"a job on {machine.backend.name} failed: {error.message}") from error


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


def _simulate(
    simulator: BackendV2,
    circuit: QuantumCircuit,
    values: np.ndarray,
    shots: int,
    options: dict[str, Any],
    seed: tuple[int, int],
) -> BitArray:
    from qiskit_ibm_runtime import Sampler

    pieces, step = [], max(1, _SHOTS_PER_SIMULATION // shots)
    for start in range(0, len(values), step):
        piece = values[start : start + step]
        # One seed for two circuits would give both the same random numbers.
        own_seed = int(content_hash(seed, circuit_hash(circuit), piece)[:7], 16)
        local = {"seed_simulator": own_seed, "angle_decimals": 15}
        job = Sampler(simulator, options | {"simulator": local}).run(
            [(circuit, piece)], shots=shots
        )
        pieces.append(_bits(job.result()[0]))
    return BitArray.concatenate(pieces)


def _bits(result: Any) -> BitArray:
    """All registers as one, with one row per entry."""
    bits = result.join_data() if len(result.data) > 1 else next(iter(result.data.values()))
    return BitArray(bits.array.reshape(-1, *bits.array.shape[-2:]), bits.num_bits)
