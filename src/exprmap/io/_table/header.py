"""Finds the headings of a table, below any titles."""

from __future__ import annotations

from collections import Counter

from exprmap._utils.messages import inform
from exprmap.io._text.cells import Row, trimmed
from exprmap.io._text.names import clean, heads_ids
from exprmap.io._text.numbers import is_number
from exprmap.io._text.source import Source


def is_comment(row: Row) -> bool:
    """Tell whether a row starts as a comment does."""
    return row.cells[0].lstrip().startswith("#")


def _usual(rows: list[Row]) -> list[Row]:
    """Return the rows of the commonest width."""
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    return [row for row in rows if len(row.cells) == width]


def _table_like(rows: list[Row]) -> list[Row]:
    rows = [row for row in rows if not is_comment(row)] or rows
    return [row for row in rows if len(trimmed(row.cells)) > 1] or rows


def first_full_row(source: Source, head: list[Row]) -> int:
    """Return the position of the first row that spans the table."""
    if not head:
        raise source.error(1, "the table is empty.")
    if source.header is not None:
        for position, row in enumerate(head):
            if row.line == source.header:
                return position
        raise source.error(source.header, "`header` names this line, which holds no headings.")
    rows = _table_like(head)
    body = _usual(rows[len(rows) // 2 :])
    n_used = sum(any(row.cells[i].strip() for row in body) for i in range(len(body[0].cells)))
    for position, row in enumerate(head):
        if is_comment(row) and not _is_commented_header(head, position, len(body[0].cells)):
            continue
        n_filled = sum(bool(cell.strip()) for cell in row.cells)
        is_short = len(row.cells) == len(body[0].cells) - 1
        # One cell above two columns is a title, unless R wrote it above a column of numbers.
        if is_short and len(row.cells) == 1:
            is_short = any(is_number(below.cells[-1]) for below in head[position + 1 :][:1])
        lacks_corner = is_short or not row.cells[0].strip()
        if n_filled + lacks_corner > max(n_used / 2, min(n_used - 1, 2)):
            return position
    return head.index(body[0])


def _is_commented_header(head: list[Row], position: int, width: int) -> bool:
    cells = head[position].cells
    following = head[position + 1 : position + 2]
    if len(cells) != width or not following or is_comment(following[0]):
        return False
    return heads_ids(cells[0]) or any(map(is_number, following[0].cells[1:]))


def headings_of(source: Source, header: Row, body: list[Row]) -> list[str]:
    """Return a heading for each column. R leaves out the first, above the row names."""
    headings = [" ".join(trimmed(clean(cell).splitlines())) for cell in trimmed(header.cells)]
    if is_comment(header):
        headings[0] = headings[0].lstrip("# ")
    if not body:
        return headings
    usual = _usual(_table_like(body))
    is_short = len(header.cells) == len(usual[0].cells) - 1 and len(headings) + 1 == max(
        len(trimmed(row.cells)) for row in usual
    )
    if not is_short:
        return headings
    if heads_ids(headings[0]) and all(is_number(row.cells[1]) for row in usual):
        raise source.no_table(
            header.line,
            f"there are {len(headings)} headings above {len(headings) + 1} columns. "
            "A heading is missing, or the values hold the separator.",
        )
    return ["", *headings]


def tell_of_skipped(source: Source, above: list[Row]) -> None:
    """Say which rows above the headings were left out."""
    if titles := [row for row in above if not is_comment(row)]:
        text = " ".join(filter(None, trimmed(titles[0].cells)))[:60]
        more = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
        inform(f"{source.at(titles[0].line)}: skipped '{text}'{more}, above the headings.")
