"""Names of genes, samples and columns: cleaning them, and what they reveal."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

# The columns that keep a repeated name, and a row's place in its file.
ORIGINAL_ID, POSITION = "original_id", "file_index"

_ID_WORD = (
    "gene?s?|ids?|identifiers?|names?|probes?|probe ?sets?|symbols?|entrez|ensembl|y?orf|uniqid|"
    "uid|transcripts?|features?|accession|locus|proteins?|samples?|row ?names|index|ref|tracking|"
    "biochemical|compounds?|metabolites?"
)
_ID_HEADING = re.compile(rf"(?!ref$)(({_ID_WORD}) ?)+|.* (id|name|symbol)s?")
# What may resemble samples in its values, or has to be known in a table of a few rows.
_GENE_FACT = re.compile(
    r"(.* |.*(gene|probe|set|entrez) ?)?id|entrez( ?gene)?|index|rank|n exons|unnamed 0( \d)?|"
    r"(gene|transcript|eff(ective)?)? ?(length|width)( k?bp?)?|chr(om(osome)?)?|seqnames?|strand|"
    r"(gene|tx|chrom)? ?(start|end|stop)|position|gc|gweight|gorder|mean|average|total|"
    r"log ?2? ?(fc|fold ?change)|log ?cpm|ave ?expr|stat|[pq] ?val(ue)?|p ?adj|fdr|"
    r"(gene )?(symbol|name|description|title|biotype)|notes?|comments?|annotation"
)
_SAMPLE_FACT = re.compile(
    r"(age|dose|time( ?point)?)( [a-z].*)?|sex|gender|batch|days?|hours?|weeks?|group|label|class|"
    r"target|cluster|condition|treatment|stage|grade|status|rep(licate)?|bmi|weight|total|rin|"
    r"lib(rary)? ?size|(n|total) (counts|reads|genes)|(size|norm) factors?|"
    r"(os|pfs|dfs|rfs|survival) (time|days|months|years|status|event)|unnamed 0( \d)?|"
    r"(sample|patient|subject|donor) ?(id|no|number)?|id|index"
)
_SYMBOL_HEADING = re.compile(
    r"(pr |official )?(gene |hgnc |mgi )?symbol|(external )?gene (short )?names?|hugo symbol|genes"
)
_NO_SYMBOL = re.compile(
    # GenBank, RefSeq, Ensembl and UniGene; then numbers, '--Control', 'IMAGE:123' and phrases.
    r"([A-Z]\d{5}|[A-Z]{2}\d{6,8}|[A-Z]{4}\d{8,}|[A-Z]{2}_\d{6,}|ENS[A-Z]+\d{11})(\.\d+)?|"
    r"[A-Z][a-z]{1,2}\.\d+|[\d\W_]+|-.*|\w+:[\d-]+|.* .*|(?i:control|empty|blank)"
)
UNIT = re.compile(
    r"\b(((raw|read|est|expected|norm|normali[sz]ed) )?counts?|num reads|[fr]pkm|[tc]pm|raw|norm|"
    r"normali[sz]ed|scaled estimate|intensity|signal|abundance|quantity)\b"
)
_PIPELINE_SUFFIX = re.compile(
    r"([._]?(Aligned|ReadsPerGene)\b.*|[._](cel|bam|sam|fastq|fq|idat|txt|gz|counts?|sorted|"
    r"markdup|dedup|quant|salmon|kallisto|htseq|featurecounts|abundance))+$",
    re.IGNORECASE,
)
# HTSeq's, also as old versions spell them and as R numbers a repeat, then DEXSeq's and STAR's.
_READ_COUNTER = re.compile(
    r"(X?__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)([._-]?\d+)?|"
    r"X?_(ambiguous(_readpair_position)?|empty|lowaqual|notaligned)|"
    r"N_(unmapped|multimapping|noFeature|ambiguous)"
)

# Starts as a formula does, and is no signed number.
_FORMULA = re.compile(r"(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)'*\s*[=+\-@].", re.DOTALL)


def clean(name: str) -> str:
    """Undo what saving and typing add to a name: stray spaces, split accents, a guarding quote."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name).replace("\xa0", " ").replace("\u200b", "")
    name = name.strip()
    # Exports write ="001" to keep a spreadsheet from making a number or a date of it.
    if name.startswith('="') and name.endswith('"') and name.count('"') == 2:
        return name[2:-1]
    return name[1:] if name.startswith("'") and _FORMULA.match(name, 1) else name


def words(heading: str) -> str:
    """Spell a name as lower-case words, so that ``GeneID`` and ``gene.id`` are one."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", heading))
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()


def heads_ids(heading: str) -> bool:
    """Tell whether a heading is the kind that stands above identifiers."""
    return bool(_ID_HEADING.fullmatch(words(heading)))


def heads_annotation(heading: str, row_noun: str) -> bool:
    """Tell whether a heading names a fact about each row, even if the column holds numbers."""
    return bool((_GENE_FACT if row_noun == "gene" else _SAMPLE_FACT).fullmatch(words(heading)))


def is_read_counter(name: str) -> bool:
    """Tell whether a row counts the reads that were given to no gene."""
    return bool(_READ_COUNTER.fullmatch(name))


def without_pipeline_suffix(name: str) -> str:
    """Take off what the steps of a pipeline add to the name of a sample."""
    return _PIPELINE_SUFFIX.sub("", name)


def symbol_heading(headings: Iterable[str]) -> str | None:
    """Return the heading of the gene symbols, if there is one."""
    found = [heading for heading in headings if _SYMBOL_HEADING.fullmatch(words(heading))]
    return min(found, key=lambda heading: "symbol" not in heading.lower(), default=None)


def may_be_symbol(name: str) -> bool:
    """Tell a gene's symbol from accessions, clones and phrases."""
    return not _NO_SYMBOL.fullmatch(name)


def add_symbols(columns: Any) -> None:
    """Copy a table's gene symbols to ``symbol``. A bare ``Gene`` may head ids instead."""
    bare = (heading for heading in columns if words(heading) == "gene")
    named = (h for h in bare if 2 * sum(map(may_be_symbol, map(str, columns[h]))) > len(columns[h]))
    if "symbol" not in columns and (heading := symbol_heading(columns) or next(named, None)):
        columns["symbol"] = columns[heading]
    # Databases write NULL where a gene has no symbol.
    if (
        "symbol" in columns
        and (is_null := pd.Index(columns["symbol"]).isin(["NULL", "null"])).any()
    ):
        columns["symbol"] = pd.Categorical(np.where(is_null, None, columns["symbol"]))


def repeated(names: Iterable[str]) -> list[str]:
    """Return the names that occur more than once."""
    return [name for name, count in Counter(names).items() if count > 1]


def shared_start(sequences: Iterable[Sequence[str]]) -> list[str]:
    """Return the letters, or the words, with which all the sequences start."""
    places = takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))
    return [items[0] for items in places]


def made_unique(names: Iterable[str]) -> list[str]:
    """Add a number to the repeats of a name, as ``TP53``, ``TP53-1``, unless it is in use."""
    unique = list(names)
    taken, last_suffix = set(unique), dict[str, int]()
    for position, name in enumerate(unique):
        if name in last_suffix:
            while (candidate := f"{name}-{last_suffix[name] + 1}") in taken:
                last_suffix[name] += 1
            taken.add(candidate)
            unique[position] = candidate
        last_suffix.setdefault(name, 0)
    return unique


def storable(heading: str) -> str:
    """Replace the slashes in a column's name, which h5ad cannot hold."""
    return heading.replace("/", "_")


def escaped(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    return f"'{text}" if _FORMULA.match(text) else text
