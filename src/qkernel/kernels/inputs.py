"""What a kernel is called with, checked and in one form."""

import secrets
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils.validation import check_array

from qkernel.checks import check_count
from qkernel.errors import InputError

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def as_rows(X: Any, name: str) -> np.ndarray:
    is_clean = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size
    if is_clean and np.isfinite(X).all():  # check_array takes as long as a small kernel
        return np.ascontiguousarray(X)
    return check_array(X, dtype=np.float64, order="C", input_name=name)


def as_blocks(X: Any, Y: Any) -> tuple[np.ndarray, np.ndarray | None]:
    if Y is None:
        return as_rows(X, "X"), None
    if hasattr(X, "columns") and hasattr(Y, "columns") and list(X.columns) != list(Y.columns):
        raise InputError(
            "X and Y must have the same columns in the same order, "
            f"got {list(X.columns)} and {list(Y.columns)}"
        )
    X, Y = as_rows(X, "X"), as_rows(Y, "Y")
    if X.shape[1] != Y.shape[1]:
        raise InputError(f"X has {X.shape[1]} features, but Y has {Y.shape[1]}")
    return X, Y


def scaled(
    bandwidth: float, X: np.ndarray, Y: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    if bandwidth == 1:
        return X, Y
    return bandwidth * X, None if Y is None else bandwidth * Y


def as_npy_path(out: Any, name: str = "out") -> Path:
    if not isinstance(out, str | PathLike):
        raise InputError(f"{name} must name a .npy file, got a {type(out).__name__}")
    path = Path(out)
    if path.suffix != ".npy" or path.is_dir():
        raise InputError(f"{name} must name a .npy file, got {path}")
    return path


def draw_seed(random_state: Seed) -> int:
    if random_state is None:
        return secrets.randbits(63)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(7))
    return check_count("random_state", random_state, least=0, most=np.inf)
