"""How far a bandwidth or a weight may move where a map's angles hold arccos, a root or a log.

Whatever moves within these limits keeps every valid row valid, seen or not.
"""

import numpy as np
from qiskit.circuit import ParameterExpression

from qkernel.feature_maps import FeatureMap
from qkernel.feature_maps.circuits import natural_parameters
from qkernel.feature_maps.unrolling import unrolled

# Of a weight that may only shrink. At 0 and at 1, an angle's slope can be infinite.
_SHARES = np.array([0.001, 0.99])


def stretched(feature_map: FeatureMap, X: np.ndarray, bandwidth: float, factor: float) -> float:
    """`factor` times a bandwidth that suits the rows, or as near to that as the domain allows."""
    if factor == 1 or not feature_map.has_limited_domain(X.shape[1]):
        return factor * bandwidth
    if not feature_map.accepts(np.zeros_like(X[:1])):  # even shrinking could leave it
        return bandwidth
    largest = max(bandwidth, 1.0) if feature_map.accepts(X) else bandwidth
    return min(factor * bandwidth, largest)


def weight_bounds(feature_map: FeatureMap, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value of each weight, from the present ones.

    A weight outside every such function is free. One that only scales its argument, as in
    arccos(w·x), may shrink. Any other stays, as in arccos(x + w).
    """
    weights = feature_map.weight_values(n_features)
    low = np.full(len(weights), -np.inf)
    high = np.full(len(weights), np.inf)
    if not feature_map.has_limited_domain(n_features):
        return low, high
    is_inside, may_shrink = _restricted_parameters(feature_map, n_features)
    row = np.ones((1, n_features))
    values = feature_map.parameter_values(row)[0]
    for i, moved in enumerate(weights + np.eye(len(weights))):
        is_fed = feature_map.with_weights(moved).parameter_values(row)[0] != values
        if is_inside[is_fed].any():
            shares = _SHARES if may_shrink[is_fed].all() else np.ones(2)
            low[i], high[i] = np.sort(shares * weights[i])
    return low, high


def _restricted_parameters(feature_map: FeatureMap, n_features: int) -> np.ndarray:
    """For each parameter, whether such a function holds it, and whether all let it shrink."""
    import sympy

    circuit = feature_map.build(n_features)
    symbols = [sympy.Symbol(parameter.name) for parameter in natural_parameters(circuit)]
    functions = set()
    for item in unrolled(circuit).data:
        for angle in item.params:
            if isinstance(angle, ParameterExpression):
                expression = sympy.sympify(angle.sympify())
                functions |= expression.atoms(sympy.asin, sympy.acos, sympy.log)
                functions |= {
                    one for one in expression.atoms(sympy.Pow) if not (one.exp % 1).is_zero
                }
    inside = set()
    fixed = set()
    for function in functions:
        argument = function.args[0]
        inside |= argument.free_symbols
        # Shrinking a factor of `rest` moves the argument toward `constant`. Each function's domain
        # is an interval, so that is safe if the constant lies in it or at its edge.
        constant, rest = argument.as_independent(*symbols, as_Add=True)
        is_safe = abs(constant) <= 1 if function.func in (sympy.asin, sympy.acos) else constant >= 0
        for symbol in argument.free_symbols:
            order = sympy.homogeneous_order(rest, symbol)
            if not is_safe or order is None or order <= 0:
                fixed.add(symbol)
    return np.array([(symbol in inside, symbol not in fixed) for symbol in symbols]).T
