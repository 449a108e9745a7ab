"""The study in words and tables."""

from typing import Any

from qkernel.models.tasks import CLASSIFICATION
from qkernel.reporting.markdown import Rows, escape, markdown_table
from qkernel.studies.compare.report import (
    describe_chosen,
    describe_difference,
    dropped_section,
    verdict_lines,
)

# The published study's figures, shown beside ours and used for nothing else.
_PUBLISHED_SCORES = {
    "logistic": "0.790 / 0.829",
    "linear": "0.787 / 0.827",
    "rbf": "0.804 / 0.832",
    "zz_full": "0.756 / 0.808",
    "zz_linear": "0.771 / 0.854",
    "z": "0.783 / 0.849",
}
_PUBLISHED_SWEEP = [
    "0.550 / 1.4e-03",
    "0.500 / 1.9e-04",
    "0.700 / 6e-05",
    "0.475 / 5e-05",
    "0.475 / 5e-05",
    "0.475 / 4e-05",
]
_SMALL_SAMPLE = (
    "The published sample has 30 test molecules, so its accuracies move with every draw of the "
    "shots and cannot show a trend. The default sweep uses all molecules."
)


def write_report(summary: dict[str, Any]) -> list[str]:
    sweep = summary["noise_sweep"]
    is_published = summary["settings"]["published"]
    protocol = (
        "One scaffold split, by the published recipe: blank SMILES are kept as all-zero rows, and "
        "only C is tuned. One split cannot rank models that are a few points apart."
        if is_published
        else f"{summary['settings']['splits']} scaffold splits, as mean ± standard deviation. "
        "Bandwidth and C are tuned on the validation rows. The splits share many test "
        "molecules, and the intervals allow for that."
    )
    return [
        "# Quantum kernels on blood–brain barrier penetration",
        escape(
            "{rows} molecules (Martins et al. 2012), split {0} / {1} / {2} into training, "
            "validation and test rows. Their descriptors, scaled to 0 to π on the training rows, "
            "are {3}.".format(*summary["sizes"], ", ".join(summary["features"]), **summary)
        ),
        "## Scores",
        protocol,
        markdown_table(score_rows(summary)),
        *map(escape, finding_lines(summary)),
        escape(f"Stored for qke predict, and fitted on all rows: {describe_chosen(summary)}."),
        "## The kernel, verified",
        describe_check(summary["kernel_check"]),
        "## Noise",
        f"The full ZZ map on {sweep['molecules']} molecules with {sweep['shots']} shots, on "
        f"{len(sweep['bandwidths'])} split(s), each at the bandwidth that it has without noise "
        f"({', '.join(f'{b:g}' for b in sweep['bandwidths'])}). Each phase "
        "gate is depolarised at the error rate, and each CX at ten times that. Where the variance "
        "of the off-diagonal entries meets the shot-noise floor, the shots hide the data.",
        markdown_table(sweep_rows(summary)),
        _SMALL_SAMPLE if is_published else "",
        *dropped_section(summary["dropped"]),
    ]


def score_rows(summary: dict[str, Any]) -> Rows:
    metrics = CLASSIFICATION.metrics
    rows = [["Model", *(metric.title for metric in metrics.values())]]
    rows += [
        [m["title"], *(_spread(m[key]) for key in metrics)] for m in summary["models"].values()
    ]
    published = (_PUBLISHED_SCORES.get(name, "") for name in summary["models"])
    return _beside(rows, summary, ["Published accuracy / AUC", *published])


def sweep_rows(summary: dict[str, Any]) -> Rows:
    rows = [["Error rate", "Balanced accuracy", "Variance", "Shot-noise floor"]]
    for level in summary["noise_sweep"]["levels"]:
        variances = [f"{level[key]:.2e}" for key in ("variance", "shot_variance")]
        rows.append([f"{level['error_rate']:g}", _spread(level["balanced_accuracy"]), *variances])
    return _beside(rows, summary, ["Published accuracy / variance", *_PUBLISHED_SWEEP])


def finding_lines(summary: dict[str, Any]) -> list[str]:
    if "difference" not in summary:
        return []
    return verdict_lines(summary) + [
        f"{summary['models'][test['first']]['title']}, against no entanglement: "
        f"{test['verdict']}, {describe_difference(test)}."
        for test in summary["ablation"]
    ]


def describe_check(check: dict[str, Any]) -> str:
    properties = {
        "symmetric": "symmetric",
        "unit_diagonal": "1 on the diagonal",
        "positive_semidefinite": "positive semidefinite",
    }
    found = ", ".join(("" if check[key] else "NOT ") + words for key, words in properties.items())
    return (
        "The ZZ kernel at bandwidth 1 on {rows} training rows is {0} (least eigenvalue "
        "{min_eigenvalue:.1e}). Its mean off-diagonal entry is {mean_off_diagonal:.3f}. On "
        "{rows_against_qiskit} rows it differs from Qiskit's Statevector by at most "
        "{difference_from_qiskit:.0e}.".format(found, **check)
    )


def _spread(score: dict[str, Any]) -> str:
    deviation = "" if score["deviation"] is None else f" ± {score['deviation']:.3f}"
    return f"{score['mean']:.3f}{deviation}"


def _beside(rows: list[list[str]], summary: dict[str, Any], published: list[str]) -> Rows:
    if not summary["settings"]["published"]:
        return rows
    return [[*row, cell] for row, cell in zip(rows, published, strict=True)]
