"""The memory limits that Linux puts on this process: `ulimit -v`, cgroups and Slurm."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

_ROOT = Path("/")
# For each version of cgroups: the file with the limit, and the line of memory.stat that counts
# what cannot be reclaimed.
_VERSION_2 = "memory.max", "anon"
_VERSION_1 = "memory.limit_in_bytes", "total_rss"
_NO_LIMIT = 2**62  # version 1 writes a number above this


def room_within_limits() -> list[int]:
    """The bytes that are left under each limit that applies."""
    process = psutil.Process()
    used = process.memory_info()
    room = []
    address_space, _ = process.rlimit(psutil.RLIMIT_AS)
    if address_space != psutil.RLIM_INFINITY:
        room.append(address_space - used.vms)
    for limit_file, counter in _cgroup_files(_ROOT):
        limit = limit_file.read_text().strip()
        if limit.isdecimal() and int(limit) < _NO_LIMIT:
            room.append(int(limit) - max(used.rss, _used_by_group(limit_file.parent, counter)))
    megabytes = _slurm_megabytes()
    if megabytes:  # some clusters enforce it by polling, without a cgroup
        room.append(megabytes * 2**20 - used.rss)
    return room


@cache
def _cgroup_files(root: Path) -> list[tuple[Path, str]]:
    """Of this process's group and of every group above it, since each may set the limit."""
    files = [
        (folder / name, counter)
        for mount, group, (name, counter) in _memberships(root)
        for folder in (mount / part for part in [group, *group.parents])
    ]
    return [(path, counter) for path, counter in files if os.access(path, os.R_OK)]


def _memberships(root: Path) -> Iterator[tuple[Path, Path, tuple[str, str]]]:
    listing = root / "proc/self/cgroup"
    mount = root / "sys/fs/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers:
            yield mount, Path(group.lstrip("/")), _VERSION_2
        elif "memory" in controllers.split(","):
            yield mount / "memory", Path(group.lstrip("/")), _VERSION_1


def _used_by_group(folder: Path, counter: str) -> int:
    statistics = folder / "memory.stat"
    lines = statistics.read_text().splitlines() if statistics.exists() else []
    return int(dict(map(str.split, lines)).get(counter, 0))


def _slurm_megabytes() -> int:
    """The job's share of this node; 0 if it has all of it, or there is no job."""
    n_cpus = number_in_environment("SLURM_CPUS_ON_NODE") or 1
    per_cpu = number_in_environment("SLURM_MEM_PER_CPU")
    return number_in_environment("SLURM_MEM_PER_NODE") or per_cpu * n_cpus


def number_in_environment(name: str) -> int:
    """The variable's value; 0 if it is unset, or no whole number."""
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0
