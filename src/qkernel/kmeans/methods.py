"""Which circuit compares a row with a centroid, and how many qubits that takes."""

from dataclasses import dataclass
from typing import Self

from qkernel.checks import check_choice, check_count
from qkernel.errors import InputError

METHODS = ("negative_rotation", "destructive_interference", "state_preparation")


@dataclass(frozen=True)
class Method:
    """A block of qubits whose first reads 1 with probability sin²(Δ/2) = (1 − cos Δ) / 2."""

    name: str
    width: int

    @classmethod
    def choose(cls, name: str, n_features: int) -> Self:
        check_choice("method", name, ("auto", *METHODS))
        if n_features <= 2:
            name = "negative_rotation" if name == "auto" else name
            return cls(name, 1 if name == "negative_rotation" else 2)
        if name not in ("auto", "destructive_interference"):
            raise InputError(
                f"the method {name} encodes one angle, so it takes at most 2 features, got "
                f"{n_features}; destructive_interference takes any number"
            )
        # (d − 1).bit_length() is ⌈log₂ d⌉, the qubits that hold d amplitudes.
        return cls("destructive_interference", 1 + (n_features - 1).bit_length())

    def blocks_within(self, max_qubits: int | None) -> int:
        if max_qubits is None:
            return max(1, 2 // self.width)
        if check_count("max_qubits", max_qubits) < self.width:
            raise InputError(
                f"max_qubits must be at least {self.width}, which {self.name} needs for one "
                f"pair of these rows; got {max_qubits}"
            )
        return max_qubits // self.width
