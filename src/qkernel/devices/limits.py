"""What a job may hold, how long it takes, and how entries are cut into as few jobs as that allows.

The figures are those of IBM's guides "Job limits" and "Estimate job run time".
"""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from qiskit import QuantumCircuit, qpy
from qiskit.exceptions import QiskitError

from qkernel.devices.machine import Machine
from qkernel.devices.settings import Settings
from qkernel.devices.twirling import Repeats, with_last_layer_folded
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import placed_instructions

SECONDS_PER_JOB = 2.0
_SECONDS_PER_EXECUTION = 350e-6
# Not one of IBM's figures. A published run on ibm_fez was billed about 1 ms for each further set,
# on four qubits, and the sets of a packed circuit are longer.
SECONDS_PER_PARAMETER_SET = 2e-3

JOBS_PER_MINUTE = 5
MOST_EXECUTIONS = 10_000_000
MOST_SECONDS = 3 * 3600
_MOST_BYTES = 50_000_000
_MOST_INSTRUCTIONS = 26_800_000  # of the control system, for any one qubit

_INSTRUCTIONS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_INSTRUCTIONS_OF_OTHER_GATES = 5
_INSTRUCTIONS_TO_INITIALIZE = 50
_BYTES_PER_VALUE = 12  # eight, in base 64

# For a provider that states no limit. A job that fails as a whole loses no more than this.
_CIRCUITS_PER_JOB = 100


@dataclass(frozen=True)
class Footprint:
    """What one circuit takes of a job."""

    execution_seconds: float
    circuit_bytes: int
    """Once for each job that it is in."""
    bytes_per_entry: int
    instructions: int
    """Of the busiest qubit, for each parameter set."""
    set_seconds: float = 0.0
    """To load a parameter set."""

    @property
    def most_slots(self) -> int:
        """Whose copies of the circuit leave half of a job for their values."""
        return max(1, int(_MOST_BYTES / max(1, 2 * self.circuit_bytes)))

    def packed(self, n_slots: int) -> "Footprint":
        """The copies share their values, and run at the same time."""
        return replace(self, circuit_bytes=n_slots * self.circuit_bytes)

    def entry_seconds(self, repeats: Repeats) -> float:
        loading = repeats.parameter_sets * self.set_seconds
        return loading + repeats.executions * self.execution_seconds


def footprint(circuit: QuantumCircuit, machine: Machine, settings: Settings) -> Footprint:
    bytes_per_entry = _BYTES_PER_VALUE * circuit.num_parameters
    if machine.kind == "other":
        return Footprint(0.0, 0, bytes_per_entry, 0)
    submitted, size = _as_submitted(circuit, machine, settings)
    try:
        duration = submitted.estimate_duration(machine.target)
    except QiskitError:  # a simulator's gates have no durations
        duration = 0.0
    seconds = max(_SECONDS_PER_EXECUTION, machine.repetition_delay + duration)
    instructions = _busiest_qubits_instructions(submitted)
    # A run keeps the prices by which its budget was set.
    set_seconds = 0.0 if settings.has_first_defaults else SECONDS_PER_PARAMETER_SET
    return Footprint(seconds, size, bytes_per_entry, instructions, set_seconds)


def _as_submitted(
    circuit: QuantumCircuit, machine: Machine, settings: Settings
) -> tuple[QuantumCircuit, int]:
    """The circuit after twirling and decoupling, which IBM's limits count, and its bytes."""
    if not settings.alters_circuits:
        buffer = io.BytesIO()
        qpy.dump(circuit, buffer)
        return circuit, buffer.tell()  # an upper bound, since it is sent compressed

    from qiskit_ibm_runtime.executor_sampler.prepare import prepare
    from qiskit_ibm_runtime.options_models import SamplerOptions
    from qiskit_ibm_runtime.quantum_program.converters import quantum_program_to_2_0

    if settings.twirling:
        circuit = with_last_layer_folded(circuit)
    one_entry = (circuit, np.zeros((1, circuit.num_parameters)))
    options = SamplerOptions(**settings.sampler_options(Repeats(1, 1)))
    try:
        program, job_options = prepare([one_entry], options, shots=1, backend=machine.backend)
    except Exception as error:  # the sampler and the libraries under it share no base class
        raise InputError(
            f"IBM's sampler cannot twirl or decouple this circuit ({error}); "
            "run it with `twirling=False` and without `dynamical_decoupling`"
        ) from error
    request = quantum_program_to_2_0(program, job_options).model_dump_json()
    return program.items[0].circuit, len(request)


def _busiest_qubits_instructions(circuit: QuantumCircuit) -> int:
    by_qubit: Counter[int] = Counter()
    for name, qubits in placed_instructions(circuit):
        for qubit in qubits:
            by_qubit[qubit] += _INSTRUCTIONS.get(name, _INSTRUCTIONS_OF_OTHER_GATES)
    return _INSTRUCTIONS_TO_INITIALIZE + max(by_qubit.values())


def split_into_jobs(
    n_entries: Sequence[int],
    footprints: Sequence[Footprint],
    repeats: Sequence[Repeats],
    most_entries: int | None = None,
) -> list[dict[int, slice]]:
    """As few jobs as the limits allow, since each one waits in the queue and has a fixed cost.

    Args:
        n_entries: To be measured with each circuit.
        footprints: Of each circuit.
        repeats: Of each circuit's entries. All in one job must be the same.
        most_entries: In one job, beside IBM's limits.

    Returns:
        For each job, the entries that it holds of each circuit, by the circuit's position.
    """
    # Only the executions can be counted exactly as IBM does, so the other limits get a margin.
    limits = np.array(
        [
            most_entries or MOST_EXECUTIONS,
            MOST_EXECUTIONS,
            0.5 * MOST_SECONDS,
            0.9 * _MOST_BYTES,
            0.9 * _MOST_INSTRUCTIONS,
        ]
    )
    jobs: list[dict[int, slice]] = []
    room = np.zeros(len(limits))
    of_last_job = None
    for position, (count, size, runs) in enumerate(
        zip(n_entries, footprints, repeats, strict=True)
    ):
        shots = runs.executions
        instructions = runs.parameter_sets * size.instructions
        per_entry = np.array(
            [1, shots, size.entry_seconds(runs), size.bytes_per_entry, instructions]
        )
        per_job = np.array([0, 0, 0, size.circuit_bytes, 0])
        if count and (per_job + per_entry > limits).any():
            raise InputError(
                f"one circuit at {shots:,} shots is more than a job may hold "
                f"({MOST_EXECUTIONS:,} executions); use fewer shots or a shallower circuit"
            )
        start = 0
        while start < count:
            if runs != of_last_job or (per_job + per_entry > room).any():
                jobs.append({})
                of_last_job = runs
                room = limits
            room = room - per_job
            binding = per_entry > 0
            fitting = int((room[binding] // per_entry[binding]).min())
            stop = min(count, start + fitting)
            jobs[-1][position] = slice(start, stop)
            room = room - (stop - start) * per_entry
            start = stop
    return jobs


def most_entries_per_job(machine: Machine) -> int | None:
    """IBM no longer enforces the `max_circuits` that its backends state."""
    if machine.kind != "other":
        return None
    return machine.backend.max_circuits or _CIRCUITS_PER_JOB
