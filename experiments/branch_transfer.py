"""What `qke branch-transfer` measures, through the library: a phase error is not a collapse."""

from qkernel.branch_transfer import Collapse, Protocol, simulate, witnesses

for phase, gamma in [(0, 0), (0.6, 0), (0, 0.09)]:
    simulation = simulate(Protocol(phase=phase), collapse=Collapse("dephase"))
    found = witnesses(simulation.expected(gamma=gamma))
    print(f"{phase=} {gamma=}:", *(f"{name} {e.value:.2f}" for name, e in found.items()))
