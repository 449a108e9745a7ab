"""What noise does to a quantum-kernel classifier: the study behind `qke run`."""

from qkernel.studies.noise_impact.analysis import analyze
from qkernel.studies.noise_impact.comparison import diff
from qkernel.studies.noise_impact.experiment import Settings, dry_run, run

__all__ = ["Settings", "analyze", "diff", "dry_run", "run"]
