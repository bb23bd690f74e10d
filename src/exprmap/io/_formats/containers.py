"""Formats that a library reads: h5ad, zarr, ARCHS4, loom, GCTX, 10x matrices and R's files."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Container, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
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
from exprmap._utils.matrices import (
    Hdf5Array,
    as_dask,
    is_dask,
    is_large,
    is_sparse,
    stays_in_store,
)
from exprmap._utils.messages import counted, inform, listed
from exprmap._utils.parallel import blocks
from exprmap.io._assemble import assemble, check_memory, opened_as, with_unique_axes
from exprmap.io._text.body import frame, labels, typed
from exprmap.io._text.cells import made_unique, parse_count, storable
from exprmap.io._text.files import Source, check_shape, unpacked

_VALUES_PER_BLOCK = 2**24
# The Connectivity Map's mark for no value.
_NO_VALUE = "-666"

# Its other fields, such as protocols, would take gigabytes.
_ARCHS4_FIELDS = (
    "geo_accession",
    "series_id",
    "title",
    "source_name_ch1",
    "characteristics_ch1",
    "singlecellprobability",
)
_ARCHS4_IDS = ("ensembl_gene", "ensembl_gene_id", "ensembl_id", "symbol", "gene_symbol", "genes")

_MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz)?")
_GENES = "Gene Expression"

R_SUFFIXES = (".rds", ".rdata", ".rda")

_SLOTS = ("X", "obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns")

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


def read_archs4(source: Source) -> AnnData:
    """Read the counts of ARCHS4, which are stored as genes x samples."""
    with opened_as(source, "ARCHS4 file"), h5py.File(source.path) as file:
        matrix, samples = (
            Hdf5Array.of(file["data/expression"], transposed=True),
            file["meta/samples"],
        )
        fields = {name: samples[name] for name in _ARCHS4_FIELDS if name in samples}
        obs = _table(fields, matrix.shape[0], "geo_accession")
        genes = file["meta/genes" if "meta/genes" in file else "meta/transcripts"]
        var = _table(genes, matrix.shape[1], *_ARCHS4_IDS).rename(columns={"gene_symbol": "symbol"})
        if samples["geo_accession"].shape != matrix.shape[:1]:
            raise ValueError("it does not have a column of counts for each sample")
        values = as_dask(matrix) if is_large(matrix) else matrix[:]
    return assemble(source, values, obs, var, program="ARCHS4", kind="counts")


def read_loom(source: Source) -> AnnData:
    """Read the main matrix, which is sparse if most of it is zero."""
    with opened_as(source, "loom file"), h5py.File(source.path) as file:
        matrix = file["matrix"]
        n_genes, n_cells = matrix.shape
        check_shape(source, None, n_genes, n_cells)
        parts = blocks(n_cells, _VALUES_PER_BLOCK // max(n_genes, 1))
        values = sparse.vstack(
            [sparse.csr_matrix(matrix[:, part].T, dtype=float) for part in parts], "csr"
        )
        obs = _table(file["col_attrs"], n_cells, "CellID", "obs_names", "Cell", "cell_names")
        var = _table(file["row_attrs"], n_genes, "Accession", "Gene", "var_names", "gene_names")
    is_dense = 2 * values.nnz >= n_genes * n_cells
    return assemble(source, values.toarray() if is_dense else values, obs, var)


def read_gctx(source: Source) -> AnnData:
    """Read the Connectivity Map's form of GCT, which stores samples x genes."""
    with opened_as(source, "GCTX file"), h5py.File(source.path) as file:
        matrix = file["0/DATA/0/matrix"]
        if not (is_lazy := source.lazy and is_large(matrix)):
            check_shape(source, None, *matrix.shape)
            check_memory(source, 8 * matrix.size, "Read it with `lazy`.")
        obs, var = (
            _table(file[f"0/META/{axis}"], size, "id", no_value=_NO_VALUE)
            for axis, size in zip(("COL", "ROW"), matrix.shape, strict=True)
        )
        values = as_dask(matrix).astype(float) if is_lazy else matrix.astype(float)[:]
        return assemble(source, values, obs, var)


def _table(group: Mapping[str, Any], size: int, *id_keys: str, no_value: str = "") -> pd.DataFrame:
    """Make a table of a group's arrays. The first of ``id_keys`` that it has names the rows."""
    texts = {
        key: [
            cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
            for cell in array[:].tolist()
        ]
        for key, array in group.items()
        if getattr(array, "shape", None) == (size,)
    }
    id_key = next((key for key in id_keys if key in texts), None)
    names = texts.pop(id_key) if id_key else map(str, range(size))

    def column(key: str) -> Any:
        if group[key].dtype.kind in "iuf" and not no_value:
            return group[key][:]
        cells = ["" if cell.removesuffix(".0") == no_value else cell for cell in texts[key]]
        return typed(key, cells, ".") if no_value else labels(cells)

    return frame(map(str.strip, names), ((key, column(key)) for key in texts))


def matrices_in(folder: Path) -> list[Path]:
    """Return a folder's matrix files."""
    return [path for path in sorted(folder.iterdir()) if _MATRIX.fullmatch(path.name)]


def read_10x(source: Source) -> AnnData:
    """Read an HDF5 file, or a folder with ``matrix.mtx``. Genes are named by id."""
    is_matrix = source.path.is_dir() or ".mtx" in source.path.name.lower()
    with opened_as(source, "complete 10x matrix"):
        adata = _read_matrix(source) if is_matrix else _read_hdf5(source)
        kinds = adata.var.get("feature_types")
        if kinds is not None and 0 < (kinds == _GENES).sum() < len(kinds):
            others = kinds[kinds != _GENES]
            inform(
                f"Left out {counted(len(others), 'row')} other than genes: "
                f"{listed(others.unique())}."
            )
            adata = adata[:, (kinds == _GENES).to_numpy()].copy()
    adata.X = adata.X.tocsr().astype(float)
    return with_unique_axes(source, adata)


def _read_hdf5(source: Source) -> AnnData:
    import scanpy

    # scanpy 1.13 moved its readers.
    adata = getattr(scanpy, "io", scanpy).read_10x_h5(source.path, gex_only=False)
    adata.var["symbol"] = adata.var_names
    adata.var_names = adata.var.pop("gene_ids").to_numpy()
    return adata


def _read_matrix(source: Source) -> AnnData:
    from scipy.io import mmread

    found = matrices_in(source.path) if source.path.is_dir() else [source.path]
    if len(found) > 1:
        raise source.error(None, f"choose one of {listed(path.name for path in found)}.")
    matrix = Source(found[0])
    line, sizes = next(line for line in matrix.filled_lines() if not line[1].startswith("%"))
    check_shape(matrix, line, *(parse_count(n) or 0 for n in [*sizes.split(), "", ""][:3]))
    genes = _rows_beside(matrix, "features", "genes")
    cells = _rows_beside(matrix, "barcodes")
    with unpacked(matrix) as stream:
        values = sparse.csr_matrix(mmread(stream, spmatrix=False).T)
    if values.shape != (len(cells), len(genes)):
        raise matrix.error(
            None,
            f"it has {values.shape[1]:,} x {values.shape[0]:,} values, but the files beside it "
            f"name {counted(len(genes), 'gene')} and {counted(len(cells), 'barcode')}.",
        )
    ids, *facts = zip(*genes, strict=False)
    var = frame(ids, zip(("symbol", "feature_types"), map(labels, facts), strict=False))
    return AnnData(values, obs=frame(row[0] for row in cells), var=var)


def _rows_beside(matrix: Source, *names: str) -> list[list[str]]:
    prefix = re.split(r"(matrix)?\.mtx", matrix.path.name)[0]
    paths = [
        matrix.path.with_name(f"{prefix}{name}.tsv{end}") for name in names for end in ("", ".gz")
    ]
    for path in filter(Path.exists, paths):
        return [line.split("\t") for _, line in Source(path).filled_lines()]
    raise matrix.error(None, f"this is no complete 10x matrix: '{paths[0].name}' is not beside it.")


def read_rds(source: Source) -> AnnData:
    """Read a Bioconductor container or a matrix. The converters need R, so they load on demand."""
    from exprmap.r.convert import read_r

    return with_unique_axes(source, read_r(source.path))


def write_rds(adata: AnnData, path: Path) -> None:
    """Write a Bioconductor container."""
    from exprmap.r.convert import write_r

    write_r(adata, path)


def write_h5ad(adata: AnnData, path: Path) -> None:
    """Write every slot so that anndata 0.12 and R's readers can open it. ``adata`` stays as it is.

    After a failed write, as on a full disk, the HDF5 library cannot close its objects and later
    ends the process. So it is not told: it finishes the current array, and the error follows.
    """
    disk = _Disk(path)
    # On a thread of its own, as Ctrl-C would fail a write too.
    with ThreadPoolExecutor(1) as pool:
        try:
            writing = pool.submit(_write_slots, adata, disk)
            error = writing.exception()
        except BaseException:
            disk.failure = InterruptedError()
            raise
    if error := disk.failure or error:
        raise error
    if renamed := writing.result():
        inform(f"h5ad cannot hold '/' in a name, so it is '_' in {listed(dict.fromkeys(renamed))}.")


def _write_slots(adata: AnnData, disk: _Disk) -> list[str]:
    """Fill the file, and return the names that had to change."""
    renamed: list[str] = []
    slots = {name: getattr(adata, name) for name in _SLOTS if getattr(adata, name) is not None}
    if adata.raw is not None:
        slots["raw"] = {"X": adata.raw.X, "var": adata.raw.var, "varm": adata.raw.varm}
    with disk, h5py.File(disk, "w") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for name, slot in slots.items():
            try:
                write_dispatched(file, name, _portable(slot, renamed), disk.write_element)
            except (OSError, MemoryError):
                raise
            except Exception as error:
                where = " ".join(getattr(error, "__notes__", ()))
                raise ValueError(
                    f"h5ad cannot hold something in {name}: {error} {where}"
                ) from error
        if "raw" in slots:
            file["raw"].attrs.update({"encoding-type": "raw", "encoding-version": "0.1.0"})
    return renamed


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
        index, name = value.index, value.index.name
        if not pd.api.types.is_numeric_dtype(index):
            index = pd.Index(list(map(str, index.tolist())), dtype=object)
        index = index.rename(None if name is None or name in keys else storable(str(name)))
        arrays = (_portable_column(column) for _, column in value.items())
        # Without the dtype, pandas 3 would turn the plain strings back into its own type.
        columns = (pd.Series(array, index, array.dtype) for array in arrays)
        return pd.DataFrame(dict(zip(keys, columns, strict=True)), index)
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
        levels = column.cat.categories
        is_plain_text = levels.dtype == object and levels.inferred_type == "string"
        if is_plain_text or pd.api.types.is_numeric_dtype(levels):
            return column.array
        names = pd.Index(made_unique(map(str, levels)), dtype=object)
        return pd.Categorical.from_codes(column.cat.codes, names, ordered=column.cat.ordered)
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
