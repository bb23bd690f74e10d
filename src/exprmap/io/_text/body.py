"""The cells of any text format, as a matrix and as typed columns of annotation."""

from __future__ import annotations

import atexit
import math
import re
import shutil
import tempfile
from array import array
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, compress, islice
from operator import iadd
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from exprmap._utils import matrices
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import counted, inform
from exprmap._utils.parallel import blocks
from exprmap.io._text.cells import (
    PORTAL_MARKS,
    clean,
    decimal_mark,
    heads_ids,
    is_missing,
    is_number,
    made_unique,
    may_be_either,
    parse_number,
    parse_plain,
    storable,
)
from exprmap.io._text.files import FileError, Row, Source, peek, trimmed, warn_and_keep

_CELLS_PER_PARSE = 2**10
_VALUES_PER_BATCH = 2**24
_MAX_FAULTY_COLUMNS = 20
_LIST = re.compile(r"[\d.]+(;[\d.]+)+|[\d.]+(,[\d.]+){2,}")

TextColumn = tuple[str, Sequence[str]]

# Fewer than among numbers: 'None' is a treatment, 'null' a genotype, '-' a strand and 'nan' a gene.
NO_LABEL = frozenset({"", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "---"})
_CODE = re.compile(r"0\d+|\d{16,}")


@dataclass
class Body:
    """A table's rows: the numbers in ``columns``, and every other column as text, by position."""

    headings: Sequence[str]
    columns: list[int]
    # Rows x columns. A Dask array, if the table is large and read with ``lazy``.
    values: np.ndarray
    ids: list[str]
    text: dict[int, list[str]]
    lines: list[int]
    decimal: str | None
    # By position: a column's first error, and the text on each line that holds no number.
    faults: dict[int, tuple[FileError, dict[int, str]]]

    @property
    def names(self) -> list[str]:
        """The headings of the values."""
        return [self.headings[column] for column in self.columns]

    @property
    def annotation(self) -> list[TextColumn]:
        """The columns of text, each with its heading. One that has none is kept if it is in use."""
        return [
            (self.headings[column] or f"column {column + 1}", cells)
            for column, cells in sorted(self.text.items())
            if self.headings[column] or any(map(str.strip, cells))
        ]

    def only(self, is_kept: np.ndarray) -> Body:
        """Return some of the rows."""
        return replace(
            self,
            values=self.values[is_kept],
            ids=list(compress(self.ids, is_kept)),
            text={column: list(compress(cells, is_kept)) for column, cells in self.text.items()},
            lines=list(compress(self.lines, is_kept)),
        )


class _CellParser:
    """Reads the values that are no plain numbers, and says what is wrong with them."""

    def __init__(self, source: Source, sample: list[str], remedy: str) -> None:
        self.source, self.remedy = source, remedy
        self.mark = source.decimal or decimal_mark(sample)
        # Whole numbers say nothing about the mark, so a later 1,234 would be in doubt.
        self.known_mark = self.mark if source.decimal or str(self.mark) in "".join(sample) else None
        self.told_of_grouping = bool(source.decimal)

    def __call__(self, line: int, name: str, column: str, cell: str) -> float:
        if is_missing(cell):
            return math.nan
        row_noun, column_noun = self.source.nouns
        found = f"{row_noun} '{clean(name)}', {column_noun} '{column}' has '{cell.strip()[:60]}'"
        mark = self.mark or "."
        if may_be_either(cell) and str(self.mark) not in cell:
            if not self.known_mark:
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
        if (number := parse_number(cell, mark)) is not None:
            return number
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
        raise self.source.error(line, f"{found}, {problem}")


class _RowStore:
    """Collects rows of float64: in memory or, with ``lazy``, in files once they are many."""

    def __init__(self, source: Source, width: int) -> None:
        self._source, self._width = source, width
        self._held = array("d")
        self._folder: Path | None = None

    def add(self, line: int, values: np.ndarray) -> None:
        """Add the rows that end on ``line`` of the file."""
        self._held.frombytes(values.tobytes())
        if self._source.lazy:
            if len(self._held) > (_VALUES_PER_BATCH if self._folder else matrices.LARGE):
                self._spill()
        elif len(self._held) % _VALUES_PER_BATCH < len(values):
            job = f"Reading on from {self._source.at(line)}"
            require_memory(8 * _VALUES_PER_BATCH, job, "Read it with `lazy`.")

    def matrix(self, n_rows: int) -> Any:
        """Return all rows, as an array or as a Dask array in chunks of samples."""
        if not self._folder:
            return np.frombuffer(self._held).reshape(n_rows, self._width)
        self._spill()
        paths = tuple(sorted(self._folder.iterdir()))
        if self._source.genes_in == "columns":
            return matrices.as_dask(_Files(paths, (n_rows, self._width)))
        return matrices.as_dask(_Files(paths, (self._width, n_rows))).T

    def _spill(self) -> None:
        """Write samples x genes: further samples to the same file, and further genes to another."""
        if not self._folder:
            self._folder = Path(tempfile.mkdtemp(prefix="exprmap-"))
            atexit.register(shutil.rmtree, self._folder, ignore_errors=True)
            inform(f"The table is large, so its values are kept in '{self._folder}' for now.")
        rows = np.frombuffer(self._held).reshape(-1, self._width)
        by_sample = self._source.genes_in == "columns"
        for part in blocks(len(rows), _VALUES_PER_BATCH // self._width):
            number = 0 if by_sample else len(list(self._folder.iterdir()))
            with (self._folder / f"{number:09}").open("ab") as file:
                file.write(np.ascontiguousarray(rows[part] if by_sample else rows[part].T).data)
        self._held = array("d")


@dataclass(frozen=True)
class _Files:
    """A samples x genes matrix, of which each file holds some genes."""

    paths: tuple[Path, ...]
    shape: tuple[int, int]
    dtype = np.dtype(np.float64)
    ndim = 2

    def __getitem__(self, index: Any) -> np.ndarray:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        parts = (np.memmap(path, self.dtype, "r").reshape(self.shape[0], -1) for path in self.paths)
        return np.hstack([np.asarray(part[rows]) for part in parts])[:, columns]


def check_widths(source: Source, rows: Iterable[Row], width: int) -> None:
    """Refuse a row whose cells do not line up with the headings. Empty ones may follow."""
    for row in rows:
        if len(row.cells) != width and (len(row.cells) < width or trimmed(row.cells[width:])):
            n_cells = len(row.cells if len(row.cells) < width else trimmed(row.cells))
            raise source.no_table(
                row.line,
                f"the row '{row.cells[0].strip()[:40]}' has {counted(n_cells, 'cell')} in place of "
                f"{width:,}. Each row needs one cell for each heading.",
            )


def _cells_in(rows: list[Row], columns: list[int]) -> list[str]:
    """Return the cells of some sorted columns, row after row. A slice is by far the fastest."""
    if not rows or not columns or columns[-1] - columns[0] >= len(columns):
        return [row.cells[column] for row in rows for column in columns]
    run = slice(columns[0], columns[-1] + 1)
    return reduce(iadd, [row.cells[run] for row in rows])


def read_body(
    source: Source,
    rows: Iterable[Row],
    headings: Sequence[str],
    value_columns: Collection[int],
    *,
    id_column: int = 0,
    remedy: str = "",
    has_points: bool = True,
) -> Body:
    """Read every row. The values keep the file's order of columns.

    With a ``remedy``, which ends their messages, cells that are no numbers are left in ``faults``
    for the caller to raise. With ``has_points``, the format fixes the decimal point, so that
    1.234 is never in doubt.
    """
    width, columns = len(headings), sorted(value_columns)
    head, rest = peek(rows)
    sample = _cells_in([row for row in head if len(row.cells) >= width], columns)
    # A spreadsheet may yet have saved the file again, with commas.
    if has_points and not source.decimal and "," not in "".join(sample):
        source = replace(source, decimal=".")
    parse, store = _CellParser(source, sample, remedy), _RowStore(source, len(columns))
    text: dict[int, list[str]] = {i: [] for i in sorted({*range(width)} - {*columns} | {id_column})}
    faults: dict[int, tuple[FileError, dict[int, str]]] = {}
    rows, lines = chain(head, rest), list[int]()
    while batch := list(islice(rows, _CELLS_PER_PARSE // width + 1)):
        check_widths(source, batch, width)
        cells = _cells_in(batch, columns)
        if source.missing:
            cells = ["" if cell.strip() in source.missing else cell for cell in cells]
        values = parse_plain(cells, parse.mark)
        for i in np.flatnonzero(np.isinf(values)).tolist():
            row, column = batch[i // len(columns)], columns[i % len(columns)]
            try:
                values[i] = parse(row.line, row.cells[id_column], headings[column], cells[i])
            except FileError as error:
                values[i] = math.nan
                faults.setdefault(column, (error, {}))[1][row.line] = cells[i]
                # A table's column may yet prove to be annotation, but not so many of them.
                if not remedy or len(faults) > _MAX_FAULTY_COLUMNS:
                    raise next(iter(faults.values()))[0] from None
        store.add(batch[-1].line, values)
        lines += [row.line for row in batch]
        for column, kept in text.items():
            kept += [row.cells[column] for row in batch]
    ids = list(map(clean, text.pop(id_column)))
    return Body(
        headings, columns, store.matrix(len(ids)), ids, text, lines, parse.known_mark, faults
    )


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
    numbers = {cell: parse_number(cell, mark or ".") for cell in present}
    if odd := [cell for cell in present if numbers[cell] is None or (not mark and "," in cell)]:
        problem = "has another decimal mark" if mark else "may be a fraction or thousands"
        warn_and_keep(f"Column '{heading}' stays text: a cell {problem}.", min(odd))
        return labels(cells)
    values = np.array([numbers.get(cell.strip()) for cell in cells], dtype=float)
    is_whole = np.array_equal(values, values.round()) and (mark or ".") not in "".join(present)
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
    if column.dtype == bool and (positions < 0).any():
        column = column.astype("boolean")
    values = pd.Series(column.reset_index(drop=True).reindex(positions).array)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.remove_unused_categories().array
    if pd.api.types.is_numeric_dtype(values) or (values.is_unique and values.notna().all()):
        return values.array
    return values.astype("category").array
