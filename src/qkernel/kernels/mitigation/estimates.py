"""A mitigated kernel matrix, simulated or measured."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from qkernel.feature_maps import FeatureMap
from qkernel.kernels.estimate import KernelEstimate
from qkernel.kernels.measured import entry_numbers
from qkernel.kernels.mitigation.combine import combine
from qkernel.kernels.mitigation.measured import mitigation_requests, taken_from
from qkernel.kernels.mitigation.readings import Setup, Taken, samples_of
from qkernel.kernels.mitigation.settings import Mitigation
from qkernel.kernels.mitigation.simulated import Simulator

if TYPE_CHECKING:
    from qkernel.devices.device import Device


def sampling_overhead(setup: Setup, mitigation: Mitigation, pec_seed: int) -> float | None:
    """That of PEC, which is refused here if it is hopeless."""
    if mitigation.method != "pec":
        return None
    return samples_of(setup, mitigation.samples, pec_seed).overhead


def simulate_mitigated(
    simulator: Simulator,
    X: np.ndarray,
    Y: np.ndarray | None,
    pec_seed: int,
    provenance: dict[str, Any],
) -> KernelEstimate:
    mitigation = simulator.mitigation
    provenance |= _announced(simulator.setup, mitigation, pec_seed)
    provenance["seed"] = simulator.shots and simulator.seed
    return _estimate(simulator.take(X, Y, pec_seed), mitigation, Y, simulator.shots, provenance)


def measure_mitigated(
    device: "Device",
    mitigation: Mitigation,
    feature_map: FeatureMap,
    X: np.ndarray,
    Y: np.ndarray | None,
    shots: int,
    seeds: tuple[int, int],
) -> KernelEstimate:
    """`seeds` are those of simulated shots and of PEC's samples."""
    setup = Setup.of(feature_map, X.shape[1], device.connect().noise_source())
    provenance = {"engine": "device", "noise": None, **_announced(setup, mitigation, seeds[1])}
    requests = mitigation_requests(mitigation, feature_map, X, Y, seeds[1])
    main, *further = measurements = device.measure(requests, shots, seeds[0])
    shape = len(X), None if Y is None else len(Y)
    return _estimate(
        taken_from(measurements, mitigation, *shape),
        mitigation,
        Y,
        main.bits.num_shots,
        provenance | main.describe(*further),
        measurement=main,
        entries=entry_numbers(*shape),
        further=further,
    )


def _announced(setup: Setup, mitigation: Mitigation, pec_seed: int) -> dict[str, Any]:
    if (overhead := sampling_overhead(setup, mitigation, pec_seed)) is None:
        return {"mitigation": str(mitigation)}
    return {"mitigation": str(mitigation), "sampling_overhead": overhead}


def _estimate(
    taken: Taken,
    mitigation: Mitigation,
    Y: np.ndarray | None,
    shots: int | None,
    provenance: dict[str, Any],
    **measured: Any,
) -> KernelEstimate:
    raw, values, variance = combine(taken, mitigation, is_gram=Y is None)
    if shots and mitigation.method == "pec":
        shots *= mitigation.samples
    errors = partial(np.sqrt, variance)
    return KernelEstimate(values, raw, shots, provenance, errors=errors, **measured)
