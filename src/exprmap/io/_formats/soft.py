"""GEO's SOFT files: a curated data set (GDS), a series' family, or a platform."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.messages import counted, inform, listed
from exprmap.io._assemble import assemble
from exprmap.io._formats import geo_metadata as geo
from exprmap.io._formats.soft_records import Record, records
from exprmap.io._text.annotation import frame, labels, taken, typed_frame
from exprmap.io._text.body import read_body
from exprmap.io._text.lines import TextFile
from exprmap.io._text.names import may_be_symbol, repeated, symbol_heading
from exprmap.io._text.numbers import parse_count
from exprmap.io._text.source import Source, warn_and_keep

_SAMPLE = re.compile(r"GSM\d+")


def read_soft(text: TextFile) -> AnnData:
    """Read a data set or a family."""
    for record in records(text):
        if record.kind == "dataset":
            return _read_dataset(text)
        if record.kind in ("series", "sample"):
            return _read_family(text)
        line = record.line
    raise text.source.error(
        line, "it holds no samples. If it describes a platform, pass it as `genes`."
    )


def read_platform(text: TextFile) -> pd.DataFrame:
    """Read the annotation of the probes, from a platform's SOFT or annot file."""
    for record in records(text):
        if record.kind in ("platform", "annotation") and record.headings:
            return _platform_table(text.source, record)
    raise text.source.error(1, "the platform has no table of probes, as is so of sequencers.")


def _platform_table(source: Source, record: Record) -> pd.DataFrame:
    width = len(record.headings)
    # Submitters often leave off empty cells at the end of a row.
    rows = (row.padded(width) for row in record.rows)
    body = read_body(source, rows, record.headings, [])
    columns = geo.with_symbols((record.headings[i], cells) for i, cells in body.text.items())
    table = typed_frame(body.ids, columns.items())
    return table[~table.index.duplicated()]


def _read_dataset(text: TextFile) -> AnnData:
    source, subsets, body = text.source, [], None
    about = Record("dataset", "", 1)
    for record in records(text):
        last_line = record.line
        if record.kind == "subset":
            subsets.append(record)
        elif record.kind == "dataset":
            about.attributes.update(record.attributes)
            if record.headings and body is not None:
                raise source.error(record.line, "a second table starts. Keep one data set a file.")
            if record.headings:
                table = record
                columns = [i for i, name in enumerate(table.headings) if _SAMPLE.fullmatch(name)]
                body = read_body(source, table.rows, table.headings, columns)
    if body is None or not body.values.size:
        raise source.error(last_line, "the file ends without any values.")
    names = [table.headings[column] for column in columns]
    _check_count(source, table.line, about.first("sample_count"), len(names), "sample")
    declared = about.first("feature_count") or about.first("maximum_probes")
    if not table.has_table_marks:
        _check_count(source, body.lines[-1], declared, len(body.ids), "probe")
    elif parse_count(declared) not in (None, len(body.ids)):
        warn_and_keep(f"{source.at(None)} declares {declared} probes, and holds {len(body.ids)}.")
    geo.on_one_platform(source, [about.first("platform")] * len(names))

    facts = _subset_columns(source, names, subsets)
    notes = [table.column_notes.get(name, "") for name in names]
    if any(notes):
        titles = [re.sub(r"^Value for \w+: |; src: .*", "", note) for note in notes]
        facts.append(("title", labels(titles)))
        facts.append(("source_name", labels(note.partition("; src: ")[2] for note in notes)))
    var = typed_frame(body.ids, ((table.headings[i], cells) for i, cells in body.text.items()))
    if "IDENTIFIER" in var and not symbol_heading(var.columns):
        symbols = _symbols_among(body.ids, body.text[table.headings.index("IDENTIFIER")])
        if any(symbols):
            var["symbol"] = labels(symbols)
    about.attributes["geo_accession"] = [table.name]
    return assemble(
        source, body.values.T, frame(names, facts), var, **geo.summary(about.attributes)
    )


def _symbols_among(probes: list[str], identifiers: list[str]) -> list[str]:
    """Blank what GEO puts where a probe has no symbol: an accession, a clone, or the probe."""
    return [
        "" if name == probe or not may_be_symbol(name) else name
        for probe, name in zip(probes, map(str.strip, identifiers), strict=True)
    ]


def _check_count(source: Source, line: int, declared: str, found: int, noun: str) -> None:
    if (count := parse_count(declared)) not in (None, found):
        raise source.error(line, f"{counted(count or 0, noun)} declared, {found:,} found.")


def _subset_columns(
    source: Source, names: list[str], subsets: Iterable[Record]
) -> list[tuple[str, object]]:
    by_type: dict[str, dict[str, list[str]]] = defaultdict(lambda: {name: [] for name in names})
    for subset in subsets:
        members = re.findall(r"[^,\s]+", ",".join(subset.attributes["sample_id"]))
        if strangers := [member for member in members if member not in names]:
            warn_and_keep(
                f"{source.at(subset.line)}: the table lacks the subset's {listed(strangers)}."
            )
        for member in set(members) - set(strangers):
            by_type[subset.first("type") or "subset"][member].append(subset.first("description"))
    return [
        (kind, pd.Categorical(["; ".join(found[name]) or None for name in names]))
        for kind, found in by_type.items()
    ]


def _read_family(text: TextFile) -> AnnData:
    source, series = text.source, Record("series", "", 1)
    platforms: dict[str, pd.DataFrame] = {}
    samples: list[Record] = []
    profiles: list[pd.Series] = []
    for record in records(text):
        last_line = record.line
        if record.kind == "series":
            series = record
        elif record.kind == "platform" and record.headings:
            if source.platform in (None, record.name):
                platforms[record.name] = _platform_table(source, record)
        elif record.kind == "sample":
            samples.append(record)
            if source.platform in (None, record.first("platform_id")):
                profiles.append(_profile(source, record, profiles[-1] if profiles else None))
    absent = set(series.attributes["sample_id"]) - {sample.name for sample in samples}
    if absent or not samples:
        lacking = f"the samples {listed(sorted(absent))}" if absent else "any sample"
        raise source.error(last_line, f"the file ends without {lacking}.")
    last = samples[-1]
    if not last.headings and last.first("data_row_count") != "0":
        raise source.error(last.line, f"'{last.name}' has no table.")
    kept = geo.on_one_platform(source, [sample.first("platform_id") for sample in samples])
    samples = list(compress(samples, kept))

    platform = platforms.get(samples[0].first("platform_id"), frame([]))
    probes, values = _joined(source, profiles, platform.index)
    rows = _rows_on(platform.index, probes)
    var = frame(probes, ((heading, taken(platform[heading], rows)) for heading in platform))
    obs = geo.sample_table([s.name for s in samples], [s.attributes for s in samples])
    return assemble(source, values, obs, var, **geo.summary(series.attributes))


def _profile(source: Source, sample: Record, previous: pd.Series | None) -> pd.Series:
    ids: list[str] = []
    values = np.empty(0)
    if sample.headings:
        upper = [heading.upper() for heading in sample.headings]
        if "VALUE" not in upper or "ID_REF" not in upper:
            raise source.error(sample.line, f"'{sample.name}' lacks an ID_REF or VALUE column.")
        column, width = upper.index("VALUE"), len(upper)
        headings = [*sample.headings[:column], sample.name, *sample.headings[column + 1 :]]
        rows = (row.padded(width) for row in sample.rows)
        body = read_body(source, rows, headings, [column], id_column=upper.index("ID_REF"))
        ids, values = body.ids, body.values[:, 0]
    _check_count(source, sample.line, sample.first("data_row_count"), len(ids), "row")
    if repeats := repeated(ids):
        raise source.error(sample.line, f"'{sample.name}' repeats the probes {listed(repeats)}.")
    probes = pd.Index(ids, dtype=object)
    # Samples mostly list the same probes, and can share one copy of their names.
    if previous is not None and previous.index.equals(probes):
        probes = previous.index
    return pd.Series(values, index=probes)


def _rows_on(platform: pd.Index, probes: pd.Index) -> np.ndarray:
    """Find each probe's row, or -1. GEO takes ids that differ in case for one."""
    rows = {name.casefold(): row for row, name in enumerate(platform)}
    rows |= {name: row for row, name in enumerate(platform)}
    return np.array([rows.get(name, rows.get(name.casefold(), -1)) for name in probes], dtype=int)


def _joined(
    source: Source, profiles: list[pd.Series], on_platform: pd.Index
) -> tuple[pd.Index, np.ndarray]:
    """Return the probes that any sample has, in the platform's order, and their values."""
    probes = profiles[0].index
    for profile in profiles:
        if not profile.index.equals(probes):
            probes = probes.append(profile.index.difference(probes, sort=False))
    rows = _rows_on(on_platform, probes)
    probes = probes[np.argsort(np.where(rows < 0, len(on_platform), rows), kind="stable")]
    if not len(probes):
        geo.warn_of_no_values(source)
    elif n_partial := sum(len(profile) < len(probes) for profile in profiles):
        inform(f"Probes absent from {counted(n_partial, 'sample')} are missing values there.")
    return probes, np.array([profile.reindex(probes).to_numpy() for profile in profiles])
