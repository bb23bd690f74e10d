"""Reads a matrix a block of rows at a time, whether it is in memory, in a file or in Dask."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from exprmap._utils import parallel
from exprmap._utils.messages import progress

# It gets a slice of the rows in use and their values, which it may change.
BlockFunction: TypeAlias = Callable[[slice, Any], Any]

VALUES_PER_BLOCK = 2**21
_BLOCKS_PER_CHUNK = 3
_MIN_STORED_FOR_KERNEL = 2**19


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
    # Words the error for infinite values, from the arguments of ``InfiniteValueError``.
    on_infinite: Callable[..., Exception] = InfiniteValueError

    @classmethod
    def of(cls, values: Any, *, keep_sparse: bool = False) -> Blocks:
        """Take all of a matrix."""
        return cls(values, np.arange(values.shape[0]), np.arange(values.shape[1]), keep_sparse)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns in use."""
        return len(self.rows), len(self.columns)

    def __iter__(self) -> Iterator[tuple[slice, Any]]:
        """Yield a slice of the rows in use and their values, in this thread."""
        values = by_rows(self.values)
        try:
            for chunk in self._chunks():
                yield from _cut(chunk.read(values), chunk.first, self.keep_sparse)
        except InfiniteValueError as error:
            raise self.on_infinite(*error.args) from None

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
        self, function: BlockFunction, description: str | None = None, n_jobs: int | None = None
    ) -> Any:
        """Add up what ``map`` would list: numbers, arrays, or tuples of those."""
        work = partial(_map_chunk, _total, function, self.keep_sparse)
        return _total(self.run(work, description, n_jobs))

    def load(self) -> Any:
        """Return all the values in use, in their own type. It may be the matrix itself."""
        if (np.diff(self.rows) <= 0).any():
            rows, order = np.unique(self.rows, return_inverse=True)
            return replace(self, rows=rows).load()[order]
        if in_memory(self.values):
            return take(by_rows(self.values), self.rows, self.columns)
        loaded, parts = None, []
        for first, part in self.run(_as_read, "Reading the values"):
            if sparse.issparse(part):
                parts.append(part)
                continue
            loaded = np.empty(self.shape, part.dtype) if loaded is None else loaded
            loaded[first : first + len(part)] = part
        return sparse.vstack(parts, "csr") if parts else loaded

    def run(
        self, work: Callable[[int, Any], Any], description: str | None, n_jobs: int | None = None
    ) -> Iterator[Any]:
        """Yield ``work(first, values)`` for each chunk, whose values come as they are stored."""
        stored, chunks = by_rows(self.values), self._chunks()
        try:
            if not in_memory(stored) and (client := _dask_client()):
                yield from _on_workers(client, stored, work, chunks, description)
            else:
                yield from parallel.run_tasks(
                    lambda values, chunk: work(chunk.first, chunk.read(values)),
                    stored,
                    chunks,
                    n_jobs=n_jobs,
                    description=description,
                )
        except InfiniteValueError as error:
            raise self.on_infinite(*error.args) from None

    def _chunks(self) -> list[_Chunk]:
        if (np.diff(self.rows) <= 0).any():
            raise ValueError("Blocks can be read only in the order in which they are stored.")
        edges = chunk_edges(self.values)
        firsts = np.searchsorted(self.rows, edges).tolist()
        return [
            _Chunk(slice(*stored), self.rows[first:end] - stored[0], self.columns, first)
            for stored, (first, end) in zip(pairwise(edges), pairwise(firsts), strict=True)
            if first < end
        ] or [_Chunk(slice(0, 0), self.rows, self.columns, 0)]


@dataclass(frozen=True)
class _Chunk:
    """Stored rows that are read at once. ``first`` counts the rows in use before them."""

    stored: slice
    rows: np.ndarray
    columns: np.ndarray
    first: int

    def read(self, values: Any) -> Any:
        if sparse.issparse(values):
            # Unlike scipy's slicing, this copies nothing.
            starts = values.indptr[self.stored.start : self.stored.stop + 1]
            part = sparse.csr_matrix((len(starts) - 1, values.shape[1]), dtype=values.dtype)
            kept = slice(starts[0], starts[-1])
            part.data, part.indices = values.data[kept], values.indices[kept]
            part.indptr = starts - starts[0]
            return self.taken(part)
        part = values[self.stored]
        return self.taken(part.compute(scheduler="synchronous") if is_dask(part) else part)

    def taken(self, part: Any) -> Any:
        return take(by_rows(part), self.rows, self.columns)


def in_memory(values: Any) -> bool:
    """Tell an array or sparse matrix from values in a file or in Dask."""
    return isinstance(values, np.ndarray) or sparse.issparse(values)


def is_dask(values: Any) -> bool:
    """Recognise a Dask array without importing Dask."""
    return hasattr(values, "__dask_graph__")


def is_sparse(values: Any) -> bool:
    """Tell whether the values are stored as a sparse matrix, wherever that is."""
    return hasattr(values._meta if is_dask(values) else values, "format")


def by_rows(values: Any) -> Any:
    """Turn any sparse matrix into CSR, since one that is stored by column has no cheap rows."""
    if getattr(values, "format", None) == "csc" and not in_memory(values):
        values = values.to_memory()
    return sparse.csr_matrix(values) if sparse.issparse(values) else values


def chunk_edges(values: Any) -> list[int]:
    """Cut the rows into chunks of a few blocks, without cutting a chunk of the store."""
    n_rows, n_columns = values.shape
    stored = (getattr(values, "chunks", None) or [1])[0]
    if is_dask(values):
        return [0, *np.cumsum(stored).tolist()]
    height = stored * max(1, _BLOCKS_PER_CHUNK * VALUES_PER_BLOCK // max(n_columns * stored, 1))
    return [*range(0, n_rows, height), n_rows]


def as_dask(values: Any) -> Any:
    """Return values in a file as a Dask array, whose tasks open the file themselves."""
    if is_dask(values):
        return values
    import dask.array as da
    import h5py
    from anndata.experimental import read_elem_lazy

    chunks = chunk_edges(values)[1], values.shape[1]
    if is_sparse(values):
        return read_elem_lazy(values.group, chunks=chunks)
    if isinstance(values, h5py.Dataset):
        values = _Hdf5Array(
            Path(values.file.filename).resolve(), values.name, values.shape, values.dtype
        )
    return da.from_array(values, chunks, name=False, meta=np.empty((0, 0), values.dtype))


@dataclass(frozen=True)
class _Hdf5Array:
    """An array in an HDF5 file. Unlike an open file, it can be sent to a worker."""

    path: Path
    name: str
    shape: tuple[int, int]
    dtype: np.dtype
    ndim = 2

    def __getitem__(self, index: Any) -> np.ndarray:
        import h5py

        with h5py.File(self.path) as file:
            return file[self.name][index]


def take(values: Any, rows: np.ndarray, columns: np.ndarray) -> Any:
    """Select from an array or CSR matrix in memory. To select everything copies nothing."""
    n_rows, n_columns = values.shape
    if len(columns) < n_columns and 2 * len(rows) > n_rows:
        values = _columns(values, columns)
    if len(rows) < n_rows:
        values = values[rows]
    return _columns(values, columns) if len(columns) < values.shape[1] else values


def _columns(values: Any, columns: np.ndarray) -> Any:
    if sparse.issparse(values) and values.nnz >= _MIN_STORED_FOR_KERNEL:
        from exprmap._utils.sparse_columns import take_columns  # Loads numba.

        return take_columns(values, columns)
    # Indexing would turn the layout of rows into one of columns.
    by_row = isinstance(values, np.ndarray) and values.flags.c_contiguous
    return np.asarray(values).take(columns, axis=1) if by_row else values[:, columns]


def as_float(values: Any, *, keep_sparse: bool, copy: bool = True, first: int = 0) -> Any:
    """Return float64 values, as CSR or an array in row order, unless any is infinite."""
    if sparse.issparse(values):
        values = sparse.csr_matrix(values)
        copy |= not values.has_canonical_format
        values = sparse.csr_matrix(values, dtype=np.float64, copy=copy)
        values.sum_duplicates()
    else:
        values = np.asarray(values).astype(np.float64, order="C", copy=copy)
    stored = values.data if sparse.issparse(values) else values.ravel()
    if any(np.isinf(stored[part]).any() for part in parallel.blocks(len(stored), 2**18)):
        rows, columns = (abs(values) == np.inf).nonzero()
        raise InfiniteValueError(first + np.unique(rows), columns[0])
    return values.toarray(order="C") if sparse.issparse(values) and not keep_sparse else values


def _cut(chunk: Any, first: int, keep_sparse: bool) -> Iterator[tuple[slice, Any]]:
    n_rows, n_columns = chunk.shape
    stays_sparse = keep_sparse and sparse.issparse(chunk)
    n_blocks = -(-(chunk.nnz if stays_sparse else n_rows * n_columns) // VALUES_PER_BLOCK)
    for part in parallel.blocks(n_rows, -(-n_rows // max(n_blocks, 1))):
        rows = slice(first + part.start, first + part.stop)
        block = chunk if n_blocks < 2 else chunk[part]
        yield rows, as_float(block, keep_sparse=keep_sparse, first=rows.start)


def _map_chunk(
    collect: Callable[..., Any], function: BlockFunction, keep_sparse: bool, first: int, chunk: Any
) -> Any:
    return collect(function(rows, block) for rows, block in _cut(chunk, first, keep_sparse))


def _as_read(first: int, chunk: Any) -> tuple[int, Any]:
    return first, chunk


def _total(results: Iterator[Any]) -> Any:
    def add(one: Any, other: Any) -> Any:
        return tuple(map(add, one, other)) if isinstance(one, tuple) else one + other

    return reduce(add, results)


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
    work: Callable[[int, Any], Any],
    chunks: list[_Chunk],
    description: str | None,
) -> Iterator[Any]:
    from dask import delayed

    parts = as_dask(values).rechunk({1: -1}).to_delayed()[:, 0]
    part_at = dict(zip(chunk_edges(values), parts, strict=False))
    # Under a key of its own, ``work`` and its data reach each worker once.
    shared, task = delayed(work, traverse=False), delayed(_on_worker)
    futures = client.compute(
        [task(shared, partial(_Chunk.taken, c), c.first, part_at[c.stored.start]) for c in chunks]
    )
    with progress(len(futures), description) as advance:
        # A worker keeps a result until its future is dropped.
        while futures:
            yield futures.pop(0).result()
            advance(1)


def _on_worker(
    work: Callable[[int, Any], Any], taken: Callable[[Any], Any], first: int, part: Any
) -> Any:
    with parallel.serial_blas:
        return work(first, taken(part))
