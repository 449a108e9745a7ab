"""`Device`: the one route by which circuits are submitted."""

import copy
import logging
import secrets
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from platformdirs import user_data_path
from qiskit.providers import BackendV2
from sklearn.base import BaseEstimator

from qkernel.checks import check_count
from qkernel.devices.account import LEAST_BUSY, ibm_backend
from qkernel.devices.cost import Cost
from qkernel.devices.dispatch import carry_out
from qkernel.devices.errors import BudgetError
from qkernel.devices.ibm import instance_of
from qkernel.devices.journal import Journal
from qkernel.devices.machine import IBMName, Machine, ibm_identity, kind_of, local_machine
from qkernel.devices.plan import Plan
from qkernel.devices.request import Measurement, Request
from qkernel.devices.run import RunMember
from qkernel.devices.settings import Settings
from qkernel.errors import InputError
from qkernel.noise.backends import is_ibm_backend
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

_log = logging.getLogger(__name__)

_CALIBRATION_LASTS = 600  # seconds
_STANDS_FOR_LEAST_BUSY = "ibm_fez"


class Device(RunMember, BaseEstimator):
    """A backend that runs measured circuits, within a budget and never twice.

    A device and its clones and pickles are one run: they share their counts and one budget. The
    run finishes when its `with` block ends without an error, or else when the program runs to its
    last line. After an error, Ctrl-C or `sys.exit`, the next device with the same journal resumes
    it and pays only for what is missing.

    Args:
        backend: An IBM device's name, `"least_busy"`, a fake backend's name, `"aer"`, or any
            Qiskit backend.
        optimization_level: Of the transpiler, 0 to 3.
        layout: The physical qubit for each of the circuit's; the transpiler's choice if unset.
        pack: Run copies of a narrow circuit side by side, which share each entry's shots. Not with
            a `layout`, nor on Aer or another provider's backend.
        twirling: Twirl gates and measurements. If unset, on IBM devices and their fake backends.
        dynamical_decoupling: `"XX"` (or `True`), `"XpXm"` or `"XY4"`.
        max_qpu_seconds: The budget of the whole run, at IBM's rates. If unset, 300 on an IBM
            device, and no limit on a simulator. `float("inf")` lifts the default budget of any
            backend.
        max_executions: The budget of the whole run in runs of the chip. If unset, a million on
            another provider's backend, whose rates are not known, and no limit elsewhere.
        journal: The journal's path. `True`, the default except on simulators, is one in the user's
            data folder; `False` keeps nothing after the program ends.
        reuse: Take counts from finished runs too.
        instance: The IBM instance. If unset, the account's default or else a free one.

    >>> from qkernel import Device, FidelityKernel
    >>> X = [[0.1, 0.2], [0.3, 0.4]]
    >>> with Device("aer") as device:
    ...     kernel = FidelityKernel(device=device, shots=100)
    ...     print(kernel(X).diagonal())
    ...     print(kernel.dry_run(X).cost.circuits)  # the run has them all now
    [1. 1.]
    0
    """

    def __init__(
        self,
        backend: BackendV2 | str,
        *,
        optimization_level: int = 2,
        layout: Sequence[int] | None = None,
        pack: bool = True,
        twirling: bool | None = None,
        dynamical_decoupling: str | bool = False,
        max_qpu_seconds: float | None = None,
        max_executions: int | None = None,
        journal: str | PathLike[str] | bool | None = None,
        reuse: bool = False,
        instance: str | None = None,
    ) -> None:
        self.backend = backend
        self.optimization_level = optimization_level
        self.layout = layout
        self.pack = pack
        self.twirling = twirling
        self.dynamical_decoupling = dynamical_decoupling
        self.max_qpu_seconds = max_qpu_seconds
        self.max_executions = max_executions
        self.journal = journal
        self.reuse = reuse
        self.instance = instance

    def measure(
        self, requests: Sequence[Request], shots: int, seed: int | None = None
    ) -> list[Measurement]:
        """Measure the entries that the journal lacks, in as few jobs as possible.

        Args:
            requests: The circuits, each with its entries.
            shots: For each entry.
            seed: For a simulator's shots.

        Returns:
            A measurement for each request.

        Raises:
            BudgetError: Before anything is sent.
            DeviceError: If a job fails or the service does. Calling again resumes.
        """
        if seed is None:
            seed = secrets.randbits(63)
        with self._planned(requests, shots, is_sent=True) as plan:
            journal = plan.journal
            call = _call_key(plan)
            least_busy = plan.machine.name if self.backend == LEAST_BUSY else None
            journal.begin_call(
                call, least_busy, has_first_defaults=plan.settings.has_first_defaults
            )
            try:
                measurements = carry_out(plan, seed)
            except BudgetError:
                if not journal.spent_entries():  # there is nothing to resume
                    journal.end_call(call)
                raise
            journal.end_call(call)
        return measurements

    def cost(self, requests: Sequence[Request], shots: int) -> Cost:
        """What `measure` would send for the same arguments.

        It needs no account: until `connect` or `measure` is called, an IBM device's name stands
        for its packaged snapshot.
        """
        with self._planned(requests, shots, is_sent=False) as plan:
            return plan.cost()

    def resumes_first_defaults(self, requests: Sequence[Request], shots: int) -> bool:
        """Whether `measure` would carry on a run that version 0.1.0 began, without packing."""
        with self._planned(requests, shots, is_sent=False) as plan:
            return plan.settings.has_first_defaults

    def connect(self) -> Self:
        """Sign in if need be, and read the current calibration. Returns the device."""
        self._machine(connect=True)
        return self

    @property
    def is_hardware(self) -> bool:
        """Whether this is known to be a real QPU. It connects."""
        return self._machine(connect=True).is_hardware

    def noise_source(self) -> NoiseSource:
        """The calibration and transpiler settings, from which to forecast a run."""
        return Settings.of(self).noise_source(self._machine(connect=False))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self._joined_run().finish(caller=sys._getframe(1))
        else:
            self._joined_run().interrupt()

    def __sklearn_clone__(self) -> Self:
        self._joined_run()
        twin = type(self).__new__(type(self))
        twin.__dict__ = vars(self) | {"layout": copy.copy(self.layout)}
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__sklearn_clone__()

    __copy__ = __sklearn_clone__

    def __getstate__(self) -> dict[str, Any]:
        self._journal_path()  # so that the owner knows where copies elsewhere have written
        state = dict(super().__getstate__())
        if isinstance(self.backend, BackendV2) and is_ibm_backend(self.backend):
            # The object holds the API key. Another process signs in by itself.
            name = IBMName(self.backend.name)
            instance = instance_of(self.backend)
            self._joined_run().connections[name, instance] = self.backend
            state.update(backend=name, instance=instance)
        return state

    @contextmanager
    def _planned(self, requests: Sequence[Request], shots: int, *, is_sent: bool) -> Iterator[Plan]:
        shots = check_count("shots", shots)
        settings = Settings.of(self, requests)
        machine = self._machine(requests, connect=is_sent)
        with self._opened_journal(create=is_sent) as journal:
            plan = Plan(requests, shots, machine, settings, self._joined_run(), journal)
            as_begun = replace(plan, settings=Settings.of(self, has_first_defaults=True))
            runs = journal.runs_with_first_defaults()
            if journal.run in runs:
                plan = as_begun
            elif runs and _saves_entries(as_begun, plan, runs):
                _log.info(
                    "carrying on a run of version 0.1.0 with its settings, so without packing"
                )
                plan = as_begun
            yield plan

    def _machine(self, requests: Sequence[Request] = (), *, connect: bool) -> Machine:
        if not isinstance(self.backend, str):
            return self._calibrated(self.backend)
        name = self.backend
        if kind_of(name) == "simulator":
            return local_machine(name)
        if name == LEAST_BUSY:
            name = self._earlier_choice(requests) or LEAST_BUSY
        connections = self._joined_run().connections
        if (name, self.instance) not in connections:
            if not connect:
                snapshot = _STANDS_FOR_LEAST_BUSY if name == LEAST_BUSY else name
                return replace(local_machine(snapshot), stands_for=name)
            backend = ibm_backend(name, self.instance)
            connections[name, self.instance] = backend
            connections.setdefault((backend.name, self.instance), backend)
        return self._calibrated(connections[name, self.instance])

    def _calibrated(self, backend: BackendV2) -> Machine:
        machines = self._joined_run().machines
        machine = machines.get(id(backend))
        if machine is None or time.monotonic() > machine.read_at + _CALIBRATION_LASTS:
            machine = Machine.of(backend)
            machines[id(backend)] = machine
        return machine

    def _earlier_choice(self, requests: Sequence[Request]) -> str | None:
        """Resuming must find the same device, even if another is now less busy."""
        settings = Settings.of(self, requests)
        either = settings, Settings.of(self, has_first_defaults=True)

        def keys_on(name: str) -> set[str]:
            identity = ibm_identity(name)
            return {one.journal_key(request, identity) for one in either for request in requests}

        with self._opened_journal() as journal:
            return journal.least_busy(keys_on, reuse=settings.reuse)

    def _journal_path(self) -> Path:
        run = self._joined_run()
        wanted = self.journal
        if wanted is None:
            wanted = kind_of(self.backend) != "simulator"
        if wanted is True:
            return run.journal_path(user_data_path("qkernel", appauthor=False) / "journal.sqlite")
        if wanted is False:
            return run.journal_path(None)
        if not isinstance(wanted, str | PathLike):
            raise InputError(f"journal must be a path, True or False, got {wanted!r}")
        return run.journal_path(Path(wanted))

    def _opened_journal(self, *, create: bool = False) -> AbstractContextManager[Journal]:
        run = self._joined_run()
        return Journal.opened(self._journal_path(), run.id, run.owner, create=create)


def _saves_entries(as_begun: Plan, anew: Plan, runs: set[str]) -> bool:
    """Whether these runs hold entries that would otherwise be paid for again."""
    if not any(batch.holder in runs for batch in as_begun.batches):
        return False
    return sum(as_begun.n_missing) <= sum(anew.n_missing)


def _call_key(plan: Plan) -> str:
    """The journal lists a call under this key until it completes, now or when it is repeated."""
    return content_hash(plan.shots, *plan.keys, *(request.rows for request in plan.requests))
