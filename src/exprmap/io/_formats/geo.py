"""GEO's formats: the series matrix, and SOFT files of a data set, a family or a platform."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, groupby

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.messages import counted, inform, listed, warn
from exprmap.io._assemble import assemble
from exprmap.io._text.body import check_widths, frame, labels, read_body, taken, typed_frame
from exprmap.io._text.cells import (
    may_be_symbol,
    parse_count,
    positions_in,
    repeated,
    symbol_heading,
)
from exprmap.io._text.files import Line, Row, Source, split_rows, trimmed, warn_and_keep

_TABLE_MARK = re.compile(r'\s*"?!\w+_table_(begin|end)\b', re.IGNORECASE)
# Other tables, such as a series' own of clinical data, may stand above the matrix.
_MATRIX_BEGIN = re.compile(r'\s*"?!series_matrix_table_begin\b', re.IGNORECASE)
_SAMPLE = re.compile(r"GSM\d+")
_CHARACTERISTICS = re.compile(r"characteristics(_ch\d)?")
_ALWAYS_KEPT = ("title", "source_name", "platform_id")
_CUT_SHORT = "the file ends inside its table. It is cut short, or the table lacks its end mark."


@dataclass
class _Entity:
    """A platform, sample, series, data set or subset. Its rows last until the next is read."""

    kind: str
    name: str = ""
    line: int = 1
    # In lower case. The note on a column is under its heading, after a '#'.
    attributes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    headings: list[str] = field(default_factory=list)
    rows: Iterator[Row] = field(default_factory=lambda: iter(()))
    has_table_marks: bool = False

    def first(self, key: str) -> str:
        """Return an attribute, or an empty string."""
        return self.attributes.get(key, [""])[0]


def _entities(source: Source) -> Iterator[_Entity]:
    """Yield the entities of a SOFT file in the order of the file."""
    start = 0

    def entity_start(line: Line) -> int:
        nonlocal start
        if line[1].startswith("^"):
            start = line[0]
        return start

    for _, lines in groupby(source.filled_lines(), entity_start):
        entity = _entity(source, lines)
        yield entity
        # A table that nobody wanted must still be whole.
        deque(entity.rows, maxlen=0)


def _entity(source: Source, lines: Iterator[Line]) -> _Entity:
    number, line = next(lines)
    if not line.startswith("^"):
        raise source.error(number, "a SOFT file starts with a line such as '^DATASET = GDS507'.")
    kind, _, name = map(str.strip, line[1:].partition("="))
    entity = _Entity(kind.lower(), name, number)
    for number, line in lines:
        entity.has_table_marks = bool(_TABLE_MARK.match(line))
        if entity.has_table_marks:
            table = _until(source, _TABLE_MARK, lines, number, _CUT_SHORT)
        elif line.startswith(("!", "#")):
            key, _, value = map(str.strip, line.removeprefix("!").partition("="))
            entity.attributes[key.lower().removeprefix(f"{entity.kind}_")].append(value)
            continue
        elif "\t" in line.strip():
            # Files from before 2004 do not mark their tables.
            table = chain([(number, line)], lines)
        else:
            raise source.error(number, f"'{line[:40]}' is neither an attribute nor a table.")
        entity.rows = split_rows(source, table, "\t")
        header = next(entity.rows, Row(number, []))
        entity.line, entity.headings = header.line, header.headings
        break
    return entity


def _until(
    source: Source, mark: re.Pattern[str], lines: Iterator[Line], number: int, problem: str
) -> Iterator[Line]:
    """Yield the lines up to the start or the end of a table, which must come."""
    for number, line in lines:
        if mark.match(line):
            return
        yield number, line
    raise source.error(number, problem)


def read_soft(source: Source) -> AnnData:
    """Read a data set or a family."""
    is_dataset = any(line.upper().startswith("^DATASET") for line in source.head(200))
    return _read_dataset(source) if is_dataset else _read_family(source)


def read_platform(source: Source) -> pd.DataFrame:
    """Read the annotation of the probes, from a platform's SOFT or annot file."""
    for entity in _entities(source):
        if entity.kind in ("platform", "annotation") and entity.headings:
            return _platform_table(source, entity)
    raise source.error(1, "the platform has no table of probes, as is so of sequencers.")


def _platform_table(source: Source, entity: _Entity) -> pd.DataFrame:
    # Submitters often leave off empty cells at the end of a row.
    rows = (row.padded(len(entity.headings)) for row in entity.rows)
    body = read_body(source, rows, entity.headings, [])
    columns = dict(body.annotation)
    # Affymetrix's exon and gene arrays bury their symbols.
    if "gene_assignment" in columns and not any("symbol" in key.lower() for key in columns):
        columns["symbol"] = [[*cell.split(" // "), ""][1] for cell in columns["gene_assignment"]]
    table = typed_frame(body.ids, columns.items())
    return table[~table.index.duplicated()]


def _read_dataset(source: Source) -> AnnData:
    subsets, body = [], None
    about = _Entity("dataset")
    for entity in _entities(source):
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
        raise source.error(entity.line, "the file ends without any values.")
    names = body.names
    source.check_count(table.line, parse_count(about.first("sample_count")), len(names), "sample")
    declared = about.first("feature_count") or about.first("maximum_probes")
    if not table.has_table_marks:
        source.check_count(body.lines[-1], parse_count(declared), len(body.ids), "probe")
    elif parse_count(declared) not in (None, len(body.ids)):
        warn_and_keep(f"{source.at(None)} declares {declared} probes, and holds {len(body.ids)}.")
    _on_one_platform(source, [about.first("platform")] * len(names))

    facts = _subset_columns(source, names, subsets)
    notes = [table.first(f"#{name.lower()}") for name in names]
    if any(notes):
        facts += [
            ("title", labels(re.sub(r"^Value for \w+: |; src: .*", "", note) for note in notes)),
            ("source_name", labels(note.partition("; src: ")[2] for note in notes)),
        ]
    var = typed_frame(body.ids, body.annotation)
    if "IDENTIFIER" in var and not symbol_heading(var.columns):
        identifiers = map(str.strip, body.text[table.headings.index("IDENTIFIER")])
        # Where a probe has no symbol, GEO puts an accession, a clone, or the probe.
        symbols = [
            name if name != probe and may_be_symbol(name) else ""
            for probe, name in zip(body.ids, identifiers, strict=True)
        ]
        if any(symbols):
            var["symbol"] = labels(symbols)
    about.attributes["geo_accession"] = [table.name]
    return assemble(source, body.values.T, frame(names, facts), var, **_summary(about))


def _subset_columns(
    source: Source, names: list[str], subsets: list[_Entity]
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


def _read_family(source: Source) -> AnnData:
    series = _Entity("series")
    platforms: dict[str, pd.DataFrame] = {}
    samples: list[_Entity] = []
    profiles: list[pd.Series] = []
    for entity in _entities(source):
        if entity.kind == "series":
            series = entity
        elif entity.kind == "platform" and entity.headings:
            if source.platform in (None, entity.name):
                platforms[entity.name] = _platform_table(source, entity)
        elif entity.kind == "sample":
            samples.append(entity)
            if source.platform in (None, entity.first("platform_id")):
                profiles.append(_profile(source, entity, profiles[-1] if profiles else None))
    if absent := set(series.attributes["sample_id"]) - {sample.name for sample in samples}:
        problem = f"the file ends without the samples {listed(sorted(absent))}."
        raise source.error(entity.line, problem)
    if not samples:
        problem = "it holds no samples. If it describes a platform, pass it as `genes`."
        raise source.error(entity.line, problem)
    last = samples[-1]
    if not last.headings and last.first("data_row_count") != "0":
        raise source.error(last.line, f"'{last.name}' has no table.")
    kept = _on_one_platform(source, [sample.first("platform_id") for sample in samples])
    samples = list(compress(samples, kept))

    # The probes that any sample has, in the platform's order.
    table = pd.concat(profiles, axis=1, sort=False)
    if n_partial := sum(len(profile) < len(table) for profile in profiles):
        inform(f"Probes absent from {counted(n_partial, 'sample')} are missing values there.")
    platform = platforms.get(samples[0].first("platform_id"), frame([]))
    # GEO takes ids that differ in case for one.
    rows = positions_in(table.index.tolist(), platform.index.tolist(), [str, str.casefold])
    order = np.argsort(np.where(rows < 0, len(platform), rows), kind="stable")
    var = frame(table.index[order], ((key, taken(platform[key], rows[order])) for key in platform))
    return _assemble_series(source, series, samples, table.to_numpy().T.take(order, axis=1), var)


def _profile(source: Source, sample: _Entity, previous: pd.Series | None) -> pd.Series:
    headings = [heading.upper() for heading in sample.headings] or ["ID_REF", "VALUE"]
    if "VALUE" not in headings or "ID_REF" not in headings:
        raise source.error(sample.line, f"'{sample.name}' lacks an ID_REF or VALUE column.")
    column = headings.index("VALUE")
    headings[column] = sample.name
    rows = (row.padded(len(headings)) for row in sample.rows)
    body = read_body(source, rows, headings, [column], id_column=headings.index("ID_REF"))
    probes = pd.Index(body.ids, dtype=object)
    source.check_count(sample.line, parse_count(sample.first("data_row_count")), len(probes), "row")
    # Samples mostly list the same probes, and can share one copy of their names.
    if previous is not None and previous.index.equals(probes):
        probes = previous.index
    elif repeats := repeated(body.ids):
        raise source.error(sample.line, f"'{sample.name}' repeats the probes {listed(repeats)}.")
    return pd.Series(body.values[:, 0], index=probes)


def read_series_matrix(source: Source) -> AnnData:
    """Read the table, and each sample's description from the lines above it."""
    lines = source.filled_lines()
    # A spreadsheet may have saved it again, as CSV.
    found = re.match(r'"?!\w+"?([,;])', source.head(1)[0])
    separator = found[1] if found else "\t"
    above = _until(source, _MATRIX_BEGIN, lines, 1, "the file ends before its table.")
    descriptions = list(split_rows(source, above, separator))
    start = descriptions[-1].line + 1 if descriptions else 1
    table = split_rows(source, _until(source, _TABLE_MARK, lines, start, _CUT_SHORT), separator)
    header = next(table, Row(start, []))
    headings = header.headings
    if len(headings) < 2:
        raise source.error(header.line, "the table names no samples.")

    series, samples = _Entity("series"), [_Entity("sample", name) for name in headings[1:]]
    for row in descriptions:
        kind, _, key = row.cells[0].strip().lower().partition("_")
        if kind == "!series":
            series.attributes[key] += trimmed(row.cells[1:])
        elif kind == "!sample":
            check_widths(source, [row], len(headings))
            for sample, cell in zip(samples, row.cells[1:], strict=False):
                sample.attributes[key].append(cell.strip())
    # The table's columns may have been sorted, and their descriptions not.
    if "geo_accession" in samples[0].attributes:
        described = {sample.first("geo_accession"): sample.attributes for sample in samples}
        for sample in samples:
            if sample.name not in described:
                problem = f"the column '{sample.name}' is not among the samples described."
                raise source.error(header.line, problem)
            sample.attributes = described[sample.name]

    kept = _on_one_platform(source, [sample.first("platform_id") for sample in samples])
    body = read_body(source, table, headings, range(1, len(headings)))
    if following := next(split_rows(source, lines, separator), None):
        raise source.error(following.line, "more follows the table. Keep one series a file.")
    values = body.values if all(kept) else body.values[:, kept]
    return _assemble_series(source, series, [*compress(samples, kept)], values.T, frame(body.ids))


def _assemble_series(
    source: Source, series: _Entity, samples: list[_Entity], values: np.ndarray, var: pd.DataFrame
) -> AnnData:
    """Make a column of each characteristic, and of each other field in which samples differ."""
    if not len(var):
        warn(
            f"{source.at(None)} describes its samples, but its table is empty, as is usual for "
            "RNA-seq. Download the counts from the series' supplementary files, and read them with "
            "this file as `samples`."
        )
    spellings: dict[str, str] = {}
    traits = [_characteristics(sample.attributes, spellings) for sample in samples]
    columns = {key: [trait.get(key, "") for trait in traits] for key in spellings.values()}
    for key in dict.fromkeys(key for sample in samples for key in sample.attributes):
        if key == "geo_accession" or key.startswith("#") or _CHARACTERISTICS.fullmatch(key):
            continue
        cells = ["; ".join(filter(None, sample.attributes.get(key, ()))) for sample in samples]
        heading = key.removesuffix("_ch1")
        if heading in _ALWAYS_KEPT or len(set(cells)) > 1:
            columns[f"sample_{heading}" if heading in columns else heading] = cells
    obs = typed_frame([sample.name for sample in samples], columns.items())
    return assemble(source, values, obs, var, **_summary(series))


def _summary(entity: _Entity) -> dict[str, str]:
    """Pick what ``uns["source"]`` keeps about a series or data set."""
    keys = ("title", "geo_accession", "summary", "description", "value_type", "pubmed_id")
    return {
        key: " ".join(entity.attributes[key])
        for key in (*keys, "platform", "sample_taxid")
        if entity.attributes.get(key)
    }


def _characteristics(sample: dict[str, list[str]], spellings: dict[str, str]) -> dict[str, str]:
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
