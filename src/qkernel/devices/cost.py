"""What a call would cost, and whether the run can afford it."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace

from qkernel.devices.errors import BudgetError
from qkernel.devices.limits import SECONDS_PER_JOB, SECONDS_PER_PARAMETER_SET
from qkernel.devices.twirling import Repeats


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What a call to a device would send. Entries that the journal already holds are free.

    QPU seconds = 2 × jobs + executions × max(350 µs, repetition delay + the circuit's duration)
    + 2 ms × parameter sets. All but the last term is IBM's rule of thumb.

    Attributes:
        backend: Its name.
        calibration: What the figures rest on, in words.
        circuits: The entries to measure, each one circuit with its values bound.
        known_circuits: The further entries that the journal holds.
        reusable_circuits: Those of `circuits` that finished runs have measured, which
            `reuse=True` would take.
        shots: The samples of each entry.
        executions: Runs of the chip, which is what IBM bills. Each gives a sample from every slot.
        parameter_sets: That the chip loads: one for each entry, or several under twirling.
        jobs: That the entries are sent in.
        qpu_seconds: The estimate; `None` on another provider, whose rates are not known.
        twirling: Whether gates and measurements are twirled.
        slots: For each copy of the deepest circuit, its measured qubits in the order of their bits.
        layout: The first of those.
        relative_errors: How many errors each slot expects, as a multiple of the first slot's.
        used_qubits: All qubits that any circuit acts on, measured or not, sorted.
        depth: Of the deepest circuit.
        two_qubit_gates: In the deepest circuit.
        budget_seconds: The run's `max_qpu_seconds`; `None` for no limit.
        spent_seconds: By this run so far, and by the unfinished one that it resumes. A job counts
            with the usage that IBM reports, and until then with its estimate.
        allowance_seconds: What the IBM instance has left, if it has a limit and the device is
            connected.
        budget_executions: The run's `max_executions`; `None` for no limit.
        spent_executions: Counted as `spent_seconds` are, where there is such a limit.
        fitting_shots: Over the budget, the most shots that would fit.
        fitting_rows: Over the budget, for pairs, about how many of how many rows would fit.

    >>> from qkernel import Device, FidelityKernel
    >>> kernel = FidelityKernel(device=Device("ibm_manila", pack=False), shots=1024)
    >>> cost = kernel.dry_run([[0.1, 0.2], [0.3, 0.4]]).cost
    >>> cost.circuits, cost.executions, cost.parameter_sets, round(cost.qpu_seconds, 2)
    (3, 3072, 48, 3.17)
    """

    backend: str
    calibration: str
    circuits: int
    known_circuits: int
    reusable_circuits: int
    shots: int
    executions: int
    parameter_sets: int
    jobs: int
    qpu_seconds: float | None
    twirling: bool
    slots: list[list[int]]
    layout: list[int]
    relative_errors: list[float]
    used_qubits: list[int]
    depth: int
    two_qubit_gates: int
    budget_seconds: float | None
    spent_seconds: float
    allowance_seconds: float | None = None
    budget_executions: int | None = None
    spent_executions: int = 0
    fitting_shots: int = 0
    fitting_rows: tuple[int, int] | None = None

    @property
    def saving(self) -> float:
        """How many times fewer executions there are than samples."""
        return self.circuits * self.shots / self.executions if self.executions else 1.0

    @property
    def available_seconds(self) -> float:
        """What both the budget and the allowance leave; infinite if there is neither."""
        available = math.inf
        if self.budget_seconds is not None:
            available = self.budget_seconds - self.spent_seconds
        if self.allowance_seconds is not None:
            available = min(available, self.allowance_seconds)
        return max(0.0, available)

    @property
    def available_executions(self) -> float:
        """What `max_executions` leaves; infinite without it."""
        if self.budget_executions is None:
            return math.inf
        return max(0, self.budget_executions - self.spent_executions)

    @property
    def within_budget(self) -> bool:
        """Whether the call would be sent."""
        has_time = self._seconds <= self.available_seconds
        return has_time and self.executions <= self.available_executions

    @property
    def fitting_landmarks(self) -> int:
        """Over the budget, for pairs, against how many landmarks every row would fit."""
        if self.fitting_rows is None:
            return 0
        _, n_rows = self.fitting_rows
        circuits = self.available_executions * self.circuits / self.executions
        if self.qpu_seconds is not None and self.available_seconds < math.inf:
            seconds_each = (self.qpu_seconds - SECONDS_PER_JOB * self.jobs) / self.circuits
            jobs = 1 + math.ceil(self.jobs * self.available_seconds / self.qpu_seconds)
            seconds = self.available_seconds - SECONDS_PER_JOB * jobs
            circuits = min(circuits, seconds / seconds_each)
        return max(0, math.floor(circuits / n_rows))

    def repeated(self, times: int, then: "Cost | None" = None) -> "Cost":
        """The worst case of an iterative method: this call so many `times`, and `then` another."""
        calls = [(times, self)]
        if then is not None:
            calls.append((1, then))
        seconds = sum(count * call._seconds for count, call in calls)
        total = replace(
            self,
            circuits=sum(count * call.circuits for count, call in calls),
            executions=sum(count * call.executions for count, call in calls),
            parameter_sets=sum(count * call.parameter_sets for count, call in calls),
            jobs=sum(count * call.jobs for count, call in calls),
            qpu_seconds=None if self.qpu_seconds is None else seconds,
            reusable_circuits=0,
            fitting_shots=0,
            fitting_rows=None,
        )
        if total.within_budget:
            return total
        return replace(total, fitting_shots=total.most_shots())

    def most_shots(self) -> int:
        """That would fit the budget, up to `shots`, if the number of jobs stayed the same."""
        now = Repeats.of(self.shots, len(self.slots), self.twirling)
        of_jobs = SECONDS_PER_JOB * self.jobs
        of_sets = SECONDS_PER_PARAMETER_SET * self.parameter_sets
        of_executions = self._seconds - of_jobs - of_sets

        def is_too_many(shots: int) -> bool:
            then = Repeats.of(shots, len(self.slots), self.twirling)
            executions = self.executions * then.executions / now.executions
            seconds = of_jobs + of_sets * then.parameter_sets / now.parameter_sets
            seconds += of_executions * then.executions / now.executions
            return executions > self.available_executions or seconds > self.available_seconds

        return bisect_right(range(1, self.shots + 1), False, key=is_too_many)

    def refusal(self) -> str:
        """Why the call is over the budget, and what would fit."""
        ways = []
        if self.reusable_circuits:
            ways.append(f"take {self.reusable_circuits:,} from finished runs with `reuse=True`")
        if self.fitting_shots:
            ways.append(f"use at most {self.fitting_shots} shots")
        if self.fitting_rows:
            ways.append("use about {} of the {} rows".format(*self.fitting_rows))
        landmarks = self.fitting_landmarks
        if landmarks > 1:
            ways.append(
                f"give a kernel model {landmarks} landmarks (`n_landmarks={landmarks}`), "
                f"so that each row to fit or predict takes {landmarks} circuits"
            )
        shortfall, way_to_more = self._shortfall()
        advice = ", or ".join([*ways, way_to_more])
        return f"{self.circuits:,} circuits at {self.shots} shots need {shortfall}; {advice}"

    def require_within_budget(self) -> None:
        """Raise `BudgetError`, with the `refusal`, unless the call fits."""
        if not self.within_budget:
            raise BudgetError(self.refusal())

    @property
    def _seconds(self) -> float:
        return self.qpu_seconds or 0.0

    def _shortfall(self) -> tuple[str, str]:
        """The limit that the call exceeds, and how to lift it."""
        if self.executions > self.available_executions:
            need = f"{self.executions:,} executions on {self.backend}"
            limit = f"the budget is {self.budget_executions:,}{_spent(self.spent_executions)}"
            total = self.spent_executions + self.executions
            return f"{need}, but {limit}", f"allow it with `max_executions={total}`"
        need = f"about {math.ceil(self._seconds):,} QPU seconds on {self.backend}"
        if self.allowance_seconds is not None and self._seconds > self.allowance_seconds:
            limit = f"the IBM instance's allowance has {self.allowance_seconds:,.0f} left"
            return f"{need}, but {limit}", "wait until it is renewed, or name another `instance`"
        limit = f"the budget is {self.budget_seconds:g}{_spent(self.spent_seconds)}"
        total = math.ceil(self.spent_seconds + self._seconds)
        return f"{need}, but {limit}", f"allow it with `max_qpu_seconds={total}`"


def _spent(amount: float) -> str:
    return f", of which {amount:,.0f} are spent" if amount else ""
