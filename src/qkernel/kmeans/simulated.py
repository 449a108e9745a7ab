"""Distances without a device: exact or noisy probabilities, sampled or not."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import gen_batches

from qkernel.engines.resources import require_free
from qkernel.kmeans.methods import Method

if TYPE_CHECKING:
    from qkernel.engines.engine import RowEngine
    from qkernel.noise.resolve import Noise

_VALUES_PER_BATCH = 2**20


@dataclass(frozen=True)
class SimulatedMeter:
    """Packed blocks never interact, so one binomial draw a pair is how their counts fall."""

    method: Method
    shots: int | None
    noisy_pair: "RowEngine | None" = None
    """One pair's circuit under noise, on the qubits that the transpiler prefers."""
    noise: dict[str, Any] | None = None

    def with_noise(self, noise: "Noise") -> Self:
        from qkernel.engines.table import compile_outcomes
        from qkernel.kmeans.circuits import packed_circuit
        from qkernel.noise.resolve import resolve_noise

        source = resolve_noise(noise)
        outcomes = compile_outcomes(packed_circuit(self.method, 1), source)
        return replace(self, noisy_pair=outcomes, noise=dict(source.description))

    def __call__(
        self, units: np.ndarray, centroids: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        purpose = f"comparing {len(units):,} rows with {len(centroids):,} centroids"
        require_free(16 * len(units) * len(centroids), purpose, "use fewer rows or clusters")
        if self.noisy_pair:
            from qkernel.kmeans.circuits import pair_values

            chances = np.empty((len(units), len(centroids)))
            step = max(1, _VALUES_PER_BATCH // (len(centroids) * 2**self.method.width))
            for batch in gen_batches(len(units), step):
                values = pair_values(self.method, units[batch], centroids)
                chances[batch].flat = self.noisy_pair.probabilities(values)[:, 1]
        else:
            chances = units @ (-centroids.T / 2)
            chances += 0.5
            chances.clip(0, 1, out=chances)
        if self.shots is None:
            return np.multiply(chances, 2, out=chances)
        return np.divide(rng.binomial(self.shots, chances), self.shots / 2, out=chances)

    def describe(self) -> dict[str, Any]:
        return {"shots": self.shots, "noise": self.noise, "passes": []}
