"""A matrix of measured values from a file."""

from pathlib import Path

import numpy as np
import pandas as pd

from qkernel.errors import InputError


def read_matrix(path: Path) -> np.ndarray:
    """From `.npy`, or else from comma-separated numbers without a header. Blanks are NaN."""
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path).astype(float, casting="safe")
        return pd.read_csv(path, header=None, dtype=float).to_numpy(copy=True)
    except (ValueError, TypeError, EOFError) as error:
        raise InputError(
            f"cannot read {path} as a .npy matrix, or as comma-separated numbers without a "
            f"header: {error}"
        ) from error
