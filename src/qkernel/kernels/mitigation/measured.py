"""A mitigation's circuits for a device, and their readings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from qiskit import QuantumCircuit

from qkernel.devices.request import Measurement, Request
from qkernel.feature_maps import FeatureMap
from qkernel.kernels.measured import entry_numbers, pair_request
from qkernel.kernels.mitigation.cancellation import with_signs
from qkernel.kernels.mitigation.folding import folded
from qkernel.kernels.mitigation.readings import (
    Readings,
    Setup,
    Taken,
    bit_scores,
    halves_of,
    samples_of,
)
from qkernel.kernels.mitigation.settings import Mitigation
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash


def mitigation_requests(
    mitigation: Mitigation,
    feature_map: FeatureMap,
    X: np.ndarray,
    Y: np.ndarray | None,
    pec_seed: int,
) -> list[Request]:
    """The first is the plain circuit. Entries that recur among them are measured once."""
    plain, setup = pair_request(feature_map, X, Y), partial(Setup.of, feature_map, X.shape[1])

    def sampled_circuit(number: int, source: NoiseSource) -> QuantumCircuit:
        samples = samples_of(setup(source), mitigation.samples, pec_seed)
        circuit = with_signs(halves_of(setup(source)), samples.signs[number].tolist()).joined()
        # The journal keeps these with the circuit, so they stay true after a recalibration.
        flips, weight = samples.flips[number].tolist(), float(samples.weights[number])
        circuit.metadata = {"flips": flips, "weight": weight}
        return circuit

    if mitigation.method == "zne":
        return [plain] + [
            replace(
                plain,
                key=content_hash(plain.key, "fold", fold),
                variant_of=(plain.key, partial(folded, fold=fold)),
            )
            for fold in mitigation.folds[1:]
        ]
    if mitigation.method == "pec":
        key = content_hash(plain.key, "pec", mitigation.samples, pec_seed)
        return [
            replace(plain, key=content_hash(key, n), transpile=partial(sampled_circuit, n))
            for n in range(mitigation.samples)
        ]
    if mitigation.method == "rescale":
        return [plain, replace(plain, picks=np.arange(len(plain.rows)).repeat(2).reshape(-1, 2))]
    return [plain]


def taken_from(
    measurements: Sequence[Measurement], mitigation: Mitigation, n_rows: int, n_columns: int | None
) -> Taken:
    """From the measurements of `mitigation_requests`."""

    def arranged(measurement: Measurement, *places: np.ndarray | slice) -> list[Readings]:
        readings = _readings(measurement, mitigation)
        return [Readings(*(part[place] for part in readings)) for place in places]

    n_qubits, entries = measurements[0].bits.num_bits, entry_numbers(n_rows, n_columns)
    if mitigation.method != "rescale":
        return Taken(n_qubits, (arranged(m, entries)[0] for m in measurements))
    block, diagonal = measurements
    of_rows, of_columns = slice(n_rows), slice(-(n_columns or n_rows), None)
    return Taken(n_qubits, iter(arranged(block, entries)), arranged(diagonal, of_rows, of_columns))


def _readings(measurement: Measurement, mitigation: Mitigation) -> Readings:
    readings = np.empty((3, len(measurement.origin_of)))
    for number, origin in enumerate(measurement.origins):
        shots = measurement.bits.array[entries := measurement.origin_of == number]
        scores = bit_scores(origin.misread(), corrected=mitigation.readout)
        wanted = np.array(origin.circuit.metadata.get("flips", [0] * len(scores)), int)
        corrected = _shot_scores(shots, scores[np.arange(len(scores)), wanted])
        readings[:, entries] = [
            _shot_scores(shots, np.eye(2)[wanted]).mean(axis=1),
            corrected.mean(axis=1) * origin.circuit.metadata.get("weight", 1),
            corrected.var(axis=1) / shots.shape[1],
        ]
    return Readings(*readings)


def _shot_scores(shots: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each shot's product of `scores[bit, what it read]`, a byte at a time, the lowest last."""
    tables = [reduce(np.kron, scores[low : low + 8][::-1]) for low in range(0, len(scores), 8)]
    return reduce(np.multiply, (table[shots[..., -1 - i]] for i, table in enumerate(tables)))
