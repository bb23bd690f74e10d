"""Lets the steps of one analysis share costly intermediates, such as principal components."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse

from exprmap._utils.context import setting
from exprmap._utils.matrices import is_dask
from exprmap._utils.parallel import blocks, in_task

Function = TypeVar("Function", bound=Callable[..., Any])

_MAX_KEPT = 8
_VALUES_PER_BLOCK = 2**20
_kept: ContextVar[dict[Any, Any] | None] = ContextVar("kept", default=None)
_facts: ContextVar[dict[Any, tuple[Any, dict[Any, Any]]] | None] = ContextVar("facts", default=None)


@contextmanager
def values_unchanged() -> Iterator[None]:
    """Promise that no matrix is edited in place within this block, as only our own code runs."""
    outer = _facts.get()
    with setting(_facts, {} if outer is None else outer):
        yield


def known_about(values: Any) -> dict[Any, Any]:
    """Return a place for what a pass over a matrix has found. It lasts for ``values_unchanged``."""
    facts = _facts.get()
    # A Dask array's name stands for its values. Holding any other matrix keeps its id from reuse.
    key = values.name if is_dask(values) else id(values)
    return {} if facts is None else facts.setdefault(key, (values, {}))[1]


def sharing() -> AbstractContextManager[object]:
    """Within this block, a ``shared`` function answers a repeated question from memory."""
    return setting(_kept, {})


def shared(function: Function) -> Function:
    """Mark a function of a matrix and plain values, whose result does not depend on ``n_jobs``.

    A matrix is known by its content, so sharing changes the time and never a result.
    """

    @wraps(function)
    def remembering(x: Any, *arguments: Any, n_jobs: int | None = None, **options: Any) -> Any:
        kept = _kept.get()
        if kept is None or in_task():
            return function(x, *arguments, n_jobs=n_jobs, **options)
        key = function, _digest(x), arguments, tuple(sorted(options.items()))
        result = kept.pop(key) if key in kept else function(x, *arguments, n_jobs=n_jobs, **options)
        kept[key] = result
        if len(kept) > _MAX_KEPT:
            del kept[next(iter(kept))]
        return copy.deepcopy(result)

    return cast(Function, remembering)


def _digest(x: Any) -> tuple[Any, ...]:
    digest = hashlib.sha256()
    for array in (x.data, x.indices, x.indptr) if sparse.issparse(x) else (x,):
        for rows in blocks(len(array), _VALUES_PER_BLOCK // max(array[:1].size, 1)):
            digest.update(np.ascontiguousarray(array[rows]).data)
    return getattr(x, "format", "dense"), x.shape, x.dtype, digest.digest()
