"""Timing, peak memory and Markdown tables, for every benchmark."""

from __future__ import annotations

import multiprocessing
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import psutil

# An installed package has its bytecode, so timed processes must be able to keep theirs.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class Timing:
    result: Any
    seconds: float
    cpu_seconds: float


def timed(function: Callable[[], Any], *, repeats: int = 1) -> Timing:
    """Call ``function`` and return its result with the times of the quickest call."""
    timings = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = function()
        timings.append(Timing(result, time.perf_counter() - wall, time.process_time() - cpu))
    return min(timings, key=lambda timing: timing.seconds)


def peak_memory() -> int:
    """Return the most bytes that this process has held in RAM."""
    if sys.platform == "linux":
        # Unlike getrusage, this does not inherit the peak of the parent process.
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """Return ``function(*arguments)`` from a new interpreter, with its peak memory in bytes.

    ``function`` must be defined at the top of a script that guards its ``main``.
    """
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak_memory, function, arguments).result()


def _with_peak_memory(function, arguments):
    return function(*arguments), peak_memory()


def with_r_package(script: str, *arguments: Any, **environment: str) -> str:
    """Run an R script of this folder on the package's source, and return what it prints."""
    root = Path(__file__).resolve().parents[1]
    libraries = os.pathsep.join(filter(None, [str(root / ".r-library"), os.environ.get("R_LIBS")]))
    environment |= {"R_LIBS": libraries, "RETICULATE_PYTHON": sys.executable}
    subprocess.run(["Rscript", "bootstrap.R"], cwd=root / "r-wrapper", check=True)
    command = ["Rscript", root / "benchmarks" / script, root / "r-wrapper", *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def duration(seconds: float) -> str:
    """Write ``4.21 ms`` or ``12.3 s``."""
    if seconds < 0.9995:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def gigabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.2f} GB"


def machine() -> str:
    """Describe the hardware in a line."""
    from llvmlite.binding import get_host_cpu_name
    from threadpoolctl import threadpool_info

    blas = next((each for each in threadpool_info() if each["user_api"] == "blas"), {})
    return (
        f"{platform.machine()} ({get_host_cpu_name()}), {joblib.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, "
        f"{blas.get('internal_api')} ({blas.get('architecture')})"
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as ``rows`` yields it."""
    print("|", " | ".join(header), "|")
    print("|" + "---|" * len(header), flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()
