"""Which angles move the readout at all."""

import numpy as np
import pandas as pd

from qkernel.equivariant import Brickwork
from qkernel.equivariant.averages import INACTIVE
from qkernel.studies.equivariant import plots
from qkernel.studies.equivariant.draws import PUBLISHED_SEED, Draws, published_model, stream
from qkernel.studies.equivariant.section import Section, beside, check, shown
from qkernel.studies.equivariant.sweeps import second_moment, stacked

# The ratio's divisor is rounding, which the published table keeps below 1e-30, so only its order
# of magnitude can agree. The weakest active position there has 1.4e-6.
_LEAST_RATIO = 1e24


def activity_table(model: Brickwork, draws: Draws) -> pd.DataFrame:
    gradients = model.gradients(draws.theta, x=draws.x)
    cone = model.light_cone()
    circuit = {name: getattr(model, name) for name in ("n_qubits", "depth", "charge", "topology")}
    return pd.DataFrame(
        circuit
        | {"layer": layer, "qubit": qubit, "in_light_cone": cone[layer, qubit]}
        | second_moment(gradients[:, layer, qubit], draws.copies)
        for layer, qubit in np.ndindex(cone.shape)
    )


def activity() -> Section:
    models = map(published_model, range(2, 7))
    table = stacked([activity_table(m, stream(m, PUBLISHED_SEED, 30, 5, 0.05)) for m in models])
    inside = table.in_light_cone
    active = table.m2 > INACTIVE
    ratio = float(table.m2[inside].min() / max(table.m2[~inside].max(), np.finfo(float).tiny))
    by_depth = table.assign(active=active).groupby("depth", as_index=False).sum(numeric_only=True)
    figure = f"Active-to-inactive ratio (passes above {_LEAST_RATIO:.0e})"
    caption = "Noiseless M2 of every angle. Dots mark the analytic light cone."
    return Section(
        title="Activity maps",
        finding=f"{active.sum()} of {len(table)} angles are active, and "
        f"{(active & inside).sum()} of those lie in the analytic light cone",
        report=[
            "An angle is active if its noiseless M2 is more than rounding. The weakest one inside "
            f"the light cone has {ratio:.1e} times the M2 of the strongest one outside. That "
            "divisor is rounding, so the check asks only for a ratio above "
            f"{_LEAST_RATIO:.0e}.",
            shown(by_depth, "depth", "active", "in_light_cone"),
        ],
        figures={"active": int(active.sum()), "active_to_inactive_ratio": ratio},
        tables={"activity": table},
        plots={"activity": plots.drawn(caption, plots.activity_maps, table, width=14)},
        checks=[
            check("Active angles of 160", "40", active.sum()),
            beside(figure, "2.7e+25", f"{ratio:.1e}", passed=ratio > _LEAST_RATIO),
        ],
    )
