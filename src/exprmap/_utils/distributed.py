"""Runs tasks in other processes, on the backend that the user made active in joblib."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any
from uuid import uuid4

import joblib
from joblib.parallel import get_active_backend

from exprmap._utils.messages import logger

_SECONDS_BETWEEN_CHECKS = 2.0


def _open(work: Callable[[Any], Any], parcel: Any) -> Any:
    # While a cluster has one thread, joblib runs the tasks here, and nobody resolves the future.
    return work((parcel if isinstance(parcel, SimpleNamespace) else parcel.result()).shared)


def process_backend() -> Any:
    """Return the backend beyond this process that ``joblib.parallel_config`` names, if any."""
    backend, _ = get_active_backend(prefer="threads")
    return None if getattr(backend, "uses_threads", False) else backend


def run_on_cluster(work: Callable[..., Any], shared: Any, tasks: Sequence[Any]) -> Generator[Any]:
    """Yield ``work(shared, task=task)`` for each task, in order."""
    # The parcel keeps Dask from searching through the shared data and rebuilding its containers.
    parcel = SimpleNamespace(shared=shared)
    if client := getattr(process_backend(), "client", None):
        # Scattered data is lost with its worker. The result of a task is made again from the
        # scheduler's copy, and still reaches each worker only once.
        parcel = client.submit(
            partial(SimpleNamespace, shared=shared), key=f"exprmap-data-{uuid4().hex}"
        )
    with watching_workers(client) if client else nullcontext():
        yield from joblib.Parallel(n_jobs=-1, batch_size=1, return_as="generator")(
            joblib.delayed(_open)(partial(work, task=task), parcel) for task in tasks
        )


@contextmanager
def watching_workers(client: Any) -> Iterator[None]:
    """Say when a Dask cluster has no workers. Its tasks wait, as a batch system may send more."""
    done = threading.Event()

    def watch() -> None:
        had_workers = True
        # Dask itself reports a lost scheduler.
        with suppress(OSError):
            while not done.wait(_SECONDS_BETWEEN_CHECKS):
                has_workers = bool(client.nthreads())
                if had_workers and not has_workers:
                    # A warning would be held back until the step ends.
                    logger.warning(
                        "The Dask cluster has no workers left, so the run is waiting. Start a "
                        "worker to go on, or interrupt the run. Workers often die for lack of "
                        "memory or of time."
                    )
                had_workers = has_workers

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def dask_scheduler(address: str) -> Iterator[None]:
    """Send the searches to the Dask scheduler at ``address``."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            "A scheduler needs Dask: install exprmap with its 'dask' extra."
        ) from error
    with Client(address, timeout=10), joblib.parallel_config(backend="dask"):
        yield
