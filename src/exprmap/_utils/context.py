"""Settings that hold for a block of code, in one thread."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


@contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[Any]:
    """Give a context variable a value within this block."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)
