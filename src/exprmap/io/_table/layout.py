"""Finds a table among its titles, notes and totals, and refuses one of the wrong shape."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, takewhile, zip_longest
from statistics import multimode

import numpy as np
import pandas as pd

from exprmap._utils.messages import inform, listed, warn
from exprmap.io._text.body import Body
from exprmap.io._text.cells import (
    clean,
    heads_annotation,
    heads_ids,
    is_meant_as_number,
    is_missing,
    is_number,
    is_read_counter,
    repeated,
    words,
)
from exprmap.io._text.files import Row, Source, trimmed, warn_and_keep

_CLUSTER_ROWS = {"AID", "EWEIGHT", "EORDER"}
_ACCESSIONS = {
    "gene": re.compile(
        r"ENS[A-Z]*[GT]\d{6}.*|\d+(_[a-z])?_at|ILMN_\d+|(FBgn|WBGene)\d+|AT\dG\d{5}|"
        r"Y[A-P][LR]\d{3}[WC](-[A-Z])?"
    ),
    "sample": re.compile(r"(GSM|[SED]RR)\d+|TCGA[-.]\w\w[-.].*|GTEX[-.].*|ACH-\d{6}"),
}
_SAMPLE_HEADING = re.compile(r"(sample|patient|subject|donor|participant|animal)", re.IGNORECASE)
_MIN_TRANSPOSED_COLUMNS = 20
_MAX_LONG_FORM_NUMBERS = 4
_MIN_LONG_FORM_ROWS = 6

# A last line cut inside its name has no values either, so only a sentence or a label is a note.
_NOTE = re.compile(r"\S+ \S+ .*|.* .*\.|.*:( .*)?|[*\N{DAGGER}].*|!\w+_table_end", re.DOTALL)
_SUMMARY = re.compile(
    r"(grand |col(umn)? ?)?(totals?|sums?|summe|gesamt|means?|average|median)"
    r"(( of)?( mapped| assigned)? (reads|counts))?|lib(rary)? ?size|missing data freq"
)
# Some of these are genes too, so they count only below a summary.
_FURTHER_SUMMARY = re.compile(r"sd|sem?|std ?(dev)?|standard deviation|(min|max)(imum)?|cv|n|count")


def oriented(source: Source, head: list[Row]) -> Source:
    """Recognise DepMap's tables, which always have a row for each cell line."""
    are_models = head[1:] and all(re.fullmatch(r"ACH-\d{6}", row.label) for row in head[1:])
    if source.genes_in == "columns" or not are_models:
        return source
    inform(f"{source.at(None)} is a table of DepMap, so its rows are the samples.")
    return replace(source, genes_in="columns")


def without_margin(rows: Iterable[Row]) -> Iterator[Row]:
    """Take off the empty columns to the left of a table that does not start in the first."""
    rest = iter(rows)
    head = list(islice(rest, 200))
    filled = ([i for i, cell in enumerate(row.cells[:100]) if cell.strip()] for row in head)
    margin = min((columns[0] for columns in filled if len(columns) > 1), default=0)

    def shifted(row: Row) -> Row:
        return row if any(map(str.strip, row.cells[:margin])) else Row(row.line, row.cells[margin:])

    return map(shifted, chain(head, rest)) if margin else chain(head, rest)


def _usual(rows: list[Row]) -> list[Row]:
    """Return the rows of the commonest width."""
    width = max(multimode(len(row.cells) for row in rows))
    return [row for row in rows if len(row.cells) == width]


def _filled(rows: list[Row]) -> list[Row]:
    return [row for row in rows if any(map(str.strip, row.cells[1:]))]


def _table_like(rows: list[Row]) -> list[Row]:
    rows = [row for row in rows if not row.is_comment] or rows
    return _filled(rows) or rows


def first_full_row(source: Source, head: list[Row]) -> int:
    """Return the position of the first row that spans the table."""
    if not head:
        raise source.error(1, "the table is empty.")
    if source.header is not None:
        if source.header not in (lines := [row.line for row in head]):
            raise source.error(source.header, "`header` names this line, which holds no headings.")
        return lines.index(source.header)
    rows = _table_like(head)
    body = _usual(rows[len(rows) // 2 :])
    width = len(body[0].cells)
    n_used = sum(any(row.cells[i].strip() for row in body) for i in range(width))
    for position, (row, below) in enumerate(zip(head, [*head[1:], Row(0, ["#"])], strict=True)):
        # The last comment may hold the headings.
        is_last = len(row.cells) == width and not below.is_comment
        heads_values = heads_ids(row.cells[0]) or any(map(is_number, below.cells[1:]))
        if row.is_comment and not (is_last and heads_values):
            continue
        n_filled = sum(bool(cell.strip()) for cell in row.cells)
        # One cell above two columns is a title, unless R wrote it above a column of numbers.
        is_short = len(row.cells) == width - 1 and (width > 2 or is_number(below.cells[-1]))
        lacks_corner = is_short or not row.cells[0].strip()
        if n_filled + lacks_corner > max(n_used / 2, min(n_used - 1, 2)):
            return position
    return head.index(body[0])


def headings_of(source: Source, header: Row, body: list[Row]) -> list[str]:
    """Return a heading for each column. R leaves out the first, above the row names."""
    headings = [" ".join(trimmed(clean(cell).splitlines())) for cell in trimmed(header.cells)]
    if header.is_comment:
        headings[0] = headings[0].lstrip("# ")
    usual = _usual(_table_like(body or [header]))
    is_short = len(header.cells) == len(usual[0].cells) - 1
    if not is_short or len(headings) + 1 != max(len(trimmed(row.cells)) for row in usual):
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
    if titles := [row for row in above if not row.is_comment]:
        text = " ".join(filter(None, trimmed(titles[0].cells)))[:60]
        more = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
        inform(f"{source.at(titles[0].line)}: skipped '{text}'{more}, above the headings.")


def split_head(source: Source, head: list[Row]) -> tuple[Row, list[Row], list[Row]]:
    """Return the headings, the rows that describe the columns, and the first rows of data."""
    start = first_full_row(source, head)
    if start and source.header is None and _names_groups(head[start - 1], head[start]):
        start -= 1
    tell_of_skipped(source, head[:start])
    first, *below = head[start:]
    numeric = {i for row in below[-3:] for i, cell in enumerate(row.cells) if i and is_number(cell)}
    facts = list(takewhile(lambda row: _describes_columns(source, row, first, numeric), below))
    # A table of nothing but text is reported by its columns.
    block = [first, *facts] if numeric and facts != below else [first]
    data = head[start + len(block) :]
    if source.header is None and (header := _joined_header(block)):
        names = listed(trimmed(header.cells)[1:], 3)
        inform(f"{source.at(header.line)}: two rows of headings are joined, as {names}.")
        return header, [_groups(first), _labelled(block[1], "replicate"), *_filled(block[2:])], data
    header = first if source.header is not None else _choose_header(source, block)
    facts = [
        _groups(row) if row.line < header.line and not row.label else row
        for row in _filled(block)
        if row is not header
    ]
    for row in facts:
        if row.label not in _CLUSTER_ROWS:
            warn_and_keep(
                f"{source.at(row.line)}: the row holds no measurements, and is kept as "
                f"{source.nouns[1]} annotation.",
                " ".join(trimmed(row.cells)),
                key="notes",
            )
    return header, facts, data


def _labelled(row: Row, default: str) -> Row:
    has_label = row.label and not heads_ids(row.label)
    return row if has_label else Row(row.line, [default, *row.cells[1:]])


def _groups(row: Row) -> Row:
    """Repeat each group's name over the empty cells that merging left to its right."""
    cells = list(map(str.strip, row.cells))
    for i in range(2, len(cells)):
        cells[i] = cells[i] or cells[i - 1]
    return _labelled(Row(row.line, cells), "group")


def _describes_columns(source: Source, row: Row, first: Row, numeric: set[int]) -> bool:
    """Tell whether a row below the ``first`` is about the columns, and holds no measurements."""
    label, has_numbers = row.label, any(map(is_number, row.cells))
    # AID is also a name of the gene AICDA.
    if label in _CLUSTER_ROWS and not (label == "AID" and has_numbers):
        return True
    may_be_a_symbol = label.isupper() and len(label) <= 3 and label != "RIN"
    if source.genes_in == "rows" and heads_annotation(label, "sample") and not may_be_a_symbol:
        return True
    if _numbers_replicates(row, first) or (heads_ids(label) and not (first.label and has_numbers)):
        return True
    filled = {i for i, cell in enumerate(row.cells) if i and not is_missing(cell, source.missing)}
    is_text = not any(is_meant_as_number(row.cells[i]) for i in filled)
    return is_text and 2 * len(filled & numeric) > len(numeric)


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
    return not row.label and are_small and "1" in cells and bool(_joined_header([groups, row]))


def _joined_header(block: list[Row]) -> Row | None:
    """Make names such as ``WT_1`` of a row of groups and a row of replicates, if both repeat."""
    if len(block) < 2 or any(map(_names_columns, block)):
        return None
    groups = _groups(block[0]).cells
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
    rows = [row for row in block if row.label not in _CLUSTER_ROWS] or block
    rows = [row for row in rows if _names_columns(row)] or rows[:1]
    rows = [row for row in rows if heads_ids(row.label)] or rows
    if len(rows) > 1:
        raise source.no_table(
            rows[0].line,
            f"both this line and line {rows[1].line} could be the headings. "
            "Set `header` to the number of the right line.",
        )
    return rows[0]


def check_not_data(source: Source, line: int, corner: str, names: list[str]) -> None:
    """Refuse to take the first gene of a table without headings for the samples' names."""
    filled = [name for name in names if not is_missing(name)]
    are_numbers = filled and all(map(is_number, filled))
    is_headed = not corner or heads_ids(corner) or heads_annotation(corner, "sample")
    steps = [int(name) for name in names if name.isdecimal()]
    is_series = len(steps) == len(names) > 5 and steps == sorted(set(steps))
    if are_numbers and source.header is None and not (is_headed or is_series):
        raise source.error(
            line,
            f"the first row, '{corner}', holds numbers, so the table seems to have no headings. "
            f"Add them, or set `header` to {line} if these name the {source.nouns[1]}s.",
        )


def check_not_long(source: Source, line: int, body: Body) -> None:
    """Refuse a table that has a row for each pair of gene and sample."""
    n_rows, n_ids = len(body.ids), len(set(body.ids))
    if n_ids < 2 or n_rows < max(_MIN_LONG_FORM_ROWS, 1.5 * n_ids):
        return
    is_narrow = body.values.shape[1] <= _MAX_LONG_FORM_NUMBERS
    is_balanced = len(set(Counter(body.ids).values())) == 1
    texts = [cells for i, cells in body.text.items() if body.headings[i] not in source.annotation]
    for cells in (*texts, *(np.asarray(body.values.T[:-1]).tolist() if is_narrow else ())):
        n_pairs, n_levels = len(set(zip(body.ids, cells, strict=True))), len(set(cells))
        # Further columns may tell the rows of one pair apart, such as the replicate.
        has_replicates = n_rows >= 3 * n_ids and n_levels > 2 - is_balanced
        is_crossed = n_pairs > 0.75 * n_ids * n_levels
        if is_crossed and (has_replicates or (is_narrow and n_pairs == n_rows)):
            raise source.error(
                line,
                "the table is in long form, with a row for each pair of gene and sample. Spread "
                "it to a column for each sample, as pivot_wider in R and pivot in pandas do.",
            )


def check_orientation(source: Source, line: int, corner: str, body: Body) -> None:
    """Refuse a table whose accessions, or whose values, show it to be transposed."""
    rows, columns = body.ids, body.names
    other_way = "columns" if source.genes_in == "rows" else "rows"
    row_noun, column_noun = source.nouns
    for names, noun in ((rows, column_noun), (columns, row_noun)):
        if all(map(_ACCESSIONS[noun].fullmatch, names[:20])):
            raise source.error(
                line,
                f"the table looks transposed, since {listed(names[:2])} name {noun}s. "
                f"Set `genes_in` to '{other_way}'.",
            )
    if source.genes_in == "columns":
        return
    heads_samples = bool(_SAMPLE_HEADING.match(corner))
    between_rows, between_columns = _variance_shares(body.values)
    # Genes differ far more than samples do. Without a heading to agree, it must be plain.
    if heads_samples:
        is_turned = between_columns > max(0.5, 2 * between_rows)
    else:
        is_turned = len(columns) > len(rows) and between_columns > max(0.7, 10 * between_rows)
    if is_turned and not source.value_columns:
        raise source.error(
            line,
            "the table looks transposed: its rows resemble one another as samples do. Set "
            "`genes_in` to 'columns', or if they are genes, name the samples in `value_columns`.",
        )
    if heads_samples and len(columns) > 2 * len(rows):
        warn_and_keep(
            f"{source.at(None)} looks transposed: it is wide, and '{corner}' heads "
            "its rows. If each row is a sample, set `genes_in` to 'columns'."
        )


def _variance_shares(values: np.ndarray) -> tuple[float, float]:
    """Return the shares of the variance, in ranks, that lie between rows and between columns."""
    values = np.asarray(values[:: len(values) // 50 + 1, :: values.shape[1] // 500 + 1])
    values = values[:, np.isfinite(values).all(axis=0)]
    if len(values) < 4 or values.shape[1] < _MIN_TRANSPOSED_COLUMNS:
        return 0, 0
    ranks = pd.Series(values.ravel()).rank().to_numpy().reshape(values.shape)
    total = ranks.var() or 1
    return ranks.mean(axis=1).var() / total, ranks.mean(axis=0).var() / total


def without_notes(source: Source, rows: Iterable[Row], header: Row, width: int) -> Iterator[Row]:
    """Skip comments, footnotes, and the headings where stacked tables repeat them."""
    headings = trimmed(header.cells)
    for row in rows:
        first = row.cells[0].strip()
        # Nearly every row is full, and its last cell shows that at once.
        if len(row.cells) == width and row.cells[-1].strip() and first != headings[0]:
            yield row
            continue
        is_alone = not any(map(str.strip, islice(row.cells, 1, None)))
        if (is_alone or len(row.cells) < width) and row.is_comment:
            continue
        if is_alone and _NOTE.fullmatch(first):
            warn(f"{source.at(row.line)}: skipped '{first[:60]}', which has no values.")
        elif first == headings[0] and trimmed(row.cells) == headings:
            warn(f"{source.at(row.line)}: skipped a repeat of the headings.")
        elif first == headings[0] and heads_ids(first):
            raise source.error(row.line, "a second table starts here. Keep one table in a file.")
        else:
            yield row


def without_summaries(source: Source, body: Body) -> Body:
    """Leave out totals and means at the end, counters of reads, and nameless empty rows."""
    ids = np.array(body.ids, dtype=object)
    is_left_out = np.array([is_read_counter(name) for name in ids])
    is_left_out[_footer_start(body) :] = True
    kept = ~is_left_out
    kept[ids == ""] &= ~np.isnan(np.asarray(body.values[ids == ""])).all(axis=1)
    if kept.all() or not kept.any():
        return body
    if is_left_out.any():
        warn(
            f"{source.at(body.lines[is_left_out.argmax()])}: left out {listed(ids[is_left_out])}, "
            f"as a summary and no {source.nouns[0]}."
        )
    return body.only(kept)


def is_summary(name: str) -> bool:
    """Tell whether a row is named as a total or a mean is."""
    return bool(_SUMMARY.fullmatch(words(name)))


def _footer_start(body: Body) -> int:
    start = len(body.ids)
    if not body.ids[-1] and np.allclose(np.nansum(body.values[:-1], axis=0), body.values[-1]):
        return start - 1
    for row in reversed(range(start)):
        name = words(body.ids[row])
        # LOD, the limit of detection, is a summary only beside another.
        if is_summary(name) or (name == "lod" and start < len(body.ids)):
            start = row
        elif name and not _FURTHER_SUMMARY.fullmatch(name):
            break
    return start
