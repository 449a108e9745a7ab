"""Whether a quantum kernel helps on a table: the study behind `qke compare` and `qke predict`."""

from qkernel.studies.compare.experiment import compare, run
from qkernel.studies.compare.settings import Settings

__all__ = ["Settings", "compare", "run"]
