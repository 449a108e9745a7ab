"""Whether a quantum kernel helps on a table: the study behind `qke compare` and `qke predict`."""

from qkernel.studies.compare.candidates import Settings
from qkernel.studies.compare.experiment import compare, run

__all__ = ["Settings", "compare", "run"]
