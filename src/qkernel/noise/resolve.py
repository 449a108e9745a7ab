"""What the `noise` argument accepts."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from qiskit.providers import BackendV2

from qkernel.chips import fake_backend
from qkernel.errors import InputError
from qkernel.noise.adjusted import KIND, AdjustedNoise
from qkernel.noise.backends import backend_source
from qkernel.noise.channels import calibrated_gate_noise, relaxation_ptm, zero_effect
from qkernel.noise.profile import NoiseProfile
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash, read_json

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

Noise: TypeAlias = "NoiseProfile | AdjustedNoise | NoiseModel | BackendV2 | NoiseSource | str"


def resolve_noise(noise: Noise) -> NoiseSource:
    if isinstance(noise, NoiseSource):
        return noise
    if isinstance(noise, str):
        return _named_source(noise.lower())
    if isinstance(noise, NoiseProfile):
        return _profile_source(noise)
    if isinstance(noise, AdjustedNoise):
        return noise.applied_to(resolve_noise(noise.start))

    from qiskit_aer import AerSimulator
    from qiskit_aer.noise import NoiseModel

    from qkernel.noise.aer import model_source, simulator_source

    if isinstance(noise, NoiseModel):
        return model_source(noise)
    if isinstance(noise, AerSimulator):
        return simulator_source(noise)
    if isinstance(noise, BackendV2):
        return backend_source(noise)
    raise InputError(
        "noise must be a NoiseProfile, an Aer NoiseModel, a Qiskit backend, or a name such as "
        f"'brisbane' or 'fake_fez'; got {noise!r}"
    )


def load_noise(path: str | Path) -> NoiseProfile | AdjustedNoise:
    """From a JSON file of either kind."""
    is_adjusted = read_json(Path(path)).get("kind") == KIND
    return AdjustedNoise.from_json(path) if is_adjusted else NoiseProfile.from_json(path)


@cache
def _named_source(name: str) -> NoiseSource:
    if name == "brisbane":
        return _profile_source(NoiseProfile.brisbane())
    return backend_source(fake_backend(name))


def _profile_source(profile: NoiseProfile) -> NoiseSource:
    lifetimes_ns = [(1e3 * profile.t1_us, 1e3 * profile.t2_us)]
    one_qubit = (profile.one_qubit_error, profile.one_qubit_time_ns)
    calibration = {
        "sx": one_qubit,
        "x": one_qubit,
        profile.two_qubit_gate: (profile.two_qubit_error, profile.two_qubit_time_ns),
    }
    options: dict[str, Any] = {"basis_gates": ["rz", *calibration]}

    def gate_noise(name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
        if name not in calibration:
            return None
        return calibrated_gate_noise(*calibration[name], lifetimes_ns * len(qubits))

    def duration(name: str, qubits: tuple[int, ...]) -> float:
        return 1e-9 * calibration[name][1] if name in calibration else 0.0

    as_one = profile.readout_error - profile.readout_asymmetry
    as_zero = profile.readout_error + profile.readout_asymmetry
    return NoiseSource(
        description={"kind": "profile", **profile.to_dict()},
        key=content_hash(profile),
        transpiler_options=lambda circuit: options,
        gate_noise=gate_noise,
        zero_effect=lambda qubit: zero_effect(1 - as_one, as_zero),
        duration=duration if profile.idle_relaxation else None,
        idle_noise=lambda qubit, seconds: relaxation_ptm(1e9 * seconds, *lifetimes_ns[0]),
    )
