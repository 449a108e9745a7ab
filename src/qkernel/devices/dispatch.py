"""Carry out a plan: send what is missing, wait for it, and gather every entry's shots."""

import logging
import math
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from filelock import FileLock
from qiskit.primitives import BitArray

from qkernel.devices import ibm, limits, providers, simulators
from qkernel.devices.cost import Cost
from qkernel.devices.errors import DeviceError
from qkernel.devices.journal import Job, JobState, Journal
from qkernel.devices.matching import Entries
from qkernel.devices.packing import qubits_of
from qkernel.devices.plan import Plan
from qkernel.devices.pubs import Pub
from qkernel.devices.request import Measurement, age
from qkernel.engines.resources import require_free
from qkernel.errors import InputError
from qkernel.storage import content_hash

_log = logging.getLogger(__name__)

# In seconds.
_SHORTEST_POLL = 0.1
_LONGEST_POLL = 15.0
_LONGEST_OUTAGE = 15 * 60


def carry_out(plan: Plan, seed: int) -> list[Measurement]:
    """Take one step at a time, and read the journal anew after each, as others write to it too."""
    # The slow part of planning comes before the lock, which other runs wait for.
    for circuit, count in zip(plan.circuits, plan.n_missing, strict=True):
        simulators.require_samplable(circuit, plan.machine, count * plan.shots)
    plan.prepare()
    lock = _sending_lock(plan)
    sent_here: set[str] = set()
    while True:
        with lock:
            _record_usage(plan)
            plan = plan.renewed()
            if _settle_unconfirmed(plan):
                continue
            queued = _jobs_in_state(plan, "sent")
            if any(plan.n_missing):
                sent_here.update(_send_missing(plan, seed))
                continue
            _claim(plan)
        if not queued:
            return [_gather(entries, plan) for entries in plan.entries]
        for job, reason in _wait(queued, plan).items():
            # Sending it straight back might fail, and be charged for, again and again.
            if job.tag in sent_here:
                raise DeviceError(
                    f"job {job.id} on {plan.machine.name} {reason}; "
                    "repeat the run to measure only what is missing"
                )
            _log.warning("the earlier job %s %s; measuring its entries", job.id, reason)


def _sending_lock(plan: Plan) -> FileLock:
    """It keeps other processes from planning or sending, but not from waiting for IBM."""
    if plan.machine.kind == "ibm":
        return FileLock(f"{plan.journal.path}.lock")
    # Other backends' jobs run to their end under the lock, so each backend has its own.
    return FileLock(f"{plan.journal.path}.{content_hash(plan.machine.identity)[:8]}.lock")


def _jobs_in_state(plan: Plan, state: JobState) -> list[Job]:
    jobs = list(dict.fromkeys(batch.job for batch in plan.batches if batch.job.state == state))
    for job in jobs:
        # From another instance it would look lost, and be sent again.
        if plan.machine.kind == "ibm" and job.instance != ibm.instance_of(plan.machine.backend):
            raise InputError(
                "a job of this run was sent through another IBM instance; "
                f"resume it with `instance='{job.instance}'`"
            )
    return jobs


def _settle_unconfirmed(plan: Plan) -> bool:
    """Find out what became of jobs whose sender was cut off. Returns whether there were any."""
    jobs = _jobs_in_state(plan, "intended")
    for job in jobs:
        job_id = ibm.find(plan.machine.backend, job.tag) if plan.machine.kind == "ibm" else None
        if job_id:
            plan.journal.record_sent(job.tag, job_id)
        else:
            plan.journal.forget(job.tag)
    return bool(jobs)


def _record_usage(plan: Plan) -> None:
    """Put what IBM has charged in place of the estimates. It says so a while after a job ends."""
    for job_id, backend in list(plan.run.unbilled.items()):
        seconds = ibm.usage_seconds(backend, job_id)
        if seconds is not None:
            plan.journal.record_usage(job_id, seconds)
            plan.run.unbilled.pop(job_id, None)


def _claim(plan: Plan) -> None:
    """Make earlier runs' batches part of this run, and say so."""
    taken = [batch for batch in plan.batches if batch.standing != "used"]
    if not taken:
        return
    plan.journal.use(taken, plan.resumed)
    is_resumed = all(batch.standing == "unfinished" for batch in taken)
    _log.warning(
        "%s %d job(s) of an earlier run, sent up to %s ago",
        "resuming" if is_resumed else "reusing",
        len({batch.job for batch in taken}),
        age(min(batch.submitted_at for batch in taken)),
    )


def _send_missing(plan: Plan, seed: int) -> list[str]:
    """Send the jobs if the run can afford all of them. Returns their tags."""
    cost = plan.cost()
    cost.require_within_budget()
    bytes_per_shot = len(cost.layout) // 8 + 1
    n_shots = cost.circuits * cost.shots
    require_free(
        4 * n_shots * bytes_per_shot, f"keeping {n_shots:,} shots", "use fewer rows or shots"
    )
    if cost.reusable_circuits:
        _log.info(
            "%d circuits were measured before; `reuse=True` takes them", cost.reusable_circuits
        )
    _claim(plan)
    tags = []
    for pubs in plan.jobs():
        tag = f"qkernel-{uuid.uuid4().hex}"
        if plan.machine.kind == "ibm":
            _submit(plan, pubs, tag, _time_limit(pubs, cost))
        else:
            _run_now(plan, pubs, tag, seed)
        tags.append(tag)
    return tags


def _time_limit(pubs: Sequence[Pub], cost: Cost) -> int | None:
    """The QPU seconds after which IBM stops the job: its share of what is left of the budget.

    A job that is stopped is paid for and lost, so the limit is no tighter than the budget needs.
    """
    if cost.budget_seconds is None or not cost.qpu_seconds:
        return None
    estimate = sum(pub.seconds for pub in pubs)
    share = (cost.budget_seconds - cost.spent_seconds) * (estimate / cost.qpu_seconds)
    whole_seconds = max(math.floor(share), math.ceil(estimate))
    return min(whole_seconds, limits.MOST_SECONDS)


def _submit(plan: Plan, pubs: Sequence[Pub], tag: str, time_limit: int | None) -> None:
    """IBM cannot tell a repeated submit from a new one, so the tag is recorded first."""
    backend = plan.machine.backend
    _keep_to_rate(plan.journal)
    calibration = _calibration(plan, pubs)
    instance = ibm.instance_of(backend)
    plan.journal.add_job(tag, pubs, plan.shots, calibration, is_queued=True, instance=instance)
    job_id = ibm.submit(backend, pubs, plan.settings, tag, time_limit)
    plan.journal.record_sent(tag, job_id)
    _log.info("sent %d circuit(s) to %s as job %s", _n_entries(pubs), backend.name, job_id)
    with suppress(DeviceError):
        ibm.find(backend, tag, job_id)  # cancels any twin


def _run_now(plan: Plan, pubs: Sequence[Pub], tag: str, seed: int) -> None:
    """On a backend whose jobs cannot be found again. What arrives is recorded at once."""
    machine = plan.machine
    _log.info("running %d circuit(s) on %s", _n_entries(pubs), machine.name)
    faults: list[str] = []
    if machine.kind == "simulator":
        job_id, results = simulators.run(machine, plan.settings, pubs, plan.shots, seed)
    else:
        job_id, result = providers.run(machine.backend, pubs, plan.shots)
        pubs, results, faults = providers.read(result, pubs, plan.shots, seed)
    if pubs:
        plan.journal.add_job(tag, pubs, plan.shots, _calibration(plan, pubs), is_queued=False)
        plan.journal.record_results(tag, job_id, results)
    if faults:
        raise providers.failure(machine.backend, f"for {len(faults)} circuit(s), {faults[0]}")


def _n_entries(pubs: Sequence[Pub]) -> int:
    return sum(len(pub.picks) for pub in pubs)


def _calibration(plan: Plan, pubs: Sequence[Pub]) -> dict[str, Any]:
    snapshot = plan.machine.snapshot(qubits_of([slot for pub in pubs for slot in pub.slots]))
    if any(len(pub.slots) > 1 for pub in pubs):
        snapshot = snapshot | {"couplers": plan.machine.couplers}  # to draw the slots
    if not plan.settings.twirling:
        return snapshot
    # Twirling makes a qubit's two ways of misreading equally likely.
    means = {qubit: [sum(pair) / 2] * 2 for qubit, pair in snapshot["misread"].items()}
    return snapshot | {"misread": means}


def _keep_to_rate(journal: Journal) -> None:
    recent = journal.submission_times(since=time.time() - 60)
    if len(recent) >= limits.JOBS_PER_MINUTE:
        pause = min(61, recent[-limits.JOBS_PER_MINUTE] + 61 - time.time())
        _log.info("waiting %.0f s, as IBM takes %d jobs a minute", pause, limits.JOBS_PER_MINUTE)
        time.sleep(pause)


def _wait(jobs: list[Job], plan: Plan) -> dict[Job, str]:
    """Record each job as it ends. Once all have, return the reasons of those that failed."""
    _log.info("waiting for %d job(s); after Ctrl-C, the same command resumes", len(jobs))
    waiting = list(jobs)
    failures = {}
    pause = _SHORTEST_POLL
    outage = 0.0
    while True:
        trouble = None
        for job in list(waiting):
            try:
                outcome = ibm.outcome(plan.machine.backend, job.id)
            except DeviceError as error:
                if not error.is_temporary:
                    raise
                trouble = error
                continue
            if outcome is None:
                continue
            if isinstance(outcome, str):
                plan.journal.record_failure(job.tag)
                failures[job] = outcome
            else:
                plan.journal.record_results(job.tag, job.id, outcome)
                _log.info("job %s is done", job.id)
            plan.run.unbilled[job.id] = plan.machine.backend
            waiting.remove(job)
        if not waiting:
            _record_usage(plan)
            return failures
        if trouble is None:
            outage = 0.0
            pause = min(1.3 * pause, _LONGEST_POLL)
        elif outage < _LONGEST_OUTAGE:
            if not outage:
                _log.info("IBM is not answering as it should; still waiting")
            pause = max(_LONGEST_POLL, outage / 4)
            outage += pause
        else:
            raise trouble
        time.sleep(pause)


def _gather(entries: Entries, plan: Plan) -> Measurement:
    results = [plan.journal.results(batch) for batch, _, _ in entries.found]
    first_bits, _ = results[0]
    n_distinct = len(entries.codes)
    shots = np.empty((n_distinct, plan.shots, first_bits.array.shape[-1]), np.uint8)
    origin_of = np.empty(n_distinct, int)
    for number, (_, places, positions) in enumerate(entries.found):
        bits, _ = results[number]
        shots[places] = bits.array[positions, : plan.shots]  # slots and twirling round up
        origin_of[places] = number
    return Measurement(
        bits=BitArray(shots[entries.place_of], first_bits.num_bits),
        origins=[origin for _, origin in results],
        origin_of=origin_of[entries.place_of],
        backend=plan.machine.name,
        is_hardware=plan.machine.is_hardware,
        is_simulated=plan.machine.is_simulated,
        is_twirled=plan.settings.twirling,
    )
