"""From a mitigation's readings to the estimate of the noiseless kernel."""

from collections.abc import Iterator
from functools import reduce
from itertools import islice

import numpy as np

from qkernel.kernels.mitigation.cancellation import plain_samples
from qkernel.kernels.mitigation.folding import extrapolate
from qkernel.kernels.mitigation.readings import Readings, Taken
from qkernel.kernels.mitigation.settings import HopelessError, Mitigation


def combine(taken: Taken, mitigation: Mitigation, *, is_gram: bool) -> Readings:
    """Values are not clipped to [0, 1], which would bias them."""
    floor = 0.5**taken.n_qubits
    if mitigation.method == "pec":
        return _cancelled(taken.blocks, mitigation.samples)
    if mitigation.method == "zne":
        raws, values, variances = map(np.array, zip(*taken.blocks, strict=True))
        kind = mitigation.extrapolation
        return Readings(raws[0], *extrapolate(mitigation.folds, values, variances, kind, floor))
    block = next(taken.blocks)
    if mitigation.method is None:
        return block
    rescaled = _rescaled(block, *taken.diagonals, floor=floor)
    if is_gram:  # each diagonal entry is divided by itself
        np.fill_diagonal(rescaled.variance, 0)
    return rescaled


def _rescaled(block: Readings, rows: Readings, columns: Readings, *, floor: float) -> Readings:
    """Hubregtsen et al. (2022): k becomes λ(x)λ(y)·k + (1 − λ(x)λ(y))·2⁻ⁿ, and k(x, x) gives λ."""
    signals = rows.value - floor, columns.value - floor
    if min(signal.min() for signal in signals) <= 1e-12:
        raise HopelessError(
            "rescaling needs k(x, x) above 2⁻ⁿ, but noise has left a row no signal; "
            "use more shots, a shallower map or less noise"
        )
    gain = (1 - floor) / np.sqrt(np.outer(*signals))
    signal = gain * (block.value - floor)
    relative = np.add.outer(rows.variance / signals[0] ** 2, columns.variance / signals[1] ** 2)
    return Readings(block.raw, floor + signal, gain**2 * block.variance + signal**2 * relative / 4)


def _cancelled(blocks: Iterator[Readings], count: int) -> Readings:
    """The spread among the samples holds both the shot noise and that of drawing them."""
    n_plain = plain_samples(count)
    plain, drawn = _summed(blocks, n_plain), _summed(blocks, count - n_plain)
    return Readings(plain.raw, plain.value + drawn.value, plain.variance + drawn.variance)


def _summed(blocks: Iterator[Readings], count: int) -> Readings:
    terms = (np.array([raw, value, value**2]) for raw, value, _ in islice(blocks, count))
    raw, total, squares = reduce(np.add, terms)
    return Readings(raw / count, total, np.maximum(count * squares - total**2, 0) / (count - 1))
