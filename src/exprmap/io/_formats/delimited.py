"""Writes TSV and CSV."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.atomic import atomic_path
from exprmap._utils.messages import inform, listed, warn
from exprmap._utils.parallel import blocks
from exprmap.io._table.columns import is_annotation, statistic_headings
from exprmap.io._text.lines import open_for_writing
from exprmap.io._text.names import escaped, heads_annotation
from exprmap.io._text.source import PathLike, Source, format_suffix
from exprmap.io._text.writing import (
    annotation_cells,
    gene_rows,
    number_line,
    quoted,
    text_cell,
    write_rows,
)

_ROWS_PER_BLOCK = 2**12
# A cell without any of these needs neither quotation marks nor a guard.
_SPECIAL = re.compile(r'[\t\r\n,"=+\-@]')


def write_table(frame: pd.DataFrame, path: PathLike, *, index: bool | None = None) -> None:
    """Write a table that is safe to open in a spreadsheet.

    Text that a spreadsheet would run as a formula, such as ``=1+1`` or ``@SUM(A1)``, gets an
    apostrophe in front, which :func:`exprmap.read` takes off again. Numbers stay numbers.

    Parameters
    ----------
    frame
        Any table, such as ``adata.obs``.
    path
        The file: comma-separated if it ends in ``.csv``, and else tab-separated. A further
        ``.gz`` or ``.bz2`` compresses it. If writing fails, an older file there stays whole.
    index
        Whether to write the row names. By default they are, unless they are just row numbers.

    See Also
    --------
    exprmap.write : Write the data to a file.
    exprmap.report.save : Write the report, tables and figures to a folder.
    """
    if index is None:
        index = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    columns = list(frame.items())
    if index:
        levels = enumerate(frame.index.names)
        columns[:0] = [(name or "id", frame.index.get_level_values(i)) for i, name in levels]
    separator = _separator(Path(path))
    parts: list[Iterable[str]] = []
    for kind, run in groupby((pd.Series(column) for _, column in columns), _plain_number_type):
        if kind:
            parts.append(_number_rows(np.array(list(run)).T, separator))
        else:
            parts += [_cells(column, separator) for column in run]
    headings = [_cell(str(heading), separator) for heading, _ in columns]
    with atomic_path(path) as draft, open_for_writing(draft) as file:
        for row in chain([headings], zip(*parts, strict=True)):
            # Readers would skip an empty line.
            file.write((separator.join(row) or '""') + "\n")


def write_matrix(adata: AnnData, path: Path) -> None:
    """Write genes x samples, with the annotation that no reader would take for a sample."""
    every = annotation_cells(adata.var)
    var = {key: cells for key, cells in every.items() if is_annotation(Source(path), key, cells)}
    headings = ["gene", *var, *map(text_cell, adata.obs_names)]
    separator = _separator(path)
    write_rows(path, [headings], gene_rows(adata, var.values(), "NA", separator), separator)
    if left_out := [*annotation_cells(adata.obs), *(key for key in every if key not in var)]:
        inform(f"A table has no place for {listed(left_out)}. GCT and h5ad files keep them.")
    statistics = statistic_headings(list(adata.obs_names))
    if doubtful := [n for n in adata.obs_names if n in statistics or heads_annotation(n, "gene")]:
        warn(
            f"The samples {listed(doubtful)} are named like annotation. "
            "To read them back, list the samples in `value_columns`."
        )


def _plain_number_type(column: pd.Series) -> str:
    name = str(column.dtype)
    is_plain = name in ("float64", "float32", "int64") and not np.isinf(column.to_numpy()).any()
    return name if is_plain else ""


def _number_rows(values: np.ndarray, separator: str) -> Iterator[str]:
    """Yield each row's cells joined, which is much faster than one at a time."""
    for rows in blocks(len(values), _ROWS_PER_BLOCK):
        text = number_line(values[rows]).replace("null", "").replace(",", separator)
        yield from text[1:-1].split(f"]{separator}[")


def _cells(column: pd.Series, separator: str) -> list[str]:
    texts = map(str, column.astype(object).to_numpy(na_value=""))
    return [_cell(text, separator) if _SPECIAL.search(text) else text for text in texts]


def _cell(text: str, separator: str) -> str:
    # A lone carriage return would start a new row in some readers.
    return quoted(escaped(text.replace("\r\n", "\n").replace("\r", "\n")), separator)


def _separator(path: Path) -> str:
    return "," if format_suffix(path) == ".csv" else "\t"
