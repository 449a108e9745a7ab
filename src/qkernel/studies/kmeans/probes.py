"""Two measurements of single passes, which whole runs would hide."""

from itertools import product
from typing import Any

import numpy as np
from scipy.stats import binom

from qkernel.datasets.clusters import arcs
from qkernel.devices.device import Device
from qkernel.kmeans.descent import nearest
from qkernel.kmeans.measured import DeviceMeter
from qkernel.kmeans.methods import METHODS, Method
from qkernel.kmeans.simulated import SimulatedMeter
from qkernel.studies.kmeans.algorithms import on_circle, unit_vectors

WIDTHS = (2, 4, 8, 16)
MARGINS = (2, 5, 10, 45)
_AER_SHOTS = 256
_DRAWS = 20_000


def packed_passes(seed: int) -> list[dict[str, Any]]:
    """One pass over the 40 arcs on Aer. Pure shot noise has an error of about 1."""
    units = unit_vectors(arcs().X)
    centroids = on_circle(np.radians([10, 250]))
    exact = 1 - units @ centroids.T
    variance = np.sum(exact * (2 - exact)) / _AER_SHOTS
    rng = np.random.default_rng(seed)
    records = []
    with Device("aer") as device:
        for name, width in product(METHODS, WIDTHS):
            method = Method.choose(name, 2)
            meter = DeviceMeter(device, method, width, _AER_SHOTS)
            squares = np.sum((meter(units, centroids, rng) - exact) ** 2)
            circuits = sum(job["entries"] for job in meter.passes[0]["jobs"])
            error = float(np.sqrt(squares / variance))
            records.append({"method": name, "qubits": width, "circuits": circuits, "error": error})
    return records


def flips(shots: int, margin: float, seed: int) -> dict[str, float]:
    """How often a row goes to the wrong one of two opposite centroids, when it is `margin`
    degrees from their boundary."""
    rng = np.random.default_rng([seed, shots])
    rows = on_circle(np.full(_DRAWS, np.radians(90 - margin)))
    meter = SimulatedMeter(Method.choose("auto", 2), shots)
    distances = meter(rows, on_circle(np.array([0, np.pi])), rng)
    # The right centroid's ones and the wrong one's zeros are one binomial; a tie counts half.
    against = binom(2 * shots, (1 - np.sin(np.radians(margin))) / 2)
    return {
        "shots": shots,
        "margin": margin,
        "measured": float(nearest(distances, rng).mean()),
        "expected": float(against.sf(shots) + against.pmf(shots) / 2),
    }
