"""Formats that a library reads: ARCHS4, loom, GCTX, 10x Genomics' matrices and R's files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
import scipy.io
from anndata import AnnData
from scipy import sparse

from exprmap._utils.matrices import Hdf5Array, as_dask, is_large
from exprmap._utils.messages import counted, inform, listed
from exprmap._utils.parallel import blocks
from exprmap.io._assemble import assemble, check_memory, opened_as, with_unique_axes
from exprmap.io._text.body import frame, labels, typed
from exprmap.io._text.lines import TextFile, unpacked
from exprmap.io._text.numbers import parse_count
from exprmap.io._text.source import Source, check_shape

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
    found = matrices_in(source.path) if source.path.is_dir() else [source.path]
    if len(found) > 1:
        raise source.error(None, f"choose one of {listed(path.name for path in found)}.")
    text = TextFile(Source(found[0]))
    for line, sizes in text.filled_lines():
        if not sizes.startswith("%"):
            shape = [parse_count(size) or 0 for size in [*sizes.split(), "", ""][:3]]
            check_shape(text.source, line, *shape)
            break
    genes = _rows_beside(text.source, "features", "genes")
    cells = _rows_beside(text.source, "barcodes")
    with unpacked(text.source) as stream:
        values = sparse.csr_matrix(scipy.io.mmread(stream, spmatrix=False).T)
    if values.shape != (len(cells), len(genes)):
        raise text.source.error(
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
        return [line.split("\t") for _, line in TextFile(Source(path)).filled_lines()]
    raise matrix.error(None, f"this is no complete 10x matrix: '{paths[0].name}' is not beside it.")


def read_rds(source: Source) -> AnnData:
    """Read a Bioconductor container or a matrix. The converters need R, so they load on demand."""
    from exprmap.r.files import read_r

    return with_unique_axes(source, read_r(source.path))


def write_rds(adata: AnnData, path: Path) -> None:
    """Write a Bioconductor container."""
    from exprmap.r.files import write_r

    write_r(adata, path)
