"""The comparison in words and tables."""

import math
from typing import Any

from qkernel.kernels.mitigation.settings import Mitigation
from qkernel.models.folds import INNER_FOLDS
from qkernel.models.tasks import CLASSIFICATION, Task, regression
from qkernel.noise.source import describe_noise
from qkernel.reporting.markdown import Rows, escape, markdown_table, text_table
from qkernel.studies.compare.baselines import MOST_TUNED_ROWS
from qkernel.studies.compare.grids import TRAINING_BATCH, TRAINING_STEPS

TITLE = "Does the quantum kernel help?"
_MOST_CLASSES_IN_MATRIX = 12
_MOST_DROPPED = 50
_TREATMENTS = {
    "binary": "as 0 and 1",
    "one_hot": "one feature for each level",
    "target": "each level as its mean target in the fold's training rows",
}
_GAPS = {
    "median": "filled with the fold's median",
    "binary": "kept apart from the levels",
    "one_hot": "kept apart from the levels",
    "target": "a level of their own",
}
_VERDICTS = {
    "better": "the quantum kernel is better than",
    "worse": "the quantum kernel is worse than",
    "no detectable difference": "no detectable difference between the quantum kernel and",
}
_FIGURES = {
    "target_alignment": "Centred alignment with the target",
    "effective_rank": "Effective rank",
    "mean": "Mean off-diagonal entry",
    "variance": "Variance of those entries",
}


def terminal_lines(summary: dict[str, Any]) -> list[str]:
    task = _task(summary)
    return [
        text_table(score_rows(summary["models"], task)),
        *_left_out_lines(summary),
        "",
        *verdict_lines(summary, task),
        f"Chosen quantum model: {describe_chosen(summary)}.",
        f"Chosen classical model: {_describe_classical(summary)}.",
    ]


def short_report(summary: dict[str, Any]) -> list[str]:
    """The verdict and the scores, as blocks of Markdown."""
    task = _task(summary)
    verdict = " ".join(verdict_lines(summary, task))
    return [escape(verdict), markdown_table(score_rows(summary["models"], task))]


def write_report(summary: dict[str, Any], lead: str) -> list[str]:
    """Blocks of Markdown, with the figure `lead` right below the verdict."""
    task = _task(summary)
    metrics = "ROC-AUC and F1 are means over the classes."
    if task.is_regression:
        metrics = "R² is against the whole table's variance; errors are in the target's units."
    return [
        f"# {TITLE}",
        escape(" ".join(verdict_lines(summary, task))),
        lead,
        "## Scores",
        markdown_table(score_rows(summary["models"], task)),
        *map(escape, _left_out_lines(summary)),
        "Means over the test folds, with 95% intervals. Intervals and the paired test allow for "
        "the overlap of the folds (Nadeau and Bengio 2003). The quantum kernel is chosen on each "
        "fold's training rows. The best classical model is picked after the fact, which favours "
        f"it a little. {metrics}",
        *_confusion_section(summary),
        "## Setup",
        markdown_table(_setup_rows(summary)),
        "## Columns",
        markdown_table(_column_rows(summary)),
        "## The chosen kernel",
        *_diagnostics_section(summary),
        *dropped_section(summary["dropped"]),
    ]


def score_rows(models: dict[str, Any], task: Task = CLASSIFICATION) -> Rows:
    rows = [["Model", "Candidates", *(metric.title for metric in task.metrics.values())]]
    for model in models.values():
        cells = []
        for key, metric in task.metrics.items():
            digits = ".4g" if math.isinf(metric.bounds[1]) else ".3f"  # errors have any scale
            mean, low, high = (format(model[key][part], digits) for part in ("mean", "low", "high"))
            cells.append(f"{mean} ({low} to {high})")
        rows.append([model["title"], str(model["candidates"]), *cells])
    return rows


def describe_difference(difference: dict[str, Any]) -> str:
    digits = "+.3g" if difference["metric"] in ("rmse", "mae") else "+.3f"  # errors have any scale
    mean, low, high = (format(difference[part], digits) for part in ("mean", "low", "high"))
    return f"{mean} (95% interval {low} to {high}, p = {difference['p_value']:.2g})"


def verdict_lines(summary: dict[str, Any], task: Task = CLASSIFICATION) -> list[str]:
    difference = summary["difference"]
    metric = task.metrics[difference["metric"]].title
    rival = summary["models"][difference["second"]]["title"]
    lines = [
        f"Verdict: {_VERDICTS[difference['verdict']]} the best classical model ({rival}).",
        f"{metric}, quantum minus classical: {describe_difference(difference)}.",
    ]
    if not difference["beats_a_constant"]:
        lines.append("Neither side detectably beats a constant guess, so neither can win.")
    same = summary.get("difference_on_same_features")
    if same and same["second"] == difference["second"]:
        lines.append("That model has the same features, and none on fingerprints did better.")
    elif same:
        rival = summary["models"][same["second"]]["title"]
        lines.append(
            f"On the same features, without fingerprints: {_VERDICTS[same['verdict']]} the best "
            f"classical model ({rival}), {describe_difference(same)}."
        )
    if difference["verdict"] == "better":
        lines.append("That holds against these models on this table; it is no quantum speed-up.")
    return lines


def describe_chosen(summary: dict[str, Any]) -> str:
    chosen = summary["chosen"]
    labels = {
        "qubits": "{} qubit(s)",
        "reps": "{} repetition(s)",
        "bandwidth": "bandwidth {:.3g}",
        "gamma": "gamma {:g}",
        "discarded_weight": "truncated by up to {:.2g} of a row's weight",
    }
    details = [label.format(chosen[key]) for key, label in labels.items() if chosen.get(key)]
    details.append("scaled rows" if chosen["scaled"] else "rows as given")
    return f"{summary['models'][chosen['model']]['title']}: {', '.join(details)}, C {chosen['C']:g}"


def dropped_section(dropped: list[dict[str, Any]]) -> list[str]:
    if not dropped:
        return []
    titles = {"row": "Row", "smiles": "SMILES", "reason": "Why"}
    rows = [[str(cell) for cell in row.values()] for row in dropped[:_MOST_DROPPED]]
    return [
        "## Dropped rows",
        f"{len(dropped):,} row(s) were dropped. They are numbered as in the file, and "
        "`dropped.csv` lists them all.",
        markdown_table([[titles[key] for key in dropped[0]], *rows]),
    ]


def _describe_classical(summary: dict[str, Any]) -> str:
    settings = dict(summary["chosen_classical"])
    name = settings.pop("model")
    is_scaled = settings.pop("scaled")
    details = [f"{key.replace('_', ' ')} {value}" for key, value in settings.items()]
    details.append("scaled rows" if is_scaled else "rows as given")
    return f"{summary['models'][name]['title']}: {', '.join(details)}"


def _confusion_section(summary: dict[str, Any]) -> list[str]:
    if "confusion" not in summary:
        return []
    classes = list(summary["classes"])
    shown = len(classes) if len(classes) <= _MOST_CLASSES_IN_MATRIX else 0
    blocks = [
        "## Mistakes",
        "Over the test rows of all folds. Recall is the share of a class that was found, and "
        "`out_of_fold.csv` has each row's predictions.",
    ]
    for side, key in [("quantum", "first"), ("classical", "second")]:
        rows = [["True class", *(f"Called {name}" for name in classes[:shown]), "Recall"]]
        for name, counts in zip(classes, summary["confusion"][side], strict=True):
            rows.append([name, *map(str, counts[:shown]), f"{summary['recall'][side][name]:.3f}"])
        title = summary["models"][summary["difference"][key]]["title"]
        blocks += [f"### {escape(title)}", markdown_table(rows)]
    return blocks


def _column_rows(summary: dict[str, Any]) -> Rows:
    rows = [["Column", "What was done", "Features"]]
    for column in summary["columns"]:
        done = "A number"
        if column["kind"] == "date":
            done = f"A date ({column['date_format']}), as days since 1970"
        if column["kind"] == "category":
            done = f"A category of {column['levels']}, {_TREATMENTS[column['treatment']]}"
        if column["missing"]:
            done += f"; {column['missing']:,} missing, {_GAPS[column['treatment']]}"
        rows.append([column["name"], done, str(column["width"])])
    for name, reason in summary["columns_left_out"].items():
        rows.append([name, f"Left out: it {reason}", "0"])
    return rows


def _task(summary: dict[str, Any]) -> Task:
    task = CLASSIFICATION if "classes" in summary else regression()
    return task.decided_by(summary["difference"]["metric"])


def _left_out_lines(summary: dict[str, Any]) -> list[str]:
    return [f"Left out: {title}: {reason}." for title, reason in summary["left_out"].items()]


def _setup_rows(summary: dict[str, Any]) -> Rows:
    settings = summary["settings"]
    splits = summary["splits"]
    if "classes" in summary:
        classes = ", ".join(f"{name} ({count})" for name, count in summary["classes"].items())
        target = ["Classes", f"{summary['target_name']}: {classes}; weighted equally"]
        outer = f"{splits['count']} stratified folds"
    else:
        spread = "mean {mean:.4g}, standard deviation {deviation:.4g}".format(**summary["target"])
        target = ["Target", f"{summary['target_name']}: {spread}; standardised for each fit"]
        outer = f"{splits['count']} shuffled folds"
    if splits["groups"]:
        kind = "scaffolds" if splits["by_scaffold"] else "groups"
        outer = f"{splits['count']} folds of {splits['groups']} {kind}"
        sizes = splits["test_rows"]
        outer += f", which test {min(sizes):,} to {max(sizes):,} rows and count by their rows"
    if splits["copies"]:
        outer += f" ({splits['copies']} rows are copies of others, and stay with them)"
    scaling = {
        "auto": "standardised or as given, whichever validates better in each fold",
        True: "standardised (unless the map rules it out) within each fold",
        False: "none, but for the linear models",
    }[settings["scale"] if not settings["pca"] else bool(settings["scale"])]
    classical = summary["classical_landmarks"] or "none"
    pca = f", then {settings['pca']} principal components" if settings["pca"] else ""
    noise = f"simulated, {describe_noise(settings['noise'])}" if settings["noise"] else "none"
    further = {
        "Mitigation": settings["mitigation"] and str(Mitigation(**settings["mitigation"])),
        "Bit flips": settings["bit_flips"] and str(settings["bit_flips"]),
        "Training": settings["train_kernel"]
        and f"{TRAINING_STEPS} steps on batches of {TRAINING_BATCH}, anew in every inner fold",
        "Landmarks": settings["landmarks"]
        and f"up to {settings['landmarks']} for the quantum kernels, and {classical} for the "
        f"classical ones, which are tuned on up to {MOST_TUNED_ROWS:,} rows",
        "Largest bond": settings["max_bond"] and str(settings["max_bond"]),
    }
    return [
        ["Setting", "Value"],
        ["Data", f"{summary['dataset']}: {summary['rows']} rows"],
        target,
        ["Splits", f"{outer}, each tuned on up to {INNER_FOLDS} inner folds"],
        ["Preprocessing", scaling + pca],
        ["Classical model", _describe_classical(summary)],
        ["Noise", noise],
        ["Shots", str(settings["shots"] or "none: exact probabilities")],
        ["PSD repair", "clipped" if settings["psd_project"] or settings["bit_flips"] else "none"],
        *([name, value] for name, value in further.items() if value),
        ["Seed", str(settings["seed"])],
    ]


def _diagnostics_section(summary: dict[str, Any]) -> list[str]:
    found = summary["diagnostics"]
    rows = [
        [label, *(f"{found[kernel][key]:.3g}" for kernel in ("quantum", "rbf"))]
        for key, label in _FIGURES.items()
    ]
    return [
        escape(
            f"{describe_chosen(summary)}. It validated best over all folds, and was then fitted "
            f"on all rows. The figures are for {found['rows']} of those rows, without shots."
        ),
        *_weights_lines(summary),
        markdown_table([["", "Quantum", "Tuned RBF"], *rows]),
        *([_describe_shot_noise(found)] if found["shots"] else []),
        f"The geometric difference from RBF is {found['geometric_difference']:.3g}, against "
        f"√n = {math.sqrt(found['rows']):.3g} (Huang et al. 2021). Far below √n, RBF can learn "
        "whatever the quantum kernel can. A larger value leaves room for an advantage, but does "
        "not show one.",
    ]


def _weights_lines(summary: dict[str, Any]) -> list[str]:
    if not summary["chosen"]["model"].endswith("_trained"):
        return []
    weights = ", ".join(f"{weight:.2f}" for weight in summary["chosen"]["weights"])
    return [
        f"Its weights are {weights}. They were trained on these rows, which lifts the alignment."
    ]


def _describe_shot_noise(found: dict[str, Any]) -> str:
    resolved = "The entries are all equal, so no number of shots resolves them."
    if found["shots_needed"]:
        resolved = (
            f"About {found['shots_needed']:,} shots make the entries' standard deviation three "
            "times that of shot noise."
        )
    added = f"sampling adds a variance of {found['shot_variance']:.2g}"
    return f"With {found['shots']:,} shots, {added}. {resolved}"
