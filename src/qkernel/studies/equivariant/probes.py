"""The paper's diagnostics of each channel, as columns beside a sweep on 8 qubits at charge 1."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from qkernel.equivariant.channels import NoiseLayer, noise_layer
from qkernel.equivariant.coherence import coherence_rates
from qkernel.equivariant.sector import Sector
from qkernel.studies.equivariant import diagnostics

_SECTOR = Sector([1 << qubit for qubit in range(8)], 8)


def _with_columns(
    table: pd.DataFrame, columns: Callable[[NoiseLayer, int], dict[str, float]]
) -> pd.DataFrame:
    rows = table.itertuples()
    added = [columns(noise_layer(row.channel, row.gamma, 8), row.depth) for row in rows]
    return table.join(pd.DataFrame(added, table.index))


def _coherence_losses(noise: NoiseLayer, depth: int, n_probes: int) -> dict[str, float]:
    probes = diagnostics.probes(n_probes, len(_SECTOR))
    layers = {"one_layer": noise, "all_layers": diagnostics.repeated(noise, depth)}
    return {
        f"coherence_loss_{name}": diagnostics.coherence_loss(layer, _SECTOR, probes).max()
        for name, layer in layers.items()
    }


def with_defects(table: pd.DataFrame) -> pd.DataFrame:
    """How far the noise damages coherence, the sector's population and the symmetry."""

    def columns(noise: NoiseLayer, depth: int) -> dict[str, float]:
        return _coherence_losses(noise, depth, 8) | {
            "sector_loss": diagnostics.sector_loss(diagnostics.repeated(noise, depth), _SECTOR),
            "covariance_defect": diagnostics.covariance_defect(noise),
        }

    return _with_columns(table, columns)


def with_rival_predictors(table: pd.DataFrame) -> pd.DataFrame:
    probes = diagnostics.probes(8, len(_SECTOR))

    def columns(noise: NoiseLayer, depth: int) -> dict[str, float]:
        infidelity = diagnostics.infidelity(noise.maps[0])
        return {
            "purity_loss": diagnostics.purity_loss(noise, _SECTOR, probes).mean(),
            "mean_coherence_loss": diagnostics.coherence_loss(noise, _SECTOR, probes).mean(),
            "unitarity_loss": diagnostics.unitarity_loss(noise.maps[0]),
            "infidelity": infidelity,
            "diamond_proxy": 3 * infidelity,
        }

    return with_slowest_rate(_with_columns(table, columns))


def with_slowest_rate(table: pd.DataFrame) -> pd.DataFrame:
    slowest = {name: min(coherence_rates(name, 8, 1)) for name in table.channel.unique()}
    return table.assign(lambda_coh_slowest=table.channel.map(slowest))


def contraction_table(table: pd.DataFrame) -> pd.DataFrame:
    """The coherence that probes lose over all layers, against what λ_coh leads one to expect."""
    settings = table[["depth", "channel", "noise_depth", "gamma", "lambda_coh"]]
    rows = _with_columns(with_slowest_rate(settings), partial(_coherence_losses, n_probes=12))
    found = rows.coherence_loss_all_layers
    expected = 1 - (1 - rows.gamma * rows.lambda_coh) ** rows.depth
    meaningful = (found >= 1e-10) & (expected >= 1e-10)
    return rows.assign(found_over_expected=(found / expected).where(meaningful))
