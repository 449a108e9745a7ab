"""Pauli strings as parities of the bits, read in as few turns of the qubits as they allow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations, product

import numpy as np
from qiskit.quantum_info import PauliList

from qkernel.errors import InputError
from qkernel.feature_maps.circuits import placed_instructions, qubits_to_read
from qkernel.measuring.functions import BitFunction
from qkernel.measuring.templates import AXES, Template

_LONGEST = 8


@dataclass(frozen=True)
class Parities:
    """The `Functions` for some Pauli strings. The rightmost letter is that of bit 0."""

    paulis: tuple[str, ...]

    @staticmethod
    def of(observables: str | Sequence[str], template: Template) -> "Parities":
        if isinstance(observables, str) and observables == "two-body":
            return _kept(_two_body(template))
        n_bits = template.feature_map.n_qubits(template.n_features)
        is_list = isinstance(observables, Sequence) and not isinstance(observables, str)
        if not is_list or not observables or not all(_is_pauli(p, n_bits) for p in observables):
            raise InputError(
                "observables must be 'one-body', 'two-body' or a list of Pauli strings, each with "
                f"{n_bits} of I, X, Y and Z, of which 1 to {_LONGEST} are not I; "
                f"got {observables!r}"
            )
        return _kept(tuple(observables))

    def __call__(self, n_bits: int) -> list[BitFunction]:
        """For each support, +1 if an even number of its bits is 1, else −1."""
        functions = []
        for support in self.supports:
            scores = np.ones((1, n_bits, 2))
            scores[0, support, 1] = -1
            functions.append(BitFunction(np.ones(1), scores, is_count=False))
        return functions

    @cached_property
    def supports(self) -> tuple[tuple[int, ...], ...]:
        """The distinct sets of bits on which a string is not I."""
        return tuple(dict.fromkeys(map(_support, self.paulis)))

    @cached_property
    def turns(self) -> np.ndarray:
        """For each circuit of a row, every bit's polar angle and azimuth, (circuits, 2 × bits)."""
        turns = np.zeros((len(self._groups), len(self.paulis[0]), 2))
        for turn, group in zip(turns, self._groups, strict=True):
            for pauli in group:
                for bit in _support(pauli):
                    turn[bit] = AXES["XYZ".index(pauli[-1 - bit])]
        return turns.reshape(len(turns), -1)

    @cached_property
    def places(self) -> tuple[list[int], list[int]]:
        """For each string, the number of its support and of its circuit."""
        circuit_of = {pauli: i for i, group in enumerate(self._groups) for pauli in group}
        number_of = {support: i for i, support in enumerate(self.supports)}
        return [number_of[_support(p)] for p in self.paulis], [circuit_of[p] for p in self.paulis]

    @cached_property
    def _groups(self) -> list[list[str]]:
        groups = PauliList(list(self.paulis)).group_qubit_wise_commuting()
        return [group.to_labels() for group in groups]


@lru_cache(maxsize=8)
def _kept(paulis: tuple[str, ...]) -> Parities:
    """The same object again, since grouping its strings takes a while."""
    return Parities(paulis)


@lru_cache(maxsize=8)
def _two_body(template: Template) -> tuple[str, ...]:
    """Each qubit's three Paulis, and the nine of each two qubits that a gate joins."""
    circuit = template.logical()
    bit_of = {qubit: bit for bit, qubit in enumerate(qubits_to_read(circuit))}
    joined = (sorted(bit_of[q] for q in qubits) for _, qubits in placed_instructions(circuit))
    pairs = sorted({pair for bits in joined for pair in combinations(bits, 2)})
    paulis = []
    for support in [*combinations(range(len(bit_of)), 1), *pairs]:
        for axes in product("XYZ", repeat=len(support)):
            letters = dict(zip(support, axes, strict=True))
            paulis.append("".join(letters.get(bit, "I") for bit in reversed(range(len(bit_of)))))
    return tuple(paulis)


def _is_pauli(pauli: object, n_bits: int) -> bool:
    if not isinstance(pauli, str) or len(pauli) != n_bits or not set(pauli) <= set("IXYZ"):
        return False
    return 0 < len(_support(pauli)) <= _LONGEST


def _support(pauli: str) -> tuple[int, ...]:
    return tuple(bit for bit, letter in enumerate(reversed(pauli)) if letter != "I")
