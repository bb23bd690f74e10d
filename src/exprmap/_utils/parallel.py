"""The one level of parallelism: independent tasks on threads, or on joblib's active backend."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache, partial
from itertools import islice, pairwise
from numbers import Integral
from types import SimpleNamespace
from typing import Any, TypeVar
from uuid import uuid4

from threadpoolctl import ThreadpoolController

from exprmap._utils import cgroups
from exprmap._utils.context import setting
from exprmap._utils.messages import logger, progress

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")
Team = Callable[[Callable[[int, int], None], int], None]

# Within a task: the event that is set once nobody waits for its result.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
_default_jobs: ContextVar[int] = ContextVar("default_jobs", default=-1)
_SECONDS_BETWEEN_CHECKS = 2.0
# How far each thread may run ahead of the caller, since finished results wait in memory.
_TASKS_AHEAD = 8


class _AbandonedError(Exception):
    """Ends a task whose result nobody waits for any more."""


class _SerialBlas:
    """Holds BLAS at one thread while anyone in the process needs that."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limit = _controller().limit(limits=1, user_api="blas")
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limit.restore_original_limits()


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that the controller finds it)

    return ThreadpoolController()


# Threaded BLAS rounds differently for each thread count, and t-SNE magnifies the last bit.
serial_blas = _SerialBlas()


def worker_count(n_jobs: int | None) -> int:
    """Count the threads that ``n_jobs`` asks for: -1 is all cores, and -2 all but one."""
    n_jobs = _default_jobs.get() if n_jobs is None else n_jobs
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"`n_jobs` must be a whole number other than 0, not {n_jobs!r}.")
    if n_jobs > 0:
        return int(n_jobs)
    return max(1, cgroups.usable_cores() + 1 + int(n_jobs))


def default_jobs(n_jobs: int | None) -> AbstractContextManager[object]:
    """Let ``None`` mean ``n_jobs`` within this block, for the steps that take no such argument."""
    return setting(_default_jobs, worker_count(n_jobs))


def checkpoint() -> None:
    """End this task if the user has pressed Ctrl-C. Long tasks call it between kernel calls."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise _AbandonedError


def in_task() -> bool:
    """Tell whether this thread is running one of ``run_tasks``' tasks."""
    return _abandoned.get() is not None


def blocks(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into slices. Never derive ``size`` from ``n_jobs``."""
    size = max(1, size)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    *,
    n_jobs: int | None = None,
    description: str | None = None,
    distribute: bool = False,
) -> Iterator[Result]:
    """Yield ``function(shared, task)`` for each task, in order.

    Called from inside a task, it runs serially and shows no bar. With ``distribute``, the tasks
    go to joblib's active backend, such as Dask: ``function`` must then be importable, must not
    change ``shared``, and all that is large belongs in ``shared``. Without it they stay on
    this machine's threads.
    """
    workers = min(worker_count(n_jobs), len(tasks))
    if in_task():
        for task in tasks:
            checkpoint()
            yield function(shared, task)
        return

    abandoned = threading.Event()
    work = partial(_run, function, shared, abandoned=abandoned)
    if distribute and _process_backend():
        results = _on_cluster(partial(_run, function), shared, tasks)
    else:
        results = _on_threads(work, tasks, workers) if workers > 1 else (work(t) for t in tasks)
    try:
        with serial_blas, progress(len(tasks), description) as advance:
            for result in results:
                advance(1)
                yield result
    finally:
        abandoned.set()
        # joblib warns of a generator that is dropped or closed, and ends quietly on an exception.
        with suppress(_AbandonedError):
            results.throw(_AbandonedError())


def _on_threads(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Generator[Result]:
    """Yield each result as soon as it is ready. joblib would look only every 10 ms."""
    pool = ThreadPoolExecutor(workers)
    submitted = (pool.submit(work, task) for task in tasks)
    try:
        futures = deque(islice(submitted, _TASKS_AHEAD * workers))
        while futures:
            # An endless wait would not see Ctrl-C on Windows.
            if wait([futures[0]], timeout=0.1).done:
                futures.extend(islice(submitted, 1))
                yield futures.popleft().result()
    finally:
        pool.shutdown(wait=False)


@contextmanager
def team(n_jobs: int | None, max_workers: int) -> Iterator[Team]:
    """Keep threads ready for steps of a millisecond, too short for ``run_tasks``.

    Yields ``together(function, length)``, which calls ``function(first, end)`` on a share of
    ``range(length)`` in each thread. The result must not depend on where the shares end.
    """
    workers = 1 if in_task() else max(1, min(worker_count(n_jobs), max_workers))

    def together(function: Callable[[int, int], None], length: int) -> None:
        own, *others = pairwise(length * k // workers for k in range(workers + 1))
        futures = [pool.submit(function, *share) for share in others]
        function(*own)
        for future in futures:
            future.result()

    with ThreadPoolExecutor(workers) as pool:
        yield together


def _run(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    task: Task,
    abandoned: threading.Event | None = None,
) -> Result:
    with setting(_abandoned, abandoned or threading.Event()), serial_blas:
        checkpoint()
        return function(shared, task)


def _open(work: Callable[[Any], Any], parcel: Any) -> Any:
    # While a cluster has one thread, joblib runs the tasks here, and nobody resolves the future.
    return work((parcel if isinstance(parcel, SimpleNamespace) else parcel.result()).shared)


def _process_backend() -> Any:
    """Return the backend beyond this process that ``joblib.parallel_config`` names, if any."""
    joblib = sys.modules.get("joblib")
    backend = joblib and joblib.parallel.get_active_backend(prefer="threads")[0]
    return None if getattr(backend, "uses_threads", False) else backend


def _on_cluster(work: Callable[..., Any], shared: Any, tasks: Sequence[Any]) -> Generator[Any]:
    """Yield ``work(shared, task=task)`` for each task, in order."""
    import joblib

    # The parcel keeps Dask from searching through the shared data and rebuilding its containers.
    parcel = SimpleNamespace(shared=shared)
    if client := getattr(_process_backend(), "client", None):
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
    import joblib

    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            "A scheduler needs Dask: install exprmap with its 'dask' extra."
        ) from error
    with Client(address, timeout=10), joblib.parallel_config(backend="dask"):
        yield
