"""The one entry point for writing expression data."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from anndata import AnnData

from exprmap._axis.results import loaded
from exprmap._utils.atomic import atomic_path
from exprmap._utils.checks import one_of
from exprmap._utils.matrices import is_dask
from exprmap._utils.messages import inform, listed, warn
from exprmap.io._formats.containers import R_SUFFIXES, write_h5ad, write_rds
from exprmap.io._formats.genepattern import write_gct
from exprmap.io._formats.seltag import write_seltag
from exprmap.io._table.columns import is_annotation, statistic_headings
from exprmap.io._text.cells import heads_annotation
from exprmap.io._text.files import COMPRESSION_SUFFIXES, PathLike, Source, format_suffix
from exprmap.io._text.writing import (
    annotation_cells,
    gene_rows,
    separator_of,
    text_cell,
    write_rows,
)


def _write_matrix(adata: AnnData, path: Path) -> None:
    """Write genes x samples, with the annotation that no reader would take for a sample."""
    every = annotation_cells(adata.var)
    var = {key: cells for key, cells in every.items() if is_annotation(Source(path), key, cells)}
    headings = ["gene", *var, *map(text_cell, adata.obs_names)]
    separator = separator_of(path)
    write_rows(path, [headings], gene_rows(adata, var.values(), "NA", separator), separator)
    if left_out := [*annotation_cells(adata.obs), *(key for key in every if key not in var)]:
        inform(f"A table has no place for {listed(left_out)}. GCT and h5ad files keep them.")
    statistics = statistic_headings(list(adata.obs_names))
    if doubtful := [n for n in adata.obs_names if n in statistics or heads_annotation(n, "gene")]:
        warn(
            f"The samples {listed(doubtful)} are named like annotation. "
            "To read them back, list the samples in `value_columns`."
        )


_WRITERS: dict[str, Callable[[AnnData, Path], None]] = {
    "h5ad": write_h5ad,
    "table": _write_matrix,
    "gct": write_gct,
    "seltag": write_seltag,
    "r": write_rds,
}
_BINARY = ("h5ad", "r")
_BY_SUFFIX = {
    ".h5ad": "h5ad",
    **dict.fromkeys((".tsv", ".csv", ".txt", ".tab"), "table"),
    ".gct": "gct",
    ".seltag": "seltag",
    **dict.fromkeys(R_SUFFIXES, "r"),
}


def write(
    adata: AnnData,
    path: PathLike,
    *,
    format: Literal["h5ad", "table", "gct", "seltag", "r"] | None = None,
) -> None:
    """Write expression data. If that fails or is interrupted, an older file stays whole.

    Only h5ad keeps everything. The text formats hold ``X`` with the genes in rows, and as much of
    ``obs`` and ``var`` as they have room for.

    Parameters
    ----------
    adata
        Samples x genes. It is not changed.
    path
        The file. Its suffix gives the format: ``.h5ad``; ``.tsv``, ``.csv`` or ``.txt`` for a
        table; ``.gct``; ``.seltag``; ``.rds`` or ``.RData``. Data that came from a SelTag file is
        written to ``.txt`` as SelTag. A further ``.gz`` or ``.bz2`` compresses text.
    format
        The format, whatever the suffix.

    See Also
    --------
    exprmap.read : Read an expression table.
    exprmap.io.write_table : Write a table of results.
    """
    if not isinstance(adata, AnnData):
        raise ValueError("`adata` must be an AnnData. To write a DataFrame, use `write_table`.")
    kind = output_format(path, format)
    about = adata.uns.get("source")
    is_seltag = isinstance(about, dict) and about.get("format") == "SelTag"
    if format is None and is_seltag and format_suffix(Path(path)) == ".txt":
        kind = "seltag"
    if kind not in _BINARY and (adata.X is None or 0 in adata.shape):
        raise ValueError(f"There are no values to write to '{path}'.")
    is_source = isinstance(about, dict) and about.get("file") == Path(path).name
    if is_source and is_dask(adata.X) and Path(path).expanduser().exists():
        raise ValueError(
            f"The values are still read from '{Path(path).name}'. Choose another name."
        )
    if kind != "h5ad":
        adata = loaded(adata, f"Writing '{path}'", "Write h5ad, which is done in blocks.")
    with atomic_path(path) as draft:
        _WRITERS[kind](adata, draft)


def output_format(path: PathLike, format: str | None) -> str:
    """Return the format that ``path`` asks for."""
    path = Path(path)
    kind = _BY_SUFFIX.get(format_suffix(path)) if format is None else format.lower()
    if kind is None:
        raise ValueError(
            f"The suffix of '{path.name}' names no format that can be written. "
            f"Use one of {listed(_BY_SUFFIX, 20)}, or set `format`."
        )
    if one_of("format", kind, _WRITERS) in _BINARY and path.suffix.lower() in COMPRESSION_SUFFIXES:
        raise ValueError(f"Only text can be compressed. Leave '{path.suffix}' off '{path.name}'.")
    return kind
