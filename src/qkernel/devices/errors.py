"""What a device raises."""

from qkernel.errors import InputError


class BudgetError(InputError):
    """A call would take more than the run's budget, or than the IBM account has left.

    Nothing of the refused call was sent. The message names settings that would fit.

    >>> from qkernel import BudgetError, Device, FidelityKernel
    >>> kernel = FidelityKernel(device=Device("aer", max_qpu_seconds=3), shots=10_000)
    >>> try:
    ...     kernel([[0.1, 0.2], [0.3, 0.4]])
    ... except BudgetError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    3 circuits at 10000 shots need about 13 QPU seconds ... use at most 946 shots, ...
    """


class DeviceError(RuntimeError):
    """A job failed, or the service did.

    The journal keeps what was measured or is still queued, so repeating the call measures only
    what is missing.

    Attributes:
        status: The HTTP status of IBM's reply, if one caused the error; -1 if no usable reply came.

    >>> from qiskit.providers.basic_provider import BasicSimulator
    >>> from qkernel import Device, DeviceError, FidelityKernel
    >>> class Offline(BasicSimulator):
    ...     def run(self, circuits, **options):
    ...         raise ConnectionError("no reply")
    >>> try:
    ...     FidelityKernel(device=Device(Offline(), journal=False))([[0.1, 0.2], [0.3, 0.4]])
    ... except DeviceError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    a job on basic_simulator failed: no reply; repeat the run to measure only what is missing
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_temporary(self) -> bool:
        """Whether asking again may help: no reply, no content yet, a rate limit, a server error."""
        return self.status is not None and (self.status in (-1, 204, 429) or self.status >= 500)
