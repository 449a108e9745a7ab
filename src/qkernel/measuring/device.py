"""Experiments on a `Device`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray
from sklearn.utils import gen_batches

from qkernel.devices.request import Measurement, Request
from qkernel.engines.resources import require_free
from qkernel.measuring.experiment import (
    Experiment,
    Reader,
    Readings,
    Variant,
    bit_correlations,
    least_variance,
    shot_variance,
)
from qkernel.measuring.functions import BitFunction
from qkernel.measuring.templates import (
    added_parameters,
    along_axes,
    along_axis,
    native_circuit,
)
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash

if TYPE_CHECKING:
    from qkernel.devices.device import Device

DEFAULT_SHOTS = 1024
_BYTES_PER_PAIR = 100
_SHOTS_SCORED_AT_ONCE = 2**20


@dataclass
class DeviceExecutor:
    """Runs one call's experiments, in as few jobs as the device allows."""

    device: "Device"
    shots: int
    """Per circuit."""
    seed: int
    measurements: list[Measurement] = field(default_factory=list)

    @property
    def source(self) -> NoiseSource:
        return self.device.connect().noise_source()

    def read(self, experiments: Sequence[Experiment]) -> list[Reader]:
        self.measurements = self.device.measure(requests_for(experiments), self.shots, self.seed)
        return list(map(_reader, experiments, self.measurements))

    def provenance(self) -> dict[str, Any]:
        first, *further = self.measurements
        return {"engine": "device", "noise": None, **first.describe(*further)}


def requests_for(experiments: Sequence[Experiment]) -> list[Request]:
    """For experiments on one circuit and the same rows. Entries that recur are measured once."""
    plain = _plain_request(experiments[0])
    requests = []
    for experiment in experiments:
        request = plain
        if experiment.is_diagonal:
            each_twice = np.arange(len(plain.rows)).repeat(2).reshape(-1, 2)
            request = replace(plain, picks=each_twice)
        if experiment.variant:
            request = _varied(request, experiment.variant)
        requests.append(request)
    return requests


def entry_numbers(experiment: Experiment) -> np.ndarray:
    """Where each reading is in the experiment's request; along the axes, each row and axis."""
    n_rows = len(experiment.X)
    if not experiment.template.is_paired:
        return np.arange(n_rows * len(experiment.turns)).reshape(n_rows, -1)
    if experiment.is_diagonal:
        return np.arange(n_rows)
    if experiment.Y is not None:
        return np.arange(n_rows * len(experiment.Y)).reshape(n_rows, -1)
    i, j = np.triu_indices(n_rows)
    numbers = np.empty((n_rows, n_rows), int)
    numbers[i, j] = numbers[j, i] = np.arange(len(i))
    return numbers


def _plain_request(experiment: Experiment) -> Request:
    """A block's entries in row order, a Gram matrix's with i ≤ j, or each row's turns."""
    template = experiment.template
    transpile = partial(native_circuit, template)
    rows, columns = experiment.values
    logical = template.logical()
    if not template.is_paired:
        turned = along_axis(logical, template.has_own_axes)
        request = Request.of(turned, along_axes(rows, experiment.turns))
        return replace(request, transpile=transpile)
    count = len(rows) * (len(rows) + 1) // 2 if columns is None else len(rows) * len(columns)
    way_out = "use fewer rows, or `n_landmarks`"
    require_free(_BYTES_PER_PAIR * count, f"listing {count:,} circuits", way_out)
    if columns is None:
        picks = np.transpose(np.triu_indices(len(rows)))
    else:
        picks = np.indices((len(rows), len(columns))).reshape(2, -1).T + np.array([0, len(rows)])
        rows = np.vstack([rows, columns])
    return Request(content_hash("fidelity", template.key), transpile, rows, picks, logical=logical)


def _varied(plain: Request, variant: Variant) -> Request:
    key = content_hash(plain.key, *variant.name)
    if variant.draw is None:
        return replace(plain, key=key, variant_of=(plain.key, variant.edit))
    draw_for = variant.draw

    def drawn_circuit(source: NoiseSource) -> QuantumCircuit:
        native = plain.transpile(source)
        draw = draw_for(source)
        circuit = variant.edit(native, source)
        added = added_parameters(native, circuit)
        circuit.assign_parameters(dict(zip(added, draw.values, strict=True)), inplace=True)
        # The journal keeps these with the circuit, so they stay true after a recalibration.
        circuit.metadata = {"flips": np.asarray(draw.flips).tolist(), "weight": draw.weight}
        return circuit

    # A draw undoes the noise of one place, and would be wrong for any other.
    return replace(plain.unpacked(), key=content_hash(key, variant.number), transpile=drawn_circuit)


def _reader(experiment: Experiment, measurement: Measurement) -> Reader:
    scored = cache(partial(_entry_readings, experiment, measurement))

    def read(band: slice) -> Readings:
        numbers = entry_numbers(experiment)[band]
        if experiment.is_gram:
            numbers = numbers[:, band.start :]
        parts = scored()[:, numbers]
        if experiment.template.is_paired:
            return Readings(*parts[..., 0])
        readings = Readings(*parts.swapaxes(2, 3))
        if experiment.template.has_own_axes:
            return readings
        return readings._replace(correlations=_correlations(measurement.bits)[numbers])

    return read


def _correlations(bits: BitArray) -> np.ndarray:
    coincidences = []
    for shots in bits.array:
        ones = np.unpackbits(shots[:, ::-1], axis=1, count=bits.num_bits, bitorder="little")
        ones = ones.astype(float)
        coincidences.append(ones.T @ ones / bits.num_shots)
    return bit_correlations(np.array(coincidences))


def _entry_readings(experiment: Experiment, measurement: Measurement) -> np.ndarray:
    """The fields of `Readings`, (4, entries, functions), by each job's calibration."""
    bits = measurement.bits
    readings = np.empty((4, len(bits.array), len(experiment.functions(bits.num_bits))))
    for number, origin in enumerate(measurement.origins):
        drawn = origin.circuit.metadata
        flips = np.array(drawn["flips"]) if "flips" in drawn else None
        weight = drawn.get("weight", 1)
        misreads = [np.zeros((bits.num_bits, 2))]  # without a correction, all slots score alike
        if experiment.correction:
            misreads = [origin.misread(slot) for slot in range(len(origin.slots))]
        by_slot = [experiment.scored(misread, flips) for misread in misreads]
        entries = np.flatnonzero(measurement.origin_of == number)
        for batch in gen_batches(len(entries), max(1, _SHOTS_SCORED_AT_ONCE // bits.num_shots)):
            shots = bits.array[entries[batch]]
            for place, functions in enumerate(zip(*by_slot, strict=True)):
                raw, mean, variance, doubt, _ = _moments(shots, functions)
                parts = raw, weight * mean, weight**2 * variance, weight**2 * doubt
                readings[:, entries[batch], place] = parts
    return readings


def _moments(shots: np.ndarray, by_slot: Sequence[tuple[BitFunction, BitFunction]]) -> Readings:
    """Of one function over (entries, shots, bytes), as it is and as each slot scores it."""
    n_shots = shots.shape[1]
    n_slots = len(by_slot)
    scores = np.empty(shots.shape[:2])
    for slot, (_, scored) in enumerate(by_slot):
        scores[:, slot::n_slots] = scored.of_shots(shots[:, slot::n_slots])
    plain, scored = by_slot[0]
    mean = scores.mean(axis=1)
    raw = mean if scored is plain else plain.of_shots(shots).mean(axis=1)
    mean_square = np.einsum("es,es->e", scores, scores) / n_shots
    doubt = np.mean([least_variance(scored, n_shots) for _, scored in by_slot])
    variance = shot_variance(plain, mean, mean_square, n_shots)
    return Readings(raw, mean, variance, np.full_like(mean, doubt))
