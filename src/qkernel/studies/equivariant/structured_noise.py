"""Noise that differs between qubits or joins them, and the control that should do no harm."""

from qkernel.studies.equivariant import plots, probes
from qkernel.studies.equivariant.draws import hashed, published_model
from qkernel.studies.equivariant.main_law import POSITIONS, main_rows
from qkernel.studies.equivariant.section import Section, beside, records, shown
from qkernel.studies.equivariant.sweeps import WIDE_GRID, ratio_of_medians, sweep

_PUBLISHED_RATES = {
    "inhom_dephase": "3.996",
    "site_amp_damp": "1.0",
    "biased_pauli": "6.0",
    "corr_dephase": "4.5",
    "coh_diss_mix": "1.5",
}
_UNHARMED = 1e-12


def structured_noise(seed: int) -> Section:
    model = published_model(3)
    draws = hashed(model, 0.05, f"structured|{seed}|{{kind}}")
    table = sweep(model, draws, POSITIONS[3], [*_PUBLISHED_RATES], WIDE_GRID, ratio_of_medians)
    table = probes.with_slowest_rate(table)
    rates = table.drop_duplicates("channel")
    largest = float(table.degradation[table.channel == "corr_dephase"].abs().max())

    control = main_rows(["corr_dephase"], noise_depths=[0.1])
    control["control"] = ["holds" if abs(d) < _UNHARMED else "fails" for d in control.degradation]
    three, four = control.iloc[0], control.iloc[1]
    figure = "Correlated dephasing at depth 3: |D_M|"
    reason = "entered as a constant; ours follows the paper's own definition"
    caption = "Structured noise at depth 3, and the zero-alignment control at each depth."
    return Section(
        title="Structured noise",
        finding=f"the zero-alignment control {three.control} at depth 3 (|D_M| ≤ {largest:.1e}) "
        f"and {four.control} at depth 4 (D_M = {four.degradation:.3f} at γL = 0.1)",
        report=[
            "Five channels at depth 3. The paper's seeds are lost, but at this depth D_M does not "
            "depend on the draws, except slightly for biased_pauli. coh_diss_mix acts as plain "
            "amplitude damping, since its rotation is a global phase.",
            shown(rates, "channel", "lambda_coh", "lambda_vis", "omega"),
            "The paper's control is corr_dephase, a Z⊗Z error on the pairs (0, 1), (2, 3), ... It "
            "contracts coherences, but not one that lies within a pair. At depth 3 the gradient "
            "rests on just such a coherence; in deeper circuits it also rests on others. On the "
            "main sweep's draws:",
            shown(control, "depth", "noise_depth", "degradation", "lambda_vis", "omega", "control"),
        ],
        figures={
            "largest_control_degradation": largest,
            "control": records(control[["depth", "degradation", "lambda_vis", "control"]]),
        },
        tables={"structured_noise": table, "zero_alignment_control": control},
        plots={"structured_noise": plots.drawn(caption, plots.structured_noise, table, control)},
        checks=[beside(figure, f"< {_UNHARMED:.0e}", f"{largest:.1e}", passed=largest < _UNHARMED)],
        unreproducible=[
            beside(f"λ_coh of {name}", _PUBLISHED_RATES[name], f"{rate:.3f}", reason=reason)
            for name, rate in zip(rates.channel, rates.lambda_coh, strict=True)
        ],
    )
