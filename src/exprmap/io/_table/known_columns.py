"""Tells a table's annotation from its measurements."""

from __future__ import annotations

import re
from collections.abc import Sequence

from exprmap.io._text.names import UNIT, heads_annotation, words
from exprmap.io._text.numbers import is_meant_as_number, is_missing
from exprmap.io._text.source import Source

_FEW_LABELS = 5
_TEST = re.compile(
    r"\b([pq] ?val(ue)?s?|p ?adj(ust(ed)?)?|fdr(?! \d)|lfc ?se|base ?mean|conf (lo|hi))\b|^ci [lr]$"
)
# The error of a measurement, as in 's1_count_variance' beside 's1_count'.
_ERROR = re.compile(r"(.+?)( (dispersion|uncertainty))? (var(iance)?|dispersion|sd|sem?|std)")
_MEAN = re.compile(r"\b(mean|average|avg)\b|\bmedian$")
_FOLD_CHANGE = re.compile(r"\b(log ?2? ?(fc|fold ?change)|fold ?change)\b")
# By a heading of limma, edgeR, DESeq2, TMT-Integrator or DIA-NN: its others, which alone could
# name samples.
_COMPANIONS = {
    re.compile(r"adj p val"): re.compile("[tBF]"),
    re.compile(r"log cpm"): re.compile("F|LR"),
    re.compile(r"\blfc ?se\b"): re.compile(r"(.*[\W_])?stat([\W_].*)?"),
    re.compile(r"max pep prob"): re.compile("NumberPSM|MaxPepProb|ReferenceIntensity"),
    re.compile(r"n proteotypic sequences"): re.compile(r"N\.(Proteotypic\.)?Sequences"),
    _MEAN: re.compile(r".*[\W_](sd|sem?)|(sd|sem?)[\W_][a-z].*|fc|ratio", re.IGNORECASE),
}


def statistic_headings(numeric: Sequence[str]) -> list[str]:
    """Among the headings of numbers, find the results that were joined to the samples' values."""
    spelt = {heading: words(heading) for heading in numeric}
    found = {heading for heading in spelt if _TEST.search(spelt[heading])}
    measured = {name for name in spelt.values() if UNIT.search(name)}
    found |= {h for h in spelt if (error := _ERROR.fullmatch(spelt[h])) and error[1] in measured}
    for companion, statistic in _COMPANIONS.items():
        if any(map(companion.search, spelt.values())):
            found |= {heading for heading in spelt if statistic.fullmatch(heading)}
    # Fold changes or group means are the measurements, if the table holds no others.
    for derived in (_FOLD_CHANGE, _MEAN):
        rest = [h for h in spelt if h not in found and not heads_annotation(h, "gene")]
        if sum(not derived.search(spelt[heading]) for heading in rest) > 1:
            found |= {heading for heading in rest if derived.search(spelt[heading])}
    return [heading for heading in spelt if heading in found]


def may_be_a_sample(heading: str, headings: list[str]) -> bool:
    """Tell whether a heading that is taken for annotation could also name a time or a cell type."""
    if heading.lower() in ("start", "end", "stop", "gc"):
        about_loci = ("chr", "seqname", "strand", "length")
        return not any(other.lower().startswith(about_loci) for other in headings)
    return heading.lower() == "total"


def is_annotation(source: Source, heading: str, cells: Sequence[str]) -> bool:
    """Judge a column. A few words among numbers are mistakes, and do not make it annotation."""
    if heading in source.annotation or heads_annotation(heading, source.nouns[0]):
        return True
    n_numbers, labels = 0, set[str]()
    for cell in cells:
        if is_meant_as_number(cell):
            n_numbers += 1
            if n_numbers > _FEW_LABELS and not labels:
                return False
        elif not is_missing(cell, source.missing):
            labels.add(cell)
    if not n_numbers:
        return bool(labels)
    return len(labels) > max(_FEW_LABELS, 2 * n_numbers)
