"""Runs Python code that holds the GIL, such as drawing, in forked copies of a command."""

from __future__ import annotations

import multiprocessing
import os
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from exprmap._utils.parallel import worker_count
from exprmap._utils.signals import uninterrupted

Task = TypeVar("Task")
Result = TypeVar("Result")


def process_count(n_jobs: int | None) -> int:
    """Count the processes worth forking. Only Linux's system libraries survive a fork."""
    workers = worker_count(n_jobs)
    return workers if workers > 1 and sys.platform == "linux" else 0


@contextmanager
def forked(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_processes: int
) -> Iterator[Callable[[], list[Result]]]:
    """Start the tasks, and yield a function that waits for their results.

    Without processes, that function does the work. Never fork a user's session, whose threads
    may hold locks. The standard pools would hang if either side were killed for lack of memory.
    """
    n_processes = min(n_processes, len(tasks))
    if not n_processes:
        yield lambda: [function(task) for task in tasks]
        return
    receivers: list[Connection] = []

    def work(first: int, sender: Connection) -> None:
        for receiver in receivers:
            receiver.close()
        try:
            outcome: Any = {k: function(tasks[k]) for k in _turns(first, waiting)}
        except Exception as error:
            outcome = error
        with suppress(BrokenPipeError):
            sender.send(outcome)

    def results() -> list[Result]:
        found: dict[int, Result] = {}
        for receiver in receivers:
            try:
                share = receiver.recv()
            except (EOFError, OSError):  # the latter if it ended halfway through its answer
                raise MemoryError("A process was ended, perhaps for lack of memory.") from None
            if isinstance(share, Exception):
                raise share
            found |= share
        return [found[k] for k in range(len(tasks))]

    with ExitStack() as stack:
        # The numbers of the further tasks wait in a pipe, which needs no lock.
        waiting, feed = os.pipe()
        stack.callback(os.close, waiting)
        os.write(feed, array("I", range(n_processes, len(tasks))))
        os.close(feed)
        for first in range(n_processes):
            receiver, sender = multiprocessing.Pipe(duplex=False)
            receivers.append(stack.enter_context(receiver))
            # The child never leaves this block: the parent answers Ctrl-C, and ends it.
            with sender, uninterrupted():
                process = multiprocessing.get_context("fork").Process(
                    target=work, args=(first, sender)
                )
                process.start()
                stack.callback(process.join)
                stack.callback(process.kill)
        yield results


def _turns(first: int, waiting: int) -> Iterator[int]:
    """Yield a process's first task, and then each time the next that no process has taken."""
    yield first
    while number := os.read(waiting, 4):
        yield int.from_bytes(number, sys.byteorder)
