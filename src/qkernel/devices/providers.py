"""Run a job on another provider's backend, through `backend.run` and its counts.

IBM's sampler would quietly put Aer in such a backend's place. Qiskit's `BackendSamplerV2` reads
single shots, which providers give in differing formats, and takes their absence for all zeros.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2
from qiskit.result import Result

from qkernel.devices.errors import DeviceError
from qkernel.devices.pubs import Pub

# IonQ rounds each outcome's probability to a count, so the counts may miss the shots by a little.
_MOST_ROUNDING = 0.02


def run(backend: BackendV2, pubs: Sequence[Pub], shots: int) -> tuple[str, Result]:
    """Send one bound circuit for each entry, and wait. Returns the job's id and result."""
    circuits = [pub.circuit.assign_parameters(row) for pub in pubs for row in pub.values()]
    try:
        job = backend.run(circuits, shots=shots)
        return job.job_id(), job.result()
    except Exception as error:  # each provider has errors of its own
        raise failure(backend, getattr(error, "message", None) or str(error)) from error


def failure(backend: BackendV2, cause: str) -> DeviceError:
    return DeviceError(
        f"a job on {backend.name} failed: {cause}; repeat the run to measure only what is missing"
    )


def read(
    result: Result, pubs: Sequence[Pub], shots: int, seed: int
) -> tuple[list[Pub], list[BitArray], list[str]]:
    """The pubs cut down to the entries that came back whole, their shots, and the others' faults.

    One circuit that fails must not lose the rest of its job.
    """
    rng = np.random.default_rng(seed)
    kept_pubs = []
    kept_bits = []
    faults = []
    first = 0
    for pub in pubs:
        n_bits = pub.circuit.num_clbits
        arrived = {}
        for entry in range(len(pub.picks)):
            try:
                arrived[entry] = _shots_of(result.get_counts(first + entry), shots, n_bits, rng)
            except Exception as error:  # a circuit that failed has no result, or a partial one
                faults.append(getattr(error, "message", None) or str(error))
        first += len(pub.picks)
        if arrived:
            kept_pubs.append(replace(pub, picks=pub.picks[list(arrived)]))
            kept_bits.append(BitArray(np.stack(list(arrived.values())), n_bits))
    return kept_pubs, kept_bits, faults


def _shots_of(
    counts: dict[str, int], shots: int, n_bits: int, rng: np.random.Generator
) -> np.ndarray:
    """Packed bits, (shots, bytes), in random order as a device's are."""
    total = sum(counts.values())
    rounding = min(len(counts), math.ceil(_MOST_ROUNDING * shots))
    if not total or abs(total - shots) > rounding:
        raise ValueError(f"it returned {total:g} shots where {shots} were asked for")
    outcomes = [int(bits.replace(" ", ""), 2) for bits in counts]
    if max(outcomes) >= 2**n_bits:
        raise ValueError(f"it returned more than the {n_bits} bit(s) that were measured")
    # Rounding the running total, not each count, keeps the sum exact.
    running_total = np.rint(np.cumsum(list(counts.values())) * shots / total).astype(int)
    repeats = np.diff(running_total, prepend=0)
    packed = BitArray.from_samples(outcomes, n_bits).array
    return rng.permutation(packed.repeat(repeats, axis=0))
