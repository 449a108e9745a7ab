"""Order a program's steps into sweeps that each work within the processor's cache.

A state is a real vector indexed by bits. A sweep picks a few of those bits, copies out one chunk
of the state at a time, applies every step that needs no other bit, and copies the chunk back.
A CX moves no data: it changes the *frame*, the address to which each bit is mapped.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from qkernel.engines.fusion import Block
from qkernel.engines.gates import CX
from qkernel.feature_maps.angles import Angle

# 2¹³ entries of four lanes take 256 kB, which fits the second-level cache of current processors.
CHUNK_BITS = 13

BitsOf = Callable[[tuple[int, ...]], list[int]]
"""The index bits that a block on these qubits acts on, fastest-varying first."""


@dataclass(frozen=True)
class Diagonal:
    """Each term gives its phase to the amplitudes in which an odd number of its qubits is 1."""

    terms: list[tuple[tuple[int, ...], Angle]]

    @property
    def qubits(self) -> tuple[int, ...]:
        return tuple({qubit for qubits, _ in self.terms for qubit in qubits})


@dataclass(frozen=True)
class Sweep:
    bits: list[int]
    """All the state's bits, those within a chunk first."""
    frame: tuple[int, ...]
    """An entry's address is the XOR of `frame[bit]` over its set bits."""
    reached: frozenset[int]
    """The bits that may be set in a non-zero entry when the sweep starts."""
    steps: list[Block | Diagonal]


def schedule(
    steps: Sequence[Block | Diagonal | CX], n_bits: int, bits_of: BitsOf
) -> tuple[list[Sweep], tuple[int, ...]]:
    """The sweeps that apply `steps` to the vector (1, 0, 0, ...), and the frame after them."""
    sweeps: list[Sweep] = []
    frame = [1 << bit for bit in range(n_bits)]
    reached = {0}
    waiting: list[Block | Diagonal] = []
    waiting_frame = tuple(frame)
    waiting_reached = frozenset(reached)
    for step in steps:
        if isinstance(step, CX):
            control, target = bits_of(step.qubits)[-2:]
            frame[control] ^= frame[target]
            if control in reached:
                reached.add(target)
            continue
        if tuple(frame) != waiting_frame:
            sweeps += _sweeps(waiting, waiting_frame, waiting_reached, bits_of)
            waiting = []
            waiting_frame = tuple(frame)
            waiting_reached = frozenset(reached)
        waiting.append(step)
        reached.update(needed_bits(step, bits_of))
    return [*sweeps, *_sweeps(waiting, waiting_frame, waiting_reached, bits_of)], tuple(frame)


def needed_bits(step: Block | Diagonal, bits_of: BitsOf) -> list[int]:
    if isinstance(step, Diagonal):
        return []
    # A real block on a complex state is smaller, and leaves the first bit out.
    return bits_of(step.qubits)[1 - step.size.bit_length() :]


def _sweeps(
    steps: list[Block | Diagonal], frame: tuple[int, ...], reached: frozenset[int], bits_of: BitsOf
) -> Iterator[Sweep]:
    while steps:
        chosen = {0}  # with bit 0 inside, a chunk is made of whole cache lines
        taken = []
        postponed = []
        blocked: set[int] = set()
        for step in steps:
            wider = chosen.union(needed_bits(step, bits_of))
            if len(wider) <= CHUNK_BITS and blocked.isdisjoint(step.qubits):
                taken.append(step)
                chosen = wider
            else:
                postponed.append(step)
                blocked.update(step.qubits)
        by_priority = sorted(range(len(frame)), key=lambda bit: bit not in chosen)
        bits = sorted(by_priority[:CHUNK_BITS]) + by_priority[CHUNK_BITS:]
        yield Sweep(bits, frame, reached, taken)
        steps = postponed
        reached |= chosen
