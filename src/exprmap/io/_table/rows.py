"""Leaves out a table's notes, totals and repeated headings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from exprmap._utils.messages import listed, warn
from exprmap.io._table.header import is_comment
from exprmap.io._text.body import Body
from exprmap.io._text.cells import Row, trimmed
from exprmap.io._text.names import heads_ids, is_read_counter, words
from exprmap.io._text.source import Source

# A last line cut inside its name has no values either, so only a sentence or a label is a note.
_NOTE = re.compile(r"\S+ \S+ .*|.* .*\.|.*:( .*)?|[*\N{DAGGER}].*|!\w+_table_end", re.DOTALL)
_SUMMARY = re.compile(
    r"(grand |col(umn)? ?)?(totals?|sums?|summe|gesamt|means?|average|median)"
    r"(( of)?( mapped| assigned)? (reads|counts))?|lib(rary)? ?size|missing data freq"
)
# Some of these are genes too, so they count only below a summary.
_FURTHER_SUMMARY = re.compile(r"sd|sem?|std ?(dev)?|standard deviation|(min|max)(imum)?|cv|n|count")


def without_notes(source: Source, rows: Iterable[Row], header: Row, width: int) -> Iterator[Row]:
    """Skip comments, footnotes, and the headings where stacked tables repeat them."""
    headings = trimmed(header.cells)
    corner = headings[0]
    for row in rows:
        first = row.cells[0].strip()
        is_alone = not any(map(str.strip, row.cells[1:]))
        if is_comment(row) and (is_alone or len(row.cells) < width):
            continue
        if is_alone and _NOTE.fullmatch(first):
            warn(f"{source.at(row.line)}: skipped '{first[:60]}', which has no values.")
        elif first == corner and trimmed(row.cells) == headings:
            warn(f"{source.at(row.line)}: skipped a repeat of the headings.")
        elif first == corner and heads_ids(corner):
            raise source.error(row.line, "a second table starts here. Keep one table in a file.")
        else:
            yield row


def without_summaries(source: Source, body: Body) -> Body:
    """Leave out totals and means at the end, counters of reads, and nameless empty rows."""
    ids = np.array(body.ids, dtype=object)
    is_left_out = np.array([is_read_counter(name) for name in ids])
    is_left_out[_footer_start(body) :] = True
    kept = ~is_left_out
    kept[ids == ""] &= ~np.isnan(body.values[ids == ""]).all(axis=1)
    if kept.all() or not kept.any():
        return body
    if is_left_out.any():
        warn(
            f"{source.at(body.lines[is_left_out.argmax()])}: left out {listed(ids[is_left_out])}, "
            f"as a summary and no {source.nouns[0]}."
        )
    text = {column: list(compress(cells, kept)) for column, cells in body.text.items()}
    lines = list(compress(body.lines, kept))
    return replace(body, values=body.values[kept], ids=list(ids[kept]), text=text, lines=lines)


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
        if _SUMMARY.fullmatch(name) or (name == "lod" and start < len(body.ids)):
            start = row
        elif name and not _FURTHER_SUMMARY.fullmatch(name):
            break
    return start
