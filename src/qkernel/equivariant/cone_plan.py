"""Which gates lie in the two light cones, and the layer at which the cones should meet."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from qkernel.equivariant.layout import MOST_ENTRIES, Layout


class Step(NamedTuple):
    """One group's rotations, gate and noise."""

    layer: int
    edge: int
    held: tuple[int, ...]
    """Its qubits that are in the cone already."""
    joining: tuple[int, ...]
    entries: int
    """The size of the cone's matrix afterwards."""

    @property
    def qubits(self) -> tuple[int, ...]:
        return self.held + self.joining


@dataclass(frozen=True)
class ConePlan:
    split: int
    """Layers before this one run forward from the input; the rest run back from the readout."""
    forward: tuple[Step, ...]
    backward: tuple[Step, ...]
    entries: int
    work: int


@lru_cache(32)
def cone_plan(layout: Layout) -> ConePlan:
    forward = _steps(layout, backward=False) if layout.localised else []
    backward = _steps(layout, backward=True)

    def meeting_at(split: int) -> ConePlan:
        early = tuple(step for step in forward if step.layer < split)
        late = tuple(step for step in backward if step.layer >= split)
        sizes = [step.entries for step in early + late]
        return ConePlan(split, early, late, max(sizes, default=1), sum(sizes))

    # A delocalised input is no product state, so it has no cone of its own.
    plans = map(meeting_at, range(layout.depth + 1 if layout.localised else 1))
    return min(plans, key=lambda plan: (max(plan.entries, MOST_ENTRIES), plan.work))


def _steps(layout: Layout, backward: bool) -> list[Step]:
    """The readout's cone grows from qubit 0, and the input's from where filled meets empty."""
    cone = {0} if backward else set()
    walls = set() if backward else {0, layout.charge - 1}
    steps = []
    for layer in range(layout.depth)[:: -1 if backward else 1]:
        groups = {layout.group(layer, qubit) for qubit in cone | walls}
        # Gates inside the cone go first, while its matrix is small.
        for group in sorted(groups, key=lambda group: (len(set(group) - cone), group)):
            held = tuple(qubit for qubit in group if qubit in cone)
            if held or len({qubit < layout.charge for qubit in group}) == 2:
                joining = tuple(qubit for qubit in group if qubit not in cone)
                cone.update(group)
                powers = min(layout.charge, len(cone)) + 1 if backward else 1
                steps.append(Step(layer, group[0], held, joining, powers * 4 ** len(cone)))
    return steps
