"""The study behind `qke branch-transfer`."""

from qkernel.studies.branch_transfer.experiment import Settings, dry_run, run

__all__ = ["Settings", "dry_run", "run"]
