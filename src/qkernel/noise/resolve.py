"""What the `noise` argument accepts."""

from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from qiskit.providers import BackendV2

from qkernel.errors import InputError
from qkernel.noise.backends import backend_source, fake_backend
from qkernel.noise.channels import calibrated_gate_noise, zero_effect
from qkernel.noise.profile import NoiseProfile
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

Noise: TypeAlias = "NoiseProfile | NoiseModel | BackendV2 | NoiseSource | str"


def resolve_noise(noise: Noise) -> NoiseSource:
    if isinstance(noise, NoiseSource):
        return noise
    if isinstance(noise, str):
        return _named_source(noise.lower())
    if isinstance(noise, NoiseProfile):
        return _profile_source(noise)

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

    return NoiseSource(
        description={"kind": "profile", **profile.to_dict()},
        key=content_hash(profile),
        transpiler_options=lambda circuit: options,
        gate_noise=gate_noise,
        zero_effect=lambda qubit: zero_effect(1 - profile.readout_error, profile.readout_error),
    )
