"""Tables with headings: CSV, TSV, worksheets, featureCounts, Cluster 3, PCL and CDT."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, compress

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.messages import inform, listed
from exprmap.io._assemble import assemble
from exprmap.io._table import layout
from exprmap.io._table.columns import (
    are_row_numbers,
    find_id_column,
    heads_row_numbers,
    is_annotation,
    may_be_a_sample,
    program_of,
    repeated_id_columns,
    statistic_headings,
    without_controls,
)
from exprmap.io._table.samples import keep_samples
from exprmap.io._text.body import Body, TextColumn, read_body, typed_frame
from exprmap.io._text.cells import clean, is_number, repeated
from exprmap.io._text.files import LayoutError, Row, Source, peek, trimmed, warn_and_keep

_ALIGNMENT = re.compile(r"\.(bam|sam|cram)$", re.IGNORECASE)
_RUN = re.compile(r"\.(raw|d|dia|mzml|wiff)$", re.IGNORECASE)
_REMEDY = " If the column holds no measurements, list it in `annotation`."


def read_table(source: Source, rows: Iterable[Row]) -> AnnData:
    """Read a table of measurements, and set its other columns and rows aside as annotation."""
    head, rest = peek(layout.without_margin(rows))
    try:
        return _read_table(layout.oriented(source, head), head, rest)
    except LayoutError as error:
        shown = "".join(map(_as_read, head[:5]))
        raise LayoutError(
            f"{error} The first lines were read as:\n{shown}"
            "If that is wrong, set `header`, `sep`, `genes_in` or `value_columns`."
        ) from None


def _as_read(row: Row) -> str:
    return f"  line {row.line}: {listed((cell[:20] for cell in trimmed(row.cells) if cell), 6)}.\n"


def _read_table(source: Source, head: list[Row], rest: Iterator[Row]) -> AnnData:
    header, fact_rows, head = layout.split_head(source, head)
    line, headings = header.line, layout.headings_of(source, header, head)
    if len(headings) < 2:
        raise source.no_table(line, "this is not a table: it has only one column.")
    if not head:
        raise source.no_table(line, "the table has headings, but no rows of numbers.")
    shift = len(headings) - len(trimmed(header.cells))
    # Remarks are often typed beside a table, under no heading.
    n_used = min(len(header.cells), max(len(trimmed(row.cells)) for row in head))
    headings += [""] * (n_used - len(headings))
    whole = [row.cells for row in head if len(row.cells) >= len(headings)]
    starts = [[cells[column] for cells in whole] for column in range(len(headings))]

    source = source.among(line, headings, "column")
    program = program_of(headings)
    if program and source.genes_in == "rows" and not source.value_columns:
        source = replace(source, value_columns=program.samples(source, headings))
    id_column = find_id_column(source, line, headings, starts, program)
    rows = layout.without_notes(source, chain(head, rest), header, len(headings))
    body = _read_columns(source, line, headings, id_column, starts, rows)
    _check_has_values(source, head[0].line, bool(body.values.size))
    layout.check_not_data(source, line, headings[id_column], body.names)
    if not any(body.ids):
        raise source.no_table(line, f"column {id_column + 1} should hold names, but is empty.")

    body = layout.without_summaries(source, body)
    layout.check_not_long(source, line, body)
    layout.check_orientation(source, line, headings[id_column], body)
    if source.genes_in == "rows" and not source.value_columns:
        keep_samples(source, line, body)
    for error, _ in body.faults.values():
        raise error
    _check_has_values(source, head[0].line, not np.isnan(body.values).all())
    row_table = typed_frame(body.ids, body.annotation, body.decimal)
    facts = [_row_as_column(row, body.columns, shift * (row.line < line)) for row in fact_rows]
    column_table = _column_table(source, body.names, facts)

    if row_table.shape[1]:
        inform(f"Set aside as {source.nouns[0]} annotation: {listed(row_table.columns, 20)}.")
    if source.genes_in == "rows":
        about = program.about(body.names, body.values) if program else {}
        values, var = without_controls(source, body.values.T, row_table)
        return assemble(source, values, column_table, var, **about)
    return assemble(source, body.values, row_table, column_table)


def _read_columns(
    source: Source,
    line: int,
    headings: list[str],
    id_column: int,
    starts: list[list[str]],
    rows: Iterator[Row],
) -> Body:
    """Read the body, with the columns whose heading and text allow it as its values."""
    numeric = [
        column
        for column, cells in enumerate(starts)
        if column != id_column and headings[column] and any(map(is_number, cells))
    ]
    pasted = repeated_id_columns(headings, id_column, starts)
    numbering = [column for column in range(id_column) if heads_row_numbers(headings[column])]
    if source.genes_in == "rows":
        statistics = statistic_headings([headings[column] for column in numeric])
        source = replace(source, annotation=(*source.annotation, *statistics))

    def holds_values(column: int, cells: list[str]) -> bool:
        heading = headings[column]
        if column in pasted or column in numbering:
            return False
        if source.value_columns:
            return heading in source.value_columns
        is_ambiguous = source.genes_in == "rows" and may_be_a_sample(heading, headings)
        says_nothing = is_ambiguous and heading not in source.annotation
        return not is_annotation(source, "" if says_nothing else heading, cells)

    # Columns that start as numbers are parsed on the way. The others are judged once whole.
    columns = [column for column in numeric if holds_values(column, starts[column])]
    body = read_body(
        source, rows, headings, columns, id_column=id_column, remedy=_REMEDY, has_points=False
    )
    late = {}
    for column, cells in list(body.text.items()):
        if column in pasted and column < max(columns, default=0):
            _check_aligned(source, body, column, body.text.pop(column))
        elif column in numbering and are_row_numbers(cells):
            del body.text[column]
        elif holds_values(column, cells):
            if headings[column]:
                late[column] = body.text.pop(column)
            elif filled := [*compress(body.lines, map(str.strip, cells))]:
                problem = f"column {column + 1} holds numbers, but has no heading."
                if 2 * len(filled) >= len(cells):
                    raise source.no_table(line, f"{problem} Give each column a heading.")
                warn_and_keep(f"{source.at(filled[0])}: {problem} It is kept as annotation.")
    if late:
        _add_values(source, body, late)
    return body


def _check_has_values(source: Source, line: int, has_values: bool) -> None:
    if not has_values:
        raise source.no_table(
            line,
            "no column holds measurements of a sample, as in a table of test results. If this is a "
            "sheet of annotation, pass it as `samples` or `genes`.",
        )


def _check_aligned(source: Source, body: Body, column: int, names: list[str]) -> None:
    """Refuse a table pasted beside the first, if it lists other names or has another order."""
    for line, name, other in zip(body.lines, body.ids, map(clean, names), strict=True):
        if other != name:
            raise source.error(
                line,
                f"column {column + 1} has '{other}' in the row of '{name}', so tables that "
                "stand side by side do not line up. Join them by name.",
            )


def _add_values(source: Source, body: Body, text: dict[int, list[str]]) -> None:
    """Parse columns that were read as text, and put them in their places among the values."""
    columns = list(text)
    rows = map(Row, body.lines, map(list, zip(*text.values(), body.ids, strict=True)))
    headings = [*(body.headings[column] for column in columns), ""]
    n = len(columns)
    added = read_body(
        source, rows, headings, range(n), id_column=n, remedy=_REMEDY, has_points=False
    )
    body.values = np.insert(body.values, np.searchsorted(body.columns, columns), added.values, 1)
    body.columns = sorted(body.columns + columns)
    body.faults |= {columns[i]: fault for i, fault in added.faults.items()}


def _row_as_column(row: Row, columns: list[int], shift: int) -> TextColumn:
    cells = [""] * shift + row.cells + [""] * columns[-1]
    return clean(cells[0]) or f"line {row.line}", [cells[column] for column in columns]


def _column_table(source: Source, names: list[str], facts: list[TextColumn]) -> pd.DataFrame:
    """Describe the value columns. Paths of files shrink to the part that tells them apart."""
    suffix = _RUN if re.search(r"[/\\]", names[0]) and _RUN.search(names[0]) else _ALIGNMENT
    if all(map(suffix.search, names)):
        paths = [re.split(r"[/\\]", suffix.sub("", name)) for name in names]
        for depth in range(1, min(map(len, paths)) + 1):
            if not repeated(short := [parts[-depth] for parts in paths]):
                return typed_frame(short, [("path", names), *facts], source.decimal)
    return typed_frame(names, facts, source.decimal)
