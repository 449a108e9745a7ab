"""What circuits cost on a QPU, and how they are cut into jobs that IBM accepts."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError

from qkernel.devices.errors import BudgetError
from qkernel.devices.machine import Machine
from qkernel.errors import InputError

# IBM's rule of thumb for usage, and its limits on one job.
SECONDS_PER_JOB = 2.0
_SECONDS_PER_EXECUTION = 350e-6
MOST_EXECUTIONS = 10_000_000
_MOST_SECONDS = 3 * 3600
_MOST_BYTES = 50_000_000
_MOST_INSTRUCTIONS = 26_800_000


@dataclass(frozen=True)
class Load:
    """The entries of one circuit that remain to be measured."""

    entries: int
    execution_seconds: float
    bytes_per_entry: int
    instructions_per_entry: int

    @classmethod
    def of(cls, circuit: QuantumCircuit, entries: int, machine: Machine) -> "Load":
        try:
            duration = circuit.estimate_duration(machine.target)
        except QiskitError:  # a simulator's gates have no durations
            duration = 0.0
        gates = Counter(qubit for item in circuit.data for qubit in item.qubits)
        return cls(
            entries,
            max(_SECONDS_PER_EXECUTION, machine.repetition_delay + duration),
            # Generous bounds: eight bytes a value in base 64, with room for the circuit, and
            # control instructions for the busiest qubit's gates, decoupling, reset and readout.
            bytes_per_entry=16 * circuit.num_parameters + 1,
            instructions_per_entry=10 * max(gates.values()) + 100,
        )


@dataclass(frozen=True)
class Share:
    """The part of a load that goes into one job."""

    load: int
    entries: slice
    seconds: float


def shot_plan(shots: int, twirling: bool) -> tuple[int, int]:
    """The variants of a circuit that are run, and their shots in all. Twirling rounds up."""
    if not twirling:
        return 1, shots
    from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots

    variants, shots_each = calculate_twirling_shots(shots, "auto", "auto")
    return variants, variants * shots_each


def split_into_jobs(loads: Sequence[Load], shots: int, twirling: bool) -> list[list[Share]]:
    """As few jobs as the limits allow: each one waits in the queue, and has a fixed cost."""
    variants, shots = shot_plan(shots, twirling)
    jobs: list[list[Share]] = []
    limits = [MOST_EXECUTIONS, _MOST_SECONDS / 2, _MOST_BYTES, _MOST_INSTRUCTIONS]
    room = [0.0] * len(limits)
    for number, load in enumerate(loads):
        seconds = shots * load.execution_seconds
        needs = [shots, seconds, load.bytes_per_entry, variants * load.instructions_per_entry]
        if load.entries and any(need > limit for need, limit in zip(needs, limits, strict=True)):
            raise InputError(
                f"one circuit at {shots:,} shots is more than a job may hold "
                f"({MOST_EXECUTIONS:,} executions); use fewer shots or a shallower circuit"
            )
        start = 0
        while start < load.entries:
            fitting = min(int(left // need) for left, need in zip(room, needs, strict=True))
            if not fitting:
                jobs.append([])
                room = list(limits)
                continue
            count = min(fitting, load.entries - start)
            overhead = 0 if jobs[-1] else SECONDS_PER_JOB
            jobs[-1].append(Share(number, slice(start, start + count), overhead + count * seconds))
            room = [left - count * need for left, need in zip(room, needs, strict=True)]
            start += count
    return jobs


def total_seconds(jobs: list[list[Share]]) -> float:
    return sum(share.seconds for job in jobs for share in job)


def most_shots(loads: Sequence[Load], shots: int, twirling: bool, seconds: float) -> int:
    """The most shots, up to `shots`, at which the loads take no more than `seconds`."""
    return bisect_right(
        range(1, shots + 1),
        seconds,
        key=lambda count: total_seconds(split_into_jobs(loads, count, twirling)),
    )


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What a call would send. Entries that the journal already holds are free."""

    backend: str
    calibration: str
    """What the figures rest on."""
    circuits: int
    known_circuits: int
    reusable_circuits: int
    """Of `circuits`, those that finished runs have measured, which `reuse` would take."""
    shots: int
    jobs: int
    qpu_seconds: float
    layout: list[int]
    depth: int
    two_qubit_gates: int
    budget_seconds: float | None
    spent_seconds: float
    """By this run so far, and by the unfinished one that it resumes."""
    fitting_shots: int = 0
    fitting_rows: tuple[int, int] | None = None
    """For pairs, about how many of how many rows the budget covers."""

    @property
    def executions(self) -> int:
        return self.circuits * self.shots

    @property
    def within_budget(self) -> bool:
        if self.budget_seconds is None or not self.circuits:
            return True
        return self.spent_seconds + self.qpu_seconds <= self.budget_seconds

    @property
    def fitting_landmarks(self) -> int:
        """For pairs, against how many landmarks the budget covers every row."""
        if self.budget_seconds is None or self.fitting_rows is None:
            return 0
        left = self.budget_seconds - self.spent_seconds
        left -= SECONDS_PER_JOB * (1 + math.ceil(self.jobs * left / self.qpu_seconds))
        seconds_each = (self.qpu_seconds - SECONDS_PER_JOB * self.jobs) / self.circuits
        return max(0, math.floor(left / seconds_each / self.fitting_rows[1]))

    def repeated(self, times: int, then: "Cost | None" = None) -> "Cost":
        """The worst case of an iterative method that makes this call so many times, each anew."""
        circuits, jobs, seconds = (
            times * getattr(self, name) + getattr(then, name, 0)
            for name in ("circuits", "jobs", "qpu_seconds")
        )
        left = (self.budget_seconds or 0) - self.spent_seconds - SECONDS_PER_JOB * jobs
        share = max(0, left) / (seconds - SECONDS_PER_JOB * jobs) if circuits else 0
        return replace(
            self,
            circuits=circuits,
            jobs=jobs,
            qpu_seconds=seconds,
            reusable_circuits=0,
            fitting_shots=math.floor(share * self.shots) if share < 1 else 0,
            fitting_rows=None,
        )

    def refusal(self) -> str:
        """Why the call is over the budget, and what would fit."""
        ways = []
        if self.reusable_circuits:
            ways.append(f"take {self.reusable_circuits:,} from finished runs with --reuse")
        if self.fitting_shots:
            ways.append(f"use at most {self.fitting_shots} shots")
        if self.fitting_rows:
            ways.append("use about {} of the {} rows".format(*self.fitting_rows))
        if (m := self.fitting_landmarks) > 1:
            ways.append(
                f"give a kernel model {m} landmarks (--landmarks {m}, n_landmarks={m}), "
                f"so that each row to fit or predict takes {m} circuits"
            )
        needed = math.ceil(self.spent_seconds + self.qpu_seconds)
        ways.append(f"allow it with --max-qpu-seconds {needed} (max_qpu_seconds={needed})")
        spent = f", of which {self.spent_seconds:,.0f} are spent" if self.spent_seconds else ""
        return (
            f"{self.circuits:,} circuits at {self.shots} shots need about "
            f"{math.ceil(self.qpu_seconds):,} QPU seconds on {self.backend}, "
            f"but the budget is {self.budget_seconds:g}{spent}; " + ", or ".join(ways)
        )

    def require_within_budget(self) -> None:
        if not self.within_budget:
            raise BudgetError(self.refusal())
