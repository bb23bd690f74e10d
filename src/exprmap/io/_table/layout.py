"""Notices what keeps a table from being a plain matrix: its shape, notes and totals."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from exprmap._utils.messages import inform, listed, warn
from exprmap.io._table.header import is_comment
from exprmap.io._text.body import Body
from exprmap.io._text.lines import Row, trimmed
from exprmap.io._text.names import clean, heads_ids, is_read_counter, words
from exprmap.io._text.numbers import is_number
from exprmap.io._text.source import Source, warn_and_keep

_DEPMAP_MODEL = re.compile(r"ACH-\d{6}")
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
    ids = [row.cells[0].strip() for row in head[1:]]
    if source.genes_in == "columns" or not ids or not all(map(_DEPMAP_MODEL.fullmatch, ids)):
        return source
    inform(f"{source.at(None)} is a table of DepMap, so its rows are the samples.")
    return replace(source, genes_in="columns")


def repeated_id_columns(headings: list[str], id_column: int, head: list[Row]) -> list[int]:
    """Find the names of further tables that were pasted beside the first."""
    if not heads_ids(corner := headings[id_column]):
        return []
    rows = [row.cells for row in head if len(row.cells) >= len(headings)]
    ids = {cells[id_column] for cells in rows}

    def is_repeat(column: int) -> bool:
        if not any(is_number(cells[i]) for cells in rows for i in range(id_column + 1, column)):
            return False
        own = [cells[column] for cells in rows]
        return headings[column] == corner or set(own) == ids or not any(map(is_number, own))

    # R and pandas number a repeated heading.
    again = re.compile(rf"{re.escape(corner)}(\.+\d+)?")
    later = range(id_column + 2, len(headings))
    return [column for column in later if again.fullmatch(headings[column]) and is_repeat(column)]


def check_aligned(source: Source, body: Body, column: int) -> None:
    """Refuse a table pasted beside the first, if it lists other names or has another order."""
    for line, name, cell in zip(body.lines, body.ids, body.text[column], strict=True):
        if clean(cell) != name:
            raise source.error(
                line,
                f"column {column + 1} has '{clean(cell)}' in the row of '{name}', so tables that "
                "stand side by side do not line up. Join them by name.",
            )


def check_not_long(source: Source, line: int, headings: list[str], body: Body) -> None:
    """Refuse a table that has a row for each pair of gene and sample."""
    n_rows, n_ids = len(body.ids), len(set(body.ids))
    if n_ids < 2 or n_rows < max(_MIN_LONG_FORM_ROWS, 1.5 * n_ids):
        return
    is_narrow = body.values.shape[1] <= _MAX_LONG_FORM_NUMBERS
    is_balanced = len(set(Counter(body.ids).values())) == 1
    texts = [cells for i, cells in body.text.items() if headings[i] not in source.annotation]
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


def check_orientation(
    source: Source, line: int, corner: str, body: Body, columns: Sequence[str]
) -> None:
    """Refuse a table whose accessions, or whose values, show it to be transposed."""
    rows = body.ids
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
    kept[ids == ""] &= ~np.isnan(np.asarray(body.values[ids == ""])).all(axis=1)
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
