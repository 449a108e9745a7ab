"""Circuits whose angles exist only for some rows, such as arccos(x)."""

import re
from collections.abc import Callable

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterExpression

from qkernel.errors import DomainError
from qkernel.feature_maps.circuits import natural_parameters
from qkernel.feature_maps.unrolling import unrolled

# Inverse sines and cosines, logarithms, and powers other than whole ones.
_PARTIAL_FUNCTION = re.compile(r"asin\(|acos\(|log\(|\*\*(?!\d+(?![\d.]))")
_PROBE_SIZES = np.geomspace(0.1, 1e6, 64)


def domain_check(circuit: QuantumCircuit) -> Callable[[np.ndarray], object] | None:
    """A function of parameter values that raises `DomainError`; none if all values are valid."""
    suspects = [
        angle
        for item in unrolled(circuit).data
        for angle in item.params
        if isinstance(angle, ParameterExpression) and _PARTIAL_FUNCTION.search(str(angle))
    ]
    if not suspects:
        return None

    from qkernel.feature_maps.angles import angle_function  # sympy is slow to import

    check = angle_function(suspects, natural_parameters(circuit))
    # Some are defined everywhere after all, as log(1 + x²) is.
    directions = np.random.default_rng(0).normal(size=(len(_PROBE_SIZES), circuit.num_parameters))
    try:
        check(_PROBE_SIZES[:, None] * directions)
    except DomainError:
        return check
    return None
