"""AnnData's own formats. h5ad is written so that anndata 0.12 and R's readers can open it."""

from __future__ import annotations

import io
from collections.abc import Callable, Container, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.experimental import read_dispatched, write_dispatched
from scipy import sparse

from exprmap._utils.blocks import Blocks
from exprmap._utils.matrices import as_dask, is_dask, is_large, is_sparse, stays_in_store
from exprmap._utils.messages import inform, listed
from exprmap.io._assemble import check_memory, opened_as, with_unique_axes
from exprmap.io._text.names import made_unique, storable
from exprmap.io._text.source import Source, check_shape

_MAPPINGS = ("obsm", "varm", "obsp", "varp", "layers", "uns")

# While numbers are written, a larger piece holds only those, and is not needed again.
_MAX_METADATA_BYTES = 2**15


def read_h5ad(source: Source) -> AnnData:
    """Read the whole object."""
    with opened_as(source, "h5ad file"), h5py.File(source.path) as file:
        return _read_store(source, file, anndata.read_h5ad)


def read_zarr(source: Source) -> AnnData:
    """Read a store that anndata wrote."""
    import zarr

    with opened_as(source, "zarr store of an AnnData"):
        store = zarr.open_group(source.path.resolve(), mode="r")
        return _read_store(source, store, anndata.read_zarr)


def _read_store(source: Source, store: Any, read_whole: Callable[[Path], AnnData]) -> AnnData:
    names = ["X", "raw/X", *(f"layers/{name}" for name in store.get("layers", ()))]
    found = {name: _matrix(store[name]) for name in names if source.lazy and name in store}
    lazy = {name: x for name, x in found.items() if x is not None and is_large(x)}
    if "X" not in lazy and len(shape := getattr(store.get("X"), "shape", ())) == 2:
        check_shape(source, None, *shape)
    remedy = "Store sparse values by row, as CSR." if source.lazy else "Read it with `lazy`."
    check_memory(source, _n_bytes(store, lazy), remedy)

    def element(read: Any, name: str, stored: Any, *, iospec: Any) -> Any:
        return as_dask(lazy[name.lstrip("/")]) if name.lstrip("/") in lazy else read(stored)

    adata = read_dispatched(store, element) if lazy else read_whole(source.path)
    return with_unique_axes(source, adata)


def _matrix(stored: Any) -> Any:
    """Return a stored matrix, if it can be read by rows."""
    if hasattr(stored, "shape"):
        return stored
    is_csr = stored.attrs.get("encoding-type") == "csr_matrix"
    return anndata.io.sparse_dataset(stored) if is_csr else None


def _n_bytes(stored: Any, skipped: Container[str]) -> int:
    if stored.name.lstrip("/") in skipped:
        return 0
    if hasattr(stored, "shape"):
        return (stored.size or 0) * stored.dtype.itemsize
    return sum(_n_bytes(stored[name], skipped) for name in stored)


def write_h5ad(adata: AnnData, path: Path) -> None:
    """Write every slot, and leave ``adata`` as it is."""
    renamed: list[str] = []
    slots = {"X": adata.X, "obs": adata.obs, "var": adata.var}
    slots |= {name: getattr(adata, name) for name in _MAPPINGS}
    if adata.raw is not None:
        slots["raw"] = {"X": adata.raw.X, "var": adata.raw.var, "varm": adata.raw.varm}

    def fill(file: h5py.File, write: Callable[[str, Any], None]) -> None:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for name, slot in slots.items():
            if slot is None:
                continue
            try:
                write(name, _portable(slot, renamed))
            except (OSError, MemoryError):
                raise
            except Exception as error:
                where = " ".join(getattr(error, "__notes__", ()))
                raise ValueError(
                    f"h5ad cannot hold something in {name}: {error} {where}"
                ) from error
        if "raw" in slots:
            file["raw"].attrs.update({"encoding-type": "raw", "encoding-version": "0.1.0"})

    _write_hdf5(path, fill)
    if renamed:
        inform(f"h5ad cannot hold '/' in a name, so it is '_' in {listed(dict.fromkeys(renamed))}.")


def _keys(keys: Iterable[object], renamed: list[str]) -> list[str]:
    names = [str(key) for key in keys]
    renamed += [name for name in names if "/" in name]
    # Names that need no change have the first claim to their spelling.
    order = sorted(range(len(names)), key=lambda i: "/" in names[i])
    unique = made_unique(storable(names[i]) or "unnamed" for i in order)
    return [name for _, name in sorted(zip(order, unique, strict=True))]


def _portable(value: Any, renamed: list[str]) -> Any:
    if isinstance(value, pd.DataFrame):
        keys = _keys(value.columns, renamed)
        index = value.index
        if not pd.api.types.is_numeric_dtype(index):
            index = pd.Index(np.array(list(map(str, index)), dtype=object), dtype=object)
        name = value.index.name
        index = index.rename(None if name is None or name in keys else storable(str(name)))
        arrays = (_portable_column(column) for _, column in value.items())
        # Without the dtype, pandas 3 would turn the plain strings back into its own type.
        columns = (pd.Series(array, dtype=array.dtype) for array in arrays)
        table = pd.DataFrame(dict(zip(keys, columns, strict=True)), index=range(len(index)))
        return table.set_axis(index)
    if isinstance(value, Mapping):
        # anndata 0.13 lists X among the layers, under None.
        kept = {key: item for key, item in value.items() if key is not None}
        items = (_portable(item, renamed) for item in kept.values())
        return dict(zip(_keys(kept, renamed), items, strict=True))
    if isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return _portable_column(pd.Series(value))
    if isinstance(value, tuple | range):
        return list(value)
    if hasattr(value, "shape") and stays_in_store(value):
        return as_dask(value)
    return value.to_memory() if hasattr(value, "to_memory") else value


def _portable_column(column: pd.Series) -> Any:
    """Store text as plain strings, or as categories where it has missing values or repeats."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories
        if not pd.api.types.is_numeric_dtype(categories):
            categories = pd.Index(made_unique(map(str, categories)), dtype=object)
        return pd.Categorical.from_codes(column.cat.codes, categories, ordered=column.cat.ordered)
    if not pd.api.types.is_numeric_dtype(column):
        column = column.astype(object).convert_dtypes()
    if isinstance(column.dtype, pd.Float32Dtype | pd.Float64Dtype):
        return column.to_numpy(dtype=float, na_value=np.nan)
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    texts = np.array(column.astype(object).map(str, na_action="ignore"), dtype=object)
    if column.notna().all() and len(set(texts)) == len(texts):
        return texts
    return pd.Categorical(texts, pd.Index(sorted(set(texts[column.notna()])), dtype=object))


def _write_hdf5(path: Path, fill: Callable[[h5py.File, Callable[[str, Any], None]], None]) -> None:
    """Call ``fill`` with a new file, and a function that writes a value to it as anndata does.

    After a failed write, as on a full disk, the HDF5 library cannot close its objects and later
    ends the process. So it is not told: it finishes the current array, and the error follows.
    """
    disk = _Disk(path)

    def work() -> None:
        with disk, h5py.File(disk, "w") as file:
            fill(file, partial(write_dispatched, file, callback=disk.write_element))

    # On a thread of its own, as Ctrl-C would fail a write too.
    with ThreadPoolExecutor(1) as pool:
        try:
            error = pool.submit(work).exception()
        except BaseException:
            disk.failure = InterruptedError()
            raise
    if error := disk.failure or error:
        raise error


class _Disk(io.FileIO):
    """A file that keeps its first error, and serves from memory what it could not write."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []
        self._in_numbers = False

    def write_element(
        self, write: Any, group: Any, key: str, value: Any, *, iospec: Any, dataset_kwargs: Any
    ) -> None:
        if self.failure:
            raise self.failure
        is_dense = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        self._in_numbers = is_dense or sparse.issparse(value) or is_dask(value)
        if not is_dask(value) or is_sparse(value) or value.ndim != 2:
            write(group, key, value, dataset_kwargs=dataset_kwargs)
            return
        # anndata would show no progress, and go on to the end after a failure or Ctrl-C.
        array = group.create_dataset(key, value.shape, value.dtype)
        array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for first, chunk in Blocks.of(value).chunks("Writing the values"):
            array[first : first + len(chunk)] = chunk
            if self.failure:
                raise self.failure

    def write(self, data: Any) -> int:
        start, rest = self.tell(), memoryview(data)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        if self.failure and not (self._in_numbers and len(data) > _MAX_METADATA_BYTES):
            self._unwritten.append((start, bytes(data)))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        at, view = self.tell(), memoryview(buffer).cast("B")
        super().readinto(view)
        for start, data in self._unwritten:
            if (low := max(at, start)) < (high := min(at + len(view), start + len(data))):
                view[low - at : high - at] = data[low - start : high - start]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0
