"""Lets a command stop promptly, and a write clear up after itself, on Ctrl-C or a signal."""

from __future__ import annotations

import _thread
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

# A scheduler's stop and a closed terminal. Windows has no SIGHUP.
_TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SECONDS_BEFORE_RETRY = 0.05


@contextmanager
def _handled(numbers: list[int], handler: Callable[..., Any]) -> Iterator[None]:
    """Handle signals, but not those that are ignored, as under nohup, or that C code handles."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def _delivered_afterwards(numbers: list[int], *, unwind: bool) -> Iterator[None]:
    received = []

    def note(number: int, _: object) -> None:
        received.append(number)
        if unwind:
            raise KeyboardInterrupt

    try:
        with _handled(numbers, note):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def uninterrupted() -> AbstractContextManager[None]:
    """Make Ctrl-C, SIGTERM and SIGHUP wait until a short block has ended."""
    return _delivered_afterwards([signal.SIGINT, *_TERMINATING], unwind=False)


def unwinding() -> AbstractContextManager[None]:
    """Run a block's ``finally`` clauses before a signal ends the process."""
    fatal = [number for number in _TERMINATING if signal.getsignal(number) == signal.SIG_DFL]
    return _delivered_afterwards(fatal, unwind=True)


@contextmanager
def stoppable() -> Iterator[None]:
    """Treat a scheduler's SIGTERM, and a closed terminal, as Ctrl-C."""
    usual_hook = sys.unraisablehook

    def interrupt_again(lost: Any) -> None:
        # Python drops an interrupt that lands in a finaliser, and matplotlib runs many of those.
        if issubclass(lost.exc_type, KeyboardInterrupt):
            threading.Timer(_SECONDS_BEFORE_RETRY, _thread.interrupt_main, [signal.SIGTERM]).start()
        else:
            usual_hook(lost)

    sys.unraisablehook = interrupt_again
    try:
        with _handled(_TERMINATING, signal.default_int_handler):
            yield
    finally:
        sys.unraisablehook = usual_hook
