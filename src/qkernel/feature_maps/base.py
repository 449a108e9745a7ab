"""What every feature map provides."""

import copy
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, Self

import numpy as np
from qiskit import QuantumCircuit
from sklearn.base import BaseEstimator

from qkernel.errors import DomainError, InputError
from qkernel.feature_maps.circuits import circuit_hash
from qkernel.feature_maps.domain import domain_check
from qkernel.storage import content_hash

_MOST_ROTATIONS = 100_000


class FeatureMap(BaseEstimator, ABC):
    """One unbound circuit U, and a function from rows to its parameter values.

    A map of your own needs only `build`.
    """

    @property
    def n_features(self) -> int | None:
        """The width of the rows that it takes; `None` if it adapts to any."""
        return None

    @property
    def normalises_rows(self) -> bool:
        """Whether only a row's direction is encoded, so bandwidth and centring do not apply."""
        return False

    @abstractmethod
    def build(self, n_features: int) -> QuantumCircuit:
        """The unbound circuit for rows of this width."""

    def n_qubits(self, n_features: int) -> int:
        """The qubits that the circuit acts on, found without building it."""
        return n_features

    def parameter_values(self, X: np.ndarray) -> np.ndarray:
        """From (rows, features) to (rows, parameters), in the order of `natural_parameters`."""
        return X

    def has_limited_domain(self, n_features: int) -> bool:
        """Whether some rows have no circuit, as under arccos, a root or a logarithm.

        Such a map's rows must not be standardised or stretched.
        """
        return self._plain_options() is None and domain_check(self.build(n_features)) is not None

    def accepts(self, X: np.ndarray) -> bool:
        """Whether every row is in the map's domain."""
        check = domain_check(self.build(X.shape[1]))
        try:
            if check:
                check(self.parameter_values(X))
        except DomainError:
            return False
        return True

    def weight_values(self, n_features: int) -> np.ndarray:
        """The weights that training may change. They enter through `parameter_values`."""
        return np.empty(0)

    def weight_names(self, n_features: int) -> list[str]:
        """What messages call each of the `weight_values`."""
        return [f"weights[{i}]" for i in range(len(self.weight_values(n_features)))]

    def with_weights(self, values: np.ndarray) -> Self:
        """A copy with other `weight_values`."""
        twin = copy.copy(self)
        twin.weights = values
        return twin

    def circuit_hash(self, n_features: int) -> str:
        """`circuit_hash` of the circuit, which for a small job costs more than simulating it."""
        options = self._plain_options()
        if options is not None:
            return _remembered_hash(type(self), n_features, **options)
        circuit = self.build(n_features)
        if circuit.layout is None:
            return circuit_hash(circuit)
        return content_hash(circuit_hash(circuit), "on physical qubits")

    def _plain_options(self) -> dict[str, Any] | None:
        """The options of one of our own maps, if they are all there is to its circuit."""
        is_ours = type(self).__module__.startswith(__package__)
        options = {k: tuple(v) if type(v) is list else v for k, v in vars(self).items()}
        return options if is_ours and all(map(_is_plain, options.values())) else None


def _is_plain(value: object) -> bool:
    if type(value) is tuple:
        return all(type(item) is str for item in value)
    return isinstance(value, str | int | float | None)


@lru_cache(maxsize=256, typed=True)
def _remembered_hash(map_class: type[FeatureMap], n_features: int, /, **options: object) -> str:
    return circuit_hash(map_class(**options).build(n_features))


def describe_map(feature_map: FeatureMap, n_features: int) -> dict[str, Any]:
    options: dict[str, Any] = {
        k: v for k, v in feature_map.get_params().items() if isinstance(v, str | int | float)
    }
    # The hash tells apart maps that differ in a way that these options do not show.
    circuit = feature_map.circuit_hash(n_features)
    weights = feature_map.weight_values(n_features).tolist()
    options |= {"weights": weights} if weights else {}
    return {"name": type(feature_map).__name__, "options": options, "circuit_hash": circuit}


def checked_weights(weights: Any, default: np.ndarray) -> np.ndarray:
    values = default if weights is None else np.asarray(weights, dtype=np.float64)
    if values.shape != default.shape or not np.isfinite(values).all():
        raise InputError(f"weights must be {len(default)} finite numbers, got {weights!r}")
    return values


def require_buildable(n_rotations: int, n_qubits: int, way_out: str) -> None:
    """Refuse a circuit so large that Qiskit would run out of memory building it, and abort."""
    if n_rotations > _MOST_ROTATIONS:
        raise InputError(
            f"the map would have {n_rotations:,} rotations on {n_qubits} qubits, and the "
            f"limit is {_MOST_ROTATIONS:,}; {way_out}"
        )
