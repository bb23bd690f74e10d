"""Reads a sheet of annotation, from any format that can hold one."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from exprmap._utils.messages import ExprmapWarning, inform
from exprmap.io._formats.excel import workbook_rows
from exprmap.io._formats.series_matrix import read_series_matrix
from exprmap.io._formats.soft import read_platform, read_soft
from exprmap.io._table.header import first_full_row, headings_of, is_comment, tell_of_skipped
from exprmap.io._text.annotation import NO_LABEL, taken, typed
from exprmap.io._text.body import check_width
from exprmap.io._text.cells import Row, delimited_rows, trimmed
from exprmap.io._text.lines import TextFile
from exprmap.io._text.names import clean, heads_ids, made_unique, symbol_heading
from exprmap.io._text.numbers import decimal_mark, is_missing, is_number
from exprmap.io._text.source import Source, kept_warnings, warn_and_keep

_ID = re.compile(r"[A-Za-z]+[-_]?\d+")
# In these, the case is the meaning.
_GENOTYPE = re.compile(r"(([a-z])/?\2 ?)+")


@dataclass(frozen=True)
class Sheet:
    """Annotation. ``keys`` has every column as text, since any of them might name the rows."""

    title: str
    keys: dict[str, list[str]]
    # Given a heading and rows, -1 being missing. Rows of units or totals thus spoil no type.
    column: Callable[[str, np.ndarray], Any]
    lines: Sequence[int] | None = None
    is_platform: bool = False


def sheet_of_frame(title: str, table: pd.DataFrame) -> Sheet:
    """Take a table as it is. Its index or any column may name the rows."""

    def as_text(values: Iterable[object]) -> list[str]:
        return [
            clean(str(int(value) if isinstance(value, float) and value.is_integer() else value))
            for value in values
        ]

    table = table.rename(columns=lambda heading: str(heading) or "unnamed")
    if not table.columns.is_unique:
        raise ValueError(f"{title} has several columns of one name.")
    keys = {str(heading): as_text(column) for heading, column in table.items()}
    if table.index.name is not None or not isinstance(table.index, pd.RangeIndex):
        keys = {"": as_text(table.index), **keys}
    return Sheet(title, keys, lambda heading, rows: taken(table[heading], rows))


def read_sheet(source: Source, kind: str, text: TextFile | None, noun: str) -> Sheet:
    """Read a file of the format ``kind`` as annotation of each ``noun``."""
    if kind == "Excel":
        return _sheet_of_rows(source, list(workbook_rows(source)), noun)
    if text is not None and kind == "table":
        return _sheet_of_rows(source, list(delimited_rows(text)), noun)
    if text is not None and kind == "SOFT" and noun == "gene":
        return replace(sheet_of_frame(source.at(None), read_platform(text)), is_platform=True)
    if text is not None and kind in ("SOFT", "series matrix") and noun == "sample":
        with warnings.catch_warnings(), kept_warnings():
            # They are about the values, which are not wanted here.
            warnings.simplefilter("ignore", ExprmapWarning)
            adata = read_soft(text) if kind == "SOFT" else read_series_matrix(text)
        return sheet_of_frame(source.at(None), adata.obs)
    raise source.error(1, f"this is a {kind} file, and no sheet of {noun} annotation.")


def _sheet_of_rows(source: Source, rows: list[Row], noun: str) -> Sheet:
    start = _header_position(source, rows)
    tell_of_skipped(source, rows[:start])
    body = [row for row in rows[start + 1 :] if not is_comment(row) or any(row.cells[1:])]
    if not body:
        raise source.error(rows[start].line, "the sheet has headings, but no rows.")
    headings = headings_of(source, rows[start], body[:200])
    if short := [row.line for row in body if len(row.cells) < len(headings)]:
        warn_and_keep(
            f"{source.at(short[0])}: the row ends early, so its last cells are missing values."
        )
    body = [row.padded(len(headings)) for row in body]
    for row in body:
        check_width(source, row, len(headings))
    columns = [
        (heading or f"column {i + 1}", [clean(row.cells[i]) for row in body])
        for i, heading in enumerate(headings)
        if heading or any(row.cells[i].strip() for row in body)
    ]
    if len(columns) < 2:
        raise source.error(rows[start].line, f"a sheet needs {noun} names and another column.")
    keys = dict(zip(made_unique(h for h, _ in columns), (c for _, c in columns), strict=True))
    numbers = [cell for cells in keys.values() for cell in cells[:200] if is_number(cell)]
    mark = decimal_mark(numbers)
    decimal = source.decimal or (mark if any(str(mark) in cell for cell in numbers) else None)

    def column(heading: str, positions: np.ndarray) -> Any:
        cells = [keys[heading][row] if row >= 0 else "" for row in positions]
        _warn_of_stray_text(source, heading, cells, [body[row].line for row in positions])
        if decimal is None and decimal_mark(cells) is None and "," not in "".join(cells):
            warn_and_keep(
                f"{source.at(None)}: the points in '{heading}' are read as decimal marks. "
                "If they separate thousands, set `decimal` to ','."
            )
        if noun == "sample" and not heads_ids(heading):
            cells = _one_spelling(heading, cells)
        return typed(heading, cells, decimal)

    return Sheet(source.at(None), keys, column, [row.line for row in body])


def _warn_of_stray_text(source: Source, heading: str, cells: list[str], lines: list[int]) -> None:
    filled = [(line, cell) for line, cell in zip(lines, cells, strict=True) if not is_missing(cell)]
    words = [(line, cell) for line, cell in filled if not is_number(cell)]
    # Chromosomes, and ids such as 'H510' beside '7531', are text by right.
    are_names = re.match("(?i)chr", heading) or all(_ID.fullmatch(cell) for _, cell in words)
    if 0 < 4 * len(words) <= len(filled) and not are_names:
        line, word = words[0]
        warn_and_keep(
            f"{source.at(line)}: a cell is no number, so the column '{heading}' stays text.", word
        )


def _header_position(source: Source, rows: list[Row]) -> int:
    """Look past export details and group names, which can be as wide as a sheet."""
    start = first_full_row(source, rows[:200])

    def heads_names(row: Row) -> bool:
        return any(heads_ids(cell) or symbol_heading([cell]) for cell in row.cells)

    candidates = range(start, min(start + 10, len(rows) - 1))
    if candidates and not heads_names(rows[start]):
        for position in candidates:
            cells = trimmed(rows[position].cells)
            if len(cells) > 1 and re.match("sample|gene|probe|id", cells[0], re.IGNORECASE):
                return position if heads_ids(cells[0]) else start
    return start


def _one_spelling(heading: str, cells: list[str]) -> list[str]:
    """Spell labels that differ only in case, spacing or a full stop in their commonest way."""
    if all(_GENOTYPE.fullmatch(cell.lower()) for cell in cells if cell and cell != "NA"):
        return cells
    usual: dict[str, str] = {}
    spelling = {}
    for cell, _ in Counter(sorted(cells, key=_plainest_first)).most_common():
        words = unicodedata.normalize("NFKC", cell).casefold().removesuffix(".").split()
        spelling[cell] = cell if cell in NO_LABEL else usual.setdefault(" ".join(words), cell)
        if spelling[cell] != cell:
            inform(f"In the column '{heading}', '{cell}' is read as '{spelling[cell]}'.")
    return [spelling[cell] for cell in cells]


def _plainest_first(label: str) -> tuple[int, bool, bool, str]:
    return len(label), not label.isascii(), label.isupper(), label
