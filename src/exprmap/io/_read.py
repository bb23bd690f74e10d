"""The one entry point for reading expression data."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.checks import one_of, whole_number
from exprmap._utils.matrices import stays_in_store
from exprmap._utils.messages import counted, inform
from exprmap.io._formats.containers import (
    read_10x,
    read_archs4,
    read_gctx,
    read_h5ad,
    read_loom,
    read_rds,
    read_zarr,
)
from exprmap.io._formats.detect import PER_SAMPLE, format_of, table_rows
from exprmap.io._formats.genepattern import read_cls, read_gct, read_res
from exprmap.io._formats.geo import read_series_matrix, read_soft
from exprmap.io._formats.seltag import read_seltag, record_positions
from exprmap.io._quants.reader import read_samples
from exprmap.io._quants.tools import NANOSTRING, PLAIN, layout_of, one_sample_error
from exprmap.io._sheets import add_columns, join_sheet, read_sheet, sheet_of_frame
from exprmap.io._table.reader import read_table
from exprmap.io._text.files import (
    PathLike,
    Source,
    existing_path,
    kept_warnings,
    store_warnings,
)

_READERS: dict[str, Callable[[Source], AnnData]] = {
    **dict.fromkeys(("table", "Excel"), lambda source: read_table(source, table_rows(source))),
    "GCT": read_gct,
    "RES": read_res,
    "SOFT": read_soft,
    "series matrix": read_series_matrix,
    "SelTag": read_seltag,
    "h5ad": read_h5ad,
    "zarr": read_zarr,
    "ARCHS4": read_archs4,
    "loom": read_loom,
    "GCTX": read_gctx,
    "10x": read_10x,
    "R": read_rds,
}
_READ_OTHERWISE = {
    "CLS": "it holds classes and no values. Pass it as `samples`.",
    "GMT": "it holds gene sets and no values. Read it with `read_gmt`.",
}
_FORMATS_OF_OPTION = {
    "genes_in": ("table", "Excel"),
    "header": ("table", "Excel"),
    "sep": ("table", "GCT", "SelTag", PER_SAMPLE),
    "missing": ("table", "Excel", "GCT", "RES", "SOFT", "series matrix", "SelTag", PER_SAMPLE),
    "annotation": ("table", "Excel", "SelTag"),
    "value_columns": ("table", "Excel", "SelTag", PER_SAMPLE),
    "worksheet": ("Excel",),
    "platform": ("SOFT", "series matrix"),
}


def read(
    path: PathLike | Iterable[PathLike],
    *,
    samples: PathLike | pd.DataFrame | None = None,
    genes: PathLike | pd.DataFrame | None = None,
    tx2gene: PathLike | pd.DataFrame | None = None,
    length_correction: bool = True,
    genes_in: Literal["rows", "columns"] = "rows",
    annotation: str | Iterable[str] = (),
    value_columns: str | Iterable[str] = (),
    missing: str | Iterable[str] = (),
    header: int | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    worksheet: str | None = None,
    platform: str | None = None,
    keep_controls: bool = False,
    positions: bool = False,
    lazy: bool = False,
) -> AnnData:
    """Read expression data, with its annotation, from a file of any supported format.

    The format is found from the content: tables (CSV, TSV, Excel, featureCounts, PCL, CDT), GEO's
    SOFT and series matrix, GCT, GCTX, RES, SelTag, h5ad, zarr, loom, 10x, R's ``.rds`` and
    ``.RData``, and one file for each sample from salmon, kallisto, RSEM, STAR, HTSeq and others.
    Text may be compressed. Where a file can be read in two ways, the error names the option that
    decides.

    Parameters
    ----------
    path
        The file; a 10x or zarr folder; or, with one file for each sample, their folder or a list
        of the files.
    samples
        A sheet with a row for each sample, joined by name: a table, a workbook, a GEO file or a
        ``DataFrame``. A CLS file is joined by position, and gives ``obs["class"]``.
    genes
        A sheet with a row for each gene, joined by name, a GTF or GFF3 file, or a GEO platform.
    tx2gene
        The gene of each transcript of salmon, kallisto or RSEM: a table, a ``DataFrame`` or a GTF
        or GFF3 file. Transcripts are then summed to genes.
    length_correction
        Whether those sums are corrected for the transcripts' lengths, as tximport's
        ``lengthScaledTPM``. Turn it off for 3'-tag libraries, such as QuantSeq, whose counts do
        not grow with length.
    genes_in
        Whether the genes of a table are its ``"rows"`` or its ``"columns"``.
    annotation
        Columns that hold no measurements, besides those that are recognised by their text, their
        values or a heading such as ``Length``. A name may be a pattern, such as ``"score_*"``.
    value_columns
        The columns that hold measurements, by name or by a pattern such as ``"*_TPM"``. All others
        are then annotation. With one file for each sample, it is the one column to read from each.
    missing
        Cells that stand for no value, besides an empty one, ``NA``, ``NaN``, ``null`` and the like.
    header
        The line that holds a table's headings, counted from 1.
    sep
        The character between the cells.
    decimal
        The decimal mark.
    encoding
        The text encoding, if it is not UTF-8, UTF-16 or Windows-1252. It applies to sheets too.
    worksheet
        The name of the worksheet, if a workbook holds several tables.
    platform
        The platform, such as ``"GPL570"``, if a GEO file holds several.
    keep_controls
        Whether to keep NanoString's control probes, and the proteins that MaxQuant flags as
        decoys, contaminants or identified only by site.
    positions
        Whether to record each gene's and sample's position in the file as ``file_index``, which
        SelTag selections need. SelTag files always have it.
    lazy
        Whether to leave a matrix of over 134 million values on disk, as a Dask array. That applies
        to h5ad, zarr, GCTX and text, which goes to a temporary file. ARCHS4 is always read so.

    Returns
    -------
    AnnData
        Samples x genes. Values from text are float64, and NaN if missing. Gene symbols, where
        known, are in ``var["symbol"]``. Repeated names are numbered, with the originals in
        ``original_id``. ``uns["source"]`` holds the ``file``'s name and its ``format``; the
        ``program`` and the ``kind`` of values, where known; and any ``warnings``.

    See Also
    --------
    exprmap.write : Write the data to a file.
    exprmap.datasets.geo : Download a study from GEO.
    exprmap.report.analyze : Run the standard analysis.
    """
    if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
        raise ValueError(f"`sep` must be one character between cells, not {sep!r}.")
    paths = [
        existing_path(one) for one in ([path] if isinstance(path, str | os.PathLike) else path)
    ]
    if not paths:
        raise ValueError("`path` lists no files.")
    source = Source(
        paths[0],
        genes_in=one_of("genes_in", genes_in, ("rows", "columns")),
        annotation=_as_names(annotation),
        value_columns=_as_names(value_columns),
        missing=_as_names(missing),
        header=None if header is None else whole_number("header", header),
        sep=sep,
        decimal=None if decimal is None else one_of("decimal", decimal, (".", ",")),
        encoding=encoding,
        worksheet=worksheet,
        platform=platform and platform.strip().upper(),
        keep_controls=keep_controls,
        length_correction=length_correction,
        lazy=lazy,
    )
    if tx2gene is None and not length_correction:
        raise ValueError("`length_correction` applies only where `tx2gene` sums transcripts.")
    with kept_warnings() as kept:
        adata, name = _read_values(source, paths, tx2gene, (samples, genes))
        annotate(adata, samples=samples, genes=genes, encoding=encoding, decimal=decimal)
    store_warnings(adata, kept)
    if positions:
        record_positions(adata, name)
    return adata


def holds_several_samples(path: PathLike) -> bool:
    """Tell a whole table from one sample's file, and from a folder of such files."""
    source = Source(existing_path(path))
    kind = format_of(source)
    return not (kind == PER_SAMPLE or (kind == "table" and layout_of(source)))


def _read_values(
    source: Source,
    paths: list[Path],
    tx2gene: PathLike | pd.DataFrame | None,
    sheets: tuple[object, ...],
) -> tuple[AnnData, str]:
    """Return the data, and what to call their file."""
    kind = PER_SAMPLE if len(paths) > 1 else format_of(source)
    is_table = kind == "table" and not source.value_columns and source.header is None
    if is_table and (layout := layout_of(source)) and layout.tool is not PLAIN:
        if layout.tool is not NANOSTRING:
            raise one_sample_error(source, layout.start, layout.tool)
        # A PlexSet file holds several samples.
        kind = PER_SAMPLE
    _check_options(source, kind)
    if kind == PER_SAMPLE:
        adata = read_samples(source, paths, tx2gene, sheets)
        name, kind = (adata.uns["source"][key] for key in ("file", "format"))
    elif tx2gene is not None:
        raise source.error(None, f"`tx2gene` applies only to {PER_SAMPLE}, and not to a {kind}.")
    else:
        adata = _READERS[kind](source)
        name = source.path.absolute().name
        # A result does not hold large values, so it must name their file.
        if kind not in ("h5ad", "zarr", "R") or stays_in_store(adata.X):
            adata.uns.setdefault("source", {}).update(file=name, format=kind)
    _tell_of(adata, name, kind)
    return adata, name


def annotate(
    adata: AnnData,
    *,
    samples: PathLike | pd.DataFrame | None = None,
    genes: PathLike | pd.DataFrame | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> None:
    """Join sheets to data that has been read."""
    for noun, given, table in (("sample", samples, adata.obs), ("gene", genes, adata.var)):
        if isinstance(given, pd.DataFrame):
            join_sheet(adata, sheet_of_frame(f"`{noun}s`", given), noun)
        elif given is not None:
            names = frozenset(table.index)
            source = Source(
                existing_path(given), encoding=encoding, decimal=decimal, describes=names
            )
            kind = format_of(source)
            if kind == "CLS" and noun == "sample":
                add_columns(adata.obs, read_cls(source, adata.n_obs))
            else:
                join_sheet(adata, read_sheet(source, kind, noun), noun)


def _as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (
        tuple(map(str, names))
        if isinstance(names, Iterable) and not isinstance(names, str)
        else (str(names),)
    )


def _check_options(source: Source, kind: str) -> None:
    if kind in _READ_OTHERWISE:
        raise source.error(1, _READ_OTHERWISE[kind])
    for option, kinds in _FORMATS_OF_OPTION.items():
        if kind not in kinds and getattr(source, option) != getattr(Source, option):
            raise source.error(None, f"`{option}` does not apply to its format, {kind}.")


def _tell_of(adata: AnnData, name: str, kind: str) -> None:
    is_dense = isinstance(adata.X, np.ndarray) and adata.X.dtype.kind == "f"
    n_missing = int(np.isnan(adata.X).sum()) if is_dense else 0
    kind += ", left on disk" if stays_in_store(adata.X) else ""
    inform(
        f"Read {counted(adata.n_obs, 'sample')} x {counted(adata.n_vars, 'gene')} from "
        f"'{name}' ({kind})"
        + (f", with {counted(n_missing, 'missing value')}." if n_missing else ".")
    )
