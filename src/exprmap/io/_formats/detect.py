"""Recognises a file's format by its content, and by its name where that is not enough."""

from __future__ import annotations

import re
from collections.abc import Iterator

import h5py

from exprmap.io._formats import seltag
from exprmap.io._formats.containers import R_SUFFIXES, matrices_in
from exprmap.io._text.files import (
    COMPRESSION_SUFFIXES,
    Row,
    Source,
    delimited_rows,
    format_suffix,
    unpacked,
)

PER_SAMPLE = "one file for each sample"
GCT_VERSION = re.compile(r'\s*"?#1\.[23]\b')

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_HDF5_MAGIC = b"\x89HDF"
_HDF5_KEYS = {
    "obs": "h5ad",
    "meta/samples/geo_accession": "ARCHS4",
    "row_attrs": "loom",
    "0/DATA": "GCTX",
    "matrix/barcodes": "10x",
}
_HDF5_SUFFIXES = {".h5ad": "h5ad", ".loom": "loom", ".gctx": "GCTX", ".h5": "10x", ".hdf5": "10x"}
_EXPORT = "which is not read. Export the values as a table, and the annotation as a sheet."
# By how the first line starts.
_NO_TABLES = {
    r"\s*<(\?xml|!doctype|html|selection)": "this is a web page or XML, and no table. A failed "
    "download leaves such a file; a SelTag selection is read by `read_selection`.",
    r"\^HEADER|!Checksum": f"this is SomaScan's ADAT format, {_EXPORT}",
    r"#METABOLOMICS WORKBENCH": f"this is the mwTab format, {_EXPORT}",
}
_BY_FIRST_LINE = {
    GCT_VERSION: "GCT",
    re.compile(r"\^\w+\s*(=|$)"): "SOFT",
    re.compile(r'"?!(series|sample)_', re.IGNORECASE): "series matrix",
    re.compile(r"Description\tAccession\t[^\t]+\t\t"): "RES",
}
_BY_SUFFIX = {".gct": "GCT", ".res": "RES", ".cls": "CLS", ".gmt": "GMT", ".soft": "SOFT"}


def binary_format(source: Source) -> str | None:
    """Return the format of a folder or a file that is not read as lines, and None for any other."""
    suffix = format_suffix(source.path)
    if source.path.is_dir():
        if any((source.path / name).exists() for name in (".zgroup", "zarr.json")):
            return "zarr"
        return "10x" if matrices_in(source.path) else PER_SAMPLE
    if suffix == ".mtx":
        return "10x"
    if suffix in R_SUFFIXES:
        return "R"
    if suffix in (".tar", ".tgz"):
        raise source.error(None, "this is an archive. Unpack it, and read the folder.")
    # GEO compresses workbooks too, and many a '.xls' is text.
    with unpacked(source) if suffix.startswith(".xls") else source.path.open("rb") as file:
        start = file.read(8)
    if start.startswith(_WORKBOOK_MAGIC):
        return "Excel"
    if suffix in _HDF5_SUFFIXES and source.path.suffix.lower() in COMPRESSION_SUFFIXES:
        raise source.error(None, "an HDF5 file cannot be read while compressed. Unpack it first.")
    if start.startswith(_HDF5_MAGIC) or suffix in _HDF5_SUFFIXES:
        return _hdf5_format(source) or _HDF5_SUFFIXES.get(suffix, "h5ad")
    return None


def _hdf5_format(source: Source) -> str | None:
    try:
        with h5py.File(source.path) as file:
            if "aux/ids" in file:
                raise source.error(None, "this is kallisto's. Read the 'abundance.tsv' beside it.")
            return next((kind for key, kind in _HDF5_KEYS.items() if key in file), None)
    except (OSError, KeyError, RuntimeError):
        return None


def table_rows(source: Source) -> Iterator[Row]:
    """Yield the rows of a workbook or of a text table."""
    if binary_format(source) != "Excel":
        return delimited_rows(source)
    from exprmap.io._formats.workbooks import workbook_rows

    return workbook_rows(source)


def format_of(source: Source) -> str:
    """Return the format of any file or folder."""
    if kind := binary_format(source):
        return kind
    head = [line[:1000] for line in source.head(200)]
    for start, problem in _NO_TABLES.items():
        if re.match(start, head[0], re.IGNORECASE):
            raise source.error(1, problem)
    for start_of_format, kind in _BY_FIRST_LINE.items():
        if start_of_format.match(head[0]):
            return kind
    fields = [line for line in head if not seltag.is_comment(line)][:10]
    if sum(bool(seltag.DECLARATION.fullmatch(line)) for line in fields) > 1:
        return "SelTag"
    return _BY_SUFFIX.get(format_suffix(source.path), "table")
