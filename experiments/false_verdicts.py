"""How often `qkernel.compare`, with its defaults, gives a verdict on pure noise.

Usage: python experiments/false_verdicts.py [RUNS]
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd

import qkernel

KINDS = ["classes", "uneven groups", "classes", "regression"]
verdicts = Counter()
for seed in range(int(sys.argv[1]) if sys.argv[1:] else 100):
    random = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    frame = pd.DataFrame(random.normal(size=(80, 2)), columns=["a", "b"])
    frame["y"] = random.integers(2, size=80)
    options = {}
    if kind == "regression":
        frame["y"] = random.normal(size=80)
        options = {"task": "regression"}
    if kind == "uneven groups":
        frame["site"] = np.where(random.random(80) < 0.4, 0, random.integers(1, 9, 80))
        options = {"group": "site"}
    verdict = qkernel.compare(frame, "y", seed=seed, **options).summary["difference"]["verdict"]
    verdicts[kind, verdict] += 1
    print(seed, kind, verdict, flush=True)
print(*(f"{kind}, {verdict}: {count}" for (kind, verdict), count in verdicts.items()), sep="\n")
