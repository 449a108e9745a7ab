"""Everything that is derived from a stored run."""

import logging
from itertools import combinations
from typing import Any

from qkernel.kernels.diagnostics import kernel_alignment
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import read_manifest
from qkernel.reporting.store import store_derived
from qkernel.studies.noise_impact.plots import draw_plots
from qkernel.studies.noise_impact.report import write_report
from qkernel.studies.noise_impact.results import (
    MODES,
    Results,
    differences,
    load_results,
    paired_test,
)

_log = logging.getLogger(__name__)


def analyze(folders: OutputFolders) -> dict[str, Any]:
    """Rebuild the analysis, plots and report from stored results. No kernel is computed."""
    read_manifest(folders.results)  # a mistyped tag creates no folders
    with folders.locked():
        return write_analysis(folders)


def write_analysis(folders: OutputFolders) -> dict[str, Any]:
    _log.info("writing the plots and the report")
    results = load_results(folders)
    impact = _noise_impact(results) if results.modes == list(MODES) else None
    analysis = {
        "settings": results.manifest.settings | {"seed": results.manifest.seed},
        "models": results.metrics,
        "comparisons": [
            {"first": a, "second": b, **paired_test(results.is_right(a), results.is_right(b))}
            for a, b in combinations(results.metrics, 2)
        ],
        "noise_impact": impact,
    }
    files = {"comprehensive_analysis.json": analysis}
    if impact:
        files["noise_impact_stats.json"] = impact
    plots = draw_plots(results)
    links = [f"../{folders.plots.name}/{name}" for name in plots]
    store_derived(folders, files, plots, write_report(analysis, links))
    return analysis


def _noise_impact(results: Results) -> dict[str, Any]:
    """Noisy against ideal. The main figures are taken before PSD repair: they show noise alone."""

    def compare(raw: bool) -> dict[str, Any]:
        ideal, noisy = (results.kernel(mode, raw=raw) for mode in MODES)
        return {
            **differences(noisy, ideal),
            "kernel_alignment": kernel_alignment(noisy, ideal),
            "centred_kernel_alignment": kernel_alignment(noisy, ideal, centred=True),
            "mean_diagonal": float(noisy.diagonal().mean()),
            "test_block": differences(*(results.kernel(mode, "test", raw=raw) for mode in MODES)),
        }

    ideal, noisy = (results.metrics[mode] for mode in MODES)
    return {
        **compare(raw=True),
        "test_accuracy_difference": noisy["test_accuracy"] - ideal["test_accuracy"],
        "after_psd": compare(raw=False) if noisy["psd"] else None,
    }
