"""IBM accounts. The client's errors may quote the API key, so none of them passes through."""

import logging
import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2, QiskitBackendNotFoundError

from qkernel.devices.errors import DeviceError
from qkernel.errors import InputError

_log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

LEAST_BUSY = "least_busy"
RETRY_PAUSES = (15, 30, 60, 120)  # seconds
_INSTEAD = "or simulate with `backend='fake_fez'`"


def ibm_backend(name: str, instance: str | None = None) -> BackendV2:
    """Connect with the saved account or `QISKIT_IBM_TOKEN`."""
    service = _sign_in(instance)

    def find() -> BackendV2 | None:
        try:
            return service.least_busy() if name == LEAST_BUSY else service.backend(name)
        except QiskitBackendNotFoundError:
            return None

    backend = ask(service, f"finding {name}", find)
    if backend is None:
        offered = ask(service, "listing the devices", service.backends)
        names = ", ".join(other.name for other in offered)
        raise InputError(
            f"{name} is retired, offline or not open to this account, which offers "
            f"{names or 'no device'}; choose another, {_INSTEAD}"
        )
    return backend


def _sign_in(instance: str | None) -> Any:
    import qiskit_ibm_runtime
    from qiskit_ibm_runtime.accounts import AccountNotFoundError

    try:
        # Left to itself the client falls back on paid plans. An instance that is named, here or
        # in the account, overrides both arguments.
        return qiskit_ibm_runtime.QiskitRuntimeService(
            instance=instance or "auto", plans_preference=["open"]
        )
    except AccountNotFoundError:
        problem = (
            "no IBM Quantum account was found; set QISKIT_IBM_TOKEN to your API key, save it with "
            "QiskitRuntimeService.save_account"
        )
    except qiskit_ibm_runtime.IBMInputValueError:
        problem = (
            "the IBM account has no such instance, or none on the free Open plan; "
            "name one with `instance` (a paid one is used only when named)"
        )
    except (QiskitError, OSError, ValueError) as error:
        problem = (
            f"cannot sign in to IBM Quantum ({type(error).__name__}); "
            "check the connection and the API key"
        )
    raise InputError(f"{problem}, {_INSTEAD}")


def remaining_allowance(backend: BackendV2) -> float | None:
    """The QPU seconds that the backend's instance has left, if it has a limit."""
    service = backend.service

    def read_usage() -> dict[str, Any]:
        # The service answers for the instance that it used last.
        if service.active_instance() != backend._instance:
            service.backend(backend.name, instance=backend._instance)
        return service.usage()

    usage = ask_patiently(service, "reading the account's usage", read_usage)
    if usage.get("usage_limit_reached"):  # the plan can run out before the instance does
        return 0.0
    return usage.get("usage_remaining_seconds")


def ask(service: Any, doing: str, question: Callable[[], Answer]) -> Answer:
    """Call the client. What goes wrong becomes a `DeviceError` that is safe to show."""
    try:
        return question()
    except (QiskitError, OSError) as error:
        cause = without_key(getattr(error, "message", None) or str(error), service)
        status = _http_status(error)
    # Raised out here, so that the client's error is not attached to it.
    raise DeviceError(f"{doing} failed: {cause.rstrip('.')}; repeat the run to resume it", status)


def ask_patiently(service: Any, doing: str, question: Callable[[], Answer]) -> Answer:
    """`ask`, through a few minutes of trouble. Only for questions that change nothing."""
    for pause in RETRY_PAUSES:
        try:
            return ask(service, doing, question)
        except DeviceError as error:
            if not error.is_temporary:
                raise
        _log.info("%s failed; trying again in %d s", doing, pause)
        time.sleep(pause)
    return ask(service, doing, question)


def _http_status(error: BaseException) -> int | None:
    """The client gives -1 for a lost connection, and once its own retries of a 5xx run out."""
    if "too many requests" in str(error).lower():
        return 429
    # It often wraps the error that has the status in one that has none.
    for link in (error, error.__context__):
        status = getattr(link, "status_code", None)
        if status is not None:
            return status
    return -1 if isinstance(error, OSError) else None


def without_key(text: str, service: Any) -> str:
    account = getattr(service, "_account", None)
    for key in (getattr(account, "token", None), os.environ.get("QISKIT_IBM_TOKEN")):
        if key:
            text = text.replace(key, "[API key]")
    return text
