"""What is measured, and the readings that come back, whoever runs it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from qiskit import QuantumCircuit

from qkernel.measuring.functions import BitFunction, Functions
from qkernel.measuring.observables import Parities
from qkernel.measuring.templates import AXES, Template, row_check
from qkernel.noise.source import NoiseSource

# A count of 0 does not show that the chance is 0. Two more counts' worth of variance, as in Agresti
# and Coull's interval, keep the coverage near 95% at any count.
_PSEUDO_COUNTS = 2


class Draw(NamedTuple):
    """One of many circuits that differ only in parameters, and whose readings add up."""

    values: np.ndarray
    """Of the parameters that the variant has added."""
    flips: np.ndarray | None
    """The bits that read the other way round."""
    weight: float


@dataclass(frozen=True)
class Variant:
    """A change to the native circuit. Equal ones share an engine."""

    name: tuple[object, ...]
    edit: Callable[[QuantumCircuit, NoiseSource], QuantumCircuit] = field(compare=False)
    """It may add parameters of a second vector."""
    number: int | None = field(default=None, compare=False)
    """Which draw it is, if it is one."""
    draw: Callable[[NoiseSource], Draw] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Experiment:
    """A circuit, the rows to run it on, and the functions of the bits whose means are wanted."""

    template: Template
    functions: Functions
    X: np.ndarray
    Y: np.ndarray | None = None
    """For pairs, the rows of U(y)†. Without them, `X` is paired with itself, for i ≤ j."""
    is_diagonal: bool = False
    """Whether each row is paired only with itself."""
    variant: Variant | None = None
    correction: Callable[[BitFunction, np.ndarray], BitFunction] | None = None
    """From a function and each bit's rates of misreading to the function that is scored."""
    stream: str | None = None
    """Sets its simulated shots apart from those of other experiments on these rows."""

    @property
    def is_gram(self) -> bool:
        return self.template.is_paired and self.Y is None and not self.is_diagonal

    @property
    def turns(self) -> np.ndarray:
        """For single rows, the angles that turn the qubits in each of a row's circuits."""
        return self.functions.turns if isinstance(self.functions, Parities) else AXES

    @cached_property
    def values(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The map's parameter values for `X` and for `Y`."""
        encode = self.template.feature_map.parameter_values
        return encode(self.X), None if self.Y is None else encode(self.Y)

    @cached_property
    def first_function(self) -> BitFunction:
        """The others have the same range, and the same mean on random bits."""
        n_qubits = self.template.feature_map.n_qubits(self.template.n_features)
        return self.functions(max(1, n_qubits))[0]

    def checked(self) -> Self:
        """Refuse a row that has no circuit, in the user's own terms and before a device sees it."""
        if check := row_check(self.template):
            for values in self.values:
                if values is not None:
                    check(values)
        return self

    def draw_on(self, source: NoiseSource | None) -> Draw:
        """Its variant's draw for this machine, or else one that changes nothing."""
        if source and self.variant and self.variant.draw:
            return self.variant.draw(source)
        return Draw(np.empty(0), None, 1.0)

    def scored(
        self, misread: np.ndarray, flips: np.ndarray | None
    ) -> list[tuple[BitFunction, BitFunction]]:
        """Each function as it is, and as it is scored. `misread` is (bits, 2)."""
        functions = self.functions(len(misread))
        if flips is not None:
            functions = [function.flipped(flips) for function in functions]
        if self.correction is None:
            return [(function, function) for function in functions]
        return [(function, self.correction(function, misread)) for function in functions]


class Readings(NamedTuple):
    """Arrays of one shape: (rows, columns) for pairs, (rows,) for a diagonal, and
    (rows, functions, turns) along the axes."""

    raw: np.ndarray
    """The mean of the function as it is."""
    value: np.ndarray
    """The mean of its score, times the weight of any draw."""
    variance: np.ndarray
    """That the shots give `value`."""
    further_variance: np.ndarray | float = 0.0
    """What its error has beside that: the doubt about a count near 0, or an error of all rows."""
    correlations: np.ndarray | None = None
    """Along the axes, between the bits of a shot, (rows, 3, bits, bits); none if independent."""

    @property
    def total_variance(self) -> np.ndarray:
        return self.variance + self.further_variance


Reader = Callable[[slice], Readings]
"""Gives the readings of a band of rows; in a Gram matrix, from the band's first column on.

Bands are read once each, from the top down.
"""
ALL_ROWS = slice(0, None)


def shot_variance(function: BitFunction, mean: Any, mean_square: Any, shots: int | None) -> Any:
    """The variance of a function's mean, from the moments of the shots themselves."""
    if shots is None:
        return np.zeros_like(mean)
    spread = np.maximum(mean_square - mean**2, 0)
    if function.is_count:
        return spread / shots
    return spread / (shots - 1)  # unbiased, since the projected kernel subtracts it


def least_variance(function: BitFunction, shots: int | None) -> float:
    """That of a count of 0."""
    if shots is None or not function.is_count:
        return 0.0
    return _PSEUDO_COUNTS * (function.peak / shots) ** 2


def bit_correlations(coincidences: np.ndarray) -> np.ndarray:
    """From the share of shots in which two bits both read 1, (..., bits, bits)."""
    shares = np.einsum("...ii->...i", coincidences)
    deviations = np.sqrt(np.maximum(shares * (1 - shares), 1e-12))
    covariances = coincidences - shares[..., :, None] * shares[..., None, :]
    return covariances / (deviations[..., :, None] * deviations[..., None, :])
