"""`qke compare` beside a plain grid search, and where the time of `qke bbbp` goes."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from sklearn.datasets import make_classification
from sklearn.svm import SVC

from benchmarks import timing
from benchmarks.timing import compared, timed
from qkernel import FidelityKernel
from qkernel.datasets.bbbp import load_bbbp
from qkernel.storage import read_json
from qkernel.studies import bbbp

HEADER = timing.HEADER
TARGETS = {"compare:4x200": 0.5, "compare:8x200": 0.5, "compare:8x5000": 0.5, "bbbp:10": 1}

_MOST_ROWS_IN_FULL, _THINNING, _FOLDS_RUN = 1000, 10, 1
# The whole command, but on only some of its five outer folds, which are alike in size and work.
# Threads that idle at the end of those are counted for the skipped ones too, which is against us.
_OURS = """
import sys, time
from qkernel.cli import main
from qkernel.studies.compare import experiment

count, folds, validate = int(sys.argv[1]), experiment.nested_folds, experiment.cross_validate

def clocked(*arguments):
    start = time.perf_counter()
    outcomes = validate(*arguments)
    print((time.perf_counter() - start) * (5 / count - 1))  # what was skipped
    return outcomes

experiment.nested_folds = lambda *arguments: folds(*arguments)[:count]
experiment.cross_validate = clocked
sys.exit(main(sys.argv[2:]))
"""
# One 5-fold search, not a nested one, over the range of gamma and C that qke compare covers.
_PEER = """
import sys, time
import numpy as np, pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.svm import SVC

table = pd.read_csv("table.csv")
y, X = table.pop("y"), scale(table)
count, step = map(int, sys.argv[1:])
gammas = np.geomspace(1 / 32, 16, count // 3)[step // 2 :: step] / X.shape[1]
start = time.perf_counter()
GridSearchCV(SVC(class_weight="balanced"), {"gamma": gammas, "C": [1, 10, 100]}).fit(X, y)
print((time.perf_counter() - start) * (count // 3 / len(gammas) - 1))  # what was skipped
"""


def measure(case: str) -> tuple[list[str], bool]:
    family, size = case.split(":")
    if family == "bbbp":
        return compared(f"bbbp, {size} splits: kernels", *_kernels_and_fits(int(size)), 1)
    n_features, n_rows = map(int, size.split("x"))
    title = f"compare {n_features} × {n_rows}"
    if n_rows > _MOST_ROWS_IN_FULL:
        title += f", extrapolated from {_FOLDS_RUN} of 5 folds"
    return compared(title, *_whole_commands(n_features, n_rows), 0.5)


def _whole_commands(n_features: int, n_rows: int) -> tuple[float, str, float]:
    """Each side in a new process, from its imports on. Ours also draws and stores its results."""
    X, y = make_classification(
        n_rows, n_features, n_informative=n_features - 1, n_redundant=0, flip_y=0.05, random_state=0
    )
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments: object) -> str:
            command = [sys.executable, *map(str, arguments)]
            return subprocess.check_output(command, cwd=folder, text=True)

        table = pd.DataFrame(X).add_prefix("x").assign(y=y)
        command = "compare", "table.csv", "--target", "y", "--quiet"
        table[:100].to_csv(Path(folder, "table.csv"), index=False)
        python("-m", "qkernel", *command, "--folds", 2, "--output-tag", "warm")
        table.to_csv(Path(folder, "table.csv"), index=False)
        if n_rows <= _MOST_ROWS_IN_FULL:
            seconds, _ = timed(python, "-m", "qkernel", *command)
        else:
            seconds, printed = timed(python, "-c", _OURS, _FOLDS_RUN, *command)
            seconds += float(printed.split()[0])
        models = read_json(Path(folder, "results/compare/summary.json"))["models"]
        count = sum(m["candidates"] for n, m in models.items() if n not in ("majority", "quantum"))
        step = 1 if n_rows <= _MOST_ROWS_IN_FULL else _THINNING
        peer_seconds, skipped = timed(python, "-c", _PEER, count, step)
    peer = f"GridSearchCV, {count} candidates" + (
        f"; extrapolated from 1 in {step}" if step > 1 else ""
    )
    return seconds, peer, peer_seconds + float(skipped)


def _kernels_and_fits(n_splits: int) -> tuple[float, str, float]:
    """CPU time within the quantum kernels and within `SVC.fit`, summed over the folds' threads."""
    spent: dict[str, list[float]] = {"estimate": [], "fit": []}

    def clocked(name: str, function: Callable) -> Callable:
        def call(*arguments, **options):
            start = time.thread_time()
            result = function(*arguments, **options)
            spent[name].append(time.thread_time() - start)
            return result

        return call

    table = load_bbbp()
    with ExitStack() as stack:
        for owner, name in [(FidelityKernel, "estimate"), (SVC, "fit")]:
            stack.enter_context(patch.object(owner, name, clocked(name, getattr(owner, name))))
        bbbp.study(table, bbbp.Settings(splits=n_splits))
    return sum(spent["estimate"]), "its SVM fits", sum(spent["fit"])
