"""Reads the genes of a GTF or GFF3 file, as annotation."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

import pandas as pd

from exprmap.io._text.lines import TextFile

TRANSCRIPT = re.compile(r'transcript_id[ =]"?([^";]+)')
ATTRIBUTE = re.compile(r'(\w+)[ =]"?([^";]*)')
# Ensembl, WormBase and RefSeq put the type of a feature before its id.
TYPE_PREFIX = re.compile(r"^(gene|transcript|rna|cds)[:-]", re.IGNORECASE)
_PARENT = re.compile(r"\bParent=([^,;]+)")
_FEATURE = re.compile(r"([^\t]+\t){3}\d+\t\d+\t([^\t]+\t){3}")


def is_gtf(text: TextFile) -> bool:
    """Tell a GTF or GFF3 file from a table, which may have numbers in the same columns."""
    features = filter(_FEATURE.match, text.head(500))
    return any(re.search(r'\t(.*; ?)?(\w+_id "|(ID|Parent)=)', line) for line in features)


def gtf_genes(text: TextFile) -> pd.DataFrame:
    """Return each gene's symbol, biotype and chromosome, and its transcripts' median length."""
    genes: dict[str, tuple[str | None, str | None, str]] = {}
    gene_by_id: dict[str, str] = {}
    gene_of_transcript: dict[str, str] = {}
    lengths: Counter[str] = Counter()
    for _, line in text.filled_lines():
        if not _FEATURE.match(line):
            continue
        chromosome, _, feature, start, end, *_, attributes = line.split("\t", 8)
        link = _PARENT.search(attributes) or TRANSCRIPT.search(attributes)
        parent = link[1] if link else ""
        # Most lines are parts of a transcript that is known already.
        if parent not in gene_of_transcript:
            own = defaultdict(str, ATTRIBUTE.findall(attributes))
            gene = gene_by_id.get(parent) or own["gene_id"] or TYPE_PREFIX.sub("", own["ID"])
            symbol = own["gene_name"] or own["gene"] or own["Name"]
            biotype = own["gene_biotype"] or own["gene_type"] or own["biotype"]
            genes.setdefault(gene, (symbol or None, biotype or None, chromosome))
            if not parent:
                gene_by_id[own["ID"] or " "] = gene
            else:
                gene_of_transcript[own["ID"] if own["Parent"] and feature != "exon" else parent] = (
                    gene
                )
        if feature == "exon":
            lengths[parent] += int(end) - int(start) + 1
    table = pd.DataFrame.from_dict(genes, "index", columns=["symbol", "biotype", "chromosome"])
    table["length"] = pd.Series(lengths, dtype=float).groupby(gene_of_transcript).median()
    return table.dropna(axis=1, how="all").rename_axis("gene_id")
