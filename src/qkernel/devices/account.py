"""IBM accounts. The client's errors may quote the API key, so none of them passes through."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2, QiskitBackendNotFoundError

from qkernel.devices.errors import DeviceError
from qkernel.errors import InputError

Result = TypeVar("Result")

LEAST_BUSY = "least_busy"
_INSTEAD = "or simulate with --backend fake_fez"


def ibm_backend(name: str, instance: str | None = None) -> BackendV2:
    """Connect with the saved account or `QISKIT_IBM_TOKEN`."""
    service = _service(instance)

    def find() -> BackendV2 | list[str]:
        try:
            return service.least_busy() if name == LEAST_BUSY else service.backend(name)
        except QiskitBackendNotFoundError:
            return [backend.name for backend in service.backends()]

    found = ask(service, f"finding {name}", find)
    if isinstance(found, list):
        raise InputError(
            f"{name} is retired, offline or not open to this account, which offers "
            f"{', '.join(found) or 'no device'}; choose another, {_INSTEAD}"
        )
    return found


def _service(instance: str | None) -> Any:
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
            "name one with --instance (a paid one is used only when named)"
        )
    except (QiskitError, OSError, ValueError) as error:
        problem = (
            f"cannot sign in to IBM Quantum ({type(error).__name__}); "
            "check the connection and the API key"
        )
    raise InputError(f"{problem}, {_INSTEAD}")


def ask(service: Any, doing: str, question: Callable[[], Result]) -> Result:
    """Call the client. What goes wrong becomes a `DeviceError` that is safe to show."""
    try:
        return question()
    except (QiskitError, OSError) as error:
        cause = without_key(getattr(error, "message", None) or str(error), service)
        # The client wraps a refused submit in an error that has no status.
        statuses = [getattr(link, "status_code", None) for link in (error, error.__context__)]
    raise DeviceError(
        f"{doing} failed: {cause.rstrip('.')}; repeat the run to resume it",
        is_rate_limit=429 in statuses or "too many requests" in cause.lower(),
    )


def without_key(text: str, service: Any) -> str:
    saved = getattr(getattr(service, "_account", None), "token", None)
    for key in (saved, os.environ.get("QISKIT_IBM_TOKEN")):
        text = text.replace(key, "[API key]") if key else text
    return text
