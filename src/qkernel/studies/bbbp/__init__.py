"""Quantum kernels on blood–brain barrier penetration: the study behind `qke bbbp`."""

from qkernel.studies.bbbp.experiment import run, study
from qkernel.studies.bbbp.protocol import Settings

__all__ = ["Settings", "run", "study"]
