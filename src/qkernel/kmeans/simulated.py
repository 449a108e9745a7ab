"""Distances without a device: exact or noisy probabilities, sampled or not."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qkernel.engines.resources import (
    require_free,
)
from qkernel.kmeans.methods import Method

if TYPE_CHECKING:
    from qkernel.engines.outcomes import Outcomes
    from qkernel.noise.resolve import Noise

_VALUES_PER_BATCH = 2**20


@dataclass(frozen=True)
class NoisyBlock:
    """One pair's circuit, on the qubits that the transpiler prefers."""

    method: Method
    outcomes: "Outcomes"
    description: dict[str, Any]

    @classmethod
    def of(cls, method: Method, noise: "Noise") -> Self:
        from qkernel.engines.outcomes import compile_outcomes
        from qkernel.kmeans.circuits import packed_circuit
        from qkernel.noise.resolve import resolve_noise

        source = resolve_noise(noise)
        outcomes = compile_outcomes(packed_circuit(method, 1), source)
        return cls(method, outcomes, dict(source.description))

    def chances_of_one(self, units: np.ndarray, centroids: np.ndarray) -> np.ndarray:
        from qkernel.kmeans.circuits import pair_values

        step = max(1, _VALUES_PER_BATCH // (len(centroids) * 2**self.method.width))
        batches = (units[top : top + step] for top in range(0, len(units), step))
        values = (pair_values(self.method, batch, centroids) for batch in batches)
        chances = [self.outcomes.probabilities(batch)[:, 1] for batch in values]
        return np.concatenate(chances).reshape(len(units), len(centroids))


@dataclass(frozen=True)
class SimulatedMeter:
    """Packed blocks never interact, so one binomial draw a pair is how their counts fall."""

    shots: int | None
    noisy: NoisyBlock | None

    def __call__(
        self, units: np.ndarray, centroids: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        purpose = f"comparing {len(units):,} rows with {len(centroids):,} centroids"
        require_free(16 * len(units) * len(centroids), purpose, "use fewer rows or clusters")
        if self.noisy:
            chances = self.noisy.chances_of_one(units, centroids)
        else:
            chances = units @ (-centroids.T / 2)
            chances += 0.5
            chances.clip(0, 1, out=chances)
        if self.shots is None:
            return np.multiply(chances, 2, out=chances)
        return np.divide(rng.binomial(self.shots, chances), self.shots / 2, out=chances)

    def describe(self) -> dict[str, Any]:
        return {"shots": self.shots, "noise": self.noisy and self.noisy.description, "passes": []}
