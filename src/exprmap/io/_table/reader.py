"""Tables with headings: CSV, TSV, worksheets, featureCounts, Cluster 3, PCL and CDT."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.messages import inform, listed
from exprmap.io._assemble import assemble
from exprmap.io._table import layout, programs
from exprmap.io._table.columns import (
    are_row_numbers,
    find_id_column,
    heads_row_numbers,
    is_annotation,
    may_be_a_sample,
    statistic_headings,
)
from exprmap.io._table.header import check_not_data, headings_of, split_head
from exprmap.io._table.layout import without_notes, without_summaries
from exprmap.io._table.samples import samples_only
from exprmap.io._text.body import Body, TextColumn, read_body, typed_frame
from exprmap.io._text.lines import Row, peek, trimmed, without_margin
from exprmap.io._text.names import clean, repeated
from exprmap.io._text.numbers import is_number
from exprmap.io._text.source import LayoutError, Source, warn_and_keep

_ALIGNMENT = re.compile(r"\.(bam|sam|cram)$", re.IGNORECASE)
_RUN = re.compile(r"\.(raw|d|dia|mzml|wiff)$", re.IGNORECASE)
_REMEDY = " If the column holds no measurements, list it in `annotation`."


def read_table(source: Source, rows: Iterable[Row]) -> AnnData:
    """Read a table of measurements, and set its other columns and rows aside as annotation."""
    head, rest = peek(without_margin(rows))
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
    header, extra_rows, head = split_head(source, head)
    headings = headings_of(source, header, head)
    if len(headings) < 2:
        raise source.no_table(header.line, "this is not a table: it has only one column.")
    if not head:
        raise source.no_table(header.line, "the table has headings, but no rows of numbers.")
    shift = len(headings) - len(trimmed(header.cells))
    # Remarks are often typed beside a table, under no heading.
    n_used = min(len(header.cells), max(len(trimmed(row.cells)) for row in head))
    headings += [""] * (n_used - len(headings))
    source = source.among(header.line, headings, "column")
    is_judged = source.genes_in == "rows" and not source.value_columns
    program = programs.recognised(headings)
    if is_judged and program and (measure := program.samples(source, headings)):
        source, is_judged = replace(source, value_columns=measure), False
    id_column = program.id_column(headings) if program else None
    if id_column is None:
        id_column = find_id_column(source, header.line, headings, head)
    body, columns = _read_columns(source, header, headings, id_column, head, rest)
    names = [headings[column] for column in columns]
    check_not_data(source, header, headings[id_column], names)
    if not any(body.ids):
        raise source.no_table(
            header.line, f"column {id_column + 1} should hold names, but is empty."
        )

    body = without_summaries(source, body)
    layout.check_not_long(source, header.line, headings, body)
    layout.check_orientation(source, header.line, headings[id_column], body, names)
    if is_judged:
        body, columns = samples_only(source, header.line, headings, columns, body)
        names = [headings[column] for column in columns]
    for error, _ in body.faults.values():
        raise error
    if not body.values.size or np.isnan(body.values).all():
        raise _no_measurements(source, head[0].line)
    row_table = typed_frame(body.ids, _annotation_columns(headings, body), body.decimal)
    facts = [_row_as_column(row, columns, shift * (row.line < header.line)) for row in extra_rows]
    column_table = _column_table(source, names, facts)

    if len(row_table.columns):
        inform(f"Set aside as {source.nouns[0]} annotation: {listed(row_table.columns, 20)}.")
    if source.genes_in == "rows":
        about = program.about(names, body.values) if program else {}
        values, var = programs.without_controls(source, body.values.T, row_table)
        return assemble(source, values, column_table, var, **about)
    return assemble(source, body.values, row_table, column_table)


def _read_columns(
    source: Source,
    header: Row,
    headings: list[str],
    id_column: int,
    head: list[Row],
    rest: Iterator[Row],
) -> tuple[Body, list[int]]:
    """Read the body, and return it with the positions of its value columns."""
    whole = [row.cells for row in head if len(row.cells) >= len(headings)]
    starts = {i: [cells[i] for cells in whole] for i in range(len(headings)) if i != id_column}
    numeric = [i for i, cells in starts.items() if headings[i] and any(map(is_number, cells))]
    pasted = layout.repeated_id_columns(headings, id_column, head)
    numbering = [column for column in range(id_column) if heads_row_numbers(headings[column])]
    if source.genes_in == "rows":
        statistics = statistic_headings([headings[column] for column in numeric])
        source = replace(source, annotation=(*source.annotation, *statistics))

    def holds_values(column: int, cells: Sequence[str]) -> bool:
        if column in pasted or column in numbering:
            return False
        if source.value_columns:
            return headings[column] in source.value_columns
        is_ambiguous = source.genes_in == "rows" and may_be_a_sample(headings[column], headings)
        if is_ambiguous and headings[column] not in source.annotation:
            return not is_annotation(source, "", cells)
        return not is_annotation(source, headings[column], cells)

    # Columns that start as numbers are parsed on the way. The others are judged once whole.
    columns = [column for column in numeric if holds_values(column, starts[column])]
    rows = without_notes(source, chain(head, rest), header, len(headings))
    body = read_body(
        source, rows, headings, columns, id_column=id_column, remedy=_REMEDY, has_points=False
    )
    for column in pasted:
        if any(column < later for later in columns):
            layout.check_aligned(source, body, column)
            del body.text[column]
    for column in numbering:
        if are_row_numbers(body.text[column]):
            del body.text[column]
    late = []
    for column, cells in body.text.items():
        if holds_values(column, cells):
            if headings[column]:
                late.append(column)
            elif filled := [*compress(body.lines, map(str.strip, cells))]:
                problem = f"column {column + 1} holds numbers, but has no heading."
                if 2 * len(filled) >= len(cells):
                    raise source.no_table(header.line, f"{problem} Give each column a heading.")
                warn_and_keep(f"{source.at(filled[0])}: {problem} It is kept as annotation.")
    if late:
        body = _with_columns(source, body, headings, columns, late)
    if not body.values.size:
        raise _no_measurements(source, head[0].line)
    return body, sorted(columns + late)


def _no_measurements(source: Source, line: int) -> ValueError:
    return source.no_table(
        line,
        "no column holds measurements of a sample, as in a table of test results. If this is a "
        "sheet of annotation, pass it as `samples` or `genes`.",
    )


def _with_columns(
    source: Source, body: Body, headings: list[str], columns: list[int], late: list[int]
) -> Body:
    cells = zip(body.ids, *(body.text[column] for column in late), strict=True)
    rows = map(Row, body.lines, map(list, cells))
    late_headings = ["", *(headings[column] for column in late)]
    added = read_body(
        source, rows, late_headings, range(1, len(late) + 1), remedy=_REMEDY, has_points=False
    )
    values = np.insert(body.values, np.searchsorted(columns, late), added.values, axis=1)
    text = {column: cells for column, cells in body.text.items() if column not in late}
    place = {column: i for i, column in enumerate(sorted(columns + late))}
    faults = {place[columns[i]]: fault for i, fault in body.faults.items()}
    faults |= {place[late[i]]: fault for i, fault in added.faults.items()}
    return replace(body, values=values, text=text, faults=faults)


def _annotation_columns(headings: list[str], body: Body) -> Iterator[TextColumn]:
    for column, cells in body.text.items():
        if headings[column] or any(map(str.strip, cells)):
            yield headings[column] or f"column {column + 1}", cells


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
