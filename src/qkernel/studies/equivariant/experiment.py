"""Run the chosen studies, and put their tables, figures and report together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from qkernel.checks import check_choice, check_count
from qkernel.equivariant.channels import noise_layer
from qkernel.errors import InputError
from qkernel.progress import progress
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import Manifest
from qkernel.reporting.markdown import Rows, escape, markdown_table
from qkernel.reporting.spreadsheet import csv_text
from qkernel.reporting.study import Findings, reserved, store_findings
from qkernel.storage import content_hash
from qkernel.studies.equivariant import main_law, other_circuits, predictors
from qkernel.studies.equivariant.activity import activity
from qkernel.studies.equivariant.own_sweep import OwnSweep, own_sweep
from qkernel.studies.equivariant.robustness import robustness
from qkernel.studies.equivariant.section import Section
from qkernel.studies.equivariant.structured_noise import structured_noise
from qkernel.studies.equivariant.sweeps import labelled

SOURCE = "Ugail and Howard, arXiv:2606.30688"

# Each takes the seed. Most have no use for it, because the paper fixes their draws.
STUDIES: dict[str, Callable[[int], Section]] = {
    "activity": lambda _: activity(),
    "main-sweep": lambda _: main_law.main_sweep(),
    "extended-channels": lambda _: main_law.extended_channels(),
    "perturbative": lambda _: predictors.perturbative(),
    "predictors": lambda _: predictors.predictors(),
    "structured-noise": structured_noise,
    "sectors": other_circuits.sectors,
    "open-chain": other_circuits.open_chain,
    "sizes": lambda _: other_circuits.sizes(),
    "robustness": lambda _: robustness(),
}

_TERMS = (
    "M2 is the second moment of one angle's gradient over random draws, and D_M = ln(M2 without "
    "noise / M2 with it). γ is the noise per layer and L the depth. λ_coh is the fastest rate at "
    "which a channel contracts a coherence within the sector. λ_vis is the rate that the gradient "
    "feels, and ω = λ_vis / λ_coh."
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    studies: Sequence[str] = tuple(STUDIES)
    own: OwnSweep | None = None
    """A sweep of your own, which runs after `studies`."""
    seed: int = 42
    """For `own`, and for the studies whose published seeds are lost."""


def run(settings: Settings, folders: OutputFolders | None = None) -> Findings:
    """Compute the findings, and store them if `folders` are given."""
    seed = check_count("seed", settings.seed, least=0)
    own = settings.own
    wanted = {check_choice("each study", name, STUDIES) for name in settings.studies}
    studies = {name: study for name, study in STUDIES.items() if name in wanted}
    if own:
        own.circuits(seed)
        studies["own-sweep"] = lambda seed: own_sweep(own, seed)
    if not studies:
        raise InputError("there is nothing to run: name a study, or give a sweep of your own")

    def compute() -> Findings:
        return _findings({name: studies[name](seed) for name in progress(studies, "studies")})

    if folders is None:
        return compute()
    described = {"studies": list(studies), "own": own and _described(own)}
    with reserved(folders):
        findings = compute()
        store_findings(folders, Manifest("equivariant", described, seed, _hash(own)), findings)
    return findings


def _described(own: OwnSweep) -> dict[str, Any]:
    """As plain data, whichever sequences and number types it was given."""
    values = vars(own) | {"channels": list(own.channels)}
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def _hash(own: OwnSweep | None) -> str:
    """A label does not say what a user's channel does, so its maps are recorded as the data."""
    if own is None:
        return content_hash()
    cases = product(labelled(own.channels).values(), own.noise_depths, own.depths, own.qubits)
    return content_hash(*(noise_layer(c, level / depth, n).maps for c, level, depth, n in cases))


def check_rows(summary: dict[str, Any]) -> Rows:
    rows = [
        [row["figure"], row["published"], row["ours"], "PASS" if row["passed"] else "FAIL"]
        for row in summary["checks"]
    ]
    return [["Figure", "Published", "Ours", "Result"], *rows]


def unreproducible_rows(summary: dict[str, Any]) -> Rows:
    rows = [list(row.values()) for row in summary["unreproducible"]]
    return [["Figure", "Published", "Ours", "Reason"], *rows]


def _findings(sections: Mapping[str, Section]) -> Findings:
    parts = sections.values()
    summary: dict[str, Any] = {
        "studies": {name: {"finding": s.finding, **s.figures} for name, s in sections.items()},
        "checks": [check for part in parts for check in part.checks],
        "unreproducible": [row for part in parts for row in part.unreproducible],
    }
    report = [
        "# Trainability of noisy equivariant circuits",
        _TERMS,
        "\n".join(f"- **{part.title}:** {escape(part.finding)}." for part in parts),
    ]
    if summary["checks"]:
        report += [
            "## Against the paper",
            f"Published figures are from {SOURCE}, and its result tables. A figure passes if "
            "ours rounds to it, unless the row gives a bound.",
            markdown_table(check_rows(summary)),
        ]
    if summary["unreproducible"]:
        report += [
            "## Published figures that cannot be reproduced",
            f"They are from {SOURCE}.",
            markdown_table(unreproducible_rows(summary)),
        ]
    for part in parts:
        links = ", ".join(f"[{name}.csv]({name}.csv)" for name in part.tables)
        report += [f"## {part.title}", *part.report, f"Data: {links}."]
    return Findings(
        summary=summary,
        report=report,
        files={f"{name}.csv": csv_text(t) for part in parts for name, t in part.tables.items()},
        plots={f"{name}.png": plot for part in parts for name, plot in part.plots.items()},
    )
