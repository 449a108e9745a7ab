"""Before anything is sent: what the journal holds, what is missing, and what that costs."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from qiskit import QuantumCircuit

from qkernel.devices import limits, packing
from qkernel.devices.account import remaining_allowance
from qkernel.devices.cost import Cost
from qkernel.devices.journal import Batch, Journal, pack_circuit
from qkernel.devices.machine import Machine
from qkernel.devices.matching import Entries
from qkernel.devices.packing import Slot
from qkernel.devices.pubs import Pub
from qkernel.devices.request import Request
from qkernel.devices.run import Run
from qkernel.devices.settings import Settings
from qkernel.devices.twirling import Repeats
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import placed_instructions
from qkernel.noise.halves import keeps_its_qubits
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """One call to a device, set against the journal as it is when first read.

    The lists that it gives have one item for each request, unless they say otherwise.
    """

    requests: Sequence[Request]
    shots: int
    machine: Machine
    settings: Settings
    run: Run
    journal: Journal

    def renewed(self) -> "Plan":
        """The same call, against the journal as it is now."""
        return replace(self)

    @cached_property
    def keys(self) -> list[str]:
        identity = self.machine.identity
        return [self.settings.journal_key(request, identity) for request in self.requests]

    @cached_property
    def entries(self) -> list[Entries]:
        planned: list[Entries] = []
        for request, history in zip(self.requests, self._histories, strict=True):
            entries = Entries.of(request)
            for batch in history:
                if self.settings.reuse or batch.standing != "finished":
                    entries.take_from(batch)
            for earlier, theirs in zip(self.requests, planned, strict=False):
                if earlier.key == request.key:  # what it will send need not be sent again
                    places, _ = entries.locate(earlier.rows, theirs.missing_picks())
                    entries.is_missing[places] = False
            planned.append(entries)
        return planned

    @cached_property
    def n_missing(self) -> list[int]:
        return [int(np.count_nonzero(entries.is_missing)) for entries in self.entries]

    @cached_property
    def batches(self) -> list[Batch]:
        """All that supply entries."""
        by_id = {batch.id: batch for entries in self.entries for batch, _, _ in entries.found}
        return list(by_id.values())

    @cached_property
    def resumed(self) -> list[Batch]:
        """All batches of unfinished runs that become this run's, as it needs the whole of each."""
        by_id = {}
        for entries in self.entries:
            for batch, _, _ in entries.found:
                if batch.standing == "unfinished":
                    places, _ = entries.locate(batch.rows, batch.picks)
                    if len(places) == len(batch.picks):
                        by_id[batch.id] = batch
        return list(by_id.values())

    @cached_property
    def circuits(self) -> list[QuantumCircuit]:
        """Each on its first slot."""
        by_key = {key: circuit for key, (circuit, _) in self._originals.items()}
        for request in self.requests:
            if request.variant_of is not None and request.key not in by_key:
                original, vary = request.variant_of
                by_key[request.key] = vary(by_key[original], self._source)
                if any(self.n_missing):
                    self._require_runnable(by_key[request.key])
        return [by_key[request.key] for request in self.requests]

    @cached_property
    def slots(self) -> list[list[Slot]]:
        """A circuit and its variants share theirs, so all of them must fit a job."""
        by_key = {key: slots[: self.shots] for key, (_, slots) in self._originals.items()}
        keys = [_original_key(request) for request in self.requests]
        if any(self.n_missing):
            for key, footprint in zip(keys, self._footprints, strict=True):
                by_key[key] = by_key[key][: footprint.most_slots]
        return [by_key[key] for key in keys]

    @cached_property
    def repeats(self) -> list[Repeats]:
        return [Repeats.of(self.shots, len(slots), self.settings.twirling) for slots in self.slots]

    def prepare(self) -> None:
        """Do the slow part of planning ahead, for the run to keep."""
        self._split()

    def jobs(self) -> list[list[Pub]]:
        """All that measure the missing entries."""
        missing = [entries.missing_picks() for entries in self.entries]
        stored = [pack_circuit(circuit) for circuit in self.circuits]
        jobs = []
        for parts in self._split():
            seconds = self._seconds(parts)
            pubs = [
                Pub(
                    key=self.keys[position],
                    circuit=self.circuits[position],
                    qpy=stored[position],
                    slots=self.slots[position],
                    repeats=self.repeats[position],
                    rows=self.requests[position].rows,
                    picks=missing[position][part],
                    seconds=seconds[position],
                )
                for position, part in parts.items()
            ]
            jobs.append(pubs)
        return jobs

    def cost(self) -> Cost:
        depths = [circuit.depth() for circuit in self.circuits]
        position = np.argmax(depths)
        deepest = self.circuits[position]
        slots = packing.layouts(deepest, self.slots[position])
        errors = packing.relative_errors(deepest, self.slots[position], self.machine, self._source)
        jobs = self._split()
        seconds = sum(sum(self._seconds(parts).values()) for parts in jobs)
        missing = list(zip(self.n_missing, self.repeats, strict=True))
        is_priced = self.machine.kind != "other"
        found = [places for entries in self.entries for _, places, _ in entries.found]
        cost = Cost(
            backend=self.machine.name,
            calibration=self.machine.describe_calibration(),
            circuits=sum(self.n_missing),
            known_circuits=sum(map(len, found)),
            reusable_circuits=self._n_reusable(),
            shots=self.shots,
            executions=sum(count * repeats.executions for count, repeats in missing),
            parameter_sets=sum(count * repeats.parameter_sets for count, repeats in missing),
            jobs=len(jobs),
            qpu_seconds=seconds if is_priced else None,
            twirling=self.settings.twirling,
            slots=slots,
            layout=slots[0],
            relative_errors=errors,
            used_qubits=packing.qubits_of([slot for slots in self.slots for slot in slots]),
            depth=max(depths),
            two_qubit_gates=deepest.num_nonlocal_gates(),
            budget_seconds=self.settings.budget_seconds,
            spent_seconds=self.journal.spent_seconds() + _seconds_of(self.resumed),
            allowance_seconds=self._allowance(),
            budget_executions=self.settings.budget_executions,
            spent_executions=self._spent_executions(),
        )
        if cost.within_budget:
            return cost
        return replace(cost, fitting_shots=cost.most_shots(), fitting_rows=self._fitting_rows(cost))

    @cached_property
    def _histories(self) -> list[list[Batch]]:
        """The journal's batches of the same circuit and shots, from any run."""
        return [self.journal.batches(key, self.shots) for key in self.keys]

    @cached_property
    def _source(self) -> NoiseSource:
        return self.settings.noise_source(self.machine)

    def _latest_batch(self, request: Request) -> int | None:
        """Of those with the request's circuit that this run has used or is about to."""
        ids = []
        for other, history, entries in zip(
            self.requests, self._histories, self.entries, strict=True
        ):
            if other.key == request.key:
                ids += [batch.id for batch in history if batch.standing == "used"]
                ids += [batch.id for batch, _, _ in entries.found]
        return max(ids, default=None)

    @cached_property
    def _originals(self) -> dict[str, tuple[QuantumCircuit, list[Slot]]]:
        """The circuit and slots of each request that is no variant, by its key."""
        requests = {request.key: request for request in self.requests if not request.variant_of}
        return {key: self._stored(one) or self._placed(one) for key, one in requests.items()}

    def _stored(self, request: Request) -> tuple[QuantumCircuit, list[Slot]] | None:
        """What measured the other entries, so that a matrix comes from one layout."""
        latest = self._latest_batch(request)
        if latest is None:
            return None
        circuit, slots = self.journal.circuit(latest)
        fault = any(self.n_missing) and self.machine.fault_in(circuit)
        if fault:
            _log.warning("choosing a new layout for the remaining entries: %s", fault)
            return None
        working = self._working(circuit, slots) if any(self.n_missing) else slots
        if len(working) < len(slots):
            n_broken = len(slots) - len(working)
            _log.warning("measuring the remaining entries without %d broken slot(s)", n_broken)
        return circuit, working

    def _placed(self, request: Request) -> tuple[QuantumCircuit, list[Slot]]:
        key = (request.key, self._source.key)
        if key not in self.run.transpiled:
            circuit = request.transpile(self._source)
            self._require_runnable(circuit)
            self.run.transpiled[key] = circuit
        circuit = self.run.transpiled[key]
        if not self.settings.pack or request.logical is None:
            return circuit, [packing.own_slot(circuit)]
        if key not in self.run.slots:
            slots = [packing.own_slot(circuit)]
            if not keeps_its_qubits(request.logical, self._source):
                slots = packing.find_slots(circuit, self.machine, self._source)
            self.run.slots[key] = self._working(circuit, slots)
        slots = self.run.slots[key]
        if request.max_qubits is not None:
            slots = slots[: max(1, request.max_qubits // len(slots[0]))]
        return circuit, slots

    def _working(self, circuit: QuantumCircuit, slots: list[Slot]) -> list[Slot]:
        if self.machine.kind != "ibm":  # nothing breaks in a snapshot
            return slots
        return [slot for slot in slots if not self.machine.fault_in(packing.moved(circuit, slot))]

    def _require_runnable(self, circuit: QuantumCircuit) -> None:
        fault = self.machine.fault_in(circuit)
        if fault:
            raise InputError(f"the circuit cannot run on {self.machine.name}: {fault}")

    @cached_property
    def _footprints(self) -> list[limits.Footprint]:
        return [self._footprint(circuit) for circuit in self.circuits]

    def _footprint(self, circuit: QuantumCircuit) -> limits.Footprint:
        # Twirling a wide circuit takes seconds, and PEC's circuits differ only in their angles.
        key = content_hash(
            placed_instructions(circuit), circuit.num_parameters, self.settings, self._source.key
        )
        if key not in self.run.footprints:
            self.run.footprints[key] = limits.footprint(circuit, self.machine, self.settings)
        return self.run.footprints[key]

    def _split(self) -> list[dict[int, slice]]:
        if not any(self.n_missing):
            return []
        footprints = [
            footprint.packed(len(slots))
            for footprint, slots in zip(self._footprints, self.slots, strict=True)
        ]
        most_entries = limits.most_entries_per_job(self.machine)
        return limits.split_into_jobs(self.n_missing, footprints, self.repeats, most_entries)

    def _seconds(self, parts: dict[int, slice]) -> dict[int, float]:
        """The estimate for each part of one job. The first bears the job's fixed cost."""
        seconds = {}
        for position, part in parts.items():
            per_entry = self._footprints[position].entry_seconds(self.repeats[position])
            seconds[position] = (part.stop - part.start) * per_entry
        if self.machine.kind != "other":
            seconds[min(parts)] += limits.SECONDS_PER_JOB
        return seconds

    def _n_reusable(self) -> int:
        count = 0
        for entries, history in zip(self.entries, self._histories, strict=True):
            was_measured = np.zeros_like(entries.is_missing)
            for batch in history:
                if batch.standing == "finished":
                    places, _ = entries.locate(batch.rows, batch.picks)
                    was_measured[places] = True
            count += int(np.count_nonzero(was_measured & entries.is_missing))
        return count

    def _allowance(self) -> float | None:
        if self.machine.kind != "ibm" or not any(self.n_missing):
            return None
        allowance = remaining_allowance(self.machine.backend)
        if allowance is None:
            return None
        queued = [batch for batch in self.batches if batch.job.state == "sent"]
        return max(0.0, allowance - _seconds_of(queued))  # which IBM has yet to charge

    def _spent_executions(self) -> int:
        if self.settings.budget_executions is None:
            return 0
        spent = self.journal.spent_entries()
        spent += [(len(batch.picks), self.shots, batch.n_slots) for batch in self.resumed]
        twirling = self.settings.twirling
        return sum(
            n * Repeats.of(shots, n_slots, twirling).executions for n, shots, n_slots in spent
        )

    def _fitting_rows(self, cost: Cost) -> tuple[int, int] | None:
        """Pairs grow as the square of the rows."""
        if any(request.picks.shape[1] != 2 for request in self.requests):
            return None
        rows = np.vstack([request.rows for request in self.requests])
        n_rows = len(np.unique(rows, axis=0))
        share = cost.available_executions / cost.executions
        if cost.qpu_seconds:
            share = min(share, cost.available_seconds / cost.qpu_seconds)
        fitting = math.floor(n_rows * math.sqrt(share)) - 1
        return (fitting, n_rows) if fitting > 1 else None


def _original_key(request: Request) -> str:
    return request.key if request.variant_of is None else request.variant_of[0]


def _seconds_of(batches: list[Batch]) -> float:
    return sum(batch.seconds for batch in batches)
