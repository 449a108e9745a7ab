"""The analysis in words and tables."""

from typing import Any

from qkernel.devices.request import describe_run
from qkernel.noise.source import describe_noise
from qkernel.reporting.markdown import Rows, escape, markdown_table
from qkernel.studies.noise_impact.forecast import forecast_lines
from qkernel.studies.noise_impact.results import MEASURED_MODES, MODES, TITLES

_IMPACT_FIGURES = {
    "mean_absolute_difference": "Mean absolute error",
    "rms_difference": "RMS error",
    "max_absolute_difference": "Largest error",
    "mean_diagonal": "Mean k(x, x)",
    "kernel_alignment": "Alignment with the ideal kernel",
    "centred_kernel_alignment": "Centred alignment",
}


def write_report(analysis: dict[str, Any]) -> list[str]:
    models = analysis["models"]
    return [
        "# Quantum kernel analysis",
        markdown_table(_setup_rows(analysis)),
        "## Accuracy",
        markdown_table(accuracy_rows(models)),
        "The interval is Wilson's, and F1 is the mean over the classes. All figures are from one "
        "split. Models are compared by McNemar's exact test on the same test rows:",
        "\n".join(f"- {line}" for line in comparison_lines(analysis)),
        *_impact_section(analysis),
        *(escape(f"{line}.") for line in forecast_lines(models)),
        "## Spectrum of the training matrix",
        markdown_table(_spectrum_rows(models)),
    ]


def score(metrics: dict[str, Any], rows: str) -> str:
    correct = metrics[f"{rows}_correct"]
    total = metrics[f"n_{rows}"]
    return f"{correct}/{total} ({correct / total:.1%})"


def accuracy_rows(models: dict[str, Any]) -> Rows:
    rows = [["Kernel", "Train", "Test", "95% interval", "F1"]]
    for name, metrics in models.items():
        low, high = metrics["test_accuracy_interval"]
        scores = [score(metrics, "train"), score(metrics, "test")]
        rows.append([TITLES[name], *scores, f"{low:.0%} to {high:.0%}", f"{metrics['f1']:.3f}"])
    return rows


def verdict(first: str, second: str, test: dict[str, Any]) -> str:
    if test["p_value"] >= 0.05:
        finding = "no detectable difference"
    else:
        finding = f"{first if test['accuracy_difference'] > 0 else second} is better"
    return f"{finding} (p = {test['p_value']:.2g})"


def comparison_lines(analysis: dict[str, Any]) -> list[str]:
    lines = []
    for test in analysis["comparisons"]:
        first = TITLES[test["first"]]
        second = TITLES[test["second"]]
        lines.append(f"{first} against {second}: {verdict(first, second, test)}")
    return lines


def describe_map(feature_map: dict[str, Any]) -> str:
    options = ", ".join(f"{name}={value}" for name, value in feature_map["options"].items())
    return f"{feature_map['name']}({options})"


def _setup_rows(analysis: dict[str, Any]) -> Rows:
    settings = analysis["settings"]
    models = analysis["models"]
    rbf = models["rbf"]
    marks = settings["landmarks"]
    rows = [
        ["Setting", "Value"],
        ["Data", f"{settings['dataset']}: {rbf['n_train']} training and {rbf['n_test']} test rows"],
        ["Features", ", ".join(settings["features"])],
        ["Classes", ", ".join(settings["classes"])],
        ["Scaling", _describe_scaling(settings["scaled"], rbf.get("scaled", settings["scaled"]))],
        ["Kernel", settings["kernel"] + (f", from {len(marks)} landmarks" if marks else "")],
        ["Feature map", describe_map(settings["feature_map"])],
        ["Bandwidth", f"{settings['bandwidth']:.3g} (RBF: gamma {rbf['gamma']:.3g})"],
        ["C", ", ".join(f"{TITLES[name]}: {metrics['C']:g}" for name, metrics in models.items())],
        ["Tuning", "cross-validated on the training rows" if settings["tuned"] else "none"],
        ["Seed", str(settings["seed"])],
    ]
    for mode in (mode for mode in MODES[1:] if mode in models):
        metrics = models[mode]
        shots = f"{metrics['shots']} shots" if metrics["shots"] else "exact probabilities"
        circuit = f"{metrics['qubits']} qubits, {metrics['two_qubit_gates']} two-qubit gates"
        rows.append([TITLES[mode], f"{origin(mode, metrics)}. Each circuit: {circuit}, {shots}"])
    return rows


def _describe_scaling(is_scaled: bool, is_rbf_scaled: bool) -> str:
    words = {True: "standardised on the training rows", False: "none: the rows as given"}
    if is_scaled == is_rbf_scaled:
        return words[is_scaled]
    return f"{words[is_scaled]} (RBF: {words[is_rbf_scaled]})"


def origin(mode: str, metrics: dict[str, Any]) -> str:
    mitigation = f"Mitigated by {metrics['mitigation']}. " if metrics["mitigation"] else ""
    if mode in MEASURED_MODES:
        return mitigation + describe_run(metrics, metrics["test_block"])
    return f"{mitigation}Simulated with {describe_noise(metrics['noise'])}"


def impacts(analysis: dict[str, Any]) -> dict[str, Any]:
    noisy = {"noisy": analysis["noise_impact"]} if analysis["noise_impact"] else {}
    return noisy | analysis["device_impact"]


def _impact_section(analysis: dict[str, Any]) -> list[str]:
    columns: dict[str, Any] = {}
    for mode, impact in impacts(analysis).items():
        columns |= {TITLES[mode]: impact, f"{TITLES[mode]}, after PSD repair": impact["after_psd"]}
    if not columns:
        return []
    shown = {title: figures for title, figures in columns.items() if figures}
    rows = [
        [label, *(f"{figures[key]:.4f}" for figures in shown.values())]
        for key, label in _IMPACT_FIGURES.items()
    ]
    return ["## What noise does to the training matrix", markdown_table([["", *shown], *rows])]


def _spectrum_rows(models: dict[str, Any]) -> Rows:
    rows = [["Kernel", "Least eigenvalue", "After PSD repair", "Clamped", "Distance moved"]]
    for mode in (mode for mode in MODES if mode in models):
        repair = ["not repaired", "", ""]
        psd = models[mode]["psd"]
        if psd:
            least = psd["min_eigenvalue_after"]
            repair = [f"{least:.3g}", str(psd["n_clamped"]), f"{psd['distance']:.3g}"]
        rows.append([TITLES[mode], f"{models[mode]['raw_kernel']['min_eigenvalue']:.3g}", *repair])
    return rows
