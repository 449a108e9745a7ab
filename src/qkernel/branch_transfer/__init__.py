"""The branch-transfer protocol of Violaris (arXiv:2601.08102) as a benchmark of coherence."""

from qkernel.branch_transfer.collapse import Collapse
from qkernel.branch_transfer.counts import Counts, Tally, read_counts
from qkernel.branch_transfer.execution import Simulation, measure, simulate
from qkernel.branch_transfer.limits import detectable_gamma, gamma_bound
from qkernel.branch_transfer.protocol import Protocol
from qkernel.branch_transfer.witnesses import Witness, witnesses

__all__ = [
    "Collapse",
    "Counts",
    "Protocol",
    "Simulation",
    "Tally",
    "Witness",
    "detectable_gamma",
    "gamma_bound",
    "measure",
    "read_counts",
    "simulate",
    "witnesses",
]
