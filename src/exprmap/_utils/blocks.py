"""Passes over a matrix, a block of rows at a time, on threads or on a Dask cluster."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from exprmap._utils import matrices, parallel
from exprmap._utils.arrays import stored_values
from exprmap._utils.matrices import (
    Derived,
    as_dask,
    as_float,
    by_rows,
    chunk_edges,
    in_memory,
    take,
)
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import progress
from exprmap._utils.parallel import watching_workers

# It gets a slice of the rows in use and their values, which it may change.
BlockFunction: TypeAlias = Callable[[slice, Any], Any]

_MIN_ROWS_IN_HEAD = 50
# The genes that were last loaded from a store stay in memory, if they take no more.
_MAX_BYTES_KEPT = 2**31
# Fewer are for a plot, and must not displace the genes of the analysis.
_MIN_GENES_KEPT = 1000


class InfiniteValueError(ValueError):
    """A block holds an infinite value. The arguments are the rows, and the first column."""


@dataclass(frozen=True)
class Blocks:
    """Some rows and columns of a matrix. Both are in rising order, except for ``load``.

    A block is a new float64 array, with NaN for missing values. With ``keep_sparse``, the blocks of
    a sparse matrix are CSR. Their bounds never depend on ``n_jobs``, so neither do sums.
    """

    values: Any
    rows: np.ndarray
    columns: np.ndarray
    keep_sparse: bool = False
    # Words the error for infinite values, from their positions in the whole matrix.
    on_infinite: Callable[..., Exception] = InfiniteValueError
    # What is known about the matrix, if it lasts: see ``known_about``.
    known: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Any, *, keep_sparse: bool = False) -> Blocks:
        """Take all of a matrix. Blocks stay as they are."""
        if isinstance(values, Blocks):
            return values
        return cls(values, np.arange(values.shape[0]), np.arange(values.shape[1]), keep_sparse)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns in use."""
        return len(self.rows), len(self.columns)

    def part(self, rows: Any = slice(None), columns: Any = slice(None)) -> Blocks:
        """Return some of the rows and columns in use."""
        return replace(self, rows=self.rows[rows], columns=self.columns[columns])

    def derived(self, function: Callable[..., Any], *, keep_sparse: bool) -> Blocks:
        """Return values that are computed from these, by the function of a ``Derived``."""
        source = by_rows(self.values)
        # A file that is open now may be closed by the time that the values are read.
        source = as_dask(source) if matrices.stays_in_store(source) else source
        values = Derived(source, function, keep_sparse and self.keep_sparse)
        return replace(self, values=values, known={})

    def __getitem__(self, rows: Any) -> Any:
        """Return a few rows, as one block."""
        return as_float(self.part(rows).load_finite(), keep_sparse=self.keep_sparse)

    def head(self) -> Any:
        """Return the first rows, about a block of them."""
        return self[: max(matrices.VALUES_PER_BLOCK // max(self.shape[1], 1), _MIN_ROWS_IN_HEAD)]

    def __iter__(self) -> Iterator[tuple[slice, Any]]:
        """Yield a slice of the rows in use and their values, in this thread."""
        try:
            for first, chunk in self.chunks("Reading the values"):
                yield from _cut(chunk, first, self.keep_sparse)
        except InfiniteValueError as error:
            raise self._named(error) from None

    def map(
        self, function: BlockFunction, description: str | None = None, n_jobs: int | None = None
    ) -> list[Any]:
        """Return ``function(rows, values)`` for each block, in order.

        It runs on threads, or on the workers of a Dask client if the values are not in memory. So
        it must be importable, or a ``partial`` of such a function. ``description`` names the bar.
        """
        work = partial(_map_chunk, list, function, self.keep_sparse)
        return [result for some in self.run(work, description, n_jobs) for result in some]

    def sum(
        self,
        function: BlockFunction,
        description: str | None = None,
        n_jobs: int | None = None,
        add: np.ufunc = np.add,
    ) -> Any:
        """Add up what ``map`` would list: numbers, arrays, or tuples of those."""
        work = partial(_map_chunk, partial(_total, add), function, self.keep_sparse)
        return _total(add, self.run(work, description, n_jobs))

    def once(self, summarize: Callable[..., Any], *arrays: np.ndarray) -> Any:
        """Return ``summarize(self, *arrays)``, found once in a call of a tool or of the report."""
        key = summarize, *(array.tobytes() for array in (self.rows, self.columns, *arrays))
        if key not in self.known:
            self.known[key] = summarize(self, *arrays)
        return self.known[key]

    def load(self, dtype: Any = None) -> Any:
        """Return all the values in use, which may be the matrix itself.

        ``dtype`` applies only where dense values are gathered from a store.
        """
        if (np.diff(self.rows) <= 0).any():
            rows, order = np.unique(self.rows, return_inverse=True)
            return replace(self, rows=rows).load(dtype)[order]
        values, columns = self._source()
        if in_memory(values) and not isinstance(values, Derived):
            return take(values, self.rows, columns)
        n_rows, n_columns = values.shape
        is_worth_keeping = (
            2 * len(self.rows) > n_rows and _MIN_GENES_KEPT <= len(columns) < n_columns
        )
        if is_worth_keeping and n_rows * len(columns) * values.dtype.itemsize <= _MAX_BYTES_KEPT:
            self.known.pop("kept", None)
            kept = replace(self, rows=np.arange(n_rows))._gathered(None)
            self.known["kept"] = kept, columns
            return take(kept, self.rows, np.arange(len(columns)))
        return self._gathered(dtype)

    def load_finite(self, dtype: Any = None) -> Any:
        """Do as ``load``, but refuse infinite values."""
        values = self.load(dtype)
        try:
            _refuse_infinite(values, 0)
        except InfiniteValueError as error:
            raise self._named(error) from None
        return values

    def as_matrix(self, dtype: Any, *, lazy: bool) -> Any:
        """Return a new matrix of all the values, in memory or as a Dask array."""
        derived = (
            self if isinstance(self.values, Derived) else self.derived(_same, keep_sparse=True)
        )
        values = replace(derived.values, dtype=np.dtype(dtype))
        if lazy:
            return as_dask(values)
        if not matrices.is_sparse(values):
            require_memory(
                values.dtype.itemsize * self.shape[0] * self.shape[1],
                f"Transforming {self.shape[0]:,} x {self.shape[1]:,} values",
                "Save them as h5ad, and read that with `lazy`.",
            )
        return Blocks.of(values).load()

    def run(
        self, work: Callable[[int, Any], Any], description: str | None, n_jobs: int | None = None
    ) -> Iterator[Any]:
        """Yield ``work(first, values)`` for each chunk, whose values come as they are stored.

        ``first`` counts the rows in use before the chunk.
        """
        (values, columns), chunks = self._source(), self._chunks()
        try:
            if not in_memory(values) and (client := _dask_client()):
                yield from _on_workers(client, values, columns, work, chunks, description)
            else:
                yield from parallel.run_tasks(
                    lambda _, chunk: work(chunk[0], matrices.read(values, chunk[1], columns)),
                    None,
                    chunks,
                    n_jobs=n_jobs,
                    description=description,
                )
        except InfiniteValueError as error:
            raise self._named(error) from None

    def chunks(self, description: str) -> Iterator[tuple[int, Any]]:
        """Yield ``first`` and the values of each chunk, reading none before it is wanted."""
        (values, columns), chunks = self._source(), self._chunks()
        with progress(len(chunks), description) as advance:
            for first, rows in chunks:
                yield first, matrices.read(values, rows, columns)
                advance(1)

    def _named(self, error: InfiniteValueError) -> Exception:
        """Word an error whose positions are among the rows and columns in use."""
        rows, column = error.args
        return self.on_infinite(self.rows[rows], self.columns[column])

    def _gathered(self, dtype: Any) -> Any:
        loaded, parts = None, []
        for first, part in self.run(_as_read, "Reading the values"):
            if sparse.issparse(part):
                parts.append(part)
                continue
            loaded = np.empty(self.shape, dtype or part.dtype) if loaded is None else loaded
            loaded[first : first + len(part)] = part
        return sparse.vstack(parts, "csr") if parts else loaded

    def _source(self) -> tuple[Any, np.ndarray]:
        """Return the matrix to read from, and the columns' positions in it."""
        kept, columns = self.known.get("kept", (None, ()))
        if kept is not None and np.isin(self.columns, columns).all():
            return kept, np.searchsorted(columns, self.columns)
        return by_rows(self.values), self.columns

    def _chunks(self) -> list[tuple[int, np.ndarray]]:
        if (np.diff(self.rows) <= 0).any():
            raise ValueError("Blocks can be read only in the order in which they are stored.")
        edges = chunk_edges(self.values)
        if not in_memory(self.values) and not matrices.is_sparse(self.values):
            height, width = np.diff(edges).max(initial=0), self.values.shape[1]
            job = f"Reading a chunk of {height:,} x {width:,} values"
            require_memory(3 * 8 * height * width, job, "Store them in chunks of fewer samples.")
        firsts = np.unique(np.searchsorted(self.rows, edges)).tolist()
        return [(first, self.rows[first:end]) for first, end in pairwise(firsts)] or [
            (0, self.rows)
        ]


def _refuse_infinite(values: Any, first: int) -> None:
    """Raise an ``InfiniteValueError`` for an array or CSR matrix whose rows start at ``first``."""
    stored = stored_values(values).ravel("K")
    if any(np.isinf(stored[part]).any() for part in parallel.blocks(len(stored), 2**18)):
        rows, columns = (abs(values) == np.inf).nonzero()
        raise InfiniteValueError(first + np.unique(rows), columns[0])


def _cut(chunk: Any, first: int, keep_sparse: bool) -> Iterator[tuple[slice, Any]]:
    _refuse_infinite(chunk, first)
    n_rows, n_columns = chunk.shape
    n_values = chunk.nnz if keep_sparse and sparse.issparse(chunk) else n_rows * n_columns
    n_blocks = max(1, -(-n_values // matrices.VALUES_PER_BLOCK))
    for part in parallel.blocks(n_rows, -(-n_rows // n_blocks)):
        block = as_float(chunk if n_blocks == 1 else chunk[part], keep_sparse=keep_sparse)
        yield slice(first + part.start, first + part.stop), block


def _map_chunk(
    collect: Callable[..., Any], function: BlockFunction, keep_sparse: bool, first: int, chunk: Any
) -> Any:
    return collect(function(rows, block) for rows, block in _cut(chunk, first, keep_sparse))


def _same(rows: np.ndarray, columns: np.ndarray, values: Any) -> Any:
    return values


def _as_read(first: int, chunk: Any) -> tuple[int, Any]:
    return first, chunk


def _total(add: np.ufunc, results: Iterator[Any]) -> Any:
    def both(one: Any, other: Any) -> Any:
        return tuple(map(both, one, other)) if isinstance(one, tuple) else add(one, other)

    return reduce(both, results)


def _dask_client() -> Any:
    if "distributed" not in sys.modules or parallel.in_task():
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _on_workers(
    client: Any,
    values: Any,
    columns: np.ndarray,
    work: Callable[[int, Any], Any],
    chunks: list[tuple[int, np.ndarray]],
    description: str | None,
) -> Iterator[Any]:
    from dask import delayed

    parts, edges = as_dask(values).rechunk({1: -1}).to_delayed()[:, 0], chunk_edges(values)
    # Under a key of its own, the function and its data reach each worker once.
    shared, tasks = delayed(partial(_on_worker, work, columns), traverse=False), []
    for first, rows in chunks:
        k = np.searchsorted(edges, rows[0], "right") - 1 if len(rows) else 0
        tasks.append(delayed(operator.call)(shared, first, rows - edges[k], parts[k]))
    futures = client.compute(tasks)
    with watching_workers(client), progress(len(futures), description) as advance:
        # A worker keeps a result until its future is dropped.
        while futures:
            yield futures.pop(0).result()
            advance(1)


def _on_worker(
    work: Callable[[int, Any], Any], columns: np.ndarray, first: int, rows: np.ndarray, part: Any
) -> Any:
    with parallel.serial_blas:
        return work(first, take(by_rows(part), rows, columns))
