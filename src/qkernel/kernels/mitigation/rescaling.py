"""Rescaling (Hubregtsen et al. 2022), which takes the noise as global depolarising.

That turns k into λ(x)λ(y)·k + (1 − λ(x)λ(y))·2⁻ⁿ, and the measured k(x, x) gives λ(x).
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from qkernel.errors import InputError
from qkernel.kernels.mitigation.plan import HopelessError, MitigationPlan
from qkernel.measuring.experiment import ALL_ROWS, Experiment, Reader, Readings

if TYPE_CHECKING:
    from qkernel.kernels.mitigation.settings import Mitigation


def plan(experiment: Experiment, settings: "Mitigation", seed: int) -> MitigationPlan:
    if not experiment.template.is_paired:
        raise InputError(
            "rescaling learns the noise from k(x, x), a circuit whose true result is known, and "
            "the projected kernel runs none; use `mitigation='readout+zne'` instead"
        )
    X, Y = experiment.X, experiment.Y
    all_rows = X if Y is None else np.vstack([X, Y])
    diagonal = replace(experiment, X=all_rows, Y=None, is_diagonal=True)
    floor = experiment.first_function.of_random_bits

    def combine(readers: list[Reader]) -> Reader:
        read_block, read_diagonal = readers
        own = read_diagonal(ALL_ROWS)
        signals = own.value - floor
        if signals.min() <= 1e-12:
            raise HopelessError(
                "rescaling needs k(x, x) above 2⁻ⁿ, but noise has left a row no signal; "
                "use more shots, a shallower map or less noise"
            )
        relative_variances = own.total_variance / signals**2

        def read(band: slice) -> Readings:
            block = read_block(band)
            rows = slice(band.start, band.start + len(block.value))
            columns = slice(band.start if Y is None else len(X), None)
            if Y is None:
                np.fill_diagonal(block.raw, own.raw[rows])
                np.fill_diagonal(block.value, own.value[rows])
            gain = (1 - floor) / np.sqrt(np.outer(signals[rows], signals[columns]))
            signal = gain * (block.value - floor)
            relative = np.add.outer(relative_variances[rows], relative_variances[columns])
            variance = gain**2 * block.total_variance + signal**2 * relative / 4
            if Y is None:  # each diagonal entry is divided by itself
                np.fill_diagonal(variance, 0)
            return Readings(block.raw, floor + signal, variance)

        return read

    return MitigationPlan([experiment, diagonal], combine)
