"""Everything that is derived from a stored run."""

import logging
from itertools import combinations
from typing import Any

from qkernel.kernels.diagnostics import kernel_alignment
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import read_manifest
from qkernel.reporting.study import Findings, reserved, store_analysis
from qkernel.studies.noise_impact.plots import draw_plots
from qkernel.studies.noise_impact.report import write_report
from qkernel.studies.noise_impact.results import (
    MEASURED_MODES,
    Results,
    differences,
    load_results,
    paired_test,
)

_log = logging.getLogger(__name__)


def analyze(folders: OutputFolders) -> dict[str, Any]:
    """Rebuild the analysis, plots and report from stored results. No kernel is computed."""
    read_manifest(folders.results)  # a mistyped tag creates no folders
    with reserved(folders):
        return write_analysis(folders)


def write_analysis(folders: OutputFolders) -> dict[str, Any]:
    _log.info("writing the plots and the report")
    results = load_results(folders)
    impacts = {mode: _impact(results, mode) for mode in results.imperfect_modes}
    analysis = {
        "settings": results.manifest.settings | {"seed": results.manifest.seed},
        "models": results.metrics,
        "comparisons": [
            {"first": a, "second": b, **paired_test(results.is_right(a), results.is_right(b))}
            for a, b in combinations(results.metrics, 2)
        ],
        "noise_impact": impacts.get("noisy"),
        "device_impact": {mode: impacts[mode] for mode in MEASURED_MODES if mode in impacts},
    }
    files = {"comprehensive_analysis.json": analysis}
    if "noisy" in impacts:
        files["noise_impact_stats.json"] = impacts["noisy"]
    report = write_report(analysis)
    findings = Findings(summary=analysis, report=report, files=files, plots=draw_plots(results))
    store_analysis(folders, findings)
    return analysis


def _impact(results: Results, mode: str) -> dict[str, Any]:
    """A mode against the ideal. The main figures come before PSD repair: they show noise alone."""
    pair = ("ideal", mode)

    def compare(raw: bool) -> dict[str, Any]:
        ideal, noisy = (results.kernel(name, raw=raw) for name in pair)
        return {
            **differences(noisy, ideal),
            "kernel_alignment": kernel_alignment(noisy, ideal),
            "centred_kernel_alignment": kernel_alignment(noisy, ideal, centred=True),
            "mean_diagonal": float(noisy.diagonal().mean()),
            "test_block": differences(*(results.kernel(name, "test", raw=raw) for name in pair)),
        }

    ideal, noisy = (results.metrics[name] for name in pair)
    impact = {
        **compare(raw=True),
        "test_accuracy_difference": noisy["test_accuracy"] - ideal["test_accuracy"],
        "after_psd": compare(raw=False) if noisy["psd"] else None,
    }
    if mode != "noisy" and "noisy" in results.modes:
        both = (results.kernel(name, raw=True) for name in (mode, "noisy"))
        impact["against_noisy"] = differences(*both)
    return impact
