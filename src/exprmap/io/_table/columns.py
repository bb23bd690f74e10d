"""Tells names, annotation and measurements apart by their text, or by the program behind them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from exprmap._utils.messages import counted, inform, listed
from exprmap.io._text.cells import (
    UNIT,
    heads_annotation,
    heads_ids,
    is_meant_as_number,
    is_missing,
    is_number,
    repeated,
    symbol_heading,
    words,
)
from exprmap.io._text.files import Source

# What R, pandas and people put above row numbers.
_ROW_NUMBER_HEADING = re.compile(
    r"|x( \d)?|unnamed 0( \d)?|index|idx|row|(s )?n[or]|rank|(sort ?)?order"
)
_PLAIN_ID_HEADING = re.compile(r"(gene|probe( ?set)?|feature|transcript|sample)( ?id)?|id( ref)?")
_FEW_IDS = 5
# So many counts would not all differ.
_MANY_IDS = 50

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

# Logged intensities and counts stay below this.
_MAX_LOG = 64
# By the heading of a column of flags: the flags of the rows that measure no gene of the sample.
_CONTROLS = {
    "code class": ["Positive", "Negative"],
    "reverse|decoy|(potential )?contaminant|only identified by site": ["+"],
}


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Tell whether cells count up from 0 or 1."""
    return any(
        all(cell.strip() == str(number) for number, cell in enumerate(cells, start))
        for start in (0, 1)
    )


def heads_row_numbers(heading: str) -> bool:
    """Tell whether a heading, or the lack of one, is usual above row numbers."""
    return heading == "...1" or bool(_ROW_NUMBER_HEADING.fullmatch(words(heading)))


def find_id_column(
    source: Source, line: int, headings: list[str], starts: list[list[str]], program: Program | None
) -> int:
    """Return the column that names the rows: the first, unless it plainly does not.

    ``starts`` has the first cells of each column.
    """

    def cells(column: int) -> list[str]:
        return [cell.strip() for cell in starts[column] if not is_missing(cell)]

    def is_text(column: int) -> bool:
        return not all(map(is_number, cells(column)))

    def only_numbers_rows(column: int) -> bool:
        if column + 2 >= len(headings) or not heads_row_numbers(headings[column]):
            return False
        following = headings[column + 1]
        if not are_row_numbers(cells(column)):
            # The numbers of a filtered or sorted table look like Entrez ids.
            return not is_text(column) and bool(_PLAIN_ID_HEADING.fullmatch(words(following)))
        numbers_again = heads_row_numbers(following) and are_row_numbers(cells(column + 1))
        are_words = 2 * sum(map(is_number, cells(column + 1))) < len(cells(column + 1))
        return heads_ids(following) or are_words or numbers_again

    spelt = [words(heading) for heading in headings] if program else []
    usual = [spelt.index(name) for name in program.ids if name in spelt] if program else []
    # A user may have put names of their own first.
    if usual and not re.fullmatch(r"(gene )?(names?|symbols?)|genes?", spelt[0]):
        return usual[0]
    first = next((i for i in range(len(headings)) if headings[i] or cells(i)), 0)
    # In a CDT file, this column only ties the rows to the tree.
    if headings[first] == "GID" and first + 2 < len(headings):
        return first + 1
    while only_numbers_rows(first):
        first += 1
    ids = cells(first)
    if heads_ids(headings[first]) or not headings[first] or not ids:
        return first
    others = range(first + 1, len(headings))
    named = [column for column in others if heads_ids(headings[column])]
    named.sort(key=lambda i: (not is_text(i), bool(symbol_heading([headings[i]])), -len(cells(i))))
    is_known = heads_annotation(headings[first], source.nouns[0])
    if named and (is_known or 2 * len(set(ids)) <= len(starts[first]) or not is_text(first)):
        return named[0]
    are_codes = all(name.isdecimal() for name in ids) and not repeated(ids)
    is_count = are_row_numbers(ids) and len(ids) > _FEW_IDS
    if is_text(first) or (are_codes and (is_known or is_count or len(ids) >= _MANY_IDS)):
        return first
    if distinct := [column for column in others if is_text(column) and not repeated(cells(column))]:
        return distinct[0]
    raise source.no_table(
        line,
        f"no column names the {source.nouns[0]}s: the first, '{headings[first]}', seems to hold "
        "measurements. Add a column of names, or head this one 'id'.",
    )


def repeated_id_columns(headings: list[str], id_column: int, starts: list[list[str]]) -> list[int]:
    """Find the names of further tables that were pasted beside the first."""
    corner = headings[id_column]
    # R and pandas number a repeated heading.
    again = re.compile(rf"{re.escape(corner)}(\.+\d+)?")

    def is_repeat(column: int) -> bool:
        own = starts[column]
        are_names = set(own) == set(starts[id_column]) or not any(map(is_number, own))
        follows_values = any(map(is_number, chain(*starts[id_column + 1 : column])))
        return follows_values and (headings[column] == corner or are_names)

    later = range(id_column + 2, len(headings)) if heads_ids(corner) else ()
    return [column for column in later if again.fullmatch(headings[column]) and is_repeat(column)]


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


def may_be_a_sample(heading: str, headings: Sequence[str]) -> bool:
    """Tell whether a heading that is taken for annotation could also name a time or a cell type."""
    about_loci = ("chr", "seqname", "strand", "length")
    if heading.lower() in ("start", "end", "stop", "gc"):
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
    return len(labels) > max(_FEW_LABELS, 2 * n_numbers) if n_numbers else bool(labels)


@dataclass(frozen=True)
class Program:
    """A program's table. Headings are patterns, for lower-case words."""

    name: str
    # A heading, or a run of them on lines of their own, that other tables lack.
    mark: str
    # The samples' headings, the best measure first, each with its kind of values.
    measures: dict[str, str]
    # Whether those patterns tell the samples from all other columns.
    names_samples: bool = True
    # The headings of the rows' names, the best first, where many other columns hold ids too.
    ids: tuple[str, ...] = ()

    def samples(self, source: Source, headings: Sequence[str]) -> tuple[str, ...]:
        """Return the headings of the best measure that the table has."""
        spelt = {h: words(h) for h in headings if h not in source.annotation}
        for measure in self.measures if self.names_samples else ():
            if found := tuple(h for h in spelt if re.fullmatch(measure, spelt[h])):
                tell_of_samples(f"{source.at(None)} is a table of {self.name}", found)
                return found
        return ()

    def about(self, names: Sequence[str], values: np.ndarray) -> dict[str, Any]:
        """Describe the values of these columns, for ``uns["source"]``."""
        for measure, kind in self.measures.items():
            if all(re.fullmatch(measure, words(name)) for name in names):
                # Normalised values are often pasted under featureCounts' headings.
                is_kept = self.names_samples or not (values % 1).any()
                return about_values(self.name, kind if is_kept else "", values)
        return {}


_PROGRAMS = (
    Program(
        "MaxQuant",
        "lfq intensity .+|(majority )?protein ids",
        {
            "lfq intensity .+": "linear",
            # Where there are experiments, a channel's own column is its sum over them.
            r"reporter intensity corrected \d+ .+": "linear",
            "reporter intensity corrected .+": "linear",
            "ratio h l normalized .+": "ratios",
            "intensity .+": "linear",
            "i baq (?!peptides).+": "linear",
        },
        ids=("protein ids", "majority protein ids"),
    ),
    Program(
        "FragPipe",
        "protein probability",
        {".+ max lfq (razor )?intensity": "linear", ".+(?<!unique)(?<!total) intensity": "linear"},
        ids=("protein", "protein id"),
    ),
    Program("Spectronaut", "pg .+", {".+ pg quantity": "linear"}),
    Program(
        "Proteome Discoverer",
        r"abundances? (normalized )?f\d.*",
        {r"abundances normalized f\d.*": "linear", r"abundance f\d.*": "linear"},
    ),
    Program(
        "GenomeStudio", ".*avg signal.*", {".+ avg signal": "linear", "avg signal .+": "linear"}
    ),
    Program("Cufflinks", ".+ conf lo", {".+ fpkm": "linear"}),
    Program("Cuffdiff", "test stat", {"value [12]": "linear"}),
    Program("Ballgown", "cov .+", {"fpkm .+": "linear"}),
    Program("TCGA's RSEM", ".+ scaled estimate", {".+ raw count": "counts"}),
    Program("HOMER", "peak id.*", {".+ tag count in .+": ""}),
    Program("featureCounts", "geneid\nchr\nstart\nend\nstrand\nlength", {".+": "counts"}, False),
)


def tell_of_samples(reason: str, names: Sequence[str]) -> None:
    """Say which columns were taken for the samples, and why."""
    inform(f"{reason}, so its samples are {listed(names, 2)}. `value_columns` takes others.")


def program_of(headings: Sequence[str]) -> Program | None:
    """Return the program that wrote a table, if it is a known one."""
    spelt = "\n".join(map(words, headings))

    def has(pattern: str) -> bool:
        return bool(re.search(f"^({pattern})$", spelt, re.MULTILINE))

    return next((p for p in _PROGRAMS if has(p.mark) and any(map(has, p.measures))), None)


def about_values(program: str, kind: str, values: np.ndarray) -> dict[str, Any]:
    """Name the program, and its kind of values unless they have since been transformed.

    Perseus and others take logarithms and leave the headings as they were.
    """
    is_large, has_negatives = (values > _MAX_LOG).any(), (values < 0).any()
    if kind == "ratios" and not has_negatives:
        return {"program": program, "kind": "linear", "ratios": True}
    if is_large and (kind == "linear" or (kind == "counts" and not has_negatives)):
        return {"program": program, "kind": kind}
    return {"program": program}


def without_controls(
    source: Source, values: np.ndarray, var: pd.DataFrame
) -> tuple[np.ndarray, pd.DataFrame]:
    """Leave control probes, decoys and contaminants out of samples x genes."""
    flagged = {
        heading: var[heading].isin(flags).to_numpy()
        for pattern, flags in _CONTROLS.items()
        for heading in var
        if re.fullmatch(pattern, words(heading)) and var[heading].isin(flags).any()
    }
    is_control = np.any([*flagged.values()], axis=0)
    if source.keep_controls or not is_control.any() or is_control.all():
        return values, var
    inform(
        f"Left out {counted(is_control.sum(), 'row')} of control probes, decoys or contaminants, "
        f"going by {listed(flagged)}. `keep_controls` keeps them."
    )
    return values[:, ~is_control], var[~is_control].copy()
