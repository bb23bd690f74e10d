"""Refuses a job that cannot fit in memory, before it starts."""

from __future__ import annotations

import psutil

from exprmap._utils import cgroups

# Below this, asking the system costs more than it can save.
_ALWAYS_FITS = 2**26


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise a ``ValueError`` if ``job`` needs more memory than is free."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := _free_memory()):
        raise ValueError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def _free_memory() -> float:
    """Return the machine's free memory, or less under a limit of the job or of `ulimit -v`."""
    free = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free = min(free, max(0, address_space - process.memory_info().vms))
    return min(free, cgroups.free_memory())
