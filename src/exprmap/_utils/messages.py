"""What the package tells its user: notices, warnings and progress."""

from __future__ import annotations

import difflib
import logging
import sys
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import islice
from pathlib import Path

from exprmap._utils.context import setting

_PACKAGE_FOLDER = str(Path(__file__).parents[1])
_SECONDS_BEFORE_BAR = 1.5


class ExprmapWarning(UserWarning):
    """The result stands, but something about the input deserves a look."""


class _CurrentStderr(logging.Handler):
    """Looks up ``sys.stderr`` at each notice, as notebooks and tests replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


logger = logging.getLogger("exprmap")
logger.addHandler(_CurrentStderr())
# The user may have set a level before this module was loaded.
logger.setLevel(logger.level or logging.INFO)
logger.propagate = False

_listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


def inform(message: str) -> None:
    """Say what was done. Raising the level of the ``exprmap`` logger silences this."""
    logger.info(message)


def warn(message: str) -> None:
    """Warn, pointing at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ExprmapWarning, stacklevel=level)


def counted(number: int, noun: str) -> str:
    """Write ``1 sample`` or ``1,200 samples``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[object], maximum: int = 8) -> str:
    """Quote the first few names and count the rest."""
    names = names if isinstance(names, Collection) else list(names)
    rest = f" and {len(names) - maximum:,} more" if len(names) > maximum else ""
    return ", ".join(f"'{name}'" for name in islice(names, maximum)) + rest


def suggestion(wrong: object, choices: Iterable[object]) -> str:
    """Return a sentence that points from a misspelt name to the right one."""
    by_lower_case = {str(choice).lower(): str(choice) for choice in choices}
    if close := difflib.get_close_matches(str(wrong).lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    if by_lower_case:
        return f"Choose from {listed(by_lower_case.values(), maximum=15)}."
    return "There are none."


@contextmanager
def stopwatch(step: str) -> Iterator[None]:
    """Log a step's duration, which shows when the logger's level is ``DEBUG``."""
    start = time.perf_counter()
    yield
    logger.debug("%s: %.2f s", step, time.perf_counter() - start)


def progress_to(listener: Callable[[str, int, int], None]) -> AbstractContextManager[object]:
    """Send this thread's progress to ``listener(description, done, total)``, in place of a bar."""
    return setting(_listener, listener)


@contextmanager
def progress(total: int, description: str | None) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. Only long, named work shows one, and never in a log."""
    if description is None or not logger.isEnabledFor(logging.INFO):
        yield lambda steps: None
    elif listener := _listener.get():
        done = 0

        def advance(steps: int) -> None:
            nonlocal done
            done += steps
            listener(description, done, total)

        yield advance
    elif (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules:
        from tqdm import tqdm

        with tqdm(
            total=total,
            desc=description,
            unit_scale=total > 10**6,
            delay=_SECONDS_BEFORE_BAR,
            mininterval=0.2,
            leave=False,
        ) as bar:
            yield bar.update
    else:
        yield lambda steps: None


def distance_name(metric: str) -> str:
    """Name a metric as a paper would."""
    sign, _, base = metric.rpartition("_")
    name = "squared Euclidean" if base == "sqeuclidean" else base.capitalize()
    return f"{ {'abs': 'absolute ', 'anti': 'anti-'}.get(sign, '') }{name} distance"
