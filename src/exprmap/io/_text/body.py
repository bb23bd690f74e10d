"""The cells of any text format, as a matrix and as typed columns of annotation."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from exprmap._utils.messages import counted
from exprmap.io._text.lines import Row, peek, trimmed
from exprmap.io._text.names import clean, heads_ids, made_unique, storable
from exprmap.io._text.numbers import (
    PORTAL_MARKS,
    decimal_mark,
    is_missing,
    is_number,
    may_be_either,
    parse_number,
    parse_plain_row,
)
from exprmap.io._text.row_store import RowStore
from exprmap.io._text.source import FileError, Source, warn_and_keep

_MAX_FAULTY_COLUMNS = 20
_LIST = re.compile(r"[\d.]+(;[\d.]+)+|[\d.]+(,[\d.]+){2,}")

TextColumn = tuple[str, Sequence[str]]

# Fewer than among numbers: 'None' is a treatment, 'null' a genotype, '-' a strand and 'nan' a gene.
NO_LABEL = frozenset({"", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "---"})
_CODE = re.compile(r"0\d+|\d{16,}")


@dataclass(frozen=True)
class Body:
    """Rows x value columns, and every other column as text, by its position."""

    # A Dask array, if the table is large and read with ``lazy``.
    values: np.ndarray
    ids: list[str]
    text: dict[int, list[str]]
    lines: list[int]
    decimal: str | None
    # By value column: its first error, and the text of each row that holds no number.
    faults: dict[int, tuple[FileError, dict[int, str]]] = field(default_factory=dict)


class _RowParser:
    """Reads the values of one row, and says what is wrong with them."""

    def __init__(self, source: Source, names: list[str], sample: list[str], remedy: str) -> None:
        self.source, self.names, self.remedy = source, names, remedy
        found = decimal_mark(sample)
        self.mark = source.decimal or found
        # Whole numbers say nothing about the mark, so a later 1,234 would be in doubt.
        self.mark_is_known = bool(source.decimal) or any(str(found) in cell for cell in sample)
        self.told_of_grouping = bool(source.decimal)
        self.faults: dict[int, tuple[FileError, dict[int, str]]] = {}

    def __call__(self, line: int, name: str, cells: list[str]) -> np.ndarray:
        missing = self.source.missing
        if self.mark and not (missing and any(cell.strip() in missing for cell in cells)):
            plain = parse_plain_row(cells, self.mark)
            if plain is not None:
                return plain
        values = []
        for column, cell in enumerate(cells):
            try:
                values.append(self._one(line, name, self.names[column], cell))
            except FileError as error:
                # A table's column may yet prove to be annotation, but not so many of them.
                self.faults.setdefault(column, (error, {}))[1][line] = cell
                if not self.remedy or len(self.faults) > _MAX_FAULTY_COLUMNS:
                    raise next(iter(self.faults.values()))[0] from None
                values.append(math.nan)
        return np.array(values)

    def _one(self, line: int, name: str, column: str, cell: str) -> float:
        if is_missing(cell, self.source.missing):
            return math.nan
        row_noun, column_noun = self.source.nouns
        found = f"{row_noun} '{name}', {column_noun} '{column}' has '{cell.strip()[:60]}'"
        mark = self.mark or "."
        if may_be_either(cell) and (self.mark is None or mark not in cell):
            if not self.mark_is_known:
                raise self.source.error(
                    line,
                    f"{found}, which may be a fraction or thousands. "
                    "Set `decimal` to the file's decimal mark, '.' or ','.",
                )
            if not self.told_of_grouping:
                self.told_of_grouping = True
                warn_and_keep(
                    f"{self.source.at(line)}: {found}, read as thousands, "
                    f"since the other values have '{mark}' as their decimal mark."
                )
        try:
            return parse_number(cell, mark)
        except ValueError:
            if is_number(cell):
                problem = f"but the file's `decimal` mark is taken to be '{mark}'."
            elif _LIST.fullmatch(cell.strip()):
                problem = (
                    "which is a list of numbers, such as quartiles. Export one value for each, "
                    "or name the columns that have one in `value_columns`."
                )
            else:
                problem = (
                    "which is not a number. Correct it, or list it in `missing` if it stands "
                    f"for no value.{self.remedy}"
                )
            raise self.source.error(line, f"{found}, {problem}") from None


def _picker(columns: Sequence[int]) -> Callable[[list[str]], list[str]]:
    if columns and list(columns) == list(range(columns[0], columns[-1] + 1)):
        span = slice(columns[0], columns[-1] + 1)
        return lambda cells: cells[span]
    return lambda cells: [cells[column] for column in columns]


def check_width(source: Source, row: Row, width: int) -> None:
    """Refuse a row whose cells do not line up with the headings."""
    n_cells = len(row.cells) if len(row.cells) <= width else max(len(trimmed(row.cells)), width)
    if n_cells != width:
        raise source.no_table(
            row.line,
            f"the row '{row.cells[0].strip()[:40]}' has {counted(n_cells, 'cell')} in place of "
            f"{width:,}. Each row needs one cell for each heading.",
        )


def read_body(
    source: Source,
    rows: Iterable[Row],
    headings: Sequence[str],
    value_columns: Sequence[int],
    *,
    id_column: int = 0,
    remedy: str = "",
    has_points: bool = True,
) -> Body:
    """Read every row.

    With a ``remedy``, which ends their messages, cells that are no numbers are left in ``faults``
    for the caller to raise. With ``has_points``, the format fixes the decimal point, so that
    1.234 is never in doubt.
    """
    width, pick = len(headings), _picker(value_columns)
    head, rest = peek(rows)
    sample = [cell for row in head if len(row.cells) >= width for cell in pick(row.cells)]
    # A spreadsheet may yet have saved the file again, with commas.
    if has_points and not source.decimal and not any("," in cell for cell in sample):
        source = replace(source, decimal=".")
    parse = _RowParser(source, pick(list(headings)), sample, remedy)
    text: dict[int, list[str]] = {
        column: [] for column in sorted(set(range(width)) - {id_column, *value_columns})
    }
    values, ids, lines = RowStore(source, len(value_columns)), [], []
    for row in chain(head, rest):
        check_width(source, row, width)
        name = clean(row.cells[id_column])
        values.add(row.line, parse(row.line, name, pick(row.cells)))
        ids.append(name)
        lines.append(row.line)
        for column, kept in text.items():
            kept.append(row.cells[column])
    matrix = values.matrix()
    return Body(matrix, ids, text, lines, parse.mark if parse.mark_is_known else None, parse.faults)


def labels(cells: Iterable[str]) -> Any:
    """Return text as it is: categorical, unless every cell is there and different."""
    texts = [
        None if text in NO_LABEL or text.lower() in PORTAL_MARKS else text
        for text in map(clean, cells)
    ]
    distinct = set(texts)
    if len(distinct) == len(texts) and None not in distinct:
        return np.array(texts, dtype=object)
    return pd.Categorical(texts, categories=pd.Index(sorted(filter(None, distinct)), dtype=object))


def typed(heading: str, cells: Sequence[str], decimal: str | None = None) -> Any:
    """Return a column as numbers or booleans if it holds nothing else, and else as text."""
    present = {cell.strip() for cell in set(cells) if not is_missing(cell)}
    if not present or heads_ids(heading):
        return labels(cells)
    if {cell.lower() for cell in present} <= {"true", "false"}:
        flags = pd.array(
            [None if is_missing(cell) else cell.strip().lower() == "true" for cell in cells],
            dtype="boolean",
        )
        return flags if flags.isna().any() else flags.to_numpy(dtype=bool)
    if not all(map(is_number, present)) or any(map(_CODE.fullmatch, present)):
        return labels(cells)
    mark = decimal or decimal_mark(present)
    if mark is None and any("," in cell for cell in present):
        problem = f"Column '{heading}' stays text: a cell may be a fraction or thousands."
        warn_and_keep(problem, min(filter(may_be_either, present)))
        return labels(cells)
    try:
        numbers = {cell: parse_number(cell, mark or ".") for cell in present}
    except ValueError as error:
        warn_and_keep(
            f"Column '{heading}' stays text: a cell has another decimal mark.", str(error)
        )
        return labels(cells)
    values = np.array([numbers.get(cell.strip(), np.nan) for cell in cells])
    is_whole = (np.nan_to_num(values, nan=0.5, posinf=0.5, neginf=0.5) % 1 == 0).all() and not any(
        (mark or ".") in cell for cell in present
    )
    return values.astype(np.int64) if is_whole and np.abs(values).max() < 2**53 else values


def frame(names: Iterable[str], columns: Iterable[tuple[str, Any]] = ()) -> pd.DataFrame:
    """Put ready columns in a table, under headings that differ and that h5ad can hold."""
    columns = list(columns)
    headings = made_unique(storable(heading) for heading, _ in columns)
    return pd.DataFrame(
        {heading: values for heading, (_, values) in zip(headings, columns, strict=True)},
        index=pd.Index(list(names), dtype=str),
    )


def typed_frame(
    names: Iterable[str], columns: Iterable[TextColumn], decimal: str | None = None
) -> pd.DataFrame:
    """Put columns of text in a table, each with its natural type."""
    return frame(names, ((heading, typed(heading, cells, decimal)) for heading, cells in columns))


def taken(column: pd.Series, positions: np.ndarray) -> Any:
    """Pick rows, with a missing value for -1, in a type that h5ad can hold."""
    has_missing = (positions < 0).any()
    if has_missing and column.dtype == bool:
        column = column.astype("boolean")
    values = pd.Series(column.reset_index(drop=True).reindex(positions).array)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_unused_categories().array
    if pd.api.types.is_numeric_dtype(values) or (values.is_unique and values.notna().all()):
        return values.array
    return values.astype("category").array
