"""Reads a sheet of annotation, and joins it to the samples or genes by name."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.messages import ExprmapWarning, counted, inform, listed
from exprmap.io._formats.detect import table_rows
from exprmap.io._formats.geo import read_platform, read_series_matrix, read_soft
from exprmap.io._formats.gtf import is_gtf, read_gtf
from exprmap.io._table.layout import first_full_row, headings_of, tell_of_skipped
from exprmap.io._text.body import NO_LABEL, check_widths, labels, taken, typed
from exprmap.io._text.cells import (
    ORIGINAL_ID,
    add_symbols,
    clean,
    decimal_mark,
    heads_ids,
    is_missing,
    is_number,
    made_unique,
    shared_start,
    storable,
    symbol_heading,
    without_pipeline_suffix,
    words,
)
from exprmap.io._text.files import (
    Row,
    Source,
    kept_warnings,
    trimmed,
    warn_and_keep,
)

_ID = re.compile(r"[A-Za-z]+[-_]?\d+")
# In these, the case is the meaning.
_GENOTYPE = re.compile(r"(([a-z])/?\2 ?)+")

_Respelling = tuple[Callable[[str], str], Callable[[str], str]]

_OTHER_NAMES = {"sample": (ORIGINAL_ID, "path", "file", "title"), "gene": (ORIGINAL_ID, "symbol")}

# The letter of the vial follows the sample's part of a TCGA barcode without a mark.
_VIAL = re.compile(r"^(TCGA.{9}\d\d)(?=[A-Z])")
_SEPARATOR = re.compile(r"(?<=[^\W_])[-_. \u2010-\u2014](?=[^\W_])")
# A pipeline's sheet has a row for each lane of a sample, and the GDC's for each treatment.
_ABOUT_A_RUN = re.compile(
    r"\b(fastq|lane|run|file|filename|path|md5)\d?\b|^treatments |^treatment (type|or therapy)$"
)


@dataclass(frozen=True)
class AnnotationTable:
    """Annotation. ``keys`` has every column as text, since any of them might name the rows."""

    title: str
    keys: dict[str, list[str]]
    # Given a heading and rows, -1 being missing. Rows of units or totals thus spoil no type.
    column: Callable[[str, np.ndarray], Any]
    lines: Sequence[int] | None = None
    is_platform: bool = False


def sheet_of_frame(title: str, table: pd.DataFrame) -> AnnotationTable:
    """Take a table as it is. Its index or any column may name the rows."""

    def as_text(values: Iterable[object]) -> list[str]:
        return [
            clean(str(int(value) if isinstance(value, float) and value.is_integer() else value))
            for value in values
        ]

    table = table.rename(columns=lambda heading: str(heading) or "unnamed")
    if not table.columns.is_unique:
        raise ValueError(f"{title} has several columns of one name.")
    keys = {str(heading): as_text(column) for heading, column in table.items()}
    if table.index.name is not None or not isinstance(table.index, pd.RangeIndex):
        keys = {"": as_text(table.index), **keys}
    return AnnotationTable(title, keys, lambda heading, rows: taken(table[heading], rows))


def read_sheet(source: Source, kind: str, noun: str) -> AnnotationTable:
    """Read a file of the format ``kind`` as annotation of each ``noun``."""
    if kind == "table" and noun == "gene" and is_gtf(source):
        return sheet_of_frame(source.at(None), read_gtf(source)[0])
    if kind in ("table", "Excel"):
        return _sheet_of_rows(source, list(table_rows(source)), noun)
    if kind == "SOFT" and noun == "gene":
        return replace(sheet_of_frame(source.at(None), read_platform(source)), is_platform=True)
    if kind in ("SOFT", "series matrix") and noun == "sample":
        # The warnings are about the values, which are not wanted here.
        with warnings.catch_warnings(action="ignore", category=ExprmapWarning), kept_warnings():
            adata = read_soft(source) if kind == "SOFT" else read_series_matrix(source)
        return sheet_of_frame(source.at(None), adata.obs)
    raise source.error(1, f"this is a {kind} file, and no sheet of {noun} annotation.")


def _sheet_of_rows(source: Source, rows: list[Row], noun: str) -> AnnotationTable:
    start = _header_position(source, rows)
    tell_of_skipped(source, rows[:start])
    body = [row for row in rows[start + 1 :] if not row.is_comment or any(row.cells[1:])]
    if not body:
        raise source.error(rows[start].line, "the sheet has headings, but no rows.")
    headings = headings_of(source, rows[start], body[:200])
    if short := [row.line for row in body if len(row.cells) < len(headings)]:
        warn_and_keep(
            f"{source.at(short[0])}: the row ends early, so its last cells are missing values."
        )
    body = [row.padded(len(headings)) for row in body]
    check_widths(source, body, len(headings))
    columns = [
        (heading or f"column {i + 1}", [clean(row.cells[i]) for row in body])
        for i, heading in enumerate(headings)
        if heading or any(row.cells[i].strip() for row in body)
    ]
    if len(columns) < 2:
        raise source.error(rows[start].line, f"a sheet needs {noun} names and another column.")
    keys = dict(zip(made_unique(h for h, _ in columns), (c for _, c in columns), strict=True))
    numbers = [cell for cells in keys.values() for cell in cells[:200] if is_number(cell)]
    mark = decimal_mark(numbers)
    decimal = source.decimal or (mark if any(str(mark) in cell for cell in numbers) else None)

    def column(heading: str, positions: np.ndarray) -> Any:
        cells = [keys[heading][row] if row >= 0 else "" for row in positions]
        _warn_of_stray_text(source, heading, cells, [body[row].line for row in positions])
        if decimal is None and decimal_mark(cells) is None and "," not in "".join(cells):
            warn_and_keep(
                f"{source.at(None)}: the points in '{heading}' are read as decimal marks. "
                "If they separate thousands, set `decimal` to ','."
            )
        if noun == "sample" and not heads_ids(heading):
            cells = _one_spelling(heading, cells)
            # Among a few doses that lack 0, 'none' is the control.
            levels = {cell.lower() for cell in cells}
            if "none" in levels and "0" not in levels and 2 * len(levels) <= len(cells):
                return labels(cells)
        return typed(heading, cells, decimal)

    return AnnotationTable(source.at(None), keys, column, [row.line for row in body])


def _warn_of_stray_text(source: Source, heading: str, cells: list[str], lines: list[int]) -> None:
    filled = [(line, cell) for line, cell in zip(lines, cells, strict=True) if not is_missing(cell)]
    words = [(line, cell) for line, cell in filled if not is_number(cell)]
    # Chromosomes, and ids such as 'H510' beside '7531', are text by right.
    are_names = re.match("(?i)chr", heading) or all(_ID.fullmatch(cell) for _, cell in words)
    if 0 < 4 * len(words) <= len(filled) and not are_names:
        line, word = words[0]
        warn_and_keep(
            f"{source.at(line)}: a cell is no number, so the column '{heading}' stays text.", word
        )


def _header_position(source: Source, rows: list[Row]) -> int:
    """Look past export details and group names, which can be as wide as a sheet."""
    start = first_full_row(source, rows[:200])
    if not any(heads_ids(cell) or symbol_heading([cell]) for cell in rows[start].cells):
        for position, row in enumerate(rows[start:-1][:10], start):
            if len(trimmed(row.cells)) > 1 and re.match("(?i)sample|gene|probe|id", row.label):
                return position if heads_ids(row.label) else start
    return start


def _one_spelling(heading: str, cells: list[str]) -> list[str]:
    """Spell labels that differ only in case, spacing or a full stop in their commonest way."""
    if all(_GENOTYPE.fullmatch(cell.lower()) for cell in cells if cell and cell != "NA"):
        return cells
    usual: dict[str, str] = {}
    spelling = {}
    for cell, _ in Counter(sorted(cells, key=_plainest_first)).most_common():
        words = unicodedata.normalize("NFKC", cell).casefold().removesuffix(".").split()
        spelling[cell] = cell if cell in NO_LABEL else usual.setdefault(" ".join(words), cell)
        if spelling[cell] != cell:
            inform(f"In the column '{heading}', '{cell}' is read as '{spelling[cell]}'.")
    return [spelling[cell] for cell in cells]


def _plainest_first(label: str) -> tuple[int, bool, bool, str]:
    return len(label), not label.isascii(), label.isupper(), label


def _as_r_spells(name: str) -> str:
    return re.sub(r"^(?![^\W\d_]|\.)", "X", re.sub(r"[^\w.]", ".", name))


def _bare(name: str) -> str:
    """Take off what a spreadsheet, a pipeline or GEO adds to the name of a sample."""
    if found := re.fullmatch(r"0*(\d+)(?:\.0)?", name) or re.match(r"(GSM\d+)[_.]", name):
        return found[1]
    return without_pipeline_suffix(name)


def _loosely(name: str) -> str:
    return _SEPARATOR.sub("_", _bare(name)).casefold()


# How the data's and the sheet's names are compared, from strict to loose. R's spelling is tried on
# one side only, since it makes one name of CD4+ and CD4-.
_RESPELLINGS: tuple[_Respelling, ...] = (
    (str.casefold, str.casefold),
    (_bare, _bare),
    (str, _as_r_spells),
    (_as_r_spells, str),
    (_loosely, _loosely),
)


def _starts(names: list[str]) -> list[list[str]]:
    """Return the first words of each name, most first, with or without those that all share.

    'LB7_S1_L001' and 'LFQ intensity LB7' thus both give 'LB7', and a TCGA barcode its patient's.
    """
    parts = [_loosely(_VIAL.sub(r"\1_", name)).split("_") for name in names]
    n_shared = len(shared_start(parts))
    return [
        [
            "_".join(own[start:stop])
            for start in range(n_shared + 1)
            for stop in range(len(own), start, -1)
        ]
        for own in parts
    ]


def _places(names: Iterable[str | None]) -> dict[str, list[int]]:
    """Return the positions of each name."""
    places: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        if name:
            places.setdefault(name, []).append(position)
    return places


def _match_starts(starts: list[list[str]], keys: list[str]) -> list[list[int]]:
    """Return the sheet's rows for each name's longest start. Several names may share a row."""
    # A bare number could be the replicate's.
    rows_of = _places("" if key.isdecimal() else _loosely(_VIAL.sub(r"\1_", key)) for key in keys)
    # A column of groups names no samples.
    if 2 * len(rows_of) < len(keys):
        rows_of.clear()
    return [next((rows_of[start] for start in own if start in rows_of), []) for own in starts]


def join_sheet(adata: AnnData, sheet: AnnotationTable, noun: str) -> None:
    """Add the sheet's columns to ``obs`` or ``var``, and report the names left over."""
    table, across = (adata.obs, adata.var) if noun == "sample" else (adata.var, adata.obs)
    namings = [table.index.tolist()] + [
        [None if pd.isna(name) else str(name) for name in table[column]]
        for column in _OTHER_NAMES[noun]
        if column in table
    ]
    # Case tells genes apart, as dl and Dl of the fly, but GEO takes no heed of it in probes.
    respellings = _RESPELLINGS if noun == "sample" else _RESPELLINGS[: sheet.is_platform]
    tried = [
        (k, _match(names, sheet.keys[k], respellings)) for names in namings for k in sheet.keys
    ]
    key, matches = _best_key(sheet, tried, noun)
    if noun == "sample" and 2 * sum(map(bool, matches)) < len(matches):
        starts = _starts(table.index.tolist())
        finest_first = sorted(sheet.keys, key=lambda k: -len(set(sheet.keys[k])))
        other = _best_key(
            sheet, [(k, _match_starts(starts, sheet.keys[k])) for k in finest_first], noun
        )
        key, matches = max((key, matches), other, key=lambda found: sum(map(bool, found[1])))
    _check_fit(sheet, key, noun, table.index, across.index, sum(map(bool, matches)))
    headings = _agreeing_columns(sheet, key, noun, matches)
    _report(sheet, key, noun, table.index, matches)
    positions = np.array([rows[0] if rows else -1 for rows in matches])
    columns = {heading: sheet.column(heading, positions) for heading in headings}
    if noun == "gene":
        add_symbols(columns)
    add_columns(table, columns)


def _agreeing_columns(
    sheet: AnnotationTable, key: str, noun: str, matches: list[list[int]]
) -> list[str]:
    """Return the columns to add. Several rows of one name must agree, but for a few kinds."""
    several = [rows for rows in matches if len(rows) > 1]
    agreeing = []
    for heading, cells in sheet.keys.items():
        if heading in ("", key):
            continue
        pairs = ((rows[0], row) for rows in several for row in rows if cells[row] != cells[rows[0]])
        if (pair := next(pairs, None)) is None:
            agreeing.append(heading)
        elif _ABOUT_A_RUN.search(words(heading)):
            inform(f"Left out the column '{heading}', which has several values for one {noun}.")
        else:
            lines = [sheet.lines[row] for row in pair] if sheet.lines else []
            where = f", lines {lines[0]} and {lines[1]}" if lines else ""
            raise ValueError(
                f"{sheet.title}{where}: the {noun} '{sheet.keys[key][pair[0]]}' has several rows, "
                f"which differ in '{heading}'. Keep one."
            )
    return agreeing


def add_columns(table: pd.DataFrame, columns: dict[str, Any]) -> None:
    """Add columns. One that is there already, with other content, is kept under another name."""
    headings = made_unique(map(storable, columns))
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        for heading, values in zip(headings, columns.values(), strict=True):
            if heading in table and list(map(str, table[heading])) != list(map(str, values)):
                kept_as = made_unique([*table.columns, f"{heading}_original"])[-1]
                inform(f"The sheet replaces the column '{heading}', which is kept as '{kept_as}'.")
                table[kept_as] = table[heading]
            table[heading] = values


def _best_key(
    sheet: AnnotationTable, tried: list[tuple[str, list[list[int]]]], noun: str
) -> tuple[str, list[list[int]]]:
    """Choose the column of names. Row numbers can match numbered samples too, and must not win."""
    counts = [sum(map(bool, matches)) for _, matches in tried]
    if not any(counts):
        return "", tried[0][1]

    def rank(key: str, count: int) -> tuple[int, int, int]:
        if 2 * count < max(counts):
            return 0, count, 0
        heading_fit = heads_ids(key) + key.lower().startswith(noun)
        if all(name.isdecimal() for name in sheet.keys[key] if name):
            return 1 + heading_fit, count, heading_fit
        return 2, count, 3 if key in ("", "column 1") else heading_fit

    ranks = [rank(key, count) for (key, _), count in zip(tried, counts, strict=True)]
    (key, matches), *rivals = (
        found for found, r in zip(tried, ranks, strict=True) if r == max(ranks)
    )
    for rival, others in rivals:
        # A column of matched controls holds the samples' names too, in other rows.
        pairs = zip(matches, others, strict=True)
        clashes = any(ours and theirs and set(ours).isdisjoint(theirs) for ours, theirs in pairs)
        if clashes and (noun == "sample" or max(ranks)[0] == 1):
            raise ValueError(
                f"Both '{key or 'the index'}' and '{rival}' of {sheet.title} could name the "
                f"{noun}s. Head the right column '{noun}'."
            )
    return key, matches


def _match(
    names: Sequence[str | None], keys: list[str], respellings: Sequence[_Respelling]
) -> list[list[int]]:
    """Return the sheet's rows for each name."""
    rows_of = _places(keys)
    key_of = {name: name for name in names if name in rows_of}
    for respell_name, respell_key in respellings:
        lacking = [name for name in set(names) - set(key_of) if name]
        spare = list(set(rows_of) - set(key_of.values())) if lacking else []
        keys_with = _places(map(respell_key, spare))
        for spelling, found in _places(map(respell_name, lacking)).items():
            if len(found) == len(keys_with.get(spelling, ())) == 1:
                key_of[lacking[found[0]]] = spare[keys_with[spelling][0]]
    return [rows_of[key_of[name]] if name in key_of else [] for name in names]


def _check_fit(
    sheet: AnnotationTable, key: str, noun: str, names: pd.Index, across: pd.Index, n_matched: int
) -> None:
    other = "gene" if noun == "sample" else "sample"
    first_keys = next(iter(sheet.keys.values()), [])
    n_across = max((across.isin(keys).sum() for keys in sheet.keys.values()), default=0)
    if n_matched < len(names) / 2 and n_across > n_matched and 2 * n_across >= len(first_keys):
        raise ValueError(
            f"The {noun}s of {sheet.title} match what was read as {other}s, so the table looks "
            "transposed. Set `genes_in` to 'columns' if each of its rows is a sample, "
            "or to 'rows' if each is a gene."
        )
    in_headings = names.intersection(list(sheet.keys))
    if len(in_headings) > n_matched or (key in names and key not in sheet.keys[key]):
        cause = "must be turned round" if len(in_headings) > 1 else "seems to lack its headings"
        raise ValueError(
            f"{sheet.title} has the {noun} '{in_headings[0]}' in its first row, so it {cause}: "
            f"a sheet has headings, and then a row for each {noun}."
        )
    if not n_matched:
        raise ValueError(
            f"No column of {sheet.title} names any {noun} of the data. The data have "
            f"{listed(names, 3)}; the sheet has {listed(first_keys, 3)}. "
            "Add a column to the sheet with the names as the data have them."
        )


def _report(
    sheet: AnnotationTable, key: str, noun: str, names: pd.Index, matches: list[list[int]]
) -> None:
    keys = sheet.keys[key]
    pairs = [(name, keys[rows[0]]) for name, rows in zip(names, matches, strict=True) if rows]
    example = next((f", such as '{a}' to '{b}'" for a, b in pairs if a != b), "")
    by = f"the column '{key}' of " if key else ""
    inform(f"Matched {counted(len(pairs), noun)} to {by}{sheet.title}{example}.")
    if lacking := [name for name, rows in zip(names, matches, strict=True) if not rows]:
        # Gene sheets seldom cover every probe.
        (warn_and_keep if noun == "sample" else inform)(
            f"{sheet.title} has no row for {counted(len(lacking), noun)}: {listed(lacking)}."
        )
    used = {row for rows in matches for row in rows}
    if absent := [name for row, name in enumerate(keys) if name and row not in used]:
        inform(
            f"{sheet.title} lists {counted(len(absent), noun)} absent from the data: "
            f"{listed(absent)}."
        )
