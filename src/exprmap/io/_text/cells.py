"""What a cell holds: a number in either decimal convention, no value, or a name."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from itertools import islice, takewhile, tee
from typing import Any

import numpy as np
import pandas as pd
from fastnumbers import try_array

_DASHES = "-\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}"
_TO_MINUS = str.maketrans(dict.fromkeys(_DASHES, "-"))
# What the GDC, TCGA's clinical files and cBioPortal put for no value.
_REASONS = ("not available", "not applicable", "not evaluated", "unknown", "discrepancy", "pending")
PORTAL_MARKS = frozenset({"--", "'--", "[not reported]", *(f"[{reason}]" for reason in _REASONS)})
_MISSING = PORTAL_MARKS | {
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "?",
    ".",
    *_DASHES,
}

# By decimal mark. Thousands may be set off by the other mark, an apostrophe or a space.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?((\d+([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity|"
        rf"[1-9]\d?\d?(?P<gap>[{other}' ])\d\d\d((?P=gap)\d\d\d)*([{mark}]\d*)?)",
        re.IGNORECASE,
    )
    for mark, other in ((".", ","), (",", "."))
}
# By decimal mark, or None if it is in doubt. fastnumbers would take nan(text) for NaN.
_FOR_FASTNUMBERS = {
    ".": bytes.maketrans(b"(", b"?"),
    ",": bytes.maketrans(b"(.,", b"??."),
    None: bytes.maketrans(b"(.", b"??"),
}
_SPOILT_NUMBER = re.compile(r"[^\w:]*\d[\d\s.,'()%*+-]*(\s[^\W\d]{1,5}(/\w+)?)?")
_SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?"})
_USUAL_MISSING = dict.fromkeys(("", "NA", "null", "na", "NULL"), math.nan)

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


def _plain(cell: str) -> str:
    if not cell.isascii():
        # Superscripts stay as they are: 10 to the 3rd is not 103.
        cell = "".join(
            char if unicodedata.category(char) == "No" else unicodedata.normalize("NFKC", char)
            for char in cell
        ).translate(_TO_MINUS)
    return cell.strip()


def is_missing(cell: str, also: Collection[str] = ()) -> bool:
    """Tell whether a cell among numbers stands for no value."""
    return cell.strip().lower() in _MISSING or cell.strip() in also


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number in either convention."""
    cell = _plain(cell)
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_meant_as_number(cell: str) -> bool:
    """Tell whether a cell is a number, or a spoilt one: ``5..5``, ``<0.1``, ``(3)``, ``4 mg``."""
    is_spoilt = len(cell) < 100 and bool(_SPOILT_NUMBER.fullmatch(cell.strip()))
    return is_spoilt or is_number(cell) or cell.strip() in _SPREADSHEET_ERRORS


def parse_count(cell: str) -> int | None:
    """Return the count that a cell declares, or None if it is no count."""
    return int(cell) if re.fullmatch(r"\s*[0-9]{1,30}\s*", cell) else None


def parse_number(cell: str, mark: str) -> float | None:
    """Read one number, with ``mark`` before its decimals. Return None if it is not one."""
    if not (found := _NUMBER[mark].fullmatch(_plain(cell))):
        return None
    digits = found[0].replace(found["gap"], "") if found["gap"] else found[0]
    return float(digits.replace(",", "."))


def may_be_either(cell: str) -> bool:
    """Tell whether a cell, such as 1,234, is a fraction in one country and a count in the next."""
    return bool(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", _plain(cell)))


def decimal_mark(cells: Collection[str]) -> str | None:
    """Find the decimal mark from the numbers themselves, or return None if it is in doubt."""
    marked, again = tee(cell for cell in cells if "." in cell or "," in cell)
    sure = (_plain(cell) for cell in marked if not may_be_either(cell))
    votes = (mark for cell in sure for mark in _NUMBER if _NUMBER[mark].fullmatch(cell))
    if counts := Counter(islice(votes, 200)):
        return max(_NUMBER, key=counts.__getitem__)
    doubtful = "".join(filter(may_be_either, again))
    if "." not in doubtful or "," in doubtful:
        return None if doubtful else "."
    # Counts that all have a point from 1.000 up, and none below, may be grouped in thousands.
    digits = [cell.lstrip("+-0") for cell in map(_plain, cells)]
    return None if 0 < max(map(len, filter(str.isdecimal, digits)), default=0) <= 3 else "."


def parse_plain(cells: list[str], mark: str | None) -> np.ndarray:
    """Read plain numbers and the usual missing values quickly. Any other cell gives infinity."""
    joined = "\0".join(cells)
    # fastnumbers would take a footnote's superscript for a digit.
    if mark != "." or not joined.isascii() or "(" in joined:
        plain = joined.encode("ascii", "replace").translate(_FOR_FASTNUMBERS[mark])
        cells = plain.decode().split("\0")[: len(cells)]
    return try_array(cells, on_fail=defaultdict(lambda: math.inf, _USUAL_MISSING).__getitem__)


def clean(name: str) -> str:
    """Undo what saving and typing add to a name: stray spaces, split accents, a guarding quote."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name).replace("\xa0", " ").replace("\u200b", "")
    name = name.strip()
    # Exports write ="001" to keep a spreadsheet from making a number or a date of it.
    if name.startswith('="') and name.endswith('"') and name.count('"') == 2:
        return name[2:-1]
    return name[1:] if name.startswith("'") and _FORMULA.match(name, 1) else name


@lru_cache(2**16)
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
    if (is_null := pd.Index(columns.get("symbol", [])).isin(["NULL", "null"])).any():
        columns["symbol"] = pd.Categorical(np.where(is_null, None, columns["symbol"]))


def repeated(names: Iterable[str]) -> list[str]:
    """Return the names that occur more than once."""
    return [name for name, count in Counter(names).items() if count > 1]


def positions_in(
    names: Sequence[str], column: Sequence[str], spellings: Iterable[Callable[[str], str]]
) -> np.ndarray:
    """Find each name's row in a column, or -1, by the first spelling that gives one."""
    found = np.full(len(names), -1)
    for spelt in spellings:
        if len(lacking := np.flatnonzero(found < 0)):
            rows = {spelt(name): row for row, name in reversed(list(enumerate(column)))}
            found[lacking] = [rows.get(spelt(names[i]), -1) for i in lacking.tolist()]
    return found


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
