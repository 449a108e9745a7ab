"""How much of the noise each mitigation removes: the study behind `qke mitigation`."""

from qkernel.studies.mitigation.experiment import Settings, run

__all__ = ["Settings", "run"]
