"""Get counts for the protocol, set them against exact simulations, and store it all."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from qiskit import QuantumCircuit, qasm3

from qkernel.branch_transfer import Collapse, Protocol, Simulation, gamma_bound
from qkernel.branch_transfer.counts import Counts, Tallies, Tally
from qkernel.branch_transfer.execution import DEFAULT_SHOTS, request, tallies_of
from qkernel.branch_transfer.protocol import BASES, basis_angles
from qkernel.branch_transfer.witnesses import NAMES, witnesses
from qkernel.devices.cost import Cost
from qkernel.devices.request import Measurement, Request, describe_run
from qkernel.errors import InputError
from qkernel.feature_maps.circuits import placed_instructions, readout_layout
from qkernel.measuring.forecast import LIKELY_STRENGTH
from qkernel.noise.channels import average_infidelity
from qkernel.noise.halves import OPTIMIZATION_LEVEL
from qkernel.noise.insertion import require_noise
from qkernel.noise.resolve import Noise, resolve_noise
from qkernel.noise.source import NoiseSource, describe_noise
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.study import Findings, reserved, store_findings
from qkernel.storage import Content, content_hash
from qkernel.studies.branch_transfer import sweeps
from qkernel.studies.branch_transfer.report import write_report

if TYPE_CHECKING:
    from qkernel.devices.device import Device

STUDY = "branch-transfer"
_DEFAULT_DISTANCE = 6


@dataclass(frozen=True, kw_only=True)
class Settings:
    protocol: Protocol = field(default_factory=Protocol)
    bases: tuple[str, ...] = BASES
    shots: int | None = DEFAULT_SHOTS
    noise: "Noise | None" = None
    """What is simulated; with a device, its own calibration if unset."""
    optimization_level: int = OPTIMIZATION_LEVEL
    layout: tuple[int, ...] | None = None
    device: "Device | None" = None
    counts: Counts | None = None
    """Analyse these, in place of running the protocol."""
    collapse: Collapse = field(default_factory=Collapse)
    gamma_sweep: bool = False
    scaling: bool = False
    """Repeat for each distance up to the protocol's, or up to 6 if that is 1."""
    seed: int = 42

    def __post_init__(self) -> None:
        if self.counts:
            if self.device:
                raise InputError("stored counts are only analysed; leave out the backend")
            tallies = self.counts.tallies
            object.__setattr__(self, "protocol", self.counts.protocol)
            object.__setattr__(self, "bases", tuple(tallies))
            object.__setattr__(self, "shots", min(t.shots or 0 for t in tallies.values()))

    @property
    def scaled_protocols(self) -> list[Protocol]:
        if not self.scaling:
            return []
        widest = len(self.protocol.differing)
        distances = range(1, (widest if widest > 1 else _DEFAULT_DISTANCE) + 1)
        return [replace(self.protocol, friend_qubits=d, distance=None) for d in distances]


def run(settings: Settings, folders: OutputFolders) -> dict[str, Any]:
    """Store the bundle, and return its summary."""
    from qkernel.studies.branch_transfer.plots import draw_plots  # a dry run needs no matplotlib

    # Whatever cannot be simulated is refused here, before a device is paid.
    settings.collapse.places(settings.protocol)
    if settings.device:
        settings.device.connect()
    source = _noise_source(settings)
    ideal = Simulation.of(settings.protocol).expected(settings.bases)
    model = Simulation.of(settings.protocol, source)
    if settings.noise is not None and source:
        require_noise(model.circuit, source)
    scaling_noise = source or _noise_source(replace(settings, noise="brisbane"))
    scaling = sweeps.scaling(settings.scaled_protocols, scaling_noise, settings.bases)
    if settings.device and settings.shots:
        settings.device.cost(_requests(settings), settings.shots).require_within_budget()

    with reserved(folders):
        measurements = []
        circuit = model.circuit
        if settings.device:
            shots = settings.shots or 0
            measurements = settings.device.measure(_requests(settings), shots, settings.seed)
            circuit = measurements[0].origins[0].circuit
        if measurements and settings.noise is None:  # a resumed job may have another layout
            model = Simulation.of(settings.protocol, source, circuit=circuit)
        kind, counts = _counts(settings, model, measurements)
        summary = _summary(settings, kind, counts, ideal, model, circuit)
        files = _files(settings, counts, model, circuit)
        if measurements:
            files["device.json"] = measurements[0].describe()
        for scaled, measurement in zip(settings.scaled_protocols, measurements[1:], strict=False):
            more = _measured_counts(measurement, scaled, settings.bases)
            scaling.append(sweeps.measured_scaling(more, measurement.origins[0].circuit))
            files[f"counts_distance_{scaled.friend_qubits}.json"] = more.to_dict()
        if scaling_noise and scaling:
            described = describe_noise(scaling_noise.description)
            summary["scaling"] = {"noise": described, "rows": scaling}
        job_ids = [origin.job_id for one in measurements for origin in one.origins]
        findings = Findings(
            summary=summary,
            report=write_report(summary),
            files=files | sweeps.tables(summary),
            plots=draw_plots(summary, settings.protocol, counts.tallies, ideal),
            job_ids=list(dict.fromkeys(job_ids or summary["job_ids"])),
        )
        shared = {name: summary[name] for name in ("protocol", "shots", "kind", "noise")}
        shared["optimization_level"] = settings.optimization_level
        data_hash = content_hash(*(tally.frequencies for tally in counts.tallies.values()))
        store_findings(folders, Manifest(STUDY, shared, settings.seed, data_hash), findings)
    return summary


def dry_run(settings: Settings) -> tuple[Cost, dict[str, Any], dict[str, Any]]:
    """What the device would cost, and what its calibration predicts: at best, and tripled."""
    if settings.device is None or settings.shots is None:
        raise InputError("a dry run needs a device and a number of shots")
    model = Simulation.of(settings.protocol, settings.device.noise_source())
    predicted = model.expected(settings.bases, shots=settings.shots)
    cost = settings.device.cost(_requests(settings), settings.shots)
    return cost, _witnesses(predicted), _with_tripled_errors(model, settings.bases)


def _with_tripled_errors(model: Simulation, bases: Sequence[str]) -> dict[str, Any]:
    """A device's calibration gives only the best case."""
    source = model.source
    if source is None or not source.is_calibration:
        return {}
    tripled = Simulation.of(model.protocol, source.scaled(LIKELY_STRENGTH), circuit=model.circuit)
    return _witnesses(tripled.expected(bases))


def _noise_source(settings: Settings) -> NoiseSource | None:
    if settings.noise is None:
        return settings.device.noise_source() if settings.device else None
    return resolve_noise(settings.noise).with_transpiler(
        settings.optimization_level, settings.layout
    )


def _requests(settings: Settings) -> list[Request]:
    return [request(p, settings.bases) for p in [settings.protocol, *settings.scaled_protocols]]


def _measured_counts(measurement: Measurement, protocol: Protocol, bases: Sequence[str]) -> Counts:
    tallies = tallies_of(measurement, protocol, bases)
    return Counts(protocol, tallies, describe_run(measurement.describe()))


def _counts(
    settings: Settings, model: Simulation, measurements: list[Measurement]
) -> tuple[str, Counts]:
    """What kind of result this is, and the result."""
    if settings.counts:
        return "stored", settings.counts
    if measurements:
        kind = "hardware" if measurements[0].is_hardware else "device"
        return kind, _measured_counts(measurements[0], settings.protocol, settings.bases)
    if settings.shots:
        tallies = model.sampled(settings.bases, shots=settings.shots, seed=settings.seed)
    else:
        tallies = model.expected(settings.bases)
    noise = f"with {describe_noise(model.source.description)}" if model.source else "without noise"
    return "simulated", Counts(settings.protocol, tallies, f"Simulated {noise}")


def _summary(
    settings: Settings,
    kind: str,
    counts: Counts,
    ideal: Tallies,
    model: Simulation,
    circuit: QuantumCircuit,
) -> dict[str, Any]:
    tallies = counts.tallies
    bound = gamma_bound(counts, settings.collapse)
    collapse: dict[str, Any] = {"channel": str(settings.collapse), "bound": bound and asdict(bound)}
    if settings.gamma_sweep:
        collapse |= sweeps.collapse(model, settings.collapse, settings.bases, settings.shots)
    can_correct = all(map(_is_correctable, tallies.values()))
    return {
        **dict.fromkeys(NAMES),
        **_witnesses(tallies),
        "kind": kind,
        "source": counts.source,
        "protocol": asdict(settings.protocol),
        "shots": {basis: tally.shots for basis, tally in tallies.items()},
        "job_ids": list(dict.fromkeys(t.job_id for t in tallies.values() if t.job_id)),
        "readout_corrected": _witnesses(tallies, corrected=True) if can_correct else None,
        "ideal": _witnesses(ideal),
        "noisy": model.source and _witnesses(model.expected(settings.bases)),
        "tripled": _with_tripled_errors(model, settings.bases),
        "noise": model.source and model.source.description,
        "circuit": None if settings.counts else sweeps.circuit_size(circuit),
        "collapse": collapse,
    }


def _witnesses(tallies: Tallies, *, corrected: bool = False) -> dict[str, dict[str, float]]:
    return {name: asdict(found) for name, found in witnesses(tallies, corrected=corrected).items()}


def _is_correctable(tally: Tally) -> bool:
    """Whether there is a calibrated readout error, and it leaves something to recover."""
    return tally.misread is not None and bool(0 < tally.misread.sum(axis=1).max() < 1)


def _files(
    settings: Settings, counts: Counts, model: Simulation, transpiled: QuantumCircuit
) -> dict[str, Content]:
    circuits = {"circuit": settings.protocol.circuit()}
    files: dict[str, Content] = {}
    if model.source:
        circuits["transpiled"] = transpiled
        files["noise.json"] = _noise_record(model.circuit, model.source)
    for stem, circuit in circuits.items():
        for basis, angles in zip(settings.bases, basis_angles(settings.bases), strict=True):
            files[f"{stem}_{basis}.qasm"] = qasm3.dumps(circuit.assign_parameters(angles))
    if settings.shots:
        files["counts.json"] = counts.to_dict()
    return files


def _noise_record(circuit: QuantumCircuit, source: NoiseSource) -> dict[str, Any]:
    layout = readout_layout(circuit)
    gates = []
    for name, qubits in sorted(set(placed_instructions(circuit))):
        noise = None if name == "measure" else source.gate_noise(name, qubits)
        if noise is not None:
            gates.append({"name": name, "qubits": qubits, "error": average_infidelity(noise)})
    misread = source.misread(layout).tolist()
    return source.description | {"layout": layout, "misread": misread, "gates": gates}
