"""Finds a table's headings, below any titles, and the rows that describe its columns."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise, zip_longest

from exprmap._utils.messages import inform, listed
from exprmap.io._text.lines import Row, trimmed
from exprmap.io._text.names import clean, heads_annotation, heads_ids, repeated
from exprmap.io._text.numbers import is_meant_as_number, is_missing, is_number
from exprmap.io._text.source import Source, warn_and_keep

_CLUSTER_ROWS = {"AID", "EWEIGHT", "EORDER"}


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


def _label(row: Row) -> str:
    return clean(row.cells[0])


def split_head(source: Source, head: list[Row]) -> tuple[Row, list[Row], list[Row]]:
    """Return the headings, the rows that describe the columns, and the first rows of data."""
    start = first_full_row(source, head)
    if start and source.header is None and _names_groups(head[start - 1], head[start]):
        start -= 1
    stop = start + 1
    numeric = {
        i for row in head[start:][-3:] for i, c in enumerate(row.cells) if i and is_number(c)
    }
    while stop < len(head) and _describes_columns(source, head[stop], head[start], numeric):
        stop += 1
    # A table of nothing but text is reported by its columns.
    if stop == len(head) or not numeric:
        stop = start + 1
    block = head[start:stop]
    tell_of_skipped(source, head[:start])
    if source.header is None and (header := _joined_header(block)):
        names = listed(trimmed(header.cells)[1:], 3)
        inform(f"{source.at(header.line)}: two rows of headings are joined, as {names}.")
        extra = [_groups(block[0]), _labelled(block[1], "replicate"), *_filled(block[2:])]
        return header, extra, head[stop:]
    header = block[0] if source.header is not None else _choose_header(source, block)
    extra = [
        _groups(row) if row.line < header.line and not _label(row) else row
        for row in _filled(block)
        if row is not header
    ]
    for row in extra:
        if _label(row) not in _CLUSTER_ROWS:
            warn_and_keep(
                f"{source.at(row.line)}: the row holds no measurements, and is kept as "
                f"{source.nouns[1]} annotation.",
                " ".join(trimmed(row.cells)),
                key="notes",
            )
    return header, extra, head[stop:]


def _filled(rows: list[Row]) -> list[Row]:
    return [row for row in rows if len(trimmed(row.cells)) > 1]


def _labelled(row: Row, default: str) -> Row:
    has_label = _label(row) and not heads_ids(_label(row))
    return row if has_label else Row(row.line, [default, *row.cells[1:]])


def _groups(row: Row) -> Row:
    return _labelled(Row(row.line, _filled_rightwards(row)), "group")


def _describes_columns(source: Source, row: Row, first: Row, numeric: set[int]) -> bool:
    label = _label(row)
    # AID is also a name of the gene AICDA.
    if label in _CLUSTER_ROWS and (label != "AID" or not any(map(is_number, row.cells))):
        return True
    may_be_a_symbol = label.isupper() and len(label) <= 3 and label != "RIN"
    if source.genes_in == "rows" and heads_annotation(label, "sample") and not may_be_a_symbol:
        return True
    if not label and _numbers_replicates(row, first):
        return True
    if heads_ids(label) and not (_label(first) and any(map(is_number, row.cells))):
        return True
    filled = {i for i, cell in enumerate(row.cells) if i and not is_missing(cell, source.missing)}
    has_numbers = any(is_meant_as_number(row.cells[i]) for i in filled)
    return not has_numbers and 2 * len(filled & numeric) > len(numeric)


def _names_columns(row: Row) -> bool:
    cells = trimmed(row.cells)[1:]
    return bool(cells) and all(cells) and not repeated(cells)


def _names_groups(above: Row, row: Row) -> bool:
    """Tell whether a sparse row names the groups within which the headings below it repeat."""
    is_sparse_row = len(above.cells) == len(row.cells) and sum(map(bool, above.cells[1:])) > 1
    return is_sparse_row and bool(_joined_header([above, row]))


def _numbers_replicates(row: Row, groups: Row) -> bool:
    cells = trimmed(row.cells)[1:]
    are_small = all(cell.isdecimal() and len(cell) < 3 for cell in cells if cell)
    return are_small and "1" in cells and bool(_joined_header([groups, row]))


def _filled_rightwards(row: Row) -> list[str]:
    """Repeat each label over the empty cells that merging left to its right."""
    cells = [cell.strip() for cell in row.cells]
    for i in range(2, len(cells)):
        cells[i] = cells[i] or cells[i - 1]
    return cells


def _joined_header(block: list[Row]) -> Row | None:
    """Make names such as ``WT_1`` of a row of groups and a row of replicates, if both repeat."""
    if len(block) < 2 or any(map(_names_columns, block)):
        return None
    groups = _filled_rightwards(block[0])
    cells: list[str] = []
    for group, own, below in zip_longest(groups, block[0].cells, block[1].cells, fillvalue=""):
        below = below.strip()
        is_sample = cells and below and not heads_annotation(below, "gene")
        cells.append(f"{group}_{below}" if is_sample and group not in ("", below) else below or own)
    names = trimmed(cells)[1:]
    are_groups = 3 * len(set(groups[1:]) - {""}) <= 2 * len(names)
    is_unique = names and not repeated(n for n in names if n and not heads_annotation(n, "gene"))
    return Row(block[0].line, cells) if are_groups and is_unique else None


def _choose_header(source: Source, block: list[Row]) -> Row:
    rows = [row for row in block if _label(row) not in _CLUSTER_ROWS] or block
    rows = [row for row in rows if _names_columns(row)] or rows[:1]
    rows = [row for row in rows if heads_ids(_label(row))] or rows
    if len(rows) > 1:
        raise source.no_table(
            rows[0].line,
            f"both this line and line {rows[1].line} could be the headings. "
            "Set `header` to the number of the right line.",
        )
    return rows[0]


def check_not_data(source: Source, header: Row, corner: str, names: list[str]) -> None:
    """Refuse to take the first gene of a table without headings for the samples' names."""
    numbers = [name for name in names if is_number(name)]
    if source.header is not None or not numbers or not corner or heads_ids(corner):
        return
    if not all(is_number(name) or is_missing(name) for name in names):
        return
    if heads_annotation(corner, "sample"):
        return
    if len(names) > 5 and all(name.isdecimal() for name in names):
        steps = [int(name) for name in names]
        if all(a < b for a, b in pairwise(steps)):
            return
    raise source.error(
        header.line,
        f"the first row, '{corner}', holds numbers, so the table seems to have no headings. "
        f"Add them, or set `header` to {header.line} if these name the {source.nouns[1]}s.",
    )
