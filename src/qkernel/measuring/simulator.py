"""Experiments on our engines, with the shot noise that a device would add."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qkernel.engines.engine import PairEngine, RowEngine
from qkernel.engines.job import Job, Memo
from qkernel.errors import InputError
from qkernel.measuring.compiling import engine_for, is_plain_amplitude
from qkernel.measuring.experiment import Experiment, Reader
from qkernel.measuring.matrix import simulate
from qkernel.measuring.shots import Shots
from qkernel.measuring.simulated_axes import axes_reader
from qkernel.measuring.simulated_pairs import PairMeans, pairs_reader
from qkernel.measuring.simulated_parities import parities_reader
from qkernel.noise.source import NoiseSource
from qkernel.storage import content_hash


class SimulationCost(NamedTuple):
    """What would simulate a kernel, and roughly how long one core takes for it."""

    engine: str
    qubits: int
    bond: int | None
    """Of matrix product states."""
    row_seconds: float
    pair_seconds: float


@dataclass
class Simulator:
    """Runs one call's experiments, and keeps note of what ran them."""

    source: NoiseSource | None
    shots: int | None = None
    """Per circuit. Without them, readings are exact."""
    seed: int = 0
    engine: str = "auto"
    max_bond: int | None = None
    n_threads: int = 1
    max_memory: int | None = None
    details: dict[str, Any] | None = None
    """Of the first experiment's engine. The others get the same kind."""
    discarded_weight: float = 0.0
    checks: list[dict[str, Any]] = field(default_factory=list)
    """Of belief propagation, for each job on which it was tried."""

    def compile(self, experiment: Experiment) -> PairEngine | RowEngine:
        """The experiment's engine. What cannot run is refused here."""
        is_sampled = self.shots is not None
        engine = engine_for(experiment, self.source, self.engine, self.max_bond, is_sampled)
        if self.engine == "aer" and not is_sampled:
            raise InputError("the aer engine can only sample; give `shots` a number")
        if self.details is None:
            self.details = engine.details
        elif engine.details["engine"] != self.details["engine"]:
            self.engine = self.details["engine"]
            return self.compile(experiment)
        return engine

    def cost(self, experiment: Experiment) -> SimulationCost:
        engine = self.compile(experiment)
        return SimulationCost(
            engine.details["engine"],
            engine.details["qubits"],
            engine.details.get("bond"),
            engine.footprint.row_seconds,
            engine.footprint.pair_seconds if experiment.template.is_paired else 0.0,
        )

    def read(self, experiments: Sequence[Experiment]) -> list[Reader]:
        means = PairMeans(self)
        readers = []
        for experiment in experiments:
            engine = self.compile(experiment)
            if isinstance(engine, RowEngine):
                reader = parities_reader if experiment.template.has_own_axes else axes_reader
                readers.append(reader(self, experiment, engine))
            else:
                readers.append(pairs_reader(self, experiment, engine, means))
        return readers

    def all_zeros(
        self, experiment: Experiment, out: Path | None = None, memo: Memo | None = None
    ) -> np.ndarray:
        """The raw matrix of a plain experiment on pairs, by the quickest way: in place."""
        engine = self.compile(experiment)
        assert isinstance(engine, PairEngine)
        if self.source:  # the engine would speak of the native circuit's angles
            experiment.checked()
        job = Job.of(engine, experiment.template.feature_map, experiment.X, experiment.Y)
        return self.run(job, self.shots_for(experiment), out, memo)

    def run(
        self, job: Job, shots: Shots | None, out: Path | None = None, memo: Memo | None = None
    ) -> np.ndarray:
        job = self.suited(job)
        values, discarded = simulate(job, shots, self.n_threads, self.max_memory, out, memo)
        self.discarded_weight = max(self.discarded_weight, discarded)
        return values

    def suited(self, job: Job) -> Job:
        """With the engine that is to run it. Any check of that goes into the provenance."""
        columns = job.rows if job.columns is None else job.columns
        engine = job.engine.suited_to(job.rows, columns, job.n_pairs)
        if engine is job.engine:
            return job
        self.checks.append(engine.details["belief_propagation"])
        return replace(job, engine=engine)

    def shots_for(self, experiment: Experiment, stream: str | None = None) -> Shots | None:
        """Shots that are independent of those of any other circuit, noise or block."""
        if self.shots is None:
            return None
        is_amplitude = is_plain_amplitude(experiment.template, self.source, self.engine)
        circuit = "amplitude" if is_amplitude else experiment.template.key
        noise = self.source and self.source.description
        stream = stream or experiment.stream
        block = [stream] if stream else experiment.values
        return Shots(self.shots, self.seed, content_hash(circuit, noise, *block))

    def provenance(self) -> dict[str, Any]:
        provenance = dict(self.details or {})
        provenance["noise"] = self.source and dict(self.source.description)
        provenance["seed"] = self.shots and self.seed
        if provenance["engine"] == "mps":
            provenance["discarded_weight"] = self.discarded_weight
        if self.checks:  # the worst that was used, if any was
            provenance["belief_propagation"] = max(self.checks, key=itemgetter("used", "error"))
        return provenance
