"""How far a device's calibration can be trusted: its forecast, and one with larger errors."""

import math
from typing import Any

import numpy as np
from sklearn.base import clone

from qkernel.errors import InputError
from qkernel.kernels.base import QuantumKernel
from qkernel.measuring.forecast import LIKELY_STRENGTH
from qkernel.noise.resolve import resolve_noise
from qkernel.studies.noise_impact.results import TITLES

_ROWS = 24
_MOST_SECONDS = 5


def forecast(kernel: QuantumKernel) -> dict[str, Any] | None:
    """For a fitted kernel on a device or under a device's calibration, if it is quick to make."""
    if kernel.device is not None:
        source = kernel.device.noise_source()
    elif kernel.noise is not None:
        source = resolve_noise(kernel.noise)
    else:
        return None
    if not source.is_calibration:
        return None
    rows = kernel.X_fit_[:: math.ceil(len(kernel.X_fit_) / _ROWS)]
    plain = clone(kernel).set_params(device=None, shots=None, mitigation=None, engine="auto")
    plain.set_params(bandwidth=kernel.bandwidth_, noise=source)
    try:
        if len(rows) * plain.simulation_cost(rows.shape[1]).row_seconds > _MOST_SECONDS:
            return None
    except (InputError, MemoryError):  # a device runs circuits that cannot be simulated
        return None
    exact = plain.set_params(noise=None)(rows)
    figures: dict[str, Any] = {"rows": len(rows)}
    for name, strength in [("best_case", 1), ("tripled", LIKELY_STRENGTH)]:
        noisy = plain.set_params(noise=source.scaled(strength))(rows)
        figures[name] = {
            "rms_difference": float(np.sqrt(np.mean((noisy - exact) ** 2))),
            "mean_diagonal": float(noisy.diagonal().mean()),
        }
    return figures


def forecast_lines(models: dict[str, Any]) -> list[str]:
    """One sentence for each mode that has a forecast."""
    lines = []
    for mode, metrics in models.items():
        if figures := metrics.get("forecast"):
            best = figures["best_case"]
            tripled = figures["tripled"]
            lines.append(
                f"{TITLES[mode]}: at best, the calibration forecasts an RMS error of "
                f"{best['rms_difference']:.3f} and a k(x, x) of {best['mean_diagonal']:.3f}; with "
                f"errors three times as large, {tripled['rms_difference']:.3f} and "
                f"{tripled['mean_diagonal']:.3f} (on {figures['rows']} training rows, without "
                "shots or mitigation)"
            )
    return lines
