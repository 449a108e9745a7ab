"""A backend, what kind it is, and its calibration at one moment."""

import time
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, Literal

from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from qkernel.chips import fake_backend, working_target
from qkernel.devices.account import LEAST_BUSY, ask_patiently
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import placed_instructions
from qkernel.noise.backends import Calibration, is_ibm_backend
from qkernel.noise.resolve import resolve_noise
from qkernel.noise.source import NoiseSource

Kind = Literal["ibm", "simulator", "other"]
"""A simulator is Aer, or a backend that only stands for Aer with its calibration."""


class IBMName(str):
    """Takes the place of an IBM backend in a pickle. It is never read as a simulator's name."""


def kind_of(backend: BackendV2 | str) -> Kind:
    if isinstance(backend, str):
        if isinstance(backend, IBMName) or backend == LEAST_BUSY or backend.startswith("ibm_"):
            return "ibm"
        if backend == "aer" or backend.startswith("fake_"):
            return "simulator"
    if not isinstance(backend, BackendV2):
        raise InputError(
            "backend must be a Qiskit backend or a name: an IBM device such as 'ibm_fez', "
            f"'least_busy', a fake backend such as 'fake_fez', or 'aer'; got {backend!r}"
        )
    if is_ibm_backend(backend):
        return "ibm"

    from qiskit.providers.fake_provider import GenericBackendV2
    from qiskit_aer import AerSimulator
    from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

    simulating = (AerSimulator.run, FakeBackendV2.run, GenericBackendV2.run)
    return "simulator" if type(backend).run in simulating else "other"


def is_aer(backend: BackendV2 | str) -> bool:
    if isinstance(backend, str):
        return backend == "aer"
    from qiskit_aer import AerSimulator

    return isinstance(backend, AerSimulator)


def is_like_ibm(backend: BackendV2 | str) -> bool:
    """Whether this is an IBM device, or the packaged snapshot of one."""
    if kind_of(backend) != "simulator":
        return kind_of(backend) == "ibm"
    if isinstance(backend, str):
        return not is_aer(backend)
    return Calibration.of(backend).date is not None


@dataclass(frozen=True)
class Machine:
    backend: BackendV2
    kind: Kind
    calibration: Calibration
    stands_for: str | None = None
    """In a dry run, the IBM device whose packaged snapshot this is."""
    read_at: float = field(default_factory=time.monotonic)
    _snapshots: dict[tuple[int, ...], dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, backend: BackendV2) -> "Machine":
        kind = kind_of(backend)
        if kind == "ibm":
            refresh = partial(backend.properties, refresh=True)
            ask_patiently(backend.service, "reading the calibration", refresh)
        return cls(backend, kind, Calibration.of(backend))

    @property
    def name(self) -> str:
        return self.stands_for or self.backend.name

    @property
    def target(self) -> Target:
        return self.calibration.target

    @cached_property
    def working_target(self) -> Target:
        return working_target(self.target)

    @cached_property
    def couplers(self) -> list[tuple[int, int]] | None:
        """Each pair of neighbours once, even if its gate is dead; `None` if all are neighbours."""
        directed = self.target.build_coupling_map()
        if directed is None:
            return None
        return sorted({(min(pair), max(pair)) for pair in directed.get_edges()})

    def snapshot(self, qubits: list[int]) -> dict[str, Any]:
        """These qubits' figures as plain data, to be stored with a job."""
        key = tuple(qubits)
        if key not in self._snapshots:
            misread = dict(zip(map(str, qubits), self.source.misread(qubits).tolist(), strict=True))
            self._snapshots[key] = self.calibration.snapshot(qubits) | {"misread": misread}
        return self._snapshots[key]

    @cached_property
    def source(self) -> NoiseSource:
        return resolve_noise(self.calibration if self.kind == "ibm" else self.backend)

    @property
    def identity(self) -> str:
        """What makes counts interchangeable. Aer's and generic backends' names do not tell."""
        if self.stands_for:
            return ibm_identity(self.stands_for)
        if self.kind == "simulator" and self.calibration.date is None:
            return f"simulator {self.source.key}"
        return f"{self.kind} {self.name}"

    @property
    def is_simulated(self) -> bool:
        if self.kind == "ibm":
            return bool(self.backend.is_mock or self._configured("simulator"))
        return self.kind == "simulator"

    @property
    def is_modelled(self) -> bool:
        """Whether it is only a calibration, which our engines simulate as they do `noise=`."""
        return self.kind == "simulator" and not is_aer(self.backend)

    @property
    def is_hardware(self) -> bool:
        return self.kind == "ibm" and not self.is_simulated

    @cached_property
    def repetition_delay(self) -> float:
        return self._configured("default_rep_delay") or 250e-6

    def _configured(self, name: str) -> Any:
        configuration = getattr(self.backend, "configuration", None)
        if configuration is None:
            return None
        return getattr(configuration(), name, None)

    def describe_calibration(self) -> str:
        date = self.calibration.date
        if date is None:
            return "the backend's own figures"
        if self.kind == "ibm":
            return f"live calibration of {date:%Y-%m-%d %H:%M %Z}"
        return f"packaged snapshot {self.backend.name} of {date:%Y-%m-%d}"

    def fault_in(self, circuit: QuantumCircuit) -> str | None:
        """Why the circuit cannot run. IBM's sampler checks none of this, nor does a simulator."""
        for name, qubits in dict.fromkeys(placed_instructions(circuit)):
            if not self.working_target.instruction_supported(name, qubits):
                return f"there is no working {name} on qubits {list(qubits)}"
        try:
            if self.kind == "ibm":
                self.backend.check_faulty(circuit)
        except ValueError as error:
            return f"it uses {str(error).rpartition(' operating on ')[2]}"
        return None


def ibm_identity(name: str) -> str:
    """The `identity` of an IBM device, without connecting to it."""
    return f"ibm {name}"


@cache
def local_machine(name: str) -> Machine:
    from qiskit_aer import AerSimulator

    return Machine.of(AerSimulator() if name == "aer" else fake_backend(name))
