"""Reads the genes and transcripts of a GTF or GFF3 file."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from urllib.parse import unquote

import pandas as pd

from exprmap.io._text.files import Source

_TRANSCRIPT = re.compile(r'transcript_id[ =]"?([^";]+)')
_ATTRIBUTE = re.compile(r'(\w+)[ =]"?([^";]*)')
# Ensembl, WormBase and RefSeq put the type of a feature before its id.
_TYPE_PREFIX = re.compile(r"^(gene|transcript|rna|cds)[:-]", re.IGNORECASE)
_PARENT = re.compile(r"\bParent=([^;]+)")
_FEATURE = re.compile(r"([^\t]+\t){3}\d+\t\d+\t([^\t]+\t){3}")


def is_gtf(source: Source) -> bool:
    """Tell a GTF or GFF3 file from a table, which may have numbers in the same columns."""
    features = filter(_FEATURE.match, source.head(500))
    return any(re.search(r'\t(.*; ?)?(\w+_id "|(ID|Parent)=)', line) for line in features)


def read_gtf(source: Source) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return a table of the genes, and the gene of each transcript under each of its ids.

    The table has the symbol, biotype and chromosome, and the transcripts' median length.
    """
    # By a feature's ID. GFF3 may list a part before its whole, so they are joined at the end.
    facts: dict[str, tuple[str, str, str, str]] = {}
    parent_of: dict[str, str] = {}
    other_ids: dict[str, str] = {}
    lengths: Counter[str] = Counter()
    for _, line in source.filled_lines():
        if not _FEATURE.match(line):
            continue
        chromosome, _, feature, start, end, *_, attributes = line.split("\t", 8)
        link = _PARENT.search(attributes) or _TRANSCRIPT.search(attributes)
        wholes = link[1].split(",") if link else [""]
        if feature == "exon":
            lengths.update(dict.fromkeys(wholes, int(end) - int(start) + 1))
        # Most lines are parts of a transcript that is known already.
        if wholes[0] in parent_of and "RNA" not in feature:
            continue
        own = defaultdict(str, _ATTRIBUTE.findall(attributes))
        if own["Parent"]:
            gene, transcript = wholes[0], own["ID"]
        else:
            gene, transcript = own["ID"] or f"gene:{own['gene_id']}", own["transcript_id"]
        if transcript and transcript != gene:
            parent_of[transcript] = gene
            other_ids[own["transcript_id"] or _TYPE_PREFIX.sub("", transcript)] = transcript
        if not link or gene not in facts:
            facts[gene] = (
                own["gene_id"] or _TYPE_PREFIX.sub("", gene),
                unquote(own["gene_name"] or own["gene"] or ("" if link else own["Name"])),
                own["gene_biotype"] or own["gene_type"] or own["biotype"],
                chromosome,
            )
    # A mature miRNA's parent is a transcript, and a pseudogene's exons may have none.
    tops = {k: k for k in facts} | {k: parent_of.get(v, v) for k, v in parent_of.items()}
    gene_of = {name: facts[top][0] for name, top in tops.items()}
    genes = pd.DataFrame(
        [row for name, row in facts.items() if name not in parent_of],
        columns=["gene_id", "symbol", "biotype", "chromosome"],
    )
    genes = genes.drop_duplicates("gene_id").set_index("gene_id").replace("", None)
    genes["length"] = pd.Series(lengths, dtype=float).groupby(gene_of).median()
    gene_of |= {other: gene_of[name] for other, name in other_ids.items()}
    return genes.dropna(axis=1, how="all"), gene_of
