"""What was read in each basis, and the file that stores it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from qkernel.branch_transfer.protocol import BASES, Protocol
from qkernel.checks import check_choice, check_count, check_number
from qkernel.errors import InputError
from qkernel.storage import read_json

FORMAT_VERSION = 1
_MOST_SHOTS = 10**12


@dataclass(frozen=True)
class Tally:
    """The outcomes in one basis.

    Attributes:
        qubits: The names of those that were read, lowest bit first.
        frequencies: The share of each outcome, of shape (2 ** qubits,).
        shots: Sets the standard errors, which are 0 without it.
        misread: Each qubit's calibrated chances of reading 0 as 1, and 1 as 0, (qubits, 2).
        job_id: The job that measured it.
        is_exact: Whether the frequencies are probabilities, and not shares of shots.

    >>> Tally(("R", "P"), np.array([0, 0.25, 0.75, 0]), shots=8).to_dict()["counts"]
    {'01': 2, '10': 6}
    """

    qubits: tuple[str, ...]
    frequencies: np.ndarray
    shots: int | None = None
    misread: np.ndarray | None = None
    job_id: str | None = None
    is_exact: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Its entry in a counts file, where the lowest bit stands on the right."""
        assert self.shots is not None
        counts = np.rint(self.frequencies * self.shots).astype(int).tolist()
        return {
            "job_id": self.job_id,
            "bits_left_to_right": list(self.qubits[::-1]),
            "misread": None if self.misread is None else self.misread[::-1].tolist(),
            "counts": {f"{i:0{len(self.qubits)}b}": n for i, n in enumerate(counts) if n},
        }


Tallies = dict[str, Tally]
"""By basis."""


@dataclass(frozen=True)
class Counts:
    """The result of one run of the protocol, as a counts file holds it.

    Attributes:
        protocol: What was run.
        tallies: A `Tally` for each basis.
        source: Where they come from, in words.

    >>> from qkernel.branch_transfer import simulate
    >>> counts = Counts(Protocol(), simulate(Protocol()).sampled(), "simulated")
    >>> list(counts.of(["x"]).to_dict())
    ['format_version', 'source', 'protocol', 'x']
    """

    protocol: Protocol
    tallies: Tallies
    source: str = "not given"

    def of(self, bases: Sequence[str]) -> "Counts":
        """The counts of these `bases` alone, of which there must be at least one."""
        tallies = {basis: tally for basis, tally in self.tallies.items() if basis in bases}
        if not tallies:
            raise InputError(f"the counts are in {list(self.tallies)}, not in any of {list(bases)}")
        return replace(self, tallies=tallies)

    def to_dict(self) -> dict[str, Any]:
        """The content of a counts file, as plain data for `json.dump`."""
        return {
            "format_version": FORMAT_VERSION,
            "source": self.source,
            "protocol": asdict(self.protocol),
            **{basis: tally.to_dict() for basis, tally in self.tallies.items()},
        }


def read_counts(path: str | Path, protocol: Protocol | None = None) -> Counts:
    """Read a counts file.

    Args:
        path: A JSON file with `counts` and `bits_left_to_right` under the name of each basis.
        protocol: Describes a file that does not name its own; `Protocol()` if unset.

    Returns:
        Its `protocol`, its `tallies` by basis, and its `source`.

    >>> import json, tempfile
    >>> content = {"rp_z": {"bits_left_to_right": "PR", "counts": {"10": 30, "01": 10}}}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "counts.json")
    ...     _ = path.write_text(json.dumps(content))
    ...     read_counts(path).tallies["rp_z"].frequencies.tolist()
    [0.0, 0.25, 0.75, 0.0]
    """
    content = read_json(Path(path))
    try:
        return _counts(content, protocol)
    except (InputError, OverflowError) as error:  # JSON's whole numbers can outgrow a float
        raise InputError(f"{path}: {error}") from error


def _counts(content: dict[str, Any], given: Protocol | None) -> Counts:
    version = content.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(f"format_version is {version!r}, but this qkernel reads {FORMAT_VERSION}")
    try:
        protocol = Protocol(**content.get("protocol", asdict(given or Protocol())))
    except TypeError:
        raise InputError(f"'protocol' may hold only {', '.join(asdict(Protocol()))}") from None
    if given not in (None, protocol):
        raise InputError(f"the counts are of {protocol}; leave out the settings that differ")
    for name, entry in content.items():
        if isinstance(entry, dict) and "counts" in entry:
            check_choice("each basis", name, BASES)
    tallies = {}
    for basis in (basis for basis in BASES if basis in content):
        try:
            tallies[basis] = _tally(content[basis], basis, protocol)
        except InputError as error:
            raise InputError(f"in {basis!r}, {error}") from error
    if not tallies:
        raise InputError(f"there are no counts under any of {', '.join(BASES)}")
    return Counts(protocol, tallies, str(content.get("source") or "not given"))


def _tally(entry: Any, basis: str, protocol: Protocol) -> Tally:
    if not isinstance(entry, dict) or not isinstance(entry.get("counts"), dict):
        raise InputError("'counts' must map bit strings to numbers")
    names = entry.get("bits_left_to_right")
    listed = [str(name).strip().upper() for name in names] if isinstance(names, str | list) else []
    qubits = tuple(filter(None, reversed(listed)))
    needed = ("R", "P") if basis == "rp_z" else protocol.witness_qubits
    allowed = protocol.qubits if basis == "rp_z" else needed
    if len(set(qubits)) < len(qubits) or not set(needed) <= set(qubits) <= set(allowed):
        raise InputError(f"'bits_left_to_right' must name {', '.join(needed)}, got {names!r}")
    counts = np.zeros(2 ** len(qubits))
    for outcome, count in entry["counts"].items():
        bits = outcome.replace(" ", "")  # Qiskit puts spaces between registers
        if len(bits) != len(qubits) or set(bits) - {"0", "1"}:
            raise InputError(f"each outcome must have {len(qubits)} bits, got {outcome!r}")
        whole = int(count) if isinstance(count, float) and count.is_integer() else count
        counts[int(bits, 2)] += check_count(f"the count of {outcome}", whole, 0, _MOST_SHOTS)
    shots = int(counts.sum())
    if not shots:
        raise InputError("there are no shots")
    job_id = entry.get("job_id") and str(entry["job_id"])
    return Tally(qubits, counts / shots, shots, _misread(entry.get("misread"), len(qubits)), job_id)


def _misread(pairs: Any, n_qubits: int) -> np.ndarray | None:
    if pairs is None:
        return None
    if np.array(pairs, dtype=object).shape != (n_qubits, 2):
        raise InputError(f"'misread' must hold two chances for each of {n_qubits} bits")
    return np.array([[check_number("'misread'", p, 0, 1) for p in pair] for pair in pairs[::-1]])
