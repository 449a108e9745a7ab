"""Encodings of Fisher's Iris data: the study behind `qke iris`."""

from qkernel.studies.iris.experiment import Settings, run, study

__all__ = ["Settings", "run", "study"]
