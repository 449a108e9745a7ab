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
from qkernel.engines.engine import RowEngine
from qkernel.engines.table import native_outcomes
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import natural_parameters, readout_layout
from qkernel.noise.insertion import require_noise
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.noise.source import NoiseSource

if TYPE_CHECKING:
    from qkernel.devices.device import Device

DEFAULT_SHOTS = 20_000


@dataclass(frozen=True)
class Simulation:
    """The protocol, compiled once for every basis and strength of collapse; see `simulate`.

    Attributes:
        protocol: What is simulated.
        circuit: As a device would run it.
        source: The noise, if any.
        collapse: The channel whose strength `expected` takes, if any.
        outcomes: The engine that gives the chance of every outcome.

    >>> list(simulate(Protocol()).sampled(["x", "y"], shots=100, seed=0))
    ['x', 'y']
    """

    protocol: Protocol
    circuit: QuantumCircuit
    source: NoiseSource | None
    collapse: Collapse | None
    outcomes: RowEngine

    @classmethod
    def of(
        cls,
        protocol: Protocol,
        source: NoiseSource | None = None,
        collapse: Collapse | None = None,
        circuit: QuantumCircuit | None = None,
    ) -> Self:
        """As `simulate`, from resolved noise. `circuit` spares transpiling the protocol again."""
        if circuit is None:
            circuit = request(protocol).transpile(source) if source else protocol.circuit()
        angle = Parameter("collapse")
        simulated = collapse.inserted(circuit, protocol, angle) if collapse else circuit
        outcomes = native_outcomes(simulated, source, [*natural_parameters(circuit), angle])
        return cls(protocol, circuit, source, collapse, outcomes)

    def expected(
        self, bases: Sequence[str] = BASES, *, gamma: float = 0.0, shots: int | None = None
    ) -> Tallies:
        """The exact probability of each outcome.

        Args:
            bases: Any of "rp_z", "x", "y" and "xy".
            gamma: The strength of the collapse, from 0 to 1.
            shots: Only sets the standard errors that `witnesses` will give.

        Returns:
            A `Tally` for each basis.

        >>> tally = simulate(Protocol()).expected(["rp_z"])["rp_z"]
        >>> tally.qubits, np.flatnonzero(tally.frequencies > 0.4).tolist()
        (('Q', 'R', 'F', 'P'), [7, 8])
        """
        if shots is not None:
            check_count("shots", shots)
        if gamma and self.collapse is None:
            raise InputError("gamma is the strength of a collapse; give the simulation one")
        angle = self.collapse.angle(gamma) if self.collapse else 0
        values = np.column_stack([basis_angles(bases), np.full(len(bases), angle)])
        misread = self.source.misread(readout_layout(self.circuit)) if self.source else None
        return {
            basis: Tally(
                self.protocol.witness_qubits, row / row.sum(), shots, misread, is_exact=True
            )
            for basis, row in zip(bases, self.outcomes.probabilities(values), strict=True)
        }

    def sampled(
        self, bases: Sequence[str] = BASES, *, shots: int = DEFAULT_SHOTS, seed: int | None = None
    ) -> Tallies:
        """Multinomial draws from the exact probabilities, without collapse.

        Args:
            bases: Any of "rp_z", "x", "y" and "xy".
            shots: For each basis.
            seed: A basis gets the same shots from it whichever others are asked for.

        Returns:
            A `Tally` for each basis.

        >>> simulate(Protocol()).sampled(["x"], shots=100, seed=0)["x"].shots
        100
        """
        if seed is not None:
            check_count("seed", seed, least=0, most=np.inf)
        tallies = self.expected(bases, shots=check_count("shots", shots))
        streams = np.random.default_rng(seed).spawn(len(BASES))
        for basis, tally in tallies.items():
            counts = streams[BASES.index(basis)].multinomial(shots, tally.frequencies)
            tallies[basis] = replace(tally, frequencies=counts / shots, is_exact=False)
        return tallies


def simulate(
    protocol: Protocol, noise: "Noise | None" = None, collapse: Collapse | None = None
) -> Simulation:
    """Compile the protocol for exact simulation. Nothing is submitted anywhere.

    Args:
        protocol: What to run.
        noise: What `FidelityKernel` takes: a profile, a backend, an Aer model, or a name.
        collapse: A channel to put in, whose strength is given to `expected`.

    Returns:
        A simulation, with `expected` for probabilities and `sampled` for shots.

    >>> from qkernel.branch_transfer import witnesses
    >>> found = witnesses(simulate(Protocol(phase=0.5)).expected())
    >>> round(found["W_X"].value, 4), round(found["phase"].value, 4)  # cos φ, and φ
    (0.8776, 0.5)
    """
    source = None if noise is None else resolve_noise(noise)
    simulation = Simulation.of(protocol, source, collapse)
    if source:
        require_noise(simulation.circuit, source)
    return simulation


def request(protocol: Protocol, bases: Sequence[str] = BASES) -> Request:
    """The protocol is a benchmark of one place on the chip."""
    return Request.of(protocol.circuit(), basis_angles(bases)).unpacked()


def measure(
    protocol: Protocol,
    device: "Device",
    bases: Sequence[str] = BASES,
    *,
    shots: int = DEFAULT_SHOTS,
    seed: int | None = None,
) -> Tallies:
    """Run the protocol on a device, with all bases in one job.

    Args:
        protocol: What to run.
        device: Where. Its budget and its journal apply.
        bases: Any of "rp_z", "x", "y" and "xy".
        shots: For each basis.
        seed: For a simulator's shots.

    Returns:
        A `Tally` for each basis, with the job's id and the readout calibration.

    >>> from qkernel import Device
    >>> from qkernel.branch_transfer import witnesses
    >>> witnesses(measure(Protocol(), Device("aer"), ["y"], shots=64, seed=0))["W_Y"].value
    -1.0
    """
    (measurement,) = device.measure([request(protocol, bases)], shots, seed)
    return tallies_of(measurement, protocol, bases)


def tallies_of(measurement: Measurement, protocol: Protocol, bases: Sequence[str]) -> Tallies:
    shots = measurement.bits.num_shots
    origins = [measurement.origins[number] for number in measurement.origin_of]
    return {
        basis: Tally(protocol.witness_qubits, row, shots, origin.misread(), origin.job_id)
        for basis, row, origin in zip(bases, measurement.frequencies(), origins, strict=True)
    }
