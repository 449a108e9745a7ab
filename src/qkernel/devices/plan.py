"""Before anything is sent: what the journal holds, what is missing, and what that costs."""

import copy
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qkernel.devices.cost import (
    Cost,
    Load,
    Share,
    most_shots,
    shot_plan,
    split_into_jobs,
    total_seconds,
)
from qkernel.devices.journal import Batch, Journal, pack_circuit
from qkernel.devices.machine import Machine
from qkernel.devices.matching import Entries, Found
from qkernel.devices.request import Request
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import active_qubits, readout_layout
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """What changes the circuits that run, so counts are interchangeable only within one set."""

    optimization_level: int
    layout: tuple[int, ...] | None
    twirling: bool
    dynamical_decoupling: str | None

    def applied_to(self, machine: Machine) -> NoiseSource:
        size = machine.target.num_qubits
        if self.layout and size and max(self.layout) >= size:
            raise InputError(f"layout must list qubits below {size}, got {list(self.layout)}")
        if self.dynamical_decoupling and machine.target.dt is None:
            raise InputError(
                f"dynamical decoupling needs gate durations, which {machine.name} lacks"
            )
        return machine.source.with_transpiler(self.optimization_level, self.layout)

    def journal_key(self, request: Request, machine_identity: str) -> str:
        return content_hash(request.key, machine_identity, *vars(self).values())

    def for_sampler(self) -> dict[str, Any]:
        sequence = self.dynamical_decoupling
        return {
            "twirling": {"enable_gates": self.twirling, "enable_measure": self.twirling},
            "dynamical_decoupling": {"enable": bool(sequence), "sequence_type": sequence or "XX"},
        }


@dataclass(frozen=True, kw_only=True)
class Order:
    """One call to a device."""

    requests: Sequence[Request]
    shots: int
    machine: Machine
    options: Options
    budget_seconds: float | None
    reuse: bool
    transpiled: dict[tuple[str, str], QuantumCircuit]
    """The run's circuits so far, by request and noise source."""

    def journal_key(self, request: Request) -> str:
        return self.options.journal_key(request, self.machine.identity)

    def transpile(self, request: Request) -> QuantumCircuit:
        source = self.options.applied_to(self.machine)
        if (key := (request.key, source.key)) not in self.transpiled:
            circuit = request.transpile(source)
            if fault := self.machine.fault_in(circuit):
                raise InputError(f"the circuit cannot run on {self.machine.name}: {fault}")
            self.transpiled[key] = circuit
        return self.transpiled[key]


@dataclass(frozen=True)
class Match:
    """How one request will be met."""

    request: Request
    place_of: np.ndarray
    """Each entry's place among the distinct ones."""
    n_distinct: int
    found: list[tuple[Batch, Found]]
    missing: np.ndarray
    """The picks of the entries to send."""
    n_reusable: int
    latest_batch: int | None


@dataclass(frozen=True)
class Plan:
    order: Order
    journal: Journal
    matches: list[Match]

    @property
    def batches(self) -> list[Batch]:
        return list({b.id: b for match in self.matches for b, _ in match.found}.values())

    @property
    def resumed(self) -> list[Batch]:
        """Batches of unfinished runs that become this run's, since it needs all of each."""
        pairs = (pair for match in self.matches for pair in match.found)
        whole = {b.id: b for b, found in pairs if b.standing == "unfinished" and found.is_whole}
        return list(whole.values())

    @cached_property
    def n_missing(self) -> int:
        return sum(len(match.missing) for match in self.matches)

    @cached_property
    def circuits(self) -> list[QuantumCircuit]:
        by_key: dict[str, QuantumCircuit] = {}
        for match in self.matches:
            if (key := match.request.key) in by_key:
                continue
            if match.request.variant_of:
                original, vary = match.request.variant_of
                by_key[key] = vary(by_key[original], self.order.machine.source)
            else:
                by_key[key] = self._circuit(key)
        return [by_key[match.request.key] for match in self.matches]

    @cached_property
    def packed_circuits(self) -> list[bytes]:
        return [pack_circuit(circuit) for circuit in self.circuits]

    @cached_property
    def qubits(self) -> list[list[int]]:
        return [active_qubits(circuit) for circuit in self.circuits]

    @cached_property
    def loads(self) -> list[Load]:
        return [
            Load.of(circuit, len(match.missing), self.order.machine)
            for circuit, match in zip(self.circuits, self.matches, strict=True)
        ]

    @cached_property
    def jobs(self) -> list[list[Share]]:
        return split_into_jobs(self.loads, self.order.shots, self.order.options.twirling)

    def _circuit(self, key: str) -> QuantumCircuit:
        """The one that measured the other entries, so that a matrix comes from one layout."""
        matches = [match for match in self.matches if match.request.key == key]
        if latest := max(match.latest_batch or 0 for match in matches):
            circuit = self.journal.circuit(latest)
            if not self.n_missing or not (fault := self.order.machine.fault_in(circuit)):
                return circuit
            _log.warning("choosing a new layout for the remaining entries: %s", fault)
        return self.order.transpile(matches[0].request)

    def cost(self) -> Cost:
        order, twirling = self.order, self.order.options.twirling
        seconds = total_seconds(self.jobs)
        spent = self.journal.spent_seconds() + sum(batch.seconds for batch in self.resumed)
        depths = [circuit.depth() for circuit in self.circuits]
        deepest = self.circuits[np.argmax(depths)]
        cost = Cost(
            backend=order.machine.name,
            calibration=order.machine.describe_calibration(),
            circuits=self.n_missing,
            known_circuits=sum(len(f.places) for match in self.matches for _, f in match.found),
            reusable_circuits=sum(match.n_reusable for match in self.matches),
            shots=shot_plan(order.shots, twirling)[1],
            jobs=len(self.jobs),
            qpu_seconds=seconds,
            layout=readout_layout(deepest),
            depth=max(depths),
            two_qubit_gates=deepest.num_nonlocal_gates(),
            budget_seconds=order.budget_seconds,
            spent_seconds=spent,
        )
        if cost.within_budget or order.budget_seconds is None:
            return cost
        left = max(0.0, order.budget_seconds - spent)
        return replace(
            cost,
            fitting_shots=most_shots(self.loads, order.shots, twirling, left),
            fitting_rows=self._fitting_rows(left / seconds),
        )

    def _fitting_rows(self, share: float) -> tuple[int, int] | None:
        """Pairs grow as the square of the rows."""
        requests = self.order.requests
        if any(request.picks.shape[1] != 2 for request in requests):
            return None
        n_rows = len(np.unique(np.vstack([request.rows for request in requests]), axis=0))
        fitting = math.floor(n_rows * math.sqrt(share)) - 1
        return (fitting, n_rows) if fitting > 1 else None


def make_plan(order: Order, journal: Journal) -> Plan:
    matches: list[Match] = []
    for request in order.requests:
        entries = Entries(request)
        batches = journal.batches(order.journal_key(request), order.shots)
        usable = [batch for batch in batches if order.reuse or batch.standing != "finished"]
        found = _strike_off(entries, usable)
        for earlier in matches:
            if earlier.request.key == request.key:
                entries.strike_off(earlier.request.rows, earlier.missing)
        finished = [batch for batch in batches if batch.standing == "finished"]
        reusable = _strike_off(copy.copy(entries), finished)
        relevant = [b for b in batches if b.standing == "used"] + [b for b, _ in found]
        matches.append(
            Match(
                request,
                entries.place_of,
                len(entries.is_missing),
                found,
                entries.missing_picks(),
                n_reusable=sum(len(part.places) for _, part in reusable),
                latest_batch=max((batch.id for batch in relevant), default=None),
            )
        )
    return Plan(order, journal, matches)


def _strike_off(entries: Entries, batches: list[Batch]) -> list[tuple[Batch, Found]]:
    found = (
        (batch, entries.strike_off(batch.rows, batch.picks))
        for batch in batches
        if entries.is_missing.any()
    )
    return [(batch, part) for batch, part in found if len(part.places)]
