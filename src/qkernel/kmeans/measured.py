"""Distances from circuits on a `Device`, and the most that a fit can cost there."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qkernel.devices.cost import Cost
from qkernel.devices.device import Device
from qkernel.devices.errors import BudgetError
from qkernel.devices.request import Request
from qkernel.devices.settings import Settings
from qkernel.engines.resources import require_free
from qkernel.kmeans.circuits import pack, packed_circuit, pair_block, pair_values, unpack
from qkernel.kmeans.methods import Method


@dataclass
class DeviceMeter:
    """A device that packs gets one pair's circuit, and fills the chip with copies of it.

    On any other, different pairs share a circuit, which is also how version 0.1.0 began its runs.
    """

    device: Device
    method: Method
    max_qubits: int | None
    shots: int
    most_passes: int | None = None
    """If given, the first pass is refused unless so many would fit the budget."""
    passes: list[dict[str, Any]] = field(default_factory=list)
    """A description of each submission so far."""
    is_packed_by_device: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_packed_by_device = Settings.of(self.device).pack

    @property
    def pairs_per_circuit(self) -> int:
        return 1 if self.is_packed_by_device else self.method.blocks_within(self.max_qubits)

    def __call__(
        self, units: np.ndarray, centroids: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        n_pairs = len(units) * len(centroids)
        self._require_memory(n_pairs)
        values = pair_values(self.method, units, centroids)
        if not self.passes:
            self._begin(values)
        seed = int(rng.integers(2**63))
        (measurement,) = self.device.measure([self._request(values)], self.shots, seed)
        self.passes.append(measurement.describe() | {"shots": self.shots})
        # Qiskit packs a shot's bits into bytes, last byte first: bit j is bit j % 8 of the
        # byte j // 8 from the end. Unpacking them all would take eight times the memory.
        bits = measurement.bits
        ones = [
            np.count_nonzero(bits.array[..., -1 - j // 8] & (1 << j % 8), axis=1)
            for j in range(bits.num_bits)
        ]
        return unpack(np.transpose(ones), n_pairs).reshape(len(units), -1) / (self.shots / 2)

    def describe(self) -> dict[str, Any]:
        return {"shots": self.shots, "noise": None, "passes": self.passes}

    def worst_cost(self, n_pairs: int, passes: int) -> Cost:
        """If no start stops early and no circuit comes up twice."""
        self._require_memory(n_pairs)
        # Real angles can repeat or be in the journal, and would then be priced as free.
        values = np.random.default_rng(0).random((n_pairs, pair_block(self.method).num_parameters))
        return self.device.cost([self._request(values)], self.shots).repeated(passes)

    def _begin(self, values: np.ndarray) -> None:
        self.device.connect()
        if self.device.resumes_first_defaults([self._sharing_circuits(values)], self.shots):
            self.is_packed_by_device = False  # and its budget was checked when it was begun
        elif self.most_passes:
            # A fit that ran out of budget half way would have paid for nothing.
            cost = self.worst_cost(len(values), self.most_passes)
            if not cost.within_budget:
                cheaper = "lower `max_iter` or `n_init`"
                if self.max_qubits is not None or not self.is_packed_by_device:
                    cheaper += ", and higher `max_qubits`,"
                raise BudgetError(
                    f"if all {self.most_passes} passes are needed, {cost.refusal()}; "
                    f"{cheaper} also cut the cost"
                )

    def _request(self, values: np.ndarray) -> Request:
        if not self.is_packed_by_device:
            return self._sharing_circuits(values)
        request = Request.of(packed_circuit(self.method, 1), values)
        return replace(request, max_qubits=self.max_qubits)

    def _sharing_circuits(self, values: np.ndarray) -> Request:
        packed = pack(values, self.method.blocks_within(self.max_qubits))
        circuit = packed_circuit(self.method, n_blocks=packed.shape[1])
        return Request.of(circuit, packed.reshape(len(packed), -1))

    def _require_memory(self, n_pairs: int) -> None:
        purpose = f"listing the circuits of {n_pairs:,} pairs"
        require_free(64 * n_pairs * 2**self.method.width, purpose, "use fewer rows or starts")
