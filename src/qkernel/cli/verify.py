import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from qkernel.cli.output import Output

SUMMARY = "Check a result folder against its manifest; exit with 1 if a file is not as stored."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")


def execute(arguments: Namespace) -> Output:
    from qkernel.reporting.folders import settle
    from qkernel.reporting.manifest import faults_of, listed_files

    settle(arguments.folder)
    hashes = listed_files(arguments.folder)
    faults = faults_of(hashes)
    total = len(hashes)
    damaged = {os.path.relpath(path, arguments.folder): fault for path, fault in faults.items()}
    lines = [f"{fault}: {name}" for name, fault in damaged.items()]
    lines.append(f"{total - len(damaged)} of {total} files match the manifest")
    data = {"ok": not damaged, "n_files": total, "damaged": damaged}
    return Output("\n".join(lines), data, status=1 if damaged else 0)
