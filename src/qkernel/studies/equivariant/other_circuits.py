"""The law on other circuits: higher charges, an open chain, and other widths."""

import pandas as pd

from qkernel.studies.equivariant import fits, plots
from qkernel.studies.equivariant.draws import hashed, hashed_seed, published_model, stream
from qkernel.studies.equivariant.section import (
    LAW_COLUMNS,
    Section,
    beside,
    law_checks,
    records,
    shown,
)
from qkernel.studies.equivariant.sweeps import (
    THREE_CHANNELS,
    WIDE_GRID,
    ratio_of_medians,
    stacked,
    sweep,
)

# For each charge: the depth, the width, the position, and the published α, β and R².
_SECTORS = {
    2: (3, 8, (0, 0), "1.051, -0.084, 0.708"),
    3: (2, 6, (0, 5), "0.925, -0.191, 0.887"),
}
_SECTOR_GRID = (0.005, 0.01, 0.03, 0.05, 0.1, 0.25)
_DRAW_SETS = 5
_PUBLISHED_SIZES = {6: (1, 1), 8: (1, 1), 10: (2, 0)}
_LARGER_SIZES = (14, 20, 30, 50, 70, 100)


def sectors(seed: int) -> Section:
    tables, rows, lost = [], [], []
    for charge, (depth, n_qubits, position, published) in _SECTORS.items():
        model = published_model(depth, n_qubits, charge, input_state="delocalised")
        for draw_set in range(_DRAW_SETS):
            draws = hashed(model, 0.5, f"sectors|{seed}|{charge}|{draw_set}|{{kind}}")
            one = sweep(model, draws, position, THREE_CHANNELS, _SECTOR_GRID, ratio_of_medians)
            tables.append(one.assign(draw_set=draw_set))
            rows.append({"charge": charge, "draw_set": draw_set} | fits.power_law(one))
        ours = ", ".join(f"{rows[-_DRAW_SETS][name]:.3f}" for name in LAW_COLUMNS[1:])
        reason = "the seeds are lost, and the fit changes with the draws"
        lost.append(beside(f"Sector {charge}: α, β, R²", published, ours, reason=reason))
    table = stacked(tables)
    laws = pd.DataFrame(rows)
    betas = laws.exponent_lambda_coh
    caption = "Higher sectors. Each line is one set of draws."
    return Section(
        title="Sectors 2 and 3",
        finding=f"β ranges from {betas.min():.2f} to {betas.max():.2f} over {_DRAW_SETS} sets of "
        "draws in each sector",
        report=[
            "The delocalised input, with charge 2 on 8 qubits at depth 3 and charge 3 on 6 qubits "
            "at depth 2. The paper's seeds are lost, and its recipe has only four data rows, so "
            f"it is repeated here on {_DRAW_SETS} sets of draws. D_M is a ratio of medians, "
            "which λ_vis does not predict. It is negative in "
            f"{(table.degradation < 0).sum()} of {len(table)} rows, and the fits leave those out.",
            shown(laws, "charge", "draw_set", *LAW_COLUMNS),
        ],
        figures={"laws": records(laws)},
        tables={"sectors": table, "sector_laws": laws},
        plots={"sectors": plots.drawn(caption, plots.sectors, table)},
        unreproducible=lost,
    )


def open_chain(seed: int) -> Section:
    model = published_model(3, topology="open")
    draws = hashed(model, 0.05, f"open chain|{seed}|{{kind}}")
    table = sweep(model, draws, (2, 1), THREE_CHANNELS, (0.005, *WIDE_GRID), ratio_of_medians)
    law = fits.power_law(table)
    caption = "The open chain, against its fitted law and against the generator's prediction."
    return Section(
        title="Open chain",
        finding=fits.law_text(law),
        report=[
            "8 qubits at depth 3, without the gate that closes the ring. The paper's seeds are "
            "lost, so M2 differs from its table, but D_M does not depend on the draws here.",
            shown(table.drop_duplicates("channel"), "channel", "lambda_coh", "lambda_vis", "omega"),
        ],
        figures={"power_law": law},
        tables={"open_chain": table, "open_chain_law": pd.DataFrame([law])},
        plots={"open_chain": plots.drawn(caption, plots.law_and_prediction, table, law, width=12)},
        checks=law_checks("Open chain", law, "1.017", "0.905", "0.993"),
    )


def _size_rows(n_qubits: int) -> pd.DataFrame:
    model = published_model(3, n_qubits)
    key = f"phase11|{{kind}}|{n_qubits}|3|1"  # the paper's own text
    position = _PUBLISHED_SIZES.get(n_qubits)
    if position is None:
        seed = hashed_seed(key.format(kind="activity"))
        position = model.active_position(stream(model, seed, 8, 2, 0.05).theta)
    draws = hashed(model, 0.05, key, count=25)
    return sweep(model, draws, position, THREE_CHANNELS, (0.01, 0.03, 0.1), ratio_of_medians)


def sizes() -> Section:
    table = stacked([_size_rows(n) for n in (*_PUBLISHED_SIZES, *_LARGER_SIZES)])
    published = table[table.n_qubits.isin(_PUBLISHED_SIZES)]
    laws = pd.DataFrame(
        {"sizes": f"6 to {rows.n_qubits.max()}"} | fits.power_law(rows, predictors)
        for rows in (published, table)
        for predictors in (fits.MAIN_LAW, (*fits.MAIN_LAW, "n_qubits"))
    )
    small = laws.iloc[0]
    large = laws.iloc[2]
    r2 = fits.prediction_r2(table)
    caption = "Degradation at depth 3, from 6 to 100 qubits."
    return Section(
        title="Sizes",
        finding=f"β = {small.exponent_lambda_coh:.3f} on {small.sizes} qubits and "
        f"{large.exponent_lambda_coh:.3f} on {large.sizes}, where 2γLλ_vis has R² = {r2:.4f}",
        report=[
            "Rings at depth 3; the paper stops at 10 qubits. Damping and dephasing do the same "
            "harm at any width. Depolarising noise does more on a wider ring, because a flip on "
            "any qubit leaves the sector, and the readout is projected on it.",
            shown(laws, "sizes", *LAW_COLUMNS, "exponent_n_qubits"),
        ],
        figures={"laws": records(laws), "visible_rate_r2": r2},
        tables={"sizes": table, "size_laws": laws},
        plots={"sizes": plots.drawn(caption, plots.sizes, table)},
        checks=law_checks("6 to 10 qubits", small, "1.007", "0.909", "0.983"),
    )
