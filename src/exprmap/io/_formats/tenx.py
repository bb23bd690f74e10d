"""10x Genomics' matrices, in every layout of Cell Ranger and STARsolo."""

from __future__ import annotations

import re
from pathlib import Path

import scipy.io
from anndata import AnnData
from scipy import sparse

from exprmap._utils.messages import counted, inform, listed
from exprmap.io._formats.libraries import opened_as, with_unique_axes
from exprmap.io._text.annotation import frame, labels
from exprmap.io._text.limits import check_shape
from exprmap.io._text.lines import TextFile, unpacked
from exprmap.io._text.numbers import parse_count
from exprmap.io._text.source import Source

_MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz)?")
_GENES = "Gene Expression"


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
