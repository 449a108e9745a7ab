"""Readout correction: score each shot through the inverse of each qubit's confusion matrix."""

import numpy as np

from qkernel.measuring.functions import BitFunction
from qkernel.noise.channels import readout_inverse


def corrected(function: BitFunction, misread: np.ndarray) -> BitFunction:
    """The function whose mean over misread bits is this one's over the true bits."""
    scores = function.scores.copy()
    for bit in np.flatnonzero((scores != 1).any(axis=(0, 2))):  # the others score 1 either way
        scores[:, bit] = scores[:, bit] @ readout_inverse(*misread[bit])
    return function.with_scores(scores)
