"""Distances from circuits on a `Device`, and the most that a fit can cost there."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from qkernel.checks import check_count
from qkernel.devices.cost import Cost
from qkernel.devices.device import Device
from qkernel.devices.errors import BudgetError
from qkernel.devices.request import Request
from qkernel.engines.resources import require_free
from qkernel.errors import InputError
from qkernel.kernels.measured import DEFAULT_SHOTS
from qkernel.kmeans.circuits import Packing, packed_circuit, pair_values
from qkernel.kmeans.methods import Method


@dataclass(frozen=True)
class DeviceMeter:
    device: Device
    method: Method
    most_blocks: int
    shots: int
    passes: list[dict[str, Any]] = field(default_factory=list)
    """A description of each submission so far."""

    @classmethod
    def of(cls, device: object, method: Method, max_qubits: int | None, shots: int | None) -> Self:
        if not isinstance(device, Device):
            raise InputError(f"device must be a Device, as in Device('fake_fez'); got {device!r}")
        shots = DEFAULT_SHOTS if shots is None else check_count("shots", shots)
        return cls(device, method, method.blocks_within(max_qubits), shots)

    def __call__(
        self, units: np.ndarray, centroids: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        packing = self._packing(len(units) * len(centroids))
        values = packing.pack(pair_values(self.method, units, centroids))
        request = Request.of(packed_circuit(self.method, packing.n_blocks), values)
        (measurement,) = self.device.measure([request], self.shots, int(rng.integers(2**63)))
        bits = measurement.bits
        self.passes.append(measurement.describe() | {"shots": bits.num_shots})
        # Qiskit packs a shot's bits into bytes, last byte first: bit j is bit j % 8 of the
        # byte j // 8 from the end. Unpacking them all would take eight times the memory.
        ones = [
            np.count_nonzero(bits.array[..., -1 - j // 8] & (1 << j % 8), axis=1)
            for j in range(packing.n_blocks)
        ]
        return packing.unpack(np.transpose(ones)).reshape(len(units), -1) / (bits.num_shots / 2)

    def describe(self) -> dict[str, Any]:
        """After a pass. Twirling may have rounded the shots up."""
        return {"shots": self.passes[0]["shots"], "noise": None, "passes": self.passes}

    def worst_cost(self, n_pairs: int, passes: int) -> Cost:
        """If no start stops early and no circuit comes up twice."""
        packing = self._packing(n_pairs)
        circuit = packed_circuit(self.method, packing.n_blocks)
        # Real angles can repeat or be in the journal, and would then be priced as free.
        values = np.random.default_rng(0).random((packing.n_circuits, circuit.num_parameters))
        return self.device.cost([Request.of(circuit, values)], self.shots).repeated(passes)

    def require_affordable(self, n_pairs: int, passes: int) -> None:
        """A fit that ran out of budget half way would have paid for nothing."""
        self.device.connect()
        cost = self.worst_cost(n_pairs, passes)
        if not cost.within_budget:
            raise BudgetError(
                f"if all {passes} passes are needed, {cost.refusal()}; lower `max_iter` or "
                "`n_init`, and higher `max_qubits`, also cut the cost"
            )

    def _packing(self, n_pairs: int) -> Packing:
        purpose = f"listing the circuits of {n_pairs:,} pairs"
        require_free(64 * n_pairs * 2**self.method.width, purpose, "use fewer rows or starts")
        return Packing(n_pairs, self.most_blocks)
