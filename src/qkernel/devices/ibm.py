"""IBM's queue, whose jobs outlive this process."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from qiskit.exceptions import QiskitError
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2

from qkernel.devices.account import RETRY_PAUSES, ask, ask_patiently, without_key
from qkernel.devices.errors import DeviceError
from qkernel.devices.pubs import Pub, joined_bits
from qkernel.devices.settings import Settings

_log = logging.getLogger(__name__)

_NO_CONTENT = 204
_OVER_ALLOWANCE = 409
_RATE_LIMITED = 429
_RAN_TOO_LONG = 1305  # one of IBM's reason codes
_PAUSES_WHEN_NOT_FOUND = (2, 10)  # seconds
_encoder_lock = threading.Lock()


def instance_of(backend: BackendV2) -> str | None:
    return backend._instance


def submit(
    backend: BackendV2, pubs: Sequence[Pub], settings: Settings, tag: str, time_limit: int | None
) -> str:
    """Send one job, and return its id."""
    from qiskit_ibm_runtime import Sampler

    repeats = pubs[0].repeats  # the same throughout a job
    of_job = {"max_execution_time": time_limit, "environment": {"job_tags": [tag]}}
    sampler = Sampler(backend, settings.sampler_options(repeats) | of_job)
    bindings = [(pub.submitted(settings.twirling), pub.values()) for pub in pubs]

    def send() -> str:
        with _qpy_that_the_service_reads():
            return sampler.run(bindings, shots=repeats.executions).job_id()

    pauses = list(RETRY_PAUSES)
    while True:
        try:
            return ask(backend.service, f"submitting a job on {backend.name}", send)
        except DeviceError as error:
            if error.status == _OVER_ALLOWANCE:
                raise DeviceError(
                    "the IBM instance's allowance of QPU time is spent; wait until it is renewed, "
                    f"or name another `instance` ({error})",
                    error.status,
                ) from None
            # After any other failure the job may exist, so only the journal may send it again.
            if error.status != _RATE_LIMITED or not pauses:
                raise
        pause = pauses.pop(0)
        _log.info("IBM asks for fewer requests; trying again in %d s", pause)
        time.sleep(pause)
        job_id = find(backend, tag)  # the client may have got an earlier attempt through
        if job_id:
            return job_id


@contextmanager
def _qpy_that_the_service_reads() -> Iterator[None]:
    """The sampler's encoder writes Qiskit's newest QPY, above the client's own stated limit.

    It has no setting for the version, so its choice is replaced while it runs.
    """
    from qiskit_ibm_runtime.json import SERVICE_MAX_SUPPORTED_QPY_VERSION
    from qiskit_ibm_runtime.quantum_program.converters import converters_2_0 as encoder

    with _encoder_lock:
        newest_up_to = encoder.get_qpy_version
        encoder.get_qpy_version = lambda _: newest_up_to(SERVICE_MAX_SUPPORTED_QPY_VERSION)
        try:
            yield
        finally:
            encoder.get_qpy_version = newest_up_to


def find(backend: BackendV2, tag: str, known_id: str | None = None) -> str | None:
    """The id of the job with this tag, if there is one.

    The client repeats a submit after a server error, which can leave twins. They are cancelled.
    """
    service = backend.service
    search = partial(service.jobs, job_tags=[tag], limit=None, instance=instance_of(backend))
    jobs = ask_patiently(service, f"finding a job on {backend.name}", search)
    if not jobs:
        return known_id
    oldest = jobs[-1]
    kept = known_id or oldest.job_id()
    for job in jobs:
        if job.job_id() != kept:
            with suppress(QiskitError):  # it has ended already
                job.cancel()
    return kept


def outcome(backend: BackendV2, job_id: str) -> list[BitArray] | str | None:
    """The job's shots, or else why it has none. `None` while it waits or runs."""

    def look() -> list[BitArray] | str | None:
        job = _job_or_none(backend.service, job_id)
        if job is None:
            return "no longer exists"
        status = job.status()
        if status in ("CANCELLED", "ERROR"):
            return without_key(_failure(job), backend.service)
        if status != "DONE":
            return None
        results = job.result()
        if not results:  # It is paid for, so it must not count as failed.
            raise DeviceError(
                f"job {job_id} on {backend.name} is done, but IBM gives no results for it; repeat "
                "the run to ask again, or delete the job at IBM to have its entries measured anew",
                _NO_CONTENT,
            )
        return [joined_bits(result) for result in results]

    return ask(backend.service, f"reading job {job_id} on {backend.name}", look)


def usage_seconds(backend: BackendV2, job_id: str) -> float | None:
    """The QPU seconds that IBM charged for a job that has ended, once it says."""
    try:
        usage = backend.service.job(job_id).metrics()["usage"]
    except Exception:  # The estimate stands in, so no fault here is worth stopping a run for.
        return None
    if usage.get("status", "pending") == "pending":
        return None
    return usage.get("qpu_charge_time_seconds")


def _job_or_none(service: Any, job_id: str) -> Any:
    """A job that counts as lost is paid for again, so one 404 is not believed."""
    from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

    for pause in (*_PAUSES_WHEN_NOT_FOUND, 0):
        with suppress(RuntimeJobNotFound):
            return service.job(job_id)
        time.sleep(pause)
    return None


def _failure(job: Any) -> str:
    """The client keeps a cancellation's reason and code to itself."""
    if job._reason_code == _RAN_TOO_LONG:
        return "ran longer than its limit, which a higher `max_qpu_seconds` raises"
    if job.status() == "CANCELLED":
        return f"was cancelled: {job._reason}" if job._reason else "was cancelled"
    message = job.error_message().removeprefix(f"Job {job.job_id()} ")
    return " ".join(message.split()).rstrip(":")
