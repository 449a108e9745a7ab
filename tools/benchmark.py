"""Time qkernel and its peers side by side, and check that they agree.

    python tools/benchmark.py                        every case
    python tools/benchmark.py devices                one subject of tools/benchmarks
    python tools/benchmark.py zz:12x500 noisy:5x90   cases of any size, as QUBITSxROWS

Each case runs in a new process.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from qkernel import FidelityKernel
from qkernel.reporting.markdown import markdown_table

SUBJECTS = [
    "kernels",
    "devices",
    "compare",
    "branch_transfer",
    "equivariant",
    "kmeans",
    "scale",
    "chip",
    "training",
]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=SUBJECTS)
    wanted, chosen = parser.parse_args().cases, {}
    # Importing a subject loads its peers, so those that are not asked for are left alone.
    for name in wanted if set(wanted) <= set(SUBJECTS) else SUBJECTS:
        subject = import_module(f"benchmarks.{name}")
        families = {case.partition(":")[0] for case in subject.TARGETS}
        chosen[subject] = [
            case for case in wanted if ":" in case and case.partition(":")[0] in families
        ]
        chosen[subject] += list(subject.TARGETS) if name in wanted else []
    if unknown := set(wanted).difference(SUBJECTS, *chosen.values()):
        parser.error(f"unknown cases: {', '.join(unknown)}")

    all_met = True
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        # Fill numba's disk cache, as the first use ever does.
        pool.submit(FidelityKernel(shots=1), [[0.0]]).result()
        for subject, cases in chosen.items():
            if cases:
                print(f"\n{markdown_table([subject.HEADER])}", flush=True)
            for row, met in pool.map(subject.measure, cases):
                print(f"| {' | '.join(row)} |", flush=True)
                all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
