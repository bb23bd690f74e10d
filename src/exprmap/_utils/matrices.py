"""The forms that a matrix can take: in memory, in a file, in Dask, or derived from another."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from scipy import sparse

# Half a gigabyte in single precision.
LARGE = 2**27
VALUES_PER_BLOCK = 2**21
_BLOCKS_PER_CHUNK = 3
_MAX_VALUES_PER_CHUNK = 2**26
_MIN_STORED_FOR_KERNEL = 2**19


@dataclass(frozen=True)
class Derived:
    """A matrix whose values are computed from those of ``source`` whenever they are read.

    ``function(rows, columns, values)`` gets positions in the whole matrix and their float64 values,
    which it may change, and returns the new ones. With ``keep_sparse``, it gets CSR where it can.
    """

    source: Any
    function: Callable[[np.ndarray, np.ndarray, Any], Any]
    keep_sparse: bool = False
    dtype: np.dtype = np.dtype(np.float64)  # noqa: RUF009

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the source."""
        return self.source.shape

    def applied(self, rows: np.ndarray, columns: np.ndarray, part: Any) -> Any:
        """Compute the values that belong to a part of the source."""
        part = self.function(rows, columns, as_float(part, keep_sparse=self.keep_sparse))
        return part.astype(self.dtype, copy=False)


@dataclass(frozen=True)
class Hdf5Array:
    """A matrix in an HDF5 file. Unlike an open file, it can be sent to a worker."""

    path: Path
    name: str
    shape: tuple[int, int]
    dtype: np.dtype
    chunks: tuple[int, int] | None
    transposed: bool
    ndim = 2

    @classmethod
    def of(cls, array: Any, *, transposed: bool = False) -> Hdf5Array:
        """Describe an array of h5py."""
        order = slice(None, None, -1 if transposed else 1)
        path, chunks = Path(array.file.filename).resolve(), array.chunks and array.chunks[order]
        return cls(path, array.name, array.shape[order], array.dtype, chunks, transposed)

    def __getitem__(self, index: Any) -> np.ndarray:
        import h5py

        index = index if isinstance(index, tuple) else (index, slice(None))
        with h5py.File(self.path) as file:
            return file[self.name][index[::-1]].T if self.transposed else file[self.name][index]


def in_memory(values: Any) -> bool:
    """Tell whether the values, or those that they are derived from, are in memory."""
    if isinstance(values, Derived):
        return in_memory(values.source)
    return isinstance(values, np.ndarray) or sparse.issparse(values)


def is_dask(values: Any) -> bool:
    """Recognise a Dask array without importing Dask."""
    return hasattr(values, "__dask_graph__")


def stays_in_store(values: Any) -> bool:
    """Tell whether values are never loaded whole: a Dask array, or a large matrix in a file."""
    if isinstance(values, Derived):
        return stays_in_store(values.source)
    if values is None or in_memory(values):
        return False
    return is_dask(values) or is_large(values)


def is_large(values: Any) -> bool:
    """Tell whether a matrix in a file is too large to load. A sparse one also stores indices."""
    n_stored = 2 * values.group["data"].size if is_sparse(values) else math.prod(values.shape)
    return bool(n_stored > LARGE)


def is_sparse(values: Any) -> bool:
    """Tell whether the values come as a sparse matrix, wherever they are."""
    if isinstance(values, Derived):
        return values.keep_sparse and is_sparse(values.source)
    return hasattr(values._meta if is_dask(values) else values, "format")


def by_rows(values: Any) -> Any:
    """Turn any sparse matrix into CSR, since one that is stored by column has no cheap rows."""
    if getattr(values, "format", None) == "csc" and not in_memory(values):
        values = values.to_memory()
    return sparse.csr_matrix(values) if sparse.issparse(values) else values


def chunk_edges(values: Any) -> list[int]:
    """Cut the rows into chunks of a few blocks, without cutting a chunk of the store."""
    if isinstance(values, Derived):
        return chunk_edges(values.source)
    stored = (getattr(values, "chunks", None) or [1])[0]
    if is_dask(values):
        return [0, *np.cumsum(stored).tolist()]
    n_rows, n_columns = values.shape
    height = stored * max(1, _BLOCKS_PER_CHUNK * VALUES_PER_BLOCK // max(n_columns * stored, 1))
    # A store that is chunked by gene is better read several times than all at once.
    height = min(height, max(1, _MAX_VALUES_PER_CHUNK // max(n_columns, 1)))
    return [*range(0, n_rows, height), n_rows]


def read(values: Any, rows: np.ndarray, columns: np.ndarray) -> Any:
    """Return some columns of rows that lie close together, as an array or CSR matrix."""
    if not len(columns) and not is_sparse(values):
        return np.empty((len(rows), 0), values.dtype)
    if is_dask(values):
        # Dask would compute all the columns of a chunk.
        values = getattr(values.dask.layers[values.name], "exprmap_origin", values)
    if isinstance(values, Derived):
        return values.applied(rows, columns, read(values.source, rows, columns))
    start, stop = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
    if sparse.issparse(values):
        # Unlike scipy's slicing, this copies nothing.
        starts = values.indptr[start : stop + 1]
        part = sparse.csr_matrix((stop - start, values.shape[1]), dtype=values.dtype)
        stored = slice(starts[0], starts[-1])
        part.data, part.indices = values.data[stored], values.indices[stored]
        part.indptr = starts - starts[0]
    else:
        part = values[start:stop]
        part = by_rows(part.compute(scheduler="synchronous") if is_dask(part) else part)
    return take(part, rows - start, columns)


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


def as_float(values: Any, *, keep_sparse: bool, copy: bool = True) -> Any:
    """Return float64 values, as CSR or as an array in row order."""
    if not sparse.issparse(values):
        return np.asarray(values).astype(np.float64, order="C", copy=copy)
    values = sparse.csr_matrix(values)
    if not keep_sparse:
        return values.astype(np.float64, copy=False).toarray(order="C")
    copy |= not values.has_canonical_format
    values = sparse.csr_matrix(values, dtype=np.float64, copy=copy)
    values.sum_duplicates()
    return values


def as_dask(values: Any) -> Any:
    """Return values that are not in memory as a Dask array, whose tasks read the store."""
    if is_dask(values):
        return values
    import dask.array as da
    import h5py
    from anndata.experimental import read_elem_lazy

    chunks = chunk_edges(values)[1], values.shape[1]
    meta = (sparse.csr_matrix if is_sparse(values) else np.empty)((0, 0), dtype=values.dtype)
    if isinstance(values, Derived):
        source = as_dask(values.source).rechunk({1: -1})
        task = partial(_derived_chunk, replace(values, source=None))
        array = source.map_blocks(task, dtype=values.dtype, meta=meta, name=_new_name())
    elif is_sparse(values):
        by_column = values.format == "csc"
        return read_elem_lazy(values.group, chunks=(-1, -1) if by_column else chunks)
    else:
        values = Hdf5Array.of(values) if isinstance(values, h5py.Dataset) else values
        array = da.from_array(values, chunks, name=_new_name(), meta=meta, fancy=False)
    # A copy keeps this layer of the graph as its last, and a subset or an edit does not.
    array.dask.layers[array.name].exprmap_origin = values
    return array


def _new_name() -> str:
    return f"exprmap-{uuid4().hex}"


def _derived_chunk(derived: Derived, part: Any, block_info: Any = None) -> Any:
    rows, columns = (np.arange(*bounds) for bounds in block_info[None]["array-location"])
    return derived.applied(rows, columns, part)
