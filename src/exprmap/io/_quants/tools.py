"""The programs that write one file for each sample, and the reading of one such file."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import dropwhile, islice, pairwise, takewhile

import numpy as np

from exprmap._utils.messages import listed
from exprmap.io._table.layout import is_summary, without_notes, without_summaries
from exprmap.io._text.body import read_body
from exprmap.io._text.cells import clean, heads_annotation, is_number, is_read_counter
from exprmap.io._text.files import (
    FileError,
    Row,
    Source,
    delimited_rows,
    trimmed,
    unpacked,
)

STRANDS = ("unstranded", "stranded_first", "stranded_second")
_MAX_COLUMNS = 100
# With one number: a table of several samples has more.
_HTSEQ_COUNTER = re.compile(r'no_feature[\s,;"]+\d+[\t ,;"]*$', re.MULTILINE)
# The class of a PlexSet's probe ends in the number of its sample.
_PLEX = re.compile(r"(\D+)(\d)s")


@dataclass(frozen=True)
class Tool:
    """A program's headings.

    For transcripts, ``values`` are counts, TPM and effective lengths. Without any, the last column
    holds them.
    """

    name: str
    id: str
    values: tuple[str, ...]
    # Further headings that identify it, of which ``facts`` are kept.
    marks: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()
    has_transcripts: bool = False
    # It writes a gene that lies in several loci once for each.
    splits_genes: bool = False
    kind: str = "counts"


STAR = Tool("STAR", "gene", STRANDS)
HTSEQ = Tool("HTSeq", "gene", ("count",))
PLAIN = Tool("two-column table", "gene", ("value",), kind="")
NANOSTRING = Tool("NanoString", "Name", ("Count",), ("CodeClass",), ("CodeClass", "Accession"))
_FEATURE_COUNTS = Tool("featureCounts", "Geneid", (), ("Chr", "Strand", "Length"), ("Length",))
_COUNTING = (STAR, HTSEQ, PLAIN, _FEATURE_COUNTS)
_HEADED = (
    Tool("salmon", "Name", ("NumReads", "TPM", "EffectiveLength"), has_transcripts=True),
    Tool("kallisto", "target_id", ("est_counts", "tpm", "eff_length"), has_transcripts=True),
    Tool(
        "RSEM isoforms",
        "transcript_id",
        ("expected_count", "TPM", "effective_length"),
        has_transcripts=True,
    ),
    Tool("RSEM", "gene_id", ("expected_count",), ("TPM",)),
    Tool("GDC", "gene_id", STRANDS, facts=("gene_name", "gene_type")),
    Tool(
        "StringTie",
        "Gene ID",
        ("TPM",),
        ("Coverage",),
        ("Gene Name",),
        splits_genes=True,
        kind="linear",
    ),
    Tool(
        "StringTie transcripts",
        "t_name",
        ("FPKM",),
        ("cov",),
        ("gene_id", "gene_name"),
        kind="linear",
    ),
    Tool(
        "Cufflinks",
        "tracking_id",
        ("FPKM",),
        ("FPKM_conf_lo",),
        ("gene_short_name",),
        splits_genes=True,
        kind="linear",
    ),
    NANOSTRING,
    _FEATURE_COUNTS,
)


@dataclass(frozen=True)
class Layout:
    """What wrote a file, its headings, and the line at which its rows start."""

    tool: Tool
    headings: list[str]
    start: int
    # Annotation that the program was asked to add.
    attributes: tuple[str, ...] = ()


@dataclass
class Quant:
    """One sample's file: the tool's values x rows."""

    source: Source
    tool: Tool
    ids: list[str]
    values: np.ndarray
    facts: dict[str, list[str]]
    ends_in_a_line: bool
    # Added to the sample's name, where a file holds several.
    suffix: str = ""


def layout_of(source: Source) -> Layout | None:
    """Recognise one sample's file by its first rows."""
    is_rcc = source.head(1)[0].startswith("<Header>")
    try:
        rows = list(islice(delimited_rows(source), 60 if is_rcc else 12))
    except FileError:
        return None
    for header, first in pairwise(rows):
        headings = [clean(cell) for cell in trimmed(header.cells[:_MAX_COLUMNS])]
        spelt = {_letters(heading) for heading in headings}
        for tool in _HEADED:
            own = {_letters(name): name for name in (tool.id, *tool.values, *tool.marks)}
            if own.keys() <= spelt:
                headings = [own.get(_letters(heading), heading) for heading in headings]
                if tool is _FEATURE_COUNTS:
                    return _feature_counts_layout(headings, first)
                return Layout(tool, headings, first.line)
        patterns = source.value_columns
        if any(fnmatchcase(heading, pattern) for heading in headings[1:] for pattern in patterns):
            return Layout(PLAIN, [PLAIN.id, *headings[1:]], first.line)
    rows = [row for row in rows if not row.is_comment]
    data = list(dropwhile(lambda row: not is_number(trimmed(row.cells)[-1]), rows))
    widths = {len(trimmed(row.cells)) for row in data[:4]}
    if widths == {4} and data[0] is rows[0] and data[0].cells[0].strip() == "N_unmapped":
        return Layout(STAR, ["gene", *STRANDS], data[0].line)
    if len(widths) == 1 and min(widths) > 1 and data[0] is rows[0] and _ends_as_htseq(source):
        n_attributes = min(widths) - 2
        added = ("gene_name", *(f"attribute {n + 2}" for n in range(n_attributes)))[:n_attributes]
        return Layout(HTSEQ, ["gene", *added, "count"], data[0].line, added)
    return Layout(PLAIN, ["gene", "value"], data[0].line) if widths == {2} else None


def _feature_counts_layout(headings: list[str], first: Row) -> Layout | None:
    """Tell the attributes after 'Length' from the samples, of which there must be one."""
    added = list(zip(headings, first.cells, strict=False))[headings.index("Length") + 1 : -1]
    has_others = any(is_number(cell) and not heads_annotation(name, "gene") for name, cell in added)
    layout = Layout(_FEATURE_COUNTS, headings, first.line, tuple(name for name, _ in added))
    return None if has_others or headings[-1] == "Length" else layout


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


def _ends_as_htseq(source: Source) -> bool:
    return any(_HTSEQ_COUNTER.search(block) for _, block in deque(source.blocks(), 2))


def one_sample_error(source: Source, line: int | None, tool: Tool) -> FileError:
    """Explain that a file is of no use without its fellows."""
    alone = " To read it alone, name its column in `value_columns`."
    return source.error(
        line,
        f"this is {tool.name} output for one sample. Read the folder that holds all the samples' "
        f"files, or a list of them.{alone if tool in _HEADED and tool is not NANOSTRING else ''}",
    )


def read_quant(source: Source, layout: Layout) -> Quant:
    """Read the columns that the tool's layout, or the user, names."""
    tool, headings = layout.tool, layout.headings
    chosen = source.among(layout.start, headings, "column").value_columns
    if len(chosen) > 1:
        raise source.error(None, f"`value_columns` must name one column, not {listed(chosen)}.")
    columns = [headings.index(name) for name in chosen or tool.values or headings[-1:]]
    facts = {h: i for i, h in enumerate(headings) if h in (*tool.facts, *layout.attributes)}
    id_column, has_points = headings.index(tool.id), tool not in _COUNTING
    with unpacked(source) as stream:
        content = stream.read()
    is_whole = content.endswith((b"\n", b"\r", b"\0"))
    texts = [id_column, *facts.values()]
    is_as_written = not (source.missing or source.decimal or set(texts) & set(columns))
    if is_as_written and tool not in (PLAIN, NANOSTRING):
        # It loads numba, which reading one table does not need.
        from exprmap.io._quants.columns import plain_columns

        below = content.replace(b"\r", b"").split(b"\n", layout.start - 1)[-1]
        if found := plain_columns(below, len(headings), texts, columns, has_points):
            cells, values = found
            if (ids := cells[id_column]) and ids[-1] and not is_summary(ids[-1]):
                kept = {name: cells[column] for name, column in facts.items()}
                return Quant(source, tool, ids, values, kept, is_whole)
    rows = dropwhile(lambda row: row.line < layout.start, delimited_rows(source))
    section = takewhile(lambda row: not row.cells[0].startswith("</"), rows)
    genes = without_notes(source, section, Row(0, headings), len(headings))
    body = read_body(
        source,
        (row for row in genes if not is_read_counter(row.label)),
        headings,
        columns,
        id_column=id_column,
        has_points=has_points,
    )
    if not body.ids:
        raise source.error(layout.start, "it holds no genes.")
    body = without_summaries(source, body)
    kept = {name: body.text[column] for name, column in facts.items() if column in body.text}
    values = body.values.T[np.searchsorted(body.columns, columns)]
    return Quant(source, tool, body.ids, values, kept, is_whole)


def samples_in(quant: Quant) -> list[Quant]:
    """Split a NanoString PlexSet into its samples, which share the controls. Sum a gene's loci."""
    if quant.tool.splits_genes:
        _, first, codes = np.unique(quant.ids, return_index=True, return_inverse=True)
        return [
            replace(
                _rows_of(quant, first.tolist()), values=np.bincount(codes, quant.values[0])[None]
            )
        ]
    plexes = [_PLEX.fullmatch(cell) for cell in quant.facts.get("CodeClass", ())]
    if not any(plexes):
        return [quant]
    classes = [_PLEX.sub(r"\1", cell) for cell in quant.facts["CodeClass"]]
    quant = replace(quant, facts=quant.facts | {"CodeClass": classes})
    return [
        replace(
            _rows_of(quant, [row for row, own in enumerate(plexes) if not own or own[2] == number]),
            suffix=f"_S{number}",
        )
        for number in sorted({plex[2] for plex in plexes if plex})
    ]


def _rows_of(quant: Quant, rows: list[int]) -> Quant:
    facts = {name: [cells[row] for row in rows] for name, cells in quant.facts.items()}
    return replace(
        quant, ids=[quant.ids[row] for row in rows], values=quant.values[:, rows], facts=facts
    )
