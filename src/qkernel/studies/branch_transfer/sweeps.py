"""The witnesses against the strength of collapse, and against the size of the friend."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qkernel.branch_transfer import Collapse, Protocol, Simulation, detectable_gamma, witnesses
from qkernel.branch_transfer.counts import Counts, Tallies
from qkernel.feature_maps.circuits import readout_layout
from qkernel.noise.source import NoiseSource
from qkernel.progress import progress
from qkernel.storage import Content

_GAMMAS = 26
_NOISE_STRENGTHS = (0, 0.5, 1, 2, 4)

Row = dict[str, Any]


def collapse(
    model: Simulation, channel: Collapse, bases: Sequence[str], shots: int | None
) -> dict[str, Any]:
    """On a perfect device and, if `model` has noise, on that one."""
    simulations = {"ideal": Simulation.of(model.protocol, None, channel)}
    if model.source:
        simulations["noisy"] = Simulation.of(model.protocol, model.source, channel, model.circuit)
    gammas = np.linspace(0, channel.strongest, _GAMMAS).round(12).tolist()
    return {
        "sweep": [
            {"device": name, "gamma": gamma, **_values(simulation.expected(bases, gamma=gamma))}
            for name, simulation in simulations.items()
            for gamma in progress(gammas, f"{name} sweep")
        ],
        "detectable": shots
        and {name: detectable_gamma(s, shots, bases) for name, s in simulations.items()},
    }


def scaling(
    protocols: list[Protocol], source: NoiseSource | None, bases: Sequence[str]
) -> list[Row]:
    """Each protocol, transpiled once, with every error of `source` scaled alike."""
    rows = []
    for protocol in progress(protocols, "scaling"):
        circuit = None
        for strength in _NOISE_STRENGTHS:
            model = Simulation.of(protocol, source and source.scaled(strength), circuit=circuit)
            circuit = model.circuit
            rows.append(_scaling_row(protocol, circuit, strength, model.expected(bases)))
    return rows


def measured_scaling(counts: Counts, circuit: QuantumCircuit) -> Row:
    errors = {f"{name}_stderr": e.stderr for name, e in witnesses(counts.tallies).items()}
    return _scaling_row(counts.protocol, circuit, None, counts.tallies) | errors


def circuit_size(circuit: QuantumCircuit) -> Row:
    return {
        "depth": circuit.depth(),
        "two_qubit_gates": circuit.num_nonlocal_gates(),
        "layout": readout_layout(circuit),
    }


def tables(summary: dict[str, Any]) -> dict[str, Content]:
    rows = {
        "collapse_sweep.csv": summary["collapse"].get("sweep"),
        "scaling.csv": summary.get("scaling", {}).get("rows"),
    }
    if not any(rows.values()):
        return {}

    import pandas as pd

    from qkernel.reporting.spreadsheet import csv_text

    return {name: csv_text(pd.DataFrame(table)) for name, table in rows.items() if table}


def _scaling_row(
    protocol: Protocol, circuit: QuantumCircuit, strength: float | None, tallies: Tallies
) -> Row:
    """`strength` is unset for what a device measured."""
    size = {"distance": len(protocol.differing), "qubits": len(protocol.qubits)}
    return {**size, **circuit_size(circuit), "noise_strength": strength, **_values(tallies)}


def _values(tallies: Tallies) -> dict[str, float]:
    return {name: estimate.value for name, estimate in witnesses(tallies).items()}
