"""What a device raises."""

from qkernel.errors import InputError


class BudgetError(InputError):
    """A run would take more QPU time than it may. Nothing of the refused call was sent."""


class DeviceError(RuntimeError):
    """A job failed, or the service did. The journal keeps what was measured or is queued."""

    def __init__(self, message: str, is_rate_limit: bool = False) -> None:
        super().__init__(message)
        self.is_rate_limit = is_rate_limit
