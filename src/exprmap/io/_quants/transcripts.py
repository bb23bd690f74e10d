"""Sums transcripts to genes, and corrects for their length as tximport does."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd

from exprmap._utils.messages import counted, inform, listed
from exprmap.io._formats.detect import binary_format, table_rows
from exprmap.io._formats.gtf import is_gtf, read_gtf
from exprmap.io._text.body import frame, labels
from exprmap.io._text.cells import clean, is_missing, positions_in, symbol_heading, words
from exprmap.io._text.files import PathLike, Source, existing_path, warn_and_keep

_GENE_ID = re.compile(r"(ensembl )?gene( stable)?( ?id)?")
_VERSION = re.compile(r"\.\d+$")
# Reads of transcripts without a gene that are worth a warning.
_MAX_LOST_SHARE = 0.01
# If more ids than this differ only in their ending, it numbers isoforms and is no version.
_MAX_SHARED_STEMS = 0.01


def read_tx2gene(given: PathLike | pd.DataFrame, encoding: str | None) -> list[list[str]]:
    """Return the columns of a table or a GTF file. Their first cells may be headings."""
    if isinstance(given, pd.DataFrame):
        table = given if pd.api.types.is_integer_dtype(given.index) else given.reset_index()
        return [
            [str(key), *(str(cell) if pd.notna(cell) else "" for cell in column.convert_dtypes())]
            for key, column in table.items()
        ]
    source = Source(existing_path(given), encoding=encoding)
    if source.path.is_dir():
        raise source.error(
            None, "`tx2gene` must be a table, GTF or GFF3 file, and this is a folder."
        )
    if not binary_format(source) and is_gtf(source):
        genes, gene_of = read_gtf(source)
        table = pd.DataFrame(gene_of.items(), columns=["transcript_id", "gene_id"])
        return read_tx2gene(table.join(genes.filter(["symbol"]), on="gene_id"), encoding)
    cells = [row.cells for row in table_rows(source) if not row.is_comment and any(row.cells[1:])]
    # R leaves out the heading above the row names.
    if cells and len(cells[0]) == max(map(len, cells)) - 1:
        cells[0] = ["", *cells[0]]
    return [list(map(clean, column)) for column in zip_longest(*cells, fillvalue="")]


def _bare(name: str) -> str:
    # GENCODE's FASTA headers go on after a bar.
    return name.partition("|")[0]


def _spellings(transcripts: Sequence[str]) -> list[Callable[[str], str]]:
    """Return the ways to compare ids, from strict to loose.

    The '.2' of ENST0001.2 is a version. That of F25B3.2 or AT1G01010.2 is part of the name, as
    other transcripts show by having the same stem.
    """
    n_with = Counter(_VERSION.sub("", _bare(name)) for name in transcripts)
    if len(n_with) < (1 - _MAX_SHARED_STEMS) * len(transcripts):
        return [str, _bare]

    def unversioned(name: str) -> str:
        stem = _VERSION.sub("", _bare(name))
        return stem if n_with[stem] == 1 else name

    return [str, _bare, unversioned]


def _genes_of(transcripts: Sequence[str], columns: list[list[str]]) -> pd.DataFrame:
    """Return each transcript's ``gene`` and ``symbol``, which are empty if unknown."""
    if len(columns) < 2:
        raise ValueError("`tx2gene` needs a column of transcripts and a column of genes.")
    some, spellings = transcripts[:: len(transcripts) // 200 + 1], _spellings(transcripts)
    # Exact matches count twice, since a gene's id may be its transcript's without the ending.
    key = max(
        columns, key=lambda c: len({*some} & {*c}) + (positions_in(some, c, spellings) >= 0).sum()
    )
    rows = positions_in(transcripts, key, spellings)
    if 2 * (rows >= 0).sum() < len(rows):
        raise ValueError(
            f"`tx2gene` has only {(rows >= 0).sum():,} of the {counted(len(rows), 'transcript')}. "
            f"The files have {listed(np.array(transcripts)[rows < 0], 2)}; it has "
            f"{listed(key[1:], 2)}. Use the annotation that the reads were quantified against."
        )
    others = [column for column in columns if column is not key]
    # Row numbers and other ids of the transcripts are as many as the rows.
    grouping = [column for column in others if len(set(column)) < len(set(key))] or others
    genes = next((c for c in others if _GENE_ID.fullmatch(words(c[0]))), grouping[0])
    symbols = next((c for c in others if symbol_heading(c[:1])), [""] * len(key))
    # nf-core's table has no headings: transcript, gene and symbol.
    if len(columns) == 3 and (rows == 0).any() and genes is columns[1]:
        symbols = columns[2]
    found = {"gene": genes, "symbol": symbols}
    return pd.DataFrame({k: np.array([*v, ""], dtype=object)[rows] for k, v in found.items()})


def summed_to_genes(
    transcripts: Sequence[str],
    values: Sequence[np.ndarray],
    columns: list[list[str]],
    corrects: bool,
) -> tuple[np.ndarray, pd.DataFrame]:
    """Turn samples x (count, TPM, length) x transcripts into counts of genes."""
    known = _genes_of(transcripts, columns)
    has_gene = ~known["gene"].map(is_missing).to_numpy(dtype=bool)
    genes, first, codes = np.unique(
        known["gene"][has_gene].to_numpy(dtype=str), return_index=True, return_inverse=True
    )
    rows = np.flatnonzero(has_gene)
    counts, tpm, lengths = zip(*values, strict=True)

    def by_gene(samples: Iterable[np.ndarray]) -> np.ndarray:
        return np.array([np.bincount(codes, sample[rows]) for sample in samples])

    sums = by_gene(counts)
    depths = sums.sum(axis=1)
    how = (
        "as plain counts, which suits 3'-tag libraries. Whole transcripts need `length_correction`"
    )
    if corrects:
        gene_tpm = by_gene(tpm)
        sums = gene_tpm * _mean_length(by_gene(map(np.multiply, tpm, lengths)), gene_tpm)
        totals = sums.sum(axis=1)
        sums *= np.divide(depths, totals, out=np.zeros_like(totals), where=totals > 0)[:, None]
        how = (
            "as counts corrected for length (tximport's lengthScaledTPM). For 3'-tag libraries, "
            "such as QuantSeq, turn `length_correction` off"
        )
    inform(
        f"Summed {counted(has_gene.sum(), 'transcript')} to {counted(len(genes), 'gene')}, {how}."
    )
    if not has_gene.all():
        lost = 1 - depths.sum() / max(sum(map(np.sum, counts)), 1)
        (warn_and_keep if lost > _MAX_LOST_SHARE else inform)(
            f"Left out {counted((~has_gene).sum(), 'transcript')} without a gene in `tx2gene`, "
            f"with {lost:.1%} of the reads: {listed(np.array(transcripts)[~has_gene], 3)}."
        )
    symbols = known["symbol"][has_gene].to_numpy()[first]
    return sums, frame(genes.tolist(), [("symbol", labels(symbols))] if any(symbols) else [])


def _mean_length(weighted: np.ndarray, tpm: np.ndarray) -> np.ndarray:
    """Average each gene's length. Where it is silent, that is the others' geometric mean."""
    is_seen = weighted > 0
    lengths = np.divide(weighted, tpm, out=np.ones_like(tpm), where=is_seen)
    usual = np.exp(np.log(lengths).sum(axis=0) / np.maximum(is_seen.sum(axis=0), 1))
    return np.where(is_seen, lengths, usual).mean(axis=0)
