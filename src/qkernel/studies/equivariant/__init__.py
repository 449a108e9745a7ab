"""Ugail and Howard's study of noisy equivariant circuits, and sweeps of one's own."""

from qkernel.studies.equivariant.experiment import STUDIES, Settings, run
from qkernel.studies.equivariant.own_sweep import OwnSweep

__all__ = ["STUDIES", "OwnSweep", "Settings", "run"]
