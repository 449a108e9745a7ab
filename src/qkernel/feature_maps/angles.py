"""Gate angles for all rows at once. Binding a circuit per row costs more than simulating it."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import sympy
from qiskit.circuit import Parameter, ParameterExpression
from sympy.printing.numpy import NumPyPrinter

from qkernel.errors import DomainError

Angle: TypeAlias = "ParameterExpression | float"
AngleFunction = Callable[[np.ndarray], np.ndarray]
"""From parameter values, (rows, parameters), to angles, (angles, rows)."""


class _ExactPrinter(NumPyPrinter):
    def _print_Float(self, number: sympy.Float) -> str:
        return repr(float(number))  # sympy would round to 15 digits

    def _print_conjugate(self, expression: sympy.conjugate) -> str:
        return f"numpy.conj({self._print(expression.args[0])})"


def angle_function(angles: Sequence[Angle], parameters: Sequence[Parameter]) -> AngleFunction:
    """The angles as one NumPy function. It raises `DomainError` if one is not finite."""
    # Users' parameter names never reach the generated code.
    symbols = {sympy.Symbol(p.name): sympy.Symbol(f"_{i}") for i, p in enumerate(parameters)}
    evaluate = sympy.lambdify(
        [list(symbols.values())],
        [_as_sympy(angle).xreplace(symbols) for angle in angles],
        modules=[{"numpy": np}],
        printer=_ExactPrinter,
        docstring_limit=0,
    )

    def angle_table(values: np.ndarray) -> np.ndarray:
        table = np.empty((len(angles), len(values)))
        with np.errstate(all="ignore"):
            for row, column in zip(table, evaluate(values.T.copy()), strict=True):
                if np.iscomplexobj(column):
                    column = np.where(np.isreal(column), np.real(column), np.nan)
                row[:] = column
        if not np.isfinite(table).all():
            angle, row_index = np.argwhere(~np.isfinite(table))[0]
            raise DomainError(
                f"the gate angle {angles[angle]} is not finite for the row at index {row_index}, "
                "with any bandwidth and weights applied"
            )
        return table

    return angle_table


def _as_sympy(angle: Angle) -> sympy.Expr:
    if isinstance(angle, ParameterExpression):
        angle = angle.sympify()
    return sympy.sympify(angle, strict=True)
