"""Two stored runs side by side."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from qkernel.errors import InputError
from qkernel.reporting.folders import OutputFolders
from qkernel.reporting.manifest import read_manifest
from qkernel.reporting.markdown import Rows, document, escape, markdown_table
from qkernel.storage import write_keeping_earlier
from qkernel.studies.noise_impact.report import describe_map, score, verdict
from qkernel.studies.noise_impact.results import (
    TITLES,
    Results,
    differences,
    load_results,
    paired_test,
)


def diff(root: Path, first: str, second: str) -> tuple[dict[str, Any], list[Path]]:
    """Compare the runs with these tags. Returns the comparison and the files that hold it."""
    folders = {tag: OutputFolders(root, tag) for tag in (first, second)}
    with ExitStack() as stack:
        for tag in sorted(folders):  # one order, so that two comparisons cannot deadlock
            read_manifest(folders[tag].results)
            stack.enter_context(folders[tag].locked())
        a = load_results(folders[first])
        b = load_results(folders[second])
        modes = [mode for mode in a.modes if mode in b.modes]
        if not modes:
            raise InputError(f"{first} and {second} share no mode; run both with `mode='all'`")
        comparison = {
            "tags": [first, second],
            "changed_settings": _changed_settings(a, b, modes),
            "modes": {mode: _compare(a, b, mode) for mode in modes},
        }
        stem = folders[first].docs / f"{first}_vs_{second}"
        paths = [Path(f"{stem}_report.md"), Path(f"{stem}_comparison.json")]
        write_keeping_earlier(paths[0], _report(comparison))
        write_keeping_earlier(paths[1], comparison)
    return comparison, paths


def _changed_settings(a: Results, b: Results, modes: list[str]) -> dict[str, list[Any]]:
    def flat(results: Results) -> dict[str, Any]:
        manifest = results.manifest
        settings = manifest.settings | {"seed": manifest.seed, "data_hash": manifest.data_hash}
        for mode in modes:
            settings |= {f"{mode} {k}": v for k, v in manifest.parts[mode]["settings"].items()}
        return settings

    first = flat(a)
    second = flat(b)
    return {name: [first[name], second[name]] for name in first if first[name] != second[name]}


def _compare(a: Results, b: Results, mode: str) -> dict[str, Any]:
    both = [a.metrics[mode], b.metrics[mode]]
    if a.manifest.data_hash != b.manifest.data_hash:
        return {"metrics": both, "same_raw_kernels": False, "kernels": None, "paired_test": None}
    return {
        "metrics": both,
        "same_raw_kernels": all(
            np.allclose(a.kernel(mode, block, raw=True), b.kernel(mode, block, raw=True), 0, 1e-12)
            for block in ("train", "test")
        ),
        "kernels": differences(a.kernel(mode), b.kernel(mode)),
        "paired_test": paired_test(a.is_right(mode), b.is_right(mode)),
    }


def diff_rows(comparison: dict[str, Any]) -> Rows:
    rows = [["Kernel", "Run", "Train", "Test", "F1", "Least eigenvalue"]]
    for mode, compared in comparison["modes"].items():
        for tag, metrics in zip(comparison["tags"], compared["metrics"], strict=True):
            psd = metrics["psd"]
            least = psd["min_eigenvalue_after"] if psd else metrics["raw_kernel"]["min_eigenvalue"]
            scores = [score(metrics, "train"), score(metrics, "test"), f"{metrics['f1']:.3f}"]
            rows.append([TITLES[mode], tag, *scores, f"{least:.3g}"])
    return rows


def diff_findings(comparison: dict[str, Any]) -> list[str]:
    findings = []
    first_tag, second_tag = comparison["tags"]
    for mode, compared in comparison["modes"].items():
        if compared["kernels"] is None:
            findings.append(f"{TITLES[mode]}: the data or split differs, so rows cannot be paired.")
            continue
        first, second = compared["metrics"]
        is_alike = compared["same_raw_kernels"] and first["C"] == second["C"]
        cause = (
            ", by the PSD projection alone" if is_alike and first["psd"] != second["psd"] else ""
        )
        findings.append(
            f"{TITLES[mode]}: training entries differ by "
            f"{compared['kernels']['mean_absolute_difference']:.2g} on average{cause}. "
            f"Test accuracy: {verdict(first_tag, second_tag, compared['paired_test'])}."
        )
    return findings


def _report(comparison: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, dict) and "options" in value:
            return describe_map(value)
        return "none" if value is None else str(value)

    changed = [[name, *map(shown, pair)] for name, pair in comparison["changed_settings"].items()]
    return document(
        f"# {' against '.join(map(escape, comparison['tags']))}",
        markdown_table(diff_rows(comparison)),
        "\n".join(f"- {escape(finding)}" for finding in diff_findings(comparison)),
        "Each p-value is from McNemar's exact test on the same test rows.",
        "## Settings that differ",
        markdown_table([["Setting", *comparison["tags"]], *changed]) if changed else "None.",
    )
