"""The error that marks a user's mistake, as opposed to a bug."""


class InputError(ValueError):
    """A setting, file or array that qkernel cannot work with.

    The message names the cause and, where there is one, the way out. Arguments stand in
    backticks, as in "raise `max_bond`", and the command line shows them as its flags.

    >>> from qkernel import FidelityKernel, InputError
    >>> try:
    ...     FidelityKernel(shots=0)([[0.5]])
    ... except InputError as error:
    ...     print(error)
    shots must be a whole number of at least 1, got 0
    """


class DomainError(InputError):
    """A row for which a gate's angle is not a number, as for 2 under `arccos`."""
