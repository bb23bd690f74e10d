"""GEO's formats: the series matrix, and SOFT files of a data set, a family or a platform."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, groupby

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.messages import counted, inform, listed, warn
from exprmap.io._assemble import assemble
from exprmap.io._text.body import check_width, frame, labels, read_body, taken, typed_frame
from exprmap.io._text.lines import Line, Row, TextFile, split_rows, trimmed
from exprmap.io._text.names import clean, may_be_symbol, repeated, symbol_heading
from exprmap.io._text.numbers import parse_count
from exprmap.io._text.source import Source, warn_and_keep

_TABLE_MARK = re.compile(r"!\w+_table_(begin|end)\b", re.IGNORECASE)

_SAMPLE = re.compile(r"GSM\d+")

Attributes = Mapping[str, Sequence[str]]

_ALWAYS_KEPT = ("title", "source_name", "platform_id")
_CHARACTERISTICS = re.compile(r"characteristics(_ch\d)?")


@dataclass
class Entity:
    """A platform, sample, series, data set or subset. Its rows last until the next is read."""

    kind: str
    name: str
    line: int
    attributes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    column_notes: dict[str, str] = field(default_factory=dict)
    headings: list[str] = field(default_factory=list)
    rows: Iterator[Row] = field(default_factory=lambda: iter(()))
    has_table_marks: bool = False

    def first(self, key: str) -> str:
        """Return an attribute, or an empty string."""
        return self.attributes.get(key, [""])[0]


def _entities(text: TextFile) -> Iterator[Entity]:
    """Yield the entities of a SOFT file in the order of the file."""
    start = 0

    def entity_start(line: Line) -> int:
        nonlocal start
        if line[1].startswith("^"):
            start = line[0]
        return start

    for _, lines in groupby(text.filled_lines(), entity_start):
        entity = _entity(text.source, lines)
        yield entity
        # A table that nobody wanted must still be whole.
        deque(entity.rows, maxlen=0)


def _pair(line: str) -> tuple[str, str]:
    key, _, value = line[1:].partition("=")
    return key.strip(), value.strip()


def _entity(source: Source, lines: Iterator[Line]) -> Entity:
    number, line = next(lines)
    if not line.startswith("^"):
        raise source.error(number, "a SOFT file starts with a line such as '^DATASET = GDS507'.")
    kind, name = _pair(line)
    entity = Entity(kind.lower(), name, number)
    for number, line in lines:
        if _TABLE_MARK.match(line):
            entity.has_table_marks = True
            table = _marked_table(source, lines, number)
        elif line.startswith("!"):
            key, value = _pair(line)
            entity.attributes[key.lower().removeprefix(f"{entity.kind}_")].append(value)
            continue
        elif line.startswith("#"):
            key, value = _pair(line)
            entity.column_notes[key] = value
            continue
        elif "\t" in line.strip():
            # Files from before 2004 do not mark their tables.
            table = chain([(number, line)], lines)
        else:
            raise source.error(number, f"'{line[:40]}' is neither an attribute nor a table.")
        entity.rows = split_rows(source, table, "\t")
        header = next(entity.rows, Row(number, []))
        entity.line, entity.headings = header.line, [*map(clean, trimmed(header.cells))]
        break
    return entity


def _marked_table(source: Source, lines: Iterator[Line], number: int) -> Iterator[Line]:
    for number, line in lines:
        if line.startswith("!") and _TABLE_MARK.match(line):
            return
        yield number, line
    raise source.error(number, "the file ends inside its table, or the table lacks its end mark.")


def read_soft(text: TextFile) -> AnnData:
    """Read a data set or a family."""
    for entity in _entities(text):
        if entity.kind == "dataset":
            return _read_dataset(text)
        if entity.kind in ("series", "sample"):
            return _read_family(text)
        line = entity.line
    raise text.source.error(
        line, "it holds no samples. If it describes a platform, pass it as `genes`."
    )


def read_platform(text: TextFile) -> pd.DataFrame:
    """Read the annotation of the probes, from a platform's SOFT or annot file."""
    for entity in _entities(text):
        if entity.kind in ("platform", "annotation") and entity.headings:
            return _platform_table(text.source, entity)
    raise text.source.error(1, "the platform has no table of probes, as is so of sequencers.")


def _platform_table(source: Source, entity: Entity) -> pd.DataFrame:
    width = len(entity.headings)
    # Submitters often leave off empty cells at the end of a row.
    rows = (row.padded(width) for row in entity.rows)
    body = read_body(source, rows, entity.headings, [])
    columns = _with_symbols((entity.headings[i], cells) for i, cells in body.text.items())
    table = typed_frame(body.ids, columns.items())
    return table[~table.index.duplicated()]


def _read_dataset(text: TextFile) -> AnnData:
    source, subsets, body = text.source, [], None
    about = Entity("dataset", "", 1)
    for entity in _entities(text):
        last_line = entity.line
        if entity.kind == "subset":
            subsets.append(entity)
        elif entity.kind == "dataset":
            about.attributes.update(entity.attributes)
            if entity.headings and body is not None:
                raise source.error(entity.line, "a second table starts. Keep one data set a file.")
            if entity.headings:
                table = entity
                columns = [i for i, name in enumerate(table.headings) if _SAMPLE.fullmatch(name)]
                body = read_body(source, table.rows, table.headings, columns)
    if body is None or not body.values.size:
        raise source.error(last_line, "the file ends without any values.")
    names = [table.headings[column] for column in columns]
    source.check_count(table.line, parse_count(about.first("sample_count")), len(names), "sample")
    declared = about.first("feature_count") or about.first("maximum_probes")
    if not table.has_table_marks:
        source.check_count(body.lines[-1], parse_count(declared), len(body.ids), "probe")
    elif parse_count(declared) not in (None, len(body.ids)):
        warn_and_keep(f"{source.at(None)} declares {declared} probes, and holds {len(body.ids)}.")
    _on_one_platform(source, [about.first("platform")] * len(names))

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
    return assemble(source, body.values.T, frame(names, facts), var, **_summary(about.attributes))


def _symbols_among(probes: list[str], identifiers: list[str]) -> list[str]:
    """Blank what GEO puts where a probe has no symbol: an accession, a clone, or the probe."""
    return [
        "" if name == probe or not may_be_symbol(name) else name
        for probe, name in zip(probes, map(str.strip, identifiers), strict=True)
    ]


def _subset_columns(
    source: Source, names: list[str], subsets: Iterable[Entity]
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
    source, series = text.source, Entity("series", "", 1)
    platforms: dict[str, pd.DataFrame] = {}
    samples: list[Entity] = []
    profiles: list[pd.Series] = []
    for entity in _entities(text):
        last_line = entity.line
        if entity.kind == "series":
            series = entity
        elif entity.kind == "platform" and entity.headings:
            if source.platform in (None, entity.name):
                platforms[entity.name] = _platform_table(source, entity)
        elif entity.kind == "sample":
            samples.append(entity)
            if source.platform in (None, entity.first("platform_id")):
                profiles.append(_profile(source, entity, profiles[-1] if profiles else None))
    absent = set(series.attributes["sample_id"]) - {sample.name for sample in samples}
    if absent or not samples:
        lacking = f"the samples {listed(sorted(absent))}" if absent else "any sample"
        raise source.error(last_line, f"the file ends without {lacking}.")
    last = samples[-1]
    if not last.headings and last.first("data_row_count") != "0":
        raise source.error(last.line, f"'{last.name}' has no table.")
    kept = _on_one_platform(source, [sample.first("platform_id") for sample in samples])
    samples = list(compress(samples, kept))

    platform = platforms.get(samples[0].first("platform_id"), frame([]))
    probes, values = _joined(source, profiles, platform.index)
    rows = _rows_on(platform.index, probes)
    var = frame(probes, ((heading, taken(platform[heading], rows)) for heading in platform))
    obs = _sample_table([s.name for s in samples], [s.attributes for s in samples])
    return assemble(source, values, obs, var, **_summary(series.attributes))


def _profile(source: Source, sample: Entity, previous: pd.Series | None) -> pd.Series:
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
    source.check_count(sample.line, parse_count(sample.first("data_row_count")), len(ids), "row")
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
        _warn_of_no_values(source)
    elif n_partial := sum(len(profile) < len(probes) for profile in profiles):
        inform(f"Probes absent from {counted(n_partial, 'sample')} are missing values there.")
    return probes, np.array([profile.reindex(probes).to_numpy() for profile in profiles])


def read_series_matrix(text: TextFile) -> AnnData:
    """Read the table, and each sample's description from the lines above it."""
    source = text.source
    # A spreadsheet may have saved it again, as CSV.
    found = re.match(r'"?!\w+"?([,;])', text.head(1)[0])
    rows = split_rows(source, text.filled_lines(), found[1] if found else "\t")
    series: dict[str, list[str]] = defaultdict(list)
    sample_rows, line = [], 1
    for row in rows:
        line, key = row.line, row.cells[0].strip().lower()
        if key == "!series_matrix_table_begin":
            break
        if key.startswith("!sample_"):
            sample_rows.append((key.removeprefix("!sample_"), row))
        elif key.startswith("!series_"):
            series[key.removeprefix("!series_")] += trimmed(row.cells[1:])
    else:
        raise source.error(line, "the file ends before its table.")

    table = _until_end(source, rows, line)
    header = next(table, None)
    if header is None or len(headings := [*map(clean, trimmed(header.cells))]) < 2:
        raise source.error(line + 1, "the table names no samples.")
    names = headings[1:]
    samples: list[dict[str, list[str]]] = [defaultdict(list) for _ in names]
    for key, row in sample_rows:
        check_width(source, row, len(headings))
        for sample, cell in zip(samples, row.cells[1:], strict=False):
            sample[key].append(cell.strip())
    samples = _in_table_order(source, header.line, names, samples)

    kept = _on_one_platform(source, [sample.get("platform_id", [""])[0] for sample in samples])
    body = read_body(source, table, headings, range(1, len(headings)))
    if not body.ids:
        _warn_of_no_values(source)
    obs = _sample_table([*compress(names, kept)], [*compress(samples, kept)])
    values = body.values if all(kept) else body.values[:, kept]
    return assemble(source, values.T, obs, frame(body.ids), **_summary(series))


def _until_end(source: Source, rows: Iterator[Row], line: int) -> Iterator[Row]:
    for row in rows:
        line = row.line
        if row.cells[0].strip().lower() == "!series_matrix_table_end":
            if following := next(rows, None):
                raise source.error(
                    following.line, "more follows the table. Keep one series a file."
                )
            return
        yield row
    raise source.error(line, "the file ends inside its table. It is cut short.")


def _in_table_order(
    source: Source, line: int, names: list[str], samples: list[dict[str, list[str]]]
) -> list[dict[str, list[str]]]:
    if "geo_accession" not in samples[0]:
        return samples
    by_accession = {sample["geo_accession"][0]: sample for sample in samples}
    if stranger := next((name for name in names if name not in by_accession), None):
        raise source.error(line, f"the column '{stranger}' is not among the samples described.")
    return [by_accession.get(name, {}) for name in names]


def _summary(attributes: Attributes) -> dict[str, str]:
    """Pick what ``uns["source"]`` keeps about a series or data set."""
    keys = ("title", "geo_accession", "summary", "description", "value_type", "pubmed_id")
    return {
        key: " ".join(attributes[key])
        for key in (*keys, "platform", "sample_taxid")
        if attributes.get(key)
    }


def _sample_table(names: Sequence[str], samples: Sequence[Attributes]) -> pd.DataFrame:
    """Make a column of each characteristic, and of each other field in which samples differ."""
    spellings: dict[str, str] = {}
    traits = [_characteristics(sample, spellings) for sample in samples]
    columns = {key: [trait.get(key, "") for trait in traits] for key in spellings.values()}
    for key in dict.fromkeys(key for sample in samples for key in sample):
        if key == "geo_accession" or _CHARACTERISTICS.fullmatch(key):
            continue
        cells = ["; ".join(filter(None, sample.get(key, ()))) for sample in samples]
        heading = key.removesuffix("_ch1")
        if heading in _ALWAYS_KEPT or len(set(cells)) > 1:
            columns[f"sample_{heading}" if heading in columns else heading] = cells
    return typed_frame(names, columns.items())


def _characteristics(sample: Attributes, spellings: dict[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in filter(_CHARACTERISTICS.fullmatch, sample):
        channel = name.removeprefix("characteristics").removesuffix("_ch1")
        for cell in filter(None, sample[name]):
            parts = [part for part in cell.split(";") if part.strip()]
            for part in parts if all(": " in part for part in parts) else [cell]:
                key, colon, value = map(str.strip, part.partition(":"))
                if not colon or not key:
                    key, value = "characteristics", part.strip()
                key = spellings.setdefault((key + channel).casefold(), key + channel)
                found[key] = f"{found[key]}; {value}" if found.get(key) else value
    return found


def _on_one_platform(source: Source, platforms: Sequence[str]) -> list[bool]:
    """Mark the samples of the chosen platform, given each sample's."""
    counts = Counter(platforms)
    if source.platform in counts or (source.platform is None and len(counts) <= 1):
        return [source.platform in (None, platform) for platform in platforms]
    choices = ", ".join(f"'{name}' ({counted(n, 'sample')})" for name, n in counts.items())
    problem = (
        "its samples are on several platforms"
        if source.platform is None
        else f"no sample is on the platform '{source.platform}'"
    )
    raise source.error(None, f"{problem}. Set `platform` to one of: {choices}.")


def _warn_of_no_values(source: Source) -> None:
    """Explain a series that has samples and no table."""
    warn(
        f"{source.at(None)} describes its samples, but its table is empty, as is usual for "
        "RNA-seq. Download the counts from the series' supplementary files, and read them with "
        "this file as `samples`."
    )


def _with_symbols(columns: Iterable[tuple[str, Sequence[str]]]) -> dict[str, Sequence[str]]:
    """Add the symbols that Affymetrix's exon and gene arrays bury in ``gene_assignment``."""
    found = dict(columns)
    if "gene_assignment" in found and not any("symbol" in key.lower() for key in found):
        found["symbol"] = [[*cell.split(" // "), ""][1] for cell in found["gene_assignment"]]
    return found
