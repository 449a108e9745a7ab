"""Argument checks. Each message gives the argument, the rule and the value."""

import math
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from qkernel.errors import InputError


def check_count(name: str, value: Any, least: int = 1, most: float = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")
    if int(value) > most:
        raise InputError(f"{name} must be at most {most}, got {value!r}")
    return int(value)


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not abs(value) <= sys.float_info.max:  # false for NaN too
        raise InputError(f"{name} must be a finite number, got {value!r}")
    if not low <= float(value) <= high:
        rule = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be {rule}, got {value!r}")
    return float(value)


def check_positive(name: str, value: Any) -> float:
    if check_number(name, value) <= 0:
        raise InputError(f"{name} must be above 0, got {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return value


def check_flag(name: str, value: Any) -> bool:
    if isinstance(value, str) or value not in (True, False):
        raise InputError(f"{name} must be True or False, got {value!r}")
    return bool(value)
