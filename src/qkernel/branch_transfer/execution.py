"""Run the protocol: by exact simulation, or on a device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkernel.branch_transfer.collapse import Collapse
from qkernel.branch_transfer.counts import Tallies, Tally
from qkernel.branch_transfer.protocol import BASES, Protocol, basis_angles
from qkernel.checks import check_count
from qkernel.devices.request import Measurement, Request
from qkernel.engines.density import require_noise
from qkernel.engines.outcomes import Outcomes, native_outcomes
from qkernel.errors import InputError
from qkernel.feature_maps.base import natural_parameters, readout_layout
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.noise.source import NoiseSource

if TYPE_CHECKING:
    from qkernel.devices.device import Device

DEFAULT_SHOTS = 20_000


@dataclass(frozen=True)
class Simulation:
    """The protocol, compiled once for every basis and strength of collapse."""

    protocol: Protocol
    circuit: QuantumCircuit
    """As a device would run it."""
    source: NoiseSource | None
    collapse: Collapse | None
    outcomes: Outcomes

    @classmethod
    def of(
        cls,
        protocol: Protocol,
        source: NoiseSource | None = None,
        collapse: Collapse | None = None,
        circuit: QuantumCircuit | None = None,
    ) -> Self:
        """`circuit` is the transpiled protocol, if there is one already."""
        if circuit is None:
            circuit = request(protocol).transpile(source) if source else protocol.circuit()
        angle = Parameter("collapse")
        simulated = collapse.inserted(circuit, protocol, angle) if collapse else circuit
        outcomes = native_outcomes(simulated, source, [*natural_parameters(circuit), angle])
        return cls(protocol, circuit, source, collapse, outcomes)

    def expected(
        self, bases: Sequence[str] = BASES, *, gamma: float = 0.0, shots: int | None = None
    ) -> Tallies:
        """Exact probabilities. `shots` only sets the standard errors that they will give."""
        if gamma and self.collapse is None:
            raise InputError("gamma is the strength of a collapse; give the simulation one")
        angle = self.collapse.angle(gamma) if self.collapse else 0
        values = np.column_stack([basis_angles(bases), np.full(len(bases), angle)])
        misread = self.source.misread(readout_layout(self.circuit)) if self.source else None
        return {
            basis: Tally(self.protocol.witness_qubits, row / row.sum(), shots, misread)
            for basis, row in zip(bases, self.outcomes.probabilities(values), strict=True)
        }

    def sampled(
        self, bases: Sequence[str] = BASES, *, shots: int = DEFAULT_SHOTS, seed: int | None = None
    ) -> Tallies:
        tallies = self.expected(bases, shots=check_count("shots", shots))
        streams = dict(zip(BASES, np.random.default_rng(seed).spawn(len(BASES)), strict=True))
        return {
            basis: replace(t, frequencies=streams[basis].multinomial(shots, t.frequencies) / shots)
            for basis, t in tallies.items()
        }


def simulate(
    protocol: Protocol,
    noise: "Noise | None" = None,
    collapse: Collapse | None = None,
) -> Simulation:
    """`noise` is what `FidelityKernel` takes."""
    source = None if noise is None else resolve_noise(noise)
    simulation = Simulation.of(protocol, source, collapse)
    if source:
        require_noise([simulation.circuit], readout_layout(simulation.circuit), source)
    return simulation


def request(protocol: Protocol, bases: Sequence[str] = BASES) -> Request:
    return Request.of(protocol.circuit(), basis_angles(bases))


def measure(
    protocol: Protocol,
    device: "Device",
    bases: Sequence[str] = BASES,
    *,
    shots: int = DEFAULT_SHOTS,
    seed: int | None = None,
) -> Tallies:
    """All bases in one job. `seed` is for a simulator's shots."""
    (measurement,) = device.measure([request(protocol, bases)], shots, seed)
    return tallies_of(measurement, protocol, bases)


def tallies_of(measurement: Measurement, protocol: Protocol, bases: Sequence[str]) -> Tallies:
    frequencies, shots = measurement.frequencies(), measurement.bits.num_shots
    origins = [measurement.origins[number] for number in measurement.origin_of]
    return {
        basis: Tally(protocol.witness_qubits, row, shots, origin.misread(), origin.job_id)
        for basis, row, origin in zip(bases, frequencies, origins, strict=True)
    }
