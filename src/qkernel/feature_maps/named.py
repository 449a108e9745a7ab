"""The maps with one qubit per feature: Pauli expansions and angle encoding."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import pauli_feature_map

from qkernel.checks import check_choice, check_count, check_number
from qkernel.errors import InputError
from qkernel.feature_maps.base import FeatureMap, require_buildable

ENTANGLEMENTS = ("full", "linear", "reverse_linear", "pairwise", "circular", "sca")

Entanglement = str | Sequence[Sequence[int]] | Mapping[int, Sequence[Sequence[int]]] | Callable


class PauliMap(FeatureMap):
    """Qiskit's `pauli_feature_map`, as wide as the data.

    Each repetition is a layer of H, then exp(−iα·φ(x_S)·P/2) for each Pauli string P and group
    of qubits S, where φ is `data_map_func`.
    Strings longer than the number of features are left out.

    Args:
        paulis: The Pauli strings; `["Z", "ZZ"]` if unset.
        reps: The number of repetitions.
        entanglement: One of Qiskit's pattern names, groups of qubits (in a list, or in a dict
            by string length), or a function from the repetition to one of these.
        alpha: The factor on every angle.
        data_map_func: Maps a group's features to its angle. If unset, x for one feature and
            Π(π − xᵢ) for several.

    >>> PauliMap(["Y", "XX"], reps=1, entanglement="linear").build(3).num_nonlocal_gates()
    4
    """

    def __init__(
        self,
        paulis: Sequence[str] | None = None,
        *,
        reps: int = 2,
        entanglement: Entanglement = "full",
        alpha: float = 2.0,
        data_map_func: Callable[..., Any] | None = None,
    ) -> None:
        self.paulis = paulis
        self.reps = reps
        self.entanglement = entanglement
        self.alpha = alpha
        self.data_map_func = data_map_func

    def build(self, n_features: int) -> QuantumCircuit:
        paulis = ["Z", "ZZ"] if self.paulis is None else self.paulis
        if isinstance(paulis, str) or not all(
            isinstance(pauli, str) and pauli and set(pauli.upper()) <= set("IXYZ")
            for pauli in paulis
        ):
            raise InputError(f"paulis must be a list such as ['Z', 'XY'], got {paulis!r}")
        fitting = [pauli for pauli in paulis if len(pauli) <= n_features]
        if not fitting:
            raise InputError(f"none of the paulis {paulis!r} fits on {n_features} feature(s)")
        reps = check_count("reps", self.reps)
        lengths = {len(pauli) for pauli in fitting}
        is_full = isinstance(self.entanglement, str) and self.entanglement == "full"
        groups = sum(math.comb(n_features, len(p) if is_full else 1) for p in fitting)
        way_out = "use linear entanglement, or fewer features or reps"
        require_buildable(reps * groups, n_features, way_out)

        def entanglement(rep: int) -> str | dict[int, list[tuple[int, ...]]]:
            chosen = self.entanglement(rep) if callable(self.entanglement) else self.entanglement
            return _checked_entanglement(chosen, lengths, n_features)

        return pauli_feature_map(
            n_features,
            reps=reps,
            entanglement=entanglement,
            alpha=check_number("alpha", self.alpha),
            paulis=fitting,
            data_map_func=self.data_map_func,
        )


def _checked_entanglement(
    entanglement: Any, lengths: set[int], n_qubits: int
) -> str | dict[int, list[tuple[int, ...]]]:
    """A pattern's name, or groups of qubits by string length, which is all that Qiskit takes."""
    if not isinstance(entanglement, Iterable) or isinstance(entanglement, str):
        return check_choice("entanglement", entanglement, ENTANGLEMENTS)
    if isinstance(entanglement, Mapping):
        entanglement = [group for groups in entanglement.values() for group in groups]
    by_length: dict[int, list[tuple[int, ...]]] = {}
    for group in entanglement:
        qubits = tuple(group) if isinstance(group, Iterable) else ()
        if not qubits or len(set(qubits) & set(range(n_qubits))) < len(qubits):
            raise InputError(
                f"entanglement must list groups of distinct qubits below {n_qubits}, got {group!r}"
            )
        by_length.setdefault(len(qubits), []).append(qubits)
    by_length.setdefault(1, [(qubit,) for qubit in range(n_qubits)])
    if missing := lengths - set(by_length):
        raise InputError(f"entanglement has no group of {min(missing)} qubits, as the map needs")
    return by_length


class ZZMap(FeatureMap):
    """The map of Havlíček et al. (2019), as Qiskit's `zz_feature_map`, with a qubit per feature.

    Each repetition is a layer of H, then exp(−iα/2·[Σ xᵢZᵢ + Σ (π − xᵢ)(π − xⱼ)ZᵢZⱼ]), where the
    second sum is over the entangled pairs. On one feature it is `ZMap`.

    Args:
        reps: The number of repetitions.
        entanglement: Which pairs: `"full"`, `"linear"`, `"reverse_linear"`, `"pairwise"`,
            `"circular"`, `"sca"`, a list of pairs, or a function from the repetition to one of
            these.
        alpha: α, the factor on every angle.
        data_map_func: Maps a group's features to its angle, in place of xᵢ and (π − xᵢ)(π − xⱼ).

    >>> ZZMap(reps=1, entanglement="linear").build(3).count_ops()["cx"]
    4
    """

    def __init__(
        self,
        reps: int = 2,
        entanglement: Entanglement = "full",
        *,
        alpha: float = 2.0,
        data_map_func: Callable[..., Any] | None = None,
    ) -> None:
        self.reps = reps
        self.entanglement = entanglement
        self.alpha = alpha
        self.data_map_func = data_map_func

    def build(self, n_features: int) -> QuantumCircuit:
        return PauliMap(["Z", "ZZ"], **self.get_params(deep=False)).build(n_features)


class ZMap(FeatureMap):
    """Qiskit's `z_feature_map`, with a qubit per feature. It entangles nothing.

    Each repetition is a layer of H, then exp(−iα/2·Σ xᵢZᵢ).

    Args:
        reps: The number of repetitions.
        alpha: α, the factor on every angle.
        data_map_func: Maps a group's features to its angle, in place of xᵢ.

    >>> ZMap(reps=1).build(3).num_nonlocal_gates()
    0
    """

    def __init__(
        self,
        reps: int = 2,
        *,
        alpha: float = 2.0,
        data_map_func: Callable[..., Any] | None = None,
    ) -> None:
        self.reps = reps
        self.alpha = alpha
        self.data_map_func = data_map_func

    def build(self, n_features: int) -> QuantumCircuit:
        return PauliMap(["Z"], **self.get_params(deep=False)).build(n_features)


class AngleMap(FeatureMap):
    """RX(xᵢ) or RY(xᵢ) on qubit i. Without noise, k(x, y) = Π cos²((xᵢ − yᵢ)/2).

    Args:
        axis: Of the rotations, `"x"` or `"y"`.

    >>> dict(AngleMap("y").build(3).count_ops())
    {'ry': 3}
    """

    def __init__(self, axis: str = "x") -> None:
        self.axis = axis

    def build(self, n_features: int) -> QuantumCircuit:
        axis = check_choice("axis", str(self.axis).lower(), ("x", "y"))
        require_buildable(n_features, n_features, "use fewer features")
        circuit = QuantumCircuit(n_features)
        rotate = circuit.rx if axis == "x" else circuit.ry
        for qubit, angle in enumerate(ParameterVector("x", n_features)):
            rotate(angle, qubit)
        return circuit
