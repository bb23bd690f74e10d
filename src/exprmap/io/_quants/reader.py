"""Finds the samples' files, and joins them into one matrix."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._utils.messages import counted, inform, listed
from exprmap._utils.parallel import run_tasks
from exprmap.io._assemble import assemble
from exprmap.io._quants.tools import (
    HTSEQ,
    PLAIN,
    STRANDS,
    Quant,
    layout_of,
    one_sample_error,
    read_quant,
    samples_in,
)
from exprmap.io._quants.transcripts import read_tx2gene, summed_to_genes
from exprmap.io._table.columns import about_values, without_controls
from exprmap.io._text.body import frame, labels, typed_frame
from exprmap.io._text.cells import (
    clean,
    repeated,
    shared_start,
    without_pipeline_suffix,
)
from exprmap.io._text.files import FileError, PathLike, Source, plain_name, warn_and_keep

# A stranded library has nearly all its reads on one strand, and another has half.
_MIN_STRANDED_SHARE = 0.8
_MIN_READS_FOR_STRAND = 1000

_TEXT_FILE = re.compile(
    r"[^.].*(\.(sf|tsv|txt|csv|tab|out|results|ctab|fpkm_tracking|rcc|htseq|cnt)|counts?)",
    re.IGNORECASE,
)
# salmon, RSEM and Cufflinks write a file of genes beside that of transcripts.
_GENES_AND_TRANSCRIPTS = (
    ("quant.genes.sf", "quant.sf"),
    ("genes.results", "isoforms.results"),
    ("genes.fpkm_tracking", "isoforms.fpkm_tracking"),
)
# The tools' own folders of diagnostics, and pipelines' scratch folders.
_OTHER_FOLDER = re.compile(r"[._].*|aux(_info)?|libParams|logs?|.*_STAR\w+|.*\.stat")
_MAX_DEPTH = 3
# A larger file holds reads or the like, and would take long to rule out.
_MAX_FILE_BYTES = 300_000_000


def read_samples(
    source: Source,
    paths: Sequence[Path],
    tx2gene: PathLike | pd.DataFrame | None,
    sheets: Sequence[object],
) -> AnnData:
    """Read the files at ``paths``, and those below any folders there. ``sheets`` are no samples."""
    root = Path(os.path.commonpath([os.path.abspath(path) for path in paths]))  # noqa: PTH100
    source = replace(source, path=root if root.is_dir() else root.parent, title=None)
    columns = None if tx2gene is None else read_tx2gene(tx2gene, source.encoding)
    others = {
        Path(p).expanduser().resolve()
        for p in (tx2gene, *sheets)
        if isinstance(p, str | os.PathLike)
    }
    found = {
        Path(os.path.abspath(file)): not path.is_dir()  # noqa: PTH100
        for path in paths
        for file in (_text_files(path, tx2gene is not None) if path.is_dir() else [path])
        if file.resolve() not in others
    }
    quants = _read_files(source, found)
    # The folder above a list of files may be the user's home, and is nobody's business.
    title = root.name if len(paths) == 1 else counted(len(found), "file")
    # The rows are in the order that most files have.
    n_files = Counter(id(quant.ids) for quant in quants)
    model = max(quants, key=lambda quant: (n_files[id(quant.ids)], len(quant.ids)))
    tool, values = model.tool, [_in_order_of(model, quant) for quant in quants]
    paths = [quant.source.path for quant in quants]
    name_of = _sample_names(list(dict.fromkeys(paths)))
    names = [name_of[quant.source.path] + quant.suffix for quant in quants]
    about = {"file": title, "format": tool.name}
    if columns is not None:
        if not tool.has_transcripts or source.value_columns:
            raise source.error(
                None,
                "`tx2gene` needs the counts and TPM of transcripts, from salmon, kallisto or "
                f"RSEM's isoforms, without `value_columns`. These files are {tool.name} output.",
            )
        for quant in (quant for quant in quants if not np.isfinite(quant.values).all()):
            raise quant.source.error(
                None, "it has missing values, so its transcripts cannot be summed. Get it again."
            )
        matrix, var = summed_to_genes(model.ids, values, columns, source.length_correction)
        about["summed_as"] = "lengthScaledTPM" if source.length_correction else "counts"
    else:
        if tool.has_transcripts and not paths[0].name.startswith("quant.genes"):
            inform("The rows are transcripts. To sum them to genes, pass `tx2gene`.")
        is_stranded = tool.values == STRANDS and not source.value_columns
        column = _strand(np.array(values), names) if is_stranded else 0
        matrix = np.array([sample[column] for sample in values])
        var = typed_frame(model.ids, model.facts.items())
    if tool is not PLAIN:
        kind = tool.kind if set(source.value_columns) <= {*tool.values[:1], *STRANDS} else ""
        about |= about_values(tool.name, kind, matrix)
    matrix, var = without_controls(source, matrix, var)
    # The GDC's sheet knows a sample by the name of its file.
    in_files = [path.name for path in paths]
    is_told = tool.name == "GDC" and not repeated(in_files)
    obs = frame(names, [("file", labels(in_files))] if is_told else [])
    return assemble(replace(source, title=title), matrix, obs, var, **about)


def _read_file(source: Source) -> list[Quant] | FileError | None:
    """Read a file's samples. The error is returned if the file may be no sample's at all."""
    layout = None
    try:
        layout = layout_of(source)
        return samples_in(read_quant(source, layout)) if layout else None
    except FileError as error:
        if layout and layout.tool is not PLAIN:
            raise
        return error


def _read_files(source: Source, is_named: dict[Path, bool]) -> list[Quant]:
    """Read the samples of one tool. A folder's other files are passed over, but no sample is."""
    # Higher folders may be private, and titles can reach the report.
    sources = [
        replace(
            source, path=path, title="/".join(path.relative_to(source.path).parts[-_MAX_DEPTH:])
        )
        for path in is_named
    ]
    quants: list[Quant] = []
    unread: dict[Source, FileError | None] = {}
    # Each thread needs this one's context, where warnings are kept.
    results = run_tasks(
        lambda context, own: context.copy().run(_read_file, own),
        copy_context(),
        sources,
        description="Reading samples",
    )
    for own, result in zip(sources, results, strict=True):
        if isinstance(result, list):
            for quant in result:
                # Samples mostly list the same ids, and can share one copy.
                if quants and quant.ids == quants[-1].ids and quant.tool is quants[-1].tool:
                    quant.ids, quant.facts = quants[-1].ids, quants[-1].facts
                quants.append(quant)
        else:
            unread[own] = result
    quants = _of_one_tool(quants, unread, is_named)
    ending = _shared_ending([quant.source.path for quant in quants])
    alike = [own for own in unread if ending and plain_name(own.path).endswith(ending)]
    for own, error in unread.items():
        # A bare '.txt' is as likely a README's.
        if is_named[own.path] or (own in alike and (error or len(ending) > len(".txt"))):
            model = quants[0].source.at(None) if quants else "any file of one sample that is known"
            raise error or own.error(
                None,
                f"it lacks the headings, columns or rows of {model}. If it has more columns, "
                "name one in `value_columns`; else replace it or leave it out. "
                "Several files must hold one sample each: a sample sheet goes in `samples`.",
            )
    if not quants:
        raise next(filter(None, unread.values()), None) or source.error(
            None,
            "it holds neither a file for each sample, from a known program or with two columns, "
            "nor a 10x folder's 'matrix.mtx'. If it holds a table of all samples, read that file; "
            "if each sample has a wider table, name the column in `value_columns`.",
        )
    if len(quants) == 1:
        raise one_sample_error(quants[0].source, None, quants[0].tool)
    _tell_of_the_rest(source, quants, alike, is_folder=not any(is_named.values()))
    return quants


def _of_one_tool(
    quants: list[Quant], unread: dict[Source, FileError | None], is_named: dict[Path, bool]
) -> list[Quant]:
    """Refuse a mix of tools. Plain tables of two columns count only if nothing else does."""
    known = next((quant for quant in quants if quant.tool is not PLAIN), None)
    has_genes, kept = any(quant.tool.name == "StringTie" for quant in quants), []
    for quant in quants:
        # Only its last rows show that a file is HTSeq's.
        if known and (known.tool, quant.tool) == (HTSEQ, PLAIN) and quant.ids[0] == known.ids[0]:
            quant.tool = HTSEQ
        if known and quant.tool is PLAIN and not is_named[quant.source.path]:
            unread[quant.source] = None
        # StringTie writes a table of transcripts beside that of genes.
        elif not (has_genes and quant.tool.name == "StringTie transcripts"):
            kept.append(quant)
    if stranger := next((quant for quant in kept if quant.tool is not kept[0].tool), None):
        raise stranger.source.error(
            None,
            f"this is {stranger.tool.name} output, but {kept[0].source.at(None)} is "
            f"{kept[0].tool.name} output. Their values cannot be compared. Read the folder of one "
            "program, or a list of its files.",
        )
    return kept


def _tell_of_the_rest(
    source: Source, quants: list[Quant], passed_over: list[Source], is_folder: bool
) -> None:
    if passed_over:
        titles = listed(own.title for own in passed_over)
        warn_and_keep(f"Passed over {titles}, whose columns are not those of the samples' files.")
    folders = {quant.source.path.parent for quant in quants}
    if is_folder and {folder.parent for folder in folders} == {source.path}:
        # A run that failed leaves its folder, with the log that the others have too.
        usual = set.intersection(*map(_content, folders))
        usual -= {quant.source.path.name for quant in quants}
        rest = sorted(set(filter(Path.is_dir, source.path.iterdir())) - folders)
        if failed := [folder.name for folder in rest if _content(folder) <= usual]:
            warn_and_keep(
                f"The folders {listed(failed)} hold no sample's file. Their runs may have failed."
            )
    cut = [quant.source.title for quant in quants if not quant.ends_in_a_line]
    if 0 < len(cut) < len(quants):
        warn_and_keep(
            f"The last line of {listed(cut)} has no end, so its last number may be cut short."
        )


def _content(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


def _in_order_of(model: Quant, quant: Quant) -> np.ndarray:
    """Return a sample's values x the ids of another, which must be the same ones."""
    if quant.ids is model.ids or quant.ids == model.ids:
        return quant.values
    own, ids, other = pd.Index(quant.ids), pd.Index(model.ids), model.source.at(None)
    differences = [
        f"{verb} {counted(len(names), 'id')} ({listed(names, 2)})"
        for verb, names in (("lacks", ids.difference(own)), ("adds", own.difference(ids)))
        if len(names)
    ]
    if len(own) < len(ids) and own[:-1].equals(ids[: len(own) - 1]):
        problem = (
            f"it is cut short, after {len(own):,} of the {len(ids):,} rows that {other} has. "
            "Get it again, or leave it out."
        )
    elif differences:
        problem = (
            f"beside {other} it {' and '.join(differences)}, so it was made with another "
            "annotation. Quantify all samples against one, or leave it out."
        )
    elif repeats := repeated(own) or repeated(ids):
        problem = (
            f"its rows are not those of {other}, and {listed(repeats, 3)} repeat, so they cannot "
            "be matched. Keep one row for each id."
        )
    else:
        return quant.values[:, own.get_indexer(ids)]
    raise quant.source.error(None, problem)


def _strand(values: np.ndarray, names: list[str]) -> int:
    """Choose STAR's column from the share of the reads that lie on the genes' own strand."""
    _, first, second = values.sum(axis=2).T
    share = first / np.maximum(first + second, 1)
    votes = np.select([share > _MIN_STRANDED_SHARE, 1 - share > _MIN_STRANDED_SHARE], [1, 2], 0)
    # A failed library has no say, unless all are as small.
    has_say = first + second >= min(_MIN_READS_FOR_STRAND, np.median(first + second))
    usual = int(np.bincount(votes[has_say]).argmax())
    if (is_odd := has_say & (votes != usual)).any():
        warn_and_keep(
            f"The strand of {listed(np.array(names)[is_odd])} differs from the other samples', so "
            "the 'unstranded' counts are read for all. `value_columns` takes another column."
        )
        return 0
    inform(
        f"Reading the '{STRANDS[usual]}' counts, as {np.median(share[has_say]):.0%} of the reads "
        "lie on the genes' own strand. `value_columns` takes another column."
    )
    return usual


def _text_files(folder: Path, wants_transcripts: bool) -> list[Path]:
    """Return the files below a folder that may hold a sample."""
    found = {}
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_deep = len(Path(parent).relative_to(folder).parts) >= _MAX_DEPTH
        folders[:] = [] if is_deep else [f for f in folders if not _OTHER_FOLDER.fullmatch(f)]
        for path in (Path(parent, name) for name in sorted(names, reverse=True)):
            is_large = path.exists() and path.stat().st_size > _MAX_FILE_BYTES
            if _TEXT_FILE.fullmatch(plain_name(path)) and not is_large:
                # Of a file and its compressed copy, one is enough.
                found[str(path.with_name(plain_name(path)))] = path
    for pair in _GENES_AND_TRANSCRIPTS:
        wanted, other = reversed(pair) if wants_transcripts else pair
        for name in [name for name in found if name.endswith(wanted)]:
            found.pop(name.removesuffix(wanted) + other, None)
    return sorted(found.values(), key=_in_natural_order)


def _in_natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _shared_ending(paths: Sequence[Path]) -> str:
    """Return what all the files' names end in."""
    return "".join(shared_start([plain_name(path)[::-1] for path in paths]))[::-1]


def _sample_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Name each sample by its file or, if the files' names repeat, by its folder."""
    suffix = re.search(r"\.[^\W\d].*|$", _shared_ending(paths))
    stems = [plain_name(path).removesuffix(suffix[0] if suffix else "") for path in paths]
    levels = [
        stems,
        *zip(*(reversed(path.absolute().parent.parts) for path in paths), strict=False),
    ]
    varying = [level for level in levels if len(set(level)) > 1] or [stems]
    names = next(
        (list(level) for level in varying if not repeated(level)),
        ["_".join(reversed(parts)) for parts in zip(*varying, strict=True)],
    )
    short = [without_pipeline_suffix(name) for name in names]
    chosen = short if all(short) and not repeated(short) else names
    return dict(zip(paths, map(clean, chosen), strict=True))
