"""Carry out an order: send what is missing, wait for it, and gather every entry's shots."""

import logging
import time
import uuid
from contextlib import AbstractContextManager, suppress

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray

from qkernel.devices.cost import Share
from qkernel.devices.errors import DeviceError
from qkernel.devices.journal import Intent, Job, JobState, Journal
from qkernel.devices.machine import Kind
from qkernel.devices.plan import Match, Order, Plan, make_plan
from qkernel.devices.request import Measurement, age
from qkernel.devices.samplers import Failure, IBMQueue, Pub, run_now
from qkernel.engines.resources import (
    require_free,
)
from qkernel.errors import InputError

_log = logging.getLogger(__name__)

_JOBS_PER_MINUTE = 5
_SHORTEST_POLL, _LONGEST_POLL = 0.1, 15.0


def carry_out(
    order: Order, journal: Journal, lock: AbstractContextManager, seed: int
) -> list[Measurement]:
    """`lock` keeps other processes from planning or sending, but not from waiting."""
    queue = IBMQueue(order.machine.backend) if order.machine.kind == Kind.IBM else None
    ours: set[str] = set()
    while True:
        with lock:
            plan = make_plan(order, journal)
            if unsettled := _jobs(plan, "intended", queue):  # their sender was cut off
                _settle(unsettled, journal, queue)
                continue
            pending = _jobs(plan, "sent", queue)
            if plan.n_missing:
                _check_affordable(plan)
            _claim(plan)
            if plan.n_missing:
                ours.update(_send(plan, shares, queue, seed) for shares in plan.jobs)
                continue
        if queue is None or not pending:
            return [_gather(match, plan) for match in plan.matches]
        for job, failure in _wait(pending, journal, queue).items():
            # Sending it straight back might fail, and be charged for, again and again.
            if job.tag in ours:
                raise DeviceError(
                    f"job {job.id} on {order.machine.name} {failure.reason}; "
                    "repeat the run to measure only what is missing"
                )
            _log.warning("the earlier job %s %s; measuring its entries", job.id, failure.reason)


def _jobs(plan: Plan, state: JobState, queue: IBMQueue | None) -> list[Job]:
    jobs = list(dict.fromkeys(batch.job for batch in plan.batches if batch.job.state == state))
    for job in jobs:
        if queue and job.instance != queue.instance:  # it would look lost, and be sent again
            raise InputError(
                "a job of this run was sent through another IBM instance; "
                f"resume it with --instance {job.instance}"
            )
    return jobs


def _settle(jobs: list[Job], journal: Journal, queue: IBMQueue | None) -> None:
    for job in jobs:
        if job_id := queue and queue.find(job.tag):
            journal.record_sent(job.tag, job_id)
        else:
            journal.forget(job.tag)


def _check_affordable(plan: Plan) -> None:
    cost = plan.cost()
    cost.require_within_budget()
    needed = 4 * cost.executions * (len(cost.layout) // 8 + 1)
    purpose = f"keeping {cost.executions:,} shots"
    require_free(needed, purpose, "use fewer rows or shots")
    if cost.reusable_circuits:
        _log.info("%d circuits were measured before; --reuse takes them", cost.reusable_circuits)


def _claim(plan: Plan) -> None:
    if not (taken := [batch for batch in plan.batches if batch.standing != "used"]):
        return
    plan.journal.use([batch.id for batch in taken], [batch.id for batch in plan.resumed])
    is_resumed = all(batch.standing == "unfinished" for batch in taken)
    _log.warning(
        "%s %d job(s) of an earlier run, sent up to %s ago",
        "resuming" if is_resumed else "reusing",
        len({batch.job for batch in taken}),
        age(min(batch.submitted_at for batch in taken)),
    )


def _send(plan: Plan, shares: list[Share], queue: IBMQueue | None, seed: int) -> str:
    order, journal = plan.order, plan.journal
    intents = [_intent(plan, share) for share in shares]
    pubs = [_pub(plan.circuits[s.load], intent) for s, intent in zip(shares, intents, strict=True)]
    job = Job(f"qkernel-{uuid.uuid4().hex}", None, "intended", queue.instance if queue else None)
    calibration = order.machine.snapshot(sorted({q for s in shares for q in plan.qubits[s.load]}))
    if order.options.twirling:  # which makes a qubit's two ways of misreading equally likely
        means = {qubit: [sum(pair) / 2] * 2 for qubit, pair in calibration["misread"].items()}
        calibration = calibration | {"misread": means}
    if queue:
        _keep_to_rate(journal)
    journal.intend(job, intents, order.shots, calibration, is_queued=queue is not None)

    count, options = sum(len(values) for _, values in pubs), order.options.for_sampler()
    if queue is None:
        _log.info("running %d circuit(s) on %s", count, order.machine.name)
        job_id, results = run_now(order.machine, pubs, order.shots, options, seed)
        journal.record_results(job.tag, job_id, results)
    else:
        job_id = queue.submit(pubs, order.shots, options, job.tag)
        journal.record_sent(job.tag, job_id)
        _log.info("sent %d circuit(s) to %s as job %s", count, order.machine.name, job_id)
        with suppress(DeviceError):
            queue.find(job.tag, job_id)  # cancels any twin
    return job.tag


def _intent(plan: Plan, share: Share) -> Intent:
    match = plan.matches[share.load]
    rows, picks = match.request.rows, match.missing[share.entries]
    if picks.size < len(rows):  # store no more rows than are used
        rows, picks = rows[picks.ravel()], np.arange(picks.size).reshape(picks.shape)
    key, compact = plan.order.journal_key(match.request), np.min_scalar_type(len(rows))
    return Intent(key, plan.packed_circuits[share.load], rows, picks.astype(compact), share.seconds)


def _pub(circuit: QuantumCircuit, intent: Intent) -> Pub:
    values = intent.rows.take(intent.picks, axis=0).reshape(len(intent.picks), -1)
    # Transpiling can remove a parameter that has no effect.
    columns = [parameter.index for parameter in circuit.parameters]
    return circuit, values if len(columns) == values.shape[1] else values[:, columns]


def _keep_to_rate(journal: Journal) -> None:
    recent = journal.submission_times(since=time.time() - 60)
    if len(recent) >= _JOBS_PER_MINUTE:
        pause = min(61, recent[-_JOBS_PER_MINUTE] + 61 - time.time())
        _log.info("waiting %.0f s, as IBM takes %d jobs a minute", pause, _JOBS_PER_MINUTE)
        time.sleep(pause)


def _wait(jobs: list[Job], journal: Journal, queue: IBMQueue) -> dict[Job, Failure]:
    """Record each job as it ends, and return the failures once all have."""
    _log.info("waiting for %d job(s); after Ctrl-C, the same command resumes", len(jobs))
    failures, pause, waiting = {}, _SHORTEST_POLL, {job.id: job for job in jobs if job.id}
    while True:
        for job_id, job in list(waiting.items()):
            if (outcome := queue.poll(job_id)) is None:
                continue
            if isinstance(outcome, Failure):
                journal.record_failure(job.tag)
                failures[job] = outcome
            else:
                journal.record_results(job.tag, job_id, outcome)
                _log.info("job %s is done", job_id)
            del waiting[job_id]
        if not waiting:
            return failures
        time.sleep(pause)
        pause = min(1.3 * pause, _LONGEST_POLL)


def _gather(match: Match, plan: Plan) -> Measurement:
    results = [plan.journal.results(batch) for batch, _ in match.found]
    like = results[0][0]
    shots = np.empty((match.n_distinct, *like.array.shape[1:]), np.uint8)
    origin_of = np.empty(match.n_distinct, int)
    for number, ((bits, _), (_, found)) in enumerate(zip(results, match.found, strict=True)):
        shots[found.places], origin_of[found.places] = bits.array[found.positions], number
    return Measurement(
        BitArray(shots[match.place_of], like.num_bits),
        [origin for _, origin in results],
        origin_of[match.place_of],
        plan.order.machine.name,
        plan.order.machine.is_hardware,
        plan.order.machine.is_simulated,
    )
