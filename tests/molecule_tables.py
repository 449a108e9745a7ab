"""Molecules for tests: made-up ones, and BBBP where it has been downloaded."""

import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

BBBP = Path(os.environ.get("QKERNEL_DATA_DIR", "."), "BBBP.csv").resolve()
needs_bbbp = pytest.mark.skipif(not BBBP.is_file(), reason="no BBBP.csv in QKERNEL_DATA_DIR")

_RINGS = ["c1ccccc1", "C1CCCCC1", "C1CC1", "c1ccncc1", "C1CCOC1", "c1ccsc1"]
_GREASY, _POLAR = ["CC", "ClC", "CCCC"], ["OC(=O)", "NC(=O)C(O)", "OCC(O)"]


def made_up_molecules():
    """Two linked rings and a side chain. `p_np` is 1 where the chain is greasy."""
    random = np.random.default_rng(0)
    rows = []
    for first, link, second in product(_RINGS, ["C", "CC"], _RINGS):
        label = int(random.integers(2))
        rows.append((random.choice([_POLAR, _GREASY][label]) + first + link + second, label))
    return pd.DataFrame(rows, columns=["smiles", "p_np"])
