"""Reads a worksheet of an Excel workbook (xlsx, xlsb, xls) as rows of text."""

from __future__ import annotations

import datetime as dt
import io
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

import python_calamine as calamine

from exprmap._utils.messages import inform, listed, suggestion
from exprmap.io._text.files import (
    Row,
    Source,
    check_expansion,
    unpacked,
)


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
