"""Distances from circuits on a `Device`, and the most that a fit can cost there."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qkernel.devices.cost import Cost
from qkernel.devices.device import Device
from qkernel.devices.errors import BudgetError
from qkernel.devices.request import Request
from qkernel.engines.resources import require_free
from qkernel.kmeans.circuits import pack, packed_circuit, pair_block, pair_values, unpack
from qkernel.kmeans.methods import Method


@dataclass(frozen=True)
class DeviceMeter:
    device: Device
    method: Method
    most_blocks: int
    shots: int
    passes: list[dict[str, Any]] = field(default_factory=list)
    """A description of each submission so far."""

    def __call__(
        self, units: np.ndarray, centroids: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        n_pairs = len(units) * len(centroids)
        self._require_memory(n_pairs)
        request = self._request(pair_values(self.method, units, centroids))
        (measurement,) = self.device.measure([request], self.shots, int(rng.integers(2**63)))
        bits = measurement.bits
        self.passes.append(measurement.describe() | {"shots": bits.num_shots})
        # Qiskit packs a shot's bits into bytes, last byte first: bit j is bit j % 8 of the
        # byte j // 8 from the end. Unpacking them all would take eight times the memory.
        ones = [
            np.count_nonzero(bits.array[..., -1 - j // 8] & (1 << j % 8), axis=1)
            for j in range(bits.num_bits)
        ]
        return unpack(np.transpose(ones), n_pairs).reshape(len(units), -1) / (bits.num_shots / 2)

    def describe(self) -> dict[str, Any]:
        """After a pass. Twirling may have rounded the shots up."""
        return {"shots": self.passes[0]["shots"], "noise": None, "passes": self.passes}

    def worst_cost(self, n_pairs: int, passes: int) -> Cost:
        """If no start stops early and no circuit comes up twice."""
        self._require_memory(n_pairs)
        # Real angles can repeat or be in the journal, and would then be priced as free.
        values = np.random.default_rng(0).random((n_pairs, pair_block(self.method).num_parameters))
        return self.device.cost([self._request(values)], self.shots).repeated(passes)

    def require_affordable(self, n_pairs: int, passes: int) -> None:
        """A fit that ran out of budget half way would have paid for nothing."""
        self.device.connect()
        cost = self.worst_cost(n_pairs, passes)
        if not cost.within_budget:
            raise BudgetError(
                f"if all {passes} passes are needed, {cost.refusal()}; lower `max_iter` or "
                "`n_init`, and higher `max_qubits`, also cut the cost"
            )

    def _request(self, values: np.ndarray) -> Request:
        packed = pack(values, self.most_blocks)
        circuit = packed_circuit(self.method, n_blocks=packed.shape[1])
        return Request.of(circuit, packed.reshape(len(packed), -1))

    def _require_memory(self, n_pairs: int) -> None:
        purpose = f"listing the circuits of {n_pairs:,} pairs"
        require_free(64 * n_pairs * 2**self.method.width, purpose, "use fewer rows or starts")
