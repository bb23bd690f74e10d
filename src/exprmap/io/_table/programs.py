"""The tables of well-known programs: their samples, their kind of values and their controls."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from exprmap._utils.messages import counted, inform, listed
from exprmap.io._table.samples import tell_of_samples
from exprmap.io._text.names import words
from exprmap.io._text.source import Source

# Logged intensities and counts stay below this.
_MAX_LOG = 64
# By the heading of a column of flags: the flags of the rows that measure no gene of the sample.
_CONTROLS = {
    "code class": ["Positive", "Negative"],
    "reverse|decoy|(potential )?contaminant|only identified by site": ["+"],
}
_OWN_NAMES = r"(gene )?(names?|symbols?)|genes?"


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

    def id_column(self, headings: Sequence[str]) -> int | None:
        """Return the position of the column that names the rows, if the program settles it."""
        spelt = [words(heading) for heading in headings]
        # A user may have put names of their own first.
        if re.fullmatch(_OWN_NAMES, spelt[0]):
            return None
        return next((spelt.index(name) for name in self.ids if name in spelt), None)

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


def recognised(headings: Sequence[str]) -> Program | None:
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
