"""Tables for and from spreadsheets: reads workbooks (xlsx, xlsb, xls), and writes TSV and CSV."""

from __future__ import annotations

import datetime as dt
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import python_calamine as calamine
from anndata import AnnData

from exprmap._utils.atomic import atomic_path
from exprmap._utils.messages import inform, listed, suggestion, warn
from exprmap.io._table.columns import is_annotation, statistic_headings
from exprmap.io._text.cells import escaped, heads_annotation
from exprmap.io._text.files import (
    PathLike,
    Row,
    Source,
    check_expansion,
    format_suffix,
    open_for_writing,
    unpacked,
)
from exprmap.io._text.writing import (
    annotation_cells,
    gene_rows,
    number_lines,
    quoted,
    text_cell,
    write_rows,
)

# A cell without any of these needs neither quotation marks nor a guard.
_SPECIAL = re.compile(r'[\t\r\n,"=+\-@]')


def workbook_rows(source: Source) -> Iterator[Row]:
    """Yield the rows of the chosen worksheet, or of the only one that holds a table."""
    with unpacked(source) as stream:
        content = stream.read()
    try:
        if content.startswith(b"PK"):
            parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
            check_expansion(source, len(content), sum(part.file_size for part in parts))
        with calamine.CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            sheet = _choose_worksheet(source, book)
            cells = sheet.to_python(skip_empty_area=False)
            _fill_merged(cells, sheet.merged_cell_ranges or [])
    except BaseException as error:
        damage = (calamine.CalamineError, zipfile.BadZipFile, RuntimeError)
        # A panic in Rust arrives as a class that cannot be imported.
        if not isinstance(error, damage) and type(error).__name__ != "PanicException":
            raise
        problem = (
            f"a worksheet is too large ({error}). Delete stray cells, or save it as text."
            if "limit exceeded" in str(error)
            else f"this is no workbook, or a damaged or locked one ({error}). "
            "If it is an archive, unpack it first."
        )
        raise source.error(None, problem) from error
    for line, row in enumerate(cells, 1):
        texts = [_as_text(cell) for cell in row]
        if any(map(str.strip, texts)):
            yield Row(line, texts)


def _choose_worksheet(source: Source, book: calamine.CalamineWorkbook) -> calamine.CalamineSheet:
    names = [
        about.name
        for about in book.sheets_metadata
        if about.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    if source.worksheet not in (None, *names):
        hint = suggestion(source.worksheet, names)
        raise source.error(None, f"no worksheet is called '{source.worksheet}'. {hint}")
    wanted = [source.worksheet] if source.worksheet else names
    sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in wanted]
    filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise source.error(1, f"the {'worksheet' if source.worksheet else 'workbook'} is empty.")
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled[:1]
    if len(tables) > 1:
        merits = [_merit(source, sheet) for sheet in tables]
        tables = [sheet for sheet, own in zip(tables, merits, strict=True) if own == max(merits)]
    if len(tables) > 1:
        remedy = (
            "Save the right one as a file of its own"
            if source.describes
            else "Choose one with `worksheet`"
        )
        titles = listed((sheet.name for sheet in tables), 20)
        raise source.error(None, f"several worksheets hold tables: {titles}. {remedy}.")
    if len(filled) > 1:
        inform(f"Reading the worksheet '{tables[0].name}' of {source.at(None)}.")
    return tables[0]


def _fill_merged(cells: list[list[Any]], ranges: list[Any]) -> None:
    """Repeat a label in every cell that it spans, unless it is a title on a row of its own."""
    for (top, left), (bottom, right) in ranges:
        if top < len(cells) and sum(cell != "" for cell in cells[top]) > 1:
            for row in cells[top : bottom + 1]:
                row[left : right + 1] = cells[top][left : left + 1] * len(row[left : right + 1])


def _merit(source: Source, sheet: calamine.CalamineSheet) -> tuple[int, bool]:
    """Count the rows that name what a sheet is wanted for, and tell whether it has numbers."""
    rows = list(islice(sheet.iter_rows(), 200))
    n_described = sum(not source.describes.isdisjoint(map(_as_text, row)) for row in rows)
    n_numeric = sum(any(isinstance(cell, float | int) for cell in row) for row in rows)
    return n_described, n_numeric > 1


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        text = repr(cell)
        # A fourth decimal shows that 1.234 is no thousand.
        return text + "0" if text[-4:-3] == "." else text
    if isinstance(cell, dt.datetime) and cell.time() == dt.time():
        return cell.date().isoformat()
    return str(cell)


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
    # Neighbouring numbers are written together, which is much faster than one at a time.
    for kind, run in groupby((pd.Series(column) for _, column in columns), lambda c: str(c.dtype)):
        if kind in ("float64", "float32", "int64"):
            parts.append(number_lines(np.array(list(run)).T, separator, ""))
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


def _cells(column: pd.Series, separator: str) -> list[str]:
    texts = map(str, column.astype(object).to_numpy(na_value=""))
    return [_cell(text, separator) if _SPECIAL.search(text) else text for text in texts]


def _cell(text: str, separator: str) -> str:
    # A lone carriage return would start a new row in some readers.
    return quoted(escaped(text.replace("\r\n", "\n").replace("\r", "\n")), separator)


def _separator(path: Path) -> str:
    return "," if format_suffix(path) == ".csv" else "\t"
