"""`Device`: the one route by which circuits are submitted."""

import copy
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock
from platformdirs import user_data_path
from qiskit.providers import BackendV2
from sklearn.base import BaseEstimator

from qkernel.checks import check_choice, check_count, check_flag, check_number
from qkernel.devices.account import LEAST_BUSY, ibm_backend
from qkernel.devices.cost import Cost
from qkernel.devices.dispatch import carry_out
from qkernel.devices.errors import BudgetError
from qkernel.devices.journal import Journal
from qkernel.devices.machine import IBMName, Kind, Machine, kind_of, local_machine
from qkernel.devices.plan import Options, Order, make_plan
from qkernel.devices.request import Measurement, Request
from qkernel.devices.run import new_run
from qkernel.errors import InputError
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

DEFAULT_BUDGET = 300.0
_CALIBRATION_LASTS = 600  # seconds
_STANDS_FOR_LEAST_BUSY = "ibm_fez"


class Device(BaseEstimator):
    """A backend that runs measured circuits, within a budget and never twice.

    A device and its clones and pickles are one run: they share their counts and one budget. The
    run ends with a `with` block, or else with the program. If it ends in an error, the next
    device with the same journal resumes it.

    Args:
        backend: An IBM device's name, `"least_busy"`, a fake backend's name, `"aer"`, or any
            Qiskit backend.
        optimization_level: Of the transpiler, 0 to 3.
        layout: The physical qubit for each of the circuit's; the transpiler's choice if unset.
        twirling: Twirl gates and measurements, which rounds the shots up.
        dynamical_decoupling: `"XX"` (or `True`), `"XpXm"` or `"XY4"`.
        max_qpu_seconds: The budget of the whole run. If unset, 300, or no limit on a simulator.
        journal: The journal's path. `True`, the default for IBM devices, is one in the user's
            data folder; `False` keeps nothing after the program ends.
        reuse: Take counts from finished runs too.
        instance: The IBM instance. If unset, the account's default or else a free one.
    """

    def __init__(
        self,
        backend: BackendV2 | str,
        *,
        optimization_level: int = 2,
        layout: Sequence[int] | None = None,
        twirling: bool = False,
        dynamical_decoupling: str | bool = False,
        max_qpu_seconds: float | None = None,
        journal: str | PathLike[str] | bool | None = None,
        reuse: bool = False,
        instance: str | None = None,
    ) -> None:
        self.backend = backend
        self.optimization_level = optimization_level
        self.layout = layout
        self.twirling = twirling
        self.dynamical_decoupling = dynamical_decoupling
        self.max_qpu_seconds = max_qpu_seconds
        self.journal = journal
        self.reuse = reuse
        self.instance = instance
        self._run = new_run()

    def measure(
        self, requests: Sequence[Request], shots: int, seed: int | None = None
    ) -> list[Measurement]:
        """Measure the entries that the journal lacks, in as few jobs as possible.

        Args:
            seed: For a simulator's shots.

        Raises:
            BudgetError: Before anything is sent.
            DeviceError: If a job fails or the service does. Calling again resumes.
        """
        order, path = self._order(requests, shots, connect=True), self._journal_path()
        call = content_hash(shots, *(p for r in requests for p in (order.journal_key(r), r.rows)))
        with Journal.opened(path, self._run.id, self._run.owner) as journal:
            journal.begin_call(call, order.machine.name if self.backend == LEAST_BUSY else None)
            lock = FileLock(path.with_name(f"{path.name}.lock"))
            try:
                measurements = carry_out(
                    order, journal, lock, secrets.randbits(63) if seed is None else seed
                )
            except BudgetError:
                if not journal.spent_seconds():  # there is nothing to resume
                    journal.end_call(call)
                raise
            journal.end_call(call)
        return measurements

    def cost(self, requests: Sequence[Request], shots: int) -> Cost:
        """What `measure` would send. It needs no account: until `connect` or `measure` is
        called, an IBM device's name stands for its packaged snapshot."""
        order = self._order(requests, shots, connect=False)
        with self._journal_if_any() as journal:
            return make_plan(order, journal).cost()

    def connect(self) -> Self:
        """Sign in if need be, and read the current calibration."""
        self._machine(connect=True)
        return self

    @property
    def is_hardware(self) -> bool:
        """Whether this is known to be a real QPU. It connects."""
        return self._machine(connect=True).is_hardware

    def noise_source(self) -> NoiseSource:
        """The calibration and transpiler settings, from which to forecast a run."""
        return self._options().applied_to(self._machine(connect=False))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._run.end(finished=error_type is None)

    def __sklearn_clone__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__ = vars(self) | {"layout": copy.copy(self.layout)}
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__sklearn_clone__()

    __copy__ = __sklearn_clone__

    def __getstate__(self) -> dict[str, Any]:
        self._journal_path()  # so that the owner knows where copies elsewhere have written
        state = dict(super().__getstate__())
        if isinstance(self.backend, BackendV2) and kind_of(self.backend) == Kind.IBM:
            # The object holds the API key. Another process signs in by itself.
            name, instance = IBMName(self.backend.name), self.backend._instance
            self._run.connections[name, instance] = self.backend
            state.update(backend=name, instance=instance)
        return state

    def _options(self) -> Options:
        layout = None
        if self.layout is not None:
            if not hasattr(self.layout, "__len__"):
                raise InputError(f"layout must be a list of qubits, got {self.layout!r}")
            layout = tuple(check_count("each qubit of layout", q, least=0) for q in self.layout)
        sequence = "XX" if self.dynamical_decoupling is True else self.dynamical_decoupling or None
        if sequence:
            check_choice("dynamical_decoupling", sequence, ("XX", "XpXm", "XY4"))
        twirling = check_flag("twirling", self.twirling)
        if (twirling or sequence) and kind_of(self.backend) == Kind.OTHER:
            raise InputError("twirling and dynamical decoupling need an IBM or fake backend")
        level = check_count("optimization_level", self.optimization_level, least=0, most=3)
        return Options(level, layout, twirling, sequence)

    def _order(self, requests: Sequence[Request], shots: int, *, connect: bool) -> Order:
        budget = None if kind_of(self.backend) == Kind.SIMULATOR else DEFAULT_BUDGET
        if self.max_qpu_seconds == float("inf"):
            budget = None
        elif self.max_qpu_seconds is not None:
            budget = check_number("max_qpu_seconds", self.max_qpu_seconds, low=0)
        return Order(
            requests=requests,
            shots=check_count("shots", shots),
            options=self._options(),
            budget_seconds=budget,
            reuse=check_flag("reuse", self.reuse),
            transpiled=self._run.transpiled,
            machine=self._machine(requests, connect=connect),
        )

    def _machine(self, requests: Sequence[Request] = (), *, connect: bool) -> Machine:
        backend, run = self.backend, self._run
        if isinstance(backend, str):
            if kind_of(self.backend) == Kind.SIMULATOR:
                return local_machine(backend)
            name = self._earlier_choice(requests) if backend == LEAST_BUSY else backend
            if (name, self.instance) not in run.connections:
                if not connect:
                    snapshot = _STANDS_FOR_LEAST_BUSY if name == LEAST_BUSY else name
                    return replace(local_machine(snapshot), stands_for=name)
                found = run.connections[name, self.instance] = ibm_backend(name, self.instance)
                run.connections.setdefault((found.name, self.instance), found)
            backend = run.connections[name, self.instance]
        machine = run.machines.get(id(backend))
        if machine is None or time.monotonic() > machine.read_at + _CALIBRATION_LASTS:
            machine = run.machines[id(backend)] = Machine.of(backend)
        return machine

    def _earlier_choice(self, requests: Sequence[Request]) -> str:
        """Resuming must find the same device, even if another is now less busy."""
        options = self._options()

        def keys_on(name: str) -> set[str]:
            return {options.journal_key(request, f"{Kind.IBM} {name}") for request in requests}

        with self._journal_if_any() as journal:
            return journal.least_busy(keys_on, reuse=self.reuse) or LEAST_BUSY

    def _journal_path(self) -> Path:
        wanted = kind_of(self.backend) == Kind.IBM if self.journal is None else self.journal
        if isinstance(wanted, bool):
            default = user_data_path("qkernel", appauthor=False) / "journal.sqlite"
            return self._run.journal_path(default if wanted else None)
        if not isinstance(wanted, str | PathLike):
            raise InputError(f"journal must be a path, True or False, got {wanted!r}")
        return self._run.journal_path(Path(wanted))

    @contextmanager
    def _journal_if_any(self) -> Iterator[Journal]:
        """For reading: it creates no file."""
        path = self._journal_path()
        place: Path | Literal[":memory:"] = path if path.exists() else ":memory:"
        with Journal.opened(place, self._run.id, self._run.owner) as journal:
            yield journal
