"""How everything is timed and shown."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

HEADER = ["Case", "qkernel", "Peer", "Ratio", "Target"]


def timed(function: Callable, *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def timed_with_memory(function: Callable, *arguments: Any) -> tuple[float, int, Any]:
    """Also the bytes that the call added to the process at its peak. It needs Linux."""
    before = _memory("VmRSS")
    seconds, result = timed(function, *arguments)
    return seconds, _memory("VmHWM") - before, result  # getrusage's peak would be the parent's


def _memory(name: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0])


def warm_time(function: Callable, fresh_input: Callable) -> float:
    time.sleep(0.3)  # the last contestant's threads may still be spinning
    times = [timed(function, fresh_input())[0]]
    while len(times) < 4 or (sum(times) < 2 and len(times) < 100):
        times.append(timed(function, fresh_input())[0])
    return statistics.median(times[1:])


def compared(
    title: str, seconds: float, peer: str, peer_seconds: float, target: float
) -> tuple[list[str], bool]:
    """A row for `HEADER`. The ratio is the peer's time over ours, so 0.5 is half its speed."""
    ratio = peer_seconds / seconds
    goal = f"{round(target, 2):,}×" + ("" if ratio >= target else ", missed")
    row = [title, duration(seconds), f"{duration(peer_seconds)} ({peer})", times(ratio), goal]
    return row, ratio >= target


def times(ratio: float) -> str:
    if ratio >= 100:
        return f"{float(f'{ratio:.2g}'):,.0f}×"
    return f"{ratio:.1f}×" if ratio >= 1 else f"{ratio:.2f}×"


def duration(seconds: float) -> str:
    unit, name = next(
        u for u in [(3600, "h"), (1, "s"), (1e-3, "ms")] if seconds >= u[0] or u[0] < 1
    )
    return f"{float(f'{seconds / unit:.3g}'):g} {name}"
