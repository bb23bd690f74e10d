"""GCT 1.2 and 1.3."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from anndata import AnnData

from exprmap._utils.messages import counted
from exprmap.io._assemble import assemble
from exprmap.io._text import limits
from exprmap.io._text.annotation import typed_frame
from exprmap.io._text.body import Body, check_width, read_body
from exprmap.io._text.cells import Row, delimited_rows, trimmed
from exprmap.io._text.lines import TextFile
from exprmap.io._text.names import clean
from exprmap.io._text.numbers import parse_count
from exprmap.io._text.rows_out import annotation_cells, gene_rows, text_cell, write_rows
from exprmap.io._text.source import Source

VERSION_LINE = re.compile(r'\s*"?#1\.[23]\b')
_ENSEMBL_GENE = re.compile(r"ENS[A-Z]*G\d")


def read_gct(text: TextFile) -> AnnData:
    """Read a GCT file, and hold it to the shape that it declares."""
    source, rows = text.source, delimited_rows(text)
    version = next_row(source, rows, 0, "its version")
    if not VERSION_LINE.match(version.cells[0]):
        raise source.error(version.line, "a GCT file starts with '#1.2' or '#1.3'.")
    shape = next_row(source, rows, version.line, "its shape")
    counts = [parse_count(cell) for cell in " ".join(shape.cells).split()]
    sizes = [count for count in counts if count is not None]
    if len(sizes) != len(counts) or len(sizes) not in (2, 4):
        raise source.error(shape.line, "expected the numbers of genes and samples here.")
    has_fields = len(sizes) == 4
    n_genes, n_samples, n_gene_fields, n_sample_fields = (
        sizes if has_fields else (*sizes, int("1.2" in version.cells[0]), 0)
    )
    limits.check_shape(source, shape.line, n_genes + n_sample_fields, n_samples + n_gene_fields)

    header = next_row(source, rows, shape.line, "its headings")
    headings, first = [clean(cell) for cell in trimmed(header.cells)], 1 + n_gene_fields
    if len(headings) - first != n_samples:
        raise source.error(
            header.line,
            f"{counted(n_samples, 'sample')} declared, {max(len(headings) - first, 0):,} found.",
        )
    facts = []
    for row in islice(rows, n_sample_fields):
        check_width(source, row, len(headings))
        facts.append((clean(row.cells[0]), row.cells[first : len(headings)]))
    body = read_body(source, rows, headings, range(first, len(headings)))
    check_gene_count(source, shape.line, n_genes, body)

    var = typed_frame(body.ids, ((headings[i], cells) for i, cells in body.text.items()))
    # GTEx gives the symbol as the description of an Ensembl id.
    if not has_fields and "Description" in var and _ENSEMBL_GENE.match(body.ids[0]):
        descriptions = var["Description"].dropna().astype(str)
        if descriptions.str.contains(" ").mean() < 0.5:
            var["symbol"] = var["Description"]
    return assemble(source, body.values.T, typed_frame(headings[first:], facts), var)


def next_row(source: Source, rows: Iterator[Row], previous_line: int, what: str) -> Row:
    """Return the next row, which the format requires."""
    row = next(rows, None)
    if row is None:
        raise source.error(previous_line + 1, f"the file ends before {what}.")
    return row


def check_gene_count(source: Source, line: int, declared: int, body: Body) -> None:
    """Refuse a body with more or fewer rows than ``line`` declares, or with no values."""
    if len(body.ids) != declared:
        raise source.error(line, f"{counted(declared, 'gene')} declared, {len(body.ids):,} found.")
    if not body.values.size:
        raise source.error(line, "the file declares no values.")


def write_gct(adata: AnnData, path: Path) -> None:
    """Write GCT 1.3, or the more widely read 1.2 if that can hold all the annotation."""
    var, obs = annotation_cells(adata.var), annotation_cells(adata.obs)
    samples = [text_cell(name) for name in adata.obs_names]
    shape = [str(adata.n_vars), str(adata.n_obs)]
    if not obs and set(var) <= {"Description"}:
        var = var or {"Description": ["na"] * adata.n_vars}
        top = [["#1.2"], shape, ["Name", *var, *samples]]
    else:
        top = [["#1.3"], [*shape, str(len(var)), str(len(obs))], ["id", *var, *samples]]
        top += [[heading, *["na"] * len(var), *cells] for heading, cells in obs.items()]
    write_rows(path, top, gene_rows(adata, var.values(), missing=""))
