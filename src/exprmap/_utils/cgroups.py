"""Reads the limits that Linux's control groups, v1 or v2, set on a container or a batch job."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_ROOT = Path("/sys/fs/cgroup")


def free_memory() -> float:
    """Return the bytes that the tightest limit leaves, or infinity."""
    free = math.inf
    for group in _groups("memory"):
        limit = _text(group / "memory.max", group / "memory.limit_in_bytes").strip()
        if limit.isdigit():
            # Cached files give way, so only the processes' own memory counts as used.
            usage = dict(line.split() for line in _text(group / "memory.stat").splitlines())
            free = min(free, int(limit) - int(usage.get("anon", usage.get("total_rss", 0))))
    return max(free, 0)


def usable_cores() -> int:
    """Count the cores that this process may run on, or those that the tightest quota allows."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for group in _groups("cpu"):
        quota = _text(
            group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
        ).split()
        if len(quota) == 2 and quota[0].isdigit():
            cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return cores


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of those that enclose it."""
    for line in _text(_OWN_GROUPS).splitlines():
        # v1 has a tree for each set of controllers. v2 has one tree, and names none.
        _, controllers, own = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = Path(own.lstrip("/"))
            yield from (_ROOT / controllers / each for each in (path, *path.parents))


def _text(*files: Path) -> str:
    """Read those of the files that this system has."""
    return "".join(file.read_text() for file in files if os.access(file, os.R_OK))
