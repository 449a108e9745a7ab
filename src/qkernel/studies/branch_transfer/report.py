"""The summary in words and tables, for the terminal and the report."""

from typing import Any

from qkernel.branch_transfer.witnesses import NAMES
from qkernel.noise.source import describe_noise
from qkernel.reporting.markdown import Rows, escape, markdown_table, text_table

Summary = dict[str, Any]

_MEANING = (
    "V = P(P=1 | R=0) − P(P=1 | R=1) shows that the message arrives, and needs no coherence. W_X, "
    "W_Y and W_XY are the means of X…X, Y…Y and X…XY on the qubits that differ between the "
    "branches and P. C_magnitude = √(W_X² + W_Y²) reaches √2, is no probability, and falls with a "
    "mere phase error. The coherence √(W_X² + W_XY²) does not. This is a benchmark of coherence; "
    "it tests no interpretation of quantum mechanics."
)


def columns(summary: Summary) -> dict[str, Summary]:
    """Each set of values that there is, by title."""
    title = "Stored counts" if summary["kind"] == "stored" else summary["kind"].title()
    found = {
        "Ideal": summary["ideal"],
        "Noise model": summary["noisy"],
        "Model, errors × 3": summary.get("tripled"),
        title: {name: summary[name] for name in NAMES if summary[name]},
        "Readout-corrected": summary["readout_corrected"],
    }
    return {title: values for title, values in found.items() if values}


def as_text(summary: Summary) -> str:
    blocks = [block for section in _sections(summary).values() for block in section]
    return "\n\n".join(b if isinstance(b, str) else text_table(b) for b in blocks)


def write_report(summary: Summary) -> list[str]:
    report = ["# Branch transfer", escape(_MEANING)]
    for title, blocks in _sections(summary).items():
        if blocks:
            report.append(f"## {title}")
        report += [escape(b) if isinstance(b, str) else markdown_table(b) for b in blocks]
    return report


def format_estimate(estimate: Summary | None) -> str:
    if estimate is None:
        return "undefined"
    error = f" ± {estimate['stderr']:.4f}" if estimate["stderr"] > 1e-9 else ""
    return f"{estimate['value']: z.4f}{error}"


def _sections(summary: Summary) -> dict[str, list[str | Rows]]:
    sections = {"Result": _result, "Collapse": _collapse, "Scaling": _scaling}
    return {title: blocks(summary) for title, blocks in sections.items()}


def _result(summary: Summary) -> list[str | Rows]:
    shown = columns(summary)
    protocol = summary["protocol"]
    rows = [
        [name, *(format_estimate(values.get(name)) for values in shown.values())]
        for name in NAMES
        if summary[name]
    ]
    shots = " or ".join(f"{n:,}" for n in dict.fromkeys(summary["shots"].values()) if n)
    facts = [
        f"Source: {summary['source']}" if summary["kind"] == "stored" else summary["source"],
        f"μ = {protocol['mu']}, {'with' if protocol['erase'] else 'without'} erasure, "
        f"{protocol['friend_qubits']} friend qubit(s), "
        + (f"{shots} shots a basis" if shots else "exact probabilities"),
    ]
    if summary["noise"]:
        facts.append(f"The noise model is {describe_noise(summary['noise'])}, without shot noise")
    if summary.get("tripled"):
        facts.append("That is the best case: real runs have had about three times its errors")
    if summary["noise"] and summary["circuit"]:
        size = "Depth {depth}, with {two_qubit_gates} two-qubit gates"
        facts.append(size.format(**summary["circuit"]))
    return [[["Quantity", *shown], *rows], ". ".join(facts) + "."]


def _collapse(summary: Summary) -> list[str | Rows]:
    collapse = summary["collapse"]
    blocks: list[str | Rows] = []
    if bound := collapse["bound"]:
        blocks.append(
            f"Even if all the loss in {bound['witness']} were collapse ({collapse['channel']}), "
            f"γ ≤ {bound['gamma']:.3g} at 2σ."
        )
    elif any(summary["shots"].values()):
        blocks.append(f"These counts put no bound on γ ({collapse['channel']}).")
    if detectable := collapse.get("detectable"):
        rows = [
            [name, *(f"{d[name]:.3g}" if d[name] else "none" for d in detectable.values())]
            for name in detectable["ideal"]
        ]
        header = ["Least γ seen at 2σ by", *(f"{name.capitalize()} device" for name in detectable)]
        blocks.append([header, *rows])
    return blocks


def _scaling(summary: Summary) -> list[str | Rows]:
    if "scaling" not in summary:
        return []
    scaling = summary["scaling"]
    names = [name for name in ("V", "W_X", "W_Y") if summary[name]]
    by_strength = {(row["distance"], row["noise_strength"]): row for row in scaling["rows"]}
    shown = {"ideal": 0, "model": 1} | ({"device": None} if (1, None) in by_strength else {})
    sizes = ("distance", "qubits", "depth", "two_qubit_gates")
    header = ["Distance", "Qubits", "Depth", "2q gates", *names]
    rows = []
    for distance in sorted({distance for distance, _ in by_strength}):
        found = [by_strength[distance, strength] for strength in shown.values()]
        values = [" / ".join(f"{row[name]: z.3f}" for row in found) for name in names]
        rows.append([str(by_strength[distance, 1][size]) for size in sizes] + values)
    return [[header, *rows], f"Each cell is {' / '.join(shown)}; the model is {scaling['noise']}."]
