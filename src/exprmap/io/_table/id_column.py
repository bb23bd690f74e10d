"""Finds the column that names a table's rows."""

from __future__ import annotations

import re
from collections.abc import Sequence

from exprmap.io._text.cells import Row
from exprmap.io._text.names import heads_annotation, heads_ids, repeated, symbol_heading, words
from exprmap.io._text.numbers import is_missing, is_number
from exprmap.io._text.source import Source

# What R, pandas and people put above row numbers.
_ROW_NUMBER_HEADING = re.compile(
    r"|x( \d)?|unnamed 0( \d)?|index|idx|row|(s )?n[or]|rank|(sort ?)?order"
)
_PLAIN_ID_HEADING = re.compile(r"(gene|probe( ?set)?|feature|transcript|sample)( ?id)?|id( ref)?")
_FEW_IDS = 5
# So many counts would not all differ.
_MANY_IDS = 50


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Tell whether cells count up from 0 or 1."""
    return any(
        all(cell.strip() == str(number) for number, cell in enumerate(cells, start))
        for start in (0, 1)
    )


def heads_row_numbers(heading: str) -> bool:
    """Tell whether a heading, or the lack of one, is usual above row numbers."""
    return heading == "...1" or bool(_ROW_NUMBER_HEADING.fullmatch(words(heading)))


def find_id_column(source: Source, line: int, headings: list[str], head: list[Row]) -> int:
    """Return the column that names the rows: the first, unless it plainly does not."""
    rows = [row.cells for row in head if len(row.cells) >= len(headings)]

    def cells(column: int) -> list[str]:
        return [row[column].strip() for row in rows if not is_missing(row[column])]

    def is_text(column: int) -> bool:
        return not all(map(is_number, cells(column)))

    def only_numbers_rows(column: int) -> bool:
        if column + 2 >= len(headings) or not heads_row_numbers(headings[column]):
            return False
        following = headings[column + 1]
        if not are_row_numbers(cells(column)):
            # The numbers of a filtered or sorted table look like Entrez ids.
            return not is_text(column) and bool(_PLAIN_ID_HEADING.fullmatch(words(following)))
        numbers_again = heads_row_numbers(following) and are_row_numbers(cells(column + 1))
        are_words = 2 * sum(map(is_number, cells(column + 1))) < len(cells(column + 1))
        return heads_ids(following) or are_words or numbers_again

    first = next((i for i in range(len(headings)) if headings[i] or cells(i)), 0)
    # In a CDT file, this column only ties the rows to the tree.
    if headings[first] == "GID" and first + 2 < len(headings):
        return first + 1
    while only_numbers_rows(first):
        first += 1
    ids = cells(first)
    if heads_ids(headings[first]) or not headings[first] or not ids:
        return first
    others = range(first + 1, len(headings))
    named = [column for column in others if heads_ids(headings[column])]
    named.sort(key=lambda i: (not is_text(i), bool(symbol_heading([headings[i]])), -len(cells(i))))
    is_known = heads_annotation(headings[first], source.nouns[0])
    if is_text(first):
        describes_rows = is_known or 2 * len(set(ids)) <= len(ids)
        return named[0] if named and describes_rows else first
    if named:
        return named[0]
    are_codes = all(name.isdecimal() for name in ids) and not repeated(ids)
    is_count = are_row_numbers(ids) and len(ids) > _FEW_IDS
    if are_codes and (is_known or is_count or len(ids) >= _MANY_IDS):
        return first
    if distinct := [column for column in others if is_text(column) and not repeated(cells(column))]:
        return distinct[0]
    raise source.no_table(
        line,
        f"no column names the {source.nouns[0]}s: the first, '{headings[first]}', seems to hold "
        "measurements. Add a column of names, or head this one 'id'.",
    )
