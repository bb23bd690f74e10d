"""GEO's series matrix."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress

from anndata import AnnData

from exprmap.io._assemble import assemble
from exprmap.io._formats import geo_metadata as geo
from exprmap.io._text.annotation import frame
from exprmap.io._text.body import check_width, read_body
from exprmap.io._text.cells import Row, split_rows, trimmed
from exprmap.io._text.lines import TextFile
from exprmap.io._text.names import clean
from exprmap.io._text.source import Source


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

    kept = geo.on_one_platform(source, [sample.get("platform_id", [""])[0] for sample in samples])
    body = read_body(source, table, headings, range(1, len(headings)))
    if not body.ids:
        geo.warn_of_no_values(source)
    obs = geo.sample_table([*compress(names, kept)], [*compress(samples, kept)])
    values = body.values if all(kept) else body.values[:, kept]
    return assemble(source, values.T, obs, frame(body.ids), **geo.summary(series))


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
